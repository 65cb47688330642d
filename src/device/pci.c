#include "device/pci.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/system.h"

/* The whole number that the attribute starts with, or -1. */
static int attribute(const char *address, const char *name)
{
    char path[128], text[64], *end;
    (void)snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/%s", address, name);
    if (!*address || !ferry_read_small_file(path, text, sizeof text))
        return -1;
    const long value = strtol(text, &end, 10);
    return end == text ? -1 : (int)value;
}

static int generation(int gigatransfers)
{
    static const int rates[] = { 2, 5, 8, 16, 32, 64, 128 };
    for (size_t i = 0; i < FERRY_COUNT_OF(rates); i++)
        if (gigatransfers == rates[i])
            return (int)i + 1;
    return -1;
}

/* A device with no link of its own reports 0, 63 or 255. */
static int width(int lanes)
{
    return lanes >= 1 && lanes <= 32 ? lanes : -1;
}

ferry_pci ferry_pci_query(const char *address)
{
    return (ferry_pci){ .generation = generation(attribute(address, "current_link_speed")),
                        .width = width(attribute(address, "current_link_width")),
                        .max_generation = generation(attribute(address, "max_link_speed")),
                        .max_width = width(attribute(address, "max_link_width")),
                        .numa_node = attribute(address, "numa_node") };
}
