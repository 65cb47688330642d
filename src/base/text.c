#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(ferry_text *text, size_t more)
{
    if (text->failed)
        return false;
    if (text->length + more < text->capacity)
        return true;
    const size_t capacity = 2 * (text->length + more) + 256;
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void ferry_text_append(ferry_text *text, const char *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ferry_text_add(ferry_text *text, const char *string)
{
    ferry_text_append(text, string, strlen(string));
}

void ferry_text_printf(ferry_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        text->failed = true;
    if (!reserve(text, (size_t)length))
        return;
    va_start(arguments, format);
    (void)vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void ferry_text_free(ferry_text *text)
{
    free(text->data);
    *text = (ferry_text){ 0 };
}

/* FNV-1a. Saved partials carry it, so it must never change. */
uint64_t ferry_hash(uint64_t seed, const void *bytes, size_t length)
{
    const uint64_t basis = UINT64_C(0xcbf29ce484222325);
    uint64_t hash = seed ^ basis;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
