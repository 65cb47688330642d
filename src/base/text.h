/* A string that grows. Running out of memory is remembered, so callers check once at the end. */
#ifndef FERRY_BASE_TEXT_H
#define FERRY_BASE_TEXT_H

#include "base/error.h"

/* Starts as all zeros. */
typedef struct ferry_text {
    char *data;
    size_t length, capacity;
    bool failed;
} ferry_text;

void ferry_text_append(ferry_text *text, const char *bytes, size_t length);
void ferry_text_add(ferry_text *text, const char *string);
void ferry_text_printf(ferry_text *text, const char *format, ...) FERRY_PRINTF(2, 3);
void ferry_text_free(ferry_text *text);

/* Not for security: it names cache entries and detects damage. Start `seed` at 0. */
uint64_t ferry_hash(uint64_t seed, const void *bytes, size_t length);

#endif
