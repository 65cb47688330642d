#include "stage/slots.h"

#include "base/copying.h"
#include "base/pool.h"
#include "stage/narrow.h"
#include "stage/pace.h"
#include "stage/packing.h"

static ferry_stage_slot *slots_end(ferry_stager *stager)
{
    return stager->slots + stager->setup.geometry.slots;
}

size_t ferry_slots_middle(const ferry_stager *stager)
{
    return stager->setup.geometry.slot_bytes / FERRY_RECORDS_PART;
}

void ferry_slots_fail(ferry_stager *stager, const ferry_error *error)
{
    if (!stager->failed)
        stager->failure = *error;
    stager->failed = true;
}

static size_t length_of(const ferry_stage_slot *slot)
{
    return ferry_max(slot->out_bytes, slot->in_bytes);
}

/* The oldest slot that has pieces left. */
static ferry_stage_slot *open_slot(ferry_stager *stager)
{
    ferry_stage_slot *oldest = NULL;
    for (ferry_stage_slot *slot = stager->slots; slot < slots_end(stager); slot++)
        if (slot->state == FERRY_SLOT_OPEN && slot->taken < length_of(slot) &&
            (!oldest || slot->ticket < oldest->ticket))
            oldest = slot;
    return oldest;
}

static bool wants_download(const ferry_stager *stager)
{
    return stager->marking || (!stager->move.up && stager->next < stager->move.bytes);
}

static bool wants_upload(const ferry_stager *stager)
{
    return stager->move.up && !stager->packs && stager->next < stager->move.bytes;
}

/* One that needs neither waiting nor pinning. A queue is in order, so a download may follow an
 * upload in the same slot at once: a chunk's output comes back in the slot that its input left by.
 */
static ferry_stage_slot *ready_slot(ferry_stager *stager)
{
    ferry_stage_slot *ready = NULL;
    for (ferry_stage_slot *slot = stager->slots; slot < slots_end(stager); slot++) {
        const bool usable = slot->host || stager->marking;
        if (usable && slot->state == FERRY_SLOT_QUEUED && wants_download(stager) &&
            slot->number == stager->queued && slot->number > stager->marked && !slot->out_bytes)
            return slot;
        if (usable && slot->state == FERRY_SLOT_FREE && !ready)
            ready = slot;
    }
    return ready;
}

/* One to pin if `fresh` ones will do, or else the one that was queued first, up to number `last`.
 */
static ferry_stage_slot *slot_to_wait_for(ferry_stager *stager, bool fresh, uint64_t last)
{
    /* Threads pin a slot each, side by side, unless a block depends on the one before it. */
    const bool in_turn = stager->setup.geometry.slots_per_block > 1 || stager->setup.source;
    const bool pins = fresh && !stager->unprovided && !(stager->pinning && in_turn);
    const bool waits = !stager->waiters || ferry_pace_is_crowded(stager);
    ferry_stage_slot *oldest = NULL;
    for (ferry_stage_slot *slot = stager->slots; slot < slots_end(stager); slot++) {
        if (pins && slot->state == FERRY_SLOT_FREE)
            return slot;
        if (waits && slot->state == FERRY_SLOT_QUEUED && slot->number <= last &&
            (!oldest || slot->number < oldest->number))
            oldest = slot;
    }
    return oldest;
}

/* The slot that a worker who may open one would turn to, if none has pieces left. */
static ferry_stage_slot *next_slot(ferry_stager *stager, bool booking)
{
    const bool wanted = booking || wants_upload(stager) || wants_download(stager);
    ferry_stage_slot *ready = wanted ? ready_slot(stager) : NULL;
    return ready ? ready : slot_to_wait_for(stager, wanted, wanted ? UINT64_MAX : stager->awaited);
}

