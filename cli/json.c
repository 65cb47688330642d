#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    SCHEMA = 1,
    INDENT = 2
};

/* The length of the UTF-8 character at `text`, or 0 if it is malformed. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    const size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    uint32_t code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static void print_string(const char *string)
{
    putchar('"');
    for (const unsigned char *text = (const unsigned char *)string; *text;) {
        const size_t length = character_length(text);
        if (!length)
            fputs("\\ufffd", stdout);
        else if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if (*text < ' ' || *text == 0x7f)
            printf("\\u%04x", *text);
        else
            fwrite(text, 1, length, stdout);
        text += length ? length : 1;
    }
    putchar('"');
}

int cli_json_key(cli_json *json, const char *key)
{
    if (!json->empty)
        fputs(json->inline_depth ? ", " : ",", stdout);
    json->empty = false;
    const int column = INDENT * json->depth;
    if (json->depth && !json->inline_depth)
        printf("\n%*s", column, "");
    return key ? column + printf("\"%s\": ", key) : column;
}

static void open_container(cli_json *json, const char *key, const char brackets[2],
                           cli_json_style style)
{
    cli_json_key(json, key);
    putchar(brackets[0]);
    json->closers[json->depth++] = brackets[1];
    json->empty = true;
    if (style == CLI_JSON_INLINE && !json->inline_depth)
        json->inline_depth = json->depth;
}

void cli_json_object(cli_json *json, const char *key, cli_json_style style)
{
    open_container(json, key, "{}", style);
}

void cli_json_array(cli_json *json, const char *key, cli_json_style style)
{
    open_container(json, key, "[]", style);
}

void cli_json_close(cli_json *json)
{
    json->depth--;
    if (!json->inline_depth && !json->empty)
        printf("\n%*s", INDENT * json->depth, "");
    putchar(json->closers[json->depth]);
    json->empty = false;
    if (json->inline_depth > json->depth)
        json->inline_depth = 0;
}

void cli_json_begin(cli_json *json)
{
    *json = (cli_json){ .empty = true };
    cli_json_object(json, NULL, CLI_JSON_LINES);
    cli_json_count(json, "schema", SCHEMA);
    cli_json_object(json, "result", CLI_JSON_LINES);
}

void cli_json_end(cli_json *json)
{
    while (json->depth)
        cli_json_close(json);
    putchar('\n');
}

void cli_json_null(cli_json *json, const char *key)
{
    cli_json_key(json, key);
    fputs("null", stdout);
}

void cli_json_string(cli_json *json, const char *key, const char *text)
{
    cli_json_key(json, key);
    if (text)
        print_string(text);
    else
        fputs("null", stdout);
}

void cli_json_size(cli_json *json, const char *key, uint64_t value)
{
    cli_json_key(json, key);
    if (value == FERRY_UNKNOWN)
        fputs("null", stdout);
    else
        printf("%" PRIu64, value);
}

void cli_json_count(cli_json *json, const char *key, int32_t value)
{
    cli_json_size(json, key, value < 0 ? FERRY_UNKNOWN : (uint64_t)value);
}

void cli_json_flag(cli_json *json, const char *key, int32_t value)
{
    cli_json_key(json, key);
    fputs(value < 0 ? "null" : value ? "true" : "false", stdout);
}

void cli_json_real(cli_json *json, const char *key, double value)
{
    cli_json_key(json, key);
    cli_json_print_number(&(ferry_number){ .real = value });
}

void cli_json_print_number(const ferry_number *number)
{
    char text[FERRY_NUMBER_CHARS];
    ferry_number_format(number, text);
    if (number->is_integer || isfinite(number->real))
        fputs(text, stdout);
    else
        print_string(text);
}
