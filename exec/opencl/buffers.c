/* Buffers that are pinned memory, and buffers that are made from a host pointer. */
#include "exec/opencl/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "exec/opencl/move.h"
#include "exec/opencl/queues.h"

static opencl_registry pinned = { .lock = PTHREAD_MUTEX_INITIALIZER };
/* Those that ferry filled, and that the driver therefore made without CL_MEM_COPY_HOST_PTR. */
static opencl_registry filled = { .lock = PTHREAD_MUTEX_INITIALIZER };
static _Atomic uint64_t filled_bytes;
static _Atomic uint64_t forgotten; /* how many notes have been */

typedef struct note {
    opencl_entry entry;
    opencl_registry *registry;
    size_t filled_bytes;
} note;

static void CL_CALLBACK forget(cl_mem buffer, void *argument)
{
    (void)buffer;
    const note *n = argument;
    filled_bytes -= n->filled_bytes;
    free(opencl_registry_release(n->registry, n->entry.start));
    forgotten++;
}

/* Keeps the range in the registry for as long as the buffer lives. */
static bool remember(opencl_registry *registry, cl_mem buffer, const void *start, size_t bytes,
                     size_t fills)
{
    note *n = malloc(sizeof *n);
    if (!n || !opencl_registry_add(registry, &n->entry, start, bytes)) {
        free(n);
        return false;
    }
    n->registry = registry;
    n->filled_bytes = fills;
    filled_bytes += fills;
    if (!opencl_driver_of(buffer)->SetMemObjectDestructorCallback(buffer, forget, n))
        return true;
    forget(buffer, n);
    return false;
}

/* A pinned copy is the cheapest of calls, so a thread remembers the last buffer that it found. */
exec_memory opencl_memory_at(const void *host)
{
    static _Thread_local struct {
        uintptr_t start;
        uint64_t bytes, forgotten;
    } last;
    const uint64_t now = forgotten;
    if ((uintptr_t)host - last.start < last.bytes && last.forgotten == now)
        return EXEC_PINNED;
    const note *n = opencl_registry_retain(&pinned, host);
    if (!n)
        return EXEC_ORDINARY;
    last.start = (uintptr_t)n->entry.start;
    last.bytes = n->entry.bytes;
    last.forgotten = now;
    free(opencl_registry_release(&pinned, host));
    return EXEC_PINNED;
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                        cl_map_flags access, size_t offset, size_t bytes, cl_uint count,
                        const cl_event *awaited, cl_event *event, cl_int *result)
{
    opencl_gate *gate = opencl_queue_enter(queue);
    char *host = opencl_driver_of(queue)->EnqueueMapBuffer(queue, buffer, blocking, access, offset,
                                                           bytes, count, awaited, event, result);
    opencl_queue_leave(gate);
    cl_mem_flags flags;
    size_t whole;
    if (host && !exec_is_ferry() && OPENCL_GET(MemObject, buffer, CL_MEM_FLAGS, &flags) &&
        flags & CL_MEM_ALLOC_HOST_PTR && OPENCL_GET(MemObject, buffer, CL_MEM_SIZE, &whole))
        (void)remember(&pinned, buffer, host - offset, whole, 0);
    return host;
}

/* What is made from a buffer inherits the flag. */
static bool was_filled(cl_mem object)
{
    while (object && !opencl_registry_has(&filled, object))
        if (!OPENCL_GET(MemObject, object, CL_MEM_ASSOCIATED_MEMOBJECT, &object))
            return false;
    return object != NULL;
}

static cl_int get_info(cl_mem object, cl_mem_info name, size_t room, void *value, size_t *bytes)
{
    const cl_int result =
        opencl_driver_of(object)->GetMemObjectInfo(object, name, room, value, bytes);
    if (!result && value && name == CL_MEM_FLAGS && filled.root && was_filled(object)) {
        cl_mem_flags flags;
        memcpy(&flags, value, sizeof flags);
        flags |= CL_MEM_COPY_HOST_PTR;
        memcpy(value, &flags, sizeof flags);
    }
    return result;
}

typedef struct creation {
    cl_context context;
    bool with_properties; /* which of the two functions was called */
    const cl_ulong *properties;
    cl_mem_flags flags;
    size_t bytes;
    void *host;
} creation;

