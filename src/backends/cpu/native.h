/* Programs for the host's own processor: ferry_backend.build_native and destroy_native. */
#ifndef FERRY_BACKENDS_CPU_NATIVE_H
#define FERRY_BACKENDS_CPU_NATIVE_H

#include "device/backend.h"

ferry_status ferry_native_build(const ferry_settings *settings, const char *source,
                                ferry_native **built, ferry_error *error);
void ferry_native_destroy(ferry_native *built);

#endif
