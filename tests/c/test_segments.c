/* Resident arrays past PoCL's largest allocation, so that a segment's border falls inside a row, a
 * halo and a carry. On a device with no such limit the same jobs run on one allocation. */
#include <inttypes.h>

#include "support/rig.h"

enum {
    HEIGHT = 340,
    WIDTH = 100003
};

#define ELEMENTS ((uint64_t)HEIGHT * WIDTH)
#define BYTES (ELEMENTS * sizeof(uint64_t))

static struct {
    ferry_array *input, *output;
    uint64_t *values;
} fixture;

/* Small enough that no sum overflows. */
static uint64_t at(uint64_t y, uint64_t x)
{
    return (y * WIDTH + x) * UINT64_C(0x9e3779b97f4a7c15) >> 40;
}

static int set_up(void **state)
{
    (void)state;
    const ferry_layout *layout =
        FERRY_LAYOUT(.dtype = FERRY_UINT64, .rank = 2, .shape = { HEIGHT, WIDTH });
    fixture.values = allocate(BYTES);
    for (uint64_t i = 0; i < ELEMENTS; i++)
        fixture.values[i] = at(0, i);
    CHECK_OK(ferry_array_alloc(rig.device, layout, &fixture.input, &why));
    CHECK_OK(ferry_array_alloc(rig.device, layout, &fixture.output, &why));
    CHECK_OK(ferry_upload(fixture.input, 0, fixture.values, BYTES, NULL, &why));
    ferry_array_info info = { .struct_size = sizeof info };
    CHECK_OK(ferry_array_get_info(fixture.input, &info, &why));
    CHECK(rig.is_cpu || (info.segments > 1) == (BYTES > rig.info.max_allocation));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    ferry_array_free(fixture.input);
    ferry_array_free(fixture.output);
    free(fixture.values);
    return 0;
}

/* `want` may look at the earlier results, which have been checked by then. */
static void check_result(ferry_array *result, uint64_t (*want)(uint64_t y, uint64_t x))
{
    CHECK_OK(ferry_download(fixture.values, result, 0, BYTES, NULL, &why));
    for (uint64_t y = 0; y < HEIGHT; y++)
        for (uint64_t x = 0; x < WIDTH; x++)
            CHECK_MSG(fixture.values[y * WIDTH + x] == want(y, x),
                      "row %" PRIu64 ", column %" PRIu64 " is wrong", y, x);
}

static uint64_t result_at(uint64_t y, uint64_t x)
{
    return fixture.values[y * WIDTH + x];
}

static void run(const char *text)
{
    CHECK_OK(ferry_run(&fixture.output, 1, FERRY_SOURCE(.text = text),
                       FERRY_ARGUMENTS(FERRY_INPUTS(fixture.input)), NULL, &why));
}

static uint64_t mapped(uint64_t y, uint64_t x)
{
    return at(y, x) + at(0, x) + y * WIDTH + x;
}

static uint64_t hashed_along_rows(uint64_t y, uint64_t x)
{
    return (x ? result_at(y, x - 1) * 31 : 0) + at(y, x);
}

static uint64_t with_neighbours(uint64_t y, uint64_t x)
{
    return at((y + HEIGHT - 1) % HEIGHT, (x + 1) % WIDTH) +
           3 * at((y + 1) % HEIGHT, (x + WIDTH - 1) % WIDTH);
}

static void kernels_cross_borders(void **state)
{
    (void)state;
    ferry_array *row = NULL;
    const size_t row_bytes = WIDTH * sizeof(uint64_t);
    CHECK_OK(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT64, WIDTH), &row, &why));
    CHECK_OK(ferry_upload(row, 0, fixture.values, row_bytes, NULL, &why));
    CHECK_OK(ferry_map(fixture.output, "a + b + i",
                       FERRY_ARGUMENTS(FERRY_INPUTS(fixture.input, row)), NULL, &why));
    check_result(fixture.output, mapped);
    ferry_array_free(row);

    run("FERRY_ROW(uint64_t a, uint64_t *out, FERRY_STATE uint64_t *hash)"
        "{ *out = *hash = *hash * 31 + a; }");
    check_result(fixture.output, hashed_along_rows);

    run("FERRY_STENCIL(1, wrap)(FERRY_WINDOW uint64_t *a, uint64_t *out)"
        "{ *out = FERRY_AT(a, -1, 1) + 3 * FERRY_AT(a, 1, -1); }");
    check_result(fixture.output, with_neighbours);
}

static uint64_t summed_along_rows(uint64_t y, uint64_t x)
{
    return (x ? result_at(y, x - 1) : 0) + at(y, x);
}

static uint64_t summed_down_columns(uint64_t y, uint64_t x)
{
    return (y ? result_at(y - 1, x) : 0) + at(y, x);
}

static uint64_t summed_flat(uint64_t y, uint64_t x)
{
    return summed_along_rows(0, y * WIDTH + x);
}

static void scans_cross_borders(void **state)
{
    (void)state;
    for (int16_t axis = 0; axis < 2; axis++) {
        CHECK_OK(ferry_scan(fixture.output, fixture.input,
                            FERRY_SCAN_SPEC(.axis = axis, .has_axis = 1), NULL, &why));
        check_result(fixture.output, axis ? summed_along_rows : summed_down_columns);
    }
    CHECK_OK(ferry_scan(fixture.input, fixture.input, NULL, NULL, &why));
    check_result(fixture.input, summed_flat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(kernels_cross_borders, set_up, tear_down),
        cmocka_unit_test_setup_teardown(scans_cross_borders, set_up, tear_down),
    };
    return RUN_ON_DEVICES(tests);
}
