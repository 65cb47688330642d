/* Reductions along axes against the reference. */
#include "support/random.h"
#include "support/rig.h"
#include "support/variant.h"

/* In storage order, slowest axis first, so that it means the same work in C and Fortran order. */
typedef struct geometry {
    size_t rank;
    uint64_t shape[5];
    uint32_t reduced;
} geometry;

static const geometry geometries[] = {
    /* Rows: short, around a tile, and long. */
    { 2, { 301, 1 }, 0x2 },
    { 2, { 203, 3 }, 0x2 },
    { 2, { 41, 33 }, 0x2 },
    { 2, { 9, 256 }, 0x2 },
    { 2, { 5, 257 }, 0x2 },
    { 2, { 3, 9001 }, 0x2 },
    /* Columns: few and many, short and long. */
    { 2, { 700, 2 }, 0x1 },
    { 2, { 5003, 3 }, 0x1 },
    { 2, { 259, 33 }, 0x1 },
    { 2, { 3, 301 }, 0x1 },
    { 2, { 35, 1030 }, 0x1 },
    { 2, { 1, 70 }, 0x1 },
    /* A middle axis, and neighbours that act as one. */
    { 3, { 3, 270, 2 }, 0x2 },
    { 3, { 7, 5, 67 }, 0x2 },
    { 3, { 19, 17, 3 }, 0x3 },
    { 3, { 4, 23, 13 }, 0x6 },
    { 5, { 2, 1, 40, 1, 9 }, 0x16 },
    /* Axes that are not neighbours. */
    { 3, { 21, 3, 15 }, 0x5 },
    { 3, { 3, 4, 300 }, 0x5 },
    { 4, { 18, 2, 17, 3 }, 0x5 },
    { 4, { 3, 9, 4, 31 }, 0xa },
    { 5, { 7, 2, 5, 3, 11 }, 0x15 },
    /* All of them, and none. */
    { 1, { 777 }, 0x1 },
    { 3, { 5, 7, 11 }, 0x7 },
    { 2, { 6, 7 }, 0x0 },
};

static question axis_question(const variant *v, const geometry *g, flavour kind)
{
    ferry_layout layout = *FERRY_LAYOUT(.dtype = v->dtype, .flags = v->flags, .rank = g->rank);
    uint32_t reduced = 0;
    for (size_t i = 0; i < g->rank; i++) {
        size_t axis = v->flags & FERRY_FORTRAN_ORDER ? g->rank - 1 - i : i;
        layout.shape[axis] = g->shape[i];
        reduced |= (g->reduced >> i & 1) << axis;
    }
    return question_new(sample_new(&layout, kind), reduced, v->stats);
}

static uint64_t elements_of(const geometry *g)
{
    uint64_t elements = 1;
    for (size_t i = 0; i < g->rank; i++)
        elements *= g->shape[i];
    return elements;
}

static void try_once(const variant *v, const geometry *g)
{
    flavour kind = random_below(2) ? FLAVOUR_RANDOM : (flavour)random_below(FLAVOUR_COUNT);
    question q = axis_question(v, g, kind);
    manner how = random_manner();
    ask(&q, &how);
    question_free(&q);
}

static void try_geometries(const variant *v)
{
    /* The CPU has many variants, and the simulator little time, so each takes a share. */
    uint64_t share = rig.is_cpu || rig.effort == EFFORT_SIMULATOR ? 2 : 1;
    for (size_t i = random_below(share); i < COUNT(geometries); i += share)
        if (elements_of(&geometries[i]) < rig_bulk())
            try_once(v, &geometries[i]);
}

static void every_kind_of_axis_set(void **state)
{
    (void)state;
    for_each_variant(1, try_geometries);
}

static void try_random_shapes(const variant *v)
{
    static const uint64_t extents[] = { 1, 2, 3, 5, 8, 17, 32, 45, 130, 257 };
    for (int done = 0; done < (rig.effort == EFFORT_SIMULATOR ? 1 : 4);) {
        geometry g = { .rank = 1 + random_below(rig.is_cpu ? 5 : 3) };
        for (size_t i = 0; i < g.rank; i++)
            g.shape[i] = PICK(extents);
        g.reduced = 1 + (uint32_t)random_below((1U << g.rank) - 1);
        if (elements_of(&g) > (rig.effort == EFFORT_SIMULATOR ? 1000 : 6000))
            continue;
        try_once(v, &g);
        done++;
    }
}

static void random_shapes(void **state)
{
    (void)state;
    for_each_variant(2, try_random_shapes);
}

