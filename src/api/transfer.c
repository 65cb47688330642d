/* Uploads, downloads and copies. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "api/order.h"
#include "base/arith.h"
#include "base/prefault.h"
#include "device/resident.h"
#include "io/file.h"
#include "ops/copy.h"
#include "ops/repack.h"
#include "stage/geometry.h"

/* An end that is no array lives in the call itself, as `plain`. */
typedef struct copy_call {
    ferry_call call;
    ferry_array *to, *from;
    uint64_t to_offset, from_offset, bytes;
    ferry_file plain;
} copy_call;

static uint64_t size_of(const ferry_array *array)
{
    return array->base ? ferry_layout_bytes(&array->data.layout) : array->data.store->bytes;
}

/* The bytes that the copy moves at one of its ends. */
static void view_end(copy_call *copy, const ferry_array *array, uint64_t offset, ferry_view *view)
{
    if (array && array->base) {
        ferry_view elements;
        ferry_view_elements(&elements, &array->data);
        ferry_view_bytes(view, &elements);
        ferry_view_slice(view, offset, copy->bytes);
    } else {
        ferry_view_flat(view, array ? array->data.store : &copy->plain.store, offset, 1,
                        copy->bytes);
    }
}

typedef struct running_copy {
    copy_call *copy;
    ferry_error *error;
    ferry_status status;
} running_copy;

static void copy_ends(void *argument, bool untouched)
{
    running_copy *r = argument;
    r->copy->call.request.prefaults = untouched;
    ferry_view to, from;
    view_end(r->copy, r->copy->to, r->copy->to_offset, &to);
    view_end(r->copy, r->copy->from, r->copy->from_offset, &from);
    r->status = ferry_copy_views(&r->copy->call.request, &to, &from, r->error);
}

/* In a longer download, the stager gives each thread a whole huge page. This one has too few. */
static bool is_middling_download(const copy_call *copy)
{
    return !copy->to && copy->plain.store.memory && copy->from->data.store->device &&
           copy->bytes >= FERRY_HUGE_PAGE && copy->bytes < 32 * FERRY_MIB &&
           !copy->call.request.options.chunk_bytes;
}

static ferry_status run(ferry_call *call, ferry_error *error)
{
    running_copy r = { (copy_call *)call, error, FERRY_OK };
    if (is_middling_download(r.copy))
        ferry_prefault_beside(
            &call->request.runtime->pool,
            (unsigned)ferry_min(ferry_request_threads(&call->request), FERRY_MOST_STAGING_THREADS),
            r.copy->plain.store.memory, r.copy->bytes, copy_ends, &r);
    else
        copy_ends(&r, false);
    return r.status;
}

static ferry_status check_range(const ferry_store *store, uint64_t size, uint64_t offset,
                                uint64_t bytes, ferry_error *error)
{
    if (size == FERRY_UNKNOWN)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the length of %s is unknown; open it with its full shape to copy it",
                          store->name);
    if (offset > size || bytes > size - offset)
        return ferry_fail(error, FERRY_E_RANGE,
                          "%" PRIu64 " bytes from offset %" PRIu64
                          " do not fit in %s, which has %" PRIu64,
                          bytes, offset, store->name, size);
    if (store->sequential && bytes != size)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "%s is a pipe or an image file, and can only be copied whole",
                          store->name);
    return FERRY_OK;
}

static ferry_status take_end(copy_call *copy, const ferry_array *array, uint64_t offset,
                             ferry_view *view, ferry_error *error)
{
    const ferry_store *store = array ? array->data.store : &copy->plain.store;
    FERRY_TRY(
        check_range(store, array ? size_of(array) : store->bytes, offset, copy->bytes, error));
    view_end(copy, array, offset, view);
    return FERRY_OK;
}

/* Going straight onto the caller's stream saves a small copy one wait. */
static ferry_status copy_on_stream(const ferry_call *call, const ferry_copy_job *job,
                                   ferry_error *error)
{
    ferry_stream_list after;
    FERRY_TRY(ferry_streams_of(call->arrays, call->array_count, &after, error));
    FERRY_TRY(ferry_streams_finish(
        &after, ferry_resident_stream(job->to->device ? job->to : job->from), error));
    return ferry_copy_by_driver(job, true, call->request.options.report, error);
}

static ferry_status submit(copy_call *copy, const ferry_options *options, ferry_error *error)
{
    ferry_call *call = &copy->call;
    FERRY_TRY(ferry_call_init(call, (copy->to ? copy->to : copy->from)->context, options, error));
    if (call->request.options.plan_only)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "a transfer cannot be planned; leave ferry_options.plan_only NULL");
    if (copy->to)
        FERRY_TRY(ferry_call_write(call, copy->to, false, error));
    if (copy->from)
        FERRY_TRY(ferry_call_use(call, copy->from, false, error));
    ferry_view to, from, read;
    FERRY_TRY(take_end(copy, copy->from, copy->from_offset, &from, error));
    FERRY_TRY(take_end(copy, copy->to, copy->to_offset, &to, error));
    const uint64_t apart = ferry_max(copy->to_offset, copy->from_offset) -
                           ferry_min(copy->to_offset, copy->from_offset);
    if (copy->from && copy->from->source) /* any of its source may be read */
        ferry_view_elements(&read, &ferry_array_origin(copy->from)->data);
    if (copy->to == copy->from
            ? apart < copy->bytes
            : ferry_views_overlap(&to, copy->from && copy->from->source ? &read : &from))
        return ferry_fail(error, FERRY_E_ARGUMENT, "the source and the destination overlap");
    const ferry_options *own = &call->request.options;
    const ferry_copy_job job = ferry_copy_job_between(&to, &from);
    if (to.dense && from.dense && !own->async && !own->trace && ferry_copy_suits_driver(&job, own))
        return copy_on_stream(call, &job, error);
    call->may_be_in_place = copy->to_offset == copy->from_offset;
    call->name = "copy";
    call->run = run;
    return ferry_call_submit(call, sizeof *copy, error);
}

