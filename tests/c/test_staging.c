/* Threads that share slots: the helpers of a streamed job, and all threads of a copy. */
#include <sys/mman.h>

#include "c/planner/disguise.h"
#include "stage/geometry.h"
#include "support/random.h"

enum {
    HEIGHT = 1031,
    WIDTH = 1021,
    ELEMENTS = HEIGHT * WIDTH,
    THREADS = 12
};

#define BYTES (ELEMENTS * sizeof(uint64_t))

typedef enum job {
    MAP,
    MAP_IN_PLACE,
    SUM,
    SCAN,
    MAP_OF_TWO,
    STENCIL,
    JOBS
} job;

static disguise d;
static uint64_t *source, *output;

static ferry_array *wrap(void *data, ferry_dtype dtype)
{
    ferry_array *array;
    CHECK_OK(ferry_array_wrap(d.context, data,
                              FERRY_LAYOUT(.dtype = dtype, .rank = 2, .shape = { HEIGHT, WIDTH }),
                              &array, &why));
    return array;
}

static ferry_status call(job kind, const ferry_options *options)
{
    static const char stencil[] = "FERRY_STENCIL(1, wrap)(FERRY_WINDOW uint64_t *a, uint64_t *out)"
                                  "{ *out = FERRY_AT(a, -1, 1) + 3 * FERRY_AT(a, 1, -1); }";
    const ferry_dtype dtype = kind == STENCIL ? FERRY_UINT64 : FERRY_INT64;
    if (kind == MAP_IN_PLACE)
        memcpy(output, source, BYTES);
    else
        memset(output, 0xff, BYTES);
    ferry_array *from = wrap(kind == MAP_IN_PLACE ? output : source, dtype);
    ferry_array *to = wrap(output, dtype), *bytes = wrap(source, FERRY_UINT8);
    ferry_stats stats = { .struct_size = sizeof stats };
    ferry_status status;
    if (kind == SUM)
        status = ferry_reduce(from, FERRY_SUM, &stats, options, &why);
    else if (kind == SCAN)
        status = ferry_scan(to, from, NULL, options, &why);
    else if (kind == STENCIL)
        status = ferry_run(&to, 1, FERRY_SOURCE(.text = stencil),
                           FERRY_ARGUMENTS(FERRY_INPUTS(from)), options, &why);
    else if (kind == MAP_OF_TWO)
        status = ferry_map(to, "a-b", FERRY_ARGUMENTS(FERRY_INPUTS(from, bytes)), options, &why);
    else
        status = ferry_map(to, "3*a+i", FERRY_ARGUMENTS(FERRY_INPUTS(from)), options, &why);
    if (kind == SUM)
        output[0] = stats.sum.integer.low;
    ferry_array_free(from);
    ferry_array_free(to);
    ferry_array_free(bytes);
    return status;
}

static uint64_t near(size_t i, size_t down, size_t right)
{
    return source[(i / WIDTH + down) % HEIGHT * WIDTH + (i + right) % WIDTH];
}

static void check_result(job kind)
{
    uint64_t total = 0;
    for (size_t i = 0; i < ELEMENTS; i++) {
        total += source[i];
        uint64_t want = kind == SCAN ? total : 3 * source[i] + i;
        if (kind == MAP_OF_TWO)
            want = source[i] - ((const uint8_t *)source)[i];
        else if (kind == STENCIL)
            want = near(i, HEIGHT - 1, 1) + 3 * near(i, 1, WIDTH - 1);
        CHECK_MSG(kind == SUM || output[i] == want, "element %zu is wrong", i);
    }
    CHECK(kind != SUM || output[0] == total);
}

static ferry_options staged(const char *device)
{
    return *FERRY_OPTIONS(.device = device, .route = FERRY_ROUTE_STAGED, .threads = THREADS,
                          .chunk_bytes = 2 * MIB, .report = d.report);
}

static void porters_serve_every_kind_of_job(void **state)
{
    (void)state;
    for (job kind = 0; kind < JOBS; kind++) {
        ferry_options options = staged(rig.info.id);
        describe("job %d", kind);
        CHECK_OK(call(kind, &options));
        check_result(kind);
        CHECK(report_info(d.report).threads > report_info(d.report).chunks || kind == MAP_OF_TWO);
        /* Here a lane takes several chunks, and so empties a slot as it fills it. */
        options.chunk_bytes = MIB + MIB / 8;
        options.host_memory = 16 * MIB;
        CHECK_OK(call(kind, &options));
        check_result(kind);
        CHECK(report_info(d.report).peak_host_memory <= options.host_memory);
    }
}

static void the_cpu_takes_over_from_porters(void **state)
{
    (void)state;
    const ferry_options named = staged(rig.info.id), options = staged("auto");
    CHECK_OK(call(MAP, &named));
    unsigned taken_over = 0;
    for (unsigned nth = 1;; nth += 3) {
        describe("call %u", nth);
        disguise_believe(&d, 1e-5, 1e-12);
        disguise_fail(nth, true, FERRY_E_DEVICE);
        CHECK_OK(call(MAP, &options));
        check_result(MAP);
        if (!disguise_victim())
            break;
        taken_over += report_device(d.report, "cpu").bytes > 0;
    }
    CHECK(taken_over >= 3);
}

