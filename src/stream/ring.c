/* Staging. Each lane copies through a small ring of pinned slots: while the link moves one slot,
 * the lane's thread fills or empties the next. A chunk's output comes back into the slot that its
 * last input left by. */
#include "stream/packing.h"

ferry_status ferry_queue_transfer(const ferry_device *device, ferry_queue queue, ferry_track *track,
                                  ferry_span span, char *host, size_t bytes, bool up,
                                  ferry_error *error)
{
    ferry_track_begin(track);
    const ferry_status status =
        up ? device->ops->upload(device->self, queue, span, host, bytes, error)
           : device->ops->download(device->self, queue, host, span, bytes, error);
    ferry_track_end(track, up ? "upload" : "download", bytes);
    return status;
}

static ferry_status transfer(const ferry_lane *lane, ferry_span span, const char *host,
                             size_t bytes, bool up, ferry_error *error)
{
    return ferry_queue_transfer(lane->share->device, lane->channel->queue, lane->track, span,
                                (char *)host, bytes, up, error);
}

/* It also fills the step's slot from `refill`, if that has any bytes. */
static ferry_status retire_oldest(ferry_lane *lane, const char *refill, size_t bytes,
                                  ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_device *device = lane->share->device;
    const ferry_step *step = &lane->ring[lane->oldest];
    FERRY_TRY(device->ops->fence_wait(device->self, lane->channel->fences[lane->oldest], error));
    lane->oldest = (lane->oldest + 1) % lane->ring_size;
    lane->in_flight--;
    if (step->view && !step->to) {
        const double start = ferry_run_now(run);
        FERRY_TRY(ferry_view_write(step->view, &step->piece, step->slot->host, error));
        ferry_run_step(run, ferry_step_kind_of(step->view), "deliver", start, step->bytes);
    }
    if (step->to || bytes)
        ferry_run_haul(run, &(ferry_haul){ .slot = step->slot->host,
                                           .out = step->to,
                                           .out_bytes = step->to ? step->bytes : 0,
                                           .view = step->view,
                                           .in = refill,
                                           .in_bytes = bytes });
    return step->finishes ? ferry_run_finish(run, step->finishes, error) : FERRY_OK;
}

ferry_status ferry_ring_drain(ferry_lane *lane, ferry_error *error)
{
    while (lane->in_flight)
        FERRY_TRY(retire_oldest(lane, NULL, 0, error));
    lane->oldest = 0;
    return FERRY_OK;
}

static unsigned next_position(const ferry_lane *lane)
{
    return (lane->oldest + lane->in_flight) % lane->ring_size;
}

static bool is_full(const ferry_lane *lane)
{
    return lane->in_flight && lane->in_flight == lane->ring_size;
}

static ferry_step *newest_step(ferry_lane *lane)
{
    return &lane->ring[(lane->oldest + lane->in_flight - 1) % lane->ring_size];
}

static ferry_status next_step(ferry_lane *lane, ferry_step **step, ferry_error *error)
{
    if (is_full(lane))
        FERRY_TRY(retire_oldest(lane, NULL, 0, error));
    *step = &lane->ring[next_position(lane)];
    **step = (ferry_step){ .slot = (*step)->slot };
    return FERRY_OK;
}

/* Slots are pinned as they are first needed. If pinning fails, the ring ends before that slot; and
 * a ring with no slot at all uses ordinary memory, which the driver stages itself. */
static ferry_status next_slot(ferry_lane *lane, ferry_step **step, ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_share *share = lane->share;
    for (;;) {
        FERRY_TRY(next_step(lane, step, error));
        if ((*step)->slot)
            return FERRY_OK;
        const ferry_status status = ferry_run_take(run, NULL, share->device, FERRY_BLOCK_HOST,
                                                   share->slot_bytes, &(*step)->slot, error);
        if (status != FERRY_E_MEMORY)
            return status;
        const unsigned position = next_position(lane);
        if (!position) {
            ferry_run_warn(run, error, FERRY_UNPINNED_RING);
            return ferry_run_take(run, NULL, run->request->runtime->cpu, FERRY_BLOCK_HOST,
                                  share->slot_bytes, &(*step)->slot, error);
        }
        ferry_run_warn(run, error, FERRY_SMALLER_RING);
        FERRY_TRY(ferry_ring_drain(lane, error));
        lane->ring_size = position;
    }
}

static ferry_status push(ferry_lane *lane, ferry_error *error)
{
    const ferry_device *device = lane->share->device;
    FERRY_TRY(device->ops->fence_record(device->self, lane->channel->queue,
                                        &lane->channel->fences[next_position(lane)], error));
    lane->in_flight++;
    return FERRY_OK;
}

ferry_status ferry_ring_seal(ferry_lane *lane, ferry_entry *entry, bool covered, ferry_error *error)
{
    if (!covered || !lane->in_flight) {
        ferry_step *step;
        FERRY_TRY(next_step(lane, &step, error));
        FERRY_TRY(push(lane, error));
    }
    newest_step(lane)->finishes = entry;
    return FERRY_OK;
}

