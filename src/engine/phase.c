#include "engine/phase.h"

#include <stdlib.h>

#include "device/peer.h"
#include "engine/claim.h"
#include "engine/lane.h"
#include "engine/window.h"
#include "stage/packing.h"

typedef struct workers {
    ferry_run *run;
    pthread_t leader; /* the job's own thread, which may serve any lane */
    ferry_lane *lanes;
    ferry_entry *first;   /* claimed ahead for the first lane, or NULL */
    atomic_uint serving;  /* threads with lanes that have not ended */
    ferry_lane lone_lane; /* so that a job of one chunk runs without the allocator */
    ferry_helpers helpers;
} workers;

static bool reaches_directly(ferry_run *run, ferry_device *device)
{
    const ferry_view *source = run->task->operand[0];
    ferry_device *from = source->store->device;
    if (!from || from == device || !device->ops || !source->dense ||
        run->request->options.route & (FERRY_ROUTE_STAGED | FERRY_ROUTE_PACKED))
        return false;
    ferry_error why;
    const ferry_status status = ferry_peer_ready(device, from, &why);
    if (status != FERRY_OK && status != FERRY_E_UNSUPPORTED)
        ferry_run_warn(run, &why, "the copy went through the host");
    return status == FERRY_OK;
}

/* It also counts the copy. */
static bool is_early(ferry_device *device, const ferry_view *source)
{
    const uint64_t bytes = ferry_space_bytes(source->space, source->item);
    return bytes != FERRY_UNKNOWN &&
           atomic_fetch_add(&device->copied, bytes) + bytes <= FERRY_EARLY_BYTES;
}

ferry_status ferry_phase_enlist(ferry_run *run, ferry_device *device, ferry_error *error)
{
    ferry_task *task = run->task;
    ferry_share *share = &run->fit.share[run->fit.share_count];
    ferry_share_init(share, run->request, device);
    FERRY_TRY(ferry_device_open(device, error));
    share->peer = !task->ops && reaches_directly(run, device);
    share->cold = !task->ops && device->ops && !ferry_blocks_any_idle(device, FERRY_BLOCK_HOST);
    share->early = !task->ops && device->ops && is_early(device, task->operand[0]);
    const double start = ferry_trace_now(run->account.trace);
    if (task->ops && task->ops->prepare)
        FERRY_TRY(task->ops->prepare(task, device, &share->program, error));
    if (device->ops && run->request->options.route == FERRY_ROUTE_PACKED && task->inputs &&
        !task->places.count && (task->ops || !task->operand[0]->store->device))
        FERRY_TRY(ferry_packing_program(device, &share->widen, error));
    ferry_trace_step(run->account.trace, "prepare", start, 0);
    run->tally[run->fit.share_count++] = (ferry_tally){ .on_device = device->ops != NULL };
    return FERRY_OK;
}

/* A device's failure ends only the phase, if others may take over. So does waiting in vain for the
 * turn of a chunk that such a device had. */
static void stumble(ferry_lane *lane, const ferry_error *error)
{
    ferry_run *run = lane->run;
    if (error->status == FERRY_E_CANCELLED && run->broken)
        return;
    if (!run->resilient || !lane->tally->on_device || error->status == FERRY_E_IO ||
        error->status == FERRY_E_FORMAT) {
        ferry_run_fail(run, error);
        return;
    }
    ferry_lock(&run->lock);
    if (!run->broken)
        ferry_error_set(&run->breakage, error->status, "%s", error->message);
    run->stopping = run->broken = lane->tally->broken = true;
    pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->lock);
}

/* Gives one chunk to the lane, if there is one for it. */
static ferry_claim feed(ferry_lane *lane, bool wait, bool leader, ferry_error *error)
{
    ferry_run *run = lane->run;
    if (!lane->open) {
        if (ferry_run_over(run))
            return FERRY_CLAIM_NEVER;
        const ferry_status status = ferry_lane_open(lane, error);
        if (status == FERRY_E_MEMORY)
            ferry_run_warn(run, error, FERRY_FEWER_THREADS);
        else if (status != FERRY_OK)
            stumble(lane, error);
        if (status != FERRY_OK)
            return FERRY_CLAIM_NEVER;
    }
    ferry_entry *entry;
    const ferry_claim claim = ferry_run_claim(run, lane->tally, wait, leader, &entry);
    if (claim == FERRY_CLAIMED && ferry_lane_process(lane, entry, error) != FERRY_OK)
        stumble(lane, error);
    return claim;
}

