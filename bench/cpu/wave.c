#include "cpu/wave.h"

#include "support/team.h"

#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#include <immintrin.h>

/* The prefixes are those of the x86-64 vector function ABI. */
#if defined(__AVX512F__)
typedef __m512 vector;
#define PREFIX "_ZGVeN16v_"
#define stream_store _mm512_stream_ps
#elif defined(__AVX2__)
typedef __m256 vector;
#define PREFIX "_ZGVdN8v_"
#define stream_store _mm256_stream_ps
#else
typedef __m128 vector;
#define PREFIX "_ZGVbN4v_"
#define stream_store _mm_stream_ps
#endif
#define stream_fence _mm_sfence
vector vector_sin(vector x) __asm__(PREFIX "sinf") __attribute__((const));
vector vector_exp(vector x) __asm__(PREFIX "expf") __attribute__((const));

#else
typedef float vector;
#define stream_store(to, value) (*(to) = (value))
#define stream_fence() ((void)0)
#define vector_sin sinf
#define vector_exp expf
#endif

enum {
    CLAIM_UNITS = 256,
    UNIT_VECTORS = BENCH_WAVE_UNIT / sizeof(vector),
    /* The hardware's own prefetch stops at the end of each page. */
    AHEAD_VECTORS = 2048 / sizeof(vector)
};

static void compute(const bench_wave *wave, size_t first_unit, size_t end_unit)
{
    const vector *input = (const vector *)wave->input;
    vector *output = (vector *)wave->output;
    const bool streaming = wave->streaming;
    const size_t end = end_unit * UNIT_VECTORS;
    for (size_t i = first_unit * UNIT_VECTORS; i < end; i++) {
        size_t ahead = i + AHEAD_VECTORS < end ? i + AHEAD_VECTORS : i;
        __builtin_prefetch(&input[ahead]);
        vector value = vector_sin(input[i]) * vector_exp(input[i]);
        if (streaming) {
            stream_store((float *)&output[i], value);
        } else {
            __builtin_prefetch(&output[ahead], 1);
            output[i] = value;
        }
    }
    stream_fence();
}

static void compute_share(void *wave, bench_share share)
{
    compute(wave, share.begin, share.end);
}

static void compute_claims(void *state, bench_share share)
{
    (void)share;
    bench_wave *wave = state;
    size_t units = wave->bytes / BENCH_WAVE_UNIT;
    for (size_t at; (at = atomic_fetch_add(&wave->claimed, CLAIM_UNITS)) < units;)
        compute(wave, at, at + CLAIM_UNITS < units ? at + CLAIM_UNITS : units);
}

void bench_wave_run(bench_wave *wave)
{
    wave->claimed = 0;
    bench_team_run(wave->bytes / BENCH_WAVE_UNIT, wave->claiming ? compute_claims : compute_share,
                   wave);
}

int bench_wave_vector_bits(void)
{
    return 8 * sizeof(vector);
}
