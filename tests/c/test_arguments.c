/* Wrong calls are refused, and structs from older and newer headers are understood. */
#include "support/holder.h"
#include "support/rig.h"

#define REFUSED(call) CHECK_FAILS(call, FERRY_E_ARGUMENT)

static const int32_t numbers[2][3] = { { 1, 2, 3 }, { 4, 5, 6 } };

static ferry_array *matrix(ferry_context *context)
{
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_wrap_const(
        context, numbers, FERRY_LAYOUT(.dtype = FERRY_INT32, .rank = 2, .shape = { 2, 3 }), &array,
        &why));
    return array;
}

static void null_is_refused_by_contexts_and_arrays(void **state)
{
    (void)state;
    ferry_context *context = rig.context;
    ferry_device *device = NULL;
    ferry_array *array = NULL;
    ferry_layout layout = *FERRY_VECTOR(FERRY_UINT8, 4);
    char data[4];
    void *memory = NULL;
    REFUSED(ferry_context_create(NULL, NULL, &why));
    REFUSED(ferry_device_find(NULL, "cpu", &device, &why));
    REFUSED(ferry_device_find(context, NULL, &device, &why));
    REFUSED(ferry_device_find(context, "cpu", NULL, &why));
    REFUSED(ferry_device_from_opencl(context, NULL, &device, &why));
    REFUSED(ferry_device_get_info(rig.device, NULL, &why));
    REFUSED(ferry_backend_get_info(context, 0, NULL, &why));
    REFUSED(ferry_pinned_alloc(NULL, 1, &memory, &why));
    REFUSED(ferry_pinned_alloc(rig.device, 1, NULL, &why));
    REFUSED(ferry_dtype_parse(NULL, &layout.dtype, &layout.flags, &why));
    REFUSED(ferry_array_wrap(NULL, data, &layout, &array, &why));
    REFUSED(ferry_array_wrap(context, NULL, &layout, &array, &why));
    REFUSED(ferry_array_wrap(context, data, NULL, &array, &why));
    REFUSED(ferry_array_wrap_const(context, data, &layout, NULL, &why));
    REFUSED(ferry_array_wrap_cuda(NULL, data, NULL, &layout, &array, &why));
    REFUSED(ferry_array_wrap_opencl(context, NULL, NULL, &layout, &array, &why));
    REFUSED(ferry_array_alloc(NULL, &layout, &array, &why));
    REFUSED(ferry_array_to_device(rig.device, NULL, &array, NULL, &why));
    REFUSED(ferry_array_open(context, NULL, NULL, &array, &why));
    REFUSED(ferry_array_create(context, NULL, FERRY_FORMAT_RAW, &layout, &array, &why));
    REFUSED(ferry_array_publish(NULL, &why));
    REFUSED(ferry_array_get_layout(NULL, &layout, &why));
    REFUSED(ferry_array_set_stream(NULL, NULL, &why));
    CHECK(!device && !array && !memory);

    CHECK(ferry_array_publish(NULL, NULL) == FERRY_E_ARGUMENT);
    ferry_context_free(NULL);
    ferry_array_free(NULL);
    ferry_report_free(NULL);
    ferry_partial_free(NULL);
}

