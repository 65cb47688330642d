/* Libraries that are loaded at run time, so that ferry starts on machines without them. */
#ifndef FERRY_BASE_DYNLIB_H
#define FERRY_BASE_DYNLIB_H

#include "base/error.h"

/* A function's name, and the offset of its pointer in the caller's table. */
typedef struct ferry_symbol {
    const char *name;
    size_t offset;
} ferry_symbol;

typedef struct ferry_symbols {
    const ferry_symbol *list;
    size_t count;
} ferry_symbols;

/* Loads the first of `names` that has every symbol, and fills `table`. A NULL name stands for what
 * the process has linked or preloaded. Nothing is ever unloaded: drivers leave threads and exit
 * handlers behind. FERRY_E_UNSUPPORTED says why the last name failed. */
ferry_status ferry_dynlib_load(const char *const *names, size_t name_count, ferry_symbols symbols,
                               void *table, ferry_error *error);

#endif
