/* Times a program that makes one upload and then one download. It pays for all that ferry starts,
 * and for some of that only once in a process, so each sample has a process of its own. */
#ifndef BENCH_FIRST_H
#define BENCH_FIRST_H

#include <stdbool.h>
#include <stddef.h>

/* Starts the driver, makes and checks the copies, and gives the seconds of each. */
typedef void bench_first_fn(bool by_ferry, size_t bytes, double *up, double *down);

/* Adds rows for the upload, and for both. This process must not have started the driver yet. */
void bench_first_copies(bench_first_fn *program, size_t bytes, double target);

#endif
