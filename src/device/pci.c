#include "device/pci.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

static const struct {
    double gigatransfers, payload;
    const char *encoding;
} lane[FERRY_PCI_GENERATIONS] = {
    { 2.5, 8.0 / 10, "8b/10b" },
    { 5, 8.0 / 10, "8b/10b" },
    { 8, 128.0 / 130, "128b/130b" },
    { 16, 128.0 / 130, "128b/130b" },
    { 32, 128.0 / 130, "128b/130b" },
    { 64, 242.0 / 256, "242B/256B flit" },
    { 128, 242.0 / 256, "242B/256B flit" },
};

static bool exists(int generation)
{
    return generation >= 1 && generation <= FERRY_PCI_GENERATIONS;
}

double ferry_pci_lane_gbps(int generation)
{
    return exists(generation)
               ? lane[generation - 1].gigatransfers * lane[generation - 1].payload / 8
               : 0;
}

const char *ferry_pci_encoding(int generation)
{
    return exists(generation) ? lane[generation - 1].encoding : NULL;
}

/* The whole number that the attribute starts with, or -1. */
static int attribute(const char *folder, const char *name)
{
    char path[PATH_MAX + 32], text[64], *end;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!ferry_read_small_file(path, text, sizeof text))
        return -1;
    const long value = strtol(text, &end, 0);
    return end == text ? -1 : (int)value;
}

static int generation(int gigatransfers)
{
    for (int i = 0; i < FERRY_PCI_GENERATIONS; i++)
        if (gigatransfers == (int)lane[i].gigatransfers)
            return i + 1;
    return -1;
}

/* A device with no link of its own reports 0, 63 or 255. */
static int width(int lanes)
{
    return lanes >= 1 && lanes <= 32 ? lanes : -1;
}

static ferry_pci read_state(const char *folder)
{
    return (ferry_pci){ .generation = generation(attribute(folder, "current_link_speed")),
                        .width = width(attribute(folder, "current_link_width")),
                        .max_generation = generation(attribute(folder, "max_link_speed")),
                        .max_width = width(attribute(folder, "max_link_width")),
                        .numa_node = attribute(folder, "numa_node") };
}

/* The device's folder lies within those of the bridges above it. */
static bool locate(const char *sysfs, const char *address, char folder[PATH_MAX])
{
    char alias[PATH_MAX];
    (void)snprintf(alias, sizeof alias, "%s/bus/pci/devices/%s", sysfs, address);
    return *address && realpath(alias, folder);
}

ferry_pci ferry_pci_query(const char *address)
{
    char folder[PATH_MAX];
    return locate(FERRY_SYSFS, address, folder) ? read_state(folder)
                                                : (ferry_pci){ -1, -1, -1, -1, -1 };
}

/* Moves to the bridge above. False at the root complex, whose name is such as "pci0000:00". */
static bool climb(char *folder)
{
    *strrchr(folder, '/') = '\0';
    const char *name = strrchr(folder, '/');
    return name && strchr(name, ':') && strchr(name, '.');
}

/* The two ends of a real link agree. A port that does not is a hypervisor's invention. */
static bool invented(ferry_pci port, ferry_pci below)
{
    return port.generation > 0 && port.width > 0 && below.generation > 0 && below.width > 0 &&
           (port.generation != below.generation || port.width != below.width);
}

/* Going up, the lower end of a link (the device, or a switch's upstream port) alternates with the
 * upper one (a switch's downstream port, or the root port). */
ferry_pci_path ferry_pci_walk(const char *sysfs, const char *address)
{
    ferry_pci_path path = { 0 };
    char folder[PATH_MAX];
    for (bool more = locate(sysfs, address, folder); more && path.count < FERRY_PCI_HOPS;) {
        ferry_pci_hop *hop = &path.hops[path.count++];
        (void)snprintf(hop->address, sizeof hop->address, "%.23s", strrchr(folder, '/') + 1);
        hop->vendor = attribute(folder, "vendor");
        hop->state = read_state(folder);
        more = climb(folder) && !invented(read_state(folder), hop->state) && climb(folder);
    }
    return path;
}
