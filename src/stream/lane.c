/* Taking one chunk through one processor. */
#include <math.h>
#include <string.h>

#include "device/resident.h"
#include "stream/run.h"

#define LAUNCH_SECONDS 6e-6 /* what a device's clock shows for a kernel that does nothing */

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
    if (share->bounce_bytes)
        FERRY_TRY(ferry_run_take(run, NULL, cpu, FERRY_BLOCK_HOST, share->bounce_bytes,
                                 &lane->bounce, error));
    if (share->spill_bytes)
        FERRY_TRY(ferry_run_take(run, NULL, cpu, FERRY_BLOCK_HOST, share->spill_bytes, &lane->spill,
                                 error));
    if (!device->ops || run->fit.relay_bytes)
        return FERRY_OK;
    if (share->inbox_bytes)
        FERRY_TRY(ferry_run_take(run, lane->tally, device, FERRY_BLOCK_DEVICE, share->inbox_bytes,
                                 &lane->inbox, error));
    FERRY_TRY(ferry_channel_take(device, run->trace || lane->to_time, &lane->channel, error));
    lane->track = ferry_track_open(run->trace, device, lane->channel->queue);
    return FERRY_OK;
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

/* A stamp that cannot be had is only a lesson lost. */
static void stamp(ferry_lane *lane, unsigned which)
{
    const ferry_device *device = lane->share->device;
    if (lane->stamps[which])
        device->ops->stamp_destroy(device->self, lane->stamps[which]);
    if (device->ops->stamp_record(device->self, lane->channel->queue, &lane->stamps[which], NULL))
        lane->stamps[which] = NULL;
}

static void read_stamps(ferry_lane *lane, bool idle)
{
    const ferry_device *device = lane->share->device;
    /* A program's first launch includes loading it. */
    const bool clear = lane->stamps[0] && lane->stamps[1] && idle && !lane->run->failed &&
                       !lane->run->broken && !(lane->share->fresh && lane->to_time);
    double seconds;
    if (clear &&
        device->ops->stamp_seconds(device->self, lane->stamps[0], lane->stamps[1], &seconds))
        lane->tally->kernel =
            fmax(seconds - LAUNCH_SECONDS, seconds / 8) / (double)lane->stamped_elements;
    for (unsigned i = 0; i < 2; i++)
        if (lane->stamps[i])
            device->ops->stamp_destroy(device->self, lane->stamps[i]);
}

void ferry_lane_close(ferry_lane *lane)
{
    ferry_device *device = lane->share->device;
    if (lane->channel) {
        const bool idle = !(lane->run->failed || lane->run->broken) ||
                          device->ops->finish(device->self, lane->channel->queue, NULL) == FERRY_OK;
        ferry_track_close(lane->track);
        read_stamps(lane, idle);
        ferry_channel_give(device, lane->channel, idle && !lane->tally->broken);
    }
    ferry_block_give(lane->inbox);
    ferry_block_give(lane->bounce);
    ferry_block_give(lane->spill);
    ferry_block_give(lane->scratch);
    for (unsigned k = 0; k < lane->run->task->operands; k++)
        ferry_block_give(lane->buffer[k]);
    for (unsigned i = 0; i < FERRY_CHANNEL_FENCES; i++)
        ferry_block_give(lane->ring[i].slot);
    *lane = (ferry_lane){
        .run = lane->run, .share = lane->share, .tally = lane->tally, .sibling = lane->sibling
    };
}

static ferry_status compute_on_host(ferry_lane *lane, ferry_entry *entry, ferry_chunk *chunk,
                                    ferry_error *error)
{
    ferry_task *task = lane->run->task;
    for (unsigned k = 0; k < task->operands; k++)
        FERRY_TRY(ferry_bind_host(lane, entry, k, &chunk->port[k], error));
    const double start = ferry_run_now(lane->run);
    FERRY_TRY(task->ops->compute(task, chunk, error));
    const double seconds = ferry_run_step(lane->run, FERRY_STEP_COMPUTE, "compute", start,
                                          ferry_entry_bytes(lane->run, entry));
    const float pace = (float)(seconds / (double)ferry_volume(entry->box.count));
    if (pace > 0 && (lane->run->quickest == 0 || pace < lane->run->quickest))
        lane->run->quickest = pace; /* a lost race leaves it near enough */
    for (unsigned k = task->inputs; k < task->operands; k++)
        FERRY_TRY(ferry_unbind_host(lane, entry, k, error));
    return ferry_run_finish(lane->run, entry, error);
}

