/* Dividing a job's threads among its devices, as lanes and porters. */
#include "stream/fitting.h"

/* More staging threads than this fill no link, and their rings would only pin more memory. */
#define MOST_STAGERS 16
/* Enough for a device to upload, compute and download at once. */
#define QUEUES 4
/* One download runs and the next is queued. More would push the slots out of the cache. */
#define BRIDGE_THREADS 2

static unsigned routes_of(const ferry_task *task, const ferry_share *share)
{
    unsigned routes = 0;
    for (unsigned k = 0; k < task->operands; k++)
        routes |= share->access[k].route;
    return routes;
}

/* How many threads could share the copying of such chunks; 0 if each lane should do its own. */
static unsigned copiers(const ferry_fitting *f, unsigned threads)
{
    const ferry_fit *fit = f->fit;
    if (!f->portable || threads <= FERRY_PORTED_LANES ||
        ferry_volume(fit->count) * f->item < 4 * FERRY_PIECE_BYTES)
        return 0;
    for (unsigned k = 0; k < f->task->operands; k++)
        if (fit->share[0].access[k].route == FERRY_ROUTE_STAGED &&
            !ferry_view_contiguous(f->task->operand[k], fit->count))
            return 0;
    return (unsigned)ferry_min(ferry_min(threads, MOST_STAGERS),
                               f->total / (2 * FERRY_PIECE_BYTES));
}

/* Cores are left for a driver's own threads, and wherever the link is full without them. Packing
 * and a short upload need all, and reading a file nearly all. */
static unsigned spare_threads(const ferry_fitting *f, unsigned threads)
{
    const ferry_store *source = f->task->operand[0]->store;
    if (!f->relayed)
        return f->portable || f->slow_calls ? threads / 8 : 0;
    if (f->fit->share[0].widen || f->fit->uncached)
        return 0;
    if (source->memory || source->device)
        return threads / 8;
    return f->slow_calls ? threads / 16 : 0;
}

/* Lanes that only queue work need few threads. Staging and the CPU divide the rest. */
void ferry_fitting_staff(const ferry_fitting *f, unsigned threads)
{
    ferry_fit *fit = f->fit;
    const uint64_t fair = ferry_max(ferry_min(threads, fit->chunks) / fit->share_count, 1);
    uint64_t left = ferry_min(threads, fit->chunks);
    const unsigned spare = spare_threads(f, threads);
    const unsigned sharing = copiers(f, threads - spare);
    ferry_share *cpu = NULL;
    fit->lanes = fit->main_lanes = 0;
    for (size_t i = 0; i < fit->share_count; i++) {
        ferry_share *share = &fit->share[i];
        const unsigned routes = routes_of(f->task, share);
        const bool stages = routes & (FERRY_ROUTE_STAGED | FERRY_ROUTE_DRIVER);
        uint64_t useful = f->bridged ? BRIDGE_THREADS : f->task->ops ? QUEUES : 1;
        if (stages && !f->sequential && !f->bridged)
            useful = ferry_min(threads - spare, sharing ? FERRY_PORTED_LANES : MOST_STAGERS);
        if (routes == FERRY_ROUTE_HOST) {
            cpu = share;
            continue;
        }
        const bool advised = share->wish && fit->share_count > 1;
        const uint64_t part = advised ? ferry_clamp(share->wish * (uint64_t)threads / f->threads, 1,
                                                    ferry_max(left, 2) - 1)
                                      : fair;
        share->lanes = share->threads = (unsigned)ferry_min(part, useful);
        /* One thread keeps several queues busy, if it has nothing to copy. */
        if (advised && !stages && !(routes & FERRY_ROUTE_ZERO_COPY) && threads == f->threads &&
            threads > 1)
            share->lanes = (unsigned)ferry_clamp(fit->chunks / 16, share->threads, QUEUES);
        left -= ferry_min(left, share->threads);
        fit->main_lanes += share->threads;
        fit->lanes += share->lanes;
    }
    if (cpu) {
        cpu->lanes = cpu->threads = (unsigned)ferry_max(left, 1);
        fit->main_lanes += cpu->lanes;
        fit->lanes += cpu->lanes;
    }
    fit->porters = sharing > fit->main_lanes ? sharing - fit->main_lanes : 0;
    fit->workers = (unsigned)ferry_min(threads, fit->main_lanes) + fit->porters;
}
