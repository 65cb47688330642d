#include "engine/run.h"

#include <stddef.h>
#include <string.h>

static void warn(ferry_account *account, const ferry_error *cause, const char *consequence)
{
    ferry_run_warn((ferry_run *)account, cause, consequence);
}

void ferry_run_init(ferry_run *run, const ferry_request *request, ferry_task *task,
                    ferry_error *error)
{
    memset(run, 0, offsetof(ferry_run, fit));
    run->account.trace = request->options.trace;
    run->account.timed = request->options.trace != NULL;
    run->account.cpu = request->runtime->cpu;
    run->account.warn = warn;
    run->request = request;
    run->task = task;
    run->space = task->operand[0]->space;
    run->error = error;
    ferry_cond_init(&run->changed);
    pthread_mutex_init(&run->lock, NULL);
    run->fit.input_item = 0;
    run->fit.terms = (ferry_terms){ .guarded = request->rehearsal };
}

void ferry_run_fail_locked(ferry_run *run, const ferry_error *error)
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
    ferry_run_fail_locked(run, error);
    pthread_mutex_unlock(&run->lock);
}

void ferry_run_warn(ferry_run *run, const ferry_error *cause, const char *consequence)
{
    ferry_lock(&run->lock);
    ferry_report_add_warning(run->request->options.report, cause->message, consequence);
    pthread_mutex_unlock(&run->lock);
}

void ferry_run_stop_phase(ferry_run *run)
{
    ferry_lock(&run->lock);
    run->stopping = true;
    pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->lock);
}

bool ferry_run_goes_on(ferry_run *run, bool leader, uint64_t ahead)
{
    const ferry_request *request = run->request;
    bool cancelled = request->cancel && *request->cancel;
    if (leader && request->options.progress && ferry_now() >= run->next_progress && !run->failed) {
        const uint64_t total = ferry_space_bytes(run->space, run->fit.input_item);
        run->told = ferry_max(run->told, run->bytes_done + ahead);
        if (run->next_progress > 0 &&
            request->options.progress(request->options.progress_user, run->told, total))
            cancelled = true;
        run->next_progress = ferry_now() + FERRY_PROGRESS_SECONDS;
    }
    if (cancelled) {
        ferry_error error;
        ferry_error_set(&error, FERRY_E_CANCELLED, "the job was cancelled");
        ferry_run_fail(run, &error);
    }
    return !run->failed;
}

ferry_status ferry_run_take(ferry_run *run, uint64_t bytes, ferry_block **block, ferry_error *error)
{
    return ferry_account_take(&run->account, run->account.cpu, FERRY_BLOCK_HOST, bytes, block,
                              error);
}
