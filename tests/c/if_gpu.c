/* Usage: if_gpu PROGRAM DEVICE
 * Runs PROGRAM DEVICE if that device is a real GPU that can run kernels, and else exits 77. */
#include <stdio.h>
#include <unistd.h>

#include "ferry/ferry.h"

static bool is_usable_gpu(const char *name)
{
    ferry_context *context = NULL;
    ferry_device *device = NULL;
    ferry_device_info info = { .struct_size = sizeof info };
    bool usable = ferry_context_create(NULL, &context, NULL) == FERRY_OK &&
                  ferry_device_find(context, name, &device, NULL) == FERRY_OK &&
                  ferry_device_get_info(device, &info, NULL) == FERRY_OK &&
                  info.kind == FERRY_KIND_GPU && !info.copy_only;
    ferry_context_free(context);
    return usable;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: if_gpu PROGRAM DEVICE\n", stderr);
        return 2;
    }
    if (!is_usable_gpu(argv[2])) {
        printf("skipped: %s is not a usable GPU\n", argv[2]);
        return 77;
    }
    execv(argv[1], argv + 1);
    perror(argv[1]);
    return 1;
}
