/* --param NAME=VALUE: the numbers that an expression or a kernel refers to by name. */
#ifndef CLI_PARAMS_H
#define CLI_PARAMS_H

#include "command.h"

/* `values` points into `names`, so the struct must not move. */
typedef struct cli_params {
    size_t count;
    ferry_param values[FERRY_MAX_PARAMS];
    char names[FERRY_MAX_PARAMS][64];
} cli_params;

ferry_status cli_parse_param(const char *text, void *field, ferry_error *error);

/* The option for a cli_params at `place` in a table's settings. */
#define CLI_PARAM_OPTION(place)                                                            \
    {                                                                                      \
        .name = "param", .value = "NAME=VALUE",                                            \
        .help = "Give a name a number; repeat for more. A new value needs no new compile", \
        .parse = cli_parse_param, .offset = (place)                                        \
    }

#endif
