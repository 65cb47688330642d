/* The ceiling for work that goes to a device and comes back: the driver's copies of pinned memory,
 * both ways at once. */
#ifndef BENCH_EXCHANGE_H
#define BENCH_EXCHANGE_H

#include "gpu/gpu.h"
#include "support/race.h"

typedef struct bench_exchange {
    const bench_gpu *gpu;
    size_t bytes; /* each way */
    bench_pinned up, down;
} bench_exchange;

/* At most once for each `gpu`. `exchange` must outlive the race. */
bench_contender bench_exchange_open(bench_exchange *exchange, const bench_gpu *gpu, size_t bytes);
void bench_exchange_close(bench_exchange *exchange);

#endif