void ferry_slots_unlock(ferry_stager *stager)
{
    ferry_helpers *helpers = stager->setup.helpers;
    if (helpers) {
        const ferry_stage_slot *open = open_slot(stager);
        const bool more = (stager->packs && stager->next < stager->move.bytes) ||
                          (helpers->open_slots && next_slot(stager, false));
        const uint64_t ticket = stager->failed ? 0 : open ? open->ticket : more;
        if (atomic_load_explicit(&stager->ticket, memory_order_relaxed) != ticket)
            stager->ticket = ticket;
    }
    pthread_mutex_unlock(&stager->lock);
    if (helpers)
        ferry_helpers_call(helpers);
}

void ferry_slots_pause(ferry_stager *stager, double *since)
{
    const uint64_t seen = stager->changes;
    ferry_slots_unlock(stager);
    for (unsigned turn = 0; turn < 16 && stager->changes == seen; turn++)
        ferry_pause(since);
    ferry_lock(&stager->lock);
}

static void step_out(ferry_stager *stager)
{
    stager->inside++;
    ferry_slots_unlock(stager);
}

static void step_in(ferry_stager *stager, ferry_status status, const ferry_error *error)
{
    ferry_lock(&stager->lock);
    stager->inside--;
    if (status != FERRY_OK)
        ferry_slots_fail(stager, error);
}

static void set_state(ferry_stager *stager, ferry_stage_slot *slot, ferry_slot_state state)
{
    slot->state = state;
    stager->changes++;
}

static ferry_status queue_contents(ferry_stager *stager, const ferry_stage_slot *slot,
                                   ferry_error *error)
{
    if (slot->blocks) {
        const size_t middle = ferry_slots_middle(stager);
        const ferry_packed_slot packed = {
            .host = slot->host,
            .to = slot->to,
            .records = middle - slot->blocks * sizeof(ferry_narrow_record),
            .blocks = slot->blocks,
            .end = middle + slot->used,
        };
        return ferry_packing_widen(slot->outlet, stager->setup.widen, packed, error);
    }
    if (!length_of(slot))
        return FERRY_OK;
    return ferry_places_queue(slot->outlet, stager->move.places,
                              slot->in_bytes ? slot->in_first : slot->out_first, length_of(slot),
                              slot->host, slot->in_bytes > 0, error);
}

static ferry_fence *fence_of(const ferry_stager *stager, const ferry_stage_slot *slot)
{
    return &slot->outlet->channel->fences[slot - stager->slots];
}

/* Queues the slot's transfer, and a fence behind it. */
static void submit(ferry_stager *stager, ferry_stage_slot *slot)
{
    const ferry_device *device = stager->setup.device;
    ferry_error error;
    slot->state = FERRY_SLOT_HELD;
    slot->number = ++stager->queued;
    slot->outlet = &stager->outlets[slot->number % stager->setup.geometry.queues];
    step_out(stager);
    ferry_status status = queue_contents(stager, slot, &error);
    const bool behind = device->ops->fence_behind && (slot->blocks || length_of(slot));
    if (status == FERRY_OK)
        status = (behind ? device->ops->fence_behind : device->ops->fence_record)(
            device->self, slot->outlet->channel->queue, fence_of(stager, slot), &error);
    step_in(stager, status, &error);
    stager->done += slot->in_bytes;
    stager->unqueued--;
    slot->in_bytes = slot->blocks = slot->used = 0;
    set_state(stager, slot, FERRY_SLOT_QUEUED);
}

void ferry_slots_leave(ferry_stager *stager, ferry_stage_slot *slot)
{
    if (--slot->users || stager->failed)
        return;
    stager->done += stager->move.up ? 0 : slot->out_bytes;
    slot->number = slot->out_bytes = 0;
    if (slot->in_bytes || slot->blocks)
        submit(stager, slot);
    else
        set_state(stager, slot, FERRY_SLOT_FREE);
}

/* Emptying a piece brings it into this core's cache, where filling it is cheap. */
static ferry_status carry(ferry_stager *stager, const ferry_stage_slot *slot, size_t at,
                          size_t most, ferry_error *error)
{
    ferry_account *account = stager->setup.account;
    if (at < slot->out_bytes)
        FERRY_TRY(ferry_deliver(account, &slot->landing, slot->out_first + at,
                                ferry_min(slot->out_bytes - at, most), slot->host + at, error));
    if (at >= slot->in_bytes)
        return FERRY_OK;
    return ferry_fill(account, &stager->move.host, slot->in_first + at,
                      ferry_min(slot->in_bytes - at, most), slot->host + at, "stage", error);
}

