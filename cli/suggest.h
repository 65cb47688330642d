/* Finds the name that a mistyped word was meant to be. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include <stddef.h>

/* Set `word` and `length`, zero the rest, and offer every known name. */
typedef struct cli_suggestion {
    const char *word;
    size_t length;
    const char *best; /* NULL while no name is near */
    size_t distance;
} cli_suggestion;

void cli_suggest(cli_suggestion *suggestion, const char *name);

#endif