/* A lane finishes what it has in flight before its worker waits, since the window may be waiting
 * for just that. */
static ferry_claim serve(ferry_lane *lane, bool wait, bool leader, ferry_error *error)
{
    const ferry_claim claim = feed(lane, wait, leader, error);
    if (claim != FERRY_CLAIMED && !lane->run->failed && !lane->tally->broken &&
        ferry_lane_drain(lane, error) != FERRY_OK)
        stumble(lane, error);
    lane->retired = claim == FERRY_CLAIM_NEVER;
    return claim;
}

static void stand_aside(const ferry_run *run, const ferry_lane *lane, unsigned index)
{
    const atomic_uint *epoch = &run->request->runtime->planner.epoch;
    if (!index || lane->tally->on_device || run->fit.main_lanes > run->fit.workers)
        return;
    for (double since = 0; index + run->idlers >= run->fit.workers && *epoch == run->idle_epoch &&
                           !ferry_run_over(run);)
        ferry_pause(&since);
}

static void serve_lanes(const workers *all, unsigned index)
{
    const unsigned lanes = all->run->fit.main_lanes, stride = all->run->fit.workers;
    const bool leader = pthread_equal(pthread_self(), all->leader);
    ferry_error error;
    if (!index && all->first && ferry_lane_process(all->lanes, all->first, &error) != FERRY_OK)
        stumble(all->lanes, &error);
    for (bool wait = false, busy = true; busy;) {
        bool fed = false;
        stand_aside(all->run, &all->lanes[index], index);
        busy = false;
        for (unsigned i = index; i < lanes; i += stride)
            for (ferry_lane *lane = &all->lanes[i]; lane; lane = lane->sibling) {
                if (!lane->retired)
                    fed = serve(lane, wait && !fed, leader, &error) == FERRY_CLAIMED || fed;
                busy = busy || !lane->retired;
            }
        wait = !fed;
    }
}

/* The pool hands out indices in order, so a helper never waits for a lane that has no thread. A
 * lane's own thread might, and so does not become one. */
static void work(void *argument, unsigned index)
{
    workers *all = argument;
    const ferry_fit *fit = &all->run->fit;
    const uint64_t mode = index ? ferry_float_mode_reset() : 0;
    if (index >= fit->main_lanes) {
        ferry_stager_help(&all->helpers, index - fit->main_lanes);
    } else {
        serve_lanes(all, index);
        if (fit->helpers && !--all->serving)
            ferry_helpers_dismiss(&all->helpers);
    }
    if (index)
        ferry_float_mode_restore(mode);
}

/* The caller can still cancel while another thread waits for a pipe that has stalled. */
static void watch(void *argument)
{
    const workers *all = argument;
    (void)ferry_run_goes_on(all->run, true, 0);
}

static unsigned run_workers(workers *all)
{
    ferry_run *run = all->run;
    /* Coming second to a quick device's lanes, it would be left a whole chunk, not a token. */
    all->first = NULL;
    if (run->pliant)
        (void)ferry_run_claim(run, &run->tally[0], false, true, &all->first);
    atomic_init(&all->serving, run->fit.main_lanes);
    all->leader = pthread_self();
    return ferry_pool_run_watched(&run->request->runtime->pool, run->fit.workers, work, watch, all);
}

static void dismiss(workers *all)
{
    for (unsigned i = 0; all->lanes && i < all->run->fit.lanes; i++)
        ferry_lane_close(&all->lanes[i]);
    if (all->lanes && all->run->fit.helpers)
        ferry_helpers_fini(&all->helpers);
    if (all->lanes != &all->lone_lane)
        free(all->lanes);
    all->lanes = NULL;
}

/* Deals the lanes out so that each device's first one comes early, and opens those. Workers open
 * the others as they arrive. `culprit` is the share that could not be opened. */
