/* A reduction of an expression gives the very bits of a reduction of its stored values. */
#include "support/computation.h"
#include "support/random.h"
#include "support/rig.h"
#include "support/variant.h"

#define STATS (FERRY_SUM | FERRY_MIN | FERRY_ARGMAX | FERRY_VAR)
#define OFFSET 3

/* "(a - b) * (a - b) + k", where `b` is a row of `a`'s last axis, or else has `a`'s shape. */
typedef struct squares {
    sample a, b;
    question q;
} squares;

static squares squares_new(ferry_dtype dtype, const ferry_layout *shape, bool broadcast,
                           uint32_t reduced)
{
    ferry_layout layout = *shape;
    layout.dtype = dtype;
    squares s = { .a = sample_new(&layout, FLAVOUR_RANDOM) };
    s.b = sample_new(broadcast ? FERRY_VECTOR(dtype, axis_extent(&layout, -1)) : &layout,
                     FLAVOUR_RANDOM);
    sample values = blank_sample(is_float(dtype) ? FERRY_FLOAT32 : FERRY_INT64, &layout);
    for (uint64_t i = 0, count = element_count(&layout); i < count; i++) {
        value a = element_at(&layout, s.a.data, i);
        value b = element_at(&layout, s.b.data, i % element_count(&s.b.layout));
        float real = (float)a.real - (float)b.real;
        int128 integer = a.integer - b.integer;
        set_element(&values.layout, values.data, i,
                    is_float(dtype) ? real_value(real * real + OFFSET)
                                    : integer_value(integer * integer + OFFSET));
    }
    s.q = question_new(values, reduced, STATS);
    return s;
}

static void squares_free(squares *s)
{
    sample_free(&s->a);
    sample_free(&s->b);
    question_free(&s->q);
}

/* An expression and the storage behind it. */
typedef struct held {
    holder *inputs[2];
    ferry_array *expression;
    ferry_options options;
} held;

static held hold(const squares *s, const manner *how)
{
    describe("from %s+%zu, chunk %zu", place_name(how->source), how->skew,
             (size_t)how->options.chunk_bytes);
    held h = { .options = how->options };
    h.options.struct_size = sizeof h.options;
    h.options.device = rig.info.id;
    for (size_t i = 0; i < 2; i++) {
        const sample *input = i ? &s->b : &s->a;
        h.inputs[i] = holder_input(rig.context, how->source, &input->layout, input->data,
                                   byte_count(&input->layout), how->skew);
    }
    char text[] = "(a - b) * (a - b) + k", name[] = "k";
    CHECK_OK(
        ferry_array_expression(text,
                               FERRY_ARGUMENTS(FERRY_INPUTS(h.inputs[0]->array, h.inputs[1]->array),
                                               FERRY_PARAMS({ name, ferry_integer(OFFSET) })),
                               &h.expression, &why));
    /* The expression has its own copy of the words, and keeps its inputs alive. */
    explicit_bzero(text, sizeof text);
    explicit_bzero(name, sizeof name);
    for (size_t i = 0; i < 2; i++) {
        ferry_array_free(h.inputs[i]->array);
        h.inputs[i]->array = NULL;
    }

    ferry_layout layout = { .struct_size = sizeof layout };
    CHECK_OK(ferry_array_get_layout(h.expression, &layout, &why));
    CHECK(layout.dtype == s->q.input.layout.dtype && layout.rank == s->a.layout.rank);
    CHECK(element_count(&layout) == element_count(&s->a.layout));
    return h;
}

static void release(held *h)
{
    ferry_array_free(h->expression);
    holder_free(h->inputs[0]);
    holder_free(h->inputs[1]);
}

static void reduce_whole(const squares *s, const manner *how)
{
    held h = hold(s, how);
    ferry_stats stats = { .struct_size = sizeof stats };
    CHECK_OK(ferry_reduce(h.expression, s->q.stats, &stats, &h.options, &why));
    check_stats(&s->q, &stats);
    release(&h);
}

static void the_whole_from_any_place(void **state)
{
    (void)state;
    static const ferry_dtype dtypes[] = { FERRY_FLOAT32, FERRY_INT16 };
    random_restart(1);
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        const ferry_layout *shape = FERRY_LAYOUT(.rank = 2, .shape = { rig_bulk() / 202, 101 });
        squares s = squares_new(dtypes[i], shape, i == 1, WHOLE);
        for (place source = 0; source < PLACE_COUNT; source++)
            reduce_whole(&s, MANNER(.source = source, .skew = source % 2,
                                    .options = { .chunk_bytes = byte_count(&s.a.layout) / 7 }));
        squares_free(&s);
    }
}

static void awkward_lengths(void **state)
{
    (void)state;
    static const uint64_t lengths[] = { 0, 1, 257, 255, 256, 4097, 65537 };
    random_restart(2);
    for (size_t i = 0; i < (rig.effort == EFFORT_SIMULATOR ? 3 : COUNT(lengths)); i++) {
        squares s =
            squares_new(FERRY_FLOAT32, FERRY_VECTOR(FERRY_FLOAT32, lengths[i]), false, WHOLE);
        manner how = random_manner();
        reduce_whole(&s, &how);
        squares_free(&s);
    }
}

