/* Filling and emptying open slots, a piece at a time.
 *
 * A piece takes some microseconds, and a dozen threads that locked the stager for each would mostly
 * be in each other's way. So they claim pieces and finish them without it. A slot keeps its
 * contents until all of its pieces are finished. */
#ifndef FERRY_STAGE_PIECES_H
#define FERRY_STAGE_PIECES_H

#include "stage/slots.h"

typedef struct ferry_piece {
    ferry_stage_slot *slot;
    size_t at, bytes;
    int count; /* it may stand for several */
    /* What the stager must be told. */
    bool last, preempted;
    ferry_status status;
    ferry_error error;
} ferry_piece;

/* Cuts the slot's contents into pieces of `bytes`, which any thread may claim from now on. */
void ferry_pieces_offer(ferry_stage_slot *slot, size_t bytes);

/* Claims the slot's next piece, or `all` that are left. The slot may be in any state, or NULL. */
bool ferry_piece_claim(ferry_stager *stager, ferry_stage_slot *slot, bool all, ferry_piece *piece);

/* Call it without the lock. If it returns true, ferry_piece_report must follow. */
bool ferry_piece_carry(ferry_stager *stager, ferry_stage_worker *worker, ferry_piece *piece);

/* This one needs the lock, and may let go of it meanwhile. */
void ferry_piece_report(ferry_stager *stager, const ferry_piece *piece);

#endif
