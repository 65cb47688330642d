/* The caller's own CUDA work through ferry_stream. A queued copy stands in for its kernel, and
 * happens only when ferry waits, so any step out of order spoils the data. */
#include <limits.h>
#include <stdatomic.h>

#include "fake/fixture.h"

#define BYTES (3 * MIB + 1234)
#define HALO 100

typedef struct observer {
    atomic_uint inside, calls, broken;
    uint64_t covered;
    unsigned stop_at; /* the call that cancels, from 1 */
} observer;

static cuda_context primary;
static unsigned char *from, *to;

/* Checks cannot fail a test from ferry's threads, so this counts what is amiss. */
static int copy_chunk(void *user, const ferry_stream_chunk *chunk)
{
    observer *seen = user;
    cuda_context current = NULL;
    const uint64_t before = chunk->first - chunk->input_first;
    bool fine = seen->inside++ == 0 && cuCtxGetCurrent(&current) == CUDA_OK && current == primary &&
                chunk->queue && before == (chunk->first < HALO ? chunk->first : HALO);
    fine = fine &&
           cuMemcpyDtoDAsync_v2((uintptr_t)chunk->outputs[0], (uintptr_t)chunk->inputs[0] + before,
                                chunk->count, chunk->queue) == CUDA_OK;
    seen->covered += chunk->count;
    seen->broken += !fine;
    seen->inside--;
    return ++seen->calls == seen->stop_at;
}

static ferry_status try_stream(observer *seen, uint64_t chunk_bytes, ferry_trace *trace)
{
    ferry_array *in, *out;
    memset(to, 0, BYTES);
    CHECK_OK(ferry_array_wrap_const(context, from, FERRY_VECTOR(FERRY_UINT8, BYTES), &in, &why));
    CHECK_OK(ferry_array_wrap(context, to, FERRY_VECTOR(FERRY_UINT8, BYTES), &out, &why));
    const ferry_status status =
        ferry_stream(FERRY_STREAM_SPEC(.device = device_named("cuda:1"), .inputs = &in,
                                       .input_count = 1, .outputs = &out, .output_count = 1,
                                       .halo = HALO, .callback = copy_chunk, .user = seen),
                     FERRY_OPTIONS(.threads = 3, .chunk_bytes = chunk_bytes, .trace = trace), &why);
    ferry_array_free(out);
    ferry_array_free(in);
    CHECK(!seen->broken && fake_count().pending == 0);
    return status;
}

static void the_callback_runs_between_upload_and_download(void **state)
{
    (void)state;
    observer seen = { 0 };
    cuda_context other = fake_private_context(0), current;
    CHECK_CUDA(cuCtxPushCurrent_v2(other));
    CHECK_OK(try_stream(&seen, 256 * KIB, NULL));
    CHECK_CUDA(cuCtxPopCurrent_v2(&current));
    CHECK(current == other && seen.calls > 3 && seen.covered == BYTES);
    check_pattern(to, 0, BYTES);
    CHECK(fake_calls("cuEventElapsedTime") == 0);
}

static void the_callback_can_cancel(void **state)
{
    (void)state;
    observer seen = { .stop_at = 2 };
    CHECK_FAILS(try_stream(&seen, 64 * KIB, NULL), FERRY_E_CANCELLED);
    CHECK(seen.covered < BYTES);
}

/* The file of a traced job, to be released with free. */
static char *traced(observer *seen)
{
    ferry_trace *trace;
    CHECK_OK(ferry_trace_create(&trace, &why));
    CHECK_OK(try_stream(seen, 16 * KIB, trace));
    check_pattern(to, 0, BYTES);
    const path folder = folder_new(), name = path_in(folder.text, "trace.json");
    CHECK_OK(ferry_trace_write(trace, name.text, &why));
    ferry_trace_free(trace);
    const size_t bytes = folder_inventory(folder.text).bytes;
    char *json = allocate(bytes + 1);
    FILE *file = fopen(name.text, "r");
    CHECK(file && fread(json, 1, bytes, file) == bytes && fclose(file) == 0);
    folder_remove(folder.text);
    return json;
}

static void a_trace_times_every_step_on_the_device(void **state)
{
    (void)state;
    observer seen = { 0 };
    char *json = traced(&seen);
    CHECK(strstr(json, "\"cuda:1 (") && strstr(json, "\"queue 0\""));
    CHECK(strstr(json, "\"dropped_steps\":0}"));
    CHECK(fake_calls("cuEventElapsedTime") >= 2 * 3 * seen.calls);
    free(json);
}

static void a_clock_that_fails_costs_only_times(void **state)
{
    (void)state;
    fake_inject((fake_fault){ "cuEventElapsedTime", 1, UINT_MAX, CUDA_E_SYSTEM });
    char *json = traced(&(observer){ 0 });
    CHECK(strstr(json, "when queued") && strstr(json, "\"dropped_steps\":0}"));
    free(json);
    fake_inject((fake_fault){ "cuEventElapsedTime", 100, 9, CUDA_E_SYSTEM });
    json = traced(&(observer){ 0 });
    CHECK(strstr(json, " steps dropped") && !strstr(json, "\"dropped_steps\":0}"));
    free(json);
}

static int setup(void **state)
{
    fixture_setup(state);
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&primary, 1));
    from = allocate(BYTES);
    to = allocate(BYTES);
    pattern_fill(from, 0, BYTES);
    return 0;
}

static int teardown(void **state)
{
    free(from);
    free(to);
    CHECK_CUDA(cuDevicePrimaryCtxRelease_v2(1));
    return fixture_teardown(state);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_callback_runs_between_upload_and_download),
        TEST(the_callback_can_cancel),
        TEST(a_trace_times_every_step_on_the_device),
        TEST(a_clock_that_fails_costs_only_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
