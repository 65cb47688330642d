/* Claiming chunks, and committing them in order through a bounded window. */
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "stream/run.h"

#define PROGRESS_SECONDS 0.05

static void fail_locked(ferry_run *run, const ferry_error *error)
{
    if (!run->failed) {
        run->status = error->status;
        ferry_error_set(run->error, error->status, "%s", error->message);
        run->failed = true;
    }
    pthread_cond_broadcast(&run->changed);
}

void ferry_run_fail(ferry_run *run, const ferry_error *error)
{
    ferry_lock(&run->lock);
    fail_locked(run, error);
    pthread_mutex_unlock(&run->lock);
}

void ferry_run_warn(ferry_run *run, const ferry_error *cause, const char *consequence)
{
    ferry_lock(&run->lock);
    ferry_report_add_warning(run->request->options.report, cause->message, consequence);
    pthread_mutex_unlock(&run->lock);
}

ferry_status ferry_run_take(ferry_run *run, ferry_tally *tally, ferry_device *device,
                            ferry_block_kind kind, uint64_t bytes, ferry_block **block,
                            ferry_error *error)
{
    const ferry_options *options = &run->request->options;
    const bool on_host = kind == FERRY_BLOCK_HOST;
    uint64_t tolerated = run->fit.relay_bytes ? FERRY_RELAY_BYTES : FERRY_SLOT_BYTES;
    if (on_host ? options->host_memory : options->device_memory)
        tolerated = 0;
    FERRY_TRY(ferry_block_take(device, kind, bytes, tolerated, block, error));
    if (on_host)
        run->host_memory += (*block)->bytes;
    if (tally && (!on_host || !tally->on_device))
        tally->memory += (*block)->bytes;
    return FERRY_OK;
}

void *ferry_entry_result(ferry_entry *entry)
{
    return entry->result_block ? (void *)entry->result_block->host : entry->small_result;
}

char *ferry_entry_data(const ferry_run *run, const ferry_entry *entry, unsigned operand,
                       const ferry_box *box)
{
    const ferry_view *view = run->task->operand[operand];
    if (entry->held[operand])
        return entry->held[operand]->host;
    if (view->store->memory && ferry_view_contiguous(view, box->count))
        return view->store->memory + ferry_view_offset(view, box);
    return NULL;
}

ferry_status ferry_chunk_await_turn(const ferry_chunk *chunk, ferry_error *error)
{
    for (double since = 0; chunk->run->turn != chunk->number; ferry_pause(&since))
        if (chunk->run->failed)
            return ferry_fail(error, FERRY_E_CANCELLED, "the job has stopped");
    return FERRY_OK;
}

void ferry_chunk_pass_turn(const ferry_chunk *chunk)
{
    chunk->run->turn = chunk->number + 1;
}

/* Tells the caller of progress when it is time, and notices a cancellation. */
static bool keep_going(ferry_run *run, bool leader)
{
    const ferry_request *request = run->request;
    bool cancelled = request->cancel && *request->cancel;
    if (leader && request->options.progress && ferry_now() >= run->next_progress && !run->failed) {
        const uint64_t total = run->space[FERRY_LENGTH] == FERRY_UNKNOWN
                                   ? FERRY_UNKNOWN
                                   : ferry_volume(run->space) * run->fit.input_item;
        if (run->next_progress > 0 &&
            request->options.progress(request->options.progress_user, run->bytes_done, total))
            cancelled = true;
        run->next_progress = ferry_now() + PROGRESS_SECONDS;
    }
    if (cancelled) {
        ferry_error error;
        ferry_error_set(&error, FERRY_E_CANCELLED, "the job was cancelled");
        ferry_run_fail(run, &error);
    }
    return !run->failed;
}

/* The next chunk. It moves along the length first, so that few sequences are open at once. */
static ferry_box cut(ferry_run *run)
{
    const ferry_task *task = run->task;
    uint64_t *cursor = run->cursor;
    ferry_box box;
    for (unsigned dim = 0; dim < FERRY_DIMS; dim++) {
        box.first[dim] = cursor[dim];
        box.count[dim] = ferry_min(run->fit.count[dim], run->space[dim] - cursor[dim]);
    }
    uint64_t *length = &box.count[FERRY_LENGTH];
    const uint64_t position = task->origin + cursor[FERRY_LENGTH];
    if (task->origin)
        *length = ferry_min(*length, position & -position);
    if (task->open_ended && *length > task->tile)
        *length = ferry_pow2_floor(*length);
    static const unsigned order[] = { FERRY_LENGTH, FERRY_INNER, FERRY_OUTER };
    for (unsigned i = 0; i < FERRY_DIMS; i++) {
        cursor[order[i]] += box.count[order[i]];
        if (cursor[order[i]] < run->space[order[i]])
            return box;
        cursor[order[i]] = 0;
    }
    run->exhausted = true;
    return box;
}

