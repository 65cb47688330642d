/* Copying between a slot and the caller's memory.
 *
 * A job with many threads and one device does best with a few large slots: the driver gets few
 * calls, and the slots stay in the last-level cache. So only a few threads have lanes. The others
 * are porters, and all of them share each lane's copy a piece at a time, the oldest copy first. */
#include <string.h>

#include "base/copying.h"
#include "stream/run.h"

/* A download larger than this would only push itself out of the cache. */
#define BEYOND_CACHE (8 * FERRY_MIB)

void ferry_run_deliver(const ferry_run *run, const ferry_view *view, char *to, const char *from,
                       size_t bytes)
{
    if (view && !view->store->sequential && !run->fit.terms.guarded &&
        ferry_volume(run->space) * view->item > BEYOND_CACHE)
        ferry_copy_uncached(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void ferry_run_stage(const ferry_run *run, char *slot, const char *from, size_t bytes)
{
    (run->fit.uncached ? ferry_copy_uncached : ferry_copy_cached)(slot, from, bytes);
}

static size_t length_of(const ferry_haul *haul)
{
    return ferry_max(haul->out_bytes, haul->in_bytes);
}

/* Emptying a piece brings it into this core's cache, where filling it is cheap. */
static void carry(ferry_run *run, const ferry_haul *haul, size_t at, size_t most)
{
    const size_t out = ferry_min(haul->out_bytes - ferry_min(at, haul->out_bytes), most);
    const size_t in = ferry_min(haul->in_bytes - ferry_min(at, haul->in_bytes), most);
    if (out) {
        const double start = ferry_run_now(run);
        ferry_run_deliver(run, haul->view, haul->out + at, haul->slot + at, out);
        if (haul->view)
            ferry_run_step(run, FERRY_STEP_COPY, "deliver", start, out);
    }
    if (in) {
        const double start = ferry_run_now(run);
        ferry_run_stage(run, haul->slot + at, haul->in + at, in);
        ferry_run_step(run, FERRY_STEP_COPY, "stage", start, in);
    }
}

/* False if nothing is waiting. */
static bool carry_a_piece(ferry_run *run)
{
    ferry_hauls *hauls = &run->hauls;
    if (!hauls->oldest)
        return false;
    ferry_lock(&hauls->lock);
    ferry_haul *haul = hauls->oldest;
    const size_t at = haul ? haul->taken : 0;
    if (haul) {
        haul->taken = at + FERRY_PIECE_BYTES;
        hauls->oldest = at + FERRY_PIECE_BYTES < length_of(haul) ? haul : haul->next;
    }
    pthread_mutex_unlock(&hauls->lock);
    if (!haul)
        return false;
    carry(run, haul, at, FERRY_PIECE_BYTES);
    haul->done += FERRY_PIECE_BYTES;
    return true;
}

void ferry_run_haul(ferry_run *run, ferry_haul *haul)
{
    const size_t length = length_of(haul);
    if (!run->fit.porters || length <= FERRY_PIECE_BYTES) {
        const size_t most = haul->out_bytes && haul->in_bytes ? FERRY_PIECE_BYTES : length;
        for (size_t at = 0; at < length; at += most)
            carry(run, haul, at, most);
        return;
    }
    ferry_hauls *hauls = &run->hauls;
    ferry_lock(&hauls->lock);
    if (hauls->oldest)
        hauls->newest->next = haul;
    else
        hauls->oldest = haul;
    hauls->newest = haul;
    pthread_mutex_unlock(&hauls->lock);
    /* Its last pieces are nearly done, and the device should not wait for another haul's. */
    while (haul->taken < length)
        carry_a_piece(run);
    for (double since = 0; haul->done < length;)
        ferry_pause(&since);
}

void ferry_run_port(ferry_run *run)
{
    for (double since = 0; run->hauls.lanes;) {
        if (carry_a_piece(run))
            since = 0;
        else
            ferry_pause(&since);
    }
}
