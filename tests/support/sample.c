#include "support/sample.h"

#include <inttypes.h>
#include <math.h>

#include "support/random.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "elements are built from their low bytes");

value integer_value(int128 integer)
{
    return (value){ .integer = integer, .real = (double)integer };
}

value real_value(double real)
{
    return (value){ .real = real };
}

int128 join_int128(ferry_int128 halves)
{
    return (int128)halves.high * ((int128)1 << 64) + halves.low;
}

/* 0 for an integer type. */
static int fraction_bits(ferry_dtype dtype)
{
    switch (dtype) {
    case FERRY_FLOAT16:
        return 10;
    case FERRY_BFLOAT16:
        return 7;
    case FERRY_FLOAT32:
        return 23;
    case FERRY_FLOAT64:
        return 52;
    default:
        return 0;
    }
}

bool is_float(ferry_dtype dtype)
{
    return fraction_bits(dtype) != 0;
}

bool is_signed_integer(ferry_dtype dtype)
{
    return dtype == FERRY_INT8 || dtype == FERRY_INT16 || dtype == FERRY_INT32 ||
           dtype == FERRY_INT64;
}

uint64_t element_count(const ferry_layout *layout)
{
    uint64_t count = 1;
    for (size_t axis = 0; axis < layout->rank; axis++)
        count *= layout->shape[axis];
    return count;
}

size_t byte_count(const ferry_layout *layout)
{
    return element_count(layout) * ferry_dtype_size(layout->dtype);
}

uint64_t axis_extent(const ferry_layout *layout, int axis)
{
    return layout->shape[axis < 0 ? axis + (int)layout->rank : axis];
}

uint64_t axis_stride(const ferry_layout *layout, int axis)
{
    uint64_t stride = 1;
    for (int later = axis + 1; later < (axis < 0 ? 0 : (int)layout->rank); later++)
        stride *= axis_extent(layout, later);
    return stride;
}

/* The bit fields of an element. */
typedef struct encoding {
    size_t size;
    int fraction;
    uint64_t sign;
    uint64_t one;      /* floats only: 1.0, whose exponent field is the bias */
    uint64_t infinity; /* floats only */
} encoding;

static encoding encoding_of(ferry_dtype dtype)
{
    encoding e = { .size = ferry_dtype_size(dtype), .fraction = fraction_bits(dtype) };
    e.sign = UINT64_C(1) << (8 * e.size - 1);
    e.infinity = (e.sign - 1) >> e.fraction << e.fraction;
    e.one = e.infinity >> 1 & e.infinity;
    return e;
}

static uint64_t reversed(uint64_t bits, size_t size)
{
    return __builtin_bswap64(bits) >> (64 - 8 * size);
}

static double decode_float(const encoding *e, uint64_t bits)
{
    uint64_t fraction = bits & ((UINT64_C(1) << e->fraction) - 1);
    int exponent = (int)((bits & e->infinity) >> e->fraction), bias = (int)(e->one >> e->fraction);
    double magnitude;
    if ((bits & e->infinity) == e->infinity) {
        uint64_t wide = UINT64_C(0x7ff) << 52 | fraction << (52 - e->fraction);
        memcpy(&magnitude, &wide, sizeof wide);
    } else if (exponent) {
        magnitude =
            ldexp((double)(fraction | UINT64_C(1) << e->fraction), exponent - bias - e->fraction);
    } else {
        magnitude = ldexp((double)fraction, 1 - bias - e->fraction);
    }
    return bits & e->sign ? -magnitude : magnitude;
}

value element_at(const ferry_layout *layout, const void *data, uint64_t index)
{
    if (layout->dtype == FERRY_INT128) {
        ferry_int128 halves;
        memcpy(&halves, (const char *)data + index * sizeof halves, sizeof halves);
        return integer_value(join_int128(halves));
    }
    encoding e = encoding_of(layout->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + index * e.size, e.size);
    if (layout->flags & FERRY_BYTE_SWAPPED)
        bits = reversed(bits, e.size);
    if (e.fraction)
        return real_value(decode_float(&e, bits));
    if (layout->dtype == FERRY_BOOL)
        return integer_value(bits != 0);
    bool negative = is_signed_integer(layout->dtype) && bits & e.sign;
    return integer_value(negative ? (int128)bits - 2 * (int128)e.sign : (int128)bits);
}

static uint64_t encode_float(const encoding *e, double x)
{
    uint64_t sign = signbit(x) ? e->sign : 0;
    if (isnan(x)) {
        uint64_t wide;
        memcpy(&wide, &x, sizeof wide);
        return sign | e->infinity | wide << 12 >> (64 - e->fraction);
    }
    int bias = (int)(e->one >> e->fraction), exponent = ilogb(x);
    if (exponent > bias)
        return sign | e->infinity;
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    /* The leading bit adds to the exponent field, as does a carry from rounding. */
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(x), e->fraction - exponent));
    return sign | (((uint64_t)(exponent + bias - 1) << e->fraction) + significand);
}

void set_element(const ferry_layout *layout, void *data, uint64_t index, value v)
{
    encoding e = encoding_of(layout->dtype);
    uint64_t bits = e.fraction ? encode_float(&e, v.real) : (uint64_t)v.integer;
    if (layout->flags & FERRY_BYTE_SWAPPED)
        bits = reversed(bits, e.size);
    memcpy((char *)data + index * e.size, &bits, e.size);
}

