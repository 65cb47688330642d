#include "exec/opencl/contexts.h"

#include <stdlib.h>

#include "exec/opencl/events.h"

#define LEAST_BYTES ((uint64_t)8 << 20)
/* Most of the start goes into loading NVML, which tells the free memory. */
#define START_PRICE ((uint64_t)256 << 20)
#define NVIDIA 0x10de

static opencl_registry contexts = { .lock = PTHREAD_MUTEX_INITIALIZER };

cl_context opencl_context_made(cl_context context)
{
    opencl_context *made = context && !exec_is_ferry() ? calloc(1, sizeof *made) : NULL;
    if (made && !opencl_registry_add(&contexts, &made->entry, context, 1))
        free(made);
    return context;
}

bool opencl_is_large(uint64_t bytes)
{
    const uint64_t forced = exec_forced_bytes();
    return bytes >= (forced ? forced : LEAST_BYTES);
}

/* NVIDIA's driver stages ordinary memory on one thread, and makes even a non-blocking call wait for
 * that. Others may pin the memory where it lies, or share it. */
static bool is_slow(cl_device_id device)
{
    cl_uint vendor;
    cl_bool unified;
    return OPENCL_GET(Device, device, CL_DEVICE_VENDOR_ID, &vendor) && vendor == NVIDIA &&
           OPENCL_GET(Device, device, CL_DEVICE_HOST_UNIFIED_MEMORY, &unified) && !unified;
}

opencl_context *opencl_context_for_copy(cl_context context, cl_device_id device,
                                        exec_direction direction, uint64_t bytes)
{
    const bool forced = exec_forced_bytes();
    if (opencl_in_callback() || !(forced || is_slow(device)))
        return NULL;
    opencl_context *known = opencl_registry_retain(&contexts, context);
    if (!known || forced || exec_start_pays(&known->seen, START_PRICE, direction, bytes))
        return known;
    opencl_context_release(known);
    return NULL;
}

/* To free ferry's context waits for the driver, which a callback must not. */
static void release(const void *context)
{
    opencl_context *ended = opencl_registry_release(&contexts, context);
    if (ended && !opencl_in_callback()) {
        exec_enter();
        ferry_context_free(ended->ferry);
        exec_leave();
        if (ended->queue)
            (void)opencl_driver_of(context)->ReleaseCommandQueue(ended->queue);
    }
    free(ended);
}

void opencl_context_release(opencl_context *context)
{
    release(context->entry.start);
}

ferry_context *opencl_context_ferry(opencl_context *context)
{
    ferry_context *known = context->ferry;
    if (known)
        return known;
    opencl_show_to_ferry(context->entry.start);
    ferry_context *made = exec_context_create();
    if (!atomic_compare_exchange_strong(&context->ferry, &known, made))
        ferry_context_free(made);
    return context->ferry;
}

static cl_int retain_context(cl_context context)
{
    if (!exec_is_ferry())
        (void)opencl_registry_retain(&contexts, context);
    return opencl_driver_of(context)->RetainContext(context);
}

static cl_int release_context(cl_context context)
{
    if (!exec_is_ferry())
        release(context);
    return opencl_driver_of(context)->ReleaseContext(context);
}

void opencl_context_hooks(opencl_functions *hooks)
{
    hooks->RetainContext = retain_context;
    hooks->ReleaseContext = release_context;
}
