/* Packing part of a resident array that a kernel cannot take as it lies: because it is strided, or
 * because it crosses from one segment into the next. */
#include <stdio.h>

#include "device/resident.h"
#include "kernel/dialect.h"
#include "stream/run.h"

#include "stream/gather_args.h"

_Static_assert(FERRY_MAX_RANK == 32, "ferry_gather_args holds one extent per axis");

extern const char ferry_gather_args_source[], ferry_gather_source[];

static ferry_status copy_runs(ferry_lane *lane, const ferry_view *view, const ferry_box *box,
                              ferry_span packed, bool scatter, ferry_error *error)
{
    const ferry_device *device = lane->share->device;
    const uint64_t offset = ferry_view_offset(view, box);
    const uint64_t bytes = ferry_volume(box->count) * view->item;
    for (uint64_t done = 0, run; done < bytes; done += run, packed.offset += run) {
        const ferry_span stored = ferry_resident_span(view->store, offset + done, &run);
        run = ferry_min(run, bytes - done);
        FERRY_TRY(device->ops->copy(device->self, lane->channel->queue, scatter ? stored : packed,
                                    scatter ? packed : stored, run, error));
    }
    return FERRY_OK;
}

ferry_status ferry_gather(ferry_lane *lane, const ferry_view *view, const ferry_box *box,
                          ferry_span packed, bool scatter, ferry_error *error)
{
    if (ferry_view_contiguous(view, box->count))
        return copy_runs(lane, view, box, packed, scatter, error);
    ferry_chunk chunk = { .device = lane->share->device, .queue = lane->channel->queue };
    const unsigned rank = view->end[FERRY_INNER];
    char define[32];
    (void)snprintf(define, sizeof define, "#define RANK %u\n", rank);
    const char *const parts[] = { define, ferry_gather_args_source, ferry_gather_source, NULL };
    FERRY_TRY(ferry_device_program(chunk.device, parts, &chunk.program, error));
    ferry_gather_args args = { .offset = view->offset,
                               .packed_offset = packed.offset,
                               .item = (u32)view->item,

                               .scatter = scatter };
    for (unsigned dim = 0; dim < FERRY_DIMS; dim++) {
        args.first[dim] = box->first[dim];
        args.count[dim] = box->count[dim];
        args.space[dim] = view->space[dim];
    }
    args.first[FERRY_LENGTH] += view->shift;
    for (unsigned axis = 0; axis < rank; axis++) {
        args.extent[axis] = view->extent[axis];
        args.stride[axis] = (u64)view->stride[axis];
    }
    for (; args.segment_from < view->store->bytes; args.segment_from += args.segment_bytes) {
        const ferry_mem buffers[] = {
            ferry_resident_span(view->store, args.segment_from, &args.segment_bytes).mem, packed.mem
        };
        const ferry_launch launch = { .kernel = "gather",
                                      .buffers = buffers,
                                      .buffer_count = 2,
                                      .args = &args,
                                      .args_bytes = sizeof args };
        FERRY_TRY(ferry_chunk_launch(&chunk, launch, ferry_volume(box->count), error));
    }
    return FERRY_OK;
}
