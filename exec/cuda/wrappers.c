/* A wrapper for each entry point in CU_WRAPPED.
 *
 * The library defines none of the driver's names, so a program that looks for one finds what it
 * would have found anyway, or nothing. Only an answer that is the driver's very function is
 * exchanged for its wrapper: in dlsym, in cuGetProcAddress, and in linked objects (linked.c). */
#include <string.h>

#include "exec/common/dlsym.h"
#include "exec/cuda/call.h"
#include "exec/cuda/pointers.h"
#include "exec/cuda/sites.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the parameters and arguments bring their own */
#define WRAP_COPY(symbol, parameters, arguments, description, given, implied)                   \
    EXEC_IN_ONE_PIECE static cu_result wrap_##symbol parameters                                 \
    {                                                                                           \
        cuda_call call;                                                                         \
        description;                                                                            \
        call.regular &= given || !call.batch; /* some batches refuse NULL, whatever it means */ \
        call.stream = given ? given : implied;                                                  \
        return cuda_call_end(&call, cuda_call_take(&call) ? CU_OK : cu.symbol arguments);       \
    }

/* Even a call that fails may end a capture, so the stream is asked before and after. */
#define WRAP_CAPTURE(symbol, parameters, arguments, implied)          \
    static cu_result wrap_##symbol parameters                         \
    {                                                                 \
        cu_stream watched = stream ? stream : implied;                \
        const bool before = cuda_is_capturing(watched);               \
        cuda_count_captures(1);                                       \
        const cu_result result = cu.symbol arguments;                 \
        cuda_count_captures(cuda_is_capturing(watched) - before - 1); \
        return result;                                                \
    }

#define WRAP_ENDING(symbol, parameters, arguments, preparation) \
    static cu_result wrap_##symbol parameters                   \
    {                                                           \
        preparation;                                            \
        const cu_result result = cu.symbol arguments;           \
        cuda_forget_pointers();                                 \
        cuda_ending_over();                                     \
        return result;                                          \
    }

#define WRAP_PINNING(symbol, parameters, arguments, sequel) \
    static cu_result wrap_##symbol parameters               \
    {                                                       \
        const cu_result result = cu.symbol arguments;       \
        if (result == CU_OK)                                \
            sequel;                                         \
        return result;                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CU_COPIES(WRAP_COPY)
CU_CAPTURES(WRAP_CAPTURE)
CU_ENDINGS(WRAP_ENDING)
CU_PINNINGS(WRAP_PINNING)

static cu_result wrap_cuDevicePrimaryCtxRetain(cu_context *context, int device)
{
    const cu_result result = cu.cuDevicePrimaryCtxRetain(context, device);
    if (result == CU_OK)
        cuda_primary_retained(device);
    return result;
}

/* The name and the version select a function in ways that change with each release. Its address
 * says which one it is, and one that we do not know stays as it is. */
static cu_result wrap_answer(cu_result result, void **function)
{
    if (result == CU_OK && function)
        *function = cuda_wrap(*function);
    return result;
}

static cu_result wrap_cuGetProcAddress(const char *name, void **function, int version,
                                       uint64_t flags)
{
    return wrap_answer(cu.cuGetProcAddress(name, function, version, flags), function);
}

static cu_result wrap_cuGetProcAddress_v2(const char *name, void **function, int version,
                                          uint64_t flags, unsigned *status)
{
    return wrap_answer(cu.cuGetProcAddress_v2(name, function, version, flags, status), function);
}

typedef struct entry {
    const char *name;
    void *wrapper;
    size_t offset; /* in `cu` */
} entry;

#define ENTRY(symbol, ...) \
    { #symbol, __extension__(void *) wrap_##symbol, offsetof(cu_driver, symbol) },
static const entry entries[] = { CU_WRAPPED(ENTRY){ 0 } };

static void *original_of(const entry *e)
{
    void *function;
    memcpy((void *)&function, (const char *)&cu + e->offset, sizeof function);
    return function;
}

bool cuda_wraps(const char *name)
{
    if (name[0] != 'c' || name[1] != 'u')
        return false;
    for (const entry *e = entries; e->name; e++)
        if (name[2] == e->name[2] && strcmp(name, e->name) == 0)
            return true;
    return false;
}

void *cuda_wrap(void *function)
{
    if (function && cuda_find_driver())
        for (const entry *e = entries; e->name; e++)
            if (original_of(e) == function)
                return e->wrapper;
    return function;
}

/* A libferry of the program's own looks for this, so that its copies are not staged twice. What it
 * pins must still be seen. */
EXEC_EXPORT void *ferry_exec_unwrap(void *function);

void *ferry_exec_unwrap(void *function)
{
#define IS(symbol, ...) function == __extension__(void *) wrap_##symbol ||
    if (CU_PINNINGS(IS) false)
        return function;
    for (const entry *e = entries; e->name; e++)
        if (e->wrapper == function)
            return original_of(e);
    return function;
}
