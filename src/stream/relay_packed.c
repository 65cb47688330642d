/* A packed upload through the relay. Nobody knows beforehand how much data a slot will take, so
 * threads book stretches of the open one until it is full, and whoever leaves it last sends it.
 * The driver's calls then go with the bytes that are left, however well the data packs.
 *
 * A slot's records grow down from a point near its start, and the blocks grow up from there, so one
 * upload takes both. */
#include <string.h>

#include "base/copying.h"
#include "device/resident.h"
#include "stream/narrow.h"
#include "stream/packing.h"

static size_t slot_bytes(const ferry_run *run)
{
    return run->fit.share[0].inbox_bytes;
}

static size_t middle(const ferry_run *run)
{
    return slot_bytes(run) / FERRY_RECORDS_PART;
}

static size_t most_records(const ferry_run *run)
{
    return middle(run) / sizeof(ferry_narrow_record);
}

static ferry_relay_slot *slot_of(ferry_run *run, uint64_t batch)
{
    return &run->relay.slots[batch % run->relay.slot_count];
}

static void reset(ferry_relay_slot *slot)
{
    slot->blocks = slot->used = 0;
    slot->writers = 1;
}

ferry_status ferry_relay_pack_open(ferry_run *run, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    const ferry_status status =
        ferry_run_take(run, &run->tally[0], run->fit.share[0].device, FERRY_BLOCK_DEVICE,
                       slot_bytes(run), &relay->inbox, error);
    if (status == FERRY_E_MEMORY)
        ferry_run_warn(run, error, "the upload was not packed");
    if (status != FERRY_OK)
        return status == FERRY_E_MEMORY ? FERRY_OK : status;
    pthread_mutex_init(&relay->lock, NULL);
    pthread_mutex_init(&relay->inbox_lock, NULL);
    for (unsigned i = 0; i < relay->slot_count; i++)
        reset(&relay->slots[i]);
    run->tally[0].routes |= FERRY_ROUTE_PACKED;
    return FERRY_OK;
}

static ferry_status send(ferry_run *run, const ferry_relay_slot *slot, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    const ferry_share *share = &run->fit.share[0];
    const ferry_packed_slot packed = { .host = slot->block->host,
                                       .inbox = relay->inbox->mem,
                                       .to = slot->to,
                                       .records =
                                           middle(run) - slot->blocks * sizeof(ferry_narrow_record),
                                       .blocks = slot->blocks,
                                       .end = middle(run) + slot->used };
    ferry_lock(&relay->inbox_lock);
    const ferry_status status = ferry_packing_widen(share->device, relay->channel->queue,
                                                    relay->track, share->widen, packed, error);
    pthread_mutex_unlock(&relay->inbox_lock);
    return status;
}

ferry_status ferry_relay_pack_close(ferry_run *run, ferry_error *error)
{
    const ferry_relay_slot *slot = slot_of(run, run->relay.open);
    const ferry_status status = slot->blocks && !run->failed ? send(run, slot, error) : FERRY_OK;
    pthread_mutex_destroy(&run->relay.lock);
    pthread_mutex_destroy(&run->relay.inbox_lock);
    return status;
}

static ferry_status leave(ferry_run *run, uint64_t batch, ferry_error *error)
{
    ferry_relay_slot *slot = slot_of(run, batch);
    if (--slot->writers)
        return FERRY_OK;
    FERRY_TRY(send(run, slot, error));
    reset(slot);
    return ferry_relay_fence(run, batch + run->relay.slot_count, error);
}

/* A short upload is sent in several slots, however little is left of it, so that they overlap. */
static bool has_room(const ferry_run *run, const ferry_relay_slot *slot, ferry_mem to,
                     size_t blocks, size_t bytes)
{
    return !slot->blocks || (slot->to == to && slot->blocks + blocks <= most_records(run) &&
                             middle(run) + slot->used + bytes <= slot_bytes(run) &&
                             slot->blocks * NARROW_BLOCK < run->space[FERRY_LENGTH] / 4);
}

/* Books records and bytes that an empty slot could hold. The caller must then leave `batch`. */
static ferry_status book(ferry_run *run, ferry_span to, size_t blocks, size_t bytes,
                         ferry_narrower *stretch, uint64_t *batch, ferry_error *error)
{
    ferry_relay *relay = &run->relay;
    for (;;) {
        *batch = relay->open;
        ferry_relay_slot *slot = slot_of(run, *batch);
        FERRY_TRY(ferry_relay_await(run, *batch, error));
        ferry_lock(&relay->lock);
        const bool open = relay->open == *batch;
        if (open && has_room(run, slot, to.mem, blocks, bytes)) {
            char *start = slot->block->host;
            slot->blocks += blocks;
            *stretch =
                (ferry_narrower){ .slot = start,
                                  .used = middle(run) + slot->used,
                                  .capacity = middle(run) + slot->used + bytes,
                                  .records = (ferry_narrow_record *)(void *)(start + middle(run)) -
                                             slot->blocks,
                                  .most = blocks,
                                  .to = to.offset,
                                  .isa = run->request->runtime->isa };
            slot->used += bytes;
            slot->to = to.mem;
            slot->writers++;
            pthread_mutex_unlock(&relay->lock);
            return FERRY_OK;
        }
        relay->open += open;
        pthread_mutex_unlock(&relay->lock);
        if (open)
            FERRY_TRY(leave(run, *batch, error));
    }
}

