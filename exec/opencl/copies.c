/* Reads and writes of buffers: which of them ferry takes, and how one takes its place in the queue.
 *
 * A copy that is taken is complete when its call returns. Whatever the driver might refuse goes to
 * the driver, which so gives every error itself. */
#include "exec/opencl/buffers.h"
#include "exec/opencl/events.h"
#include "exec/opencl/move.h"
#include "exec/opencl/queues.h"

typedef struct side {
    const size_t *origin;
    size_t row, slice;
} side;

/* The arguments, as they were given. */
typedef struct call {
    cl_command_type type;
    cl_command_queue queue;
    cl_mem buffer;
    cl_bool blocking;
    side in_buffer, in_host;
    const size_t *region;
    void *host;
    cl_uint count;
    const cl_event *awaited;
    cl_event *event;
} call;

static cl_int ask_driver(const call *c)
{
    const opencl_functions *cl = opencl_driver_of(c->queue);
    const side *b = &c->in_buffer, *h = &c->in_host;
    switch (c->type) {
    case CL_COMMAND_WRITE_BUFFER:
        return cl->EnqueueWriteBuffer(c->queue, c->buffer, c->blocking, *b->origin, *c->region,
                                      c->host, c->count, c->awaited, c->event);
    case CL_COMMAND_READ_BUFFER:
        return cl->EnqueueReadBuffer(c->queue, c->buffer, c->blocking, *b->origin, *c->region,
                                     c->host, c->count, c->awaited, c->event);
    case CL_COMMAND_WRITE_BUFFER_RECT:
        return cl->EnqueueWriteBufferRect(c->queue, c->buffer, c->blocking, b->origin, h->origin,
                                          c->region, b->row, b->slice, h->row, h->slice, c->host,
                                          c->count, c->awaited, c->event);
    default:
        return cl->EnqueueReadBufferRect(c->queue, c->buffer, c->blocking, b->origin, h->origin,
                                         c->region, b->row, b->slice, h->row, h->slice, c->host,
                                         c->count, c->awaited, c->event);
    }
}

static exec_direction direction_of(const call *c)
{
    return c->type == CL_COMMAND_WRITE_BUFFER || c->type == CL_COMMAND_WRITE_BUFFER_RECT
               ? EXEC_UP
               : EXEC_DOWN;
}

