/* Scans match their definition bit for bit, however they are run. */
#include "support/random.h"
#include "support/rig.h"
#include "support/scans.h"
#include "support/variant.h"

typedef struct scan_variant {
    effort effort; /* the least that a device needs to get this one */
    ferry_scan_op op;
    ferry_dtype dtype;
    uint32_t flags;
} scan_variant;

static const scan_variant on_devices[] = {
    { EFFORT_SIMULATOR, FERRY_SCAN_SUM, FERRY_FLOAT32, 0 },
    { EFFORT_SIMULATOR, FERRY_SCAN_FFILL, FERRY_INT16, 0 },
    { EFFORT_EMULATOR, FERRY_SCAN_SUM, FERRY_INT64, 0 },
    { EFFORT_EMULATOR, FERRY_SCAN_MIN, FERRY_FLOAT16, FERRY_BYTE_SWAPPED },
    { EFFORT_GPU, FERRY_SCAN_SUM, FERRY_FLOAT64, 0 },
    { EFFORT_GPU, FERRY_SCAN_SUM, FERRY_UINT8, 0 },
    { EFFORT_GPU, FERRY_SCAN_SUM, FERRY_BFLOAT16, 0 },
    { EFFORT_GPU, FERRY_SCAN_MAX, FERRY_UINT64, 0 },
    { EFFORT_GPU, FERRY_SCAN_FFILL, FERRY_FLOAT32, 0 },
};

static bool is_possible(const scan_variant *v)
{
    return v->op != FERRY_SCAN_SUM || rig_possible(v->dtype, FERRY_SUM);
}

/* The CPU gets every operation on every type. */
static void for_each_scan(uint64_t salt, void (*trial)(const scan_variant *))
{
    random_restart(salt);
    for (size_t i = 0; !rig.is_cpu && i < COUNT(on_devices); i++)
        if (on_devices[i].effort <= rig.effort && is_possible(&on_devices[i]))
            trial(&on_devices[i]);
    for (ferry_dtype dtype = FERRY_BOOL; rig.is_cpu && dtype <= FERRY_FLOAT64; dtype++)
        for (ferry_scan_op op = FERRY_SCAN_SUM; op <= FERRY_SCAN_FFILL; op++)
            trial(&(scan_variant){ EFFORT_CPU, op, dtype,
                                   (dtype + op) % 5 ? 0 : FERRY_BYTE_SWAPPED });
}

/* Zero marks the gaps in integers, and in floats that are rich in it. */
static computation scan_of(const scan_variant *v, ferry_layout layout, flavour kind, int axis)
{
    layout.dtype = v->dtype;
    layout.flags |= v->flags;
    ferry_number zero = ferry_integer(0);
    bool marked = v->op == FERRY_SCAN_FFILL && (!is_float(v->dtype) || kind == FLAVOUR_TIES);
    return scan_computation(sample_new(&layout, kind), v->op, axis, marked ? &zero : NULL);
}

/* One in which the carry matters to the end: no NaN swamps it, no sum overflows, gaps are long. */
static flavour telling_flavour(const scan_variant *v)
{
    if (v->op == FERRY_SCAN_FFILL)
        return is_float(v->dtype) ? FLAVOUR_MANY_NANS : FLAVOUR_FEW_NANS;
    bool wide = !is_float(v->dtype) && ferry_dtype_size(v->dtype) == 8;
    return v->op == FERRY_SCAN_SUM && wide ? FLAVOUR_NOISE : FLAVOUR_RANDOM;
}

static void try_once(computation c)
{
    manner how = random_manner();
    how.sink = random_below(4) ? PLACE_MEMORY : PLACE_RESIDENT;
    compute(&c, &how);
    computation_free(&c);
}

static void try_lengths(const scan_variant *v)
{
    static const uint64_t lengths[] = {
        0,   1,   17,   4097, 2,    15,   16,   31,    33,    255,
        256, 257, 1023, 1025, 4095, 4096, 8193, 12289, 65535, 65537
    };
    size_t count = rig.effort == EFFORT_SIMULATOR ? 4 : COUNT(lengths);
    for (size_t i = 0; i < count; i++)
        try_once(scan_of(v, *FERRY_VECTOR(v->dtype, lengths[i]), telling_flavour(v), FLAT));
}

