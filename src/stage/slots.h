/* The inside of a stager: its slots, and the steps that take each round its cycle.
 *
 *     FREE -> OPEN (threads fill it) -> HELD (its upload is being queued) -> QUEUED
 *     FREE -> HELD (its download is being queued) -> QUEUED
 *     QUEUED -> HELD (a thread waits for it) -> OPEN (threads empty it, and may fill it too) or
 * FREE
 *
 * Slots need not keep their order, so a thread that is stopped in one holds up no other. */
#ifndef FERRY_STAGE_SLOTS_H
#define FERRY_STAGE_SLOTS_H

#include "stage/stager.h"

typedef enum ferry_slot_state {
    FERRY_SLOT_FREE,
    FERRY_SLOT_OPEN,
    FERRY_SLOT_HELD,
    FERRY_SLOT_QUEUED
} ferry_slot_state;

typedef struct ferry_stage_slot {
    ferry_slot_state state;
    char *host;         /* NULL until it is first needed */
    ferry_block *block; /* unless it shares that of a slot before it */
    ferry_outlet *outlet;
    uint64_t
        number; /* in the order of queueing, until that has passed and been delivered; else 0 */
    uint64_t ticket; /* in the order of opening */
    /* What it has brought down, and what it is to take up. Both are ranges of their moves. */
    ferry_filler landing;
    uint64_t out_first, in_first;
    size_t out_bytes, in_bytes;
    size_t taken, piece; /* bytes that have been handed out, and that are at once */
    unsigned users;      /* threads at work in it, and one more while it has room to hand out */
    /* When it is packed: the records and the bytes that have been booked, and their buffer. */
    size_t blocks, used;
    ferry_mem to;
} ferry_stage_slot;

/* A thread's own. */
typedef struct ferry_stage_worker {
    bool opens;   /* it may wait for slots */
    bool booking; /* it needs one to narrow data into */
    ferry_block *bounce, *spill;
    long preemptions;
} ferry_stage_worker;

struct ferry_stager {
    ferry_stager_setup setup;
    ferry_outlet outlets[FERRY_MOST_QUEUES];
    ferry_stage_worker owner;
    atomic_bool packed;

    /* What waiting threads watch. */
    _Alignas(64) atomic_uint_least64_t ticket; /* nonzero if a helper would find work */
    atomic_uint_least64_t changes;
    atomic_bool failed;

    _Alignas(64) pthread_mutex_t lock; /* guards the rest */
    ferry_move move;
    bool packs;    /* the move is narrowed */
    bool marking;  /* it has no bytes, and only wants a fence */
    uint64_t next; /* its first byte that has not been handed out */
    atomic_uint_least64_t done;
    uint64_t awaited;           /* slots up to this number are to be seen through */
    uint64_t queued, marked;    /* the latest number, and the latest that is a mark */
    uint64_t opened;            /* slots for uploads, ever */
    unsigned unqueued;          /* slots that hold part of the move */
    unsigned inside, waiters;   /* threads at work without the lock; those that wait for a slot */
    unsigned packers;           /* threads that are narrowing a piece of it */
    unsigned pinning;           /* threads that are pinning a block */
    bool unprovided;            /* no more can be had */
    ferry_device *pinned_by;    /* whose the first block is, once it is there */
    unsigned surplus, crowding; /* see pace.h */
    ferry_stage_slot *booking;  /* the one that narrowed data goes to */
    ferry_stage_slot slots[FERRY_MOST_SLOTS];
    ferry_error failure;
};

/* These need the lock, and may let go of it meanwhile. */

/* Takes one step if there is any that this worker may take. */
bool ferry_slots_step(ferry_stager *stager, ferry_stage_worker *worker);

/* One of the slot's users has finished. The last one sends it on its way. */
void ferry_slots_leave(ferry_stager *stager, ferry_stage_slot *slot);

/* Keeps the first failure. */
void ferry_slots_fail(ferry_stager *stager, const ferry_error *error);

/* Shows waiting threads the present state, and unlocks. */
void ferry_slots_unlock(ferry_stager *stager);

/* Lets go of the lock until something may have changed. */
void ferry_slots_pause(ferry_stager *stager, double *since);

/* In a packed slot, records grow down from this point and blocks grow up, so one upload takes both.
 */
size_t ferry_slots_middle(const ferry_stager *stager);

#endif
