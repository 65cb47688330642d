/* Whole-array reductions against the reference: every kernel variant, length and kind of value. */
#include "support/random.h"
#include "support/rig.h"
#include "support/variant.h"

/* Several axes where the length allows, so that storage order differs from C order. */
static question whole_question(const variant *v, uint64_t length, flavour kind)
{
    ferry_layout layout = *FERRY_LAYOUT(.dtype = v->dtype, .flags = v->flags);
    static const uint64_t factors[] = { 3, 2, 5, 7 };
    /* In Fortran order each rank is a kernel variant of its own. */
    for (size_t i = 0; i < COUNT(factors) && (rig.is_cpu || layout.rank < 1); i++) {
        if (length > factors[i] && length % factors[i] == 0) {
            layout.shape[layout.rank++] = factors[i];
            length /= factors[i];
        }
    }
    layout.shape[layout.rank++] = length;
    return question_new(sample_new(&layout, kind), WHOLE, v->stats);
}

static void try_once(const variant *v, uint64_t length, flavour kind)
{
    question q = whole_question(v, length, kind);
    manner how = random_manner();
    ask(&q, &how);
    question_free(&q);
}

static void try_lengths(const variant *v)
{
    /* Around a vector, a row of lanes, a tile, and runs of tiles that fill a tree or just fail to.
     */
    static const uint64_t lengths[] = { 0,    1,    2,    3,    7,    15,   31,   32,   33,
                                        63,   65,   129,  255,  256,  257,  511,  513,  768,
                                        1023, 1025, 1290, 2049, 4095, 4096, 8190, 8193, 16385 };
    for (size_t i = 0; i < COUNT(lengths); i++)
        if (rig.effort > EFFORT_SIMULATOR || (i % 3 == 0 && lengths[i] < rig_bulk()))
            try_once(v, lengths[i], FLAVOUR_RANDOM);
}

static void awkward_lengths(void **state)
{
    (void)state;
    for_each_variant(1, try_lengths);
}

static void try_flavours(const variant *v)
{
    for (flavour kind = 0; kind < FLAVOUR_COUNT; kind++) {
        try_once(v, 6 * (1 + random_below(rig.effort > EFFORT_SIMULATOR ? 600 : 100)), kind);
        if (rig.effort > EFFORT_SIMULATOR)
            try_once(v, 1 + random_below(6), kind);
    }
}

static void awkward_values(void **state)
{
    (void)state;
    for_each_variant(2, try_flavours);
}

/* Long enough to overflow any accumulator that is narrower than it should be. */
static void try_long(const variant *v)
{
    static const flavour kinds[] = { FLAVOUR_RANDOM, FLAVOUR_FEW_NANS, FLAVOUR_NOISE };
    uint64_t length = rig.effort == EFFORT_SIMULATOR ? 4100 : 70000 + 6 * random_below(1000);
    if (rig.is_cpu && !(v->stats & FERRY_SUM))
        length /= 4;
    try_once(v, length, is_float(v->dtype) || random_below(2) ? PICK(kinds) : FLAVOUR_HIGHEST);
}

static void long_inputs(void **state)
{
    (void)state;
    for_each_variant(3, try_long);
}

static void rank_zero_is_one_element(void **state)
{
    (void)state;
    random_restart(4);
    sample s = sample_new(FERRY_LAYOUT(.dtype = FERRY_FLOAT32), FLAVOUR_RANDOM);
    question q = question_new(s, WHOLE, ALL_STATS);
    for (place source = 0; source < PLACE_COUNT; source++)
        ask(&q, MANNER(.source = source));
    question_free(&q);
}

static void every_length_up_to_two_tiles(void **state)
{
    (void)state;
    if (!rig.is_cpu)
        skip_because("only the CPU has vector tails");
    random_restart(5);
    for (ferry_dtype dtype = FERRY_BOOL; dtype <= FERRY_FLOAT64; dtype++)
        for (uint64_t length = 0; length <= 2 * FERRY_TILE + 1; length++)
            try_once(&(variant){ dtype, 0, length % 3 ? ALL_STATS : FERRY_SUM }, length,
                     FLAVOUR_RANDOM);
}

static void variance_of_noise_on_a_large_offset(void **state)
{
    (void)state;
    static const uint64_t lengths[] = { 2, 3, 4, 5, 9, 31, 33, 64, 65, 100, 257, 300, 1000, 4099 };
    const variant v = { FERRY_FLOAT64, FERRY_BYTE_SWAPPED, ALL_STATS | FERRY_SKIP_NAN };
    if (rig.effort == EFFORT_SIMULATOR || rig.info.doubles != 1)
        skip_because("this device is too slow, or has no doubles");
    random_restart(6);
    for (size_t i = 0; i < COUNT(lengths) * (rig.is_cpu ? 20 : 1); i++)
        try_once(&v, lengths[i % COUNT(lengths)], FLAVOUR_NOISE);
}

static void jobs_that_need_doubles_say_so(void **state)
{
    (void)state;
    if (rig.info.doubles == 1)
        skip_because("this device has doubles");
    static const variant needy[] = {
        { FERRY_FLOAT32, 0, FERRY_SUM }, { FERRY_FLOAT16, 0, FERRY_MEAN | FERRY_MAX },
        { FERRY_FLOAT64, 0, FERRY_SUM }, { FERRY_UINT8, 0, FERRY_VAR },
        { FERRY_INT64, 0, FERRY_STD },
    };
    static const uint64_t zeros[1000];
    for (size_t i = 0; i < COUNT(needy); i++) {
        ferry_array *array = NULL;
        ferry_stats stats = { .struct_size = sizeof stats };
        CHECK_OK(ferry_array_wrap_const(rig.context, zeros,
                                        FERRY_VECTOR(needy[i].dtype, COUNT(zeros)), &array, &why));
        CHECK_FAILS(
            ferry_reduce(array, needy[i].stats, &stats, FERRY_OPTIONS(.device = rig.info.id), &why),
            FERRY_E_UNSUPPORTED);
        CHECK_SAYS(rig.info.id);

        ferry_report *report = report_new();
        CHECK_OK(ferry_reduce(array, needy[i].stats, &stats,
                              FERRY_OPTIONS(.device = "all", .report = report), &why));
        CHECK(stats.defined == needy[i].stats && report_device(report, rig.info.id).bytes == 0);
        ferry_report_free(report);
        ferry_array_free(array);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awkward_lengths),
        cmocka_unit_test(awkward_values),
        cmocka_unit_test(long_inputs),
        cmocka_unit_test(rank_zero_is_one_element),
        cmocka_unit_test(every_length_up_to_two_tiles),
        cmocka_unit_test(variance_of_noise_on_a_large_offset),
        cmocka_unit_test(jobs_that_need_doubles_say_so),
    };
    return RUN_ON_DEVICES(tests);
}
