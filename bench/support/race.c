#include "support/race.h"

#include "support/fail.h"
#include "support/pattern.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_ROUNDS = 16384,
    /* Fewer samples than this say too little about their own spread to stop on. */
    FIRST_LOOK = 64
};

typedef struct record {
    bench_contender *contender;
    size_t count;
    double *samples;
} record;

double bench_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* The rank of the true median among n samples has a deviation of sqrt(n) / 2, whatever their
 * distribution, so the samples that far to each side bound one standard error. */
static void summarise(record *r)
{
    double median = bench_median(r->samples, r->count);
    size_t low = (r->count - 1) / 2;
    size_t high = r->count / 2;
    size_t reach = (size_t)lround(sqrt((double)r->count) / 2);
    reach = reach < low ? reach : low;
    r->contender->seconds = median;
    r->contender->error = (r->samples[high + reach] - r->samples[low - reach]) / 2 / median;
}

double bench_ratio_margin(const bench_contender *a, const bench_contender *b)
{
    return 1.96 * hypot(a->error, b->error);
}

static bool resolved(record *records, size_t count, double margin)
{
    for (size_t i = 0; i < count; i++) {
        summarise(&records[i]);
        for (size_t j = 0; j < i; j++)
            if (bench_ratio_margin(records[i].contender, records[j].contender) > margin)
                return false;
    }
    return true;
}

static void shuffle(record *records, size_t count, size_t round)
{
    for (size_t i = 1; i < count; i++) {
        size_t j = bench_hash(round * count + i) % (i + 1);
        record moved = records[i];
        records[i] = records[j];
        records[j] = moved;
    }
}

static void play_round(record *records, size_t count, size_t round, bool last)
{
    shuffle(records, count, round);
    for (record *r = records; r < records + count; r++) {
        const bench_contender *c = r->contender;
        if (c->slow && round % 2 == 0 && !last)
            continue;
        if (last)
            c->poison(c->state);
        double start = bench_now();
        c->run(c->state);
        r->samples[r->count++] = bench_now() - start;
        if (last)
            c->check(c->state);
    }
}

void bench_race(bench_contender *contenders, size_t count, bench_rules rules)
{
    record *records = bench_alloc(count * sizeof *records);
    double *samples = bench_alloc(count * MAX_ROUNDS * sizeof *samples);
    for (size_t i = 0; i < count; i++) {
        records[i] = (record){ .contender = &contenders[i], .samples = samples + i * MAX_ROUNDS };
        if (!contenders[i].slow)
            contenders[i].run(contenders[i].state);
    }

    double deadline = bench_now() + rules.seconds;
    size_t round = 1;
    for (size_t look = FIRST_LOOK; round < MAX_ROUNDS; round++) {
        if (round >= rules.rounds && bench_now() >= deadline)
            break;
        if (round >= rules.rounds && round >= look) {
            if (resolved(records, count, rules.margin))
                break;
            look = round + round / 2;
        }
        play_round(records, count, round, false);
    }
    play_round(records, count, round, true);

    for (size_t i = 0; i < count; i++)
        summarise(&records[i]);
    free(samples);
    free(records);
}
