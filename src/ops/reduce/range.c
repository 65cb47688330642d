/* Reducing a range of elements, in storage order, to a partial. */
#include <string.h>

#include "ops/reduce/reduce.h"
#include "ops/reduce/task.h"

typedef struct range_task {
    ferry_reduce_task base;
    ferry_partial *partial;
} range_task;

static ferry_status commit(ferry_task *task, const ferry_box *box, void *result, ferry_error *error)
{
    (void)error;
    ferry_partial *partial = ((range_task *)task)->partial;
    memcpy(ferry_tree_next(&partial->tree), result, partial->tree.spec.words * sizeof(u64));
    ferry_tree_push(&partial->tree, partial->first + partial->count, box->count[FERRY_LENGTH]);
    partial->count += box->count[FERRY_LENGTH];
    return FERRY_OK;
}

ferry_status ferry_reduce_range(const ferry_request *request, const ferry_data *input,
                                uint64_t first, uint64_t count, bool open_ended,
                                ferry_partial *partial, ferry_error *error)
{
    static const ferry_task_ops ops = { .prepare = ferry_reduce_prepare,
                                        .measure = ferry_reduce_measure,
                                        .compute = ferry_reduce_compute,
                                        .launch = ferry_reduce_launch,
                                        .commit = commit };
    range_task range;
    ferry_space space;
    ferry_space_flat(&space, &input->layout);
    FERRY_TRY(ferry_reduce_task_init(&range.base, &ops, request, input, &space, first,
                                     partial->tree.spec.stats, error));
    if (range.base.reducer.numbering.rank && partial->first != first)
        return ferry_fail(error, FERRY_E_ARGUMENT,
                          "positions in a Fortran array depend on its whole shape, so a partial of "
                          "one must be taken from the whole: pass `first` as `position`");
    for (unsigned k = 0; k < range.base.task.inputs; k++)
        ferry_view_slice(&range.base.views[k], first, count);
    range.base.task.origin = range.base.reducer.origin = partial->first;
    range.base.task.open_ended = open_ended;
    range.partial = partial;
    const ferry_status status = ferry_space_run(request, &range.base.task, range.base.views, error);
    if (status != FERRY_OK)
        partial->count = partial->tree.depth = 0;
    return status;
}
