/* The sanitizers call dlsym before they are ready themselves, so this file is never instrumented.
 */
#include "exec/common/dlsym.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "exec/common/exec.h"

#pragma weak cuda_wraps
#pragma weak cuda_wrap
#pragma weak cuda_rebind_linked
#pragma weak exec_opencl_entry

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

typedef void *(*lookup)(void *handle, const char *name);

static atomic_bool constructed;

static lookup libc_lookup(void)
{
    static _Atomic lookup known;
    if (!known)
        known = __extension__(lookup) dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    return known;
}

void *exec_dlsym(void *handle, const char *name)
{
    const lookup libc = libc_lookup();
    return libc ? libc(handle, name) : NULL;
}

/* The one that the program would have called, which may be another interposer's. */
static lookup next_lookup(void)
{
    static _Atomic lookup known;
    if (!known)
        known = __extension__(lookup) exec_dlsym(RTLD_NEXT, "dlsym");
    return known;
}

static void *cuda_lookup(void *handle, const char *name)
{
    return cuda_wrap(next_lookup()(handle, name));
}

static void *opencl_lookup(void *handle, const char *name)
{
    void *found = next_lookup()(handle, name);
    return found ? exec_opencl_entry(found) : NULL;
}

/* Whoever asks for RTLD_NEXT is an interposer too, and gets what it asks for. A program that has
 * loaded a library looks something up in it next, so this is when we hear of new ones. */
__attribute__((noinline)) static lookup choose(void *handle, const char *name)
{
    const lookup next = next_lookup();
    if (handle == RTLD_NEXT || !constructed || exec_is_ferry())
        return next;
    if (exec_opencl_entry && handle != RTLD_DEFAULT &&
        strcmp(name, "clGetExtensionFunctionAddress") == 0)
        return opencl_lookup;
    if (!cuda_wrap)
        return next;
    const int before = errno;
    cuda_rebind_linked(handle);
    void *answer = cuda_wraps(name) ? next(handle, name) : NULL;
    const bool wrapped = answer && cuda_wrap(answer) != answer;
    errno = before;
    return wrapped ? cuda_lookup : next;
}

/* The meaning of RTLD_NEXT and RTLD_DEFAULT depends on who calls, which the C library tells from
 * the return address. So this must be a tail call: see CMakeLists.txt. */
EXEC_EXPORT void *dlsym(void *restrict handle, const char *restrict name)
{
    return choose(handle, name)(handle, name);
}

__attribute__((constructor)) static void start(void)
{
    const int before = errno;
    if (cuda_rebind_linked)
        cuda_rebind_linked(RTLD_DEFAULT);
    constructed = true;
    errno = before;
}

/* AddressSanitizer would stop a program in which any library comes before its own, for fear that
 * this one replaces malloc. */
EXEC_EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