static void null_is_refused_by_jobs(void **state)
{
    (void)state;
    ferry_array *array = matrix(rig.context);
    ferry_stats stats = { .struct_size = sizeof stats };
    ferry_partial *partial = NULL;
    char data[4] = "";
    size_t bytes;
    REFUSED(ferry_reduce(NULL, FERRY_SUM, &stats, NULL, &why));
    REFUSED(ferry_reduce(array, FERRY_SUM, NULL, NULL, &why));
    REFUSED(ferry_reduce_layout(array, FERRY_SUM, (int[]){ 0 }, 1, NULL, &why));
    REFUSED(ferry_reduce_axes(array, (int[]){ 0 }, 1, 0, NULL, 1, NULL, &why));
    REFUSED(ferry_reduce_axes(array, (int[]){ 0 }, 1, 0, &(ferry_stat_output){ FERRY_SUM, NULL }, 1,
                              NULL, &why));
    REFUSED(ferry_reduce_partial(array, FERRY_SUM, 0, 6, 0, NULL, NULL, &why));
    REFUSED(ferry_partial_merge(NULL, NULL, &why));
    REFUSED(ferry_partial_finish(NULL, &stats, &why));
    REFUSED(ferry_partial_save(NULL, data, sizeof data, &bytes, &why));
    REFUSED(ferry_partial_load(NULL, 100, &partial, &why));
    REFUSED(ferry_upload(NULL, 0, data, 1, NULL, &why));
    REFUSED(ferry_download(NULL, array, 0, 1, NULL, &why));
    REFUSED(ferry_copy(NULL, 0, array, 0, 1, NULL, &why));
    REFUSED(ferry_job_wait(NULL, &why));
    REFUSED(ferry_report_create(NULL, &why));
    ferry_array_free(array);
}

static void bad_layouts_are_refused(void **state)
{
    (void)state;
    const ferry_layout *layouts[] = {
        FERRY_VECTOR(FERRY_DTYPE_NONE, 1),
        FERRY_VECTOR((ferry_dtype)99, 1),
        FERRY_VECTOR(FERRY_UINT8, FERRY_UNKNOWN),
        FERRY_VECTOR(FERRY_FLOAT64, UINT64_C(1) << 61),
        FERRY_LAYOUT(.dtype = FERRY_UINT8, .rank = FERRY_MAX_RANK + 1),
        FERRY_LAYOUT(.dtype = FERRY_UINT8, .flags = 1 << 7),
        FERRY_LAYOUT(.dtype = FERRY_UINT8, .rank = 2, .shape = { 4 * GIB, 4 * GIB }),
    };
    for (size_t i = 0; i < COUNT(layouts); i++) {
        ferry_array *array = NULL;
        describe("layout %zu", i);
        CHECK(ferry_array_wrap_const(rig.context, numbers, layouts[i], &array, &why) < 0);
        CHECK(ferry_array_alloc(rig.device, layouts[i], &array, &why) < 0 && !array);
    }
    ferry_array *array = NULL;
    CHECK_FAILS(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT8, GIB * GIB), &array, &why),
                FERRY_E_MEMORY);
}

static void bad_jobs_are_refused(void **state)
{
    (void)state;
    ferry_array *array = matrix(rig.context), *foreign = matrix(rig.baseline);
    holder *target = holder_output(rig.context, PLACE_MEMORY, FERRY_VECTOR(FERRY_INT32, 6), 0);
    ferry_stats stats = { .struct_size = sizeof stats };
    REFUSED(ferry_reduce(array, 0, &stats, NULL, &why));
    REFUSED(ferry_reduce(array, FERRY_SKIP_NAN, &stats, NULL, &why));
    REFUSED(ferry_reduce(array, FERRY_SUM | 1 << 20, &stats, NULL, &why));
    REFUSED(ferry_reduce(array, FERRY_SUM, &stats, FERRY_OPTIONS(.threads = 1025), &why));
    REFUSED(ferry_reduce(array, FERRY_SUM, &stats, FERRY_OPTIONS(.route = FERRY_ROUTE_HOST), &why));
    REFUSED(ferry_copy(target->array, 0, foreign, 0, 4, NULL, &why));
    CHECK_MSG(ferry_upload(array, 0, numbers, 4, NULL, &why) < 0, "wrote to constant memory");
    CHECK(ferry_array_publish(array, &why) < 0 && ferry_array_set_stream(array, NULL, &why) < 0);

    static const char *const absent[] = { "cuda:999", "opencl:999", "cpu,opencl:999" };
    for (size_t i = 0; i < COUNT(absent); i++)
        CHECK_FAILS(
            ferry_reduce(array, FERRY_SUM, &stats, FERRY_OPTIONS(.device = absent[i]), &why),
            FERRY_E_NO_DEVICE);
    static const char *const malformed[] = { "tpu", "cuda:", "cuda:-1", "opencl:0x", "cpu,", "," };
    for (size_t i = 0; i < COUNT(malformed); i++)
        CHECK_MSG(
            ferry_reduce(array, FERRY_SUM, &stats, FERRY_OPTIONS(.device = malformed[i]), &why) < 0,
            "\"%s\" was accepted", malformed[i]);

    ferry_context *context = NULL;
    CHECK(ferry_context_create(FERRY_CONTEXT_OPTIONS(.isa = "mmx"), &context, &why) < 0 &&
          !context);
    CHECK_SAYS("mmx");
    holder_free(target);
    ferry_array_free(foreign);
    ferry_array_free(array);
}