uint64_t storage_index(const ferry_layout *layout, uint64_t flat)
{
    if (!(layout->flags & FERRY_FORTRAN_ORDER))
        return flat;
    uint64_t index = 0;
    for (size_t axis = layout->rank; axis-- > 0;) {
        index = index * layout->shape[axis] + flat % layout->shape[axis];
        flat /= layout->shape[axis];
    }
    return index;
}

static uint64_t noisy_double(void)
{
    double noisy = 1e9 + ldexp((double)(random_bits() >> 11), -52) - 1;
    uint64_t bits;
    memcpy(&bits, &noisy, sizeof bits);
    return bits;
}

static uint64_t draw_float(const encoding *e, flavour kind, uint64_t count)
{
    uint64_t sign = random_bits() & e->sign, unit = UINT64_C(1) << e->fraction;
    uint64_t fraction = random_bits() & (unit - 1);
    uint64_t binades = e->fraction == 10 ? 14 : 40;
    uint64_t ordinary =
        sign | (e->one - binades * unit + random_below(2 * binades) * unit) | fraction;
    uint64_t nan = sign | e->infinity | (fraction ? fraction : 1);
    const uint64_t extremes[] = { 0, 1, unit - 1, unit, e->one, e->infinity - 1 };
    switch (kind) {
    case FLAVOUR_TIES:
        return sign | (random_below(2) ? e->one : 0);
    case FLAVOUR_EXTREMES:
        return sign | (random_below(count + 1) ? PICK(extremes) : e->infinity);
    case FLAVOUR_FEW_NANS:
        return random_below(count + 3) < 3 ? nan : ordinary;
    case FLAVOUR_MANY_NANS:
        return random_below(10) ? nan : ordinary;
    case FLAVOUR_ALL_NANS:
        return nan;
    case FLAVOUR_ZEROS:
        return sign;
    case FLAVOUR_SUBNORMALS:
        return sign | fraction;
    case FLAVOUR_HIGHEST:
        return e->infinity;
    case FLAVOUR_LOWEST:
        return e->sign | e->infinity;
    case FLAVOUR_NOISE:
        return e->size == 8 ? noisy_double() : e->one + 10 * unit + random_below(4);
    default:
        return ordinary;
    }
}

static uint64_t draw_integer(const encoding *e, bool is_signed, flavour kind, uint64_t count)
{
    uint64_t lowest = is_signed ? e->sign : 0, highest = lowest - 1;
    const uint64_t extremes[] = { lowest, lowest + 1, highest - 1, highest, 0 };
    switch (kind) {
    case FLAVOUR_TIES:
        return random_below(3) - is_signed;
    case FLAVOUR_EXTREMES:
        return PICK(extremes);
    case FLAVOUR_FEW_NANS:
        return random_below(count + 3) < 3 ? random_bits() : 0;
    case FLAVOUR_ZEROS:
        return 0;
    case FLAVOUR_HIGHEST:
        return highest;
    case FLAVOUR_LOWEST:
        return lowest;
    case FLAVOUR_NOISE:
        return 1000000000 + random_below(3);
    default:
        return random_bits();
    }
}

sample sample_new(const ferry_layout *layout, flavour kind)
{
    sample s = { .layout = *layout, .flavour = kind, .data = allocate(byte_count(layout)) };
    encoding e = encoding_of(layout->dtype);
    uint64_t count = element_count(layout);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t bits = e.fraction
                            ? draw_float(&e, kind, count)
                            : draw_integer(&e, is_signed_integer(layout->dtype), kind, count);
        if (layout->flags & FERRY_BYTE_SWAPPED)
            bits = reversed(bits, e.size);
        memcpy(s.data + i * e.size, &bits, e.size);
    }
    return s;
}

sample sample_restored(const sample *from, uint32_t flags)
{
    sample s = *from;
    s.layout.flags = flags;
    s.data = allocate(byte_count(&s.layout));
    size_t size = ferry_dtype_size(s.layout.dtype);
    uint64_t count = element_count(&s.layout);
    for (uint64_t flat = 0; flat < count; flat++) {
        uint64_t bits = 0;
        memcpy(&bits, from->data + storage_index(&from->layout, flat) * size, size);
        if ((flags ^ from->layout.flags) & FERRY_BYTE_SWAPPED)
            bits = reversed(bits, size);
        memcpy(s.data + storage_index(&s.layout, flat) * size, &bits, size);
    }
    return s;
}

void sample_free(sample *s)
{
    free(s->data);
    s->data = NULL;
}

void sample_describe(const sample *s, char *text, size_t capacity)
{
    static const char *const flavours[FLAVOUR_COUNT] = { "random",   "ties",       "extremes",
                                                         "few NaNs", "many NaNs",  "all NaNs",
                                                         "zeros",    "subnormals", "highest",
                                                         "lowest",   "noise" };
    char shape[FERRY_MAX_RANK * 24] = "";
    for (size_t axis = 0; axis < s->layout.rank; axis++)
        snprintf(shape + strlen(shape), 24, "%s%" PRIu64, axis ? ", " : "", s->layout.shape[axis]);
    snprintf(text, capacity, "%s%s%s (%.200s), %s",
             s->layout.flags & FERRY_BYTE_SWAPPED ? "swapped " : "",
             s->layout.flags & FERRY_FORTRAN_ORDER ? "Fortran " : "",
             ferry_dtype_name(s->layout.dtype), shape, flavours[s->flavour]);
}
