/* OpenCL's copies under `ferry exec`, against the bare driver and against ferry's own call.
 *
 * Two processes differ by more than the 3% that is at stake, so one process has both: it plays the
 * loader, and keeps the driver's functions from before they are hooked. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec/opencl/functions.h"
#include "support/args.h"
#include "support/fail.h"
#include "support/first.h"
#include "support/pattern.h"
#include "support/race.h"
#include "support/table.h"
#include "support/team.h"

#define NEVER_SLOWER 0.97
#define NEAR_FERRY 0.9
#define NEAR_FERRY_FROM (256 * BENCH_MIB)
#define PADDING 64

typedef enum form {
    PLAIN,
    PINNED,
    WIDE_ROWS,
    NARROW_ROWS,
    CREATION
} form;

typedef struct work {
    const opencl_functions *cl; /* NULL for ferry's own call */
    form form;
    bool up;
    size_t bytes, repeats;
    char *host;
} work;

static opencl_functions bare, hooked;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem buffer;
static ferry_array *array;

static void require(cl_int code)
{
    if (code != CL_SUCCESS)
        bench_fail("OpenCL error %d", code);
}

static void read_functions(void *(*lookup)(void *, const char *), void *library,
                           opencl_functions *cl)
{
    void *(*find)(const char *) =
        __extension__(void *(*)(const char *)) lookup(library, "clGetExtensionFunctionAddress");
    cl_platform_id platform;
    require((__extension__(__typeof__(&clGetPlatformIDs))
                 find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL));
#define READ(name, place) memcpy((void *)&cl->name, *(void ***)platform + (place), sizeof(void *));
    OPENCL_FUNCTIONS(READ)
    require(cl->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
}

static void open_context(size_t bytes)
{
    cl_int result;
    context = hooked.CreateContext(NULL, 1, &device, NULL, NULL, &result);
    require(result);
    queue = hooked.CreateCommandQueue(context, device, 0, &result);
    require(result);
    buffer = hooked.CreateBuffer(context, 0, bytes, NULL, &result);
    require(result);
    require(bare.EnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 1, "", 0, NULL, NULL));
}

/* A driver may put the upload off until the buffer is used, so this uses it. */
static void create(const work *w)
{
    cl_int result;
    cl_mem made = w->cl->CreateBuffer(context, CL_MEM_COPY_HOST_PTR, w->bytes, w->host, &result);
    require(result);
    require(bare.EnqueueCopyBuffer(queue, made, buffer, 0, 0, w->bytes, 0, NULL, NULL));
    require(bare.Finish(queue));
    require(w->cl->ReleaseMemObject(made));
}

static void copy(const work *w, const opencl_functions *cl, bool up)
{
    const size_t row = w->form == WIDE_ROWS ? 8192 : 64, pitch = row + PADDING;
    const size_t zero[3] = { 0 }, region[] = { row, w->bytes / row, 1 };
    const bool rectangle = w->form == WIDE_ROWS || w->form == NARROW_ROWS;
    const cl_bool blocking = w->form != PINNED;
    if (rectangle && up)
        require(cl->EnqueueWriteBufferRect(queue, buffer, CL_TRUE, zero, zero, region, pitch, 0, 0,
                                           0, w->host, 0, NULL, NULL));
    else if (rectangle)
        require(cl->EnqueueReadBufferRect(queue, buffer, CL_TRUE, zero, zero, region, pitch, 0, 0,
                                          0, w->host, 0, NULL, NULL));
    else if (up)
        require(
            cl->EnqueueWriteBuffer(queue, buffer, blocking, 0, w->bytes, w->host, 0, NULL, NULL));
    else
        require(
            cl->EnqueueReadBuffer(queue, buffer, blocking, 0, w->bytes, w->host, 0, NULL, NULL));
}

static void run(void *state)
{
    const work *w = state;
    ferry_error error;
    for (size_t i = 0; i < w->repeats; i++)
        if (!w->cl)
            bench_require(w->up ? ferry_upload(array, 0, w->host, w->bytes, NULL, &error)
                                : ferry_download(w->host, array, 0, w->bytes, NULL, &error),
                          &error);
        else if (w->form == CREATION)
            create(w);
        else
            copy(w, w->cl, w->up);
    require(bare.Finish(queue));
}

static void poison(void *state)
{
    const work *w = state;
    if (w->up)
        require(bare.EnqueueFillBuffer(queue, buffer, "", 1, 0, w->bytes, 0, NULL, NULL));
    else
        memset(w->host, 0, w->bytes);
    require(bare.Finish(queue));
}

static const char *source;

static void check(void *state)
{
    const work *w = state;
    if (w->up) {
        memset(w->host, 0, w->bytes);
        copy(w, &bare, false);
        require(bare.Finish(queue));
    }
    if (memcmp(w->host, source, w->bytes) != 0)
        bench_fail("a copy of %zu bytes is wrong", w->bytes);
}

