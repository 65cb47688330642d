/* The CPU's part of a scan, for each element type. */
#ifndef FERRY_OPS_SCAN_CPU_H
#define FERRY_OPS_SCAN_CPU_H

#include <stddef.h>

#include "kernel/dialect.h"

#include "ops/scan/args.h"

/* `width` interleaved sequences, packed. `nodes` has a row of `width` words for the carries, and
 * one for each leaf. */
typedef struct ferry_scan_block {
    int op;
    bool swapped;
    u64 missing;
    const void *input;
    void *output;
    size_t length, width;
    u64 *nodes;
} ferry_scan_block;

typedef struct ferry_cpu_scanners {
    /* Sets the carries to nothing, and row k to the largest node that ends with leaf k - 1. */
    void (*climb)(const ferry_scan_block *block);
    /* Writes the outputs. Returns the place of the first overflow plus one, or 0. */
    u64 (*descend)(const ferry_scan_block *block);
    /* Trades the totals of chunk `number` of its sequences for the carries into it. `counter` has a
     * row for each bit of that number. It uses only the block's operation and width. */
    void (*carry)(const ferry_scan_block *block, u64 *counter, u64 number, u64 *words);
} ferry_cpu_scanners;

#define FERRY_PASTE_SCANNERS(type) ferry_scanners_##type
#define FERRY_SCANNERS(type) FERRY_PASTE_SCANNERS(type)

#endif
