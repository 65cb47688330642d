/* A task from start to end. */
#include "base/system.h"
#include "engine/claim.h"
#include "engine/steer/steering.h"
#include "engine/window.h"

#define LATELY_SECONDS 0.02

static void end(ferry_run *run, ferry_error *error)
{
    ferry_task *task = run->task;
    const bool real = !run->request->rehearsal && !run->request->options.plan_only;
    if (real)
        ferry_run_check_ends(run);
    for (unsigned k = 0; k < ferry_min(task->inputs, run->spent); k++)
        if (task->operand[k]->store->ops->rest)
            task->operand[k]->store->ops->rest(task->operand[k]->store);
    if (real && !run->failed && task->ops && task->ops->end &&
        task->ops->end(task, error) != FERRY_OK)
        ferry_run_fail(run, error);
}

/* `peak` gets the host memory of its own that it used. */
static ferry_status run_task(const ferry_request *request, ferry_task *task, uint64_t *peak,
                             ferry_error *error)
{
    ferry_run run;
    ferry_error own;
    ferry_run_init(&run, request, task, error);
    const ferry_status status = request->options.plan_only
                                    ? ferry_predict(&run, ferry_engine_run, &own)
                                    : ferry_steer(&run, &own);
    if (status == FERRY_PLANNED)
        run.status = status;
    else if (status != FERRY_OK)
        ferry_run_fail(&run, &own);
    ferry_window_close(&run);
    end(&run, &own);
    ferry_block_give(run.state);
    pthread_cond_destroy(&run.changed);
    pthread_mutex_destroy(&run.lock);
    *peak = run.account.host_memory;
    return run.status;
}

/* The stores share half of what is left of the budget, or take more if they cannot do with that. */
static ferry_status run_lending(const ferry_request *request, ferry_task *task,
                                ferry_store *const *stores, unsigned count, ferry_error *error)
{
    const uint64_t budget = ferry_request_host_budget(request);
    const uint64_t room = budget - ferry_min(budget, request->host_taken);
    const ferry_allowance allowance = { room / 2 / count, ferry_request_threads(request),
                                        ferry_runtime_folder(request->runtime) };
    ferry_request own = *request;
    uint64_t lent = 0, most = 0, peak = 0;
    const char *greediest = NULL;
    for (unsigned i = 0; i < count; i++) {
        const uint64_t bytes = stores[i]->ops->reserve(stores[i], &allowance);
        greediest = bytes >= most ? stores[i]->name : greediest;
        most = ferry_max(most, bytes);
        lent += bytes;
    }
    own.host_lent += lent;
    const ferry_status status =
        lent < room
            ? run_task(&own, task, &peak, error)
            : ferry_fail(error, FERRY_E_BUDGET,
                         "the job needs more than %s of memory on the host, of which the codec of "
                         "%s takes %s, but the budget is %s; raise `host_memory`",
                         ferry_size(lent + request->host_taken).text, greediest,
                         ferry_size(most).text, ferry_size(budget).text);
    for (unsigned i = 0; i < count; i++)
        peak += stores[i]->ops->release(stores[i]);
    ferry_report *report = request->options.report;
    if (report && lent < room && !request->options.plan_only)
        report->info.peak_host_memory = ferry_max(report->info.peak_host_memory, peak);
    return status;
}

static ferry_status run_with_stores(const ferry_request *request, ferry_task *task,
                                    ferry_error *error)
{
    ferry_store *stores[FERRY_MAX_OPERANDS];
    unsigned count = 0;
    for (unsigned k = 0; k < task->operands; k++) {
        ferry_store *store = ferry_store_to_reserve(task->operand[k]->store);
        for (unsigned i = 0; store && i < count; i++)
            store = stores[i] == store ? NULL : store;
        if (store)
            stores[count++] = store;
    }
    uint64_t peak;
    return count && ferry_volume(task->operand[0]->space)
               ? run_lending(request, task, stores, count, error)
               : run_task(request, task, &peak, error);
}

static unsigned most_copies_lately(ferry_runtime *runtime, unsigned copies)
{
    const unsigned most = runtime->most_copies;
    if (copies == 1 && most <= 1)
        return 1;
    const double now = ferry_now();
    if (copies < most && now - runtime->most_copies_seen < LATELY_SECONDS)
        return most;
    runtime->most_copies_seen = now;
    runtime->most_copies = copies;
    return copies;
}

/* Copies that run at once share a link, and so they share the threads too; 0 is all of them. A long
 * one gets a little more than its part, and rests those that it does not need. A short one leaves
 * room for the copies that a program's other threads are probably about to start: with more threads
 * than cores, one that is stopped would hold up a whole slot. */
static unsigned share_of_threads(ferry_runtime *runtime, const ferry_view *source, unsigned copies)
{
    const uint64_t threads = ferry_runtime_threads(runtime);
    const unsigned most = most_copies_lately(runtime, copies);
    if (ferry_space_bytes(source->space, source->item) >= FERRY_LONG_COPY)
        return copies > 1 ? (unsigned)ferry_ceil_div(3 * threads, UINT64_C(2) * copies) : 0;
    return most > 1 ? (unsigned)ferry_ceil_div(threads, most) : 0;
}

ferry_status ferry_engine_run(const ferry_request *request, ferry_task *task, ferry_error *error)
{
    if (task->ops || request->options.threads || !request->devices[0]->ops)
        return run_with_stores(request, task, error);
    ferry_runtime *runtime = request->runtime;
    ferry_request own = *request;
    own.options.threads = share_of_threads(runtime, task->operand[0], ++runtime->copies);
    const ferry_status status = run_with_stores(&own, task, error);
    runtime->copies--;
    return status;
}
