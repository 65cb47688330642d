/* NVRTC, found and loaded at run time. Nothing here needs a driver or a GPU. */
#ifndef FERRY_BACKENDS_CUDA_COMPILER_H
#define FERRY_BACKENDS_CUDA_COMPILER_H

#include "base/settings.h"
#include "base/text.h"
#include "kernel/cache.h"

#define CUDA_GROUP_SIZE 256

typedef struct _nvrtcProgram *nvrtc_program;

/* X(name without "nvrtc", result, parameters). A result of 0 is success. */
/* clang-format off */
#define NVRTC_FUNCTIONS(X)                                                           \
    X(Version, unsigned, int *, int *)                                               \
    X(GetErrorString, const char *, unsigned)                                        \
    X(GetNumSupportedArchs, unsigned, int *)                                         \
    X(GetSupportedArchs, unsigned, int *)                                            \
    X(CreateProgram, unsigned, nvrtc_program *, const char *, const char *, int,     \
      const char *const *, const char *const *)                                      \
    X(DestroyProgram, unsigned, nvrtc_program *)                                     \
    X(CompileProgram, unsigned, nvrtc_program, int, const char *const *)             \
    X(GetProgramLogSize, unsigned, nvrtc_program, size_t *)                          \
    X(GetProgramLog, unsigned, nvrtc_program, char *)                                \
    X(GetCUBINSize, unsigned, nvrtc_program, size_t *)                               \
    X(GetCUBIN, unsigned, nvrtc_program, char *)                                     \
    X(GetPTXSize, unsigned, nvrtc_program, size_t *)                                 \
    X(GetPTX, unsigned, nvrtc_program, char *)
/* clang-format on */

#define NVRTC_MEMBER(name, result, ...) result (*name)(__VA_ARGS__);
typedef struct nvrtc_api {
    NVRTC_FUNCTIONS(NVRTC_MEMBER)
} nvrtc_api;

/* One NVRTC library aimed at one architecture. It holds nothing that needs freeing. */
typedef struct cuda_compiler {
    nvrtc_api api;
    int major, minor;
    int target; /* such as 90 */
    bool ptx;   /* NVRTC predates the device, so the driver finishes the compilation */
} cuda_compiler;

/* Finds the newest NVRTC that can compile for `sm` (90 for compute capability 9.0) and whose output
 * a driver for CUDA `driver_major` can load. FERRY_E_UNSUPPORTED names what to install. */
ferry_status ferry_cuda_compiler_find(const ferry_settings *settings, int driver_major, int sm,
                                      cuda_compiler *compiler, ferry_error *error);

/* Appends everything that determines what ferry_cuda_compile makes of `source`. */
void ferry_cuda_cache_key(const cuda_compiler *compiler, const char *source, ferry_text *key);

/* Compiles `source`, behind the prelude, to a cubin or to PTX. */
ferry_status ferry_cuda_compile(const cuda_compiler *compiler, const char *source,
                                ferry_blob *image, ferry_error *error);

#endif
