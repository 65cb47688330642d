/* NVIDIA GPUs through the CUDA driver API, on each device's primary context. */
#ifndef FERRY_BACKENDS_CUDA_BACKEND_H
#define FERRY_BACKENDS_CUDA_BACKEND_H

#include "device/backend.h"

extern const ferry_backend ferry_backend_cuda;

#endif
