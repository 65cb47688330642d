/* What fit.c, staffing.c and sizing.c share while they work. */
#ifndef FERRY_STREAM_FITTING_H
#define FERRY_STREAM_FITTING_H

#include "device/resident.h"
#include "stream/fit.h"

/* Beside porters: enough for a slot to be at each stage of its way, with one to spare. */
#define FERRY_PORTED_LANES 6

/* From here on, the start and end of a copy no longer show, and it takes large pieces and slots. */
#define FERRY_LONG_COPY (256 * FERRY_MIB)

typedef struct ferry_fitting {
    const ferry_request *request;
    const ferry_task *task;
    const uint64_t *space;
    ferry_fit *fit;
    uint64_t item;    /* bytes per element on the busier side, input or output */
    uint64_t total;   /* the same for what is left of the space, or FERRY_UNKNOWN */
    unsigned threads; /* before any are given up */
    unsigned routes;  /* of all shares */
    uint64_t slot;    /* the largest for a lane */
    bool portable;    /* porters could do all of its staging */
    bool sequential, relayed, bridged, slow_calls, writes_file;
    uint64_t host_bytes; /* what the present shape needs */
} ferry_fitting;

static inline bool ferry_in_one_allocation(const ferry_view *view)
{
    return view->dense && ((const ferry_resident *)view->store)->segment_count == 1;
}

/* Sets the lanes, porters and workers for the present chunk shape. */
void ferry_fitting_staff(const ferry_fitting *f, unsigned threads);

/* Sizes every buffer for the present chunk shape and lanes. `frugal` gives up all overlap. */
void ferry_fitting_size(ferry_fitting *f, uint64_t elements, bool frugal);

/* FERRY_E_BUDGET if those sizes break a budget or a limit. `error` may be NULL. */
ferry_status ferry_fitting_check(const ferry_fitting *f, ferry_error *error);

#endif
