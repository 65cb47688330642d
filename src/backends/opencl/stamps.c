/* Stamps are markers on a queue with profiling enabled. */
#include "backends/opencl/device.h"

/* rusticl answers 0, 1, 2 and 3 for the four times of every command. No real clock is so young. */
#define LAST_PLACEHOLDER 1000

static ferry_status stamp_record(void *self, ferry_queue queue, void **stamp, ferry_error *error)
{
    const opencl_device *device = self;
    cl_event marker;
    const cl_int result = ferry_cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    if (result == CL_SUCCESS)
        *stamp = marker;
    return OPENCL_STATUS(result, device, error, "queue a timed marker");
}

static bool read_clock(cl_event marker, cl_ulong *nanoseconds)
{
    return OPENCL_GET(EventProfiling, marker, CL_PROFILING_COMMAND_END, nanoseconds) ==
               CL_SUCCESS &&
           *nanoseconds > LAST_PLACEHOLDER;
}

static bool stamp_seconds(void *self, void *from, void *to, double *seconds)
{
    (void)self;
    cl_ulong start, end;
    if (!read_clock(from, &start) || !read_clock(to, &end))
        return false;
    *seconds = 1e-9 * (double)(int64_t)(end - start);
    return true;
}

static void stamp_destroy(void *self, void *stamp)
{
    (void)self;
    (void)ferry_cl.ReleaseEvent(stamp);
}

void ferry_opencl_stamp_ops(ferry_device_ops *ops)
{
    ops->stamp_record = stamp_record;
    ops->stamp_seconds = stamp_seconds;
    ops->stamp_destroy = stamp_destroy;
}
