/* The process's one team of persistent threads, which owes nothing to ferry's. They sleep between
 * tasks, so they take no time from a contender. Only the main thread calls these. */
#ifndef BENCH_TEAM_H
#define BENCH_TEAM_H

#include <stddef.h>

#define BENCH_TEAM_MAX 1024

/* One member's share of a range: items `begin` up to `end`, perhaps none. */
typedef struct bench_share {
    size_t begin, end;
    unsigned member;
} bench_share;

/* `members` counts the caller; 0 means one for each CPU in the affinity mask. */
void bench_team_start(unsigned members);
void bench_team_stop(void);
unsigned bench_team_size(void);

/* Splits `count` items into even, contiguous shares, and returns once `task` has done them all. */
void bench_team_run(size_t count, void (*task)(void *state, bench_share share), void *state);

#endif
