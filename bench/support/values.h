/* Random elements of any type, with their exact sum.
 *
 * Integers take any value. Floats have a random sign and fraction, and lie between 1/128 and 2 in
 * magnitude: always finite, and whole multiples of one small unit, so integers can add them up. */
#ifndef BENCH_VALUES_H
#define BENCH_VALUES_H

#include <ferry/ferry.h>

typedef struct bench_totals {
    bool is_integer;
    ferry_int128 integer_sum;
    double sum, magnitudes; /* of floats: the exact sums of x and |x|, each rounded once */
    uint64_t folded;        /* the XOR of the 64-bit words */
} bench_totals;

/* The team fills `words` 64-bit words with elements of `dtype`. */
bench_totals bench_values_fill(uint64_t *data, size_t words, ferry_dtype dtype);

/* True if `sum` is as close as ferry promises: exact for integers, and for floats within
 * BENCH_SUM_TOLERANCE of the sum of magnitudes. */
#define BENCH_SUM_TOLERANCE 1e-13
bool bench_values_sum_agrees(const bench_totals *totals, const ferry_number *sum);

#endif
