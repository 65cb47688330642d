/* How ferry went about a piece of work, from its report of one more, untimed call. */
#ifndef BENCH_OBSERVE_H
#define BENCH_OBSERVE_H

#include <ferry/ferry.h>

typedef struct bench_observed {
    const char *route; /* its name, or "mixed" */
    bool vectorised;   /* the compiler said so */
} bench_observed;

/* `run(state)` must make one job with `options`. Prints any warning. */
bench_observed bench_observe(void (*run)(void *state), void *state, ferry_options *options);

#endif
