/* How a benchmark ends. No figure is worth printing after a failed call or a wrong result, so both
 * end the process. */
#ifndef BENCH_FAIL_H
#define BENCH_FAIL_H

#include <ferry/ferry.h>

/* Exit statuses, which the Python benchmarks and scripts/gpu-check share. */
enum {
    BENCH_MET = 0,
    BENCH_FAILED = 2,
    BENCH_MISSED = 3,
    BENCH_SKIPPED = 77
};

_Noreturn void bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails with ferry's own message unless `status` is FERRY_OK. */
void bench_require(ferry_status status, const ferry_error *error);

/* Ordinary page-aligned memory, untouched, for free(). */
void *bench_alloc(size_t bytes);

#endif
