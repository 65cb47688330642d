#include "stage/geometry.h"

#include <math.h>

#include "base/system.h"

/* With helpers: enough for a slot to be at each stage of its way, with one to spare. */
#define HELPED_LANES 6
#define HELPED_PIECE (256 * FERRY_KIB)
/* Enough for a device to upload, compute and download at once. */
#define OVERLAPPING_LANES 4
/* One download runs and the next is queued. More would push the slots out of the cache. */
#define BRIDGE_THREADS 2
/* So little would still be in the cores' own caches, which a device reads and writes at half of
 * the rate of memory. More has moved on to the last level by its turn. */
#define SHORT_COPY (64 * FERRY_MIB)
#define LEAST_DEMOTING 8
/* From here on, large slots gain more than it takes to pin them. */
#define WORTH_PINNING (8 * FERRY_GIB)

static bool is_short_upload(const ferry_traffic *t)
{
    return t->inputs && t->medium == FERRY_MEDIUM_MEMORY && t->bytes >= FERRY_MIB &&
           t->bytes <= SHORT_COPY;
}

/* With fewer threads, the link would wait for them even at half of its rate, as it does for page
 * faults. An upload of plain memory is as well off written past the cache. */
static bool gains_by_demoting(const ferry_traffic *t)
{
    return t->can_demote && t->threads >= LEAST_DEMOTING && !t->packs && !t->coded && !t->faults &&
           t->medium != FERRY_MEDIUM_DEVICE && (t->outputs || t->medium == FERRY_MEDIUM_STORE);
}

static uint64_t copy_piece(const ferry_traffic *t)
{
    if (t->chunk_bytes)
        return ferry_min(t->chunk_bytes, FERRY_LARGE_SLOT);
    if (t->medium == FERRY_MEDIUM_DEVICE) /* a thread waits for a slot's download, and queues it */
        return ferry_clamp(ferry_pow2_floor(t->bytes / 16), 512 * FERRY_KIB, FERRY_LARGE_SLOT / 2);
    if (t->faults) /* two threads in one would both have the system clear it */
        return FERRY_HUGE_PAGE;
    if (t->bytes >= FERRY_LONG_COPY)
        return (t->packs ? 1024 : 512) * FERRY_KIB;
    return ferry_clamp(ferry_pow2_floor(t->bytes / 128), 128 * FERRY_KIB, 256 * FERRY_KIB);
}

/* Nothing overlaps the first slot or the last, so a short copy takes smaller ones. */
static uint64_t copy_slot(const ferry_traffic *t, uint64_t piece)
{
    if (t->medium == FERRY_MEDIUM_DEVICE)
        return piece;
    uint64_t most = FERRY_LARGE_SLOT / (t->bytes < FERRY_LONG_COPY && !t->faults ? 2 : 1);
    if (t->most_slot)
        most = ferry_min(most, ferry_pow2_floor(t->most_slot));
    const uint64_t wanted = ferry_min(ferry_pow2_ceil(t->bytes / 4), most);
    return piece * ferry_clamp(wanted / piece, 1, piece < 128 * FERRY_KIB ? 16 : 32);
}

/* Cores are left for a driver's own threads. Packing, a codec and a short upload need all, and
 * another filler nearly all. */
static unsigned copy_threads(const ferry_traffic *t)
{
    if (t->medium == FERRY_MEDIUM_DEVICE)
        return (unsigned)ferry_min(t->threads, BRIDGE_THREADS);
    unsigned spare = t->slow_calls ? t->threads / 16 : 0;
    if (t->medium == FERRY_MEDIUM_MEMORY || t->outputs)
        spare = t->threads / 8;
    if (t->packs || t->coded || t->faults || is_short_upload(t))
        spare = 0;
    return (unsigned)ferry_min(t->threads - spare, FERRY_MOST_STAGING_THREADS);
}

/* All threads share a few large slots. Against small ones for each thread, that makes a quarter of
 * the driver calls, each of which leaves the link idle for some microseconds. */
