/* CUDA's copies under `ferry exec`, against the bare driver and against ferry's own call.
 *
 * Two processes that share a GPU differ by more than the 3% that is at stake, so one process has
 * both the wrappers and the driver's own functions. */
#include "gpu/gpu.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/first.h"
#include "support/pattern.h"
#include "support/race.h"
#include "support/table.h"
#include "support/team.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_LOSS 0.97
#define NEAR_FERRY 0.9
#define LARGE (256 * BENCH_MIB)
#define PAUSE_SECONDS 300e-6 /* long enough for ferry's threads to fall asleep */
#define ROW_BYTES 4000
#define ROW_PITCH 4096

#define FUNCTIONS(X) \
    X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpy2D)

typedef struct functions {
    FUNCTIONS(BENCH_DECLARE)
} functions;

typedef enum manner {
    ORDINARY, /* one call straight after another, each on other memory */
    CACHED,   /* on the same memory */
    SELDOM,   /* after a pause */
    PINNED,
    QUEUED, /* pinned and asynchronous, with one wait for all the calls */
    ROWS
} manner;

typedef enum mover {
    WRAPPED,
    BARE,
    RUNTIME, /* cudaMemcpy, which is wrapped too */
    FERRY
} mover;

typedef struct work {
    const bench_gpu *gpu;
    mover by;
    manner manner;
    bool down;
    size_t bytes, calls;
} work;

static functions drivers[2];
static bench_args args;
static unsigned char *ordinary;
static CUdeviceptr buffer;

static void require(unsigned code)
{
    if (code)
        bench_fail("a copy failed with CUDA error %u", code);
}

static void copy_rows(const work *w, void *host)
{
    require(drivers[w->by].cuMemcpy2D(
        &(CUDA_MEMCPY2D){ .srcMemoryType = w->down ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                          .dstMemoryType = w->down ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                          .srcHost = host,
                          .srcDevice = buffer,
                          .srcPitch = ROW_PITCH,
                          .dstHost = host,
                          .dstDevice = buffer,
                          .dstPitch = ROW_PITCH,
                          .WidthInBytes = ROW_BYTES,
                          .Height = w->bytes / ROW_PITCH }));
}

static void copy(const work *w, void *host)
{
    const functions *cu = &drivers[w->by == BARE];
    ferry_error error;
    if (w->by == FERRY)
        bench_require(w->down ? ferry_download(host, w->gpu->array, 0, w->bytes, NULL, &error)
                              : ferry_upload(w->gpu->array, 0, host, w->bytes, NULL, &error),
                      &error);
    else if (w->by == RUNTIME)
        require(w->down ? cudaMemcpy(host, (void *)buffer, w->bytes, cudaMemcpyDeviceToHost)
                        : cudaMemcpy((void *)buffer, host, w->bytes, cudaMemcpyHostToDevice));
    else if (w->manner == ROWS)
        copy_rows(w, host);
    else if (w->manner == QUEUED)
        require(w->down ? cu->cuMemcpyDtoHAsync(host, buffer, w->bytes, NULL)
                        : cu->cuMemcpyHtoDAsync(buffer, host, w->bytes, NULL));
    else
        require(w->down ? cu->cuMemcpyDtoH(host, buffer, w->bytes)
                        : cu->cuMemcpyHtoD(buffer, host, w->bytes));
}

static unsigned char *home_of(const work *w)
{
    return w->manner == PINNED || w->manner == QUEUED ? w->gpu->window.memory : ordinary;
}

/* The seconds of the copies alone. */
static double run(const work *w)
{
    static size_t turn;
    const size_t places = w->manner == ORDINARY || w->manner == SELDOM ? args.bytes / w->bytes : 1;
    double start = bench_now();
    for (const double end = start + PAUSE_SECONDS; w->manner == SELDOM && start < end;)
        start = bench_now();
    for (size_t i = 0; i < w->calls; i++)
        copy(w, home_of(w) + turn++ % places * w->bytes);
    require(cudaStreamSynchronize(NULL));
    return (bench_now() - start) / (double)w->calls;
}

/* What lies between the rows holds the pattern at both ends, and must stay so. */
static void check(const work *w)
{
    unsigned char *host = home_of(w);
    const size_t step = w->manner == ROWS ? ROW_PITCH : w->bytes;
    if (w->down)
        bench_gpu_fill(w->gpu, w->bytes);
    bench_pattern_fill(host, w->bytes, 0);
    for (size_t at = 0; at < w->bytes; at += step)
        memset(host + at, 0xff, w->manner == ROWS ? ROW_BYTES : step);
    if (!w->down) {
        w->gpu->api->upload(0, host, w->bytes);
        bench_pattern_fill(host, w->bytes, 0);
    }
    copy(w, host);
    require(cudaStreamSynchronize(NULL));
    if (w->down)
        bench_pattern_check(host, w->bytes, 0, "the download");
    else
        bench_gpu_check(w->gpu, w->bytes, 0, "the upload");
}

/* The median seconds of `w`, and of the same work by `rival`. They take turns at going first. */
static void race(work w, mover rival, unsigned rounds, double seconds[2])
{
    work works[] = { w, w };
    works[1].by = rival;
    double *samples = bench_alloc(2 * sizeof *samples * rounds);
    for (unsigned round = 0; round <= rounds; round++)
        for (unsigned i = 0; i < 2; i++) {
            const size_t which = (round + i) % 2;
            samples[which * rounds + (round ? round - 1 : 0)] = run(&works[which]);
        }
    for (size_t i = 0; i < 2; i++)
        seconds[i] = bench_median(samples + i * rounds, rounds);
    check(&w);
    free(samples);
}

