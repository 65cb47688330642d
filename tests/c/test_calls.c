/* The layouts that suit expressions, kernels and scans, and the wrong calls that they refuse. */
#include "support/rig.h"

#define REFUSED(call) CHECK_FAILS(call, FERRY_E_ARGUMENT)
#define OF(...) FERRY_ARGUMENTS(FERRY_INPUTS(__VA_ARGS__))
#define TEXT(source) FERRY_SOURCE(.text = (source))
#define MATRIX(type, height, width) \
    FERRY_LAYOUT(.dtype = (type), .rank = 2, .shape = { (height), (width) })

static const char element[] = "FERRY_ELEMENT(int a, int *p, float *q) { *p = a; *q = 1; }";
static const char row[] = "FERRY_ROW(int a, int *out, FERRY_STATE int *s) { *out = *s += a; }";
static const char stencil[] =
    "FERRY_STENCIL(1, zero)(FERRY_WINDOW int *a, int *out) { *out = FERRY_AT(a, 0, 1); }";

/* Every array of a test lies in `memory`, and is freed after it. */
static int32_t memory[64];
static ferry_array *made[16], *in, *out;
static size_t made_count;

static ferry_array *array_at(size_t index, const ferry_layout *layout)
{
    CHECK(made_count < COUNT(made));
    CHECK_OK(ferry_array_wrap(rig.context, memory + index, layout, &made[made_count], &why));
    return made[made_count++];
}

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(memory); i++)
        memory[i] = (int32_t)i;
    in = array_at(0, MATRIX(FERRY_INT32, 2, 3));
    out = array_at(16, MATRIX(FERRY_INT32, 2, 3));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    while (made_count)
        ferry_array_free(made[--made_count]);
    return 0;
}

static void check_untouched(void)
{
    for (size_t i = 0; i < COUNT(memory); i++)
        CHECK(memory[i] == (int32_t)i);
}

static void check_layout(const ferry_layout *got, const ferry_layout *want)
{
    CHECK(got->dtype == want->dtype && got->flags == want->flags && got->rank == want->rank);
    CHECK(memcmp(got->shape, want->shape, want->rank * sizeof *want->shape) == 0);
}

static void layouts_are_as_documented(void **state)
{
    (void)state;
    ferry_layout got = { .struct_size = sizeof got }, want = *MATRIX(FERRY_FLOAT32, 2, 3);
    ferry_array *column = array_at(32, MATRIX(FERRY_UINT8, 2, 1));
    want.flags = FERRY_FORTRAN_ORDER;
    CHECK_OK(ferry_map_layout("a + b", OF(column, array_at(40, &want)), &got, &why));
    check_layout(&got, &want);
    CHECK_OK(ferry_map_layout("a < b", OF(column, in), &got, &why));
    check_layout(&got, MATRIX(FERRY_BOOL, 2, 3));

    size_t count = 0;
    CHECK_OK(ferry_run_outputs(TEXT(element), &count, &why));
    CHECK(count == 2);
    CHECK_OK(ferry_run_layout(TEXT(element), OF(in), 1, &got, &why));
    check_layout(&got, MATRIX(FERRY_FLOAT32, 2, 3));
    CHECK_FAILS(ferry_run_layout(TEXT(element), OF(in), 2, &got, &why), FERRY_E_RANGE);

    CHECK_OK(ferry_scan_layout(in, NULL, &got, &why));
    check_layout(&got, FERRY_VECTOR(FERRY_INT64, 6));
    CHECK_OK(ferry_scan_layout(column, FERRY_SCAN_SPEC(.has_axis = 1), &got, &why));
    check_layout(&got, MATRIX(FERRY_UINT64, 2, 1));
    CHECK_OK(ferry_scan_layout(in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX), &got, &why));
    check_layout(&got, FERRY_VECTOR(FERRY_INT32, 6));
}

static int do_nothing(void *user, const ferry_stream_chunk *chunk)
{
    (void)user;
    (void)chunk;
    return 0;
}

