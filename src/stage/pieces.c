#include "stage/pieces.h"

#include "stage/pace.h"

static int count_of(const ferry_stage_slot *slot)
{
    return (int)ferry_ceil_div(ferry_slot_length(slot), slot->piece);
}

void ferry_pieces_offer(ferry_stage_slot *slot, size_t bytes)
{
    slot->piece = bytes;
    slot->unfinished = count_of(slot);
    slot->unclaimed = count_of(slot);
}

/* The owner of a stager that has failed waits until nobody is inside, so that comes first. */
bool ferry_piece_claim(ferry_stager *stager, ferry_stage_slot *slot, bool all, ferry_piece *piece)
{
    if (!slot)
        return false;
    stager->inside++;
    const int left = stager->failed ? 0
                     : all          ? atomic_exchange(&slot->unclaimed, 0)
                                    : slot->unclaimed--;
    if (left <= 0) {
        stager->inside--;
        return false;
    }
    piece->slot = slot;
    piece->count = all ? left : 1;
    piece->at = (size_t)(count_of(slot) - left) * slot->piece;
    piece->bytes =
        ferry_min((size_t)piece->count * slot->piece, ferry_slot_length(slot) - piece->at);
    return true;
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

/* A piece that fails stays unfinished, so that no other thread sends its slot on. */
bool ferry_piece_carry(ferry_stager *stager, ferry_stage_worker *worker, ferry_piece *piece)
{
    const bool watched = stager->setup.geometry.adapts;
    const double start = watched ? ferry_now() : 0;
    piece->status = carry(stager, piece->slot, piece->at, piece->bytes, &piece->error);
    piece->preempted = watched && ferry_pace_was_preempted(worker, start, piece->bytes);
    piece->last = piece->status == FERRY_OK &&
                  atomic_fetch_sub(&piece->slot->unfinished, piece->count) == piece->count;
    if (piece->last || piece->preempted || piece->status != FERRY_OK)
        return true;
    stager->inside--;
    return false;
}

void ferry_piece_report(ferry_stager *stager, const ferry_piece *piece)
{
    stager->inside--;
    if (piece->status != FERRY_OK)
        ferry_slots_fail(stager, &piece->error);
    if (piece->preempted)
        ferry_pace_preempted(stager);
    if (piece->last)
        ferry_slots_leave(stager, piece->slot);
}
