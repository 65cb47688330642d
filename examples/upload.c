/* Moves a large buffer of ordinary memory to a device and back. Each direction is one call: ferry
 * cuts the chunks, stages them through pinned slots on many threads, and overlaps the copies. */
#include <inttypes.h>
#include <string.h>

#include "example.h"

static void print_report(const char *direction, const ferry_report *report)
{
    ferry_report_info info = { .struct_size = sizeof info };
    TRY(ferry_report_get_info(report, &info, &error));
    printf("%-8s %6.2f GB/s; chunks: %" PRIu64 ", threads: %zu\n", direction,
           (double)info.bytes / info.seconds / 1e9, info.chunks, info.threads);
}

int main(int argc, char **argv)
{
    ferry_context *context;
    TRY(ferry_context_create(NULL, &context, &error));
    ferry_device *device = choose_device(context, argc > 1 ? argv[1] : NULL);

    /* More than some devices can allocate in one piece. The array is then split, unseen. */
    const size_t count = 70000000, bytes = count * sizeof(uint32_t);
    uint32_t *values = allocate(bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint32_t)i;

    ferry_array *resident;
    ferry_report *report;
    TRY(ferry_array_alloc(device, FERRY_VECTOR(FERRY_UINT32, count), &resident, &error));
    TRY(ferry_report_create(&report, &error));
    printf("%zu MB to %s and back\n", bytes / 1000000, ferry_device_id(device));

    TRY(ferry_upload(resident, 0, values, bytes, FERRY_OPTIONS(.report = report), &error));
    print_report("upload", report);
    /* The memory is the caller's again as soon as the call returns. */
    memset(values, 0, bytes);
    TRY(ferry_download(values, resident, 0, bytes, FERRY_OPTIONS(.report = report), &error));
    print_report("download", report);

    for (size_t i = 0; i < count; i++)
        require(values[i] == i, "a value changed on the way");

    ferry_report_free(report);
    ferry_array_free(resident);
    ferry_context_free(context);
    free(values);
    return 0;
}