static void large_row(const char *name, work w, mover rival, double target)
{
    char text[64];
    double seconds[2];
    race(w, rival, rival == BARE ? 3 : args.rounds, seconds);
    snprintf(text, sizeof text, "%s %s, %s", bench_size(w.bytes).text, w.down ? "down" : "up",
             name);
    bench_table_row(text, w.bytes, seconds[0], seconds[1], target);
}

/* The shorter a copy, the more samples it takes to see 3% through the noise. */
static unsigned rounds_for(size_t bytes)
{
    if (bytes < BENCH_MIB)
        return 32 * args.rounds;
    return (bytes > 2 * BENCH_MIB ? 2 : 8) * args.rounds;
}

static void sweep(const bench_gpu *gpu)
{
    static const char *const names[] = { "ordinary", "cached", "seldom", "pinned", "queued" };
    static const size_t sizes[] = { 4,       4 << 10, 64 << 10, 256 << 10,
                                    1 << 20, 2 << 20, 4 << 20,  16 << 20 };
    printf("Target %.2f   ", NO_LOSS);
    for (const size_t *size = sizes; size < sizes + sizeof sizes / sizeof *sizes; size++)
        printf("%6s", bench_size(*size).text);
    for (unsigned row = 0; row < 2 * ROWS; row++) {
        work w = { gpu, WRAPPED, (manner)(row / 2), .down = row % 2 };
        double least = NO_LOSS, seconds[2];
        printf("\n%-9s%-5s", names[w.manner], w.down ? "down" : "up");
        for (const size_t *size = sizes; size < sizes + sizeof sizes / sizeof *sizes; size++) {
            w.bytes = *size;
            w.calls = w.manner == SELDOM || w.bytes > 4 * BENCH_MIB ? 1
                      : w.bytes > 64 * BENCH_KIB                    ? 4
                                                                    : 32;
            race(w, BARE, rounds_for(w.bytes), seconds);
            printf("%6.2f", seconds[1] / seconds[0]);
            least = seconds[1] / seconds[0] < least ? seconds[1] / seconds[0] : least;
        }
        printf(" %s", bench_table_judge(least, NO_LOSS));
    }
    putchar('\n');
}

/* The C library's own dlsym passes the interposer by. */
static void find_functions(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(&dlsym) lookups[] = { dlsym, __extension__(__typeof__(&dlsym))
                                                dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym") };
#define FIND(function)    \
    drivers[i].function = \
        __extension__(__typeof__(&(function))) lookups[i](library, QUOTE(function));
#define QUOTE(function) BENCH_QUOTE(function)
    for (size_t i = 0; i < 2; i++) {
        FUNCTIONS(FIND)
    }
    if (drivers[WRAPPED].cuMemcpyHtoD == drivers[BARE].cuMemcpyHtoD)
        bench_fail("the driver has not been wrapped");
}

static void copy_once(bool by_ferry, size_t bytes, double *up, double *down)
{
    void *memory;
    if (cudaGetDeviceCount(&(int){ 0 })) {
        puts("skipped: CUDA finds no GPU");
        exit(BENCH_SKIPPED);
    }
    require(cudaMalloc(&memory, bytes));
    buffer = (CUdeviceptr)memory;
    find_functions();
    ordinary = bench_alloc(bytes);
    bench_team_start(0);
    bench_pattern_fill(ordinary, bytes, 0);
    bench_team_stop();
    work w = { NULL, by_ferry ? WRAPPED : BARE, CACHED, false, bytes, 1 };
    *up = run(&w);
    memset(ordinary, 0, bytes);
    w.down = true;
    *down = run(&w);
    bench_team_start(0);
    bench_pattern_check(ordinary, bytes, 0, "the round trip");
    bench_team_stop();
}

static void measure(bench_gpu *gpu, void *state)
{
    (void)state;
    ferry_array_info info = { .struct_size = sizeof info };
    ferry_error error;
    bench_require(ferry_array_get_info(gpu->array, &info, &error), &error);
    buffer = (CUdeviceptr)info.handle;
    find_functions();
    ordinary = bench_alloc(args.bytes);
    bench_pattern_fill(ordinary, args.bytes, 0);
    bench_gpu_fill(gpu, args.bytes);
    printf("cuda, %s\n", gpu->name);
    for (int down = 0; down < 2; down++) {
        for (size_t bytes = LARGE; bytes <= args.bytes; bytes *= 4)
            large_row("to ferry's call", (work){ gpu, RUNTIME, CACHED, down, bytes, 1 }, FERRY,
                      NEAR_FERRY);
        large_row("to the driver", (work){ gpu, RUNTIME, CACHED, down, LARGE, 1 }, BARE, NO_LOSS);
        large_row("in rows", (work){ gpu, WRAPPED, ROWS, down, LARGE, 1 }, BARE, NO_LOSS);
    }
    sweep(gpu);
    free(ordinary);
}

int main(int argc, char **argv)
{
    args = bench_args_parse(argc, argv, "Times CUDA's copies under ferry exec.", BENCH_GIB, 0);
    if (args.bytes < LARGE)
        bench_fail("--bytes must be at least 256M");
    if (!getenv("FERRY_EXEC_TALLY")) {
        char **words = calloc((size_t)argc + 3, sizeof *words);
        if (words) {
            words[0] = FERRY_COMMAND;
            words[1] = "exec";
            memcpy((void *)(words + 2), (void *)argv, (size_t)argc * sizeof *words);
            execv(words[0], words);
        }
        bench_fail("cannot run %s", FERRY_COMMAND);
    }
    bench_table_head();
    for (size_t bytes = LARGE / 4; bytes <= LARGE / 2; bytes *= 2)
        bench_first_copies(copy_once, bytes, NO_LOSS);
    bench_team_start(0);
    bench_gpu_each("cuda", args.bytes, measure, NULL);
    bench_team_stop();
    return bench_table_status();
}
