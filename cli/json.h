/* Writes one JSON document to standard output. `key` names a member of an object, and is NULL for
 * an element of an array. Write errors are left for cli_flush_output. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "ferry/ferry.h"

typedef struct cli_json {
    int depth;
    int inline_depth; /* the depth from which values share a line; 0 if none do */
    bool empty;       /* the innermost container has no value yet */
    char closers[16]; /* documents are shallow */
} cli_json;

typedef enum cli_json_style {
    CLI_JSON_LINES,
    CLI_JSON_INLINE
} cli_json_style;

/* Opens the document, writes "schema" and opens the object "result". */
void cli_json_begin(cli_json *json);

/* Closes whatever is open. */
void cli_json_end(cli_json *json);

void cli_json_object(cli_json *json, const char *key, cli_json_style style);
void cli_json_array(cli_json *json, const char *key, cli_json_style style);
void cli_json_close(cli_json *json);

/* Starts a value that the caller prints, and returns the column that it starts in. */
int cli_json_key(cli_json *json, const char *key);

/* What the library uses for "unknown" becomes null: NULL, FERRY_UNKNOWN and a negative number.
 * Bytes that are not UTF-8 become U+FFFD. */
void cli_json_null(cli_json *json, const char *key);
void cli_json_string(cli_json *json, const char *key, const char *text);
void cli_json_size(cli_json *json, const char *key, uint64_t value);
void cli_json_count(cli_json *json, const char *key, int32_t value);
void cli_json_flag(cli_json *json, const char *key, int32_t value);
void cli_json_real(cli_json *json, const char *key, double value);

/* Prints a bare number: in full, and as a string if it is not finite. */
void cli_json_print_number(const ferry_number *number);

#endif
