/* How many slots, lanes and threads staging takes, and how large its chunks and pieces are. This is
 * one pure function, which the engine runs by and the planner predicts by. Its figures come from
 * sweeps on real GPUs; docs/architecture.md gives the reasons. */
#ifndef FERRY_STAGE_GEOMETRY_H
#define FERRY_STAGE_GEOMETRY_H

#include <stdbool.h>

#include "base/arith.h"

/* More than this fill no link, and their slots would only pin more memory. */
#define FERRY_MOST_STAGING_THREADS 16
#define FERRY_MOST_SLOTS 6
#define FERRY_MOST_QUEUES 2
#define FERRY_SMALL_SLOT (2 * FERRY_MIB) /* for one thread */
#define FERRY_LARGE_SLOT (8 * FERRY_MIB) /* for many */
/* Below this, a chunk's fixed costs show, and a second thread does not pay for its waking. */
#define FERRY_SMALL_CHUNK (256 * FERRY_KIB)
/* From here on, the start and end of a copy no longer show, and it takes large pieces and slots. */
#define FERRY_LONG_COPY (256 * FERRY_MIB)
/* A driver with slow calls takes 25 ms to pin a copy's other slots. Copies make do with their first
 * block until they have saved several times as much. */
#define FERRY_EARLY_BYTES (2 * FERRY_GIB)

/* Where the host's side of staged data is. */
typedef enum ferry_medium {
    FERRY_MEDIUM_MEMORY,     /* a plain run of it */
    FERRY_MEDIUM_STORE,      /* a file, or anything else that a filler reads in any order */
    FERRY_MEDIUM_SEQUENTIAL, /* a pipe or a decoder */
    FERRY_MEDIUM_DEVICE      /* another device */
} ferry_medium;

/* The staging of one job on one device. */
typedef struct ferry_traffic {
    uint64_t bytes;       /* of input or output, whichever is more; UINT64_MAX if unknown */
    uint64_t chunk_bytes; /* likewise; 0 to have it chosen */
    uint64_t most_slot;   /* if the device needs a slot's worth of memory too; else 0 */
    unsigned threads;
    unsigned inputs, outputs; /* the operands that are staged */
    ferry_medium medium;
    bool computes;   /* a kernel runs on each chunk; otherwise it is a copy */
    bool reduces;    /* and it has no outputs */
    bool by_driver;  /* the driver's own copy takes as many threads as staging would */
    bool alone;      /* no other processor has a part in the job */
    bool packs;      /* inputs are narrowed */
    bool coded;      /* a filler runs a codec, which takes far longer than the link */
    bool scatters;   /* a kernel puts most slots' contents in their places */
    bool faults;     /* a copy lands in huge pages that have not been touched */
    bool slow_calls; /* as in ferry_facts */
    bool can_demote; /* the processor can, and the copy does not wait for ferry_prefault_beside */
    bool early;      /* it is among the device's first FERRY_EARLY_BYTES of copies */
    bool cold;       /* nothing has been pinned yet */
} ferry_traffic;

typedef struct ferry_geometry {
    uint64_t chunk_bytes; /* what a lane takes at once */
    uint64_t slot_bytes;  /* at most: no slot is larger than what it is to carry */
    uint64_t piece_bytes; /* what a thread fills or empties at once */
    unsigned lanes;       /* each has a stager */
    unsigned threads;     /* those of the lanes, and their helpers */
    unsigned slots, slots_per_block, queues; /* of each stager */
    bool whole;    /* it is a copy that one lane takes all at once; `chunk_bytes` is then a piece */
    bool uncached; /* slots are filled past the cache */
    bool demotes;  /* each piece of a slot goes to the shared cache once a thread is done with it */
    bool ramps;    /* the first slots go before they are full */
    bool adapts;   /* it lasts long enough to find out how many threads fill the link */
} ferry_geometry;

ferry_geometry ferry_stage_geometry(const ferry_traffic *traffic);

#endif