static ferry_status copy_on_host(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    char *from = ferry_entry_data(lane->run, entry, 0, &entry->box),
         *to = ferry_entry_data(lane->run, entry, 1, &entry->box);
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

static ferry_status compute_on_device(ferry_lane *lane, ferry_entry *entry, ferry_chunk *chunk,
                                      ferry_error *error)
{
    ferry_task *task = lane->run->task;
    ferry_status status = FERRY_OK;
    unsigned bound = 0;
    bool covered = false;
    chunk->queue = lane->channel->queue;
    while (bound < task->operands && status == FERRY_OK) {
        status = ferry_bind_device(lane, entry, bound, &chunk->port[bound], error);
        bound += status == FERRY_OK;
    }
    if (status == FERRY_OK) {
        const bool timed =
            lane->to_time &&
            (!lane->stamped_elements || ferry_volume(entry->box.count) >= lane->stamped_elements);
        if (timed)
            stamp(lane, 0);
        ferry_track_begin(lane->track);
        status = task->ops->launch(task, chunk, error);
        ferry_track_end(lane->track, "kernel", ferry_entry_bytes(lane->run, entry));
        if (timed) {
            stamp(lane, 1);
            lane->stamped_elements = ferry_volume(entry->box.count);
            lane->to_time--;
        }
    }
    if (status == FERRY_OK)
        status = ferry_bring_back(lane, entry, chunk, &covered, error);
    FERRY_TRY(ferry_unwrap(lane, entry, chunk, bound, status, error));
    return ferry_ring_seal(lane, entry, covered, error);
}

static ferry_status copy_from_peer(ferry_lane *lane, const ferry_box *box, ferry_span to,
                                   ferry_error *error)
{
    const ferry_device *device = lane->share->device;
    const ferry_view *view = lane->run->task->operand[0];
    const uint64_t offset = ferry_view_offset(view, box),
                   bytes = ferry_volume(box->count) * view->item;
    ferry_status status = FERRY_OK;
    ferry_track_begin(lane->track);
    for (uint64_t done = 0, n; done < bytes && status == FERRY_OK; done += n, to.offset += n) {
        const ferry_span from = ferry_resident_span(view->store, offset + done, &n);
        n = ferry_min(n, bytes - done);
        status = device->ops->peer_copy(device->self, lane->channel->queue, to,
                                        view->store->device->self, from, n, error);
    }
    ferry_track_end(lane->track, "peer copy", bytes);
    return status;
}

/* One end of the copy is on the lane's device, and it may span segments. */
static ferry_status copy_on_device(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const unsigned near = lane->share->access[1].route == FERRY_ROUTE_RESIDENT, far = !near;
    const ferry_view *view = task->operand[near];
    const ferry_route route = lane->share->access[far].route;
    char *data = ferry_entry_data(lane->run, entry, far, &entry->box);
    const uint64_t offset = ferry_view_offset(view, &entry->box);
    for (uint64_t done = 0; done < ferry_volume(entry->box.count);) {
        uint64_t room;
        const ferry_span span = ferry_resident_span(view->store, offset + done * view->item, &room);
        const ferry_box piece = ferry_box_piece(&entry->box, done, room / view->item);
        char *at = data ? data + done * view->item : NULL;
        if (route == FERRY_ROUTE_RESIDENT)
            FERRY_TRY(ferry_gather(lane, task->operand[far], &piece, span, false, error));
        else if (route == FERRY_ROUTE_PEER)
            FERRY_TRY(copy_from_peer(lane, &piece, span, error));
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
        return (lane->run->relay.inbox ? ferry_relay_pack : ferry_relay_process)(lane, entry,
                                                                                 error);
    if (!lane->run->task->ops)
        return (lane->channel ? copy_on_device : copy_on_host)(lane, entry, error);
    ferry_chunk chunk;
    chunk.box = entry->box;
    chunk.reach = entry->reach;
    chunk.run = lane->run;
    chunk.number = entry->number;
    chunk.queue = NULL;
    chunk.result_bytes = 0;
    chunk.device = lane->share->device;
    chunk.program = lane->share->program;
    chunk.scratch = lane->scratch;
    chunk.result = ferry_entry_result(entry);
    chunk.result_at = (ferry_span){ 0 };
    return (lane->channel ? compute_on_device : compute_on_host)(lane, entry, &chunk, error);
}
