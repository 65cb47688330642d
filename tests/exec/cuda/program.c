/* Usage: program WAY SCENARIO, or program WAY random SEED STEPS BYTES THREADS primary|own */
#include "tests/exec/cuda/program.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake/libcuda/fake_cuda.h"

cu_driver cu;
other_functions more;
void *driver;

void fail(const char *what, unsigned code)
{
    fprintf(stderr, "%s gave %u\n", what, code);
    exit(1);
}

static void put(void *member, void *function)
{
    memcpy(member, (void *)&function, sizeof function);
}

/* As the runtime does, this first asks the function for itself. */
static void *by_proc_address(const char *symbol, bool second)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    const int version = !strstr(symbol, "Batch") ? 11030 : strstr(symbol, "_v2") ? 13000 : 12080;
    const uint64_t flags = strstr(symbol, "_pt") ? 2 : 1;
    void *function = NULL;
    cu_driver again = cu;
    if (second) {
        MUST(cu.cuGetProcAddress_v2("cuGetProcAddress", &function, 12000, 0, NULL));
        put((void *)&again.cuGetProcAddress_v2, function);
        MUST(again.cuGetProcAddress_v2(name, &function, version, flags, NULL));
    } else {
        MUST(cu.cuGetProcAddress(name, &function, version, flags));
    }
    return function;
}

void find_driver(const char *way)
{
    const bool global = strcmp(way, "default") == 0;
    if (!(driver = dlopen(CU_LIBRARY, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL)))) {
        puts("no driver");
        exit(77);
    }
#define FIND(symbol, ...) put((void *)&cu.symbol, dlsym(global ? RTLD_DEFAULT : driver, #symbol));
#define FIND_OTHER(symbol, ...) put((void *)&more.symbol, dlsym(driver, #symbol));
    CU_FUNCTIONS(FIND)
    OTHER_FUNCTIONS(FIND_OTHER)
#define ASK(symbol, ...) \
    if (cu.symbol)       \
        put((void *)&cu.symbol, by_proc_address(#symbol, way[4] == '2'));
    if (strncmp(way, "proc", 4) == 0) {
        CU_COPIES(ASK)
    }
    if (strchr(way, '/')) {
        void (*use_linked)(cu_driver *);
        put((void *)&use_linked, dlsym(dlopen(way, RTLD_LAZY), "use_linked"));
        use_linked(&cu);
    }
    __typeof__(fake_reset) *reset;
    put((void *)&reset, dlsym(driver, "fake_reset"));
    const char *version = getenv("FAKE_VERSION");
    if (reset)
        reset((fake_machine){ .stages_pageable = true,
                              .driver_version = version ? (int)strtol(version, NULL, 10) : 0,
                              .integrated = getenv("FAKE_INTEGRATED") != NULL });
}

cu_context open_context(bool primary)
{
    cu_context context;
    MUST(more.cuInit(0));
    MUST(primary ? cu.cuDevicePrimaryCtxRetain(&context, 0) : more.cuCtxCreate_v2(&context, 0, 0));
    if (primary)
        MUST(cu.cuCtxPushCurrent_v2(context));
    return context;
}

cu_pointer device_alloc(size_t bytes)
{
    cu_pointer address;
    MUST(more.cuMemAlloc_v2(&address, bytes));
    return address;
}

cu_stream new_stream(bool blocking)
{
    cu_stream stream;
    MUST(more.cuStreamCreateWithPriority(&stream, !blocking, 0));
    return stream;
}

void *load_kernel(void)
{
    static const char ptx[] =
        ".version 6.3\n.target sm_52\n.address_size 64\n"
        ".visible .entry stir(.param .u64 words, .param .u32 count, .param .u32 key,\n"
        "                     .param .u32 delay) {\n"
        "  .reg .pred %p; .reg .u32 %i, %n, %k, %d, %t, %u, %w; .reg .u64 %a;\n"
        "  ld.param.u32 %n, [count]; ld.param.u32 %k, [key]; ld.param.u32 %d, [delay];\n"
        "  mov.u32 %i, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %i, %i, 256, %t;\n"
        "  setp.ge.u32 %p, %i, %n; @%p bra done;\n"
        "  setp.ne.u32 %p, %i, 0; @%p bra work;\n"
        "  mov.u32 %t, %clock;\n"
        "idle: mov.u32 %u, %clock; sub.u32 %u, %u, %t; setp.lt.u32 %p, %u, %d; @%p bra idle;\n"
        "work: ld.param.u64 %a, [words]; mad.wide.u32 %a, %i, 4, %a;\n"
        "  ld.u32 %w, [%a]; mad.lo.u32 %w, %w, 5, %k; st.u32 [%a], %w;\n"
        "done: ret;\n}\n";
    void *module, *kernel;
    MUST(more.cuModuleLoadData(&module, ptx));
    MUST(more.cuModuleGetFunction(&kernel, module, "stir"));
    return kernel;
}

void stir(void *kernel, cu_pointer words, size_t bytes, uint32_t key, uint32_t delay,
          cu_stream stream)
{
    uint32_t count = (uint32_t)(bytes / 4);
    void *parameters[] = { &words, &count, &key, &delay };
    MUST(more.cuLaunchKernel(kernel, (count + 255) / 256, 1, 1, 256, 1, 1, 0, stream, parameters,
                             NULL));
}

uint64_t draw(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

__attribute__((no_sanitize("address", "thread", "undefined"))) void
scribble(void *data, size_t bytes, uint64_t key)
{
    for (size_t i = 0; i < bytes / 8; i++)
        ((uint64_t *)data)[i] = draw(&key);
}

__attribute__((no_sanitize("address", "thread", "undefined"))) unsigned long long
digest(const void *data, size_t bytes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes / 8; i++) {
        uint64_t word = ((const uint64_t *)data)[i] + i * 0x2545f4914f6cdd1d;
        sum += draw(&word);
    }
    return sum;
}

static void *rest(void *nothing)
{
    pause();
    return nothing;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const char *before_fork = getenv("BEFORE_FORK");
    if (before_fork) {
        pthread_t thread;
        int status;
        MUST(strcmp(before_fork, "thread") == 0 ? pthread_create(&thread, NULL, rest, NULL)
                                                : !dlopen(argv[1], RTLD_LAZY));
        if (fork())
            return wait(&status) < 0 || status;
    }
    find_driver(argv[1]);
    if (argc == 8 && strcmp(argv[2], "random") == 0)
        run_random(argv + 3);
    else if (!run_scenario(argv[2]))
        return 2;
    __typeof__(fake_misuse) *misuse;
    put((void *)&misuse, dlsym(driver, "fake_misuse"));
    if (misuse && misuse())
        printf("misuse: %s\n", misuse());
    return 0;
}
