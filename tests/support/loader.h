/* Calls a driver without linking against it, so that a test builds and starts where there is none.
 */
#ifndef FERRY_TESTS_LOADER_H
#define FERRY_TESTS_LOADER_H

#include <dlfcn.h>

#include "support/check.h"

/* The function `name` of `library`, typed by its declaration. A name that the vendor's header
 * defines as a macro, such as cuMemAlloc, is looked up as what it stands for. */
#define LOADED(library, name) (__extension__(__typeof__(&(name))) load_symbol(library, QUOTE(name)))
#define QUOTE(name) #name

static inline void *load_symbol(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    void *symbol = handle ? dlsym(handle, name) : NULL;
    CHECK_MSG(symbol, "no %s in %s", name, library);
    return symbol;
}

#endif