/* False on overflow. */
static bool add_product(size_t *sum, size_t a, size_t b)
{
    size_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

/* False unless the pitches are valid, and the box ends within `room` bytes. */
static bool locate(side s, const size_t *region, size_t room, opencl_place *place)
{
    size_t least_slice = 0;
    *place = (opencl_place){ .row = s.row ? s.row : region[0] };
    if (!s.origin || place->row < region[0] || !add_product(&least_slice, region[1], place->row))
        return false;
    place->slice = s.slice ? s.slice : least_slice;
    place->offset = s.origin[0];
    if (place->slice < least_slice || place->slice % place->row ||
        !add_product(&place->offset, s.origin[1], place->row) ||
        !add_product(&place->offset, s.origin[2], place->slice))
        return false;
    size_t end = place->offset;
    return add_product(&end, region[0], 1) && add_product(&end, region[1] - 1, place->row) &&
           add_product(&end, region[2] - 1, place->slice) && end <= room;
}

static bool describe(const call *c, cl_context context, opencl_box *box)
{
    const opencl_functions *cl = opencl_driver_of(c->queue);
    const exec_direction direction = direction_of(c);
    const cl_mem_flags plain =
        CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_COPY_HOST_PTR |
        (direction == EXEC_UP ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY);
    cl_mem_object_type type;
    cl_mem_flags flags;
    cl_context owner;
    size_t bytes;
    *box = (opencl_box){ direction,
                         c->buffer,
                         c->host,
                         .width = c->region[0],
                         .rows = c->region[1],
                         .slices = c->region[2] };
    /* The queue's driver is asked first, since the handle may be anything. */
    return c->host && c->buffer &&
           !cl->GetMemObjectInfo(c->buffer, CL_MEM_TYPE, sizeof type, &type, NULL) &&
           type == CL_MEM_OBJECT_BUFFER &&
           OPENCL_GET(MemObject, c->buffer, CL_MEM_CONTEXT, &owner) && owner == context &&
           OPENCL_GET(MemObject, c->buffer, CL_MEM_FLAGS, &flags) && !(flags & ~plain) &&
           OPENCL_GET(MemObject, c->buffer, CL_MEM_SIZE, &bytes) &&
           locate(c->in_buffer, c->region, bytes, &box->in_buffer) &&
           locate(c->in_host, c->region, PTRDIFF_MAX, &box->in_host);
}

/* Drivers differ in how a command behind a failed event ends, and a marker may never end. */
static bool can_wait(const call *c, cl_context context)
{
    const opencl_functions *cl = opencl_driver_of(c->queue);
    if (!c->count != !c->awaited || (!c->blocking && opencl_may_wait_for_host()))
        return false;
    for (const cl_event *event = c->awaited; event && event < c->awaited + c->count; event++) {
        cl_int state;
        cl_context owner;
        if (!*event ||
            cl->GetEventInfo(*event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                             NULL) ||
            state < 0 || !OPENCL_GET(Event, *event, CL_EVENT_CONTEXT, &owner) || owner != context)
            return false;
    }
    return true;
}

/* NULL if the copy is the driver's. On a queue that runs out of order, a marker could wait for
 * commands that the copy does not depend on. */
EXEC_ASIDE static opencl_context *taker(const call *c, opencl_box *box)
{
    cl_command_queue_properties properties;
    cl_context context;
    cl_device_id device;
    if (!OPENCL_GET(CommandQueue, c->queue, CL_QUEUE_PROPERTIES, &properties) ||
        properties & ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE ||
        !OPENCL_GET(CommandQueue, c->queue, CL_QUEUE_CONTEXT, &context) ||
        !OPENCL_GET(CommandQueue, c->queue, CL_QUEUE_DEVICE, &device) ||
        !describe(c, context, box) || !can_wait(c, context))
        return NULL;
    return opencl_context_for_copy(context, device, box->direction, opencl_box_bytes(box));
}

EXEC_ASIDE static bool by_ferry(const call *c, opencl_context *context, const opencl_box *box)
{
    cl_event start, event = NULL;
    opencl_gate *gate = opencl_queue_hold(c->queue, c->count, c->awaited, &start);
    if (!gate)
        return false;
    const exec_timer timer = exec_timer_start(opencl_box_bytes(box));
    const bool done = opencl_move(context, c->queue, box) &&
                      (!c->event || (event = opencl_event_for_copy(c->queue, c->type, start)));
    opencl_queue_let_go(gate);
    (void)opencl_driver_of(start)->ReleaseEvent(start);
    if (event)
        *c->event = event;
    if (done)
        exec_count(timer, EXEC_OPENCL, box->direction, EXEC_ORDINARY, EXEC_BY_FERRY,
                   opencl_box_bytes(box));
    return done;
}

static cl_int by_driver(const call *c, exec_memory memory, exec_way way, size_t bytes)
{
    opencl_gate *gate = opencl_queue_enter(c->queue);
    const exec_timer timer = exec_timer_start(bytes);
    const cl_int result = ask_driver(c);
    if (!result)
        exec_count(timer, EXEC_OPENCL, direction_of(c), memory, way, bytes);
    opencl_queue_leave(gate);
    return result;
}

/* The wait for earlier work is kept out of the copy's time. */
EXEC_ASIDE static cl_int observe(const call *c, opencl_context *context, size_t bytes)
{
    cl_event start = opencl_queue_mark(c->queue, c->count, c->awaited);
    if (start)
        (void)opencl_driver_of(start)->ReleaseEvent(start);
    const cl_int result = by_driver(c, EXEC_ORDINARY, EXEC_OBSERVED, bytes);
    if (!result && bytes >= EXEC_LARGE_FROM)
        opencl_note_link(context, c->queue);
    return result;
}

EXEC_IN_ONE_PIECE static cl_int copy(const call *c)
{
    size_t slice = 0, bytes = 0;
    if (exec_is_ferry() || !c->region || !add_product(&slice, c->region[0], c->region[1]) ||
        !add_product(&bytes, slice, c->region[2]))
        return ask_driver(c);
    const exec_memory memory = opencl_memory_at(c->host);
    const exec_way way = c->blocking ? EXEC_BY_DRIVER : EXEC_QUEUED;
    opencl_box box;
    opencl_context *context =
        memory == EXEC_ORDINARY && opencl_is_large(bytes) ? taker(c, &box) : NULL;
    if (!context)
        return by_driver(c, memory, way, bytes);
    const cl_int result = exec_observing()             ? observe(c, context, bytes)
                          : by_ferry(c, context, &box) ? CL_SUCCESS
                                                       : by_driver(c, memory, way, bytes);
    opencl_context_release(context);
    return result;
}

#define PLAIN(name, type, pointer)                                                             \
    static cl_int name(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, \
                       size_t bytes, pointer host, cl_uint count, const cl_event *awaited,     \
                       cl_event *event)                                                        \
    {                                                                                          \
        const size_t origin[3] = { offset }, zero[3] = { 0 }, region[] = { bytes, 1, 1 };      \
        return copy(&(call){ type,                                                             \
                             queue,                                                            \
                             buffer,                                                           \
                             blocking,                                                         \
                             { origin, 0, 0 },                                                 \
                             { zero, 0, 0 },                                                   \
                             region,                                                           \
                             (void *)host,                                                     \
                             count,                                                            \
                             awaited,                                                          \
                             event });                                                         \
    }
PLAIN(write_buffer, CL_COMMAND_WRITE_BUFFER, const void *)
PLAIN(read_buffer, CL_COMMAND_READ_BUFFER, void *)

#define RECTANGULAR(name, type, pointer)                                                           \
    static cl_int name(cl_command_queue queue, cl_mem buffer, cl_bool blocking,                    \
                       const size_t *origin, const size_t *host_origin, const size_t *region,      \
                       size_t row, size_t slice, size_t host_row, size_t host_slice, pointer host, \
                       cl_uint count, const cl_event *awaited, cl_event *event)                    \
    {                                                                                              \
        const side in_buffer = { origin, row, slice };                                             \
        const side in_host = { host_origin, host_row, host_slice };                                \
        return copy(&(call){ type, queue, buffer, blocking, in_buffer, in_host, region,            \
                             (void *)host, count, awaited, event });                               \
    }
RECTANGULAR(write_rectangle, CL_COMMAND_WRITE_BUFFER_RECT, const void *)
RECTANGULAR(read_rectangle, CL_COMMAND_READ_BUFFER_RECT, void *)

void opencl_copy_hooks(opencl_functions *hooks)
{
    hooks->EnqueueWriteBuffer = write_buffer;
    hooks->EnqueueReadBuffer = read_buffer;
    hooks->EnqueueWriteBufferRect = write_rectangle;
    hooks->EnqueueReadBufferRect = read_rectangle;
}