/* Data that packs evenly is narrowed straight into the slot, for as long as it keeps to `size`. */
static ferry_status pack_in_place(ferry_run *run, const char *data, size_t bytes, size_t size,
                                  ferry_span to, size_t *done, ferry_error *error)
{
    const size_t room = slot_bytes(run) - middle(run) - FERRY_NARROW_SLACK;
    const size_t blocks =
        ferry_min(ferry_ceil_div(bytes, NARROW_BLOCK), ferry_min(most_records(run), room / size));
    ferry_narrower stretch;
    uint64_t batch;
    FERRY_TRY(book(run, to, blocks, blocks * size + FERRY_NARROW_SLACK, &stretch, &batch, error));
    const double start = ferry_run_now(run);
    stretch.capacity -= FERRY_NARROW_SLACK;
    *done = ferry_narrower_add(&stretch, data, bytes);
    memset(stretch.records + stretch.blocks, 0,
           (blocks - stretch.blocks) * sizeof *stretch.records);
    ferry_run_step(run, FERRY_STEP_COPY, "pack", start, *done);
    return leave(run, batch, error);
}

/* The rest is narrowed aside first, so as to book just what it needs. */
static ferry_status pack_aside(const ferry_lane *lane, const char *data, size_t bytes,
                               ferry_span to, size_t *done, ferry_error *error)
{
    ferry_run *run = lane->run;
    const double start = ferry_run_now(run);
    ferry_narrower aside = ferry_narrower_start(lane->spill->host, lane->share->spill_bytes, bytes,
                                                to.offset, run->request->runtime->isa);
    const size_t first = aside.used;
    aside.capacity = ferry_min(aside.capacity, first + slot_bytes(run) - middle(run));
    *done = ferry_narrower_add(&aside, data, bytes);
    ferry_run_step(run, FERRY_STEP_COPY, "pack", start, *done);
    ferry_narrower stretch;
    uint64_t batch;
    FERRY_TRY(book(run, to, aside.blocks, aside.used - first, &stretch, &batch, error));
    /* There is no reading here to hide the wait for the slot's cache lines behind. */
    ferry_copy_uncached(stretch.slot + stretch.used, aside.slot + first, aside.used - first);
    for (size_t i = 0; i < aside.blocks; i++) {
        stretch.records[i] = aside.records[i];
        stretch.records[i].offset += (u32)(stretch.used - first);
    }
    return leave(run, batch, error);
}

static ferry_status pack(const ferry_lane *lane, const char *data, size_t bytes, ferry_span to,
                         ferry_error *error)
{
    for (size_t size = ferry_narrow_even_size(data, bytes), done; bytes; bytes -= done) {
        FERRY_TRY(size ? pack_in_place(lane->run, data, bytes, size, to, &done, error)
                       : pack_aside(lane, data, bytes, to, &done, error));
        size = 0;
        data += done;
        to.offset += done;
    }
    return FERRY_OK;
}

ferry_status ferry_relay_pack(ferry_lane *lane, ferry_entry *entry, ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_view *from = run->task->operand[0], *to = run->task->operand[1];
    const uint64_t first = to->offset + entry->box.first[FERRY_LENGTH];
    const char *data = ferry_entry_data(run, entry, 0, &entry->box);
    for (uint64_t done = 0, bytes; done < entry->box.count[FERRY_LENGTH]; done += bytes) {
        const ferry_span span = ferry_resident_span(to->store, first + done, &bytes);
        const ferry_box piece = ferry_box_piece(
            &entry->box, done, lane->bounce ? ferry_min(bytes, lane->share->bounce_bytes) : bytes);
        bytes = piece.count[FERRY_LENGTH];
        if (lane->bounce) {
            const double start = ferry_run_now(run);
            FERRY_TRY(ferry_view_read(from, &piece, lane->bounce->host, error));
            ferry_run_step(run, ferry_step_kind_of(from), "read", start, bytes);
        }
        FERRY_TRY(pack(lane, lane->bounce ? lane->bounce->host : data + done, bytes, span, error));
    }
    return ferry_run_finish(run, entry, error);
}
