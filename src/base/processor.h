/* What differs between the host's processors: vector sets and floating-point modes. */
#ifndef FERRY_BASE_PROCESSOR_H
#define FERRY_BASE_PROCESSOR_H

#include "ferry/status.h"

/* Each includes those before it. The baseline is SSE2 on x86-64, and NEON on Arm. */
typedef enum ferry_isa {
    FERRY_ISA_BASELINE,
    FERRY_ISA_AVX2,
    FERRY_ISA_AVX512,
    FERRY_ISA_COUNT
} ferry_isa;

const char *ferry_isa_name(ferry_isa isa);

/* The set called `name`, or the widest that this processor has for NULL. */
ferry_status ferry_isa_choose(const char *name, ferry_isa *isa, ferry_error *error);

/* Puts the thread in IEEE's default mode, whatever the application chose: round to nearest, keep
 * subnormals, trap nothing. Returns what ferry_float_mode_restore needs. */
uint64_t ferry_float_mode_reset(void);
void ferry_float_mode_restore(uint64_t mode);

#endif
