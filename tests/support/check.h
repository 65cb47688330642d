/* Assertions over cmocka that say which trial failed, and the small tools that every test needs.
 * Like cmocka's own, they may be used on the test's thread only. */
#ifndef FERRY_TESTS_CHECK_H
#define FERRY_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "ferry/ferry.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define EXIT_SKIPPED 77

/* The last argument of every call under CHECK_OK and CHECK_FAILS. */
extern ferry_error why;

#define CHECK(condition) CHECK_MSG(condition, "%s", #condition)
#define CHECK_MSG(condition, ...) \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_OK(call) CHECK_FAILS(call, FERRY_OK)
/* A failure must also leave its status and a well-formed message in `why`. */
#define CHECK_FAILS(call, want) \
    check_status((why.status = FERRY_OK, (call)), want, #call, __FILE__, __LINE__)
#define CHECK_SAYS(text) \
    CHECK_MSG(strstr(why.message, text), "\"%s\" does not say \"%s\"", why.message, text)

_Noreturn void check_failed(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_status(ferry_status got, ferry_status want, const char *call, const char *file,
                  int line);

/* Describes the trial in hand; the next failure prints it. */
void describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void skip_because(const char *reason);

/* Zeroed, and never NULL. */
void *allocate(size_t bytes);

/* Read-only zeros that take no memory. Release them with munmap. */
void *map_zeros(size_t bytes);

/* A read-write descriptor of an empty file that has no name. */
int scratch_file(void);
/* $TMPDIR, or /tmp. */
const char *scratch_root(void);
void write_at(int fd, uint64_t offset, const void *data, size_t bytes);
void read_at(int fd, uint64_t offset, void *data, size_t bytes);

void sleep_ms(long milliseconds);

#endif
