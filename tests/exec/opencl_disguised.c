/* Which copies ferry takes by itself, and what becomes of one on which it fails. PoCL's own table
 * of functions is changed before the hooks go in, so that it passes for a GPU and fails on demand.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "exec/opencl/functions.h"
#include "opencl_rig.h"

#define BYTES (16 * MIB)
#define TO_START 33 /* the first copy of that size that ferry takes */
#define AMD_FREE_KIB 0x4039

static opencl_functions real;
static cl_uint vendor;
static cl_bool unified;
static size_t free_kib = 64 * KIB;
static atomic_int calls_to_failure; /* the call that takes this to zero fails */
static unsigned char *host, *back;
static cl_mem buffer;

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
                          size_t *bytes)
{
    /* NVIDIA's free memory comes from a library of its own. AMD's query stands in for that. */
    if (name == AMD_FREE_KIB) {
        *(size_t *)value = free_kib;
        return CL_SUCCESS;
    }
    const cl_int result = real.GetDeviceInfo(device, name, room, value, bytes);
    if (value && name == CL_DEVICE_EXTENSIONS)
        snprintf(value, room, "cl_amd_device_attribute_query");
    if (value && (name == CL_DEVICE_VENDOR_ID || name == CL_DEVICE_HOST_UNIFIED_MEMORY))
        *(cl_uint *)value = name == CL_DEVICE_VENDOR_ID ? vendor : unified;
    if (value && name == CL_DEVICE_GLOBAL_MEM_SIZE)
        *(cl_ulong *)value = 8 * BYTES;
    return result;
}

/* The program's own calls block, so only ferry's fail. */
static cl_int failing_write(cl_command_queue queue, cl_mem to, cl_bool blocking, size_t offset,
                            size_t bytes, const void *from, cl_uint count, const cl_event *awaited,
                            cl_event *event)
{
    return !blocking && !--calls_to_failure
               ? CL_OUT_OF_RESOURCES
               : real.EnqueueWriteBuffer(queue, to, blocking, offset, bytes, from, count, awaited,
                                         event);
}

static cl_int failing_marker(cl_command_queue queue, cl_uint count, const cl_event *awaited,
                             cl_event *event)
{
    return !--calls_to_failure ? CL_OUT_OF_HOST_MEMORY
                               : real.EnqueueMarkerWithWaitList(queue, count, awaited, event);
}

static void disguise_pocl(void)
{
    /* The C library's own dlsym passes the interposer by. */
    void *library = dlopen("libpocl.so.2", RTLD_NOW);
    void *(*find)(const char *) = __extension__(void *(*)(const char *))
        LOADED("libdl.so.2", dlsym)(library, "clGetExtensionFunctionAddress");
    cl_platform_id platform;
    CHECK_CL((__extension__(__typeof__(&clGetPlatformIDs))
                  find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL));
    void **table = *(void ***)platform;
    const size_t lead = (uintptr_t)table % (size_t)getpagesize();
    CHECK(!mprotect((char *)table - lead, lead + OPENCL_3_0_FUNCTIONS * sizeof *table,
                    PROT_READ | PROT_WRITE));
    const opencl_functions own = { .GetDeviceInfo = device_info,
                                   .EnqueueWriteBuffer = failing_write,
                                   .EnqueueMarkerWithWaitList = failing_marker };
#define SWAP(name, place)                                                                  \
    memcpy((void *)&real.name, (void *)&table[place], sizeof *table);                      \
    memcpy((void *)&table[place], own.name ? (const void *)&own.name : (void *)&real.name, \
           sizeof *table);
    OPENCL_FUNCTIONS(SWAP)
}

static void upload(size_t bytes, int times)
{
    while (times--)
        CHECK_CL(
            CL(EnqueueWriteBuffer)(rig.queues[0], buffer, CL_TRUE, 0, bytes, host, 0, NULL, NULL));
}

static void only_a_separate_nvidia_gpu_with_room_is_taken_once_it_pays(void **state)
{
    (void)state;
    vendor = 0x1002;
    upload(BYTES, TO_START + 1);
    vendor = 0x10de;
    unified = CL_TRUE;
    upload(BYTES, TO_START + 1);
    unified = CL_FALSE;
    free_kib--;
    upload(BYTES, 2 * TO_START); /* two tries, each of which finds the device short of memory */
    free_kib++;
    upload(BYTES, TO_START - 1);
    upload(MIB, 20);
    check_taken(0);
    upload(BYTES, 2);
    upload(MIB, 1);
    check_taken(2);
}

/* After a failure the driver has the next copies, until ferry's start would pay again. */
static void the_driver_makes_a_copy_on_which_ferry_fails(void **state)
{
    (void)state;
    for (int failing = 1, left = 0; left <= 0; failing++) {
        describe("failing call %d", failing);
        cl_event event;
        cl_command_type type;
        upload(BYTES, TO_START);
        check_taken_at_least(1);
        pattern_fill(host, (uint64_t)failing, BYTES);
        calls_to_failure = failing;
        CHECK_CL(CL(EnqueueWriteBuffer)(rig.queues[0], buffer, CL_TRUE, 0, BYTES, host, 0, NULL,
                                        &event));
        left = atomic_exchange(&calls_to_failure, 0);
        check_taken(left > 0);
        ASK(Event, event, CL_EVENT_COMMAND_TYPE, &type);
        CHECK(type == CL_COMMAND_WRITE_BUFFER);
        CHECK_CL(CL(ReleaseEvent)(event));
        CHECK_CL(
            real.EnqueueReadBuffer(rig.queues[0], buffer, CL_TRUE, 0, BYTES, back, 0, NULL, NULL));
        CHECK(!memcmp(back, host, BYTES));
    }
}

static void new_buffers_fill_only_a_quarter_of_the_device(void **state)
{
    (void)state;
    cl_mem made[3];
    check_taken_at_least(0);
    for (size_t i = 0; i < COUNT(made); i++)
        made[i] = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host);
    check_taken(2);
    for (size_t i = 0; i < COUNT(made); i++)
        CHECK_CL(CL(ReleaseMemObject)(made[i]));
    sleep_ms(200); /* PoCL's own thread may have the last reference */
    CHECK_CL(CL(ReleaseMemObject)(new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host)));
    check_taken(1);
}

int main(void)
{
    disguise_pocl();
    CHECK(rig_start(true));
    host = allocate(BYTES);
    back = allocate(BYTES);
    buffer = new_buffer(0, BYTES, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_separate_nvidia_gpu_with_room_is_taken_once_it_pays),
        cmocka_unit_test(the_driver_makes_a_copy_on_which_ferry_fails),
        cmocka_unit_test(new_buffers_fill_only_a_quarter_of_the_device),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    CHECK_CL(CL(ReleaseMemObject)(buffer));
    rig_end();
    return failed != 0;
}
