/* Whether the hot loops vectorised, from gcc's -fopt-info-vec or clang's -Rpass. */
#ifndef FERRY_BACKENDS_CPU_VERDICT_H
#define FERRY_BACKENDS_CPU_VERDICT_H

#include "device/backend.h"

/* Only remarks on the lines of `unit` that start with FERRY_HOT_LOOP count, and one such loop that
 * stayed scalar decides. `remarks` may be NULL. */
void ferry_verdict_read(const char *compiler, const char *remarks, const char *unit,
                        ferry_verdict *verdict);

#endif
