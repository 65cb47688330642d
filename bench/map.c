/* sin(a)*exp(a) of ordinary memory: on the CPU, in a new process, and through each device. */
#include "cpu/wave.h"
#include "gpu/exchange.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/observe.h"
#include "support/pattern.h"
#include "support/table.h"
#include "support/team.h"
#include "support/values.h"

#include <limits.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CUDA_TARGET 0.85
#define CPU_TARGET 0.90
#define START_TARGET_SECONDS 2e-3
/* Relative. Each function may be 4 units off in the last place. */
#define TOLERANCE 2e-6f

enum {
    LOOP_FORMS = 4,
    STARTS = 21
};

typedef struct setting {
    bench_args args;
    size_t count;
    float *input, *output, *want;
} setting;

/* One way to fill the output: the loop, or else ferry. */
typedef struct mapping {
    setting *setting;
    const char *name;
    bench_wave loop;
    ferry_context *context;
    ferry_array *input, *output;
    ferry_options options;
} mapping;

static void work_out_share(void *state, bench_share share)
{
    const setting *s = state;
    for (size_t i = share.begin; i < share.end; i++) {
        double a = s->input[i];
        s->want[i] = (float)(sin(a) * exp(a));
    }
}

static void check_share(void *state, bench_share share)
{
    const mapping *m = state;
    const setting *s = m->setting;
    for (size_t i = share.begin; i < share.end; i++)
        if (!(fabsf(s->output[i] - s->want[i]) <= TOLERANCE * fabsf(s->want[i])))
            bench_fail("%s: element %zu is %.9g, not %.9g", m->name, i, s->output[i], s->want[i]);
}

static void check(void *state)
{
    const mapping *m = state;
    bench_team_run(m->setting->count, check_share, state);
}

static void poison(void *state)
{
    const mapping *m = state;
    bench_poison(m->setting->output, m->setting->args.bytes);
}

static void run_ferry(void *state)
{
    const mapping *m = state;
    ferry_error error;
    bench_require(ferry_map(m->output, "sin(a)*exp(a)", FERRY_ARGUMENTS(FERRY_INPUTS(m->input)),
                            &m->options, &error),
                  &error);
}

static void run_loop(void *state)
{
    mapping *m = state;
    bench_wave_run(&m->loop);
}

static bench_contender open_ferry(mapping *m, setting *s, const char *device)
{
    *m = (mapping){ .setting = s, .name = device, .options = s->args.options };
    m->options.device = device;
    ferry_error error;
    const ferry_layout *layout = FERRY_VECTOR(FERRY_FLOAT32, s->count);
    bench_require(ferry_context_create(NULL, &m->context, &error), &error);
    bench_require(ferry_array_wrap(m->context, s->input, layout, &m->input, &error), &error);
    bench_require(ferry_array_wrap(m->context, s->output, layout, &m->output, &error), &error);
    return (bench_contender){ .state = m, .run = run_ferry, .poison = poison, .check = check };
}

static void close_ferry(mapping *m)
{
    ferry_array_free(m->output);
    ferry_array_free(m->input);
    ferry_context_free(m->context);
}

static void measure_device(bench_gpu *gpu, void *state)
{
    setting *s = state;
    /* The driver's device is the first of its kind in ferry's order too. */
    char device[32];
    snprintf(device, sizeof device, "%s:0", gpu->api->name);
    mapping ferry;
    bench_exchange exchange;
    bench_contender race[] = { open_ferry(&ferry, s, device),
                               bench_exchange_open(&exchange, gpu, s->args.bytes) };
    bench_race(race, 2, (bench_rules){ .rounds = s->args.rounds });

    char work[64];
    snprintf(work, sizeof work, "%s and back (%s)", gpu->api->name,
             bench_observe(run_ferry, &ferry, &ferry.options).route);
    bench_table_row(work, s->args.bytes, race[0].seconds, race[1].seconds,
                    strcmp(gpu->api->name, "cuda") == 0 ? CUDA_TARGET : BENCH_NO_TARGET);
    printf("  against pinned copies both ways at once, on %s\n", gpu->name);
    bench_exchange_close(&exchange);
    close_ferry(&ferry);
}

