/* Devices of OpenCL 1.2 and later, through the system's loader. */
#ifndef FERRY_BACKENDS_OPENCL_BACKEND_H
#define FERRY_BACKENDS_OPENCL_BACKEND_H

#include "device/backend.h"

extern const ferry_backend ferry_backend_opencl;

#endif
