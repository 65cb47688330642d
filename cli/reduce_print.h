/* Prints the statistics of `ferry reduce`, for people or as JSON. */
#ifndef CLI_REDUCE_PRINT_H
#define CLI_REDUCE_PRINT_H

#include "reduce_table.h"

typedef struct reduce_results {
    const reduce_query *query;
    cli_operands files;
    const reduce_table *tables; /* one for each file */
    bool each;                  /* name the files */
} reduce_results;

/* Takes a reduce_results. */
cli_result_printer reduce_print;

#endif
