#include "link/link.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "device/pci.h"
#include "device/peer.h"

#define MOST_LANES 32
#define MOST_NVLINKS 64

/* GB/s of one link, one way. */
static const double nvlink[] = { 20, 25, 25, 25, 50 };

static bool within(int value, size_t most)
{
    return value >= 1 && (size_t)value <= most;
}

ferry_link ferry_link_make(ferry_link_kind kind, int generation, int width)
{
    ferry_link link = { .struct_size = sizeof link, .name = "unknown" };
    if (kind == FERRY_LINK_SHARED_MEMORY) {
        (void)snprintf(link.name, sizeof link.name, "shared memory");
        generation = width = 0;
    } else if (kind == FERRY_LINK_PCIE && within(generation, FERRY_PCI_GENERATIONS) &&
               within(width, MOST_LANES)) {
        (void)snprintf(link.name, sizeof link.name, "PCIe %d.0 x%d", generation, width);
        link.ceiling = ferry_pci_lane_gbps(generation) * width;
    } else if (kind == FERRY_LINK_NVLINK && within(generation, FERRY_COUNT_OF(nvlink)) &&
               within(width, MOST_NVLINKS)) {
        (void)snprintf(link.name, sizeof link.name, "NVLink %d x%d", generation, width);
        link.ceiling = nvlink[generation - 1] * width;
    } else {
        return link;
    }
    link.kind = (int32_t)kind;
    link.generation = generation;
    link.width = width;
    return link;
}

ferry_link ferry_link_at_best(const ferry_link *link)
{
    const ferry_link best =
        ferry_link_make((ferry_link_kind)link->kind,
                        link->max_generation > 0 ? link->max_generation : link->generation,
                        link->max_width > 0 ? link->max_width : link->width);
    return best.ceiling > link->ceiling ? best : *link;
}

const char *ferry_link_encoding(const ferry_link *link)
{
    return link->kind == FERRY_LINK_PCIE ? ferry_pci_encoding(link->generation) : NULL;
}

static bool take(const char **at, const char *word)
{
    const bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static int take_number(const char **at)
{
    int value = 0;
    for (; **at >= '0' && **at <= '9' && value < 1000; ++*at)
        value = value * 10 + (**at - '0');
    return value;
}

/* Such as "pcie2x16", "pciegen2x16" or "nvlink4.0x18"; the unknown link for anything else. */
static ferry_link take_link(const char **at)
{
    const ferry_link_kind kind = take(at, "pcie")     ? FERRY_LINK_PCIE
                                 : take(at, "nvlink") ? FERRY_LINK_NVLINK
                                                      : FERRY_LINK_UNKNOWN;
    (void)take(at, "gen");
    const int generation = take_number(at);
    (void)(take(at, ".0") || take(at, ".1"));
    return ferry_link_make(kind, generation, take(at, "x") ? take_number(at) : 0);
}

static bool read_plain(const char *text, ferry_link *link)
{
    const bool shared = strcmp(text, "shared") == 0 || strcmp(text, "sharedmemory") == 0;
    if (shared || strcmp(text, "unknown") == 0) {
        *link = ferry_link_make(shared ? FERRY_LINK_SHARED_MEMORY : FERRY_LINK_UNKNOWN, 0, 0);
        return true;
    }
    *link = take_link(&text);
    if (take(&text, "/")) {
        const ferry_link best = take_link(&text);
        if (best.kind != link->kind || best.ceiling < link->ceiling)
            return false;
        link->max_generation = best.generation;
        link->max_width = best.width;
    }
    return link->kind != FERRY_LINK_UNKNOWN && !*text;
}

ferry_status ferry_link_read(const char *text, ferry_link *link, ferry_error *error)
{
    char plain[64] = "";
    size_t length = 0;
    for (const char *at = text; *at && length + 1 < sizeof plain; at++)
        if (*at != ' ')
            plain[length++] = (char)tolower((unsigned char)*at);
    if (read_plain(plain, link))
        return FERRY_OK;
    return ferry_fail(error, FERRY_E_ARGUMENT,
                      "unknown link '%.60s'; give a generation and a width, as in pcie2x16 (PCIe 1 "
                      "to %d) or nvlink4x18 (NVLink 1 to %zu), or shared, or unknown. "
                      "pcie3x8/pcie4x16 is a link on a card that could do better",
                      text, FERRY_PCI_GENERATIONS, FERRY_COUNT_OF(nvlink));
}

ferry_link ferry_link_narrower(const ferry_link *a, const ferry_link *b)
{
    if (a->kind == FERRY_LINK_SHARED_MEMORY || b->kind == FERRY_LINK_SHARED_MEMORY)
        return a->kind == FERRY_LINK_SHARED_MEMORY ? *b : *a;
    return a->ceiling <= b->ceiling ? *a : *b;
}

static bool on_path(const ferry_pci_path *path, const ferry_pci_hop *hop)
{
    for (size_t i = 0; i < path->count; i++)
        if (strcmp(path->hops[i].address, hop->address) == 0)
            return true;
    return false;
}

/* Traffic between two devices turns round below the links that their paths share. */
static ferry_link narrowest(const ferry_pci_path *path, const ferry_pci_path *other)
{
    ferry_link link = ferry_link_make(FERRY_LINK_UNKNOWN, 0, 0);
    const ferry_pci *card = &path->hops[0].state;
    for (size_t i = 0; i < path->count && !(i && on_path(other, &path->hops[i])); i++) {
        const ferry_pci_hop *hop = &path->hops[i];
        const ferry_link each =
            ferry_link_make(FERRY_LINK_PCIE, hop->state.generation, hop->state.width);
        if (each.ceiling > 0 && (link.ceiling == 0 || each.ceiling < link.ceiling))
            link = each;
        /* Some cards have a switch of their own, and that is what sits in the slot. */
        if (i == 1 && hop->vendor > 0 && hop->vendor == path->hops[0].vendor)
            card = &hop->state;
    }
    if (link.ceiling > 0 && card->max_generation > 0 && card->max_width > 0) {
        link.max_generation = card->max_generation;
        link.max_width = card->max_width;
    }
    return link;
}

ferry_link ferry_link_on_pci(const char *sysfs, const char *from, const char *to)
{
    const ferry_pci_path here = ferry_pci_walk(sysfs, from);
    const ferry_pci_path there = ferry_pci_walk(sysfs, to ? to : "");
    const ferry_link out = narrowest(&here, &there), in = narrowest(&there, &here);
    return to ? ferry_link_narrower(&out, &in) : out;
}

static bool in_host_memory(const ferry_device *device)
{
    return !device->ops || device->facts.shared_memory;
}

ferry_link ferry_link_find(ferry_device *from, ferry_device *to)
{
    if (in_host_memory(from) && in_host_memory(to))
        return ferry_link_make(FERRY_LINK_SHARED_MEMORY, 0, 0);
    if (in_host_memory(from) || in_host_memory(to))
        return ferry_link_on_pci(FERRY_SYSFS, (in_host_memory(to) ? from : to)->facts.pci_address,
                                 NULL);
    const ferry_nvlink bridge = ferry_peer_nvlink(from, to);
    if (bridge.links > 0)
        return ferry_link_make(FERRY_LINK_NVLINK, bridge.generation, bridge.links);
    return ferry_link_on_pci(FERRY_SYSFS, from->facts.pci_address, to->facts.pci_address);
}
