/* Seeded numbers, and the byte pattern that transfers are checked with. */
#ifndef FERRY_TESTS_RANDOM_H
#define FERRY_TESTS_RANDOM_H

#include "support/check.h"

/* Restarts the sequence from $FERRY_TEST_SEED (default 1) and `salt`, so that a trial does not
 * depend on those before it. */
void random_restart(uint64_t salt);
uint64_t random_seed(void);
uint64_t random_bits(void);
/* 0 to bound - 1. */
uint64_t random_below(uint64_t bound);
#define PICK(array) ((array)[random_below(COUNT(array))])

/* Bytes `offset` onward of an endless pattern that is a hash of the 64-bit offset, so that a piece
 * in the wrong place never looks right. */
void pattern_fill(void *data, uint64_t offset, size_t bytes);
/* The index of the first byte that is not the pattern's, or `bytes`. */
size_t pattern_mismatch(const void *data, uint64_t offset, size_t bytes);
void check_pattern(const void *data, uint64_t offset, size_t bytes);

#endif
