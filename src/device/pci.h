/* What the operating system knows about a device's place in the machine. */
#ifndef FERRY_DEVICE_PCI_H
#define FERRY_DEVICE_PCI_H

/* Each is -1 where unknown. */
typedef struct ferry_pci {
    int generation, width, max_generation, max_width, numa_node;
} ferry_pci;

/* `address` is such as "0000:3b:00.0", or empty. */
ferry_pci ferry_pci_query(const char *address);

#endif
