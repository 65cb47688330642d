/* Fitting a task to its devices and budgets: routes, chunk shape, lanes and buffer sizes. It only
 * calculates, and allocates nothing. */
#ifndef FERRY_ENGINE_FIT_H
#define FERRY_ENGINE_FIT_H

#include "engine/task.h"
#include "stage/geometry.h"

#define FERRY_SMALL_RESULT 96 /* results up to this size need no buffer of their own */

/* How one operand reaches one device. */
typedef struct ferry_access {
    ferry_route route;
    uint64_t host_bytes, device_bytes; /* each lane's buffers for it; 0 if it is used in place */
} ferry_access;

/* One device's part in a job. */
typedef struct ferry_share {
    ferry_device *device;
    void *program;
    uint64_t limit; /* on its working memory */
    unsigned wish;  /* the threads that it should have in a team; 0 for an even part */
    bool timed;     /* the planner wants to know how long its kernel takes */
    bool fresh;     /* its program has never run */
    void *widen;    /* the packed route's program, if staged inputs are to take it */
    bool peer;      /* a copy's source is on another device that it reaches directly */
    bool early;     /* as in ferry_traffic */
    bool cold;      /* it has no pinned blocks yet */
    unsigned threads, lanes;
    uint64_t scratch_bytes;
    ferry_geometry geometry; /* on a device; with the very size of its slots */
    uint64_t inbox_bytes, bounce_bytes, spill_bytes; /* as in ferry_stager_setup */
    uint64_t lane_host_bytes, lane_device_bytes;
    ferry_access access[FERRY_MAX_OPERANDS];
} ferry_share;

/* What a fit must keep to, beyond the task and the request. */
typedef struct ferry_terms {
    uint64_t grain, stride; /* the least and most bytes for a chunk on the CPU; 0 for the usual */
    uint64_t done;          /* elements that earlier phases have claimed */
    bool frozen;            /* the chunk shape and the window stay as they are */
    bool guarded;           /* outputs wait in the window until their chunk is whole */
} ferry_terms;

typedef struct ferry_fit {
    ferry_terms terms;
    uint64_t count[FERRY_DIMS]; /* the largest chunk */
    uint64_t chunks;            /* roughly; FERRY_UNKNOWN for a pipe of unknown length */
    uint64_t input_item;        /* input bytes per element of the space */
    uint64_t result_bytes, state_bytes;
    bool whole; /* as in ferry_geometry */
    unsigned workers, lanes;
    unsigned helpers;    /* the workers that have no lane, and only stage */
    unsigned main_lanes; /* the rest are further queues of a device's first thread */
    unsigned window;     /* chunks between the oldest uncommitted one and the newest */
    size_t share_count;
    ferry_share share[FERRY_MAX_DEVICES];
} ferry_fit;

/* A share with nothing built for it, and no advice. */
static inline void ferry_share_init(ferry_share *share, const ferry_request *request,
                                    ferry_device *device)
{
    const uint64_t budget = request->options.device_memory;
    share->device = device;
    share->program = share->widen = NULL;
    share->limit = budget ? budget : device->facts.memory_total / 2;
    share->wish = 0;
    share->timed = share->fresh = share->peer = share->early = share->cold = false;
}

/* The bytes of an operand in the largest chunk, its halo included. */
uint64_t ferry_fit_bytes(const ferry_fit *fit, const ferry_task *task, unsigned operand);

/* Whether the window holds the operand's part of each chunk, packed. */
bool ferry_fit_holds(const ferry_fit *fit, const ferry_task *task, unsigned operand);

/* The caller fills in the terms, and each share down to `cold`. */
ferry_status ferry_fit_task(const ferry_request *request, const ferry_task *task, ferry_fit *fit,
                            ferry_error *error);

#endif
