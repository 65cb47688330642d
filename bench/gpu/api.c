#include "gpu/api.h"

#include "support/fail.h"

#include <dlfcn.h>
#include <string.h>

void bench_resolve(void *library, const char *symbol, void *function_pointer)
{
    void *address = dlsym(library, symbol);
    if (!address)
        bench_fail("the driver lacks %s", symbol);
    memcpy(function_pointer, &address, sizeof address);
}
