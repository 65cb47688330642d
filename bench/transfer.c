/* Large transfers to and from the caller's own device buffer, against the driver's pinned copy. */
#include "gpu/move.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/pattern.h"
#include "support/table.h"
#include "support/team.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Room after the ordinary memory for the shifted copies. */
#define SPARE_BYTES 64

typedef enum memory {
    ORDINARY,
    DRIVER_PINNED,
    FERRY_PINNED,
    MEMORY_KINDS
} memory;

typedef struct entry {
    const char *label; /* NULL for the baseline, which has no row of its own */
    bench_mover by;
    memory host;
    size_t shift;
    bool has_target;
} entry;

/* The baseline is first and ferry's plain copy second. The file is last, since it only goes up. */
static const entry entries[] = {
    { .by = BENCH_BY_DRIVER, .host = DRIVER_PINNED },
    { .label = "", .by = BENCH_BY_FERRY, .has_target = true },
    { .label = " vs pageable copy", .by = BENCH_BY_DRIVER },
    { .label = " offset 1", .by = BENCH_BY_FERRY, .shift = 1 },
    { .label = " offset 16", .by = BENCH_BY_FERRY, .shift = 16 },
    { .label = " offset 63", .by = BENCH_BY_FERRY, .shift = 63 },
    { .label = " pinned", .by = BENCH_BY_FERRY, .host = FERRY_PINNED },
    { .label = " cached file", .by = BENCH_BY_FERRY_FROM_FILE, .has_target = true },
};
enum {
    BASELINE,
    PLAIN,
    ENTRY_COUNT = sizeof entries / sizeof *entries
};

typedef struct setting {
    bench_args args;
    void *host[MEMORY_KINDS];
    int fd; /* -1 until a device needs it */
} setting;

/* Writing leaves the file in the page cache. It has no name, so it goes with the process. */
static int cached_file(const char *dir, const char *data, size_t bytes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ferry-bench-XXXXXX", dir);
    int fd = mkstemp(path);
    if (fd < 0 || unlink(path))
        bench_fail("cannot make a file in %s: %s; choose another --dir", dir, strerror(errno));
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(fd, data + done, bytes - done);
        if (written < 0)
            bench_fail("cannot write in %s: %s; choose another --dir", dir, strerror(errno));
        done += (size_t)written;
    }
    return fd;
}

static void race_one_way(const bench_gpu *gpu, const setting *s, bool down)
{
    size_t count = down ? ENTRY_COUNT - 1 : ENTRY_COUNT;
    bench_move moves[ENTRY_COUNT];
    bench_contender race[ENTRY_COUNT];
    for (size_t i = 0; i < count; i++) {
        const entry *e = &entries[i];
        moves[i] = (bench_move){ .gpu = gpu,
                                 .by = e->by,
                                 .down = down,
                                 .bytes = s->args.bytes,
                                 .host = s->host[e->host],
                                 .shift = e->shift,
                                 .fd = s->fd,
                                 .options = s->args.options };
        race[i] = bench_move_contender(&moves[i]);
        race[i].slow = e->by == BENCH_BY_DRIVER && e->host == ORDINARY;
    }
    bench_race(race, count, (bench_rules){ .rounds = s->args.rounds });

    for (size_t i = PLAIN; i < count; i++) {
        const entry *e = &entries[i];
        bool rival = e->by == BENCH_BY_DRIVER;
        char work[64];
        int length = snprintf(work, sizeof work, "%s%s", down ? "down" : "up", e->label);
        if (!rival && !e->shift)
            snprintf(work + length, sizeof work - (size_t)length, " (%s)",
                     bench_move_route(&moves[i]));
        bench_table_row(work, s->args.bytes, race[rival ? PLAIN : i].seconds,
                        race[rival ? i : BASELINE].seconds,
                        e->has_target ? gpu->api->link_target : BENCH_NO_TARGET);
    }
}

static void measure(bench_gpu *gpu, void *state)
{
    setting *s = state;
    size_t bytes = s->args.bytes;
    ferry_error error;
    bench_pinned pinned = gpu->api->pin(bytes);
    s->host[DRIVER_PINNED] = pinned.memory;
    bench_require(ferry_pinned_alloc(gpu->device, bytes, &s->host[FERRY_PINNED], &error), &error);
    for (memory kind = 0; kind < MEMORY_KINDS; kind++)
        bench_pattern_fill(s->host[kind], bytes + (kind == ORDINARY ? SPARE_BYTES : 0), 0);
    if (s->fd < 0)
        s->fd = cached_file(s->args.dir, s->host[ORDINARY], bytes);

    printf("%s, %s: %s against the pinned copy\n", gpu->api->name, gpu->name,
           bench_size(bytes).text);
    bench_table_head();
    race_one_way(gpu, s, false);
    bench_gpu_fill(gpu, bytes);
    race_one_way(gpu, s, true);

    ferry_pinned_free(gpu->device, s->host[FERRY_PINNED]);
    gpu->api->unpin(pinned);
}

int main(int argc, char **argv)
{
    setting s = { .fd = -1 };
    s.args = bench_args_parse(argc, argv,
                              "Times upload, download and file to device against the pinned copy.",
                              2 * BENCH_GIB, BENCH_FLAG_API | BENCH_FLAG_DIR);
    bench_team_start(0);
    s.host[ORDINARY] = bench_alloc(s.args.bytes + SPARE_BYTES);
    bench_gpu_each(s.args.api, s.args.bytes, measure, &s);
    if (s.fd >= 0)
        close(s.fd);
    free(s.host[ORDINARY]);
    bench_team_stop();
    return bench_table_status();
}
