/* Uploads, downloads and copies. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "api/internal.h"
#include "io/file.h"
#include "ops/copy.h"

/* An end that is no array lives in the call itself, and is NULL in the job until it runs. */
typedef struct copy_call {
    ferry_call call;
    ferry_copy_job job;
    ferry_file plain;
} copy_call;

static ferry_copy_job resolve(copy_call *copy)
{
    ferry_copy_job job = copy->job;
    if (!job.to)
        job.to = &copy->plain.store;
    if (!job.from)
        job.from = &copy->plain.store;
    return job;
}

static ferry_status run(ferry_call *call, ferry_error *error)
{
    const ferry_copy_job job = resolve((copy_call *)call);
    return ferry_copy_run(&call->request, &job, error);
}

static ferry_status check_range(const ferry_store *store, uint64_t offset, uint64_t bytes,
                                ferry_error *error)
{
    if (store->bytes == FERRY_UNKNOWN)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the length of %s is unknown; open it with its full shape to copy it",
                          store->name);
    if (offset > store->bytes || bytes > store->bytes - offset)
        return ferry_fail(error, FERRY_E_RANGE,
                          "%" PRIu64 " bytes from offset %" PRIu64
                          " do not fit in %s, which has %" PRIu64,
                          bytes, offset, store->name, store->bytes);
    if (store->sequential && bytes != store->bytes)
        return ferry_fail(error, FERRY_E_UNSUPPORTED, "%s is a pipe, and can only be copied whole",
                          store->name);
    return FERRY_OK;
}

static bool overlap(const ferry_copy_job *job)
{
    if (job->to != job->from && !(job->to->memory && job->from->memory))
        return false;
    const uint64_t to = (uintptr_t)job->to->memory + job->to_offset;
    const uint64_t from = (uintptr_t)job->from->memory + job->from_offset;
    return (to > from ? to - from : from - to) < job->bytes;
}

/* One of `to` and `from` may be NULL, and stands for `copy->plain`. */
static ferry_status submit(copy_call *copy, ferry_array *to, ferry_array *from,
                           const ferry_options *options, ferry_error *error)
{
    ferry_call *call = &copy->call;
    FERRY_TRY(ferry_call_init(call, (to ? to : from)->context, options, error));
    if (to)
        FERRY_TRY(ferry_call_use(call, to, true, error));
    if (from)
        FERRY_TRY(ferry_call_use(call, from, false, error));
    copy->job.to = to ? to->data.store : NULL;
    copy->job.from = from ? from->data.store : NULL;
    const ferry_copy_job job = resolve(copy);
    FERRY_TRY(check_range(job.from, job.from_offset, job.bytes, error));
    FERRY_TRY(check_range(job.to, job.to_offset, job.bytes, error));
    if (overlap(&job))
        return ferry_fail(error, FERRY_E_ARGUMENT, "the source and the destination overlap");
    const ferry_options *own = &call->request.options;
    /* Going straight onto the caller's stream saves a small copy one wait. */
    if (!own->async && !own->trace && ferry_copy_suits_driver(&job, own))
        return ferry_copy_by_driver(&job, true, own->report, error);
    call->name = "copy";
    call->run = run;
    return ferry_call_submit(call, sizeof *copy, error);
}

static ferry_status with_memory(ferry_array *array, uint64_t offset, const void *memory,
                                size_t bytes, bool up, const ferry_options *options,
                                ferry_error *error)
{
    if (!array || (!memory && bytes))
        return ferry_fail(error, FERRY_E_ARGUMENT, "the array or the host memory is NULL");
    copy_call copy;
    copy.job = (ferry_copy_job){ .bytes = bytes };
    *(up ? &copy.job.to_offset : &copy.job.from_offset) = offset;
    ferry_memory_init(&copy.plain.store, memory ? memory : "", bytes, !up);
    return submit(&copy, up ? array : NULL, up ? NULL : array, options, error);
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
    copy.job = (ferry_copy_job){ .to_offset = up ? offset : file_offset,
                                 .from_offset = up ? file_offset : offset,
                                 .bytes = bytes };
    ferry_file_init(&copy.plain, fd, "the file", 0, up ? size : INT64_MAX);
    return submit(&copy, up ? array : NULL, up ? NULL : array, options, error);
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
    copy.job =
        (ferry_copy_job){ .to_offset = to_offset, .from_offset = from_offset, .bytes = bytes };
    return submit(&copy, to, from, options, error);
}

ferry_status ferry_array_to_device(ferry_device *device, ferry_array *source, ferry_array **array,
                                   const ferry_options *options, ferry_error *error)
{
    FERRY_REQUIRE(device && source && array, error);
    const ferry_store *store = source->data.store;
    FERRY_TRY(check_range(store, 0, store->bytes, error));
    ferry_array *made;
    FERRY_TRY(ferry_array_alloc(device, &source->data.layout, &made, error));
    const ferry_status status = ferry_copy(made, 0, source, 0, store->bytes, options, error);
    if (status == FERRY_OK)
        *array = made;
    else
        ferry_array_free(made);
    return status;
}
