/* Moving through memory at more than memcpy's pace. A core's rate is the cache lines that it has
 * on their way, over the time that each takes; so these ask for lines well before they need them.
 */
#ifndef FERRY_BASE_COPYING_H
#define FERRY_BASE_COPYING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FERRY_READ_STEP 256

/* Call it for each FERRY_READ_STEP bytes of a long read. The hardware follows one stream in each
 * page, so the next four pages are asked for side by side. */
static inline __attribute__((always_inline)) void ferry_read_ahead(const void *data)
{
    const uintptr_t page = 4096, group = 4 * page, at = (uintptr_t)data;
    for (uintptr_t i = 0; i < 4; i++)
        __builtin_prefetch((const void *)((at / group + 1) * group + at % group / 4 + i * page), 0,
                           2);
}

#define FERRY_WRITE_LEAD 1024

/* Call it for each cache line of a long write. A line that a device has read must be fetched again
 * before it can be written, and stores wait for that one at a time. */
static inline __attribute__((always_inline)) void ferry_write_ahead(const void *to)
{
    __builtin_prefetch((const void *)((uintptr_t)to + FERRY_WRITE_LEAD), 1, 3);
}

/* memcpy into a staging slot, which stays in the cache. */
void ferry_copy_cached(void *to, const void *from, size_t bytes);

/* The same for one of many runs that lie anywhere. It asks for as many bytes from `later`, which is
 * the start of one that is soon to come; nothing need be there. */
void ferry_copy_fetching(void *to, const void *from, size_t bytes, const void *later);

/* A destination of more bytes than this would only push other data out of the cache. */
#define FERRY_BEYOND_CACHE ((uint64_t)8 << 20)

/* memcpy past the cache, for a destination that no core reads soon. */
void ferry_copy_uncached(void *to, const void *from, size_t bytes);

/* Moves what this core has just read or written from its own caches to the one that all share. A
 * device reaches it there twice as quickly. Few processors can; on the others it does nothing. */
void ferry_demote(const void *memory, size_t bytes);
bool ferry_can_demote(void);

#endif
