/* Expressions and kernels give one answer wherever their arrays are and however they are cut. The
 * command's tests cover the two languages themselves. */
#include <inttypes.h>
#include <math.h>

#include "support/kernels.h"
#include "support/random.h"
#include "support/rig.h"
#include "support/scans.h"
#include "support/variant.h"

enum {
    MAP,
    ELEMENT,
    ROW,
    STENCIL,
    SHAPES
};

static computation bulk_computation(int shape)
{
    uint64_t width = rig.effort == EFFORT_SIMULATOR ? 37 : 331;
    const ferry_layout *layout = GRID(rig_bulk() / 2 / width, width);
    random_restart((uint64_t)shape);
    switch (shape) {
    case MAP:
        return map_computation(layout, layout);
    case ELEMENT:
        return element_computation(layout, layout);
    case ROW:
        return row_computation(noise(layout), -1);
    default:
        /* A simulator pays for each read of the window, so it gets just over one tile each way. */
        return stencil_computation(noise(rig.effort == EFFORT_SIMULATOR ? GRID(35, width) : layout),
                                   -2, 2, "reflect");
    }
}

static void for_each_shape(int end, void (*trial)(const computation *))
{
    for (int shape = 0; shape < end; shape++) {
        computation c = bulk_computation(shape);
        trial(&c);
        computation_free(&c);
    }
}

static void any_place_chunk_size_and_budget(void **state)
{
    (void)state;
    for_each_shape(SHAPES, compute_every_way);
}

static void devices_share_a_job(void **state)
{
    (void)state;
    if (rig.is_cpu)
        skip_because("it takes two devices");
    for_each_shape(SHAPES, compute_on_every_team);
}

static void try_in_place(const computation *c)
{
    uint64_t chunk = byte_count(&c->inputs[0].layout) / 5;
    for (place where = PLACE_MEMORY; where <= PLACE_RESIDENT; where++)
        compute_in_place(c, MANNER(.source = where, .options = { .chunk_bytes = chunk }));
    compute_in_place(c, MANNER(.skew = 1, .options = { .route = FERRY_ROUTE_STAGED }));
}

static void an_output_may_be_an_input(void **state)
{
    (void)state;
    for_each_shape(STENCIL, try_in_place);
}

/* In memory and on the device, each in a random manner. */
static void try_twice(computation c)
{
    for (int resident = 0; resident < 2; resident++) {
        manner how = random_manner();
        how.source = how.sink = resident ? PLACE_RESIDENT : PLACE_MEMORY;
        how.other_order = how.other_order && rig.effort > EFFORT_EMULATOR;
        compute(&c, &how);
    }
    computation_free(&c);
}

static void awkward_shapes(void **state)
{
    (void)state;
    static const uint64_t shapes[][2] = { { 1, 1 },    { 0, 5 },   { 2, 3 },   { 33, 17 },
                                          { 5, 0 },    { 1, 257 }, { 257, 1 }, { 3, 4099 },
                                          { 4099, 3 }, { 64, 64 }, { 65, 63 }, { 31, 1025 } };
    random_restart(1);
    for (size_t i = 0; i < (rig.effort == EFFORT_SIMULATOR ? 4 : COUNT(shapes)); i++) {
        const ferry_layout *layout = GRID(shapes[i][0], shapes[i][1]);
        try_twice(map_computation(layout, layout));
        try_twice(element_computation(layout, layout));
        try_twice(row_computation(noise(layout), -1));
        try_twice(stencil_computation(noise(layout), -2, 2, "reflect"));
    }
}

static void inputs_broadcast(void **state)
{
    (void)state;
    const ferry_layout *scalar = FERRY_LAYOUT(.dtype = FERRY_UINT32);
    const ferry_layout *pairs[][2] = {
        { GRID(5, 19, 23), GRID(19, 23) },
        { GRID(41, 1), GRID(1, 29) },
        { GRID(7, 300, 11), GRID(7, 1, 11) },
        { GRID(67, 301), GRID(67, 1) },
        { GRID(301), GRID(67, 301) },
        { GRID(5003), scalar },
        { scalar, scalar },
        { GRID(0, 3), GRID(1, 3) },
    };
    random_restart(2);
    for (size_t i = 0; i < (rig.effort == EFFORT_SIMULATOR ? 2 : COUNT(pairs)); i++)
        try_twice(map_computation(pairs[i][0], pairs[i][1]));
}

static ferry_layout flagged(const ferry_layout *layout, uint32_t flags)
{
    ferry_layout result = *layout;
    result.flags = flags;
    return result;
}

