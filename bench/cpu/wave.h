/* sin(a)*exp(a), vectorised by hand for this machine: the whole team, calling the widest functions
 * of glibc's libmvec. Where those are unknown, a vector is one float. */
#ifndef BENCH_WAVE_H
#define BENCH_WAVE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Both buffers are aligned to this many bytes and a multiple of it. */
#define BENCH_WAVE_UNIT 4096

typedef struct bench_wave {
    const float *input;
    float *output;
    size_t bytes;
    bool streaming; /* stores go past the caches */
    bool claiming;  /* threads claim blocks as they go; otherwise each has a fixed share */

    _Atomic size_t claimed;
} bench_wave;

void bench_wave_run(bench_wave *wave);

int bench_wave_vector_bits(void);

#endif
