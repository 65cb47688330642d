#include "engine/bind.h"

#include "base/copying.h"
#include "device/resident.h"
#include "engine/window.h"
#include "stage/gather.h"

static const ferry_box *box_of(const ferry_lane *lane, const ferry_entry *entry, unsigned k)
{
    return k < lane->run->task->inputs ? &entry->reach : &entry->box;
}

/* A box that goes round the end of the length is two. Returns how many there are. */
static unsigned split(const ferry_run *run, const ferry_box *box, ferry_box parts[2])
{
    parts[0] = parts[1] = *box;
    parts[0].count[FERRY_LENGTH] =
        ferry_min(box->count[FERRY_LENGTH], run->space[FERRY_LENGTH] - box->first[FERRY_LENGTH]);
    parts[1].first[FERRY_LENGTH] = 0;
    parts[1].count[FERRY_LENGTH] -= parts[0].count[FERRY_LENGTH];
    return parts[1].count[FERRY_LENGTH] ? 2 : 1;
}

static void set_pitch(ferry_port *port, const uint64_t count[FERRY_DIMS])
{
    port->pitch[FERRY_LENGTH] = count[FERRY_INNER];
    port->pitch[FERRY_OUTER] = count[FERRY_LENGTH] * count[FERRY_INNER];
}

ferry_status ferry_bind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                             ferry_port *port, ferry_error *error)
{
    const ferry_run *run = lane->run;
    const ferry_view *view = run->task->operand[k];
    const ferry_box *box = box_of(lane, entry, k);
    if (!entry->held[k] && !lane->buffer[k]) {
        port->host = view->store->memory + ferry_view_offset(view, box);
        set_pitch(port, view->space);
        return FERRY_OK;
    }
    port->host = (entry->held[k] ? entry->held[k] : lane->buffer[k])->host;
    set_pitch(port, box->count);
    if (entry->held[k] || k >= run->task->inputs)
        return FERRY_OK;
    const double start = ferry_account_now(&run->account);
    ferry_box parts[2];
    size_t bytes = 0;
    for (unsigned i = 0, n = split(run, box, parts); i < n; i++) {
        FERRY_TRY(ferry_view_read(view, &parts[i], port->host + bytes, error));
        bytes += ferry_volume(parts[i].count) * view->item;
    }
    ferry_account_step(&lane->run->account, ferry_step_kind_of(view), "read", start, bytes);
    return FERRY_OK;
}

ferry_status ferry_unbind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                               ferry_error *error)
{
    const ferry_view *view = lane->run->task->operand[k];
    if (!lane->buffer[k])
        return FERRY_OK;
    const double start = ferry_account_now(&lane->run->account);
    FERRY_TRY(ferry_view_write(view, &entry->box, lane->buffer[k]->host, error));
    ferry_account_step(&lane->run->account, ferry_step_kind_of(view), "write", start,
                       ferry_volume(entry->box.count) * view->item);
    return FERRY_OK;
}

/* Points the port into a resident array, if the whole box lies in one of its segments and the task
 * can take it there. */
static bool bind_in_place(const ferry_task *task, const ferry_view *view, const ferry_box *box,
                          ferry_port *port)
{
    if (task->packed ? !ferry_view_contiguous(view, box->count) : !view->dense)
        return false;
    ferry_box last = *box;
    for (unsigned dim = 0; dim < FERRY_DIMS; dim++)
        last.first[dim] += box->count[dim] - 1;
    const uint64_t offset = ferry_view_offset(view, box);
    uint64_t room;
    port->span = ferry_resident_span(view->store, offset, &room);
    set_pitch(port, view->space);
    return ferry_view_offset(view, &last) - offset + view->item <= room &&
           !(task->from_zero && port->span.offset);
}

ferry_status ferry_bind_move(ferry_lane *lane, unsigned k, const ferry_box *box, char *data,
                             ferry_places places, ferry_error *error)
{
    const ferry_run *run = lane->run;
    const ferry_view *view = run->task->operand[k];
    const uint64_t bytes = ferry_volume(box->count) * view->item;
    const bool up = k < run->task->inputs;
    if (lane->share->access[k].route != FERRY_ROUTE_STAGED)
        return ferry_queue_transfer(lane->outlet, places.list->span, data, bytes, up, error);
    const bool uncached = up ? lane->share->geometry.uncached
                             : !ferry_fit_holds(&run->fit, run->task, k) &&
                                   (lane->share->geometry.demotes ||
                                    ferry_volume(run->space) * view->item > FERRY_BEYOND_CACHE);
    const ferry_move move = { .host = { view, *box, data, uncached },
                              .places = places,
                              .bytes = bytes,
                              .up = up,
                              .whole = run->fit.whole && !up };
    FERRY_TRY(ferry_stager_move(lane->stager, &move, error));
    if (up && ferry_stager_packed(lane->stager))
        lane->tally->routes |= FERRY_ROUTE_PACKED;
    return FERRY_OK;
}

