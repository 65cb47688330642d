/* Staging a plain copy. Here all threads share one queue and one ring of large slots: each fills or
 * empties a piece of a slot, and whoever finishes the last piece queues the slot's next transfer.
 *
 * Against a ring per thread, this makes a quarter of the driver calls, each of which leaves the
 * link idle for some microseconds; and the whole ring stays in the last-level cache, from which the
 * device reads faster than from memory that the threads are busy with. */
#include "device/resident.h"
#include "stream/run.h"

/* The copy is cut into batches of one slot's size. Batch b uses slot b % slot_count. */
static uint64_t batch_bytes(const ferry_run *run, uint64_t batch)
{
    const uint64_t size = run->fit.relay_bytes, total = run->space[FERRY_LENGTH];
    return ferry_min(size, total - ferry_min(total, batch * size));
}

/* `first` counts from the start of the copy. */
static ferry_status queue_range(ferry_run *run, uint64_t first, uint64_t bytes, ferry_error *error)
{
    const ferry_relay *relay = &run->relay;
    const ferry_view *view = run->task->operand[relay->up];
    const uint64_t size = run->fit.relay_bytes;
    char *host = relay->slots[first / size % relay->slot_count].block->host + first % size;
    for (uint64_t done = 0, n; done < bytes; done += n) {
        const ferry_span span = ferry_resident_span(view->store, view->offset + first + done, &n);
        n = ferry_min(n, bytes - done);
        FERRY_TRY(ferry_queue_transfer(run->fit.share[0].device, relay->channel->queue,
                                       relay->track, span, host + done, n, relay->up, error));
    }
    return FERRY_OK;
}

ferry_status ferry_relay_fence(ferry_run *run, uint64_t batch, ferry_error *error)
{
    const ferry_device *device = run->fit.share[0].device;
    ferry_channel *channel = run->relay.channel;
    const size_t index = batch % run->relay.slot_count;
    FERRY_TRY(
        device->ops->fence_record(device->self, channel->queue, &channel->fences[index], error));
    run->relay.slots[index].fenced = batch + 1;
    return FERRY_OK;
}

static ferry_status queue_download(ferry_run *run, uint64_t batch, ferry_error *error)
{
    const uint64_t bytes = batch_bytes(run, batch);
    FERRY_TRY(queue_range(run, batch * run->fit.relay_bytes, bytes, error));
    return bytes ? ferry_relay_fence(run, batch, error) : FERRY_OK;
}

/* If pinning fails, the ring ends there; and with no slot at all it uses ordinary memory. Between
 * two devices, the slots come from the one whose memory the other can pin as well. */
static ferry_status take_slots(ferry_run *run, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    ferry_device *device = run->fit.share[0].device;
    ferry_device *guest = run->task->operand[!relay->up]->store->device;
    if (guest && !ferry_blocks_can_share(device, guest, run->fit.relay_bytes)) {
        ferry_device *other = guest;
        guest = device;
        device = other;
    }
    while (relay->slot_count < run->fit.ring && batch_bytes(run, relay->slot_count)) {
        const ferry_status status =
            ferry_run_take(run, NULL, device, FERRY_BLOCK_HOST, run->fit.relay_bytes,
                           &relay->slots[relay->slot_count].block, error);
        if (status == FERRY_OK) {
            if (guest && device->ops)
                (void)ferry_block_share(relay->slots[relay->slot_count].block, guest);
            relay->slot_count++;
            continue;
        }
        if (status != FERRY_E_MEMORY || !device->ops)
            return status;
        ferry_run_warn(run, error, relay->slot_count ? FERRY_SMALLER_RING : FERRY_UNPINNED_RING);
        if (relay->slot_count)
            break;
        device = run->request->runtime->cpu;
    }
    return FERRY_OK;
}

ferry_status ferry_relay_open(ferry_run *run, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    *relay = (ferry_relay){ .up = run->fit.share[0].access[0].route == FERRY_ROUTE_STAGED };
    ferry_device *device = run->fit.share[0].device;
    FERRY_TRY(ferry_channel_take(device, run->trace, &relay->channel, error));
    relay->track = ferry_track_open(run->trace, device, relay->channel->queue);
    FERRY_TRY(take_slots(run, error));
    for (unsigned batch = 0; batch < relay->slot_count; batch++) {
        if (relay->up)
            relay->slots[batch].ready = batch + 1;
        else
            FERRY_TRY(queue_download(run, batch, error));
    }
    return run->fit.share[0].inbox_bytes ? ferry_relay_pack_open(run, error) : FERRY_OK;
}

ferry_status ferry_relay_close(ferry_run *run, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    ferry_device *device = run->fit.share[0].device;
    if (!relay->channel)
        return FERRY_OK;
    const bool idle = !relay->up && run->bytes_done == run->space[FERRY_LENGTH];
    ferry_status status = relay->inbox ? ferry_relay_pack_close(run, error) : FERRY_OK;
    if (status != FERRY_OK)
        (void)device->ops->finish(device->self, relay->channel->queue, NULL);
    else if (!idle)
        status = device->ops->finish(device->self, relay->channel->queue, error);
    ferry_track_close(relay->track);
    ferry_channel_give(device, relay->channel, status == FERRY_OK);
    for (unsigned i = 0; i < relay->slot_count; i++)
        ferry_block_give(relay->slots[i].block);
    ferry_block_give(relay->inbox);
    return status;
}

