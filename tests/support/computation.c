#include "support/computation.h"

#include <inttypes.h>

#include "support/random.h"
#include "support/rig.h"

void computation_free(computation *c)
{
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        sample_free(&c->inputs[i]);
        sample_free(&c->wanted[i]);
    }
}

sample blank_sample(ferry_dtype dtype, const ferry_layout *like)
{
    sample s = { .layout = *like };
    s.layout.dtype = dtype;
    s.layout.flags = 0;
    s.data = allocate(byte_count(&s.layout));
    return s;
}

void check_elements(const sample *want, const ferry_layout *layout, const void *data)
{
    if (layout->flags == want->layout.flags && memcmp(data, want->data, byte_count(layout)) == 0)
        return;
    for (uint64_t flat = 0, count = element_count(layout); flat < count; flat++) {
        value got = element_at(layout, data, storage_index(layout, flat));
        value right = element_at(&want->layout, want->data, storage_index(&want->layout, flat));
        CHECK_MSG(got.integer == right.integer &&
                      memcmp(&got.real, &right.real, sizeof got.real) == 0,
                  "element %" PRIu64 " is %a (%" PRId64 "), not %a (%" PRId64 ")", flat, got.real,
                  (int64_t)got.integer, right.real, (int64_t)right.integer);
    }
}

static holder *hold_input(const sample *s, const manner *how)
{
    return holder_input(rig.context, how->source, &s->layout, s->data, byte_count(&s->layout),
                        how->skew);
}

operands operands_new(const computation *c, const manner *how)
{
    operands o = { 0 };
    for (size_t i = 0; i < c->input_count; i++) {
        o.sources[i] = hold_input(&c->inputs[i], how);
        o.inputs[i] = o.sources[i]->array;
    }
    for (size_t i = 0; i < c->output_count; i++) {
        o.layouts[i] = c->wanted[i].layout;
        if (how->other_order)
            o.layouts[i].flags ^= FERRY_FORTRAN_ORDER;
        o.sinks[i] = holder_output(rig.context, how->sink, &o.layouts[i], how->skew);
        o.outputs[i] = o.sinks[i]->array;
    }
    return o;
}

void operands_check(const computation *c, const operands *o)
{
    for (size_t i = 0; i < c->output_count; i++)
        check_elements(&c->wanted[i], &o->layouts[i], holder_collect(o->sinks[i]));
    for (size_t i = 0; i < c->input_count; i++) {
        holder *h = o->sources[i];
        bool is_stream = h->where == PLACE_FILE || h->where == PLACE_PIPE;
        CHECK_MSG(is_stream || memcmp(holder_collect(h), c->inputs[i].data, h->memory.bytes) == 0,
                  "input %zu was changed", i);
    }
}

void operands_free(const computation *c, operands *o)
{
    for (size_t i = 0; i < c->input_count; i++)
        holder_free(o->sources[i]);
    for (size_t i = 0; i < c->output_count; i++)
        holder_free(o->sinks[i]);
}

/* Completes the options, and describes the trial. */
static ferry_options announce(const computation *c, const manner *how, const char *remark)
{
    ferry_options o = how->options;
    o.struct_size = sizeof o;
    if (!o.device)
        o.device = rig.info.id;
    char input[320];
    sample_describe(c->input_count ? c->inputs : c->wanted, input, sizeof input);
    describe("seed %" PRIu64 ": %s%s of %s; on %s from %s+%zu to %s%s; chunk %" PRIu64
             ", threads %u, route %u, budgets %" PRIu64 " (device) and %" PRIu64 " (host)",
             random_seed(), c->name, remark, input, o.device, place_name(how->source), how->skew,
             place_name(how->sink), how->other_order ? ", other order" : "", o.chunk_bytes,
             o.threads, o.route, o.device_memory, o.host_memory);
    return o;
}

void compute(const computation *c, const manner *how)
{
    ferry_options options = announce(c, how, "");
    operands o = operands_new(c, how);
    CHECK_FAILS(c->start(c, o.outputs, o.inputs, &options), c->outcome);
    if (c->outcome == FERRY_OK)
        operands_check(c, &o);
    operands_free(c, &o);
}

