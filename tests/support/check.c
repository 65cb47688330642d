#include "support/check.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

ferry_error why;
static char trial[1024];

void describe(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(trial, sizeof trial, format, args);
    va_end(args);
}

void check_failed(const char *file, int line, const char *format, ...)
{
    fprintf(stderr, "%s:%d: ", file, line);
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "%s%s\n", *trial ? "\n    in: " : "", trial);
    *trial = '\0';
    fail();
    abort();
}

void check_status(ferry_status got, ferry_status want, const char *call, const char *file, int line)
{
    if (got != want)
        check_failed(file, line, "%s gave %s, not %s: %s", call, ferry_status_name(got),
                     ferry_status_name(want), got ? why.message : "no error");
    if (why.status != got)
        check_failed(file, line, "%s gave %s but recorded %s", call, ferry_status_name(got),
                     ferry_status_name(why.status));
    size_t length = strnlen(why.message, sizeof why.message);
    if (got && (!length || length == sizeof why.message || why.message[length - 1] == '\n'))
        check_failed(file, line, "%s left a malformed message", call);
}

void skip_because(const char *reason)
{
    printf("skipped: %s\n", reason);
    skip();
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    CHECK_MSG(memory, "no memory for %zu bytes", bytes);
    return memory;
}

void *map_zeros(size_t bytes)
{
    void *zeros = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK_MSG(zeros != MAP_FAILED, "cannot map %zu bytes", bytes);
    return zeros;
}

const char *scratch_root(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int scratch_file(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/ferry-test-XXXXXX", scratch_root());
    int fd = mkstemp(path);
    CHECK_MSG(fd >= 0 && unlink(path) == 0, "cannot create %s", path);
    return fd;
}

void write_at(int fd, uint64_t offset, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t n = pwrite(fd, (const char *)data + done, bytes - done, (off_t)(offset + done));
        CHECK_MSG(n > 0, "wrote only %zu of %zu bytes", done, bytes);
        done += (size_t)n;
    }
}

void read_at(int fd, uint64_t offset, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t n = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        CHECK_MSG(n > 0, "read only %zu of %zu bytes", done, bytes);
        done += (size_t)n;
    }
}

void sleep_ms(long milliseconds)
{
    struct timespec pause = { milliseconds / 1000, milliseconds % 1000 * 1000000 };
    nanosleep(&pause, NULL);
}