/* One thread waits in the driver, and the others for that one. */
ferry_status ferry_relay_await(ferry_run *run, uint64_t batch, ferry_error *error)
{
    const ferry_device *device = run->fit.share[0].device;
    const size_t index = batch % run->relay.slot_count;
    ferry_relay_slot *slot = &run->relay.slots[index];
    for (double since = 0; slot->ready <= batch;) {
        uint_least64_t mine = batch + 1;
        if (run->failed)
            return ferry_fail(error, FERRY_E_CANCELLED, "the job has stopped");
        if (slot->fenced != mine || !atomic_compare_exchange_strong(&slot->fenced, &mine, 0)) {
            ferry_pause(&since);
            continue;
        }
        FERRY_TRY(device->ops->fence_wait(device->self, run->relay.channel->fences[index], error));
        slot->ready = batch + 1;
    }
    return FERRY_OK;
}

/* Nothing overlaps the filling of the first slot, so it goes in parts: a quarter, another, and the
 * rest. 0 if the pieces are too large for that. */
static uint64_t early_quarter(const ferry_run *run, uint64_t batch)
{
    const uint64_t size = run->fit.relay_bytes;
    return !batch && batch_bytes(run, 0) == size && size % (4 * run->fit.count[FERRY_LENGTH]) == 0
               ? size / 4
               : 0;
}

static ferry_status send(ferry_run *run, const ferry_entry *entry, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    const uint64_t first = entry->box.first[FERRY_LENGTH], bytes = entry->box.count[FERRY_LENGTH];
    const uint64_t batch = first / run->fit.relay_bytes, quarter = early_quarter(run, batch);
    const uint64_t next = batch + relay->slot_count;
    ferry_relay_slot *slot = &relay->slots[batch % relay->slot_count];
    if (quarter) {
        const uint64_t part = ferry_min(first / quarter, FERRY_EARLY_PARTS - 1);
        const uint64_t size = part == FERRY_EARLY_PARTS - 1 ? 2 * quarter : quarter;
        if (atomic_fetch_add(&relay->early[part], bytes) + bytes == size)
            FERRY_TRY(queue_range(run, part * quarter, size, error));
    }
    if (atomic_fetch_add(&slot->done, bytes) + bytes < batch_bytes(run, batch))
        return FERRY_OK;
    slot->done = 0;
    if (!quarter)
        FERRY_TRY(queue_range(run, batch * run->fit.relay_bytes, batch_bytes(run, batch), error));
    return batch_bytes(run, next) ? ferry_relay_fence(run, next, error) : FERRY_OK;
}

static ferry_status stage(ferry_run *run, const ferry_entry *entry, char *piece, ferry_error *error)
{
    const ferry_view *from = run->task->operand[0];
    const char *data = ferry_entry_data(run, entry, 0, &entry->box);
    const uint64_t bytes = entry->box.count[FERRY_LENGTH];
    const double start = ferry_run_now(run);
    if (!data)
        FERRY_TRY(ferry_view_read(from, &entry->box, piece, error));
    else
        ferry_run_stage(run, piece, data, bytes);
    ferry_run_step(run, ferry_step_kind_of(from), "stage", start, bytes);
    return send(run, entry, error);
}

static ferry_status deliver(ferry_run *run, const ferry_entry *entry, char *piece,
                            ferry_error *error)
{
    const ferry_view *to = run->task->operand[1];
    const uint64_t bytes = entry->box.count[FERRY_LENGTH];
    const uint64_t batch = entry->box.first[FERRY_LENGTH] / run->fit.relay_bytes;
    ferry_relay_slot *slot = &run->relay.slots[batch % run->relay.slot_count];
    const double start = ferry_run_now(run);
    if (to->store->memory)
        ferry_run_deliver(run, to, ferry_entry_data(run, entry, 1, &entry->box), piece, bytes);
    else
        FERRY_TRY(ferry_view_write(to, &entry->box, piece, error));
    ferry_run_step(run, ferry_step_kind_of(to), "deliver", start, bytes);
    if (atomic_fetch_add(&slot->done, bytes) + bytes < batch_bytes(run, batch))
        return FERRY_OK;
    slot->done = 0;
    return queue_download(run, batch + run->relay.slot_count, error);
}

ferry_status ferry_relay_process(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_relay *relay = &run->relay;
    const uint64_t first = entry->box.first[FERRY_LENGTH], batch = first / run->fit.relay_bytes;
    char *piece =
        relay->slots[batch % relay->slot_count].block->host + first % run->fit.relay_bytes;
    FERRY_TRY(ferry_relay_await(run, batch, error));
    FERRY_TRY((relay->up ? stage : deliver)(run, entry, piece, error));
    return ferry_run_finish(run, entry, error);
}