static void take_piece(ferry_stager *stager, ferry_stage_worker *worker, ferry_stage_slot *slot)
{
    const size_t at = slot->taken, left = length_of(slot) - at;
    const size_t bytes = ferry_pace_is_crowded(stager) ? left : ferry_min(slot->piece, left);
    const bool watched = stager->setup.geometry.adapts;
    ferry_error error;
    slot->taken += bytes;
    slot->users += bytes < left;
    step_out(stager);
    const double start = watched ? ferry_now() : 0;
    const ferry_status status = carry(stager, slot, at, bytes, &error);
    if (stager->setup.geometry.demotes)
        ferry_demote(slot->host + at, bytes);
    const bool preempted = watched && ferry_pace_was_preempted(worker, start, bytes);
    step_in(stager, status, &error);
    if (preempted)
        ferry_pace_preempted(stager);
    ferry_slots_leave(stager, slot);
}

/* Hands out the move's next bytes, as many as a slot takes. Nothing overlaps the filling of the
 * first slot, so a ramp sends a quarter of one, another, and then a half. */
static size_t next_range(ferry_stager *stager, uint64_t *first)
{
    const ferry_geometry *g = &stager->setup.geometry;
    const size_t unit = ferry_filler_unit(&stager->move.host);
    const size_t table = stager->setup.scatter ? g->slot_bytes / FERRY_SCATTER_PART : 0;
    size_t most = g->slot_bytes - table;
    if (g->ramps && stager->opened < 3 && g->slot_bytes >= 4 * g->piece_bytes)
        most = g->slot_bytes / (stager->opened++ < 2 ? 4 : 2);
    most = ferry_min(most / unit * unit, stager->move.bytes - stager->next);
    *first = stager->next;
    if (table)
        most = ferry_places_reach(stager->move.places, *first, most, table);
    stager->next += most;
    stager->unqueued++;
    return most;
}

static void open_for_pieces(ferry_stager *stager, ferry_stage_slot *slot)
{
    ferry_helpers *helpers = stager->setup.helpers;
    const size_t unit = ferry_filler_unit(slot->in_bytes ? &stager->move.host : &slot->landing);
    slot->piece = helpers || (slot->in_bytes && slot->out_bytes)
                      ? ferry_max(stager->setup.geometry.piece_bytes / unit, 1) * unit
                      : length_of(slot);
    slot->ticket = helpers ? ++helpers->tickets : 1;
    slot->taken = 0;
    slot->users = 1;
    set_state(stager, slot, FERRY_SLOT_OPEN);
}

/* Gives a slot that the device has finished with its next use. */
static void assign(ferry_stager *stager, const ferry_stage_worker *worker, ferry_stage_slot *slot)
{
    const bool refills = !slot->out_bytes || (slot->landing.data && stager->move.host.data);
    if (wants_upload(stager) && slot->host && refills)
        slot->in_bytes = next_range(stager, &slot->in_first);
    if (length_of(slot)) {
        open_for_pieces(stager, slot);
    } else if (stager->marking) {
        stager->marking = false;
        stager->unqueued++;
        submit(stager, slot);
    } else if (wants_download(stager) && slot->host) {
        slot->landing = stager->move.host;
        slot->out_bytes = next_range(stager, &slot->out_first);
        submit(stager, slot);
    } else if (worker->booking && !stager->booking && slot->host) {
        stager->booking = slot;
        slot->users = 1;
        set_state(stager, slot, FERRY_SLOT_OPEN);
    } else {
        set_state(stager, slot, FERRY_SLOT_FREE);
    }
}

