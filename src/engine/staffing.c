/* Dividing a job's threads among its devices, as lanes and their helpers. */
#include "base/copying.h"
#include "engine/fitting.h"

static unsigned routes_of(const ferry_task *task, const ferry_share *share)
{
    unsigned routes = 0;
    for (unsigned k = 0; k < task->operands; k++)
        routes |= share->access[k].route;
    return routes;
}

static ferry_medium medium_of(const ferry_fitting *f, unsigned k, bool shaped)
{
    const ferry_view *view = f->task->operand[k];
    if (view->store->device && !f->task->ops)
        return FERRY_MEDIUM_DEVICE;
    const bool plain = view->store->memory && !ferry_fit_holds(f->fit, f->task, k) &&
                       (shaped ? ferry_view_contiguous(view, f->fit->count) : view->dense);
    return plain ? FERRY_MEDIUM_MEMORY : FERRY_MEDIUM_STORE;
}

ferry_geometry ferry_fitting_geometry(const ferry_fitting *f, const ferry_share *share,
                                      unsigned threads, uint64_t chunk_bytes)
{
    const ferry_task *task = f->task;
    const bool inbox = share->widen || task->scattered;
    ferry_traffic traffic = { .bytes = f->total,
                              .chunk_bytes = chunk_bytes,
                              .most_slot = inbox ? ferry_max(share->limit, 1) : 0,
                              .threads = threads,
                              .medium =
                                  f->sequential ? FERRY_MEDIUM_SEQUENTIAL : FERRY_MEDIUM_MEMORY,
                              .computes = task->ops != NULL,
                              .reduces = task->operands == task->inputs,
                              .by_driver = routes_of(task, share) & FERRY_ROUTE_DRIVER,
                              .alone = f->fit->share_count == 1,
                              .packs = share->widen != NULL,
                              .scatters = task->scattered > ferry_volume(f->space) / 2,
                              .faults = f->faults,
                              .slow_calls = share->device->facts.slow_calls,
                              .can_demote = ferry_can_demote() && !f->request->prefaults,
                              .early = share->early,
                              .cold = share->cold };
    for (unsigned k = 0; k < task->operands; k++) {
        if (share->access[k].route != FERRY_ROUTE_STAGED)
            continue;
        ++*(k < task->inputs ? &traffic.inputs : &traffic.outputs);
        traffic.coded = traffic.coded || ferry_store_to_reserve(task->operand[k]->store);
        if (traffic.medium == FERRY_MEDIUM_MEMORY)
            traffic.medium = medium_of(f, k, chunk_bytes > 0);
    }
    return ferry_stage_geometry(&traffic);
}

/* Lanes that only queue work need few threads. Staging and the CPU divide the rest. */
void ferry_fitting_staff(const ferry_fitting *f, unsigned threads)
{
    ferry_fit *fit = f->fit;
    const uint64_t fair = ferry_max(ferry_min(threads, fit->chunks) / fit->share_count, 1);
    uint64_t left = ferry_min(threads, fit->chunks);
    ferry_share *cpu = NULL;
    fit->lanes = fit->main_lanes = fit->helpers = 0;
    for (size_t i = 0; i < fit->share_count; i++) {
        ferry_share *share = &fit->share[i];
        const unsigned routes = routes_of(f->task, share);
        if (routes == FERRY_ROUTE_HOST) {
            cpu = share;
            continue;
        }
        const ferry_geometry *g = &share->geometry;
        share->geometry =
            ferry_fitting_geometry(f, share, threads, ferry_volume(fit->count) * f->item);
        const bool advised = share->wish && fit->share_count > 1;
        const uint64_t part = advised ? ferry_clamp(share->wish * (uint64_t)threads / f->threads, 1,
                                                    ferry_max(left, 2) - 1)
                                      : fair;
        share->lanes = share->threads = (unsigned)ferry_min(part, g->lanes);
        /* One thread keeps several queues busy, if it has nothing to copy. */
        const unsigned busy = FERRY_ROUTE_STAGED | FERRY_ROUTE_DRIVER | FERRY_ROUTE_ZERO_COPY;
        if (advised && !(routes & busy) && threads == f->threads && threads > 1)
            share->lanes = (unsigned)ferry_clamp(fit->chunks / 16, share->threads, g->lanes);
        left -= ferry_min(left, share->threads);
        fit->helpers += g->threads - g->lanes;
        fit->main_lanes += share->threads;
        fit->lanes += share->lanes;
    }
    if (cpu) {
        cpu->lanes = cpu->threads = (unsigned)ferry_max(left, 1);
        fit->main_lanes += cpu->lanes;
        fit->lanes += cpu->lanes;
    }
    fit->workers = (unsigned)ferry_min(threads, fit->main_lanes) + fit->helpers;
}