/* Sets the ends of a copy between an array and `copy->plain`. */
static void set_ends(copy_call *copy, ferry_array *array, uint64_t offset, uint64_t plain_offset,
                     uint64_t bytes, bool up)
{
    copy->to = up ? array : NULL;
    copy->from = up ? NULL : array;
    copy->to_offset = up ? offset : plain_offset;
    copy->from_offset = up ? plain_offset : offset;
    copy->bytes = bytes;
}

static ferry_status with_memory(ferry_array *array, uint64_t offset, const void *memory,
                                size_t bytes, bool up, const ferry_options *options,
                                ferry_error *error)
{
    if (!array || (!memory && bytes))
        return ferry_fail(error, FERRY_E_ARGUMENT, "the array or the host memory is NULL");
    copy_call copy;
    set_ends(&copy, array, offset, 0, bytes, up);
    ferry_memory_init(&copy.plain.store, memory ? memory : "", bytes, !up);
    return submit(&copy, options, error);
}

ferry_status ferry_upload(ferry_array *to, uint64_t offset, const void *from, size_t bytes,
                          const ferry_options *options, ferry_error *error)
{
    return with_memory(to, offset, from, bytes, true, options, error);
}

ferry_status ferry_download(void *to, ferry_array *from, uint64_t offset, size_t bytes,
                            const ferry_options *options, ferry_error *error)
{
    return with_memory(from, offset, to, bytes, false, options, error);
}

static ferry_status with_file(ferry_array *array, uint64_t offset, int fd, uint64_t file_offset,
                              uint64_t bytes, bool up, const ferry_options *options,
                              ferry_error *error)
{
    if (!array)
        return ferry_fail(error, FERRY_E_ARGUMENT, "the array is NULL");
    uint64_t size;
    FERRY_TRY(ferry_fd_size(fd, "the file", &size, error));
    if (size == FERRY_UNKNOWN)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the descriptor is not a seekable file; make it an array with "
                          "ferry_array_open_fd or ferry_array_create_fd, and use ferry_copy");
    if (!up && fcntl(fd, F_GETFL) & O_APPEND)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the file is open for appending, so offsets would be ignored; open it "
                          "without O_APPEND");
    copy_call copy;
    set_ends(&copy, array, offset, file_offset, bytes, up);
    ferry_file_init(&copy.plain, fd, "the file", 0, up ? size : INT64_MAX);
    return submit(&copy, options, error);
}

ferry_status ferry_upload_file(ferry_array *to, uint64_t offset, int fd, uint64_t file_offset,
                               uint64_t bytes, const ferry_options *options, ferry_error *error)
{
    return with_file(to, offset, fd, file_offset, bytes, true, options, error);
}

ferry_status ferry_download_file(int fd, uint64_t file_offset, ferry_array *from, uint64_t offset,
                                 uint64_t bytes, const ferry_options *options, ferry_error *error)
{
    return with_file(from, offset, fd, file_offset, bytes, false, options, error);
}

ferry_status ferry_copy(ferry_array *to, uint64_t to_offset, ferry_array *from,
                        uint64_t from_offset, uint64_t bytes, const ferry_options *options,
                        ferry_error *error)
{
    FERRY_REQUIRE(to && from, error);
    copy_call copy;
    set_ends(&copy, to, to_offset, from_offset, bytes, true);
    copy.from = from;
    return submit(&copy, options, error);
}

static ferry_status clone_on(ferry_device *device, ferry_array *source, ferry_array **array,
                             const ferry_options *options, ferry_error *error)
{
    const uint64_t bytes = size_of(source);
    FERRY_TRY(check_range(source->data.store, bytes, 0, bytes, error));
    ferry_stream_list after; /* during a capture, not even the allocation is made */
    FERRY_TRY(ferry_streams_of(&source, 1, &after, error));
    ferry_array *made;
    FERRY_TRY(ferry_array_alloc(device, &source->data.layout, &made, error));
    made->data.image = source->data.image;
    made->data.missing = source->data.missing;
    const ferry_status status = ferry_copy(made, 0, source, 0, bytes, options, error);
    if (status == FERRY_OK)
        *array = made;
    else
        ferry_array_free(made);
    return status;
}

ferry_status ferry_array_to_device(ferry_device *device, ferry_array *source, ferry_array **array,
                                   const ferry_options *options, ferry_error *error)
{
    FERRY_REQUIRE(device && source && array, error);
    ferry_array *reals;
    FERRY_TRY(ferry_array_as_reals(source, &reals, error));
    const ferry_status status = clone_on(device, reals, array, options, error);
    ferry_array_free(reals);
    return status;
}