static void null_is_refused(void **state)
{
    (void)state;
    ferry_layout layout = { .struct_size = sizeof layout };
    ferry_array *array = NULL;
    size_t count;
    REFUSED(ferry_map(NULL, "a", OF(in), NULL, &why));
    REFUSED(ferry_map(out, NULL, OF(in), NULL, &why));
    REFUSED(ferry_map(out, "a", NULL, NULL, &why));
    REFUSED(ferry_map(out, "a", OF(NULL), NULL, &why));
    REFUSED(ferry_map(out, "a", FERRY_ARGUMENTS(.input_count = 1), NULL, &why));
    REFUSED(ferry_map(out, "a", FERRY_ARGUMENTS(FERRY_INPUTS(in), .param_count = 1), NULL, &why));
    REFUSED(ferry_map(out, "a", FERRY_ARGUMENTS(FERRY_INPUTS(in), FERRY_PARAMS({ .name = NULL })),
                      NULL, &why));
    REFUSED(ferry_map_layout(NULL, OF(in), &layout, &why));
    REFUSED(ferry_map_layout("a", OF(in), NULL, &why));
    REFUSED(ferry_array_expression(NULL, OF(in), &array, &why));
    REFUSED(ferry_array_expression("a", NULL, &array, &why));
    REFUSED(ferry_array_expression("a", OF(in), NULL, &why));
    REFUSED(ferry_run(NULL, 1, TEXT(row), OF(in), NULL, &why));
    REFUSED(ferry_run(&array, 1, TEXT(row), OF(in), NULL, &why));
    REFUSED(ferry_run(&out, 1, NULL, OF(in), NULL, &why));
    REFUSED(ferry_run(&out, 1, TEXT(NULL), OF(in), NULL, &why));
    REFUSED(ferry_run(&out, 1, TEXT(row), NULL, NULL, &why));
    REFUSED(ferry_run_outputs(FERRY_SOURCE(.text = row, .macro_count = 1), &count, &why));
    REFUSED(ferry_run_outputs(TEXT(row), NULL, &why));
    REFUSED(ferry_run_layout(TEXT(row), OF(in), 0, NULL, &why));
    REFUSED(ferry_scan(NULL, in, NULL, NULL, &why));
    REFUSED(ferry_scan(out, NULL, NULL, NULL, &why));
    REFUSED(ferry_scan_layout(NULL, NULL, &layout, &why));
    REFUSED(ferry_scan_layout(in, NULL, NULL, &why));
    REFUSED(ferry_stream(NULL, NULL, &why));
    REFUSED(ferry_trace_create(NULL, &why));
    REFUSED(ferry_trace_write(NULL, "trace.json", &why));
    CHECK(ferry_map(NULL, NULL, NULL, NULL, NULL) == FERRY_E_ARGUMENT && !array);
    ferry_trace_free(NULL);
    check_untouched();
}

static void counts_and_names_must_fit(void **state)
{
    (void)state;
    ferry_array *outputs[] = { out, array_at(32, MATRIX(FERRY_INT32, 2, 3)) };
    ferry_number one = ferry_integer(1);
    REFUSED(ferry_map(out, "1", FERRY_ARGUMENTS(.inputs = &in), NULL, &why));
    REFUSED(ferry_map(out, "a", OF(in, in, in, in, in, in, in, in, in), NULL, &why));
    REFUSED(ferry_map(out, "a", FERRY_ARGUMENTS(FERRY_INPUTS(in), .overflow = 3), NULL, &why));
    REFUSED(ferry_map(out, "a", FERRY_ARGUMENTS(FERRY_INPUTS(in), FERRY_PARAMS({ "spare", one })),
                      NULL, &why));
    CHECK_SAYS("spare");
    REFUSED(ferry_run(outputs, 2, TEXT(row), OF(in), NULL, &why));
    REFUSED(ferry_run(outputs, 1, TEXT(element), OF(in), NULL, &why));
    REFUSED(ferry_run(outputs, 1, TEXT(row), OF(in, in), NULL, &why));
    REFUSED(ferry_scan(out, in, FERRY_SCAN_SPEC(.op = 4), NULL, &why));
    REFUSED(ferry_scan(out, in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_FFILL), NULL, &why));
    REFUSED(
        ferry_scan(out, in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX, .missing = &one), NULL, &why));
    check_untouched();
}

