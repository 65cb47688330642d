/* Sizes that have broken other tools: past the largest allocation, past 32 bits, and past what a
 * float32 accumulator can count. */
#include <unistd.h>

#include "support/holder.h"
#include "support/npy.h"
#include "support/random.h"
#include "support/reference.h"
#include "support/rig.h"

static void need_speed(void)
{
    if (rig.effort == EFFORT_SIMULATOR || rig.info.doubles != 1)
        skip_because("this device is too slow, or has no doubles");
}

static void need_gigabytes_a_second(void)
{
    if (rig.effort < EFFORT_GPU)
        skip_because("too slow on an emulated device; tests/cli has the same case");
}

static ferry_stats reduce_on(const char *device, ferry_array *array, uint32_t stats)
{
    ferry_stats result = { .struct_size = sizeof result };
    CHECK_OK(ferry_reduce(array, stats, &result, FERRY_OPTIONS(.device = device), &why));
    return result;
}

static ferry_array *resident_copy(const void *data, const ferry_layout *layout)
{
    ferry_array *array = NULL;
    ferry_array_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_array_alloc(rig.device, layout, &array, &why));
    CHECK_OK(ferry_upload(array, 0, data, byte_count(layout), NULL, &why));
    CHECK_OK(ferry_array_get_info(array, &info, &why));
    bool must_split = !rig.is_cpu && info.bytes > rig.info.max_allocation;
    CHECK(must_split ? info.segments > 1 && !info.handle : info.segments == 1 && info.handle);
    return array;
}

static void two_hundred_million_integers_stay_on_the_device(void **state)
{
    (void)state;
    need_speed();
    const int32_t count = 200000000;
    int32_t *values = allocate((size_t)count * sizeof *values);
    for (int32_t i = 0; i < count; i++)
        values[i] = i;
    ferry_array *array = resident_copy(values, FERRY_VECTOR(FERRY_INT32, count));
    free(values);
    const char *devices[] = { rig.info.id, "cpu" };
    for (size_t i = 0; i < COUNT(devices); i++) {
        ferry_stats stats = reduce_on(devices[i], array, FERRY_SUM | FERRY_MAX);
        CHECK(join_int128(stats.sum.integer) == 19999999900000000 && stats.max.real == count - 1);
    }
    ferry_array_free(array);
}

static ferry_array *open_and_close(int fd, const ferry_layout *raw)
{
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_open_fd(rig.context, fd, "sparse", FERRY_OPEN_OPTIONS(.raw = raw), &array,
                                 &why));
    close(fd);
    return array;
}

static void positions_pass_32_bits(void **state)
{
    (void)state;
    need_speed();
    need_gigabytes_a_second();
    int fd = scratch_file();
    CHECK(ftruncate(fd, 4 * GIB + 17) == 0);
    write_at(fd, 4 * GIB + 5, "\x09", 1);
    ferry_array *file = open_and_close(fd, FERRY_VECTOR(FERRY_UINT8, FERRY_UNKNOWN));
    ferry_array *resident = NULL;
    if (rig.effort == EFFORT_GPU && rig.info.memory_total > 16 * GIB)
        CHECK_OK(ferry_array_to_device(rig.device, file, &resident, NULL, &why));
    ferry_array *arrays[] = { file, resident };
    for (size_t i = 0; i < COUNT(arrays) && arrays[i]; i++) {
        ferry_stats stats =
            reduce_on(rig.info.id, arrays[i], FERRY_SUM | FERRY_ARGMAX | FERRY_COUNT);
        CHECK(stats.sum.real == 9 && stats.argmax == 4294967301 && stats.count == 4 * GIB + 17);
        ferry_array_free(arrays[i]);
    }
}

static void an_npy_extent_passes_31_bits(void **state)
{
    (void)state;
    need_speed();
    need_gigabytes_a_second();
    int fd = scratch_file();
    write_npy_header(fd, 1, 128, "'|u1'", false, "(2147483649,)");
    write_at(fd, 128, "\x01", 1);
    write_at(fd, 128 + 2 * GIB, "\x02", 1);
    ferry_array *array = open_and_close(fd, NULL);
    CHECK(reduce_on(rig.info.id, array, FERRY_SUM).sum.real == 3);
    ferry_array_free(array);
}

