/* What both kinds of reduction tell the engine. They differ in what becomes of the records. */
#ifndef FERRY_OPS_REDUCE_TASK_H
#define FERRY_OPS_REDUCE_TASK_H

#include "ops/reduce/chunk.h"

typedef struct ferry_reduce_task {
    ferry_task task;
    ferry_view view;
    ferry_reducer reducer;
} ferry_reduce_task;

/* Everything but the view. `axes` has a bit for each axis of `layout` that is reduced. */
ferry_status ferry_reduce_task_init(ferry_reduce_task *task, const ferry_task_ops *ops,
                                    const ferry_request *request, const ferry_layout *layout,
                                    uint32_t stats, uint32_t axes, ferry_error *error);

ferry_status ferry_reduce_prepare(ferry_task *task, ferry_device *device, void **program,
                                  ferry_error *error);
ferry_needs ferry_reduce_measure(const ferry_task *task, const ferry_device *device,
                                 const uint64_t count[FERRY_DIMS]);
ferry_status ferry_reduce_compute(ferry_task *task, ferry_chunk *chunk, ferry_error *error);
ferry_status ferry_reduce_launch(ferry_task *task, ferry_chunk *chunk, ferry_error *error);

#endif
