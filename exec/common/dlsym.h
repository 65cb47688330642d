/* The library is preloaded, and its dlsym is the one that every object in the program calls. */
#ifndef EXEC_COMMON_DLSYM_H
#define EXEC_COMMON_DLSYM_H

#include <stdbool.h>

/* The C library's own, past every interposer. It finds nothing if the C library is preloaded ahead
 * of this one, whose overrides nobody then calls. */
void *exec_dlsym(void *handle, const char *name);

/* The rest is defined by the interposers, either of which a build may lack. */
#pragma GCC visibility push(hidden)

/* Whether there is a wrapper for a function of this name. */
bool cuda_wraps(const char *name);

/* The wrapper if `function` is one of the driver's that has one, and otherwise `function`. */
void *cuda_wrap(void *function);

/* Puts the wrappers into the objects that have been loaded since the last call. `handle` is
 * dlsym's. */
void cuda_rebind_linked(void *handle);

/* What to answer in place of `found`, a library's clGetExtensionFunctionAddress. */
void *exec_opencl_entry(void *found);

#pragma GCC visibility pop

#endif