static void orders_and_byte_orders_mix(void **state)
{
    (void)state;
    const ferry_layout *plain = GRID(3, 29, 17);
    const ferry_layout fortran = flagged(plain, FERRY_FORTRAN_ORDER);
    const ferry_layout foreign = flagged(plain, FERRY_FORTRAN_ORDER | FERRY_BYTE_SWAPPED);
    random_restart(3);
    try_twice(map_computation(plain, &foreign));
    if (rig.effort == EFFORT_SIMULATOR)
        return;
    computation all_fortran[] = { map_computation(&fortran, &fortran),
                                  row_computation(noise(&fortran), -1),
                                  stencil_computation(noise(&fortran), -2, 2, "reflect") };
    for (size_t i = 0; i < COUNT(all_fortran); i++) {
        compute(&all_fortran[i], MANNER(.other_order = true, .options = { .chunk_bytes = KIB }));
        try_twice(all_fortran[i]);
    }
}

static void rows_and_stencils_take_any_axis(void **state)
{
    (void)state;
    const ferry_layout *layout = rig.effort == EFFORT_SIMULATOR ? GRID(5, 9, 3) : GRID(19, 70, 33);
    random_restart(4);
    for (int axis = 0; axis < 3; axis++)
        try_twice(row_computation(noise(layout), axis));
    for (int axis = 0; axis < 2; axis++)
        try_twice(stencil_computation(noise(layout), axis, 2, "reflect"));
}

static void every_edge_rule_crosses_chunks(void **state)
{
    (void)state;
    static const struct {
        const char *edge;
        unsigned radius;
        effort effort;
    } stencils[] = { { "wrap", 1, EFFORT_SIMULATOR }, { "mirror", 3, EFFORT_EMULATOR },
                     { "zero", 1, EFFORT_GPU },       { "clamp", 32, EFFORT_GPU },
                     { "wrap", 5, EFFORT_CPU },       { "zero", 0, EFFORT_CPU } };
    random_restart(5);
    for (size_t i = 0; i < COUNT(stencils); i++) {
        if (stencils[i].effort > rig.effort)
            continue;
        computation c =
            stencil_computation(noise(GRID(2, 43, 21)), -2, stencils[i].radius, stencils[i].edge);
        for (place where = PLACE_MEMORY; where < PLACE_COUNT; where++)
            if (rig.effort > EFFORT_SIMULATOR || where == PLACE_FILE)
                compute(&c,
                        MANNER(.source = where, .sink = where, .options = { .chunk_bytes = 1 }));
        computation_free(&c);
        /* Smaller than the window, so that an edge is passed more than once. */
        try_twice(stencil_computation(noise(GRID(2, 3)), -2, stencils[i].radius, stencils[i].edge));
    }
}

static void check_routes(const ferry_report *report, uint64_t want)
{
    uint64_t routes = report_device(report, rig.info.id).routes;
    CHECK_MSG(routes == (rig.is_cpu ? FERRY_ROUTE_HOST : want), "the routes were %#" PRIx64,
              routes);
    CHECK(report_info(report).device_count == 1);
}

static void routes_are_as_documented(void **state)
{
    (void)state;
    bool shared = rig.info.shared_memory == 1;
    const struct {
        place where;
        uint32_t forced;
        uint64_t expected;
    } cases[] = {
        { PLACE_MEMORY, FERRY_ROUTE_AUTO, shared ? FERRY_ROUTE_ZERO_COPY : FERRY_ROUTE_STAGED },
        { PLACE_MEMORY, FERRY_ROUTE_STAGED, FERRY_ROUTE_STAGED },
        { PLACE_PINNED, FERRY_ROUTE_AUTO, shared ? FERRY_ROUTE_ZERO_COPY : FERRY_ROUTE_DIRECT },
        { PLACE_PINNED, FERRY_ROUTE_STAGED, FERRY_ROUTE_STAGED },
        { PLACE_RESIDENT, FERRY_ROUTE_AUTO, FERRY_ROUTE_RESIDENT },
    };
    /* Whole pages, so that no remainder needs another route. */
    const ferry_layout *layout = GRID(rig_bulk() / 4096 * 4096);
    random_restart(6);
    computation c = map_computation(layout, layout);
    ferry_report *report = report_new();
    for (size_t i = 0; i < COUNT(cases); i++) {
        compute(&c, MANNER(.source = cases[i].where, .sink = cases[i].where,
                           .options = { .route = cases[i].forced, .report = report }));
        check_routes(report, cases[i].expected);
    }
    ferry_report_free(report);
    computation_free(&c);
}

