#include "ops/space.h"

#include <string.h>

#include "ops/copy.h"

void ferry_space_flat(ferry_space *space, const ferry_layout *layout)
{
    space->layout = *layout;
    memset(space->dim, FERRY_LENGTH, sizeof space->dim);
}

void ferry_space_along(ferry_space *space, const ferry_layout *layout, size_t axis)
{
    const bool fortran = layout->flags & FERRY_FORTRAN_ORDER;
    space->layout = *layout;
    for (size_t each = 0; each < layout->rank; each++)
        space->dim[each] = (each < axis) != fortran ? FERRY_OUTER : FERRY_INNER;
    space->dim[axis] = FERRY_LENGTH;
}

static void add_axes(const ferry_space *space, const int64_t *strides, ferry_view *view)
{
    const ferry_layout *layout = &space->layout;
    for (unsigned dim = 0; dim < FERRY_DIMS; dim++)
        for (size_t place = 0; place < layout->rank; place++) {
            const size_t axis = ferry_layout_axis(layout, place);
            if (space->dim[axis] == dim)
                ferry_view_add(view, dim, layout->shape[axis], strides[axis]);
        }
    ferry_view_seal(view);
}

void ferry_space_view(const ferry_space *space, const ferry_data *data, ferry_view *view)
{
    const ferry_layout *layout = &data->layout;
    const size_t missing = space->layout.rank - layout->rank;
    int64_t strides[FERRY_MAX_RANK];
    memset(strides, 0, missing * sizeof *strides);
    ferry_layout_strides(layout, strides + missing);
    for (size_t axis = 0; axis < layout->rank; axis++)
        if (layout->shape[axis] == 1)
            strides[missing + axis] = 0;
    ferry_view_start(view, data->store, 0, ferry_dtype_size(layout->dtype));
    add_axes(space, strides, view);
}

void ferry_space_index(const ferry_space *space, uint32_t but, ferry_view *view)
{
    int64_t strides[FERRY_MAX_RANK];
    uint64_t stride = 1;
    for (size_t axis = space->layout.rank; axis--;) {
        strides[axis] = but >> axis & 1 ? 0 : (int64_t)stride;
        stride *= but >> axis & 1 ? 1 : space->layout.shape[axis];
    }
    ferry_view_start(view, NULL, 0, 1);
    add_axes(space, strides, view);
}

uint64_t ferry_space_locate(const ferry_space *space, const ferry_box *box, uint64_t at)
{
    ferry_view view;
    ferry_space_index(space, 0, &view);
    const ferry_box element = ferry_box_piece(box, at, 1);
    uint64_t rest = ferry_view_offset(&view, &element), index = 0;
    for (unsigned axis = view.end[FERRY_INNER]; axis--; rest /= view.extent[axis])
        index += rest % view.extent[axis] * (uint64_t)view.stride[axis];
    return index;
}

/* Why the operand needs a stand-in, or NULL. */
static const char *obstacle(const ferry_request *request, const ferry_task *task, unsigned k)
{
    const ferry_view *view = task->operand[k];
    const ferry_store *store = view->store;
    if (k < task->inputs)
        return store->sequential && (!view->dense || task->periodic)
                   ? "because the job does not go through it just once, in order"
                   : NULL;
    const bool scatters =
        store->device && request->device_count == 1 && request->devices[0] == store->device;
    return view->dense || store->memory || scatters ? NULL : "to change the order of its axes";
}

/* `originals` gets the stores whose places stand-ins took. */
static ferry_status run(ferry_request *request, ferry_task *task, ferry_view *views,
                        ferry_store **originals, ferry_error *error)
{
    for (unsigned k = 0; k < task->operands; k++) {
        const char *why = obstacle(request, task, k);
        ferry_store *original = views[k].store;
        if (!why)
            continue;
        FERRY_TRY(ferry_stand_in(request, original, why, &views[k].store, error));
        originals[k] = original;
        if (k < task->inputs)
            FERRY_TRY(ferry_copy_quietly(request, views[k].store, original, error));
    }
    FERRY_TRY(ferry_stream_run(request, task, error));
    for (unsigned k = task->inputs; k < task->operands; k++)
        if (originals[k])
            FERRY_TRY(ferry_copy_quietly(request, originals[k], views[k].store, error));
    return FERRY_OK;
}

ferry_status ferry_space_run(const ferry_request *request, ferry_task *task, ferry_view *views,
                             ferry_error *error)
{
    for (unsigned k = 0; k < task->operands; k++)
        task->operand[k] = &views[k];
    ferry_request own = *request;
    ferry_store *originals[FERRY_MAX_OPERANDS] = { 0 };
    const ferry_status status = run(&own, task, views, originals, error);
    for (unsigned k = 0; k < task->operands; k++)
        if (originals[k])
            ferry_store_destroy(views[k].store);
    return status;
}
