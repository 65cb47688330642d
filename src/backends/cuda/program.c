/* Building and launching kernels. A program is a driver module. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/device.h"

static ferry_status check_compiler(void *self, ferry_error *error)
{
    cuda_device *device = self;
    pthread_mutex_lock(&device->compiler_lock);
    if (!device->compiler_sought)
        (void)ferry_cuda_compiler_find(device->settings, device->driver_major, device->sm,
                                       &device->compiler, &device->no_compiler);
    device->compiler_sought = true;
    pthread_mutex_unlock(&device->compiler_lock);
    if (device->no_compiler.status != FERRY_OK)
        return ferry_fail(error, FERRY_E_UNSUPPORTED, "%s: %s", device->facts.id,
                          device->no_compiler.message);
    return FERRY_OK;
}

static ferry_status load(const cuda_device *device, ferry_blob image, void **program,
                         ferry_error *error)
{
    cuda_module module = NULL;
    cuda_scope scope = cuda_enter(device);
    if (CUDA_CALL(scope, ModuleLoadData(&module, image.data)) == CUDA_OK)
        *program = module;
    return CUDA_STATUS(scope, device, error, "load a kernel compiled by NVRTC %d.%d",
                       device->compiler.major, device->compiler.minor);
}

static ferry_status load_or_compile(const cuda_device *device, const char *key, const char *source,
                                    void **program, ferry_error *error)
{
    const ferry_cache cache = { .dir = device->settings->cache_dir };
    ferry_blob image;
    if (ferry_cache_load(cache, key, &image)) {
        const bool accepted = load(device, image, program, NULL) == FERRY_OK;
        free(image.data);
        if (accepted)
            return FERRY_OK;
    }
    ferry_error cause;
    ferry_status status = ferry_cuda_compile(&device->compiler, source, &image, &cause);
    if (status != FERRY_OK)
        return ferry_fail(error, status, "%s: %s", device->facts.id, cause.message);
    status = load(device, image, program, error);
    if (status == FERRY_OK)
        ferry_cache_store(cache, key, image.data, image.bytes);
    free(image.data);
    return status;
}

static ferry_status build(void *self, const char *source, void **program, ferry_error *error)
{
    const cuda_device *device = self;
    FERRY_TRY(check_compiler(self, error));
    ferry_text key = { 0 };
    ferry_cuda_cache_key(&device->compiler, source, &key);
    const ferry_status status = key.failed
                                    ? ferry_fail_memory(error)
                                    : load_or_compile(device, key.data, source, program, error);
    ferry_text_free(&key);
    return status;
}

static void program_verdict(void *self, void *program, ferry_verdict *verdict)
{
    (void)program;
    const cuda_device *device = self;
    verdict->vectorised = -1;
    (void)snprintf(verdict->text, sizeof verdict->text,
                   "NVRTC %d.%d: the kernel runs as SIMT threads, so there is no loop to vectorise",
                   device->compiler.major, device->compiler.minor);
}

static void program_destroy(void *self, void *program)
{
    cuda_scope scope = cuda_enter(self);
    CUDA_CALL(scope, ModuleUnload(program));
    cuda_leave(scope);
}

static ferry_status launch(void *self, ferry_queue queue, const ferry_launch *job,
                           ferry_error *error)
{
    const cuda_device *device = self;
    void *parameters[FERRY_MAX_KERNEL_BUFFERS + 1];
    for (size_t i = 0; i < job->buffer_count; i++)
        parameters[i] = (void *)&job->buffers[i];
    parameters[job->buffer_count] = (void *)job->args;

    cuda_function function = NULL;
    cuda_scope scope = cuda_enter(device);
    CUDA_CALL(scope, ModuleGetFunction(&function, job->program, job->kernel));
    CUDA_CALL(scope, LaunchKernel(function, (unsigned)job->groups, 1, 1, CUDA_GROUP_SIZE, 1, 1, 0,
                                  queue, parameters, NULL));
    return CUDA_STATUS(scope, device, error, "launch the kernel %s", job->kernel);
}

void ferry_cuda_program_ops(ferry_device_ops *ops)
{
    ops->check_compiler = check_compiler;
    ops->build = build;
    ops->program_verdict = program_verdict;
    ops->program_destroy = program_destroy;
    ops->launch = launch;
}
