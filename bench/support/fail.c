#include "support/fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void bench_fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fflush(stdout);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    /* Drivers' exit handlers can hang while other threads still run. */
    _exit(BENCH_FAILED);
}

void bench_require(ferry_status status, const ferry_error *error)
{
    if (status != FERRY_OK)
        bench_fail("%s: %s", ferry_status_name(status), error->message);
}

void *bench_alloc(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), bytes))
        bench_fail("cannot allocate %zu bytes; try a smaller --bytes", bytes);
    return memory;
}