/* A stack with one frame goes through each kind of job, and only the last result is fetched. */
static void a_chain_stays_on_the_device(void **state)
{
    (void)state;
    const ferry_layout *stack = GRID(3, 21, 19);
    random_restart(7);
    computation first = map_computation(stack, GRID(21, 19)), steps[3];
    steps[0] = row_computation(sample_restored(&first.wanted[0], 0), -1);
    steps[1] = stencil_computation(sample_restored(&steps[0].wanted[0], 0), -2, 2, "reflect");
    steps[2] = scan_computation(sample_restored(&steps[1].wanted[0], 0), FERRY_SCAN_MAX, -1, NULL);

    ferry_report *report = report_new();
    const ferry_options *options = FERRY_OPTIONS(.report = report);
    operands o = operands_new(&first, MANNER(.source = PLACE_RESIDENT, .sink = PLACE_RESIDENT));
    holder *turns[] = { o.sinks[0], o.sources[0] };
    CHECK_OK(first.start(&first, o.outputs, o.inputs, options));
    check_routes(report, FERRY_ROUTE_RESIDENT);
    for (size_t i = 0; i < COUNT(steps); i++) {
        describe("%s", steps[i].name);
        CHECK_OK(steps[i].start(&steps[i], &turns[!(i % 2)]->array, &turns[i % 2]->array, options));
        check_routes(report, FERRY_ROUTE_RESIDENT);
    }
    check_elements(&steps[2].wanted[0], stack, holder_collect(turns[1]));

    ferry_report_free(report);
    operands_free(&first, &o);
    computation_free(&first);
    for (size_t i = 0; i < COUNT(steps); i++)
        computation_free(&steps[i]);
}

static ferry_status start_maths(const computation *c, ferry_array *const *outputs,
                                ferry_array *const *inputs, const ferry_options *options)
{
    (void)c;
    return ferry_map(outputs[0], "sin(a) * exp(-fabs(a))", FERRY_ARGUMENTS(FERRY_INPUTS(inputs[0])),
                     options, &why);
}

/* A vector library's last bits differ from the scalar one's, so a remainder must not show. */
static void maths_does_not_depend_on_the_cut(void **state)
{
    (void)state;
    const ferry_layout *layout = FERRY_VECTOR(FERRY_FLOAT32, rig_bulk() / 4);
    computation c = { .name = "maths", .input_count = 1, .output_count = 1, .start = start_maths };
    c.inputs[0] = blank_sample(FERRY_FLOAT32, layout);
    c.wanted[0] = blank_sample(FERRY_FLOAT32, layout);
    for (uint64_t i = 0; i < layout->shape[0]; i++)
        set_element(layout, c.inputs[0].data, i, real_value((double)(i % 1999) / 100 - 10));

    ferry_report *report = report_new();
    operands o = operands_new(&c, MANNER(0));
    CHECK_OK(start_maths(&c, o.outputs, o.inputs,
                         FERRY_OPTIONS(.device = rig.info.id, .report = report)));
    memcpy(c.wanted[0].data, holder_collect(o.sinks[0]), byte_count(layout));
    operands_free(&c, &o);
    ferry_report_device device = report_device(report, rig.info.id);
    CHECK(device.inexact == 1 && device.vectorised >= -1 && device.vectorised <= 1);
    CHECK(device.compiler || !rig.is_cpu);
    ferry_report_free(report);

    for (uint64_t i = 0; i < layout->shape[0]; i++) {
        double x = element_at(layout, c.inputs[0].data, i).real;
        double got = element_at(layout, c.wanted[0].data, i).real;
        CHECK_MSG(fabs(got - sin(x) * exp(-fabs(x))) < 1e-6, "at %g the result is %g", x, got);
    }
    compute_every_way(&c);
    computation_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_place_chunk_size_and_budget),
        cmocka_unit_test(devices_share_a_job),
        cmocka_unit_test(an_output_may_be_an_input),
        cmocka_unit_test(awkward_shapes),
        cmocka_unit_test(inputs_broadcast),
        cmocka_unit_test(orders_and_byte_orders_mix),
        cmocka_unit_test(rows_and_stencils_take_any_axis),
        cmocka_unit_test(every_edge_rule_crosses_chunks),
        cmocka_unit_test(routes_are_as_documented),
        cmocka_unit_test(a_chain_stays_on_the_device),
        cmocka_unit_test(maths_does_not_depend_on_the_cut),
    };
    return RUN_ON_DEVICES(tests);
}
