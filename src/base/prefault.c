#include "base/prefault.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "base/system.h"

#define POPULATE_WRITE 23 /* from Linux 5.14 on; before that, the copy takes the faults itself */
/* Small pages are slower for each byte, so the ends of the range go in shorter steps. */
#define END_STEP (256 * FERRY_KIB)

typedef struct prefault {
    void (*copy)(void *argument, bool untouched);
    void *argument;
    uintptr_t start, body, tail, end; /* the body is the whole huge pages */
    size_t steps, huge;               /* the first steps are the body's */
    atomic_size_t next, done;
} prefault;

static void take_step(const prefault *p, size_t step)
{
    const size_t huge = p->huge;
    const size_t head = ferry_ceil_div(p->body - p->start, END_STEP);
    uintptr_t from, to;
    if (step < huge) {
        from = p->body + step * FERRY_HUGE_PAGE;
        to = from + FERRY_HUGE_PAGE;
    } else if (step < huge + head) {
        from = p->start + (step - huge) * END_STEP;
        to = ferry_min(from + END_STEP, p->body);
    } else {
        from = p->tail + (step - huge - head) * END_STEP;
        to = ferry_min(from + END_STEP, p->end);
    }
    (void)madvise((void *)from, to - from, POPULATE_WRITE);
}

/* A thread that went on to the copy early would have the system clear some huge page again. */
static void work(void *argument, unsigned index)
{
    prefault *p = argument;
    if (index == 0) {
        p->copy(p->argument, true);
        return;
    }
    for (size_t step; (step = p->next++) < p->steps; p->done += step < p->huge)
        take_step(p, step);
    for (double since = 0; p->done < p->huge;)
        ferry_pause(&since);
}

void ferry_prefault_beside(ferry_pool *pool, unsigned threads, void *memory, size_t bytes,
                           void (*copy)(void *argument, bool untouched), void *argument)
{
    prefault p = { .copy = copy,
                   .argument = argument,
                   .start = (uintptr_t)memory / FERRY_PAGE * FERRY_PAGE,
                   .body = ferry_round_up((uintptr_t)memory, FERRY_HUGE_PAGE),
                   .end = (uintptr_t)memory + bytes };
    p.tail = p.end / FERRY_HUGE_PAGE * FERRY_HUGE_PAGE;
    unsigned char resident = 1;
    if (p.body >= p.tail || mincore((void *)(p.tail - FERRY_HUGE_PAGE), 1, &resident) ||
        resident & 1) {
        copy(argument, false);
        return;
    }
    p.huge = (p.tail - p.body) / FERRY_HUGE_PAGE;
    p.steps = p.huge + ferry_ceil_div(p.body - p.start, END_STEP) +
              ferry_ceil_div(p.end - p.tail, END_STEP);
    (void)ferry_pool_run(pool, threads, work, &p);
}
