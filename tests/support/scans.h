/* Scans, with answers worked from their definition one element at a time. */
#ifndef FERRY_TESTS_SCANS_H
#define FERRY_TESTS_SCANS_H

#include "support/computation.h"

/* In place of an axis: the whole array, in C order. */
#define FLAT INT16_MAX

/* Takes over `input`. The output has its shape, even for FLAT. `missing` may be NULL. A sum that
 * leaves 64 bits makes the outcome FERRY_E_OVERFLOW. */
computation scan_computation(sample input, ferry_scan_op op, int axis, const ferry_number *missing);

#endif
