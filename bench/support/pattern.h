/* Random test data. The pattern is an endless run of bytes in which each 64-bit word is a hash of
 * its offset, so a piece that is lost, repeated or misplaced never matches. The team does the
 * work. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* The finaliser of SplitMix64. */
static inline uint64_t bench_hash(uint64_t index)
{
    uint64_t x = (index + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

/* Writes the pattern's bytes from byte `first` on. */
void bench_pattern_fill(void *data, size_t bytes, uint64_t first);

/* Fails, naming `what` and the position, unless `data` holds those bytes. */
void bench_pattern_check(const void *data, size_t bytes, uint64_t first, const char *what);

/* Sets every bit, which reads as NaN in each floating type. */
void bench_poison(void *data, size_t bytes);

#endif