static ferry_box reach_of(const ferry_run *run, ferry_box box)
{
    const uint64_t halo = run->task->halo, length = run->space[FERRY_LENGTH];
    const uint64_t first = box.first[FERRY_LENGTH], end = first + box.count[FERRY_LENGTH];
    const uint64_t rows = ferry_min(end - first + 2 * halo, length);
    if (run->task->periodic) {
        box.first[FERRY_LENGTH] = rows < length ? (first + length - halo) % length : 0;
        box.count[FERRY_LENGTH] = rows;
    } else {
        box.first[FERRY_LENGTH] = first - ferry_min(halo, first);
        box.count[FERRY_LENGTH] = ferry_min(end + halo, length) - box.first[FERRY_LENGTH];
    }
    return box;
}

/* A pipe cannot give a halo twice, so it comes from the chunk before, whose buffer no other chunk
 * has filled since. Returns the bytes kept. */
static size_t keep_halo(const ferry_run *run, const ferry_entry *entry, unsigned k)
{
    if (!run->task->halo || !entry->box.first[FERRY_LENGTH])
        return 0;
    const ferry_entry *before = &run->window[(entry->number - 1) % run->fit.window];
    ferry_box earlier = entry->box;
    earlier.count[FERRY_LENGTH] = run->fit.count[FERRY_LENGTH];
    earlier.first[FERRY_LENGTH] -= earlier.count[FERRY_LENGTH];
    earlier = reach_of(run, earlier);
    const size_t row = entry->box.count[FERRY_INNER] * run->task->operand[k]->item;
    const size_t skipped = entry->reach.first[FERRY_LENGTH] - earlier.first[FERRY_LENGTH];
    const size_t bytes = (earlier.count[FERRY_LENGTH] - skipped) * row;
    memmove(entry->held[k]->host, before->held[k]->host + skipped * row, bytes);
    return bytes;
}

/* Reads until `bytes` have come or the source ends. A failure elsewhere stops it early. */
static ferry_status pull(ferry_run *run, ferry_store *store, bool leader, char *to, size_t bytes,
                         size_t *got, ferry_error *error)
{
    bool ended = false;
    for (*got = 0; *got < bytes && !ended;) {
        if (!keep_going(run, leader))
            return ferry_fail(error, FERRY_E_CANCELLED, "the job has stopped");
        size_t more = 0;
        FERRY_TRY(store->ops->pull(store, to + *got, bytes - *got, &more, &ended, error));
        *got += more;
    }
    return FERRY_OK;
}

/* Gives the entry its buffers, and reads sequential inputs into them. They stay there until the
 * chunk commits. If a source of unknown length ends, the box shrinks, perhaps to nothing. */
static ferry_status fill(ferry_run *run, ferry_entry *entry, bool leader, ferry_error *error)
{
    ferry_device *cpu = run->request->runtime->cpu;
    if (run->fit.result_bytes > FERRY_SMALL_RESULT && !entry->result_block)
        FERRY_TRY(ferry_run_take(run, NULL, cpu, FERRY_BLOCK_HOST, run->fit.result_bytes,
                                 &entry->result_block, error));
    for (unsigned k = 0; k < run->task->operands; k++) {
        const ferry_view *view = run->task->operand[k];
        if (!view->store->sequential)
            continue;
        if (!entry->held[k])
            FERRY_TRY(ferry_run_take(run, NULL, cpu, FERRY_BLOCK_HOST,
                                     ferry_fit_bytes(&run->fit, run->task, k), &entry->held[k],
                                     error));
        if (k >= run->task->inputs)
            continue;
        const size_t kept = keep_halo(run, entry, k);
        const size_t bytes = ferry_volume(entry->reach.count) * view->item - kept;
        const double start = ferry_trace_now(run->trace);
        size_t got;
        FERRY_TRY(pull(run, view->store, leader, entry->held[k]->host + kept, bytes, &got, error));
        ferry_trace_step(run->trace, "read", start, got);
        if (got < bytes) {
            entry->box.count[FERRY_LENGTH] = got / (entry->box.count[FERRY_INNER] * view->item);
            entry->reach = entry->box;
            run->exhausted = true;
        }
    }
    return FERRY_OK;
}

