/* What compiled kernels depend on in this machine: its processor and its C library. */
#ifndef FERRY_BACKENDS_CPU_TARGET_H
#define FERRY_BACKENDS_CPU_TARGET_H

#include "base/processor.h"
#include "base/text.h"

/* The compiler's flags for `isa`, ending with NULL. With `native`, also for all else that this
 * processor has. */
const char *const *ferry_target_flags(ferry_isa isa, bool native);

/* Appends a line that differs between machines that could not share a kernel. */
void ferry_target_describe(ferry_text *text);

/* Appends the prelude's declaration for each function that this system has in vector form. Returns
 * the path of the library that holds them, valid for ever, or NULL if there is none. */
const char *ferry_target_declare_maths(ferry_text *text);

#endif