void compute_in_place(const computation *c, const manner *how)
{
    ferry_options options = announce(c, how, " in place");
    operands o = operands_new(c, how);
    CHECK(c->inputs[0].layout.dtype == o.layouts[0].dtype);
    o.outputs[0] = o.inputs[0];
    CHECK_OK(c->start(c, o.outputs, o.inputs, &options));
    check_elements(&c->wanted[0], &c->inputs[0].layout, holder_collect(o.sources[0]));
    operands_free(c, &o);
}

static size_t leading_bytes(const computation *c)
{
    return byte_count(c->input_count ? &c->inputs[0].layout : &c->wanted[0].layout);
}

/* A simulator gets one trial in three. */
static bool is_due(size_t trial)
{
    return rig.effort > EFFORT_SIMULATOR || trial % 3 == 0;
}

static void try_places(const computation *c)
{
    size_t trial = 0;
    for (place source = 0; source < PLACE_COUNT; source++)
        for (size_t skew = 0; skew < 2; skew++)
            if (is_due(trial++))
                compute(c, MANNER(.source = source, .skew = skew,
                                  .sink = (source + 2 * skew) % PLACE_COUNT,
                                  .options = { .chunk_bytes = leading_bytes(c) / 7 }));
}

static void try_chunks(const computation *c)
{
    size_t bytes = leading_bytes(c);
    const manner manners[] = {
        { .options = { .chunk_bytes = bytes / 9, .threads = 3, .route = FERRY_ROUTE_STAGED } },
        { .options = { .chunk_bytes = bytes / 100, .threads = 16 } },
        { .options = { .chunk_bytes = bytes / 2, .threads = 1, .route = FERRY_ROUTE_STAGED } },
        { .source = PLACE_RESIDENT, .sink = PLACE_RESIDENT },
        { .options = { .chunk_bytes = 4 * bytes, .threads = 2 } },
        { .sink = PLACE_PIPE, .options = { .chunk_bytes = bytes / 30, .threads = 5 } },
    };
    for (size_t i = 0; i < COUNT(manners); i++)
        if (is_due(i))
            compute(c, &manners[i]);
}

static void try_budgets(const computation *c)
{
    static const place places[] = { PLACE_FILE, PLACE_MEMORY, PLACE_PIPE };
    const uint64_t budget = rig.effort == EFFORT_GPU ? 4 * MIB : MIB;
    ferry_report *report = report_new();
    for (size_t i = 0; i < COUNT(places) && is_due(i); i++) {
        compute(c, MANNER(.source = places[i], .sink = places[i],
                          .options = { .device_memory = budget,
                                       .host_memory = budget,
                                       .route = FERRY_ROUTE_STAGED,
                                       .report = report }));
        CHECK(report_info(report).peak_host_memory <= budget);
        CHECK(report_device(report, rig.info.id).peak_memory <= budget);
    }
    ferry_report_free(report);

    computation refused = *c;
    refused.outcome = FERRY_E_BUDGET;
    compute(&refused, MANNER(.source = PLACE_FILE, .sink = PLACE_FILE,
                             .options = { .device_memory = 1, .host_memory = 1 }));
}

void compute_every_way(const computation *c)
{
    try_places(c);
    try_chunks(c);
    try_budgets(c);
}

void compute_on_every_team(const computation *c)
{
    char pair[80], trio[120];
    snprintf(pair, sizeof pair, "cpu,%s", rig.info.id);
    snprintf(trio, sizeof trio, "%s,%s", ferry_device_id(rig_peer()),
             rig_peer() == rig_cpu() ? rig.info.id : pair);
    const struct {
        const char *devices;
        place where;
    } teams[] = { { pair, PLACE_MEMORY },
                  { trio, PLACE_PIPE },
                  { trio, PLACE_RESIDENT },
                  { "cpu", PLACE_RESIDENT } };
    for (size_t i = 0; !rig.is_cpu && i < COUNT(teams); i++)
        if (is_due(i))
            compute(c, MANNER(.source = teams[i].where, .sink = teams[i].where,
                              .options = { .device = teams[i].devices,
                                           .threads = 4,
                                           .chunk_bytes = leading_bytes(c) / 40 }));
}
