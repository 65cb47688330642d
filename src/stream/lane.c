/* Taking one chunk through one processor. */
#include <string.h>

#include "device/resident.h"
#include "stream/run.h"

static ferry_status take_buffers(ferry_lane *lane, ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_share *share = lane->share;
    ferry_device *device = share->device, *cpu = run->request->runtime->cpu;
    if (share->scratch_bytes)
        FERRY_TRY(ferry_run_take(run, lane->tally, device,
                                 device->ops ? FERRY_BLOCK_DEVICE : FERRY_BLOCK_HOST,
                                 share->scratch_bytes, &lane->scratch, error));
    for (unsigned k = 0; k < run->task->operands; k++) {
        const ferry_access *access = &share->access[k];
        if (access->host_bytes)
            FERRY_TRY(ferry_run_take(run, lane->tally, cpu, FERRY_BLOCK_HOST, access->host_bytes,
                                     &lane->buffer[k], error));
        else if (access->device_bytes)
            FERRY_TRY(ferry_run_take(run, lane->tally, device, FERRY_BLOCK_DEVICE,
                                     access->device_bytes, &lane->buffer[k], error));
        /* Memory that had to be copied before the device could use it was staged after all. */
        const bool copied = access->route == FERRY_ROUTE_ZERO_COPY && access->host_bytes &&
                            run->task->operand[k]->store->memory;
        if (run->task->ops || access->route != FERRY_ROUTE_RESIDENT ||
            share->access[1 - k].route == FERRY_ROUTE_RESIDENT)
            lane->tally->routes |= copied ? FERRY_ROUTE_STAGED : access->route;
    }
    if (!device->ops || run->fit.relay_bytes)
        return FERRY_OK;
    return ferry_channel_take(device, &lane->channel, error);
}

ferry_status ferry_lane_open(ferry_lane *lane, ferry_error *error)
{
    const ferry_status status = take_buffers(lane, error);
    if (status != FERRY_OK)
        ferry_lane_close(lane);
    lane->open = status == FERRY_OK;
    lane->ring_size = lane->run->fit.ring;
    return status;
}

void ferry_lane_close(ferry_lane *lane)
{
    ferry_device *device = lane->share->device;
    if (lane->channel) {
        const bool idle = !lane->run->failed ||
                          device->ops->finish(device->self, lane->channel->queue, NULL) == FERRY_OK;
        ferry_channel_give(device, lane->channel, idle);
    }
    ferry_block_give(lane->scratch);
    for (unsigned k = 0; k < lane->run->task->operands; k++)
        ferry_block_give(lane->buffer[k]);
    for (unsigned i = 0; i < FERRY_CHANNEL_FENCES; i++)
        ferry_block_give(lane->ring[i].slot);
    *lane = (ferry_lane){ .run = lane->run, .share = lane->share, .tally = lane->tally };
}

static void set_pitch(ferry_port *port, const uint64_t count[FERRY_DIMS])
{
    port->pitch[FERRY_LENGTH] = count[FERRY_INNER];
    port->pitch[FERRY_OUTER] = count[FERRY_LENGTH] * count[FERRY_INNER];
}

/* Makes an operand addressable by the host: where it is, or in the lane's buffer. */
static ferry_status bind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                              ferry_port *port, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const ferry_view *view = task->operand[k];
    set_pitch(port, entry->box.count);
    if (entry->held[k]) {
        port->host = entry->held[k]->host;
    } else if (lane->buffer[k]) {
        port->host = lane->buffer[k]->host;
        if (k < task->inputs)
            return ferry_view_read(view, &entry->box, port->host, error);
    } else {
        port->host = view->store->memory + ferry_view_offset(view, &entry->box);
        set_pitch(port, view->space);
    }
    return FERRY_OK;
}

static ferry_status unbind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                                ferry_error *error)
{
    if (k < lane->run->task->inputs || !lane->buffer[k])
        return FERRY_OK;
    return ferry_view_write(lane->run->task->operand[k], &entry->box, lane->buffer[k]->host, error);
}

