/* The host's own processor. The engine calls its kernels directly, so it has no operations. */
#ifndef FERRY_BACKENDS_CPU_BACKEND_H
#define FERRY_BACKENDS_CPU_BACKEND_H

#include "device/backend.h"

extern const ferry_backend ferry_backend_cpu;

#endif
