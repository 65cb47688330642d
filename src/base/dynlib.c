#include "base/dynlib.h"

#include <dlfcn.h>
#include <string.h>

static ferry_status load(const char *name, ferry_symbols symbols, void *table, ferry_error *error)
{
    void *library = name ? dlopen(name, RTLD_LAZY | RTLD_LOCAL) : RTLD_DEFAULT;
    if (name && !library) {
        const char *why = dlerror();
        return ferry_fail(error, FERRY_E_UNSUPPORTED, "%s", why ? why : name);
    }
    for (size_t i = 0; i < symbols.count; i++) {
        void *function = dlsym(library, symbols.list[i].name);
        if (!function)
            return ferry_fail(error, FERRY_E_UNSUPPORTED, "%s has no function %s",
                              name ? name : "the program", symbols.list[i].name);
        memcpy((char *)table + symbols.list[i].offset, (const void *)&function, sizeof function);
    }
    return FERRY_OK;
}

ferry_status ferry_dynlib_load(const char *const *names, size_t name_count, ferry_symbols symbols,
                               void *table, ferry_error *error)
{
    for (size_t i = 0; i < name_count; i++)
        if (load(names[i], symbols, table, i + 1 == name_count ? error : NULL) == FERRY_OK)
            return FERRY_OK;
    return FERRY_E_UNSUPPORTED;
}