static ferry_status send_packed(ferry_lane *lane, ferry_source_run from, ferry_span to,
                                ferry_error *error)
{
    for (uint64_t sent; from.bytes; from.bytes -= sent) {
        ferry_step *step;
        FERRY_TRY(next_slot(lane, &step, error));
        FERRY_TRY(ferry_packing_send(lane, step->slot->host, from, to, &sent, error));
        FERRY_TRY(push(lane, error));
        from.data = from.data ? from.data + sent : NULL;
        from.offset += sent;
        to.offset += sent;
    }
    return FERRY_OK;
}

static ferry_status stage(ferry_lane *lane, const char *data, size_t bytes, ferry_step **step,
                          ferry_error *error)
{
    const bool refills = is_full(lane) && lane->ring[lane->oldest].slot;
    if (refills)
        FERRY_TRY(retire_oldest(lane, data, bytes, error));
    FERRY_TRY(next_slot(lane, step, error));
    if (!refills)
        ferry_run_haul(lane->run,
                       &(ferry_haul){ .slot = (*step)->slot->host, .in = data, .in_bytes = bytes });
    return FERRY_OK;
}

static ferry_status gather(ferry_lane *lane, const ferry_view *view, const ferry_box *piece,
                           ferry_step **step, ferry_error *error)
{
    FERRY_TRY(next_slot(lane, step, error));
    const double start = ferry_run_now(lane->run);
    FERRY_TRY(ferry_view_read(view, piece, (*step)->slot->host, error));
    ferry_run_step(lane->run, ferry_step_kind_of(view), "stage", start,
                   ferry_volume(piece->count) * view->item);
    return FERRY_OK;
}

ferry_status ferry_ring_send(ferry_lane *lane, unsigned operand, const ferry_box *box,
                             const char *data, ferry_span to, ferry_error *error)
{
    const ferry_view *view = lane->run->task->operand[operand];
    const uint64_t total = ferry_volume(box->count), item = view->item;
    if (lane->share->access[operand].route != FERRY_ROUTE_STAGED)
        return transfer(lane, to, data, total * item, true, error);
    ferry_store *store = view->store;
    if (lane->inbox && data)
        return send_packed(lane, (ferry_source_run){ .data = data, .bytes = total * item }, to,
                           error);
    if (lane->bounce && !store->memory && !store->device && ferry_view_contiguous(view, box->count))
        return send_packed(
            lane, (ferry_source_run){ NULL, store, ferry_view_offset(view, box), total * item }, to,
            error);
    for (uint64_t done = 0; done < total;) {
        ferry_step *step;
        const ferry_box piece = ferry_box_piece(box, done, lane->share->slot_bytes / item);
        const size_t bytes = ferry_volume(piece.count) * item;
        FERRY_TRY(data ? stage(lane, data + done * item, bytes, &step, error)
                       : gather(lane, view, &piece, &step, error));
        FERRY_TRY(transfer(lane, to, step->slot->host, bytes, true, error));
        FERRY_TRY(push(lane, error));
        to.offset += bytes;
        done += bytes / item;
    }
    return FERRY_OK;
}

/* The queue is in order, so a download may follow an upload in one slot and one step. */
static ferry_status return_slot(ferry_lane *lane, ferry_step **step, ferry_error *error)
{
    *step = lane->in_flight ? newest_step(lane) : NULL;
    if (!*step || (*step)->bytes || (*step)->finishes || !(*step)->slot)
        return next_slot(lane, step, error);
    lane->in_flight--;
    return FERRY_OK;
}

/* `view` may be NULL if `data` is not. */
static ferry_status receive(ferry_lane *lane, const ferry_view *view, const ferry_box *box,
                            char *data, ferry_span from, ferry_error *error)
{
    const uint64_t total = ferry_volume(box->count), item = view ? view->item : 1;
    for (uint64_t done = 0; done < total;) {
        ferry_step *step;
        FERRY_TRY(return_slot(lane, &step, error));
        step->view = view;
        step->piece = ferry_box_piece(box, done, lane->share->slot_bytes / item);
        step->bytes = ferry_volume(step->piece.count) * item;
        step->to = data ? data + done * item : NULL;
        FERRY_TRY(transfer(lane, from, step->slot->host, step->bytes, false, error));
        FERRY_TRY(push(lane, error));
        from.offset += step->bytes;
        done += step->bytes / item;
    }
    return FERRY_OK;
}

ferry_status ferry_ring_receive(ferry_lane *lane, unsigned operand, const ferry_box *box,
                                char *data, ferry_span from, ferry_error *error)
{
    const ferry_view *view = lane->run->task->operand[operand];
    if (lane->share->access[operand].route == FERRY_ROUTE_STAGED)
        return receive(lane, view, box, data, from, error);
    return transfer(lane, from, data, ferry_volume(box->count) * view->item, false, error);
}

ferry_status ferry_ring_receive_bytes(ferry_lane *lane, void *to, ferry_span from, uint64_t bytes,
                                      ferry_error *error)
{
    return receive(lane, NULL, &(ferry_box){ .count = { 1, bytes, 1 } }, to, from, error);
}
