/* Transfers of every size, against the driver's own copy of the same ordinary memory. */
#include "gpu/move.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/pattern.h"
#include "support/table.h"
#include "support/team.h"

#include <stdio.h>
#include <stdlib.h>

#define TARGET 0.95
#define MARGIN 0.01
#define SECONDS_PER_RACE 0.25

enum {
    DRIVER,
    FERRY,
    STAGED,
    CONTENDERS
};

typedef struct setting {
    bench_args args;
    unsigned char *host;
} setting;

/* The steps are finer where staging starts to pay. */
static size_t next_size(size_t bytes)
{
    return bytes * (bytes >= 256 * BENCH_KIB && bytes < 16 * BENCH_MIB ? 2 : 4);
}

static void print_head(const bench_gpu *gpu, const bench_args *args)
{
    printf("%s, %s: microseconds against the driver's copy; target %.2f\n%4s", gpu->api->name,
           gpu->name, TARGET, "size");
    for (int down = 0; down < 2; down++) {
        printf(" |%7s %7s", down ? "down" : "up", "driver");
        if (args->staged)
            printf(" %7s", "staged");
        printf(" %5s %4s %-6s %s", "ratio", "+-%", "route", down ? "" : "      ");
    }
    putchar('\n');
}

static void race_one_way(const bench_gpu *gpu, const setting *s, size_t bytes, bool down)
{
    bench_move moves[CONTENDERS];
    bench_contender race[CONTENDERS];
    for (size_t i = 0; i < CONTENDERS; i++) {
        moves[i] = (bench_move){ .gpu = gpu,
                                 .by = i == DRIVER ? BENCH_BY_DRIVER : BENCH_BY_FERRY,
                                 .down = down,
                                 .bytes = bytes,
                                 .host = s->host,
                                 .options = s->args.options };
        race[i] = bench_move_contender(&moves[i]);
    }
    moves[STAGED].options.route = FERRY_ROUTE_STAGED;
    bench_rules rules = { .rounds = s->args.rounds, .margin = MARGIN, .seconds = SECONDS_PER_RACE };
    bench_race(race, s->args.staged ? CONTENDERS : STAGED, rules);

    double ratio = race[DRIVER].seconds / race[FERRY].seconds;
    printf(" |%7.1f %7.1f", 1e6 * race[FERRY].seconds, 1e6 * race[DRIVER].seconds);
    if (s->args.staged)
        printf(" %7.1f", 1e6 * race[STAGED].seconds);
    printf(" %5.3f %4.1f %-6s %-*s", ratio, 100 * bench_ratio_margin(&race[FERRY], &race[DRIVER]),
           bench_move_route(&moves[FERRY]), down ? 0 : 6, bench_table_judge(ratio, TARGET));
}

static void measure(bench_gpu *gpu, void *state)
{
    const setting *s = state;
    bench_pattern_fill(s->host, s->args.bytes, 0);
    print_head(gpu, &s->args);
    for (size_t bytes = 4 * BENCH_KIB; bytes <= s->args.bytes; bytes = next_size(bytes)) {
        printf("%4s", bench_size(bytes).text);
        /* Each race ends by checking that its destination holds the pattern, which makes that the
         * source for the next. */
        race_one_way(gpu, s, bytes, false);
        race_one_way(gpu, s, bytes, true);
        putchar('\n');
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    setting s;
    s.args = bench_args_parse(argc, argv,
                              "Times transfers from 4K up to --bytes against the driver's copy.",
                              256 * BENCH_MIB, BENCH_FLAG_API | BENCH_FLAG_STAGED);
    bench_team_start(0);
    s.host = bench_alloc(s.args.bytes);
    bench_gpu_each(s.args.api, s.args.bytes, measure, &s);
    free(s.host);
    bench_team_stop();
    return bench_table_status();
}