/* A device then finishes the statistics itself. */
static void try_resident(const variant *v)
{
    static const geometry both[] = { { 2, { 3, 257 }, 0x2 }, { 2, { 257, 3 }, 0x1 } };
    for (size_t i = 0; i < COUNT(both); i++) {
        question q = axis_question(v, &both[i], (flavour)random_below(FLAVOUR_COUNT));
        ask(&q, MANNER(.source = PLACE_RESIDENT, .sink = PLACE_RESIDENT));
        question_free(&q);
    }
}

static void results_may_stay_on_the_device(void **state)
{
    (void)state;
    for_each_variant(5, try_resident);
}

static void empty_axes(void **state)
{
    (void)state;
    static const geometry empties[] = {
        { 2, { 0, 5 }, 0x1 }, { 2, { 5, 0 }, 0x2 },    { 2, { 0, 5 }, 0x2 },
        { 2, { 5, 0 }, 0x1 }, { 3, { 3, 4, 0 }, 0x5 }, { 1, { 0 }, 0x1 },
    };
    static const variant variants[] = {
        { FERRY_FLOAT32, 0, ALL_STATS },
        { FERRY_INT32, 0, ALL_STATS & ~(uint32_t)(FERRY_MIN | FERRY_MAX) },
    };
    random_restart(3);
    for (size_t i = 0; i < COUNT(empties) * COUNT(variants); i++)
        try_once(&variants[i % COUNT(variants)], &empties[i / COUNT(variants)]);

    question q = axis_question(&(variant){ FERRY_INT32, 0, FERRY_MAX }, empties, FLAVOUR_RANDOM);
    CHECK_FAILS(try_asking(&q, MANNER(0)), FERRY_E_RANGE);
    question_free(&q);
}

/* Each copy is asked the question of the first, so all must give its bits. */
static void one_axis_is_the_same_in_any_storage(void **state)
{
    (void)state;
    if (rig.effort == EFFORT_SIMULATOR)
        skip_because("too slow on a simulator");
    const uint32_t last = FERRY_FORTRAN_ORDER | (rig.effort >= EFFORT_GPU ? FERRY_BYTE_SWAPPED : 0);
    random_restart(4);
    for (uint32_t axis = 0; axis < 3; axis++) {
        const ferry_layout *layout =
            FERRY_LAYOUT(.dtype = FERRY_FLOAT32, .rank = 3, .shape = { 300, 3, 270 });
        question q = question_new(sample_new(layout, FLAVOUR_RANDOM), 1U << axis, ALL_STATS);
        for (uint32_t flags = 0; flags <= last; flags++) {
            question copy = q;
            copy.input = sample_restored(&q.input, flags);
            ask(&copy, MANNER(0));
            sample_free(&copy.input);
        }
        question_free(&q);
    }
}

static void a_sum_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    /* The first row leaves the range and comes back. */
    static const int64_t rows[3][3] = { { INT64_MAX, INT64_MAX, -INT64_MAX },
                                        { INT64_MIN, 1, -1 },
                                        { INT64_MAX, 1, 0 } };
    for (uint64_t count = 2; count <= 3; count++) {
        int64_t sums[3] = { 0 };
        ferry_array *input = NULL;
        ferry_stat_output output = { .stat = FERRY_SUM };
        CHECK_OK(ferry_array_wrap_const(
            rig.context, rows, FERRY_LAYOUT(.dtype = FERRY_INT64, .rank = 2, .shape = { count, 3 }),
            &input, &why));
        CHECK_OK(ferry_array_wrap(rig.context, sums, FERRY_VECTOR(FERRY_INT64, count),
                                  &output.array, &why));
        CHECK_FAILS(ferry_reduce_axes(input, (int[]){ 1 }, 1, 0, &output, 1,
                                      FERRY_OPTIONS(.device = rig.info.id), &why),
                    count == 2 ? FERRY_OK : FERRY_E_OVERFLOW);
        CHECK(count == 3 || (sums[0] == INT64_MAX && sums[1] == INT64_MIN));
        ferry_array_free(output.array);
        ferry_array_free(input);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_axis_set),
        cmocka_unit_test(random_shapes),
        cmocka_unit_test(results_may_stay_on_the_device),
        cmocka_unit_test(empty_axes),
        cmocka_unit_test(one_axis_is_the_same_in_any_storage),
        cmocka_unit_test(a_sum_that_does_not_fit_is_refused),
    };
    return RUN_ON_DEVICES(tests);
}
