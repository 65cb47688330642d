#include "ops/reduce/task.h"

ferry_status ferry_reduce_task_init(ferry_reduce_task *task, const ferry_task_ops *ops,
                                    const ferry_request *request, const ferry_layout *layout,
                                    uint32_t stats, uint32_t axes, ferry_error *error)
{
    task->task = (ferry_task){
        .ops = ops, .operand = { &task->view }, .inputs = 1, .operands = 1, .tile = TILE
    };
    task->reducer = (ferry_reducer){ .spec = ferry_spec_make(layout->dtype, stats),
                                     .isa = request->runtime->isa,
                                     .swapped = layout->flags & FERRY_BYTE_SWAPPED };
    if (!(layout->flags & FERRY_FORTRAN_ORDER) || !(stats & (FERRY_ARGMIN | FERRY_ARGMAX)))
        return FERRY_OK;
    ferry_numbering *numbering = &task->reducer.numbering;
    for (size_t axis = 0; axis < layout->rank; axis++)
        if (axes >> axis & 1 && layout->shape[axis] > 1)
            numbering->extent[numbering->rank++] = layout->shape[axis];
    if (numbering->rank < 2)
        numbering->rank = 0;
    else if (numbering->extent[numbering->rank - 1] == FERRY_UNKNOWN)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "positions in a Fortran array depend on its whole shape; give the full "
                          "--shape");
    return FERRY_OK;
}

static const ferry_reducer *reducer_of(const ferry_task *task)
{
    return &((const ferry_reduce_task *)task)->reducer;
}

ferry_status ferry_reduce_prepare(ferry_task *task, ferry_device *device, void **program,
                                  ferry_error *error)
{
    if (!device->ops)
        return FERRY_OK;
    return ferry_reduce_device_program(reducer_of(task), device, program, error);
}

ferry_needs ferry_reduce_measure(const ferry_task *task, const ferry_device *device,
                                 const uint64_t count[FERRY_DIMS])
{
    const ferry_reducer *reducer = reducer_of(task);
    return (ferry_needs){
        .scratch = device->ops ? ferry_reduce_device_scratch(reducer, count)
                               : ferry_reduce_cpu_scratch(reducer, count),
        .result = count[FERRY_OUTER] * count[FERRY_INNER] * reducer->spec.words * sizeof(u64),
    };
}

ferry_status ferry_reduce_compute(ferry_task *task, ferry_chunk *chunk, ferry_error *error)
{
    (void)error;
    ferry_reduce_cpu(reducer_of(task), chunk);
    return FERRY_OK;
}

ferry_status ferry_reduce_launch(ferry_task *task, ferry_chunk *chunk, ferry_error *error)
{
    return ferry_reduce_device(reducer_of(task), chunk, error);
}
