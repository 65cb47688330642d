#include "backends/cuda/driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "backends/common/support.h"
#include "base/arith.h"
#include "base/dynlib.h"

cuda_api ferry_cu;

static ferry_error load_failure;

static void load(void)
{
#define SYMBOL(name, symbol, ...) { #symbol, offsetof(cuda_api, name) },
    static const ferry_symbol list[] = { CUDA_FUNCTIONS(SYMBOL) };
    static const char *const name = "libcuda.so.1";
    (void)ferry_dynlib_load(&name, 1, (ferry_symbols){ list, FERRY_COUNT_OF(list) }, &ferry_cu,
                            &load_failure);
}

static const char *describe(cuda_result result)
{
    const char *text = NULL;
    return ferry_cu.GetErrorString(result, &text) == CUDA_OK && text ? text : "unknown error";
}

static const char *why_not_started(cuda_result result)
{
    switch (result) {
    case CUDA_E_STUB:
        return "libcuda.so.1 is the toolkit's stub library; install the NVIDIA driver, and keep "
               "the toolkit's stubs folder out of LD_LIBRARY_PATH";
    case CUDA_E_NO_DEVICE:
        return "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, and give a "
               "container access to the GPU";
    case CUDA_E_MISMATCH:
        return "the NVIDIA kernel module and libcuda.so.1 are of different versions; reboot to "
               "finish the driver's update";
    case CUDA_E_NOT_INITIALIZED:
        return "the driver does not start, as happens in a process forked after CUDA was used; "
               "spawn a new process instead";
    default:
        return "the driver does not start; check it with nvidia-smi";
    }
}

ferry_status ferry_cuda_start(ferry_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_uint owner;
    static atomic_bool ever_started;

    pthread_once(&once, load);
    if (load_failure.status != FERRY_OK)
        return ferry_fail(error, FERRY_E_NO_DEVICE,
                          "no usable CUDA driver (%s); with an NVIDIA GPU, install its driver, "
                          "release 470 or later",
                          load_failure.message);
    FERRY_TRY(ferry_driver_claim(&owner, "CUDA", error));
    const cuda_result result = ferry_cu.Init(0);
    if (result == CUDA_OK) {
        atomic_store(&ever_started, true);
        return FERRY_OK;
    }
    if (!atomic_load(&ever_started))
        atomic_store(&owner, 0); /* a child should hear the real cause */
    return ferry_fail(error, FERRY_E_NO_DEVICE, "CUDA error %u: %s", result,
                      why_not_started(result));
}

static const char *remedy(cuda_result result)
{
    if (result == CUDA_E_ADDRESS || result == CUDA_E_TIMEOUT || result == CUDA_E_ASSERT ||
        (result >= CUDA_E_FIRST_FAULT && result <= CUDA_E_LAST_FAULT))
        return "; some kernel in this process failed, and CUDA is unusable until the process "
               "restarts";
    if (result == CUDA_E_IMAGE || result == CUDA_E_PTX_VERSION)
        return "; update the NVIDIA driver, or set FERRY_NVRTC to an NVRTC that is no newer";
    if (result == CUDA_E_UNAVAILABLE)
        return "; another process may hold the GPU in exclusive mode";
    return "";
}

ferry_status ferry_cuda_fail(ferry_error *error, cuda_result result, const char *who,
                             const char *step, ...)
{
    char what[256];
    va_list arguments;
    va_start(arguments, step);
    (void)vsnprintf(what, sizeof what, step, arguments);
    va_end(arguments);
    const ferry_status status = result == CUDA_E_MEMORY ? FERRY_E_MEMORY : FERRY_E_DEVICE;
    return ferry_fail(error, status, "%s: cannot %s: %s (CUDA error %u)%s", who, what,
                      describe(result), result, remedy(result));
}
