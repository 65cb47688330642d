/* A kernel file on its way to a program. ferry preprocesses just enough of it to read the
 * declaration, and refuses a declaration that depends on anything it cannot be sure of. */
#ifndef FERRY_KERNEL_SOURCE_H
#define FERRY_KERNEL_SOURCE_H

#include "kernel/builtins.h"
#include "kernel/program.h"

/* A token after the expansion of object-like macros. */
typedef struct ferry_word {
    ferry_token token;
    const char *place; /* in `clean`: the token itself, or the macro that it came from */
    bool doubtful;     /* it depends on a condition that only a compiler can decide */
} ferry_word;

/* Ends with a word of the kind FERRY_TOKEN_END once it is complete. */
typedef struct ferry_words {
    ferry_word *list;
    size_t count, capacity;
} ferry_words;

#define FERRY_MACRO_BUCKETS 256

typedef struct ferry_reader {
    const char *name;
    ferry_error *error;
    /* A #define for each of the caller's macros, then from `start` on the file, with "\n" for its
     * line ends. This is what the compilers get. */
    ferry_text text;
    size_t start;
    /* The same without comments and line continuations, and with a NUL for each line end. Each of
     * its characters has its offset in `text`. */
    char *clean;
    size_t clean_length;
    uint32_t *origins;

    struct ferry_macro *macros[FERRY_MACRO_BUCKETS];
    size_t expansions;
    ferry_words code; /* all that is not a directive, nor skipped by one */
    ferry_builtins builtins;
    bool doubles;
} ferry_reader;

/* source.c */

/* Sets FERRY_E_COMPILE, with the line and column of `place`, which points into `clean`. */
void ferry_reader_blame(const ferry_reader *r, const char *place, const char *format, ...)
    FERRY_PRINTF(3, 4);
#define ferry_reader_fail(...) (ferry_reader_blame(__VA_ARGS__), FERRY_E_COMPILE)

/* source_macros.c */

/* Obeys the directives, fills `code`, and blanks the #includes in `text`. */
ferry_status ferry_reader_preprocess(ferry_reader *r);

/* Whether the file or the caller defines a macro of this name at any point. */
bool ferry_reader_defines(void *reader, ferry_token name);
void ferry_reader_free_macros(ferry_reader *r);

/* source_constant.c */

/* Evaluates the integer constant expression at `*next`, and moves past it. Returns false unless its
 * value is certain. */
bool ferry_evaluate_constant(const ferry_word **next, int64_t *value);

/* source_declaration.c */

ferry_status ferry_reader_declare(const ferry_reader *r, ferry_program *program);

#endif