/* Pairs of (a, b). */
static ferry_array *wrap_pairs(float *values, uint64_t pairs, float a, float b)
{
    for (uint64_t i = 0; i < 2 * pairs; i++)
        values[i] = i % 2 ? b : a;
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_wrap(
        rig.context, values, FERRY_LAYOUT(.dtype = FERRY_FLOAT32, .rank = 2, .shape = { pairs, 2 }),
        &array, &why));
    return array;
}

static void check_both_columns(ferry_array *pairs, ferry_stat stat, double want)
{
    double got[2] = { -1, -1 };
    ferry_stat_output output = { .stat = stat };
    CHECK_OK(
        ferry_array_wrap(rig.context, got, FERRY_VECTOR(FERRY_FLOAT64, 2), &output.array, &why));
    CHECK_OK(ferry_reduce_axes(pairs, (int[]){ 0 }, 1, 0, &output, 1,
                               FERRY_OPTIONS(.device = rig.info.id), &why));
    CHECK_MSG(got[0] == want && got[1] == want, "%.17g and %.17g", got[0], got[1]);
    ferry_array_free(output.array);
    ferry_array_free(pairs);
}

static void float32_does_not_stall_at_two_to_the_24(void **state)
{
    (void)state;
    need_speed();
    float *values = allocate(100000000 * sizeof *values);
    ferry_array *ones = wrap_pairs(values, 50000000, 1, 1);
    CHECK(reduce_on(rig.info.id, ones, FERRY_SUM).sum.real == 100000000);
    ferry_array_free(ones);
    check_both_columns(wrap_pairs(values, 20000000, 1, 1), FERRY_MEAN, 1);
    check_both_columns(wrap_pairs(values, 1000000, 100, -100), FERRY_STD, 0);
    free(values);
}

static size_t resident_set(void)
{
    char text[128] = "", *second = text;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    CHECK(strtoull(text, &second, 10) > 0);
    return strtoull(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void a_huge_upload_needs_little_host_memory(void **state)
{
    (void)state;
    if (rig.effort != EFFORT_GPU || rig.info.shared_memory == 1 || rig.info.memory_total < 6 * GIB)
        skip_because("this needs a GPU with 6 GiB of its own");
    const size_t bytes = 4 * GIB + 4097, budget = 32 * MIB;
    unsigned char *host = allocate(bytes), tail[8192];
    /* Touched beforehand, so that the source itself adds nothing to the resident set. */
    for (size_t i = 0; i < bytes; i += 4096)
        host[i] = 1;
    pattern_fill(host + bytes - sizeof tail, 0, sizeof tail);
    ferry_array *array = NULL;
    ferry_report *report = report_new();
    CHECK_OK(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT8, bytes), &array, &why));
    size_t before = resident_set();
    CHECK_OK(ferry_upload(array, 0, host, bytes,
                          FERRY_OPTIONS(.host_memory = budget, .report = report), &why));
    CHECK(report_info(report).peak_host_memory <= budget);
    CHECK_MSG(resident_set() <= before + 8 * budget, "from %zu to %zu", before, resident_set());
    CHECK_OK(ferry_download(tail, array, bytes - sizeof tail, sizeof tail, NULL, &why));
    check_pattern(tail, 0, sizeof tail);
    ferry_report_free(report);
    ferry_array_free(array);
    free(host);
}

/* A little more than the largest allocation, where that is small enough to try. */
static size_t bytes_for_two_segments(void)
{
    if (rig.is_cpu || rig.effort == EFFORT_SIMULATOR || rig.info.max_allocation > 256 * MIB)
        skip_because("this device's largest allocation is too large to exceed");
    return rig.info.max_allocation + 9 * MIB + 5;
}

