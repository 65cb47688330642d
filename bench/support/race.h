/* Times several ways of doing the same work against each other, by the wall clock.
 *
 * After one untimed call each, the contenders take turns in rounds, in an order that is shuffled
 * every round, so that drift and whatever one leaves in the caches fall on all alike. In the last
 * round each output is poisoned before the timed call and checked after it. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bench_contender {
    void *state;
    void (*run)(void *state); /* returns once the work is complete */
    void (*poison)(void *state);
    void (*check)(void *state); /* ends the process on a wrong result */
    bool slow;                  /* sits out the warm-up and every other round, to save time */

    double seconds; /* out: the median */
    double error;   /* out: its relative standard error */
} bench_contender;

typedef struct bench_rules {
    unsigned rounds; /* the fewest */
    /* Rounds go on until bench_ratio_margin of any two contenders is within `margin`, or `seconds`
     * have passed. Leave both zero for exactly `rounds`. */
    double margin, seconds;
} bench_rules;

void bench_race(bench_contender *contenders, size_t count, bench_rules rules);

/* The relative half-width of the 95% interval of the ratio of two medians. */
double bench_ratio_margin(const bench_contender *a, const bench_contender *b);

/* The clock, in seconds, and the median, which sorts its samples: for what cannot be raced. */
double bench_now(void);
double bench_median(double *samples, size_t count);

#endif
