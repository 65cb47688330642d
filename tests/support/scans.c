#include "support/scans.h"

#include <math.h>

#define LEAF 16

/* What one sequence carries from element to element. */
typedef struct running {
    uint64_t position;
    value last;
    bool seen; /* a value that is not missing */
    /* A float sum: nodes[level] is the total of 2^level leaves, where that bit of the number of
     * finished leaves is set. */
    double nodes[64], carry, prefix;
} running;

static void finish_leaf(running *r, uint64_t earlier_leaves)
{
    double total = r->prefix;
    int level = 0;
    for (; earlier_leaves >> level & 1; level++)
        total = r->nodes[level] + total;
    r->nodes[level] = total;
    r->carry = r->prefix = -0.0;
    for (level = 63; level >= 0; level--)
        if ((earlier_leaves + 1) >> level & 1)
            r->carry += r->nodes[level];
}

static value add_real(running *r, double x)
{
    r->prefix += x;
    double sum = r->carry + r->prefix;
    if (r->position % LEAF == LEAF - 1)
        finish_leaf(r, r->position / LEAF);
    return real_value(isnan(sum) ? NAN : sum);
}

static bool is_below(value a, value b)
{
    return a.integer < b.integer || a.real < b.real ||
           (a.real == b.real && signbit(a.real) && !signbit(b.real));
}

static value extreme(const running *r, value x, bool least)
{
    if (isnan(x.real) || isnan(r->last.real))
        return real_value(NAN);
    bool better = least ? is_below(x, r->last) : is_below(r->last, x);
    return better || r->position == 0 ? x : r->last;
}

static bool is_missing(const computation *c, value x)
{
    const ferry_number *missing = &c->detail.scan.missing;
    if (!c->detail.scan.has_missing)
        return isnan(x.real);
    return is_float(c->inputs[0].layout.dtype) ? x.real == missing->real
                                               : x.integer == join_int128(missing->integer);
}

static value step(const computation *c, running *r, value x)
{
    ferry_scan_op op = c->detail.scan.spec.op;
    if (op == FERRY_SCAN_SUM)
        return is_float(c->inputs[0].layout.dtype) ? add_real(r, x.real)
                                                   : integer_value(r->last.integer + x.integer);
    if (op != FERRY_SCAN_FFILL)
        return extreme(r, x, op == FERRY_SCAN_MIN);
    if (is_missing(c, x))
        return r->seen ? r->last : x;
    r->seen = true;
    return x;
}

static void work_out(computation *c, uint64_t length, uint64_t stride)
{
    const sample *in = &c->inputs[0];
    sample *out = &c->wanted[0];
    uint64_t sequences = length ? element_count(&in->layout) / length : 0;
    for (uint64_t s = 0; s < sequences; s++) {
        running r = { .carry = -0.0, .prefix = -0.0 };
        for (; r.position < length; r.position++) {
            uint64_t flat = (s / stride * length + r.position) * stride + s % stride;
            r.last =
                step(c, &r, element_at(&in->layout, in->data, storage_index(&in->layout, flat)));
            set_element(&out->layout, out->data, flat, r.last);
            if (element_at(&out->layout, out->data, flat).integer != r.last.integer)
                c->outcome = FERRY_E_OVERFLOW;
        }
    }
}

static ferry_status start(const computation *c, ferry_array *const *outputs,
                          ferry_array *const *inputs, const ferry_options *options)
{
    ferry_scan_spec spec = c->detail.scan.spec;
    ferry_number missing = c->detail.scan.missing;
    spec.missing = c->detail.scan.has_missing ? &missing : NULL;
    ferry_status status = ferry_scan(outputs[0], inputs[0], &spec, options, &why);
    /* An asynchronous job must not look at these again. */
    explicit_bzero(&spec, sizeof spec);
    explicit_bzero(&missing, sizeof missing);
    return status;
}

static ferry_dtype output_type(ferry_dtype input, ferry_scan_op op)
{
    if (op != FERRY_SCAN_SUM || is_float(input))
        return input;
    return input == FERRY_BOOL || is_signed_integer(input) ? FERRY_INT64 : FERRY_UINT64;
}

computation scan_computation(sample input, ferry_scan_op op, int axis, const ferry_number *missing)
{
    static const char *const names[] = { "sum", "min", "max", "ffill" };
    const ferry_layout *layout = &input.layout;
    computation c = { .input_count = 1, .output_count = 1, .inputs = { input }, .start = start };
    c.wanted[0] = blank_sample(output_type(layout->dtype, op), layout);
    c.detail.scan.spec = *FERRY_SCAN_SPEC(.op = op);
    c.detail.scan.has_missing = missing != NULL;
    if (missing)
        c.detail.scan.missing = *missing;

    if (axis == FLAT) {
        snprintf(c.name, sizeof c.name, "flat scan %s", names[op]);
        work_out(&c, element_count(layout), 1);
    } else {
        snprintf(c.name, sizeof c.name, "scan %s on axis %d", names[op], axis);
        c.detail.scan.spec.axis = (int16_t)axis;
        c.detail.scan.spec.has_axis = 1;
        work_out(&c, axis_extent(layout, axis), axis_stride(layout, axis));
    }
    return c;
}
