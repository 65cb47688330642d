/* Faulting a copy's destination in while its first bytes are still on their way. */
#ifndef FERRY_BASE_PREFAULT_H
#define FERRY_BASE_PREFAULT_H

#include <stddef.h>

#include "base/pool.h"

/* Calls `copy`, which is to overwrite the range, on this thread. If the range is untouched, up to
 * `threads` - 1 of the pool's workers fault it in meanwhile, each huge page by one of them. They
 * are free for the copy once the huge pages are done; the small ones at the ends take longer. */
void ferry_prefault_beside(ferry_pool *pool, unsigned threads, void *memory, size_t bytes,
                           void (*copy)(void *argument, bool untouched), void *argument);

#endif
