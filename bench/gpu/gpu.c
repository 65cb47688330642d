#include "gpu/gpu.h"

#include "support/args.h"
#include "support/fail.h"
#include "support/pattern.h"

#include <stdio.h>
#include <string.h>

#define WINDOW_BYTES (64 * BENCH_MIB)

/* An API that was left out of the build has only its name. */
static const bench_api *const apis[] = {
#ifdef BENCH_WITH_CUDA
    &bench_api_cuda,
#else
    &(const bench_api){ .name = "cuda" },
#endif
#ifdef BENCH_WITH_OPENCL
    &bench_api_opencl,
#else
    &(const bench_api){ .name = "opencl" },
#endif
    NULL,
};

static size_t in_window(size_t bytes)
{
    return bytes < WINDOW_BYTES ? bytes : WINDOW_BYTES;
}

static void visit(const bench_api *api, size_t bytes, void (*measure)(bench_gpu *, void *),
                  void *state)
{
    bench_gpu gpu = { .api = api };
    const char *absent =
        api->open ? api->open(bytes, gpu.name) : "its header was not found at build time";
    if (absent) {
        printf("%s: skipped: %s\n", api->name, absent);
        return;
    }
    ferry_error error;
    ferry_context *context;
    ferry_array_info info = { .struct_size = sizeof info };
    bench_require(ferry_context_create(NULL, &context, &error), &error);
    bench_require(api->wrap(context, FERRY_VECTOR(FERRY_UINT8, bytes), &gpu.array, &error), &error);
    bench_require(ferry_array_get_info(gpu.array, &info, &error), &error);
    gpu.device = info.device;
    gpu.window = api->pin(in_window(bytes));

    measure(&gpu, state);

    api->unpin(gpu.window);
    ferry_array_free(gpu.array);
    ferry_context_free(context);
    api->close();
}

void bench_gpu_each(const char *only, size_t bytes, void (*measure)(bench_gpu *gpu, void *state),
                    void *state)
{
    bool known = false;
    for (const bench_api *const *api = apis; *api; api++) {
        if (only && strcmp(only, (*api)->name) != 0)
            continue;
        known = true;
        visit(*api, bytes, measure, state);
    }
    if (!known)
        bench_fail("--api takes cuda or opencl, not '%s'", only);
}

void bench_gpu_fill(const bench_gpu *gpu, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += WINDOW_BYTES) {
        bench_pattern_fill(gpu->window.memory, in_window(bytes - at), at);
        gpu->api->upload(at, gpu->window.memory, in_window(bytes - at));
    }
}

void bench_gpu_check(const bench_gpu *gpu, size_t bytes, uint64_t first, const char *what)
{
    for (size_t at = 0; at < bytes; at += WINDOW_BYTES) {
        gpu->api->download(gpu->window.memory, at, in_window(bytes - at));
        bench_pattern_check(gpu->window.memory, in_window(bytes - at), first + at, what);
    }
}

void bench_gpu_poison(const bench_gpu *gpu, size_t bytes)
{
    bench_poison(gpu->window.memory, in_window(bytes));
    for (size_t at = 0; at < bytes; at += WINDOW_BYTES)
        gpu->api->upload(at, gpu->window.memory, in_window(bytes - at));
}