static cl_mem by_driver(creation c, cl_int *result)
{
    const opencl_functions *cl = opencl_driver_of(c.context);
    return c.with_properties ? cl->CreateBufferWithProperties(c.context, c.properties, c.flags,
                                                              c.bytes, c.host, result)
                             : cl->CreateBuffer(c.context, c.flags, c.bytes, c.host, result);
}

static cl_mem by_ferry(creation c, opencl_context *context, cl_device_id device)
{
    const opencl_functions *cl = opencl_driver_of(c.context);
    opencl_box box = { EXEC_UP, .host = c.host, .width = c.bytes, .rows = 1, .slices = 1 };
    c.flags &= ~(cl_mem_flags)CL_MEM_COPY_HOST_PTR;
    c.host = NULL;
    if (!(box.buffer = by_driver(c, NULL)))
        return NULL;
    cl_command_queue queue = atomic_exchange(&context->queue, NULL);
    if (!queue) /* which takes milliseconds */
        queue = cl->CreateCommandQueue(c.context, device, 0, NULL);
    const bool done = queue && opencl_move(context, queue, &box) &&
                      remember(&filled, box.buffer, box.buffer, 1, c.bytes);
    if ((queue = atomic_exchange(&context->queue, queue)))
        (void)cl->ReleaseCommandQueue(queue);
    if (done)
        return box.buffer;
    (void)cl->ReleaseMemObject(box.buffer);
    return NULL;
}

/* With several devices, only the driver knows where the buffer will be needed. It may also keep
 * the contents on the host until then, so ferry fills no more than a quarter of the device early.
 */
static opencl_context *taker(creation c, cl_device_id *device)
{
    const cl_mem_flags plain =
        CL_MEM_COPY_HOST_PTR | CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;
    cl_uint devices;
    cl_ulong memory;
    if (!opencl_is_large(c.bytes) || c.flags & ~plain || (c.properties && *c.properties) ||
        !OPENCL_GET(Context, c.context, CL_CONTEXT_NUM_DEVICES, &devices) || devices != 1 ||
        !OPENCL_GET(Context, c.context, CL_CONTEXT_DEVICES, device) ||
        !OPENCL_GET(Device, *device, CL_DEVICE_GLOBAL_MEM_SIZE, &memory) ||
        filled_bytes + c.bytes > memory / 4)
        return NULL;
    return opencl_context_for_copy(c.context, *device, EXEC_UP, c.bytes);
}

static cl_mem create(creation c, cl_int *result)
{
    if (!(c.flags & CL_MEM_COPY_HOST_PTR) || !c.host || exec_is_ferry())
        return by_driver(c, result);
    const exec_memory memory = opencl_memory_at(c.host);
    cl_device_id device;
    opencl_context *context = memory == EXEC_ORDINARY ? taker(c, &device) : NULL;
    const exec_timer timer = exec_timer_start(c.bytes);
    cl_mem buffer = context && !exec_observing() ? by_ferry(c, context, device) : NULL;
    const exec_way way = buffer                        ? EXEC_BY_FERRY
                         : context && exec_observing() ? EXEC_OBSERVED
                                                       : EXEC_BY_DRIVER;
    if (!buffer)
        buffer = by_driver(c, result);
    else if (result)
        *result = CL_SUCCESS;
    if (buffer)
        exec_count(timer, EXEC_OPENCL, EXEC_UP, memory, way, c.bytes);
    if (context)
        opencl_context_release(context);
    return buffer;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                            cl_int *result)
{
    return create((creation){ context, false, NULL, flags, bytes, host }, result);
}

static cl_mem create_with_properties(cl_context context, const cl_ulong *properties,
                                     cl_mem_flags flags, size_t bytes, void *host, cl_int *result)
{
    return create((creation){ context, true, properties, flags, bytes, host }, result);
}

void opencl_buffer_hooks(opencl_functions *hooks)
{
    hooks->EnqueueMapBuffer = map_buffer;
    hooks->GetMemObjectInfo = get_info;
    hooks->CreateBuffer = create_buffer;
    hooks->CreateBufferWithProperties = create_with_properties;
}
