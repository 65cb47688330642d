/* Errors and warnings. The command words its errors as the library does, into a ferry_error, and
 * only main prints one. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include "ferry/ferry.h"

#include <stdio.h>

#define CLI_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define CLI_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Words an error and yields its status. A macro, so that analysers see that it never succeeds. */
#define CLI_FAIL(error, code, ...) (cli_error_set((error), (code), __VA_ARGS__), (code))
#define CLI_REFUSE(error, ...) CLI_FAIL(error, FERRY_E_ARGUMENT, __VA_ARGS__)
#define CLI_NO_MEMORY(error) CLI_FAIL(error, FERRY_E_MEMORY, "out of memory")

void cli_error_set(ferry_error *error, ferry_status status, const char *format, ...)
    CLI_PRINTF(3, 4);

/* Adds text before or after the message. */
void cli_error_prepend(ferry_error *error, const char *format, ...) CLI_PRINTF(2, 3);
void cli_error_append(ferry_error *error, const char *format, ...) CLI_PRINTF(2, 3);

void cli_print_error(const ferry_error *error);
void cli_print_warning(const char *text);

/* Writes text with '?' for each control character, so that a file's name cannot break a line or
 * steer the terminal. */
void cli_print_plain(FILE *stream, const char *text);

#endif
