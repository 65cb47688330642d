/* Situations in which taking a copy could show. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake/libcuda/fake_cuda.h"
#include "tests/exec/cuda/program.h"

#define BYTES (2 * MIB)
#define SHOW(call) printf("%s: %u\n", #call, (unsigned)(call))
#define FAKE(function) (__extension__(__typeof__(function) *) dlsym(driver, #function))

static _Alignas(4096) char host[BYTES];

static void show_host(void)
{
    printf("host %llx\n", digest(host, BYTES));
}

/* Two copies. */
static void round_trip(cu_pointer buffer, uint64_t key)
{
    scribble(host, BYTES, key);
    const unsigned long long sent = digest(host, BYTES);
    MUST(cu.cuMemcpyHtoD_v2(buffer, host, BYTES));
    memset(host, 0, BYTES);
    MUST(cu.cuMemcpyDtoH_v2(host, buffer, BYTES));
    MUST(digest(host, BYTES) != sent);
}

static void plain(void)
{
    open_context(true);
    round_trip(device_alloc(BYTES), 1);
}

static request rows_of(cu_pointer buffer, copy_form form, bool up)
{
    const bool deep = form == FORM_3D || form >= FORM_BATCH_3D;
    const bool rows = deep || form == FORM_2D || form == FORM_2D_UNALIGNED;
    return (request){ .form = form,
                      .up = up,
                      .host = { (uintptr_t)host, 3, 2, 0, 40 * KIB + 5, 12 },
                      .device = { buffer, 64, 1, 0, 41 * KIB, 11 },
                      .width = 39 * KIB + up,
                      .height = rows ? 10 : 1,
                      .depth = deep ? 3 : 1 };
}

/* Each entry point, each way, on an idle stream. */
static void every_form(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    cu_stream stream = new_stream(false);
    round_trip(buffer, 1);
    for (unsigned i = 0; i < 8 * FORMS; i++) {
        request r = rows_of(buffer, (copy_form)(i / 8), i % 2 == 0);
        r.per_thread = i & 2;
        r.queued = i & 4;
        r.stream = stream;
        if (!has_form(r.form) || (r.queued ? r.form == FORM_2D_UNALIGNED : r.form >= FORM_BATCH))
            continue;
        scribble(host, BYTES, i);
        MUST(make_copy(&r));
        MUST(more.cuCtxSynchronize());
        show_host();
    }
}

static void special_memory(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    void *pinned;
    cu_pointer managed;
    MUST(cu.cuMemHostAlloc(&pinned, BYTES, CU_PORTABLE));
    MUST(more.cuMemAllocManaged(&managed, BYTES, 1));
    scribble(pinned, BYTES, 1);
    MUST(cu.cuMemcpyHtoD_v2(buffer, pinned, BYTES));
    MUST(cu.cuMemcpy(buffer + BYTES / 2, buffer, BYTES / 2));
    MUST(cu.cuMemcpy((uintptr_t)host, (uintptr_t)pinned, BYTES));
    MUST(cu.cuMemcpyHtoD_v2(managed, host, BYTES));
    MUST(cu.cuMemHostRegister_v2(host, BYTES, CU_PORTABLE));
    MUST(cu.cuMemcpyDtoH_v2(host, buffer, BYTES));
    MUST(cu.cuMemHostUnregister(host));
    MUST(cu.cuMemcpyDtoH_v2(host, buffer, 8));
    show_host();
}

/* Of the small copies, the two from the middle page are pinned. */
static void pinned_neighbour(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    for (int round = 0; round < 4; round++) {
        if (round == 1)
            MUST(cu.cuMemHostRegister_v2(host + 4 * KIB, 4 * KIB, CU_PORTABLE));
        if (round == 3)
            MUST(cu.cuMemHostUnregister(host + 4 * KIB));
        for (size_t page = 0; page < 3; page++)
            MUST(cu.cuMemcpyHtoD_v2(buffer, host + page * 4 * KIB, 8));
    }
}