void ferry_run_check_ends(ferry_run *run)
{
    ferry_error error;
    for (unsigned k = 0; k < run->task->inputs && !run->failed; k++) {
        ferry_store *store = run->task->operand[k]->store;
        char extra;
        size_t got;
        if (store->sequential && store->bytes != FERRY_UNKNOWN &&
            pull(run, store, true, &extra, 1, &got, &error) != FERRY_OK)
            ferry_run_fail(run, &error);
    }
}

static bool has_sequential_input(const ferry_task *task)
{
    for (unsigned k = 0; k < task->inputs; k++)
        if (task->operand[k]->store->sequential)
            return true;
    return false;
}

static ferry_claim availability(const ferry_run *run, const ferry_tally *tally)
{
    /* Every device that was asked for gets a chunk, however late its thread wakes. */
    const bool reserved =
        tally->started && run->unstarted && run->claimed + run->unstarted >= run->fit.chunks;
    if (run->failed || run->exhausted || reserved)
        return FERRY_CLAIM_NEVER;
    if (run->reading || run->claimed - run->committed == run->fit.window)
        return FERRY_CLAIM_LATER;
    return FERRY_CLAIMED;
}

static void wait_a_moment(ferry_run *run)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += (long)(PROGRESS_SECONDS * 1e9);
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    run->waiting++;
    pthread_cond_timedwait(&run->changed, &run->lock, &until);
    run->waiting--;
}

ferry_claim ferry_run_claim(ferry_run *run, ferry_tally *tally, bool wait, bool leader,
                            ferry_entry **claimed)
{
    if (!keep_going(run, leader))
        return FERRY_CLAIM_NEVER;
    ferry_lock(&run->lock);
    if (wait && availability(run, tally) == FERRY_CLAIM_LATER)
        wait_a_moment(run);
    const ferry_claim claim = availability(run, tally);
    if (claim != FERRY_CLAIMED) {
        pthread_mutex_unlock(&run->lock);
        return claim;
    }
    ferry_entry *entry = &run->window[run->claimed % run->fit.window];
    const bool sequential = has_sequential_input(run->task);
    entry->number = run->claimed++;
    entry->box = cut(run);
    entry->reach = reach_of(run, entry->box);
    run->unstarted -= !tally->started && run->unstarted;
    tally->started = true;
    run->reading = sequential;
    if (run->waiting && (run->exhausted || run->unstarted))
        pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->lock);

    ferry_error error;
    if (fill(run, entry, leader, &error) != FERRY_OK)
        ferry_run_fail(run, &error);
    if (sequential) {
        ferry_lock(&run->lock);
        run->reading = false;
        (run->exhausted ? pthread_cond_broadcast : pthread_cond_signal)(&run->changed);
        pthread_mutex_unlock(&run->lock);
    }
    if (run->failed || !entry->box.count[FERRY_LENGTH])
        return FERRY_CLAIM_NEVER;
    tally->bytes += ferry_volume(entry->box.count) * run->fit.input_item;
    *claimed = entry;
    return FERRY_CLAIMED;
}

static ferry_status commit(ferry_run *run, ferry_entry *entry, ferry_error *error)
{
    ferry_task *task = run->task;
    if (task->ops && task->ops->commit)
        FERRY_TRY(task->ops->commit(task, &entry->box, ferry_entry_result(entry), error));
    for (unsigned k = task->inputs; k < task->operands; k++)
        if (entry->held[k])
            FERRY_TRY(ferry_view_write(task->operand[k], &entry->box, entry->held[k]->host, error));
    run->bytes_done += ferry_volume(entry->box.count) * run->fit.input_item;
    return FERRY_OK;
}

/* Whoever finishes the oldest chunk commits it and all that are ready behind it. */
ferry_status ferry_run_finish(ferry_run *run, ferry_entry *entry, ferry_error *error)
{
    ferry_task *task = run->task;
    if (task->ops && task->ops->complete)
        FERRY_TRY(task->ops->complete(task, &entry->box, ferry_entry_result(entry), error));
    ferry_lock(&run->lock);
    entry->done = true;
    while (!run->committing && !run->failed) {
        ferry_entry *oldest = &run->window[run->committed % run->fit.window];
        if (!oldest->done)
            break;
        run->committing = true;
        pthread_mutex_unlock(&run->lock);
        const ferry_status status = commit(run, oldest, error);
        ferry_lock(&run->lock);
        if (status != FERRY_OK)
            fail_locked(run, error);
        run->committing = oldest->done = false;
        run->committed++;
        if (run->waiting)
            (run->exhausted ? pthread_cond_broadcast : pthread_cond_signal)(&run->changed);
    }
    pthread_mutex_unlock(&run->lock);
    return FERRY_OK;
}
