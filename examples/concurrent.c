/* Runs three different kernels at once on an array that stays on the device, and writes their
 * timeline to concurrent.json, which Perfetto opens. Only the input and a few totals cross the
 * link. */
#include <inttypes.h>

#include "example.h"

enum {
    COUNT = 999999,
    JOBS = 3
};

static ferry_array *vector_on(ferry_device *device, ferry_dtype dtype)
{
    ferry_array *array;
    TRY(ferry_array_alloc(device, FERRY_VECTOR(dtype, COUNT), &array, &error));
    return array;
}

/* The first number that gave the greatest result, and that result, must be the known ones. */
static void check_greatest(const char *title, ferry_array *results, uint64_t number, uint64_t value)
{
    ferry_stats stats = { .struct_size = sizeof stats };
    TRY(ferry_reduce(results, FERRY_MAX | FERRY_ARGMAX, &stats, NULL, &error));
    printf("%-22s %12" PRIu64 ", at %" PRIu64 "\n", title, stats.max.integer.low, stats.argmax + 1);
    require(stats.argmax + 1 == number && stats.max.integer.low == value, "the result is wrong");
}

int main(int argc, char **argv)
{
    ferry_context *context;
    TRY(ferry_context_create(NULL, &context, &error));
    ferry_device *device = choose_device(context, argc > 1 ? argv[1] : NULL);

    uint32_t *values = allocate(COUNT * sizeof *values);
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = i + 1;
    ferry_array *numbers = vector_on(device, FERRY_UINT32);
    TRY(ferry_upload(numbers, 0, values, COUNT * sizeof *values, NULL, &error));
    free(values);

    ferry_array *collatz[] = { vector_on(device, FERRY_UINT32), vector_on(device, FERRY_UINT64) };
    ferry_array *areas = vector_on(device, FERRY_INT64), *totals = vector_on(device, FERRY_UINT64);
    char *text = read_text(KERNELS "/collatz.c");
    ferry_trace *trace;
    TRY(ferry_trace_create(&trace, &error));

    /* Each call returns at once, and its job runs where the data is. The first round compiles the
     * kernels, so the overlap shows in the second. */
    for (int round = 0; round < 2; round++) {
        ferry_job *jobs[JOBS];
        TRY(ferry_run(collatz, 2, FERRY_SOURCE(.text = text, .name = "collatz.c"),
                      FERRY_ARGUMENTS(FERRY_INPUTS(numbers)),
                      FERRY_OPTIONS(.async = &jobs[0], .trace = trace), &error));
        TRY(ferry_map(areas, "a * (1000000 - a)", FERRY_ARGUMENTS(FERRY_INPUTS(numbers)),
                      FERRY_OPTIONS(.async = &jobs[1], .trace = trace), &error));
        TRY(ferry_scan(totals, numbers, FERRY_SCAN_SPEC(.op = FERRY_SCAN_SUM),
                       FERRY_OPTIONS(.async = &jobs[2], .trace = trace), &error));
        for (int i = 0; i < JOBS; i++)
            TRY(ferry_job_wait(jobs[i], &error));
    }
    TRY(ferry_trace_write(trace, "concurrent.json", &error));

    check_greatest("most Collatz steps", collatz[0], 837799, 524);
    check_greatest("highest Collatz peak", collatz[1], 704511, 56991483520);
    check_greatest("largest rectangle", areas, 500000, 250000000000);
    check_greatest("sum of all", totals, COUNT, 499999500000);
    printf("the timeline of %s is in concurrent.json\n", ferry_device_id(device));

    ferry_trace_free(trace);
    ferry_array_free(numbers);
    ferry_array_free(collatz[0]);
    ferry_array_free(collatz[1]);
    ferry_array_free(areas);
    ferry_array_free(totals);
    ferry_context_free(context);
    free(text);
    return 0;
}
