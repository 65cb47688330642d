/* Sources that are read once, in order. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "io/file.h"

#define PATIENCE_MS 50

typedef struct pipe_source {
    ferry_store store;
    int fd;
    uint64_t unit, taken;
    size_t prefix_bytes;
    char prefix[FERRY_PIPE_PREFIX];
    char name[];
} pipe_source;

ferry_status ferry_pipe_read(int fd, const char *name, void *to, size_t bytes, int milliseconds,
                             size_t *got, bool *ended, ferry_error *error)
{
    *got = 0;
    *ended = false;
    if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) <= 0)
        return FERRY_OK;
    const ssize_t count = read(fd, to, bytes);
    if (count < 0 && errno != EINTR && errno != EAGAIN)
        return ferry_fail(error, FERRY_E_IO, "cannot read %s: %s", name, ferry_errno(errno).text);
    *got = count > 0 ? (size_t)count : 0;
    *ended = count == 0;
    return FERRY_OK;
}

static ferry_status pull(ferry_store *store, void *to, size_t bytes, size_t *got, bool *ended,
                         ferry_error *error)
{
    pipe_source *source = (pipe_source *)store;
    if (source->taken < source->prefix_bytes) {
        *got = ferry_min(bytes, source->prefix_bytes - source->taken);
        *ended = false;
        memcpy(to, source->prefix + source->taken, *got);
    } else {
        FERRY_TRY(
            ferry_pipe_read(source->fd, store->name, to, bytes, PATIENCE_MS, got, ended, error));
    }
    source->taken += *got;
    const bool whole = store->bytes == FERRY_UNKNOWN ? source->taken % source->unit == 0
                                                     : source->taken == store->bytes;
    if (source->taken > store->bytes || (*ended && !whole))
        return ferry_fail_length(store->name, source->taken, store->bytes, source->unit, error);
    return FERRY_OK;
}

static void destroy(ferry_store *store)
{
    close(((pipe_source *)store)->fd);
    free(store);
}

ferry_status ferry_pipe_source(int fd, const char *name, const ferry_pipe_facts *facts,
                               ferry_store **store, ferry_error *error)
{
    static const ferry_store_ops ops = { .pull = pull, .destroy = destroy };
    const size_t name_bytes = strlen(name) + 1;
    pipe_source *source = calloc(1, sizeof *source + name_bytes);
    if (!source)
        return ferry_fail_memory(error);
    source->store = (ferry_store){ .ops = &ops,
                                   .name = memcpy(source->name, name, name_bytes),
                                   .bytes = facts->bytes,
                                   .readable = true,
                                   .sequential = true };
    source->fd = fd;
    source->unit = facts->unit;
    source->prefix_bytes = facts->prefix_bytes;
    memcpy(source->prefix, facts->prefix, facts->prefix_bytes);
    /* The default 64 KiB makes the two ends of a pipe take turns. */
    (void)fcntl(fd, F_SETPIPE_SZ, (int)FERRY_MIB);
    *store = &source->store;
    return FERRY_OK;
}
