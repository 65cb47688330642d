#include "support/holder.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "support/rig.h"
#include "support/sample.h"

enum {
    PAGE = 4096,
    GUARD = 256,
    /* As data, a large value of every type: reading a guard spoils a result too. */
    GUARD_BYTE = 0x7b,
    UNWRITTEN_BYTE = 0xa5
};

const char *place_name(place where)
{
    static const char *const names[PLACE_COUNT] = { "memory", "pinned", "resident",
                                                    "peer",   "file",   "pipe" };
    return names[where];
}

guarded guarded_new(size_t bytes, size_t skew, ferry_device *pinned_by)
{
    void *block = NULL;
    size_t total = PAGE + skew + bytes + GUARD;
    if (pinned_by)
        CHECK_OK(ferry_pinned_alloc(pinned_by, total, &block, &why));
    else
        CHECK(posix_memalign(&block, PAGE, total) == 0);
    CHECK(block);
    guarded g = { .bytes = bytes, .block = block, .pinned_by = pinned_by };
    g.data = g.block + PAGE + skew;
    memset(g.data - GUARD, GUARD_BYTE, GUARD);
    memset(g.data, UNWRITTEN_BYTE, bytes);
    memset(g.data + bytes, GUARD_BYTE, GUARD);
    return g;
}

void guarded_free(guarded *g)
{
    for (size_t i = 0; i < GUARD; i++) {
        CHECK_MSG(*(g->data - 1 - i) == GUARD_BYTE, "byte %zu before a buffer was written", i + 1);
        CHECK_MSG(g->data[g->bytes + i] == GUARD_BYTE, "byte %zu past a buffer was written", i);
    }
    if (g->pinned_by)
        ferry_pinned_free(g->pinned_by, g->block);
    else
        free(g->block);
    *g = (guarded){ 0 };
}

/* Writes in pieces that split elements. A reader that gives up early ends it. */
static void *feed(void *user)
{
    holder *h = user;
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
    for (size_t piece = 3; h->pumped < h->memory.bytes; piece = piece * 5 % 100003) {
        size_t left = h->memory.bytes - h->pumped;
        ssize_t n = write(h->fd, h->memory.data + h->pumped, piece < left ? piece : left);
        if (n <= 0)
            break;
        h->pumped += (size_t)n;
    }
    close(h->fd);
    return NULL;
}

/* Counts any surplus too. */
static void *drain(void *user)
{
    holder *h = user;
    char surplus[PAGE];
    for (ssize_t n = 0; n >= 0; h->pumped += (size_t)n) {
        if (h->pumped < h->memory.bytes)
            n = read(h->fd, h->memory.data + h->pumped, h->memory.bytes - h->pumped);
        else
            n = read(h->fd, surplus, sizeof surplus);
        if (n <= 0)
            break;
    }
    close(h->fd);
    return NULL;
}

/* Returns ferry's end of the pipe. */
static int start_pump(holder *h, bool feeding)
{
    int ends[2];
    CHECK(pipe2(ends, O_CLOEXEC) == 0);
    h->fd = ends[feeding];
    CHECK(pthread_create(&h->pump, NULL, feeding ? feed : drain, h) == 0);
    h->pumping = true;
    return ends[!feeding];
}

/* Freeing the array closes ferry's end, which lets the pump finish. */
static void release_array(holder *h)
{
    ferry_array_free(h->array);
    h->array = NULL;
    if (h->pumping)
        pthread_join(h->pump, NULL);
    h->pumping = false;
}

static bool is_on_device(place where)
{
    return where == PLACE_RESIDENT || where == PLACE_PEER;
}

/* Makes the array too, unless it is a file or a pipe. */
static holder *holder_new(ferry_context *context, place where, const ferry_layout *layout,
                          size_t bytes, size_t skew)
{
    holder *h = allocate(sizeof *h);
    h->where = where;
    h->memory = guarded_new(bytes, skew, where == PLACE_PINNED ? rig.device : NULL);
    if (where == PLACE_MEMORY || where == PLACE_PINNED)
        CHECK_OK(ferry_array_wrap(context, h->memory.data, layout, &h->array, &why));
    else if (is_on_device(where))
        CHECK_OK(ferry_array_alloc(where == PLACE_PEER ? rig_peer() : rig.device, layout, &h->array,
                                   &why));
    return h;
}

holder *holder_input(ferry_context *context, place where, const ferry_layout *layout,
                     const void *contents, size_t bytes, size_t skew)
{
    holder *h = holder_new(context, where, layout, bytes, skew);
    memcpy(h->memory.data, contents, bytes);
    if (is_on_device(where))
        CHECK_OK(ferry_upload(h->array, 0, contents, bytes, NULL, &why));
    if (h->array)
        return h;

    int fd = where == PLACE_PIPE ? start_pump(h, true) : scratch_file();
    uint64_t offset = where == PLACE_FILE ? skew : 0;
    if (where == PLACE_FILE) {
        CHECK(ftruncate(fd, (off_t)offset) == 0);
        write_at(fd, offset, contents, bytes);
    }
    CHECK_OK(ferry_array_open_fd(context, fd, place_name(where),
                                 FERRY_OPEN_OPTIONS(.raw = layout, .offset = offset), &h->array,
                                 &why));
    close(fd);
    return h;
}

holder *holder_output(ferry_context *context, place where, const ferry_layout *layout, size_t skew)
{
    holder *h = holder_new(context, where, layout, byte_count(layout), skew);
    if (is_on_device(where)) {
        /* A driver may hand back memory that still holds the last trial's right answer. */
        CHECK_OK(ferry_upload(h->array, 0, h->memory.data, h->memory.bytes, NULL, &why));
    } else if (where == PLACE_FILE) {
        snprintf(h->path, sizeof h->path, "%s/ferry-test-XXXXXX", scratch_root());
        int fd = mkstemp(h->path);
        CHECK(fd >= 0 && close(fd) == 0);
        CHECK_OK(ferry_array_create(context, h->path, FERRY_FORMAT_RAW, layout, &h->array, &why));
    } else if (where == PLACE_PIPE) {
        int fd = start_pump(h, false);
        CHECK_OK(
            ferry_array_create_fd(context, fd, "pipe", FERRY_FORMAT_RAW, layout, &h->array, &why));
        close(fd);
    }
    return h;
}

const void *holder_collect(holder *h)
{
    size_t bytes = h->memory.bytes;
    if (is_on_device(h->where)) {
        CHECK_OK(ferry_download(h->memory.data, h->array, 0, bytes, NULL, &why));
    } else if (h->where == PLACE_FILE) {
        CHECK_OK(ferry_array_publish(h->array, &why));
        int fd = open(h->path, O_RDONLY | O_CLOEXEC);
        CHECK(fd >= 0 && lseek(fd, 0, SEEK_END) == (off_t)bytes);
        read_at(fd, 0, h->memory.data, bytes);
        close(fd);
    } else if (h->where == PLACE_PIPE) {
        CHECK_OK(ferry_array_publish(h->array, &why));
        release_array(h);
        CHECK_MSG(h->pumped == bytes, "the pipe carried %zu bytes, not %zu", h->pumped, bytes);
    }
    return h->memory.data;
}

void holder_free(holder *h)
{
    release_array(h);
    if (*h->path)
        unlink(h->path);
    guarded_free(&h->memory);
    free(h);
}
