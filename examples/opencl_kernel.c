/* Streams an array through an OpenCL kernel that knows nothing of ferry, in the program's own
 * context. The kernel reads each element's neighbours, so the chunks need a halo. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>

#include "example.h"

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    GROUP = 64
};

/* `in` has `length` elements, and `out` stands for `count` of them from number `skip`. */
static const char *source =
    "kernel void slope(global const int *in, uint length, uint skip, global int *out, uint count)"
    "{"
    "    uint i = get_global_id(0), at = skip + i;"
    "    if (i < count)"
    "        out[i] = in[min(at + 1, length - 1)] - in[max(at, 1u) - 1];"
    "}";

/* Called for each chunk, one call at a time, so setting the shared kernel's arguments is safe. */
static int enqueue(void *kernel, const ferry_stream_chunk *chunk)
{
    cl_uint length = (cl_uint)chunk->input_count, count = (cl_uint)chunk->count;
    cl_uint skip = (cl_uint)(chunk->first - chunk->input_first);
    size_t local = GROUP, global = (count + local - 1) / local * local;
    return clSetKernelArg(kernel, 0, sizeof(cl_mem), &chunk->inputs[0]) ||
           clSetKernelArg(kernel, 1, sizeof length, &length) ||
           clSetKernelArg(kernel, 2, sizeof skip, &skip) ||
           clSetKernelArg(kernel, 3, sizeof(cl_mem), &chunk->outputs[0]) ||
           clSetKernelArg(kernel, 4, sizeof count, &count) ||
           clEnqueueNDRangeKernel(chunk->queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
}

/* Device "opencl:N", counting GPUs first as ferry does. NULL if there is none. */
static cl_device_id find_device(const char *name)
{
    require(strncmp(name, "opencl:", 7) == 0, "name an OpenCL device, such as opencl:0");
    unsigned long skip = strtoul(name + 7, NULL, 10);
    const cl_device_type types[] = { CL_DEVICE_TYPE_GPU,
                                     CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR };
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    for (size_t t = 0; t < 2; t++) {
        for (cl_uint p = 0; p < platform_count && p < MAX_PLATFORMS; p++) {
            cl_device_id devices[MAX_DEVICES];
            cl_uint count = 0;
            clGetDeviceIDs(platforms[p], types[t], MAX_DEVICES, devices, &count);
            for (cl_uint d = 0; d < count && d < MAX_DEVICES; d++)
                if (skip-- == 0)
                    return devices[d];
        }
    }
    return NULL;
}

/* All that ferry adds to the program. */
static void stream(cl_command_queue queue, cl_kernel kernel, const int32_t *in, int32_t *out,
                   size_t count)
{
    ferry_context *context;
    ferry_device *device;
    ferry_array *input, *output;
    TRY(ferry_context_create(NULL, &context, &error));
    TRY(ferry_device_from_opencl(context, queue, &device, &error));
    TRY(ferry_array_wrap_const(context, in, FERRY_VECTOR(FERRY_INT32, count), &input, &error));
    TRY(ferry_array_wrap(context, out, FERRY_VECTOR(FERRY_INT32, count), &output, &error));
    TRY(ferry_stream(FERRY_STREAM_SPEC(.device = device, .inputs = &input, .input_count = 1,
                                       .outputs = &output, .output_count = 1, .halo = 1,
                                       .callback = enqueue, .user = kernel),
                     FERRY_OPTIONS(.device_memory = 16 << 20), &error));
    ferry_array_free(input);
    ferry_array_free(output);
    ferry_context_free(context);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "opencl:0";
    cl_device_id device = find_device(name);
    if (!device) {
        fprintf(stderr, "skipped: there is no %s\n", name);
        return EXIT_NO_DEVICE;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    require(context, "cannot create an OpenCL context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "slope", NULL);
    require(queue && kernel, "cannot create the queue or build the kernel");

    const size_t count = 10000001;
    int32_t *in = allocate(count * sizeof *in), *out = allocate(count * sizeof *out);
    for (size_t i = 0; i < count; i++)
        in[i] = (int32_t)(i * i % 1000003);
    stream(queue, kernel, in, out, count);

    for (size_t i = 0; i < count; i++)
        require(out[i] == in[i + 1 < count ? i + 1 : i] - in[i ? i - 1 : 0], "the result is wrong");
    printf("the slope of %zu elements on %s is right\n", count, name);

    free(in);
    free(out);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
