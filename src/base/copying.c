#include "base/copying.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

#define LINE 64
/* Less than this is over before reading ahead has begun to pay. */
#define LEAST_CACHED (32 * 1024)
#define LEAST_UNCACHED 4096
#define AVX2 __attribute__((target("avx2,prfchw")))

typedef void body_fn(char *to, const char *from, size_t bytes);

AVX2 static void store_lines(char *to, const char *from, size_t bytes)
{
    for (size_t step = 0; step < bytes; step += FERRY_READ_STEP) {
        ferry_read_ahead(from + step);
#pragma GCC unroll 4
        for (size_t at = step; at < step + FERRY_READ_STEP; at += LINE) {
            ferry_write_ahead(to + at + FERRY_WRITE_LEAD);
            const __m256i low = _mm256_loadu_si256((const __m256i *)(from + at));
            const __m256i high = _mm256_loadu_si256((const __m256i *)(from + at + 32));
            _mm256_store_si256((__m256i *)(to + at), low);
            _mm256_store_si256((__m256i *)(to + at + 32), high);
        }
    }
}

AVX2 static void stream_lines(char *to, const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += LINE) {
        __builtin_prefetch((const void *)((uintptr_t)from + at + 8192), 0, 2);
        const __m256i low = _mm256_loadu_si256((const __m256i *)(from + at));
        const __m256i high = _mm256_loadu_si256((const __m256i *)(from + at + 32));
        _mm256_stream_si256((__m256i *)(to + at), low);
        _mm256_stream_si256((__m256i *)(to + at + 32), high);
    }
    _mm_sfence();
}

AVX2 static void store_fetching(char *to, const char *from, size_t bytes, uintptr_t later)
{
    for (size_t next = 0; next < bytes; next += LINE) {
        const size_t at = next < bytes - LINE ? next : bytes - LINE;
        __builtin_prefetch((const void *)(later + next), 0, 2);
        ferry_write_ahead(to + next);
        const __m256i low = _mm256_loadu_si256((const __m256i *)(from + at));
        const __m256i high = _mm256_loadu_si256((const __m256i *)(from + at + 32));
        _mm256_storeu_si256((__m256i *)(to + at), low);
        _mm256_storeu_si256((__m256i *)(to + at + 32), high);
    }
    __builtin_prefetch((const void *)(later + bytes - 1), 0, 2);
}

/* `body` gets an aligned destination and whole steps. */
static void copy_by(body_fn *body, size_t least, char *to, const char *from, size_t bytes)
{
    if (bytes < least || !__builtin_cpu_supports("avx2")) {
        memcpy(to, from, bytes);
        return;
    }
    const size_t head = -(uintptr_t)to % LINE, tail = (bytes - head) % FERRY_READ_STEP;
    memcpy(to, from, head);
    body(to + head, from + head, bytes - head - tail);
    memcpy(to + bytes - tail, from + bytes - tail, tail);
}

__attribute__((target("cldemote"))) void ferry_demote(const void *memory, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += LINE)
        _cldemote((char *)memory + at);
}

/* Under a hypervisor, to ask takes tens of microseconds. */
bool ferry_can_demote(void)
{
    static atomic_int answer = -1;
    if (answer < 0) {
        unsigned a, b, c, d;
        answer = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_CLDEMOTE;
    }
    return answer;
}

#else
#define copy_by(body, least, to, from, bytes) memcpy(to, from, bytes)

void ferry_demote(const void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
}

bool ferry_can_demote(void)
{
    return false;
}
#endif

void ferry_copy_cached(void *to, const void *from, size_t bytes)
{
    copy_by(store_lines, LEAST_CACHED, to, from, bytes);
}

void ferry_copy_fetching(void *to, const void *from, size_t bytes, const void *later)
{
#if defined(__x86_64__)
    if (bytes >= LINE && bytes < LEAST_CACHED && __builtin_cpu_supports("avx2")) {
        store_fetching(to, from, bytes, (uintptr_t)later);
        return;
    }
#endif
    __builtin_prefetch(later, 0, 2);
    ferry_copy_cached(to, from, bytes);
}

void ferry_copy_uncached(void *to, const void *from, size_t bytes)
{
    copy_by(stream_lines, LEAST_UNCACHED, to, from, bytes);
}