static void shapes_and_axes_must_fit(void **state)
{
    (void)state;
    ferry_array *turned = array_at(32, MATRIX(FERRY_INT32, 3, 2));
    ferry_array *line = array_at(40, FERRY_VECTOR(FERRY_INT32, 5));
    REFUSED(ferry_map(out, "a + b", OF(in, turned), NULL, &why));
    CHECK_SAYS("(2, 3)");
    CHECK_SAYS("(3, 2)");
    REFUSED(ferry_map(turned, "a", OF(in), NULL, &why));
    REFUSED(ferry_run(&turned, 1, TEXT(row), OF(in), NULL, &why));
    REFUSED(ferry_scan(line, in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX), NULL, &why));
    REFUSED(ferry_scan(out, in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_SUM), NULL, &why));

    static const int16_t outside[] = { 2, -3, INT16_MIN };
    for (size_t i = 0; i < COUNT(outside); i++) {
        const ferry_arguments *arguments =
            FERRY_ARGUMENTS(FERRY_INPUTS(in), .axis = outside[i], .has_axis = 1);
        const ferry_scan_spec *spec =
            FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX, .axis = outside[i], .has_axis = 1);
        CHECK_FAILS(ferry_run(&out, 1, TEXT(row), arguments, NULL, &why), FERRY_E_RANGE);
        CHECK_FAILS(ferry_scan(out, in, spec, NULL, &why), FERRY_E_RANGE);
    }
    CHECK_FAILS(ferry_run(&out, 1, TEXT(stencil),
                          FERRY_ARGUMENTS(FERRY_INPUTS(in), .axis = 1, .has_axis = 1), NULL, &why),
                FERRY_E_RANGE);
    check_untouched();
}

static void overlaps_are_refused(void **state)
{
    (void)state;
    ferry_layout fortran = *MATRIX(FERRY_INT32, 2, 3);
    fortran.flags = FERRY_FORTRAN_ORDER;
    ferry_array *clashes[] = { array_at(1, MATRIX(FERRY_INT32, 2, 3)),
                               array_at(5, MATRIX(FERRY_INT32, 2, 3)), array_at(0, &fortran) };
    const ferry_scan_spec *max = FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX);
    for (size_t i = 0; i < COUNT(clashes); i++) {
        describe("clash %zu", i);
        REFUSED(ferry_map(clashes[i], "a", OF(in), NULL, &why));
        REFUSED(ferry_run(&clashes[i], 1, TEXT(row), OF(in), NULL, &why));
        REFUSED(ferry_scan(clashes[i], in, max, NULL, &why));
    }
    describe("a wider output, a broadcast row, a stencil, and one output twice");
    REFUSED(ferry_map(array_at(0, MATRIX(FERRY_INT64, 2, 3)), "a", OF(in), NULL, &why));
    REFUSED(ferry_map(in, "a - b", OF(in, array_at(0, FERRY_VECTOR(FERRY_INT32, 3))), NULL, &why));
    REFUSED(ferry_run(&in, 1, TEXT(stencil), OF(in), NULL, &why));
    REFUSED(ferry_run((ferry_array *[]){ out, out }, 2, TEXT(element), OF(in), NULL, &why));
    check_untouched();

    describe("a neighbour, and a second array over the same memory");
    CHECK_OK(ferry_scan(array_at(6, MATRIX(FERRY_INT32, 2, 3)), in, max, NULL, &why));
    CHECK(memory[6] == 0 && memory[11] == 5 && memory[12] == 12);
    CHECK_OK(ferry_map(array_at(0, MATRIX(FERRY_INT32, 2, 3)), "-a", OF(in), NULL, &why));
    CHECK(memory[5] == -5);
}

static void arrays_must_be_of_the_right_kind(void **state)
{
    (void)state;
    const ferry_layout *layout = MATRIX(FERRY_INT32, 2, 3);
    ferry_context *other = NULL;
    ferry_array *misfits[2] = { 0 };
    CHECK_OK(ferry_context_create(NULL, &other, &why));
    CHECK_OK(ferry_array_wrap(other, memory + 32, layout, &misfits[0], &why));
    CHECK_OK(ferry_array_wrap_const(rig.context, memory + 32, layout, &misfits[1], &why));
    for (size_t i = 0; i < COUNT(misfits); i++) {
        describe("misfit %zu", i);
        REFUSED(ferry_map(misfits[i], "a", OF(in), NULL, &why));
        REFUSED(ferry_scan(misfits[i], in, FERRY_SCAN_SPEC(.op = FERRY_SCAN_MAX), NULL, &why));
        ferry_array_free(misfits[i]);
    }
    ferry_context_free(other);
    check_untouched();
}

