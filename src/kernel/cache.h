/* Compiled programs and profiles on disk, shared by all of one user's processes.
 *
 * A key is any text that determines the program: its source, the compiler's version, the options
 * and the target. Nothing here fails. An entry that is absent, damaged or open to other users is a
 * miss, and one that cannot be stored is dropped. */
#ifndef FERRY_KERNEL_CACHE_H
#define FERRY_KERNEL_CACHE_H

#include "ferry/status.h"

typedef struct ferry_cache {
    const char *dir;   /* NULL: keep nothing */
    uint64_t limit;    /* bytes for all entries; 0: 256 MiB */
    const char *shelf; /* the subfolder for the entries; NULL: "kernels" */
} ferry_cache;

/* Release `data` with free. */
typedef struct ferry_blob {
    void *data;
    size_t bytes;
} ferry_blob;

/* True, with the payload, on a hit. */
bool ferry_cache_load(ferry_cache cache, const char *key, ferry_blob *payload);

/* Adds or replaces an entry in one step, then evicts the least recently used beyond the limit.
 * False if it was dropped. */
bool ferry_cache_store(ferry_cache cache, const char *key, const void *payload, size_t bytes);

#endif
