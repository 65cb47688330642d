/* The library's own names for things, and numbers as text. */
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/internal.h"
#include "base/arith.h"

#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)

const char *ferry_version(void)
{
    return TEXT(FERRY_VERSION_MAJOR) "." TEXT(FERRY_VERSION_MINOR) "." TEXT(FERRY_VERSION_PATCH);
}

const char *ferry_status_name(ferry_status status)
{
    static const char *const names[] = {
        "FERRY_OK",          "FERRY_E_ARGUMENT",  "FERRY_E_RANGE",
        "FERRY_E_MEMORY",    "FERRY_E_BUDGET",    "FERRY_E_IO",
        "FERRY_E_FORMAT",    "FERRY_E_NO_DEVICE", "FERRY_E_UNSUPPORTED",
        "FERRY_E_DEVICE",    "FERRY_E_COMPILE",   "FERRY_E_OVERFLOW",
        "FERRY_E_CANCELLED",
    };
    const size_t index = (size_t)(-(int64_t)status);
    return index < FERRY_COUNT_OF(names) ? names[index] : "an unknown status";
}

const char *ferry_route_name(ferry_route route)
{
    static const char *const names[] = { "driver",    "staged",   "direct",
                                         "zero-copy", "resident", "host" };
    for (unsigned bit = 0; bit < FERRY_COUNT_OF(names); bit++)
        if ((unsigned)route == 1U << bit)
            return names[bit];
    return route == FERRY_ROUTE_AUTO ? "auto" : NULL;
}

static void format_integer(ferry_int128 value, char *text)
{
    ferry_uwide size = (ferry_uwide)(uint64_t)value.high << 64 | value.low;
    if (value.high < 0) {
        size = -size;
        *text++ = '-';
    }
    char digits[40];
    size_t count = 0;
    do {
        digits[count++] = (char)('0' + size % 10);
        size /= 10;
    } while (size);
    while (count)
        *text++ = digits[--count];
    *text = '\0';
}

static void format_real(double value, char *text)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t before = plain ? uselocale(plain) : (locale_t)0;
    /* %g drops trailing zeros, so only subnormals can be shorter than what 15 digits give. */
    for (int digits = fabs(value) < DBL_MIN ? 1 : 15; digits <= 17; digits++) {
        (void)snprintf(text, FERRY_NUMBER_CHARS, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    if (plain) {
        uselocale(before);
        freelocale(plain);
    }
}

char *ferry_number_format(const ferry_number *number, char text[FERRY_NUMBER_CHARS])
{
    if (!text)
        return NULL;
    const uint64_t mode = ferry_float_mode_reset();
    if (number && number->is_integer)
        format_integer(number->integer, text);
    else if (!number || isnan(number->real))
        (void)snprintf(text, FERRY_NUMBER_CHARS, "nan");
    else if (number->real == 0 && signbit(number->real))
        (void)snprintf(text, FERRY_NUMBER_CHARS, "-0.0"); /* many parsers read "-0" as 0 */
    else
        format_real(number->real, text);
    ferry_float_mode_restore(mode);
    return text;
}
