/* A device buffer that both its driver and ferry can reach, on each API in turn. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include "gpu/api.h"

typedef struct bench_gpu {
    const bench_api *api;
    char name[BENCH_NAME_CHARS];
    ferry_array *array;   /* the buffer, as bytes */
    ferry_device *device; /* the array's */
    bench_pinned window;  /* what the functions below move their data through */
} bench_gpu;

/* Calls `measure` with a buffer of `bytes` on each API, or on the one that `only` names. One that
 * has no device is reported as skipped. */
void bench_gpu_each(const char *only, size_t bytes, void (*measure)(bench_gpu *gpu, void *state),
                    void *state);

/* As in support/pattern.h, for the start of the buffer. They use the driver alone. */
void bench_gpu_fill(const bench_gpu *gpu, size_t bytes);
void bench_gpu_check(const bench_gpu *gpu, size_t bytes, uint64_t first, const char *what);
void bench_gpu_poison(const bench_gpu *gpu, size_t bytes);

#endif