static void bad_axes_and_outputs_are_refused(void **state)
{
    (void)state;
    ferry_array *array = matrix(rig.context);
    ferry_layout layout = { .struct_size = sizeof layout };
    CHECK_FAILS(ferry_reduce_layout(array, FERRY_SUM, (int[]){ 2 }, 1, &layout, &why),
                FERRY_E_RANGE);
    CHECK_FAILS(ferry_reduce_layout(array, FERRY_SUM, (int[]){ -3 }, 1, &layout, &why),
                FERRY_E_RANGE);
    REFUSED(ferry_reduce_layout(array, FERRY_SUM, (int[]){ 1, -1 }, 2, &layout, &why));
    REFUSED(ferry_reduce_layout(array, FERRY_SUM, NULL, 1, &layout, &why));
    REFUSED(ferry_reduce_layout(array, FERRY_MIN | FERRY_MAX, (int[]){ 0 }, 1, &layout, &why));

    const ferry_layout *wrong[] = {
        FERRY_VECTOR(FERRY_INT64, 2),
        FERRY_VECTOR(FERRY_INT32, 3),
        FERRY_LAYOUT(.dtype = FERRY_INT64, .rank = 2, .shape = { 1, 3 }),
    };
    for (size_t i = 0; i < COUNT(wrong); i++) {
        holder *out = holder_output(rig.context, PLACE_MEMORY, wrong[i], 0);
        REFUSED(ferry_reduce_axes(array, (int[]){ 0 }, 1, 0,
                                  &(ferry_stat_output){ FERRY_SUM, out->array }, 1, NULL, &why));
        holder_free(out);
    }
    ferry_array_free(array);
}

static void output_types_are_as_documented(void **state)
{
    (void)state;
    static const ferry_dtype sums[][2] = { { FERRY_BOOL, FERRY_INT64 },
                                           { FERRY_INT8, FERRY_INT64 },
                                           { FERRY_UINT16, FERRY_UINT64 },
                                           { FERRY_FLOAT16, FERRY_FLOAT64 } };
    for (size_t i = 0; i < COUNT(sums); i++) {
        ferry_array *array = NULL;
        CHECK_OK(ferry_array_wrap_const(rig.context, numbers, FERRY_VECTOR(sums[i][0], 2), &array,
                                        &why));
        for (ferry_stat stat = FERRY_SUM; stat <= FERRY_COUNT; stat <<= 1) {
            ferry_dtype want = stat == FERRY_SUM                             ? sums[i][1]
                               : stat & (FERRY_MIN | FERRY_MAX)              ? sums[i][0]
                               : stat & (FERRY_MEAN | FERRY_VAR | FERRY_STD) ? FERRY_FLOAT64
                                                                             : FERRY_INT64;
            ferry_layout layout = { .struct_size = sizeof layout };
            CHECK_OK(ferry_reduce_layout(array, stat, (int[]){ 0 }, 1, &layout, &why));
            CHECK_MSG(layout.dtype == want && layout.rank == 0, "%s of %s", ferry_stat_name(stat),
                      ferry_dtype_name(sums[i][0]));
        }
        ferry_array_free(array);
    }
}