static void race(const char *name, work w, unsigned rounds)
{
    w.repeats = w.bytes < BENCH_MIB ? 32 : 1;
    work works[] = { w, w, w };
    works[0].cl = &hooked;
    works[1].cl = &bare;
    bench_contender contenders[3];
    for (size_t i = 0; i < 3; i++)
        contenders[i] = (bench_contender){ &works[i], run, poison, check, false, 0, 0 };
    const bool with_ferry = w.form == PLAIN && w.bytes >= NEAR_FERRY_FROM;
    bench_race(contenders, with_ferry ? 3 : 2, (bench_rules){ rounds, 0.015, 0.15 });
    char text[64];
    for (size_t i = 1; i <= 1U + with_ferry; i++) {
        snprintf(text, sizeof text, "%s %s %s / %s", name, w.up ? "up" : "down",
                 bench_size(w.bytes).text, i == 1 ? "driver" : "ferry");
        bench_table_row(text, w.bytes, contenders[0].seconds / (double)w.repeats,
                        contenders[i].seconds / (double)w.repeats,
                        i == 1 ? NEVER_SLOWER : NEAR_FERRY);
    }
}

/* The upload leaves in the buffer what the download must find. */
static void race_both_ways(const char *name, form kind, char *host, size_t bytes, unsigned rounds)
{
    race(name, (work){ .form = kind, .up = true, .bytes = bytes, .host = host }, rounds);
    if (kind != CREATION)
        race(name, (work){ .form = kind, .bytes = bytes, .host = host }, rounds);
}

/* ferry calls the driver through the loader, which a real program has started already. */
static void start_loader(void)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!loader)
        bench_fail("%s", dlerror());
    require((__extension__(__typeof__(&clGetPlatformIDs))
                 dlsym(loader, "clGetPlatformIDs"))(0, NULL, &(cl_uint){ 0 }));
}

static void start_driver(void)
{
    void *library =
        dlopen(getenv("BENCH_ICD") ? getenv("BENCH_ICD") : "libnvidia-opencl.so.1", RTLD_NOW);
    if (!library) {
        printf("skipped: %s\n", dlerror());
        exit(BENCH_SKIPPED);
    }
    /* The C library's own dlsym passes the interposer by. */
    void *plain_dlsym = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    read_functions(__extension__(__typeof__(&dlsym)) plain_dlsym, library, &bare);
    read_functions(dlsym, library, &hooked);
    if (hooked.EnqueueWriteBuffer == bare.EnqueueWriteBuffer)
        bench_fail("the driver was not hooked");
    start_loader();
}

static void copy_once(bool by_ferry, size_t bytes, double *up, double *down)
{
    start_driver();
    char *host = memcpy(bench_alloc(bytes), source, bytes);
    open_context(bytes);
    for (size_t i = 0; i < 2; i++) {
        work w = { by_ferry ? &hooked : &bare, PLAIN, i == 0, bytes, 1, host };
        poison(&w);
        const double start = bench_now();
        run(&w);
        *(w.up ? up : down) = bench_now() - start;
    }
    check(&(work){ .bytes = bytes, .host = host });
}

int main(int argc, char **argv)
{
    const bench_args args = bench_args_parse(
        argc, argv, "Times OpenCL's copies under ferry exec. BENCH_ICD names the driver's library.",
        512 * BENCH_MIB, 0);
    if (!getenv("FERRY_EXEC_TALLY")) {
        char **words = bench_alloc((size_t)(argc + 3) * sizeof *words);
        memcpy((void *)(words + 2), (void *)argv, (size_t)(argc + 1) * sizeof *words);
        words[0] = FERRY_COMMAND;
        words[1] = "exec";
        execv(words[0], words);
        bench_fail("cannot run %s", words[0]);
    }
    char *data = bench_alloc(args.bytes);
    bench_team_start(0);
    bench_pattern_fill(data, args.bytes, 0);
    bench_team_stop();
    source = data;
    bench_table_head();
    for (size_t bytes = 128 * BENCH_MIB; bytes <= args.bytes; bytes *= 2)
        bench_first_copies(copy_once, bytes, NEVER_SLOWER);

    start_driver();
    char *host = memcpy(bench_alloc(args.bytes), source, args.bytes);
    ferry_error error;
    ferry_context *ferry;
    open_context(args.bytes);
    bench_require(ferry_context_create(NULL, &ferry, &error), &error);
    bench_require(ferry_array_wrap_opencl(ferry, buffer, queue,
                                          FERRY_VECTOR(FERRY_UINT8, args.bytes), &array, &error),
                  &error);
    for (size_t bytes = args.bytes; bytes >= 4; bytes /= bytes > BENCH_MIB ? 2 : 64)
        race_both_ways("plain", PLAIN, host, bytes, args.rounds);
    for (size_t bytes = args.bytes / 2; bytes >= 8 * BENCH_MIB; bytes /= 4) {
        race_both_ways("wide rows", WIDE_ROWS, host, bytes, args.rounds);
        race_both_ways("narrow rows", NARROW_ROWS, host, bytes, args.rounds);
        race_both_ways("create", CREATION, host, bytes, args.rounds);
    }

    cl_int result;
    cl_mem mapped = hooked.CreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, BENCH_MIB, NULL, &result);
    require(result);
    char *pinned = hooked.EnqueueMapBuffer(queue, mapped, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                           BENCH_MIB, 0, NULL, NULL, &result);
    require(result);
    race_both_ways("pinned", PINNED, memcpy(pinned, source, BENCH_MIB), 4, args.rounds);
    race_both_ways("pinned", PINNED, pinned, BENCH_MIB, args.rounds);
    return bench_table_status();
}