static void bad_arguments(void)
{
    cu_context context = open_context(true);
    const cu_pointer buffer = device_alloc(BYTES), freed = device_alloc(BYTES);
    MUST(more.cuMemFree_v2(freed));
    SHOW(cu.cuMemcpyHtoD_v2(buffer + 1, host, BYTES));
    SHOW(cu.cuMemcpyDtoH_v2(host, buffer + 1, BYTES));
    SHOW(cu.cuMemcpyHtoD_v2(freed, host, BYTES));
    SHOW(cu.cuMemcpyHtoD_v2(0, host, BYTES));
    SHOW(cu.cuMemcpyHtoD_v2(buffer, NULL, BYTES));
    SHOW(cu.cuMemcpyDtoH_v2(NULL, buffer, BYTES));
    SHOW(cu.cuMemcpyHtoD_v2(buffer, host, SIZE_MAX));
    SHOW(cu.cuMemcpy2D_v2(NULL));
    for (int flaw = 0; flaw < 3; flaw++) {
        request r = rows_of(buffer, FORM_3D, true);
        r.host.pitch -= flaw == 0 ? 2 * KIB : 0;
        r.device.height -= flaw == 1 ? 2 : 0;
        r.device.z = flaw == 2 ? 2 : 0;
        SHOW(make_copy(&r));
    }
    request batch = rows_of(buffer, FORM_BATCH, true);
    if (has_form(batch.form))
        SHOW(make_copy(&batch));
    batch.form = FORM_BATCH_V2;
    batch.per_thread = true;
    if (has_form(batch.form))
        SHOW(make_copy(&batch));
    MUST(cu.cuMemHostRegister_v2(host, BYTES / 2, CU_PORTABLE));
    SHOW(cu.cuMemcpyHtoD_v2(buffer, host, BYTES));
    MUST(cu.cuMemHostUnregister(host));
    MUST(cu.cuCtxPopCurrent_v2(&context));
    SHOW(cu.cuMemcpyHtoD_v2(buffer, host, BYTES));
}

/* Only the last round trip is outside a capture. */
static void capture(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    void *graph;
    for (int blocking = 0; blocking < 2; blocking++) {
        cu_stream stream = new_stream(blocking);
        MUST(cu.cuStreamBeginCapture_v2(stream, 0));
        SHOW(cu.cuMemcpyHtoDAsync_v2(buffer, host, BYTES, stream));
        SHOW(cu.cuMemcpyHtoD_v2(buffer, host, BYTES));
        SHOW(cu.cuStreamEndCapture(stream, &graph));
    }
    round_trip(buffer, 1);
}

/* The stream waits for a word that the program sets only after the call. */
static void gate(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    volatile uint32_t *word;
    cu_stream stream = new_stream(false);
    MUST(cu.cuMemHostAlloc((void **)&word, 4, CU_PORTABLE | CUDA_PIN_MAPPED));
    *word = 0;
    round_trip(buffer, 1);
    MUST(more.cuStreamWaitValue32_v2(stream, (uintptr_t)word, 1, 1));
    scribble(host, BYTES, 2);
    MUST(cu.cuMemcpyHtoDAsync_v2(buffer, host, 32 * KIB, stream));
    memset(host, 0, BYTES);
    *word = 1;
    MUST(cu.cuMemcpyDtoHAsync_v2(host, buffer, BYTES, stream));
    show_host();
}

static void show_state(void)
{
    unsigned flags;
    int active;
    MUST(cu.cuDevicePrimaryCtxGetState(0, &flags, &active));
    printf("primary active: %d\n", active);
}

/* Five round trips, each in another life of a context. */
static void lifetimes(void)
{
    cu_context context;
    for (uint64_t i = 0; i < 2; i++) {
        context = open_context(false);
        round_trip(device_alloc(BYTES), i);
        show_state();
        MUST(cu.cuCtxDestroy_v2(context));
    }
    for (uint64_t i = 0; i < 3; i++) {
        open_context(true);
        round_trip(device_alloc(BYTES), i);
        MUST(cu.cuCtxPopCurrent_v2(&context));
        if (i == 1)
            MUST(cu.cuDevicePrimaryCtxReset_v2(0));
        MUST(cu.cuDevicePrimaryCtxRelease_v2(0));
        show_state();
    }
}

/* An interposer asks for the next definition, and so passes all wrappers. */
static void unseen_ending(void)
{
    MUST(!dlopen(CU_LIBRARY, RTLD_NOW | RTLD_GLOBAL));
    cu_result (*destroy)(cu_context) =
        __extension__(cu_result(*)(cu_context)) dlsym(RTLD_NEXT, "cuCtxDestroy_v2");
    for (uint64_t i = 0; i < 2; i++) {
        cu_context context = open_context(false);
        round_trip(device_alloc(BYTES), i);
        MUST(destroy(context));
    }
}

static void in_child(void (*work)(void))
{
    int status;
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        if (work)
            work();
        _exit(0);
    }
    MUST(waitpid(child, &status, 0) != child);
    printf("child: %d\n", status);
}

/* Three round trips: in a child that starts the driver itself, and before and after a fork. */
static void forks(void)
{
    in_child(plain);
    plain();
    in_child(NULL);
    round_trip(device_alloc(BYTES), 2);
}

