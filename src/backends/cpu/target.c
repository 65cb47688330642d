#include "backends/cpu/target.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/arith.h"

static const char *c_library(void)
{
#ifdef __GLIBC__
    return gnu_get_libc_version();
#else
    return "";
#endif
}

#if defined(__x86_64__)

const char *const *ferry_target_flags(ferry_isa isa, bool native)
{
    static const char *const chosen[FERRY_ISA_COUNT][4] = {
        { "-march=x86-64" },
        { "-march=haswell", "-mtune=generic" },
        { "-march=skylake-avx512", "-mtune=generic", "-mprefer-vector-width=512" },
    };
    /* Under an emulator such as valgrind, the compiler sees more than this process can run. */
    static const char *const widest[FERRY_ISA_COUNT][4] = {
        { "-march=native", "-mno-avx2" },
        { "-march=native", "-mno-avx512f", "-mprefer-vector-width=256" },
        { "-march=native", "-mprefer-vector-width=512" },
    };
    return native ? widest[isa] : chosen[isa];
}

void ferry_target_describe(ferry_text *text)
{
    static const unsigned leaves[][2] = { { 1, 0 }, { 7, 0 }, { 7, 1 }, { 0x80000001, 0 } };
    ferry_text_printf(text, "x86-64 %s", c_library());
    for (size_t i = 0; i < FERRY_COUNT_OF(leaves); i++) {
        unsigned a, b, c, d;
        __cpuid_count(leaves[i][0], leaves[i][1], a, b, c, d);
        /* The first leaf's second word numbers the core that asks. */
        ferry_text_printf(text, " %x.%x.%x.%x", a, i ? b : 0, c, d);
    }
    ferry_text_add(text, "\n");
}

/* The vector ABI names a function by its instruction set, lanes and arguments. glibc adds each
 * function for all sets and both types at once, so one name stands for the rest. */
static bool has_function(void *library, const char *name, int arguments)
{
    char symbol[32];
    (void)snprintf(symbol, sizeof symbol, "_ZGVeN16%.*s_%sf", arguments, "vv", name);
    return dlsym(library, symbol) != NULL;
}

const char *ferry_target_declare_maths(ferry_text *text)
{
    static const char *const names[] = { "acos",  "acosh", "asin", "asinh", "atan",  "atan2",
                                         "atanh", "cbrt",  "cos",  "cosh",  "erf",   "erfc",
                                         "exp",   "exp10", "exp2", "expm1", "hypot", "log",
                                         "log10", "log1p", "log2", "pow",   "sin",   "sinh",
                                         "tan",   "tanh" };
    void *library = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_LOCAL); /* never closed */
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return NULL;
    for (size_t i = 0; i < FERRY_COUNT_OF(names); i++)
        for (int arguments = 1; arguments <= 2; arguments++)
            if (has_function(library, names[i], arguments))
                ferry_text_printf(text, "FERRY_SIMD_%d(%s)\n", arguments, names[i]);
    return map->l_name;
}

#else

const char *const *ferry_target_flags(ferry_isa isa, bool native)
{
    (void)isa, (void)native;
    static const char *const none[] = { NULL };
    return none;
}

void ferry_target_describe(ferry_text *text)
{
    ferry_text_printf(text, "%s %lx %lx\n", c_library(), getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}

const char *ferry_target_declare_maths(ferry_text *text)
{
    (void)text;
    return NULL;
}

#endif