static void awkward_lengths(void **state)
{
    (void)state;
    for_each_scan(1, try_lengths);
}

static void try_values(const scan_variant *v)
{
    uint64_t most = rig.effort == EFFORT_SIMULATOR ? 300 : 9000;
    for (flavour kind = 0; kind < FLAVOUR_COUNT; kind += rig.effort == EFFORT_SIMULATOR ? 3 : 1)
        try_once(scan_of(v, *FERRY_VECTOR(v->dtype, 1 + random_below(most)), kind, FLAT));
}

static void awkward_values(void **state)
{
    (void)state;
    for_each_scan(2, try_values);
}

static void try_axes(const scan_variant *v)
{
    static const uint64_t shapes[][3] = { { 3, 37, 5 },   { 2, 0, 3 },    { 270, 1, 67 },
                                          { 1, 5, 4099 }, { 4099, 3, 1 }, { 33, 16, 17 } };
    static const int axes[] = { FLAT, 0, -2, 2 };
    for (size_t i = 0; i < (rig.effort == EFFORT_SIMULATOR ? 2 : COUNT(shapes)); i++) {
        for (size_t j = 0; j < COUNT(axes); j++) {
            ferry_layout layout = *FERRY_LAYOUT(.rank = 3);
            memcpy(layout.shape, shapes[i], sizeof shapes[i]);
            layout.flags = random_below(2) ? FERRY_FORTRAN_ORDER : 0;
            try_once(scan_of(v, layout, telling_flavour(v), axes[j]));
        }
    }
}

static void every_axis_in_both_orders(void **state)
{
    (void)state;
    for_each_scan(3, try_axes);
}

/* One long sequence, long rows, short rows, a few long columns, and many short ones. */
static void for_each_bulk_scan(void (*trial)(const computation *))
{
    const scan_variant *v = &on_devices[is_possible(&on_devices[0]) ? 0 : 1];
    uint64_t n = rig_bulk();
    const struct {
        uint64_t height, width;
        int axis;
    } shapes[] = {
        { 1, n, FLAT }, { n / 12, 3, 0 }, { 3, n / 12, 1 }, { n / 148, 37, 1 }, { 270, n / 1080, 0 }
    };
    random_restart(4);
    for (size_t i = 0; i < (rig.effort == EFFORT_SIMULATOR ? 1 : COUNT(shapes)); i++) {
        ferry_layout layout =
            *FERRY_LAYOUT(.rank = 2, .shape = { shapes[i].height, shapes[i].width });
        computation c = scan_of(v, layout, telling_flavour(v), shapes[i].axis);
        trial(&c);
        computation_free(&c);
    }
}

static void any_place_chunk_size_and_budget(void **state)
{
    (void)state;
    for_each_bulk_scan(compute_every_way);
}

static void the_carry_crosses_devices(void **state)
{
    (void)state;
    if (rig.is_cpu)
        skip_because("it takes two devices");
    for_each_bulk_scan(compute_on_every_team);
}

static void try_in_place(const computation *c)
{
    const sample *input = &c->inputs[0];
    for (place where = PLACE_MEMORY; where <= PLACE_RESIDENT; where++)
        compute_in_place(c, MANNER(.source = where,
                                   .options = { .chunk_bytes = byte_count(&input->layout) / 7 }));
}

static void the_output_may_be_the_input(void **state)
{
    (void)state;
    for_each_bulk_scan(try_in_place);
}

