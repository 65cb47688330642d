/* The part of CUDA's driver API that the interposer wraps or calls, declared here so that a build
 * needs no toolkit. A test compares it with cuda.h. */
#ifndef EXEC_CUDA_DRIVER_H
#define EXEC_CUDA_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CU_LIBRARY "libcuda.so.1"
/* A later major release may change what a copy promises. */
#define CU_NEWEST_KNOWN 13

typedef unsigned cu_result;
typedef unsigned long long cu_pointer;
typedef struct CUctx_st *cu_context;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;

/* The two meanings that a NULL stream can have. */
#define CU_LEGACY ((cu_stream)1)
#define CU_PER_THREAD ((cu_stream)2)

/* X(our name, the toolkit's name, value) */
#define CU_CONSTANTS(X)                                                 \
    X(CU_OK, CUDA_SUCCESS, 0)                                           \
    X(CU_NOT_READY, CUDA_ERROR_NOT_READY, 600)                          \
    X(CU_HOST, CU_MEMORYTYPE_HOST, 1)                                   \
    X(CU_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                               \
    X(CU_ARRAY, CU_MEMORYTYPE_ARRAY, 3)                                 \
    X(CU_UNIFIED, CU_MEMORYTYPE_UNIFIED, 4)                             \
    X(CU_ASK_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                  \
    X(CU_ASK_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
    X(CU_ASK_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)               \
    X(CU_ASK_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)           \
    X(CU_ASK_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)          \
    X(CU_ASK_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                 \
    X(CU_IS_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)             \
    X(CU_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                    \
    X(CU_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                         \
    X(CU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                     \
    X(CU_FIRST_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)             \
    X(CU_LAST_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_ANY, 3)                 \
    X(CU_PREFER_OVERLAP, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE, 1) \
    X(CU_OPERAND_POINTER, CU_MEMCPY_OPERAND_TYPE_POINTER, 1)

#define CU_ENUMERATOR(name, theirs, value) name = (value),
enum {
    CU_CONSTANTS(CU_ENUMERATOR)
};

typedef struct cu_end_2d {
    size_t x, y;
    unsigned type;
    void *host;
    cu_pointer device;
    void *array;
    size_t pitch;
} cu_end_2d;

typedef struct cu_copy_2d {
    cu_end_2d from, to;
    size_t width, height;
} cu_copy_2d;

typedef struct cu_end_3d {
    size_t x, y, z, level;
    unsigned type;
    void *host;
    cu_pointer device;
    void *array, *reserved;
    size_t pitch, height;
} cu_end_3d;

typedef struct cu_copy_3d {
    cu_end_3d from, to;
    size_t width, height, depth;
} cu_copy_3d;

typedef struct cu_location {
    unsigned type;
    int id;
} cu_location;

typedef struct cu_batch_attributes {
    unsigned order;
    cu_location from_hint, to_hint;
    unsigned flags;
} cu_batch_attributes;

/* As it is for CU_OPERAND_POINTER. */
typedef struct cu_operand {
    unsigned type;
    cu_pointer address;
    size_t pitch, height;
    cu_location hint;
} cu_operand;

typedef struct cu_batch_3d {
    cu_operand from, to;
    size_t width, height, depth;
    unsigned order, flags;
} cu_batch_3d;

/* The lists below have X(symbol, (parameters), (arguments), ...). Each entry point that takes a
 * stream, or implies one, has a twin for programs whose default stream is per thread. */
/* clang-format off */
#define CU_TWINS(X, symbol, suffix, ...) \
    X(symbol, __VA_ARGS__, CU_LEGACY) X(symbol##suffix, __VA_ARGS__, CU_PER_THREAD)

/* X(..., how to describe it as `call`, its stream, the default stream) */
#define CU_COPY(X, blocking, async,  version, parameters, arguments, description)          \
    CU_TWINS(X, blocking##version, _ptds, parameters, arguments, description, NULL)        \
    CU_TWINS(X, async##version,  _ptsz, (CU_OPEN parameters, cu_stream stream),            \
             (CU_OPEN arguments, stream), (description, call.queued = true), stream)
#define CU_OPEN(...) __VA_ARGS__

#define CU_BATCH_PARAMETERS                                                                \
    cu_pointer *to, cu_pointer *from, size_t *bytes, size_t count,                         \
    cu_batch_attributes *attributes, size_t *starts, size_t runs
#define CU_BATCH_ARGUMENTS to, from, bytes, count, attributes, starts, runs

#define CU_COPIES(X)                                                                       \
    CU_COPY(X, cuMemcpyHtoD, cuMemcpyHtoDAsync, _v2,                                       \
            (cu_pointer to, const void *from, size_t bytes), (to, from, bytes),            \
            cuda_describe_flat(&call, to, CU_DEVICE, (uintptr_t)from, CU_HOST, bytes))     \
    CU_COPY(X, cuMemcpyDtoH, cuMemcpyDtoHAsync, _v2,                                       \
            (void *to, cu_pointer from, size_t bytes), (to, from, bytes),                  \
            cuda_describe_flat(&call, (uintptr_t)to, CU_HOST, from, CU_DEVICE, bytes))     \
    CU_COPY(X, cuMemcpy, cuMemcpyAsync, ,                                                  \
            (cu_pointer to, cu_pointer from, size_t bytes), (to, from, bytes),             \
            cuda_describe_flat(&call, to, CU_UNIFIED, from, CU_UNIFIED, bytes))            \
    CU_COPY(X, cuMemcpy2D, cuMemcpy2DAsync, _v2, (const cu_copy_2d *copy), (copy),         \
            cuda_describe_2d(&call, copy))                                                 \
    CU_TWINS(X, cuMemcpy2DUnaligned_v2, _ptds, (const cu_copy_2d *copy), (copy),           \
             cuda_describe_2d(&call, copy), NULL)                                          \
    CU_COPY(X, cuMemcpy3D, cuMemcpy3DAsync, _v2, (const cu_copy_3d *copy), (copy),         \
            cuda_describe_3d(&call, copy))                                                 \
    CU_TWINS(X, cuMemcpyBatchAsync, _ptsz,                                                 \
             (CU_BATCH_PARAMETERS, size_t *failed, cu_stream stream),                      \
             (CU_BATCH_ARGUMENTS, failed, stream),                                         \
             (cuda_describe_batch(&call, CU_BATCH_ARGUMENTS), call.failed = failed), stream) \
    CU_TWINS(X, cuMemcpyBatchAsync_v2, _ptsz, (CU_BATCH_PARAMETERS, cu_stream stream),     \
             (CU_BATCH_ARGUMENTS, stream),                                                 \
             cuda_describe_batch(&call, CU_BATCH_ARGUMENTS), stream)                       \
    CU_TWINS(X, cuMemcpy3DBatchAsync, _ptsz,                                               \
             (size_t count, cu_batch_3d *list, size_t *failed, unsigned long long flags,   \
              cu_stream stream), (count, list, failed, flags, stream),                     \
             (cuda_describe_batch_3d(&call, list, count, flags), call.failed = failed), stream) \
    CU_TWINS(X, cuMemcpy3DBatchAsync_v2, _ptsz,                                            \
             (size_t count, cu_batch_3d *list, unsigned long long flags, cu_stream stream), \
             (count, list, flags, stream),                                                 \
             cuda_describe_batch_3d(&call, list, count, flags), stream)

/* X(..., the default stream) */
#define CU_CAPTURES(X)                                                                     \
    CU_TWINS(X, cuStreamBeginCapture_v2, _ptsz, (cu_stream stream, unsigned mode),         \
             (stream, mode))                                                               \
    CU_TWINS(X, cuStreamBeginCaptureToGraph, _ptsz,                                        \
             (cu_stream stream, void *graph, const void *nodes, const void *edges,         \
              size_t count, unsigned mode), (stream, graph, nodes, edges, count, mode))    \
    CU_TWINS(X, cuStreamEndCapture, _ptsz, (cu_stream stream, void **graph), (stream, graph))

/* X(..., what to do first) */
#define CU_ENDINGS(X)                                                                      \
    X(cuCtxDestroy, (cu_context context), (context), cuda_context_ends(context))           \
    X(cuCtxDestroy_v2, (cu_context context), (context), cuda_context_ends(context))        \
    X(cuCtxDetach, (cu_context context), (context), cuda_context_ends(context))            \
    X(cuGreenCtxDestroy, (void *green), (green), cuda_context_ends(NULL))                  \
    X(cuDevicePrimaryCtxReset, (int device), (device), cuda_primary_ends(device))          \
    X(cuDevicePrimaryCtxReset_v2, (int device), (device), cuda_primary_ends(device))       \
    X(cuDevicePrimaryCtxRelease, (int device), (device), cuda_primary_released(device))    \
    X(cuDevicePrimaryCtxRelease_v2, (int device), (device), cuda_primary_released(device))

/* These change which memory is pinned. X(..., what to do once it has succeeded) */
#define CU_PINNINGS(X)                                                                     \
    X(cuMemHostAlloc, (void **host, size_t bytes, unsigned flags), (host, bytes, flags),   \
      cuda_note_pinned(*host, bytes))                                                      \
    X(cuMemAllocHost_v2, (void **host, size_t bytes), (host, bytes),                       \
      cuda_note_pinned(*host, bytes))                                                      \
    X(cuMemHostRegister_v2, (void *host, size_t bytes, unsigned flags),                    \
      (host, bytes, flags), cuda_note_pinned(host, bytes))                                 \
    X(cuMemFreeHost, (void *host), (host), cuda_forget_pointers())                         \
    X(cuMemHostUnregister, (void *host), (host), cuda_forget_pointers())

#define CU_WRAPPED(X)                                                                      \
    CU_COPIES(X) CU_CAPTURES(X) CU_ENDINGS(X) CU_PINNINGS(X)                               \
    X(cuDevicePrimaryCtxRetain, (cu_context *, int), )                                     \
    X(cuGetProcAddress, (const char *, void **, int, uint64_t), )                          \
    X(cuGetProcAddress_v2, (const char *, void **, int, uint64_t, unsigned *), )

/* Every driver from release 470 on has these. */
#define CU_NEEDED(X)                                                                       \
    X(cuDriverGetVersion, (int *), )                                                       \
    X(cuDeviceGetAttribute, (int *, unsigned, int), )                                      \
    X(cuDevicePrimaryCtxGetState, (int, unsigned *, int *), )                              \
    X(cuCtxGetCurrent, (cu_context *), )                                                   \
    X(cuCtxGetDevice, (int *), )                                                           \
    X(cuCtxPushCurrent_v2, (cu_context), )                                                 \
    X(cuCtxPopCurrent_v2, (cu_context *), )                                                \
    X(cuMemGetInfo_v2, (size_t *, size_t *), )                                             \
    X(cuPointerGetAttributes, (unsigned, unsigned *, void **, cu_pointer), )               \
    X(cuStreamGetCtx, (cu_stream, cu_context *), )                                         \
    X(cuStreamIsCapturing, (cu_stream, unsigned *), )                                      \
    X(cuStreamSynchronize, (cu_stream), )                                                  \
    X(cuThreadExchangeStreamCaptureMode, (unsigned *), )                                   \
    X(cuEventCreate, (cu_event *, unsigned), )                                             \
    X(cuEventDestroy_v2, (cu_event), )                                                     \
    X(cuEventRecord, (cu_event, cu_stream), )                                              \
    X(cuEventQuery, (cu_event), )                                                          \
    X(cuEventSynchronize, (cu_event), )

#define CU_FUNCTIONS(X) \
    CU_WRAPPED(X) CU_NEEDED(X) X(cuCtxGetId, (cu_context, unsigned long long *), )
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator */
#define CU_MEMBER(symbol, parameters, ...) cu_result(*symbol) parameters;
typedef struct cu_driver {
    CU_FUNCTIONS(CU_MEMBER)
} cu_driver;

/* The driver's own functions, once cuda_find_driver has succeeded. Those that it lacks are NULL. */
extern cu_driver cu;

/* Whether the program has loaded a driver that we know. This never loads one. */
bool cuda_find_driver(void);

#endif
