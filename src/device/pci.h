/* What the operating system knows about a device's place in the machine. */
#ifndef FERRY_DEVICE_PCI_H
#define FERRY_DEVICE_PCI_H

#include <stddef.h>

#define FERRY_SYSFS "/sys"
#define FERRY_PCI_HOPS 8
#define FERRY_PCI_GENERATIONS 7

/* What one lane carries each way after its line encoding, such as "8b/10b". They are 0 and NULL for
 * a generation that does not exist. */
double ferry_pci_lane_gbps(int generation);
const char *ferry_pci_encoding(int generation);

/* Each is -1 where unknown. */
typedef struct ferry_pci {
    int generation, width, max_generation, max_width, numa_node;
} ferry_pci;

/* `address` is such as "0000:3b:00.0", or empty. */
ferry_pci ferry_pci_query(const char *address);

/* One link, as the device at its lower end reports it. */
typedef struct ferry_pci_hop {
    char address[24];
    int vendor;
    ferry_pci state;
} ferry_pci_hop;

/* The links from a device up to the root complex, its own first. */
typedef struct ferry_pci_path {
    size_t count;
    ferry_pci_hop hops[FERRY_PCI_HOPS];
} ferry_pci_path;

/* Empty if the device is not there. `sysfs` is FERRY_SYSFS, or a tree like it. */
ferry_pci_path ferry_pci_walk(const char *sysfs, const char *address);

#endif