/* Zeros, but for one term at the start, one at `middle`, and one just after that. */
static void try_sum(ferry_dtype dtype, uint64_t middle, const int128 terms[3], ferry_status want)
{
    const ferry_layout *layout = FERRY_VECTOR(dtype, 3000);
    sample input = blank_sample(dtype, layout);
    const uint64_t positions[] = { 0, middle, middle + 1 };
    for (size_t i = 0; i < COUNT(positions); i++)
        set_element(layout, input.data, positions[i], integer_value(terms[i]));
    computation c = scan_computation(input, FERRY_SCAN_SUM, FLAT, NULL);
    CHECK(c.outcome == want);
    compute(&c, MANNER(0));
    compute(&c, MANNER(.options = { .chunk_bytes = 8 * KIB, .threads = 3 }));
    computation_free(&c);
}

static void a_sum_overflows_exactly_at_the_boundary(void **state)
{
    (void)state;
    if (rig.effort == EFFORT_SIMULATOR)
        skip_because("too slow on a simulator");
    static const struct {
        int128 terms[3];
        ferry_dtype dtype;
        ferry_status want;
    } cases[] = {
        { { INT64_MAX - 1, 1, 0 }, FERRY_INT64, FERRY_OK },
        { { INT64_MAX, 1, 0 }, FERRY_INT64, FERRY_E_OVERFLOW },
        { { INT64_MIN + 1, 0, -1 }, FERRY_INT64, FERRY_OK },
        { { INT64_MIN, 0, -1 }, FERRY_INT64, FERRY_E_OVERFLOW },
        /* Only one prefix is out of range. */
        { { INT64_MAX, 1, -1 }, FERRY_INT64, FERRY_E_OVERFLOW },
        /* Every prefix fits, though the total of a later part does not. */
        { { INT64_MIN, INT64_MAX, INT64_MAX }, FERRY_INT64, FERRY_OK },
        { { UINT64_MAX - 1, 0, 1 }, FERRY_UINT64, FERRY_OK },
        { { UINT64_MAX, 0, 1 }, FERRY_UINT64, FERRY_E_OVERFLOW },
    };
    static const uint64_t middles[] = { 1, 15, 1023, 1024, 2998 };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t j = 0; j < COUNT(middles); j++)
            if (cases[i].dtype == FERRY_INT64 || rig.effort > EFFORT_EMULATOR)
                try_sum(cases[i].dtype, middles[j], cases[i].terms, cases[i].want);
}

/* It pins the reference too: in order, the ones after the first leaf would all be lost. */
static void a_float_sum_adds_leaves_in_pairs(void **state)
{
    (void)state;
    if (!rig.is_cpu)
        skip_because("the other tests compare devices with the same reference");
    const ferry_layout *layout = FERRY_VECTOR(FERRY_FLOAT64, 65);
    sample input = blank_sample(FERRY_FLOAT64, layout);
    set_element(layout, input.data, 0, real_value(0x1p53));
    for (uint64_t leaf = 1; leaf < 4; leaf++)
        set_element(layout, input.data, 16 * leaf, real_value(1));
    computation c = scan_computation(input, FERRY_SCAN_SUM, FLAT, NULL);
    CHECK(element_at(layout, c.wanted[0].data, 63).real == 0x1p53);
    CHECK(element_at(layout, c.wanted[0].data, 64).real == 0x1p53 + 2);
    compute(&c, MANNER(0));
    computation_free(&c);
}

static void a_float_sum_needs_doubles(void **state)
{
    (void)state;
    computation c =
        scan_of(&on_devices[0], *FERRY_VECTOR(FERRY_FLOAT32, 100), FLAVOUR_RANDOM, FLAT);
    c.outcome = rig.info.doubles == 1 ? FERRY_OK : FERRY_E_UNSUPPORTED;
    compute(&c, MANNER(0));
    computation_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awkward_lengths),
        cmocka_unit_test(awkward_values),
        cmocka_unit_test(every_axis_in_both_orders),
        cmocka_unit_test(any_place_chunk_size_and_budget),
        cmocka_unit_test(the_carry_crosses_devices),
        cmocka_unit_test(the_output_may_be_the_input),
        cmocka_unit_test(a_sum_overflows_exactly_at_the_boundary),
        cmocka_unit_test(a_float_sum_adds_leaves_in_pairs),
        cmocka_unit_test(a_float_sum_needs_doubles),
    };
    return RUN_ON_DEVICES(tests);
}
