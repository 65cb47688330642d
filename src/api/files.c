/* Arrays in files and pipes. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "api/internal.h"
#include "io/open.h"

/* Takes over `fd`, even if it fails. */
static ferry_status open_input(ferry_context *context, int fd, const char *name,
                               const ferry_open_options *options, ferry_array **array,
                               ferry_error *error)
{
    ferry_open_options own;
    ferry_layout raw;
    ferry_data data = { 0 };
    ferry_format format = FERRY_FORMAT_NONE;
    ferry_status status = ferry_struct_in(&own, sizeof own, options, "ferry_open_options", error);
    if (status == FERRY_OK && own.flags & ~(uint64_t)FERRY_OPEN_SPOOL)
        status = ferry_fail(error, FERRY_E_ARGUMENT, "unknown flags in ferry_open_options");
    if (status == FERRY_OK && own.raw)
        status = ferry_layout_in(&raw, own.raw, true, error);
    if (status == FERRY_OK)
        status =
            ferry_input_open(fd, name, own.raw ? &raw : NULL, own.offset, &data, &format, error);
    if (status != FERRY_OK) {
        close(fd);
        return status;
    }
    if (own.flags & FERRY_OPEN_SPOOL && data.store->bytes == FERRY_UNKNOWN) {
        const char *folder = context->runtime.settings.temp_dir;
        status = ferry_input_spool(&data, folder ? folder : "/var/tmp", error);
        if (status != FERRY_OK) {
            ferry_store_destroy(data.store);
            return status;
        }
    }
    FERRY_TRY(ferry_array_make(context, data.store, &data.layout, array, error));
    (*array)->format = format;
    return FERRY_OK;
}

static ferry_status duplicate(int fd, const char *name, int *copy, ferry_error *error)
{
    *copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (*copy < 0)
        return ferry_fail(error, FERRY_E_IO, "cannot use %s: %s", name, ferry_errno(errno).text);
    return FERRY_OK;
}

ferry_status ferry_array_open(ferry_context *context, const char *path,
                              const ferry_open_options *options, ferry_array **array,
                              ferry_error *error)
{
    FERRY_REQUIRE(context && path && array, error);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0)
        return open_input(context, fd, path, options, array, error);
    const int code = errno;
    return ferry_fail(error, FERRY_E_IO, "cannot open %s: %s; check the %s", path,
                      ferry_errno(code).text, code == EACCES ? "permissions" : "path");
}

ferry_status ferry_array_open_fd(ferry_context *context, int fd, const char *name,
                                 const ferry_open_options *options, ferry_array **array,
                                 ferry_error *error)
{
    FERRY_REQUIRE(context && array, error);
    name = name ? name : "the input";
    FERRY_TRY(duplicate(fd, name, &fd, error));
    return open_input(context, fd, name, options, array, error);
}

ferry_status ferry_array_create(ferry_context *context, const char *path, ferry_format format,
                                const ferry_layout *layout, ferry_array **array, ferry_error *error)
{
    FERRY_REQUIRE(context && path && array, error);
    ferry_layout own;
    ferry_store *store;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    FERRY_TRY(ferry_output_create(path, format, &own, &store, error));
    FERRY_TRY(ferry_array_make(context, store, &own, array, error));
    (*array)->format = format;
    return FERRY_OK;
}

ferry_status ferry_array_create_fd(ferry_context *context, int fd, const char *name,
                                   ferry_format format, const ferry_layout *layout,
                                   ferry_array **array, ferry_error *error)
{
    FERRY_REQUIRE(context && array, error);
    name = name ? name : "the output";
    ferry_layout own;
    ferry_store *store;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    FERRY_TRY(duplicate(fd, name, &fd, error));
    const ferry_status status = ferry_output_stream(fd, name, format, &own, &store, error);
    if (status != FERRY_OK) {
        close(fd);
        return status;
    }
    FERRY_TRY(ferry_array_make(context, store, &own, array, error));
    (*array)->format = format;
    return FERRY_OK;
}

ferry_status ferry_array_publish(ferry_array *array, ferry_error *error)
{
    FERRY_REQUIRE(array, error);
    ferry_store *store = array->data.store;
    if (!store->ops->publish || !store->writable)
        return ferry_fail(error, FERRY_E_ARGUMENT, "%s is not an unpublished output", store->name);
    if (store->spoilt)
        return ferry_fail(error, FERRY_E_ARGUMENT,
                          "%s is incomplete, because a job that wrote to it failed", store->name);
    if (store->bytes && !store->filled)
        return ferry_fail(error, FERRY_E_ARGUMENT, "%s has not been written", store->name);
    FERRY_TRY(store->ops->publish(store, error));
    store->writable = false;
    return FERRY_OK;
}