static ferry_geometry for_copy(const ferry_traffic *t)
{
    ferry_geometry g = { .whole = true,
                         .piece_bytes = copy_piece(t),
                         .lanes = 1,
                         .slots = t->packs ? 4 : FERRY_MOST_SLOTS,
                         .slots_per_block = 1,
                         .queues = 1,
                         .uncached = is_short_upload(t),
                         .demotes = t->bytes <= SHORT_COPY && gains_by_demoting(t),
                         .ramps = t->inputs && t->medium != FERRY_MEDIUM_DEVICE,
                         .adapts = t->bytes >= FERRY_LONG_COPY &&
                                   t->medium != FERRY_MEDIUM_DEVICE && !t->coded };
    g.slot_bytes = copy_slot(t, g.piece_bytes);
    g.threads = (unsigned)ferry_clamp(ferry_ceil_div(t->bytes, g.piece_bytes), 1, copy_threads(t));
    /* A few threads cannot keep up with a download, which would only wait and leave the cache. */
    if (t->outputs && g.threads <= 4)
        g.slots = 2;
    /* A driver that must allocate what it pins takes 25 times as long over it as a copy, so a
     * program's first ones make do with one block. That is too small to leave the cores' caches,
     * and to give each thread a huge page. */
    const bool sparing = t->cold ? t->bytes < WORTH_PINNING : t->early && !t->faults;
    if (sparing && t->slow_calls && t->medium != FERRY_MEDIUM_DEVICE &&
        g.slot_bytes * g.slots > FERRY_LARGE_SLOT && g.slot_bytes > FERRY_LARGE_SLOT / 4) {
        g.slots = g.slots_per_block = 4;
        g.uncached = t->inputs;
        g.demotes = gains_by_demoting(t);
        g.slot_bytes = FERRY_LARGE_SLOT / 4;
        g.piece_bytes = ferry_min(g.piece_bytes, g.slot_bytes / 16);
    }
    /* Any driver takes 0.75 ms to pin a large slot, which a first copy must be long to win back. */
    if (t->cold && !t->slow_calls && t->bytes >= FERRY_LONG_COPY && t->bytes <= FERRY_GIB)
        g.slots = (unsigned)ferry_min(g.slots, 3);
    g.chunk_bytes = g.piece_bytes;
    g.slots = (unsigned)ferry_min(g.slots, ferry_ceil_div(t->bytes, g.slot_bytes) + 2U * g.ramps);
    /* One slot's kernel runs while the next slot crosses. Without kernels, two queues would only
     * get in each other's way. */
    if (t->scatters && g.slots > 1 && (!t->most_slot || t->most_slot >= 2 * g.slot_bytes))
        g.queues = 2;
    return g;
}

static bool can_be_helped(const ferry_traffic *t)
{
    return t->computes && t->alone && t->medium == FERRY_MEDIUM_MEMORY && !t->packs &&
           t->inputs + t->outputs;
}

/* Chunks take their turns in the driver, and nothing overlaps the first one's staging. This size
 * balances the two. A launch takes several slots' worth, unless as much must come back down. */
static uint64_t lane_chunk(const ferry_traffic *t, uint64_t slot)
{
    if (t->medium == FERRY_MEDIUM_SEQUENTIAL)
        return FERRY_MIB;
    const uint64_t balanced =
        (uint64_t)sqrt((double)t->bytes * (double)FERRY_SMALL_CHUNK * (t->reduces ? 4 : 1));
    if (can_be_helped(t) && t->threads > HELPED_LANES)
        return ferry_clamp(balanced, 2 * FERRY_SMALL_CHUNK, FERRY_LARGE_SLOT);
    return ferry_clamp(ferry_max(t->bytes / (t->threads * UINT64_C(2)), balanced),
                       2 * FERRY_SMALL_CHUNK, t->reduces ? FERRY_LARGE_SLOT : slot);
}

/* Each lane has a queue, so that one's transfers overlap another's kernel. With many threads, a few
 * lanes have one large slot each, and the other threads help them. */
static ferry_geometry for_lanes(const ferry_traffic *t)
{
    const unsigned spare = can_be_helped(t) || t->slow_calls ? t->threads / 8 : 0;
    const unsigned threads = (unsigned)ferry_min(t->threads - spare, FERRY_MOST_STAGING_THREADS);
    const unsigned steps = t->inputs + t->outputs - (t->inputs && t->outputs);
    ferry_geometry g = { .slot_bytes = FERRY_SMALL_SLOT * (t->slow_calls ? 2 : 1),
                         .piece_bytes = HELPED_PIECE,
                         .slots = steps > 1 && t->outputs ? 3 : 2,
                         .slots_per_block = 1,
                         .queues = 1,
                         .uncached = can_be_helped(t) && is_short_upload(t) };
    g.chunk_bytes = t->chunk_bytes ? t->chunk_bytes : lane_chunk(t, g.slot_bytes);
    g.lanes = g.threads = threads;
    if (!(t->inputs + t->outputs + t->by_driver) || t->medium == FERRY_MEDIUM_SEQUENTIAL)
        g.lanes = g.threads = t->computes ? OVERLAPPING_LANES : 1;
    if (!can_be_helped(t) || threads <= HELPED_LANES || g.chunk_bytes < 4 * HELPED_PIECE)
        return g;
    g.lanes = (unsigned)ferry_clamp(ferry_ceil_div(t->bytes, g.chunk_bytes), 1, HELPED_LANES);
    g.threads = (unsigned)ferry_clamp(t->bytes / (2 * HELPED_PIECE), g.lanes, threads);
    if (g.threads > g.lanes) { /* the other lanes overlap this one's chunk, which may have a halo */
        g.slots = (unsigned)ferry_clamp(steps, 1, FERRY_MOST_SLOTS);
        g.slot_bytes = 2 * FERRY_LARGE_SLOT;
    }
    return g;
}

ferry_geometry ferry_stage_geometry(const ferry_traffic *traffic)
{
    const bool whole = !traffic->computes && traffic->inputs + traffic->outputs &&
                       traffic->medium != FERRY_MEDIUM_SEQUENTIAL;
    return whole ? for_copy(traffic) : for_lanes(traffic);
}
