/* The program's contexts. ferry retains one that it works in, with all its device memory, so each
 * has a ferry_context of its own, which ends when the program releases it for the last time. */
#ifndef EXEC_OPENCL_CONTEXTS_H
#define EXEC_OPENCL_CONTEXTS_H

#include "exec/opencl/driver.h"
#include "exec/opencl/registry.h"

typedef struct opencl_context {
    opencl_entry entry; /* the program's references, and those of copies under way */
    ferry_context *_Atomic ferry;
    ferry_device *_Atomic started;  /* the latest that was found to have room for ferry */
    _Atomic uint64_t seen;          /* see exec_start_pays */
    void *_Atomic bands;            /* pinned memory of `ferry`, while no rectangular copy has it */
    _Atomic cl_command_queue queue; /* for filling new buffers, while none is being filled */
} opencl_context;

typedef void CL_CALLBACK opencl_notify_fn(const char *, const void *, size_t, void *);

/* Notes a context that a driver returned, which may be NULL, and returns it. */
cl_context opencl_context_made(cl_context context);

/* Whether a copy of this size could be worth taking. */
bool opencl_is_large(uint64_t bytes);

/* NULL unless ferry is expected to be quicker than the driver at this large copy. Give it back with
 * opencl_context_release. */
opencl_context *opencl_context_for_copy(cl_context context, cl_device_id device,
                                        exec_direction direction, uint64_t bytes);
EXEC_ASIDE void opencl_context_release(opencl_context *context);

/* NULL if it cannot be made. Call it after exec_enter. */
ferry_context *opencl_context_ferry(opencl_context *context);

#endif