static ferry_status compute_on_host(ferry_lane *lane, ferry_entry *entry, ferry_chunk *chunk,
                                    ferry_error *error)
{
    ferry_task *task = lane->run->task;
    for (unsigned k = 0; k < task->operands; k++)
        FERRY_TRY(bind_host(lane, entry, k, &chunk->port[k], error));
    FERRY_TRY(task->ops->compute(task, chunk, error));
    for (unsigned k = task->inputs; k < task->operands; k++)
        FERRY_TRY(unbind_host(lane, entry, k, error));
    return ferry_run_finish(lane->run, entry, error);
}

static ferry_status copy_on_host(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    char *from = ferry_entry_data(lane->run, entry, 0), *to = ferry_entry_data(lane->run, entry, 1);
    if (!from) {
        from = to ? to : lane->buffer[0]->host;
        FERRY_TRY(ferry_view_read(task->operand[0], &entry->box, from, error));
    }
    if (!to)
        FERRY_TRY(ferry_view_write(task->operand[1], &entry->box, from, error));
    else if (to != from)
        memcpy(to, from, ferry_volume(entry->box.count) * task->operand[0]->item);
    return ferry_run_finish(lane->run, entry, error);
}

/* Points the port into a resident array, if the whole box lies in one of its segments. */
static bool bind_in_place(const ferry_view *view, const ferry_box *box, ferry_port *port)
{
    if (!view->dense)
        return false;
    ferry_box last = *box;
    for (unsigned dim = 0; dim < FERRY_DIMS; dim++)
        last.first[dim] += box->count[dim] - 1;
    const uint64_t offset = ferry_view_offset(view, box);
    uint64_t room;
    port->span = ferry_resident_span(view->store, offset, &room);
    set_pitch(port, view->space);
    return ferry_view_offset(view, &last) - offset < room;
}

static ferry_status bind_device(ferry_lane *lane, ferry_entry *entry, unsigned k, ferry_port *port,
                                ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const ferry_view *view = task->operand[k];
    const ferry_device *device = lane->share->device;
    const ferry_route route = lane->share->access[k].route;
    if (route == FERRY_ROUTE_ZERO_COPY) {
        FERRY_TRY(bind_host(lane, entry, k, port, error));
        port->span.offset = 0;
        return device->ops->wrap(device->self, port->host,
                                 ferry_volume(entry->box.count) * view->item, k >= task->inputs,
                                 &port->span.mem, error);
    }
    if (route == FERRY_ROUTE_RESIDENT && bind_in_place(view, &entry->box, port))
        return FERRY_OK;
    port->span = (ferry_span){ lane->buffer[k]->mem, 0 };
    set_pitch(port, entry->box.count);
    if (k >= task->inputs)
        return FERRY_OK;
    if (route == FERRY_ROUTE_RESIDENT)
        return ferry_gather(lane, view, &entry->box, port->span, false, error);
    return ferry_ring_send(lane, k, &entry->box, ferry_entry_data(lane->run, entry, k), port->span,
                           error);
}

/* Queues the way home for outputs and the result. `covered`: a ring step follows it all. */
static ferry_status bring_back(ferry_lane *lane, ferry_entry *entry, const ferry_chunk *chunk,
                               bool *covered, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    for (unsigned k = task->inputs; k < task->operands; k++) {
        const ferry_route route = lane->share->access[k].route;
        const ferry_span span = chunk->port[k].span;
        if (route & (FERRY_ROUTE_STAGED | FERRY_ROUTE_DIRECT))
            FERRY_TRY(ferry_ring_receive(lane, k, &entry->box,
                                         ferry_entry_data(lane->run, entry, k), span, error));
        else if (route == FERRY_ROUTE_RESIDENT && lane->buffer[k] &&
                 span.mem == lane->buffer[k]->mem)
            FERRY_TRY(ferry_gather(lane, task->operand[k], &entry->box, span, true, error));
        *covered = route == FERRY_ROUTE_STAGED;
    }
    const uint64_t bytes = task->ops->measure(task, chunk->device, entry->box.count).result;
    *covered = *covered || bytes;
    return ferry_ring_receive_bytes(lane, ferry_entry_result(entry), chunk->result_at, bytes,
                                    error);
}

