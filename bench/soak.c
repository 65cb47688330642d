/* Minutes of mixed jobs from several threads on one context. Between rounds, with idle buffers
 * given back, it samples what the process and each card hold, which must not grow. */
#include <dirent.h>
#include <getopt.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "soak/mix.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/race.h"

enum {
    QUARTER = 5, /* rounds */
    ROUNDS = 4 * QUARTER,
    MOST_DEVICES = 16,
    MOST_CALLERS = 64,
    HOST_GAUGES = 3
};

static const char usage[] =
    "Usage: soak [FLAG...]\n"
    "Runs mixed jobs, checks each, and fails unless memory and descriptors stay flat.\n\n"
    "  --seconds N    how long (default 180)\n"
    "  --jobs N       instead run this many, and only check their results\n"
    "  --seed N       the first job's (default 0)\n"
    "  --callers N    threads that start jobs (default 4)\n"
    "  --bytes SIZE   the largest input (default 64M)\n"
    "  --device LIST  default: the CPU and every GPU\n";

typedef struct soak {
    mix mix;
    ferry_device *devices[MOST_DEVICES];
    size_t seconds, jobs, seed, callers;
    double deadline;
    atomic_size_t started, bytes;
} soak;

typedef struct gauge {
    char name[48];
    double slack; /* the growth that allocators and drivers may cause by themselves */
    double samples[ROUNDS];
} gauge;

static void *call(void *user)
{
    soak *s = user;
    while (s->jobs || bench_now() < s->deadline) {
        const size_t job = s->started++;
        if (s->jobs && job >= s->jobs)
            break;
        mix_outcome outcome;
        if (!mix_run(&s->mix, s->seed + job, &outcome))
            bench_fail("%s: %s", outcome.what,
                       outcome.wrong ? "the result is wrong" : outcome.error.message);
        s->bytes += outcome.bytes;
    }
    return NULL;
}

/* The callers are new each round, so whatever is kept for each thread shows as growth. */
static void run_round(soak *s)
{
    pthread_t threads[MOST_CALLERS];
    for (size_t i = 0; i < s->callers; i++)
        if (pthread_create(&threads[i], NULL, call, s))
            bench_fail("cannot start a thread");
    for (size_t i = 0; i < s->callers; i++)
        pthread_join(threads[i], NULL);
}

static double resident_mib(void)
{
    char text[128], *second;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || !fgets(text, sizeof text, file) || !(second = strchr(text, ' ')))
        bench_fail("cannot read /proc/self/statm");
    fclose(file);
    return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) / BENCH_MIB;
}