static void options_may_be_older_or_newer(void **state)
{
    (void)state;
    ferry_array *array = matrix(rig.context);
    ferry_stats stats = { .struct_size = sizeof stats };
    struct {
        ferry_options known;
        uint64_t future;
    } options = { .known = { .struct_size = sizeof options } };
    CHECK_OK(ferry_reduce(array, FERRY_SUM, &stats, &options.known, &why));
    options.future = UINT64_C(1) << 56;
    CHECK(ferry_reduce(array, FERRY_SUM, &stats, &options.known, &why) < 0);

    /* What lies past an older struct is not the caller's, and must not be read. */
    options.known.struct_size = offsetof(ferry_options, threads);
    options.known.threads = UINT32_MAX;
    CHECK_OK(ferry_reduce(array, FERRY_SUM, &stats, &options.known, &why));
    CHECK(stats.sum.integer.low == 21);
    options.known.struct_size = 0;
    REFUSED(ferry_reduce(array, FERRY_SUM, &stats, &options.known, &why));
    ferry_array_free(array);
}

static void results_may_be_older_or_newer(void **state)
{
    (void)state;
    ferry_array *array = matrix(rig.context);
    ferry_stats older = { .struct_size = offsetof(ferry_stats, argmin), .argmin = 77, .count = 77 };
    CHECK_OK(ferry_reduce(array, FERRY_SUM | FERRY_MAX, &older, NULL, &why));
    CHECK(older.struct_size == offsetof(ferry_stats, argmin));
    CHECK(older.sum.real == 21 && older.max.real == 6 && older.argmin == 77 && older.count == 77);

    struct {
        ferry_stats known;
        uint64_t future;
    } newer = { .known = { .struct_size = sizeof newer } };
    CHECK_OK(ferry_reduce(array, FERRY_COUNT, &newer.known, NULL, &why));
    CHECK(newer.known.count == 6 && newer.future == 0);
    REFUSED(ferry_reduce(array, FERRY_SUM, &(ferry_stats){ 0 }, NULL, &why));

    ferry_device_info info = { .struct_size = offsetof(ferry_device_info, name), .kind = 77 };
    CHECK_OK(ferry_device_get_info(rig.device, &info, &why));
    CHECK(strcmp(info.id, "cpu") == 0 && !info.name && info.kind == 77);
    ferry_array_free(array);
}

static void devices_and_back_ends_agree(void **state)
{
    (void)state;
    size_t index = 0;
    for (size_t i = 0; i < ferry_backend_count(); i++) {
        ferry_backend_info backend = { .struct_size = sizeof backend };
        CHECK_OK(ferry_backend_get_info(rig.context, i, &backend, &why));
        CHECK(!backend.unavailable == (backend.device_count > 0));
        for (size_t j = 0; j < backend.device_count; j++) {
            ferry_device *device = ferry_device_at(rig.context, index++), *found = NULL;
            ferry_device_info info = { .struct_size = sizeof info };
            CHECK_OK(ferry_device_get_info(device, &info, &why));
            CHECK_OK(ferry_device_find(rig.context, info.id, &found, &why));
            CHECK(found == device && strcmp(info.backend, backend.name) == 0 && *info.name);
            assert_string_equal(ferry_device_id(device), info.id);
        }
    }
    CHECK(index == ferry_device_count(rig.context) && !ferry_device_at(rig.context, index));
    CHECK(ferry_device_at(rig.context, 0) == rig.device);
    CHECK(ferry_backend_get_info(rig.context, ferry_backend_count(),
                                 &(ferry_backend_info){ .struct_size = sizeof(ferry_backend_info) },
                                 &why) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_refused_by_contexts_and_arrays),
        cmocka_unit_test(null_is_refused_by_jobs),
        cmocka_unit_test(bad_layouts_are_refused),
        cmocka_unit_test(bad_jobs_are_refused),
        cmocka_unit_test(bad_axes_and_outputs_are_refused),
        cmocka_unit_test(output_types_are_as_documented),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(results_may_be_older_or_newer),
        cmocka_unit_test(devices_and_back_ends_agree),
    };
    return RUN_ON_CPU(tests);
}