static ferry_status muster(workers *all, ferry_share **culprit, ferry_error *error)
{
    ferry_run *run = all->run;
    ferry_fit *fit = &run->fit;
    ferry_lane *lanes = fit->lanes == 1 ? &all->lone_lane : malloc(fit->lanes * sizeof *lanes);
    if (!lanes)
        return ferry_fail_memory(error);
    all->lanes = lanes;
    ferry_helpers *helpers = fit->helpers ? &all->helpers : NULL;
    if (helpers)
        ferry_helpers_init(helpers, fit->helpers, fit->lanes);
    unsigned dealt = 0;
    for (unsigned round = 0; dealt < fit->main_lanes; round++)
        for (size_t i = 0; i < fit->share_count; i++)
            if (round < fit->share[i].threads)
                lanes[dealt++] = (ferry_lane){
                    .run = run, .share = &fit->share[i], .tally = &run->tally[i], .helpers = helpers
                };
    for (size_t i = 0; i < fit->share_count; i++) {
        for (unsigned extra = fit->share[i].threads; extra < fit->share[i].lanes; extra++) {
            lanes[dealt] = lanes[i];
            lanes[i].sibling = &lanes[dealt++];
        }
        lanes[i].to_time = fit->share[i].timed && !run->account.trace ? 2 : 0;
    }
    for (size_t i = 0; i < fit->share_count; i++) {
        *culprit = &fit->share[i];
        FERRY_TRY(ferry_lane_open(&lanes[i], error));
    }
    return FERRY_OK;
}

/* Packing that nobody asked for gives way to a budget that has no room for its buffers. */
static ferry_status fit_phase(ferry_run *run, ferry_error *error)
{
    ferry_fit *fit = &run->fit;
    bool packs = false;
    for (size_t i = 0; i < fit->share_count; i++)
        packs = packs || fit->share[i].widen;
    if (packs && run->request->options.route != FERRY_ROUTE_PACKED) {
        if (ferry_fit_task(run->request, run->task, fit, NULL) == FERRY_OK)
            return FERRY_OK;
        for (size_t i = 0; i < fit->share_count; i++)
            fit->share[i].widen = NULL;
    }
    return ferry_fit_task(run->request, run->task, fit, error);
}

/* A device that refuses memory is asked once more, and then for half as much each time. */
static ferry_status settle(workers *all, const ferry_share **blamed, ferry_error *error)
{
    ferry_run *run = all->run;
    const ferry_options *options = &run->request->options;
    FERRY_TRY(fit_phase(run, error));
    const uint64_t tolerated = run->fit.whole ? FERRY_LARGE_SLOT : FERRY_SMALL_SLOT;
    run->account.tolerated[FERRY_BLOCK_HOST] = options->host_memory ? 0 : tolerated;
    run->account.tolerated[FERRY_BLOCK_DEVICE] = options->device_memory ? 0 : tolerated;
    for (unsigned attempt = 0;; attempt++) {
        run->account.host_memory = run->request->host_taken + ferry_window_bytes(run) +
                                   (run->state ? run->state->bytes : 0);
        ferry_share *culprit = NULL;
        const ferry_status status = muster(all, &culprit, error);
        if (status == FERRY_OK)
            return status;
        dismiss(all);
        *blamed = culprit;
        if (status != FERRY_E_MEMORY || !culprit || !culprit->lane_device_bytes)
            return status;
        /* Plain staging needs less of the device's memory, and an upload none at all. */
        if (options->route != FERRY_ROUTE_PACKED)
            culprit->widen = NULL;
        if (attempt)
            culprit->limit = culprit->lane_device_bytes * culprit->lanes / 2;
        if (ferry_fit_task(run->request, run->task, &run->fit, NULL) != FERRY_OK)
            return status;
        ferry_run_warn(run, error, "the job asked again for working memory");
        for (size_t i = 0; i < run->fit.share_count; i++)
            run->tally[i].memory = 0;
    }
}