/* A small budget makes the ring go round. Without one, the copy is long enough for a crowd. */
static void a_relay_survives_each_failure(ferry_route route, ferry_status fault, size_t budget)
{
    const size_t bytes = (budget ? 700 : 3000) * KIB + 5;
    ferry_array *array;
    const ferry_options *options = FERRY_OPTIONS(.route = route, .threads = budget ? 4 : 16,
                                                 .chunk_bytes = 16 * KIB, .host_memory = budget);
    CHECK_OK(ferry_array_alloc(d.device, FERRY_VECTOR(FERRY_UINT8, bytes), &array, &why));
    CHECK_OK(ferry_upload(array, 0, source, bytes, options, &why));
    unsigned refused = 0;
    for (unsigned nth = 1, failed = 1; failed; nth++) {
        describe("route %d, status %d, call %u", route, fault, nth);
        ferry_context_trim(d.context);
        disguise_fail(nth, false, fault);
        const ferry_status status = ferry_upload(array, 0, source + nth, bytes, options, &why);
        failed = disguise_victim() != NULL;
        disguise_fail(0, false, FERRY_OK);
        refused += status != FERRY_OK;
        if (status != FERRY_OK) {
            CHECK(status == fault);
            CHECK_SAYS("made to fail");
            continue;
        }
        CHECK_OK(ferry_download(output, array, 0, bytes, NULL, &why));
        CHECK(memcmp(output, source + nth, bytes) == 0);
    }
    CHECK(refused >= 4);
    ferry_array_free(array);
}

static void relays_give_the_data_or_the_cause(void **state)
{
    (void)state;
    a_relay_survives_each_failure(FERRY_ROUTE_STAGED, FERRY_E_DEVICE, 0);
    a_relay_survives_each_failure(FERRY_ROUTE_STAGED, FERRY_E_DEVICE, 768 * KIB);
    a_relay_survives_each_failure(FERRY_ROUTE_PACKED, FERRY_E_DEVICE, 768 * KIB);
    a_relay_survives_each_failure(FERRY_ROUTE_PACKED, FERRY_E_MEMORY, 768 * KIB);
}

/* Some go round the slots several times, and some are over before the last helper has come. */
static void a_crowd_moves_every_piece(void **state)
{
    (void)state;
    ferry_array *array;
    CHECK_OK(ferry_array_alloc(d.device, FERRY_VECTOR(FERRY_UINT8, BYTES), &array, &why));
    for (size_t round = 0; round < 24; round++) {
        const size_t bytes = MIB + random_below(BYTES - 2 * MIB);
        const ferry_options *options = FERRY_OPTIONS(.route = FERRY_ROUTE_STAGED, .threads = 16,
                                                     .chunk_bytes = round % 2 * 16 * KIB);
        describe("%zu bytes in round %zu", bytes, round);
        CHECK_OK(ferry_upload(array, 0, source + round, bytes, options, &why));
        CHECK_OK(ferry_download(output, array, 0, bytes, options, &why));
        CHECK(memcmp(output, source + round, bytes) == 0);
    }
    ferry_array_free(array);
}

static void a_driver_that_is_slow_to_pin_is_asked_for_more_once_that_pays(void **state)
{
    (void)state;
    if (!d.device->facts.slow_calls)
        skip();
    const size_t bytes = 32 * MIB;
    const ferry_options *options = FERRY_OPTIONS(.route = FERRY_ROUTE_STAGED, .threads = THREADS);
    char *host = memset(allocate(bytes), 1, bytes);
    ferry_array *array;
    CHECK_OK(ferry_array_alloc(d.device, FERRY_VECTOR(FERRY_UINT8, bytes), &array, &why));
    CHECK_OK(ferry_upload(array, 0, host, bytes, options, &why));
    CHECK_OK(ferry_download(host, array, 0, bytes, options, &why));
    CHECK(d.device->idle_bytes[FERRY_BLOCK_HOST] == FERRY_LARGE_SLOT);
    d.device->copied = FERRY_EARLY_BYTES;
    CHECK_OK(ferry_download(host, array, 0, bytes, options, &why));
    CHECK(d.device->idle_bytes[FERRY_BLOCK_HOST] > FERRY_LARGE_SLOT);
    ferry_array_free(array);
    free(host);
}

static int set_up(void **state)
{
    (void)state;
    random_restart(8);
    source = allocate(BYTES);
    output = allocate(BYTES);
    for (size_t i = 0; i < ELEMENTS; i++)
        source[i] = random_below(UINT64_C(1) << 36);
    disguise_open(&d);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    disguise_close(&d);
    free(source);
    free(output);
    return 0;
}

static void download_into_untouched_huge_pages(size_t count)
{
    uint32_t *want = allocate(count * sizeof *want);
    for (size_t i = 0; i < count; i++)
        want[i] = (uint32_t)i;
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT32, count), &array, &why));
    CHECK_OK(ferry_upload(array, 0, want, count * sizeof *want, NULL, &why));
    const size_t room = count * sizeof *want + 64;
    char *fresh = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(fresh != MAP_FAILED);
    (void)madvise(fresh, room, MADV_HUGEPAGE);
    CHECK_OK(ferry_download(fresh + 64, array, 0, room - 64,
                            FERRY_OPTIONS(.route = FERRY_ROUTE_STAGED, .threads = THREADS), &why));
    CHECK(!memcmp(fresh + 64, want, room - 64));
    munmap(fresh, room);
    ferry_array_free(array);
    free(want);
}

static void a_download_into_untouched_huge_pages_is_right(void **state)
{
    (void)state;
    download_into_untouched_huge_pages(MIB + 3);
    download_into_untouched_huge_pages(4 * MIB + 3);
    download_into_untouched_huge_pages(10 * MIB + 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(porters_serve_every_kind_of_job, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_cpu_takes_over_from_porters, set_up, tear_down),
        cmocka_unit_test_setup_teardown(relays_give_the_data_or_the_cause, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_crowd_moves_every_piece, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_driver_that_is_slow_to_pin_is_asked_for_more_once_that_pays, set_up, tear_down),
        cmocka_unit_test(a_download_into_untouched_huge_pages_is_right),
    };
    return RUN_ON_DEVICES(tests);
}