static void reduce_axes(const squares *s, const manner *how)
{
    int axes[FERRY_MAX_RANK];
    size_t axis_count = 0, count = 0;
    for (size_t axis = 0; axis < s->a.layout.rank; axis++)
        if (s->q.reduced >> axis & 1)
            axes[axis_count++] = (int)axis;

    held h = hold(s, how);
    ferry_stat_output outputs[STAT_COUNT];
    ferry_layout layouts[STAT_COUNT];
    holder *sinks[STAT_COUNT];
    for (uint32_t rest = s->q.stats; rest; rest &= rest - 1, count++) {
        outputs[count].stat = rest & -rest;
        layouts[count] = (ferry_layout){ .struct_size = sizeof(ferry_layout) };
        CHECK_OK(ferry_reduce_layout(h.expression, outputs[count].stat, axes, axis_count,
                                     &layouts[count], &why));
        sinks[count] = holder_output(rig.context, how->source, &layouts[count], how->skew);
        outputs[count].array = sinks[count]->array;
    }
    CHECK_OK(
        ferry_reduce_axes(h.expression, axes, axis_count, 0, outputs, count, &h.options, &why));
    for (size_t i = 0; i < count; i++) {
        sample want = blank_sample(layouts[i].dtype, &layouts[i]);
        for (uint64_t at = 0; at < s->q.outputs; at++)
            set_element(&want.layout, want.data, at, STAT(&s->q.answers[at], outputs[i].stat));
        describe("%s along axes %#x", ferry_stat_name(outputs[i].stat), s->q.reduced);
        check_elements(&want, &layouts[i], holder_collect(sinks[i]));
        sample_free(&want);
        holder_free(sinks[i]);
    }
    release(&h);
}

static void along_any_axes(void **state)
{
    (void)state;
    bool weak = rig.effort == EFFORT_SIMULATOR;
    const ferry_layout *shape = FERRY_LAYOUT(.rank = 3, .shape = { 3, weak ? 7 : 300, 37 });
    random_restart(3);
    for (uint32_t reduced = 1; reduced < 8; reduced += weak ? 3 : 1) {
        squares s = squares_new(FERRY_FLOAT32, shape, reduced % 2, reduced);
        for (int round = 0; round < 2; round++) {
            manner how = random_manner();
            reduce_axes(&s, &how);
        }
        squares_free(&s);
    }
}

static void partials_merge_into_the_whole(void **state)
{
    (void)state;
    const uint64_t cuts[] = { 0, FERRY_TILE, 6 * FERRY_TILE, 2020 };
    random_restart(4);
    squares s =
        squares_new(FERRY_INT16, FERRY_LAYOUT(.rank = 2, .shape = { 20, 101 }), true, WHOLE);
    held h = hold(&s, MANNER(0));
    ferry_partial *parts[COUNT(cuts) - 1];
    for (size_t i = 0; i < COUNT(parts); i++)
        CHECK_OK(ferry_reduce_partial(h.expression, s.q.stats, cuts[i], cuts[i + 1] - cuts[i],
                                      cuts[i], &parts[i], &h.options, &why));
    ferry_stats stats = { .struct_size = sizeof stats };
    CHECK_OK(ferry_partial_merge(parts[1], parts[2], &why));
    CHECK_OK(ferry_partial_merge(parts[0], parts[1], &why));
    CHECK_OK(ferry_partial_finish(parts[0], &stats, &why));
    check_stats(&s.q, &stats);
    for (size_t i = 0; i < COUNT(parts); i++)
        ferry_partial_free(parts[i]);
    release(&h);
    squares_free(&s);
}

static void the_values_are_never_stored(void **state)
{
    (void)state;
    if (rig.effort == EFFORT_SIMULATOR)
        skip_because("too slow on a simulator");
    const uint64_t budget = 512 * KIB;
    random_restart(5);
    squares s = squares_new(FERRY_FLOAT32, FERRY_VECTOR(FERRY_FLOAT32, 300007), false, WHOLE);
    ferry_report *report = report_new();
    reduce_whole(
        &s,
        MANNER(.options = { .device_memory = budget, .host_memory = budget, .report = report }));
    CHECK(report_info(report).peak_host_memory <= budget);
    CHECK(report_device(report, rig.info.id).peak_memory <= budget);
    ferry_report_free(report);
    squares_free(&s);
}

static void the_expression_may_be_freed_while_its_job_runs(void **state)
{
    (void)state;
    random_restart(6);
    squares s = squares_new(FERRY_FLOAT32, FERRY_VECTOR(FERRY_FLOAT32, rig_bulk()), false, WHOLE);
    ferry_job *job = NULL;
    held h = hold(&s, MANNER(.source = PLACE_RESIDENT, .options = { .async = &job }));
    ferry_stats stats = { .struct_size = sizeof stats };
    CHECK_OK(ferry_reduce(h.expression, s.q.stats, &stats, &h.options, &why));
    release(&h);
    CHECK_OK(ferry_job_wait(job, &why));
    check_stats(&s.q, &stats);
    squares_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_from_any_place),
        cmocka_unit_test(awkward_lengths),
        cmocka_unit_test(along_any_axes),
        cmocka_unit_test(partials_merge_into_the_whole),
        cmocka_unit_test(the_values_are_never_stored),
        cmocka_unit_test(the_expression_may_be_freed_while_its_job_runs),
    };
    return RUN_ON_DEVICES(tests);
}