static ferry_status move_box(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                             const ferry_box *box, ferry_span span, ferry_error *error)
{
    const ferry_place place = { .bytes =
                                    ferry_volume(box->count) * lane->run->task->operand[k]->item,
                                .span = span };
    return ferry_bind_move(lane, k, box, ferry_entry_data(lane->run, entry, k, box),
                           (ferry_places){ &place, 1 }, error);
}

ferry_status ferry_bind_device(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                               ferry_port *port, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    const ferry_view *view = task->operand[k];
    const ferry_device *device = lane->share->device;
    const ferry_route route = lane->share->access[k].route;
    const ferry_box *box = box_of(lane, entry, k);
    if (route == FERRY_ROUTE_ZERO_COPY) {
        FERRY_TRY(ferry_bind_host(lane, entry, k, port, error));
        port->span.offset = 0;
        return device->ops->wrap(device->self, port->host, ferry_volume(box->count) * view->item,
                                 k >= task->inputs, &port->span.mem, error);
    }
    ferry_box parts[2];
    const unsigned count = split(lane->run, box, parts);
    if (route == FERRY_ROUTE_RESIDENT && count == 1 && bind_in_place(task, view, box, port))
        return FERRY_OK;
    ferry_span to = port->span = (ferry_span){ lane->buffer[k]->mem, 0 };
    set_pitch(port, box->count);
    for (const ferry_box *part = parts; k < task->inputs && part < parts + count; part++) {
        if (route == FERRY_ROUTE_RESIDENT)
            FERRY_TRY(ferry_gather(view, part, lane->outlet->channel->queue, to, false, error));
        else
            FERRY_TRY(move_box(lane, entry, k, part, to, error));
        to.offset += ferry_volume(part->count) * view->item;
    }
    return FERRY_OK;
}

ferry_status ferry_bring_back(ferry_lane *lane, ferry_entry *entry, const ferry_chunk *chunk,
                              bool *covered, ferry_error *error)
{
    const ferry_task *task = lane->run->task;
    for (unsigned k = task->inputs; k < task->operands; k++) {
        const ferry_route route = lane->share->access[k].route;
        const ferry_span span = chunk->port[k].span;
        if (route & (FERRY_ROUTE_STAGED | FERRY_ROUTE_DIRECT))
            FERRY_TRY(move_box(lane, entry, k, &entry->box, span, error));
        else if (route == FERRY_ROUTE_RESIDENT && lane->buffer[k] &&
                 span.mem == lane->buffer[k]->mem)
            FERRY_TRY(ferry_gather(task->operand[k], &entry->box, chunk->queue, span, true, error));
        *covered = route == FERRY_ROUTE_STAGED;
    }
    if (!chunk->result_bytes)
        return FERRY_OK;
    *covered = true;
    const ferry_place place = { .bytes = chunk->result_bytes, .span = chunk->result_at };
    const ferry_move move = { .host.data = ferry_entry_result(entry),
                              .places = { &place, 1 },
                              .bytes = chunk->result_bytes };
    return ferry_stager_move(lane->stager, &move, error);
}

/* Zero-copy has no transfer to overlap, so such a chunk is finished here and now. */
ferry_status ferry_unwrap(ferry_lane *lane, const ferry_entry *entry, const ferry_chunk *chunk,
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
        const ferry_status released = device->ops->unwrap(
            device->self, chunk->queue, chunk->port[k].span.mem,
            ferry_volume(box_of(lane, entry, k)->count) * task->operand[k]->item, written,
            step == FERRY_OK ? first : NULL);
        if (step == FERRY_OK)
            step = released;
        if (written && step == FERRY_OK)
            step = ferry_unbind_host(lane, entry, k, error);
        if (status == FERRY_OK)
            status = step;
        finished = true;
    }
    return status;
}
