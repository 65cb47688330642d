#include "fake/fixture.h"

#include "backends/cuda/compiler.h"

ferry_context *context;
ferry_report *report;

void fixture_open(fake_machine machine, const char *cache_dir)
{
    fake_reset(machine);
    CHECK_OK(ferry_context_create(FERRY_CONTEXT_OPTIONS(.cache_dir = cache_dir), &context, &why));
    CHECK_OK(ferry_report_create(&report, &why));
}

void fixture_close(void)
{
    ferry_report_free(report);
    ferry_context_free(context);
    report = NULL;
    context = NULL;
    CHECK_MSG(!fake_misuse(), "%s", fake_misuse());
    const fake_census left = fake_count();
    CHECK_MSG(!(left.references | left.allocations | left.pinnings | left.streams | left.events |
                left.modules | left.pending),
              "left behind: %u context references, %u allocations, %u pinnings, %u streams, %u "
              "events, %u modules, %u commands",
              left.references, left.allocations, left.pinnings, left.streams, left.events,
              left.modules, left.pending);
}

int fixture_setup(void **state)
{
    (void)state;
    fixture_open((fake_machine){ 0 }, "");
    return 0;
}

int fixture_teardown(void **state)
{
    (void)state;
    fixture_close();
    return 0;
}

ferry_device *device_named(const char *name)
{
    ferry_device *device = NULL;
    CHECK_OK(ferry_device_find(context, name, &device, &why));
    return device;
}

void need_nvrtc(void)
{
    cuda_compiler compiler;
    if (ferry_cuda_compiler_find(&(ferry_settings){ 0 }, 13, 90, &compiler, &why) != FERRY_OK)
        skip_because(why.message);
}

ferry_array *zeros(const ferry_layout *layout, const char *device)
{
    static _Alignas(64) const char storage[4 * MIB];
    ferry_array *array;
    if (!device) {
        CHECK_OK(ferry_array_wrap_const(context, storage, layout, &array, &why));
        return array;
    }
    ferry_device *found = device_named(device);
    CHECK_OK(ferry_array_alloc(found, layout, &array, &why));
    return array;
}

ferry_array *bytes_on(const char *device, size_t bytes)
{
    ferry_array *array = NULL;
    ferry_device *found = device_named(device);
    CHECK_OK(ferry_array_alloc(found, FERRY_VECTOR(FERRY_UINT8, bytes), &array, &why));
    return array;
}

unsigned char *contents_of(const ferry_array *array)
{
    ferry_array_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_array_get_info(array, &info, &why));
    unsigned char *contents = fake_peek((uintptr_t)info.handle);
    CHECK(contents);
    return contents;
}

uint64_t routes_taken(void)
{
    ferry_report_device device = { .struct_size = sizeof device };
    CHECK_OK(ferry_report_get_device(report, 0, &device, &why));
    return device.routes;
}

size_t warnings_given(void)
{
    ferry_report_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_report_get_info(report, &info, &why));
    return info.warning_count;
}

void check_guarded(const unsigned char *data, uint64_t offset, size_t bytes)
{
    check_pattern(data, offset, bytes);
    for (size_t i = 0; i < GUARD; i++)
        CHECK_MSG(*(data - 1 - i) == GUARD_BYTE && data[bytes + i] == GUARD_BYTE,
                  "guard byte %zu has changed", i);
}

static void step_out(void)
{
    cuda_context popped;
    CHECK_CUDA(cuCtxPopCurrent_v2(&popped));
}

caller caller_new(int device, size_t bytes)
{
    caller c = { .device = device };
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&c.context, device));
    CHECK_CUDA(cuCtxPushCurrent_v2(c.context));
    CHECK_CUDA(cuStreamCreate(&c.stream, CUDA_STREAM_NON_BLOCKING));
    CHECK_CUDA(cuMemAlloc_v2(&c.memory, bytes));
    step_out();
    return c;
}

void caller_free(caller *c)
{
    CHECK_CUDA(cuCtxPushCurrent_v2(c->context));
    if (c->stream)
        CHECK_CUDA(cuStreamDestroy_v2(c->stream));
    CHECK_CUDA(cuMemFree_v2(c->memory));
    step_out();
    CHECK_CUDA(cuDevicePrimaryCtxRelease_v2(c->device));
}

void caller_queue_upload(const caller *c, const void *from, size_t bytes)
{
    CHECK_CUDA(cuCtxPushCurrent_v2(c->context));
    CHECK_CUDA(cuMemcpyHtoDAsync_v2(c->memory, from, bytes, c->stream));
    step_out();
}

ferry_status caller_wrap(cuda_pointer memory, cuda_stream stream, size_t bytes, ferry_array **array)
{
    return ferry_array_wrap_cuda(context, (void *)(uintptr_t)memory, stream,
                                 FERRY_VECTOR(FERRY_UINT8, bytes), array, &why);
}