static void an_expression_can_only_be_reduced(void **state)
{
    (void)state;
    ferry_array *expression = NULL, *wide = array_at(40, MATRIX(FERRY_INT64, 2, 3));
    CHECK_OK(ferry_array_expression("a + 1", OF(in), &expression, &why));
    const ferry_stream_spec *stream =
        FERRY_STREAM_SPEC(.device = rig.device, FERRY_INPUTS(expression), .callback = do_nothing);
    CHECK_FAILS(ferry_map(expression, "a", OF(in), NULL, &why), FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_map(out, "a", OF(expression), NULL, &why), FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_scan(wide, expression, NULL, NULL, &why), FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_download(memory + 32, expression, 0, 8, NULL, &why), FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_copy(out, 0, expression, 0, 8, NULL, &why), FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_stream(stream, NULL, &why), FERRY_E_UNSUPPORTED);
    ferry_array_free(expression);
    check_untouched();
}

static void bad_streams_are_refused(void **state)
{
    (void)state;
    const ferry_stream_spec good =
        *FERRY_STREAM_SPEC(.device = rig.device, .inputs = &in, .input_count = 1, .outputs = &out,
                           .output_count = 1, .callback = do_nothing);
    ferry_array *shorter = array_at(32, FERRY_VECTOR(FERRY_INT32, 5));
    ferry_array *overlapping = array_at(1, FERRY_VECTOR(FERRY_INT32, 6));
    ferry_stream_spec bad[] = { good, good, good, good, good, good, good };
    bad[0].device = NULL;
    bad[1].callback = NULL;
    bad[2].input_count = bad[2].output_count = 0;
    bad[3].inputs = NULL;
    bad[4].inputs = (ferry_array *[]){ in, in, in, in, in, in, in, in, in };
    bad[4].input_count = 9;
    bad[5].outputs = &shorter;
    bad[6].outputs = &overlapping;
    for (size_t i = 0; i < COUNT(bad); i++) {
        describe("spec %zu", i);
        REFUSED(ferry_stream(&bad[i], NULL, &why));
    }
    check_untouched();
}

static int add_position(void *user, const ferry_stream_chunk *chunk)
{
    (void)user;
    const int32_t *from = chunk->inputs[0];
    int32_t *to = chunk->outputs[0];
    for (uint64_t i = 0; i < chunk->count; i++)
        to[i] = from[i] + (int32_t)(chunk->first + i);
    return 0;
}

static void a_stream_may_work_in_place(void **state)
{
    (void)state;
    CHECK_OK(ferry_stream(FERRY_STREAM_SPEC(.device = rig.device, FERRY_INPUTS(in), .outputs = &in,
                                            .output_count = 1, .callback = add_position),
                          FERRY_OPTIONS(.device = "ignored"), &why));
    CHECK(memory[1] == 2 && memory[5] == 10 && memory[6] == 6);
}

static void mistakes_name_their_place(void **state)
{
    (void)state;
    CHECK_FAILS(ferry_map(out, "a + * 2", OF(in), NULL, &why), FERRY_E_COMPILE);
    CHECK_SAYS("column 5");
    const char *text = "FERRY_ELEMENT(int a, int *out)\n{\n    *out = a + absent;\n}\n";
    CHECK_FAILS(
        ferry_run(&out, 1, FERRY_SOURCE(.text = text, .name = "mine.c"), OF(in), NULL, &why),
        FERRY_E_COMPILE);
    CHECK_SAYS("mine.c:3:16");
    check_untouched();
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(layouts_are_as_documented),
        TEST(null_is_refused),
        TEST(counts_and_names_must_fit),
        TEST(shapes_and_axes_must_fit),
        TEST(overlaps_are_refused),
        TEST(arrays_must_be_of_the_right_kind),
        TEST(an_expression_can_only_be_reduced),
        TEST(bad_streams_are_refused),
        TEST(a_stream_may_work_in_place),
        TEST(mistakes_name_their_place),
    };
    return RUN_ON_CPU(tests);
}