/* Between two devices, the memory comes from the one whose blocks the other can pin as well. */
static ferry_status pin(const ferry_stager *stager, bool first, ferry_block **block,
                        ferry_error *error)
{
    const ferry_stager_setup *setup = &stager->setup;
    const uint64_t bytes = setup->geometry.slot_bytes * setup->geometry.slots_per_block;
    ferry_device *owner = setup->device, *guest = setup->source;
    if (guest &&
        (first ? !ferry_blocks_can_share(owner, guest, bytes) : stager->pinned_by == guest)) {
        owner = guest;
        guest = setup->device;
    }
    const ferry_status status =
        ferry_account_take(setup->account, owner, FERRY_BLOCK_HOST, bytes, block, error);
    if (status == FERRY_OK && guest)
        (void)ferry_block_share(*block, guest);
    if (status != FERRY_E_MEMORY)
        return status;
    setup->account->warn(setup->account, error,
                         first ? "the job staged through unpinned memory"
                               : "the job ran with fewer staging slots");
    return first ? ferry_account_take(setup->account, setup->account->cpu, FERRY_BLOCK_HOST, bytes,
                                      block, error)
                 : FERRY_OK;
}

/* A block goes to this slot and to the next that have none. Those that are left without serve only
 * marks. */
static void provide(ferry_stager *stager, ferry_stage_slot *slot)
{
    const ferry_geometry *g = &stager->setup.geometry;
    const bool first = !stager->pinning && !stager->pinned_by;
    ferry_block *block = NULL;
    ferry_error error;
    slot->state = FERRY_SLOT_HELD;
    stager->pinning++;
    step_out(stager);
    const ferry_status status = pin(stager, first, &block, &error);
    step_in(stager, status, &error);
    stager->pinning--;
    set_state(stager, slot, FERRY_SLOT_FREE);
    stager->unprovided = stager->unprovided || !block;
    if (!block)
        return;
    if (first)
        stager->pinned_by = block->device;
    slot->block = block;
    slot->host = block->host;
    unsigned given = 1;
    for (ferry_stage_slot *other = stager->slots; other < slots_end(stager); other++)
        if (!other->host && given < g->slots_per_block)
            other->host = block->host + given++ * g->slot_bytes;
}

static void wait_for(ferry_stager *stager, ferry_stage_slot *slot)
{
    const ferry_device *device = stager->setup.device;
    ferry_error error;
    slot->state = FERRY_SLOT_HELD;
    step_out(stager);
    ferry_fence fence = *fence_of(stager, slot);
    const bool early =
        stager->setup.geometry.adapts && !device->ops->fence_passed(device->self, fence);
    const ferry_status status = device->ops->fence_wait(device->self, fence, &error);
    step_in(stager, status, &error);
    slot->number = slot->out_bytes ? slot->number : 0;
    if (stager->next < stager->move.bytes)
        ferry_pace_slot(stager, early);
}

bool ferry_slots_step(ferry_stager *stager, ferry_stage_worker *worker)
{
    if (stager->failed)
        return false;
    /* A download into a free slot comes first, since the link may be waiting for it. */
    ferry_stage_slot *slot = worker->opens && wants_download(stager) ? ready_slot(stager) : NULL;
    ferry_stage_slot *open = slot ? NULL : open_slot(stager);
    if (open) {
        take_piece(stager, worker, open);
        return true;
    }
    if (!slot && (worker->opens || worker->booking))
        slot = next_slot(stager, worker->booking);
    if (!slot)
        return false;
    const bool wanted = worker->booking || wants_upload(stager) || wants_download(stager);
    if (!wanted || slot != ready_slot(stager)) {
        if (slot->state == FERRY_SLOT_FREE) {
            provide(stager, slot);
            return true;
        }
        stager->waiters++;
        wait_for(stager, slot);
        stager->waiters--;
        if (stager->failed)
            return true;
    }
    assign(stager, worker, slot);
    /* The threads that share a crowded host each keep to the slot that they have opened. */
    if (slot->state == FERRY_SLOT_OPEN && slot->taken < length_of(slot))
        take_piece(stager, worker, slot);
    return true;
}
