/* The caller's own CUDA pointer, stream and current context. */
#include <cuda.h>

#include "support/loader.h"
#include "support/ordering.h"
#include "support/random.h"
#include "support/rig.h"

#define CU(name) LOADED("libcuda.so.1", name)
#define CHECK_CU(call) CHECK((call) == CUDA_SUCCESS)

/* What a program that uses the CUDA runtime would have. */
typedef struct program {
    CUdevice device;
    CUcontext primary;
    CUstream stream;
    CUdeviceptr pointer;
    size_t bytes;
} program;

/* Leaves the primary context current. */
static program program_new(size_t bytes)
{
    if (strcmp(rig.info.backend, "cuda") != 0)
        skip_because("not a CUDA device");
    program p = { .bytes = bytes };
    CHECK_CU(CU(cuInit)(0));
    CHECK_CU(CU(cuDeviceGet)(&p.device, (int)strtol(rig.info.id + strlen("cuda:"), NULL, 10)));
    CHECK_CU(CU(cuDevicePrimaryCtxRetain)(&p.primary, p.device));
    CHECK_CU(CU(cuCtxSetCurrent)(p.primary));
    CHECK_CU(CU(cuStreamCreate)(&p.stream, CU_STREAM_NON_BLOCKING));
    CHECK_CU(CU(cuMemAlloc)(&p.pointer, bytes));
    return p;
}

static void program_free(program *p)
{
    CHECK_CU(CU(cuCtxSetCurrent)(p->primary));
    CHECK_CU(CU(cuMemFree)(p->pointer));
    CHECK_CU(CU(cuStreamDestroy)(p->stream));
    CHECK_CU(CU(cuCtxSetCurrent)(NULL));
    CHECK_CU(CU(cuDevicePrimaryCtxRelease)(p->device));
}

static void CUDA_CB hold_up_stream(void *user)
{
    (void)user;
    sleep_ms(40);
}

static void fill_late(void *user, unsigned char byte)
{
    program *p = user;
    CHECK_CU(CU(cuLaunchHostFunc)(p->stream, hold_up_stream, NULL));
    CHECK_CU(CU(cuMemsetD8Async)(p->pointer, byte, p->bytes, p->stream));
}

static void read_all(void *user, void *to)
{
    program *p = user;
    CHECK_CU(CU(cuStreamSynchronize)(p->stream));
    CHECK_CU(CU(cuMemcpyDtoH)(to, p->pointer, p->bytes));
}

static ferry_status wrap(const program *p, ferry_array **array)
{
    return ferry_array_wrap_cuda(rig.context, (void *)(uintptr_t)p->pointer, p->stream,
                                 FERRY_VECTOR(FERRY_UINT8, p->bytes), array, &why);
}

static void check_view(program view)
{
    ferry_array *array = NULL;
    ferry_array_info info = { .struct_size = sizeof info };
    CHECK_OK(wrap(&view, &array));
    CHECK_OK(ferry_array_get_info(array, &info, &why));
    CHECK(info.device == rig.device && (uintptr_t)info.handle == view.pointer);
    check_ordering(&(owner){ array, view.bytes, fill_late, read_all, &view });
    ferry_array_free(array);
}

static void jobs_wait_for_the_stream(void **state)
{
    (void)state;
    program p = program_new(9 * MIB + 1);
    check_view(p);
    program_free(&p);
}

static void jobs_wait_for_the_default_stream(void **state)
{
    (void)state;
    program p = program_new(9 * MIB + 1), view = p;
    view.stream = NULL;
    check_view(view);
    program_free(&p);
}

/* As a slice of a tensor would be. */
static void a_small_array_inside_an_allocation(void **state)
{
    (void)state;
    program p = program_new(5000), view = p;
    unsigned char all[5000];
    pattern_fill(all, 0, sizeof all);
    CHECK_CU(CU(cuMemcpyHtoD)(p.pointer, all, sizeof all));
    CHECK_CU(CU(cuCtxSynchronize)());
    view.pointer += 63;
    view.bytes = 4000;
    check_view(view);
    read_all(&p, all);
    check_pattern(all, 0, 63);
    check_pattern(all + 4063, 4063, sizeof all - 4063);
    program_free(&p);
}