static double entries(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        bench_fail("cannot read %s", path);
    double count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static ferry_device_info info_of(ferry_device *device)
{
    ferry_error error;
    ferry_device_info info = { .struct_size = sizeof info };
    bench_require(ferry_device_get_info(device, &info, &error), &error);
    return info;
}

/* NaN where it is unknown, or is the host's. */
static double used_mib(ferry_device *device)
{
    const ferry_device_info info = info_of(device);
    if (info.kind != FERRY_KIND_GPU || info.shared_memory == 1 || info.memory_free == FERRY_UNKNOWN)
        return NAN;
    return (double)(info.memory_total - info.memory_free) / BENCH_MIB;
}

static void sample(const soak *s, gauge *gauges, int round)
{
    ferry_context_trim(s->mix.context);
    malloc_trim(0);
    gauges[0].samples[round] = resident_mib();
    gauges[1].samples[round] = entries("/proc/self/fd");
    gauges[2].samples[round] = entries("/proc/self/task");
    for (size_t i = 0; i < s->mix.device_count; i++)
        gauges[HOST_GAUGES + i].samples[round] = used_mib(s->devices[i]);
}

/* A leak raises the least that is held, and a passing peak does not. */
static double least(const gauge *g, int quarter)
{
    double value = NAN;
    for (int round = quarter * QUARTER; round < (quarter + 1) * QUARTER; round++)
        value = fmin(value, g->samples[round]);
    return value;
}

static bool judge(const gauge *g)
{
    const double growth = least(g, 3) - least(g, 1);
    if (isnan(growth))
        return true;
    printf("%-22s %8.0f %8.0f %8.0f %8.0f %+8.0f %8.0f  %s\n", g->name, least(g, 0), least(g, 1),
           least(g, 2), least(g, 3), growth, g->slack, growth <= g->slack ? "flat" : "GROWS");
    return growth <= g->slack;
}

static bool stays_flat(soak *s)
{
    gauge gauges[HOST_GAUGES + MOST_DEVICES] = {
        { .name = "host RSS, MiB", .slack = 32 },
        { .name = "descriptors", .slack = 2 },
        { .name = "threads", .slack = 4 },
    };
    for (size_t i = 0; i < s->mix.device_count; i++) {
        gauge *g = &gauges[HOST_GAUGES + i];
        snprintf(g->name, sizeof g->name, "%s in use, MiB", ferry_device_id(s->devices[i]));
        g->slack = 16;
    }
    const double start = bench_now();
    for (int round = 0; round < ROUNDS; round++) {
        s->deadline = start + (double)s->seconds * (round + 1) / ROUNDS;
        run_round(s);
        sample(s, gauges, round);
    }
    printf("%-22s %8s %8s %8s %8s %8s %8s\n", "least in each quarter", "warm-up", "second", "third",
           "fourth", "growth", "allowed");
    bool flat = true;
    for (size_t i = 0; i < HOST_GAUGES + s->mix.device_count; i++)
        flat &= judge(&gauges[i]);
    return flat;
}

static void find_devices(soak *s, char *list)
{
    ferry_error error;
    size_t *count = &s->mix.device_count;
    for (size_t i = 0; !list && i < ferry_device_count(s->mix.context); i++) {
        ferry_device *device = ferry_device_at(s->mix.context, i);
        const ferry_device_info info = info_of(device);
        if (*count < MOST_DEVICES && (i == 0 || (info.kind == FERRY_KIND_GPU && !info.copy_only)))
            s->devices[(*count)++] = device;
    }
    for (char *name; *count < MOST_DEVICES && (name = strsep(&list, ","));)
        bench_require(ferry_device_find(s->mix.context, name, &s->devices[(*count)++], &error),
                      &error);
}

/* Returns the list of devices, or NULL. */
static char *parse(soak *s, int argc, char **argv)
{
    static const struct option flags[] = {
        { "seconds", required_argument, NULL, 's' }, { "jobs", required_argument, NULL, 'j' },
        { "seed", required_argument, NULL, 'r' },    { "callers", required_argument, NULL, 'c' },
        { "bytes", required_argument, NULL, 'b' },   { "device", required_argument, NULL, 'd' },
        { "help", no_argument, NULL, 'h' },          { 0 },
    };
    char *list = NULL;
    for (int key; (key = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        switch (key) {
        case 's':
            s->seconds = bench_parse_size("seconds", optarg, 1, BENCH_MIB);
            break;
        case 'j':
            s->jobs = bench_parse_size("jobs", optarg, 1, BENCH_GIB);
            break;
        case 'r':
            s->seed = bench_parse_size("seed", optarg, 0, BENCH_GIB);
            break;
        case 'c':
            s->callers = bench_parse_size("callers", optarg, 1, MOST_CALLERS);
            break;
        case 'b':
            s->mix.most_bytes = bench_parse_size("bytes", optarg, 4 * BENCH_KIB, BENCH_GIB);
            break;
        case 'd':
            list = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            bench_fail("see --help");
        }
    }
    if (optind < argc)
        bench_fail("unexpected argument '%s'; see --help", argv[optind]);
    return list;
}

int main(int argc, char **argv)
{
    const char *tmpdir = getenv("TMPDIR");
    soak s = { .mix = { .most_bytes = 64 * BENCH_MIB,
                        .folder = tmpdir && *tmpdir ? tmpdir : "/tmp" },
               .seconds = 180,
               .callers = 4 };
    s.mix.devices = s.devices;
    char *list = parse(&s, argc, argv);
    /* Left to adapt, glibc keeps tens of MiB of freed memory in each thread's arena. */
    mallopt(M_MMAP_THRESHOLD, 128 * BENCH_KIB);
    ferry_error error;
    bench_require(ferry_context_create(NULL, &s.mix.context, &error), &error);
    find_devices(&s, list);
    if (!list && s.mix.device_count == 1) {
        puts("skipped: there is no GPU; name other devices with --device");
        return BENCH_SKIPPED;
    }
    bool flat = true;
    if (s.jobs)
        run_round(&s);
    else
        flat = stays_flat(&s);
    printf("%zu jobs on %.1f GB from %zu threads, all right\n", s.jobs ? s.jobs : s.started,
           (double)s.bytes / 1e9, s.callers);
    ferry_context_free(s.mix.context);
    return flat ? BENCH_MET : BENCH_MISSED;
}
