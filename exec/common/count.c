/* What the command asked of this process, and the process's part in the tally. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "exec/common/exec.h"

enum {
    ALL_TIMED = 256, /* a thread's first tiny copies */
    ONE_IN = 16,     /* of the later ones */
    NOTED_DEVICES = 32
};

static exec_tally *tally; /* NULL if it is out of reach; copies are then only accelerated */
static bool observing;
static uint64_t forced_bytes;

static _Thread_local struct {
    exec_counters *stripe;
    uint64_t tiny_copies;
    uint64_t random;
} thread;

/* At once, since the program may go on to clear its environment or to give up its rights. */
__attribute__((constructor)) static void join(void)
{
    const int before = errno;
    observing = secure_getenv(EXEC_OBSERVE_VARIABLE) != NULL;
    const char *from = secure_getenv(EXEC_FROM_VARIABLE);
    forced_bytes = from ? strtoull(from, NULL, 10) : 0;
    tally = exec_tally_open(secure_getenv(EXEC_TALLY_VARIABLE));
    errno = before;
}

bool exec_observing(void)
{
    return observing;
}

bool exec_counting(void)
{
    return tally != NULL;
}

uint64_t exec_forced_bytes(void)
{
    return forced_bytes;
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

exec_timer exec_timer_start(uint64_t bytes)
{
    if (!tally)
        return (exec_timer){ 0 };
    if (bytes >= EXEC_TINY_BELOW || thread.tiny_copies++ < ALL_TIMED)
        return (exec_timer){ now(), 1 };
    /* A fixed step could fall in with the program's loop, and always meet the same copy. */
    thread.random = thread.random * 6364136223846793005u + 1442695040888963407u;
    return thread.random < UINT64_MAX / ONE_IN ? (exec_timer){ now(), ONE_IN } : (exec_timer){ 0 };
}

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void exec_count_batch(exec_timer timer, exec_api api, exec_direction direction, exec_memory memory,
                      exec_way way, uint64_t bytes, uint64_t copies)
{
    if (!tally)
        return;
    const uint64_t nanoseconds = timer.weight ? now() - timer.start : 0;
    if (!thread.stripe)
        thread.stripe = tally->stripes[tally->threads++ % EXEC_STRIPES];
    const exec_size size = bytes < EXEC_TINY_BELOW   ? EXEC_TINY
                           : bytes < EXEC_LARGE_FROM ? EXEC_MEDIUM
                                                     : EXEC_LARGE;
    exec_counters *counters =
        &thread.stripe[exec_kind_index((exec_kind){ api, direction, memory, way, size })];
    add(&counters->count, copies);
    add(&counters->bytes, bytes);
    if (!nanoseconds)
        return;
    add(&counters->nanoseconds, nanoseconds * timer.weight);
    if (size == EXEC_LARGE && way != EXEC_QUEUED)
        exec_tally_note_best(counters, bytes * 1000 / nanoseconds);
}

static bool is_new(ferry_device *device)
{
    static ferry_device *_Atomic noted[NOTED_DEVICES];
    for (size_t i = 0; i < NOTED_DEVICES; i++) {
        ferry_device *known = NULL;
        if (atomic_compare_exchange_strong(&noted[i], &known, device) || known == device)
            return !known;
    }
    return false;
}

void exec_note_link(ferry_context *context, ferry_device *device)
{
    ferry_device *cpu;
    ferry_link link = { .struct_size = sizeof link };
    if (!tally || !is_new(device) || ferry_device_find(context, "cpu", &cpu, NULL) ||
        ferry_link_between(cpu, device, &link, NULL) || link.kind != FERRY_LINK_PCIE)
        return;
    exec_tally_note_link(tally,
                         (exec_pcie){ (uint16_t)link.generation, (uint16_t)link.width,
                                      (uint16_t)link.max_generation, (uint16_t)link.max_width });
}
