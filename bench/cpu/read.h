/* The ceiling for one pass over memory: the whole team reading it with the widest loads there are,
 * and doing next to nothing with it. */
#ifndef BENCH_READ_H
#define BENCH_READ_H

#include "support/race.h"

#include <stdatomic.h>
#include <stdint.h>

/* The buffer is aligned to this and a multiple of it. */
#define BENCH_READ_UNIT 4096

typedef struct bench_read {
    const void *data;
    size_t bytes;
    uint64_t want; /* the XOR of its 64-bit words */
    bool claiming; /* threads claim blocks as they go; otherwise each has a fixed share */

    _Atomic size_t claimed;
    _Atomic uint64_t got;
} bench_read;

/* Sets `claiming` to whichever is faster on this machine. */
void bench_read_tune(bench_read *read);

/* `read` must outlive the race. */
bench_contender bench_read_contender(bench_read *read);

int bench_read_vector_bits(void);

#endif