static void the_caller_uses_what_ferry_allocates(void **state)
{
    (void)state;
    program p = program_new(MIB + 1), view = p;
    ferry_array *array = NULL;
    ferry_array_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT8, p.bytes), &array, &why));
    CHECK_OK(ferry_array_set_stream(array, p.stream, &why));
    CHECK_OK(ferry_array_get_info(array, &info, &why));
    view.pointer = (uintptr_t)info.handle;
    check_ordering(&(owner){ array, view.bytes, fill_late, read_all, &view });
    ferry_array_free(array);
    program_free(&p);
}

static void memory_that_the_caller_pinned_is_not_staged(void **state)
{
    (void)state;
    program p = program_new(65 * MIB);
    void *pinned = NULL;
    ferry_array *array = NULL;
    ferry_report *report = report_new();
    CHECK_CU(CU(cuMemHostAlloc)(&pinned, p.bytes, 0));
    pattern_fill(pinned, 0, p.bytes);
    CHECK_OK(wrap(&p, &array));
    CHECK_OK(ferry_upload(array, 0, pinned, p.bytes, FERRY_OPTIONS(.report = report), &why));
    CHECK(report_device(report, rig.info.id).routes == FERRY_ROUTE_DIRECT);
    memset(pinned, 0, p.bytes);
    read_all(&p, pinned);
    check_pattern(pinned, 0, p.bytes);
    ferry_report_free(report);
    ferry_array_free(array);
    CHECK_CU(CU(cuMemFreeHost)(pinned));
    program_free(&p);
}

static void check_current(CUcontext want)
{
    CUcontext current = NULL;
    CHECK_CU(CU(cuCtxGetCurrent)(&current));
    CHECK(current == want);
}

static void the_current_context_is_left_alone(void **state)
{
    (void)state;
    program p = program_new(5 * MIB);
    unsigned char *host = allocate(p.bytes);
    const CUcontext currents[] = { NULL, p.primary };
    for (size_t i = 0; i < COUNT(currents); i++) {
        ferry_context *context = NULL;
        ferry_array *array = NULL;
        ferry_stats stats = { .struct_size = sizeof stats };
        CHECK_CU(CU(cuCtxSetCurrent)(currents[i]));
        CHECK_OK(ferry_context_create(NULL, &context, &why));
        CHECK_OK(ferry_array_wrap_cuda(context, (void *)(uintptr_t)p.pointer, p.stream,
                                       FERRY_VECTOR(FERRY_UINT8, p.bytes), &array, &why));
        check_current(currents[i]);
        for (uint32_t route = FERRY_ROUTE_AUTO; route <= FERRY_ROUTE_STAGED; route++) {
            CHECK_OK(ferry_upload(array, 0, host, p.bytes, FERRY_OPTIONS(.route = route), &why));
            check_current(currents[i]);
        }
        CHECK_OK(ferry_reduce(array, FERRY_SUM, &stats, NULL, &why));
        check_current(currents[i]);
        ferry_array_free(array);
        ferry_context_free(context);
        check_current(currents[i]);
    }
    /* Freeing ferry's context has not reset the primary one. */
    read_all(&p, host);
    free(host);
    program_free(&p);
}

static void wrong_pointers_are_refused(void **state)
{
    (void)state;
    program p = program_new(MIB), too_long = p, ordinary = p;
    void *host = allocate(p.bytes);
    ferry_array *array = NULL;
    too_long.bytes = GIB;
    ordinary.pointer = (uintptr_t)host;
    CHECK(wrap(&too_long, &array) < 0 && wrap(&ordinary, &array) < 0 && !array);
    free(host);
    program_free(&p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_wait_for_the_stream),
        cmocka_unit_test(jobs_wait_for_the_default_stream),
        cmocka_unit_test(a_small_array_inside_an_allocation),
        cmocka_unit_test(the_caller_uses_what_ferry_allocates),
        cmocka_unit_test(memory_that_the_caller_pinned_is_not_staged),
        cmocka_unit_test(the_current_context_is_left_alone),
        cmocka_unit_test(wrong_pointers_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