/* Zero-copy has no transfer to overlap, so such a chunk is finished here and now. This lets go of
 * the first `bound` operands whatever `status` is. */
static ferry_status unwrap(ferry_lane *lane, const ferry_entry *entry, const ferry_chunk *chunk,
                           unsigned bound, ferry_status status, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const ferry_device *device = chunk->device;
    bool finished = false;
    for (unsigned k = 0; k < bound; k++) {
        if (lane->share->access[k].route != FERRY_ROUTE_ZERO_COPY)
            continue;
        ferry_error *first = status == FERRY_OK ? error : NULL;
        ferry_status step =
            finished ? FERRY_OK : device->ops->finish(device->self, chunk->queue, first);
        const bool written = k >= task->inputs && status == FERRY_OK && step == FERRY_OK;
        const ferry_status released =
            device->ops->unwrap(device->self, chunk->queue, chunk->port[k].span.mem,
                                ferry_volume(entry->box.count) * task->operand[k]->item, written,
                                step == FERRY_OK ? first : NULL);
        if (step == FERRY_OK)
            step = released;
        if (written && step == FERRY_OK)
            step = unbind_host(lane, entry, k, error);
        if (status == FERRY_OK)
            status = step;
        finished = true;
    }
    return status;
}

static ferry_status compute_on_device(ferry_lane *lane, ferry_entry *entry, ferry_chunk *chunk,
                                      ferry_error *error)
{
    ferry_task *task = lane->run->task;
    ferry_status status = FERRY_OK;
    unsigned bound = 0;
    bool covered = false;
    chunk->queue = lane->channel->queue;
    while (bound < task->operands && status == FERRY_OK) {
        status = bind_device(lane, entry, bound, &chunk->port[bound], error);
        bound += status == FERRY_OK;
    }
    if (status == FERRY_OK)
        status = task->ops->launch(task, chunk, error);
    if (status == FERRY_OK)
        status = bring_back(lane, entry, chunk, &covered, error);
    FERRY_TRY(unwrap(lane, entry, chunk, bound, status, error));
    return ferry_ring_seal(lane, entry, covered, error);
}

/* One end of the copy is on the lane's device, and it may span segments. */
static ferry_status copy_on_device(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const unsigned near = lane->share->access[1].route == FERRY_ROUTE_RESIDENT, far = !near;
    const ferry_view *view = task->operand[near];
    const ferry_route route = lane->share->access[far].route;
    char *data = ferry_entry_data(lane->run, entry, far);
    const uint64_t offset = ferry_view_offset(view, &entry->box);
    for (uint64_t done = 0; done < ferry_volume(entry->box.count);) {
        uint64_t room;
        const ferry_span span = ferry_resident_span(view->store, offset + done * view->item, &room);
        const ferry_box piece = ferry_box_piece(&entry->box, done, room / view->item);
        char *at = data ? data + done * view->item : NULL;
        if (route == FERRY_ROUTE_RESIDENT)
            FERRY_TRY(ferry_gather(lane, task->operand[far], &piece, span, false, error));
        else if (near)
            FERRY_TRY(ferry_ring_send(lane, far, &piece, at, span, error));
        else
            FERRY_TRY(ferry_ring_receive(lane, far, &piece, at, span, error));
        done += ferry_volume(piece.count);
    }
    return ferry_ring_seal(lane, entry, route == FERRY_ROUTE_STAGED, error);
}

ferry_status ferry_lane_process(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    if (lane->run->fit.relay_bytes)
        return ferry_relay_process(lane->run, entry, error);
    if (!lane->run->task->ops)
        return (lane->channel ? copy_on_device : copy_on_host)(lane, entry, error);
    ferry_chunk chunk;
    chunk.box = entry->box;
    chunk.device = lane->share->device;
    chunk.program = lane->share->program;
    chunk.scratch = lane->scratch;
    chunk.result = ferry_entry_result(entry);
    chunk.result_at = (ferry_span){ 0 };
    return (lane->channel ? compute_on_device : compute_on_host)(lane, entry, &chunk, error);
}