static void full_card(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    size_t before, after, total;
    MUST(cu.cuMemGetInfo_v2(&before, &total));
    device_alloc(before - 32 * MIB);
    MUST(cu.cuMemGetInfo_v2(&before, &total));
    round_trip(buffer, 1);
    MUST(cu.cuMemGetInfo_v2(&after, &total));
    printf("taken: %zu\n", before - after);
}

/* A destination that was never touched, which the program then makes longer. */
static void fresh_pages(void)
{
    const size_t bytes = 8 * MIB;
    open_context(true);
    const cu_pointer buffer = device_alloc(bytes);
    char *owned = malloc(bytes);
    char *mapped =
        mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    scribble(mapped + bytes, bytes, 1);
    MUST(cu.cuMemcpyHtoD_v2(buffer, mapped + bytes, bytes));
    MUST(cu.cuMemcpyDtoH_v2(owned, buffer, bytes));
    MUST(cu.cuMemcpyDtoH_v2(mapped + 16, buffer, bytes));
    owned = realloc(owned, 4 * bytes);
    mapped = mremap(mapped, 2 * bytes, 4 * bytes, MREMAP_MAYMOVE);
    MUST(mapped == MAP_FAILED);
    printf("%llx %llx\n", digest(owned, bytes), digest(mapped + 16, bytes));
    free(owned);
}

/* Only the third copy pays for the start by itself. */
static void lone_copies(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(64 * MIB);
    char *memory = calloc(64, MIB);
    MUST(!memory);
    MUST(cu.cuMemcpyHtoD_v2(buffer, memory, 48 * MIB));
    MUST(cu.cuMemcpyDtoH_v2(memory, buffer, 64 * MIB));
    MUST(cu.cuMemcpyHtoD_v2(buffer, memory, 64 * MIB));
    MUST(cu.cuMemcpyDtoH_v2(memory, buffer, 8 * MIB));
    free(memory);
}

/* Enough copies of a middling size for ferry to start, and to compete for them. */
static void many_copies(void)
{
    open_context(true);
    const cu_pointer buffer = device_alloc(BYTES);
    for (uint64_t i = 0; i < 50; i++)
        round_trip(buffer, i);
}

/* Fails each of the driver's calls in turn, from a cold start. The copy must still be right. */
static void faults(void)
{
    static _Alignas(8) char back[BYTES / 8];
    for (int mode = 0; mode < 4; mode++) {
        for (unsigned nth = 1;; nth++) {
            cu_context context = open_context(true);
            const cu_pointer buffer = device_alloc(BYTES);
            request r = rows_of(buffer, mode < 2 ? FORM_FLAT : FORM_2D, mode % 2);
            r.host = (side){ (uintptr_t)host, .pitch = 32 * KIB };
            r.device = (side){ buffer, .pitch = 33 * KIB };
            r.width = mode < 2 ? sizeof back : r.host.pitch;
            r.height = sizeof back / r.width;
            unsigned char *storage = FAKE(fake_peek)(buffer);
            scribble(r.up ? (void *)host : storage, 2 * sizeof back, nth);
            FAKE(fake_inject)((fake_fault){ .nth = nth, .result = CUDA_E_MEMORY });
            const cu_result result = make_copy(&r);
            const char *victim = FAKE(fake_victim)();
            FAKE(fake_inject)((fake_fault){ 0 });
            for (size_t y = 0; y < r.height; y++)
                memcpy(back + y * r.width, storage + y * r.device.pitch, r.width);
            /* Only the program's own call may fail it. */
            MUST(result ? !strstr(victim, "cuMemcpy") || strstr(victim, "Async")
                        : memcmp(back, host, sizeof back) != 0);
            MUST(cu.cuCtxPopCurrent_v2(&context));
            MUST(cu.cuDevicePrimaryCtxReset_v2(0));
            MUST(cu.cuDevicePrimaryCtxRelease_v2(0));
            if (!victim)
                break;
        }
    }
}

bool run_scenario(const char *name)
{
#define ENTRY(function)     \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } all[] = { ENTRY(plain),         ENTRY(every_form),     ENTRY(special_memory),
                ENTRY(bad_arguments), ENTRY(capture),        ENTRY(gate),
                ENTRY(lifetimes),     ENTRY(unseen_ending),  ENTRY(forks),
                ENTRY(full_card),     ENTRY(fresh_pages),    ENTRY(faults),
                ENTRY(mapped_files),  ENTRY(unread_mapping), ENTRY(many_copies),
                ENTRY(overlaid_file), ENTRY(lone_copies),    ENTRY(pinned_neighbour) };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (strcmp(name, all[i].name) == 0) {
            all[i].run();
            return true;
        }
    }
    return false;
}
