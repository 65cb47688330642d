/* One OpenCL device, as the files of this back end share it. */
#ifndef FERRY_BACKENDS_OPENCL_DEVICE_H
#define FERRY_BACKENDS_OPENCL_DEVICE_H

#include <pthread.h>

#include "backends/opencl/loader.h"
#include "device/backend.h"

typedef struct opencl_ledger opencl_ledger;

typedef struct opencl_device {
    cl_device_id id;
    cl_context context;       /* the caller's from the start, or ferry's own once opened */
    cl_command_queue service; /* for committing and mapping memory */
    const ferry_settings *settings;
    ferry_facts facts;

    const char *no_kernels; /* why it can only copy, or NULL */
    cl_device_fp_config f32;
    bool amd_queries, nvidia_queries;
    bool thread_safe;

    pthread_rwlock_t ledgers_lock;
    opencl_ledger *ledgers; /* one for each queue of ferry's own */
} opencl_device;

/* Yields the status for a driver's result. The last arguments word the step, and cost nothing
 * unless it failed. */
#define OPENCL_STATUS(result, device, error, ...) \
    ((result) == CL_SUCCESS ? FERRY_OK            \
                            : ferry_opencl_fail(error, result, (device)->facts.id, __VA_ARGS__))

/* Fills in everything about `device->id` that can be known without a context. */
void ferry_opencl_learn(opencl_device *device, size_t index);
uint64_t ferry_opencl_memory_free(void *self);

/* Takes over the event of a command just queued. If the command fails later, waiting on the queue
 * or on one of its fences says so. */
void ferry_opencl_watch(opencl_device *device, cl_command_queue queue, cl_event event);

/* Waits for everything on the queue, and returns the first failure. */
cl_int ferry_opencl_drain(opencl_device *device, cl_command_queue queue);

/* Each fills its share of the table. */
void ferry_opencl_memory_ops(ferry_device_ops *ops);
void ferry_opencl_queue_ops(ferry_device_ops *ops);
void ferry_opencl_stamp_ops(ferry_device_ops *ops);
void ferry_opencl_program_ops(ferry_device_ops *ops);

/* Called once: makes `serial` a copy of `ops` behind one lock. */
void ferry_opencl_serial_ops(const ferry_device_ops *ops, ferry_device_ops *serial);

#endif