static void measure_cpu(setting *s)
{
    mapping ferry;
    mapping loops[LOOP_FORMS];
    bench_contender race[LOOP_FORMS + 1];
    for (size_t i = 0; i < LOOP_FORMS; i++) {
        loops[i] = (mapping){ .setting = s,
                              .name = "the loop",
                              .loop = { .input = s->input,
                                        .output = s->output,
                                        .bytes = s->args.bytes,
                                        .streaming = i % 2,
                                        .claiming = i / 2 } };
        race[i] = (bench_contender){
            .state = &loops[i], .run = run_loop, .poison = poison, .check = check
        };
    }
    race[LOOP_FORMS] = open_ferry(&ferry, s, "cpu");
    bench_race(race, LOOP_FORMS + 1, (bench_rules){ .rounds = s->args.rounds });

    size_t best = 0;
    for (size_t i = 1; i < LOOP_FORMS; i++)
        if (race[i].seconds < race[best].seconds)
            best = i;
    bool vectorised = bench_observe(run_ferry, &ferry, &ferry.options).vectorised;
    bench_table_row(vectorised ? "cpu (vectorised)" : "cpu", s->args.bytes,
                    race[LOOP_FORMS].seconds, race[best].seconds, CPU_TARGET);
    printf("  against %u threads: %d-bit vectors, %s stores, %s\n", bench_team_size(),
           bench_wave_vector_bits(), loops[best].loop.streaming ? "streaming" : "ordinary",
           loops[best].loop.claiming ? "claimed blocks" : "fixed shares");
    close_ferry(&ferry);
}

/* Runs first-map, from this program's folder, and returns the seconds that it prints. */
static double time_first_map(void)
{
    char self[PATH_MAX];
    char path[PATH_MAX + sizeof "/first-map"];
    int ends[2];
    if (!realpath("/proc/self/exe", self) || pipe(ends))
        bench_fail("cannot prepare to run first-map");
    snprintf(path, sizeof path, "%.*s/first-map", (int)(strrchr(self, '/') - self), self);

    pid_t child;
    int status;
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
        posix_spawn(&child, path, &actions, NULL, (char *[]){ path, NULL }, environ) ||
        waitpid(child, &status, 0) != child || status != 0)
        bench_fail("%s failed", path);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char text[32] = "";
    if (read(ends[0], text, sizeof text - 1) <= 0)
        bench_fail("%s printed nothing", path);
    close(ends[0]);
    return strtod(text, NULL);
}

static void measure_start(void)
{
    double samples[STARTS];
    time_first_map(); /* fills the cache */
    for (size_t i = 0; i < STARTS; i++)
        samples[i] = time_first_map();
    double median = bench_median(samples, STARTS);
    printf("a cached kernel's first call: %.2f ms (%.2f to %.2f), under %.0f ms %s\n", 1e3 * median,
           1e3 * samples[0], 1e3 * samples[STARTS - 1], 1e3 * START_TARGET_SECONDS,
           bench_table_judge(START_TARGET_SECONDS / median, 1));
}

int main(int argc, char **argv)
{
    setting s = { 0 };
    s.args = bench_args_parse(argc, argv,
                              "Times sin(a)*exp(a) on the CPU and each device, and its start-up.\n"
                              "--api also takes cpu.",
                              2 * BENCH_GIB, BENCH_FLAG_API);
    s.args.bytes -= s.args.bytes % BENCH_WAVE_UNIT;
    s.count = s.args.bytes / sizeof(float);
    bench_team_start(s.args.options.threads);
    void *values = bench_alloc(s.args.bytes);
    bench_values_fill(values, s.args.bytes / 8, FERRY_FLOAT32);
    s.input = values;
    s.output = bench_alloc(s.args.bytes);
    s.want = bench_alloc(s.args.bytes);
    bench_team_run(s.count, work_out_share, &s);
    bench_poison(s.output, s.args.bytes);

    printf("sin(a)*exp(a) of %s of float32 in ordinary memory\n", bench_size(s.args.bytes).text);
    bench_table_head();
    bool only_cpu = s.args.api && strcmp(s.args.api, "cpu") == 0;
    if (only_cpu || !s.args.api) {
        measure_cpu(&s);
        measure_start();
    }
    if (!only_cpu)
        bench_gpu_each(s.args.api, s.args.bytes, measure_device, &s);

    free(s.want);
    free(s.output);
    free(s.input);
    bench_team_stop();
    return bench_table_status();
}