static void transfers_cross_segment_borders(void **state)
{
    (void)state;
    const size_t bytes = bytes_for_two_segments();
    unsigned char *host = allocate(bytes);
    pattern_fill(host, 0, bytes);
    ferry_array *array = resident_copy(host, FERRY_VECTOR(FERRY_UINT8, bytes));

    /* Segments may be filled one by one or be equal, so both borders are tried. */
    const size_t borders[] = { rig.info.max_allocation, bytes / 2 },
                 reaches[] = { 1, 3 * MIB + 63 };
    for (size_t i = 0; i < 12; i++) {
        size_t reach = reaches[i % 2], at = borders[i / 2 % 2] - reach;
        const ferry_options *options = FERRY_OPTIONS(.route = (uint32_t)i / 4);
        describe("%zu bytes at %zu, route %u", 2 * reach, at, options->route);
        pattern_fill(host + at, i << 40, 2 * reach);
        CHECK_OK(ferry_upload(array, at, host + at, 2 * reach, options, &why));
        guarded back = guarded_new(2 * reach + 2, 1, NULL);
        CHECK_OK(ferry_download(back.data, array, at - 1, back.bytes, options, &why));
        CHECK(memcmp(back.data, host + at - 1, back.bytes) == 0);
        guarded_free(&back);
    }

    /* Shifted, so that the borders of the two arrays do not line up. */
    ferry_device *targets[] = { rig.device, rig_peer() };
    unsigned char *back = allocate(bytes);
    for (size_t i = 0; i < COUNT(targets); i++) {
        ferry_array *other = NULL;
        describe("a copy to %s", ferry_device_id(targets[i]));
        CHECK_OK(
            ferry_array_alloc(targets[i], FERRY_VECTOR(FERRY_UINT8, bytes + 63), &other, &why));
        CHECK_OK(ferry_copy(other, 63 - i, array, 0, bytes, NULL, &why));
        memset(back, 0, bytes);
        CHECK_OK(ferry_download(back, other, 63 - i, bytes, NULL, &why));
        CHECK(memcmp(back, host, bytes) == 0);
        ferry_array_free(other);
    }
    free(back);
    ferry_array_free(array);
    free(host);
}

static holder *sums_along(int axis, ferry_array *array, const char *device)
{
    ferry_layout layout = { .struct_size = sizeof layout };
    CHECK_OK(ferry_reduce_layout(array, FERRY_SUM, &axis, 1, &layout, &why));
    holder *sums = holder_output(rig.context, PLACE_MEMORY, &layout, 0);
    CHECK_OK(ferry_reduce_axes(array, &axis, 1, 0, &(ferry_stat_output){ FERRY_SUM, sums->array },
                               1, FERRY_OPTIONS(.device = device), &why));
    return sums;
}

/* The reference is too slow for this size; the CPU, which it checks elsewhere, stands in. */
static void reductions_cross_segment_borders(void **state)
{
    (void)state;
    const uint64_t row = 1001, rows = bytes_for_two_segments() / sizeof(float) / row;
    need_speed();
    random_restart(1);
    sample s = sample_new(FERRY_LAYOUT(.dtype = FERRY_FLOAT32, .rank = 2, .shape = { rows, row }),
                          FLAVOUR_RANDOM);
    ferry_array *host = NULL, *resident = resident_copy(s.data, &s.layout);
    CHECK_OK(ferry_array_wrap_const(rig.context, s.data, &s.layout, &host, &why));
    ferry_stats want = reduce_on("cpu", host, ALL_STATS);
    const char *devices[] = { rig.info.id, ferry_device_id(rig_peer()), "cpu" };
    for (size_t i = 0; i < COUNT(devices); i++) {
        describe("on %s", devices[i]);
        ferry_stats got = reduce_on(devices[i], resident, ALL_STATS);
        CHECK(memcmp(&got, &want, sizeof want) == 0);
        for (int axis = 0; axis < 2; axis++) {
            holder *a = sums_along(axis, host, "cpu"), *b = sums_along(axis, resident, devices[i]);
            CHECK_MSG(memcmp(a->memory.data, b->memory.data, a->memory.bytes) == 0, "axis %d",
                      axis);
            holder_free(a);
            holder_free(b);
        }
    }
    ferry_array_free(resident);
    ferry_array_free(host);
    sample_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_hundred_million_integers_stay_on_the_device),
        cmocka_unit_test(positions_pass_32_bits),
        cmocka_unit_test(an_npy_extent_passes_31_bits),
        cmocka_unit_test(float32_does_not_stall_at_two_to_the_24),
        cmocka_unit_test(a_huge_upload_needs_little_host_memory),
        cmocka_unit_test(transfers_cross_segment_borders),
        cmocka_unit_test(reductions_cross_segment_borders),
    };
    return RUN_ON_DEVICES(tests);
}
