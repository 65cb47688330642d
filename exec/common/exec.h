/* What the interposers share. Any thread may call any of it, also in a forked child.
 *
 *     if (exec_is_ferry())
 *         return driver(...);
 *     const exec_timer timer = exec_timer_start(bytes);
 *     ... either the driver's call, or ferry's between exec_enter and exec_leave ...
 *     exec_count(timer, EXEC_CUDA, EXEC_UP, EXEC_ORDINARY, EXEC_BY_FERRY, bytes); */
#ifndef EXEC_COMMON_EXEC_H
#define EXEC_COMMON_EXEC_H

#include "exec/common/tally.h"

/* Nothing else in the library is visible to the program. */
#define EXEC_EXPORT __attribute__((visibility("default")))

/* The driver's own code pushes ours out of the processor's caches, so a tiny copy pays for each
 * function that it passes through. A wrapper takes in all of those, and the others stay aside. */
#define EXEC_IN_ONE_PIECE __attribute__((flatten))
#define EXEC_ASIDE __attribute__((cold, noinline))

/* What a device must have free for ferry to start on it. ferry allocates no device memory here, but
 * the driver needs a little for a queue, and to map pinned memory. */
#define EXEC_LEAST_FREE_MEMORY ((size_t)64 << 20)

/* Whether ferry's start has paid, or would for this copy, which is added to `seen`. An upload of
 * `price` bytes saves as much time as the start takes, and a download half as much. Smaller copies
 * must show a habit, so that a program that makes one each way never loses. */
static inline bool exec_start_pays(_Atomic uint64_t *seen, uint64_t price, exec_direction direction,
                                   uint64_t bytes)
{
    const bool alone = (direction == EXEC_UP ? bytes : bytes / 2) >= price;
    return atomic_fetch_add(seen, alone ? 2 * price : bytes) >= 2 * price || alone;
}

/* Whether copies are only to be measured. */
bool exec_observing(void);

/* Whether anybody will read the tally. If not, a copy that is left to the driver needs no look. */
bool exec_counting(void);

/* $FERRY_EXEC_FROM, or 0 if that is not set: every copy of at least so many bytes is to be taken if
 * it safely can be, even where the driver would be quicker. */
uint64_t exec_forced_bytes(void);

/* Whether this thread's calls are ferry's own, which go to the driver and are not counted. That is
 * so on every thread that ferry started, and between exec_enter and exec_leave. */
bool exec_is_ferry(void);

/* Put these round every use of ferry. The pairs may nest. */
void exec_enter(void);
void exec_leave(void);

/* A context that keeps nothing on the disk, or NULL. It holds on to the driver's contexts that it
 * has worked in, so free it when the program gives those up. */
ferry_context *exec_context_create(void);

/* Reading the clock twice would slow a tiny copy, so once a thread has made many, it times a random
 * few, and each of those stands for the others. */
typedef struct exec_timer {
    uint64_t start;
    uint64_t weight; /* how many copies this one stands for; 0 if it is not timed */
} exec_timer;

/* Start it after any wait for earlier work, which is not the copy's time. */
exec_timer exec_timer_start(uint64_t bytes);

/* Counts copies that succeeded in one call, with `bytes` among them. */
void exec_count_batch(exec_timer timer, exec_api api, exec_direction direction, exec_memory memory,
                      exec_way way, uint64_t bytes, uint64_t copies);

static inline void exec_count(exec_timer timer, exec_api api, exec_direction direction,
                              exec_memory memory, exec_way way, uint64_t bytes)
{
    exec_count_batch(timer, api, direction, memory, way, bytes, 1);
}

/* Tells the command which link a device has. An idle card slows its link, so call this just after a
 * copy of at least EXEC_LARGE_FROM, and before exec_leave. It reads sysfs once for each device. */
void exec_note_link(ferry_context *context, ferry_device *device);

#endif