static void report(const ferry_run *run, unsigned threads)
{
    ferry_report *to = run->request->options.report;
    if (!to)
        return;
    to->info.peak_host_memory = ferry_max(to->info.peak_host_memory, run->account.host_memory);
    const uint64_t chunk = ferry_volume(run->fit.count) * run->fit.input_item;
    const uint64_t piece = run->fit.whole ? run->fit.share[0].geometry.piece_bytes : chunk;
    to->info.chunk_bytes = ferry_max(to->info.chunk_bytes, piece);
    to->info.chunks += run->phase_chunks * (run->fit.whole ? ferry_ceil_div(chunk, piece) : 1);
    to->info.threads = ferry_max(to->info.threads, threads);
    if (threads < run->fit.workers)
        ferry_report_add_warning(to, "the system would not start more", FERRY_FEWER_THREADS);
    for (size_t i = 0; i < run->fit.share_count; i++) {
        const ferry_tally *tally = &run->tally[i];
        const ferry_share *share = &run->fit.share[i];
        if (!tally->bytes && (run->task->inputs || !tally->finished))
            continue;
        const size_t index =
            ferry_report_add_device(to, share->device, tally->bytes, tally->memory, tally->routes);
        if (!run->task->users_code || index == FERRY_MAX_DEVICES || !share->program)
            continue;
        ferry_verdict *verdict = &to->verdicts[index];
        if (share->device->ops)
            share->device->ops->program_verdict(share->device->self, share->program, verdict);
        else
            *verdict = ((const ferry_native *)share->program)->verdict;
        to->devices[index].compiler = verdict->text;
        to->devices[index].vectorised = verdict->vectorised;
        to->devices[index].inexact = run->task->inexact;
    }
}

/* Whether chunks of another shape could not follow those so far. */
static bool must_keep_shape(const ferry_run *run)
{
    const ferry_task *task = run->task;
    bool sequential = false;
    for (unsigned k = 0; k < task->inputs; k++)
        sequential = sequential || task->operand[k]->store->sequential;
    return run->orphans || !task->ops || task->ops->begin || (task->halo && sequential) ||
           run->fit.count[FERRY_INNER] < run->space[FERRY_INNER];
}

/* Zero-copy needs every chunk aligned. */
static bool is_pliant(const ferry_run *run)
{
    bool pliant = !must_keep_shape(run) && run->fit.count[FERRY_LENGTH] < run->space[FERRY_LENGTH];
    for (size_t i = 0; i < run->fit.share_count; i++)
        pliant = pliant && !run->fit.share[i].device->facts.wrap_alignment;
    return pliant && !run->request->options.chunk_bytes;
}

/* The window and the task's state go with the chunks' shape. */
static ferry_status furnish(ferry_run *run, ferry_error *error)
{
    ferry_task *task = run->task;
    if (run->fit.terms.frozen)
        return FERRY_OK;
    FERRY_TRY(ferry_window_open(run, error));
    if (run->fit.state_bytes)
        FERRY_TRY(ferry_run_take(run, run->fit.state_bytes, &run->state, error));
    if (task->ops && task->ops->begin)
        task->ops->begin(task, run->fit.count, run->state ? run->state->host : NULL);
    return FERRY_OK;
}

static void start_afresh(ferry_run *run)
{
    ferry_terms *terms = &run->fit.terms;
    terms->done = run->elements;
    if (!terms->frozen) {
        ferry_window_close(run);
        ferry_block_give(run->state);
        run->state = NULL;
        run->reshaped = run->window.claimed > 0;
    }
    run->stopping = run->broken = run->account.allocated = false;
    run->phase_chunks = 0;
    for (unsigned kind = 0; kind < FERRY_STEP_KINDS; kind++)
        atomic_store_explicit(&run->account.nanoseconds[kind], 0, memory_order_relaxed);
}

ferry_status ferry_phase_run(ferry_run *run, const ferry_share **culprit, ferry_error *error)
{
    workers all;
    all.run = run;
    all.lanes = NULL;
    *culprit = NULL;
    start_afresh(run);
    FERRY_TRY(settle(&all, culprit, error));
    if (!run->resilient && !run->window.claimed)
        run->unstarted = (unsigned)ferry_min(run->fit.share_count, run->fit.chunks);
    run->pliant = run->unstarted > 1 && is_pliant(run);
    const ferry_status status = furnish(run, error);
    unsigned threads = 0;
    if (status == FERRY_OK)
        threads = run_workers(&all);
    dismiss(&all);
    if (run->broken && !run->failed)
        ferry_window_find_orphans(run);
    if (threads)
        report(run, threads);
    run->unstarted = 0;
    run->fit.terms.frozen = run->window.claimed && must_keep_shape(run);
    return status;
}
