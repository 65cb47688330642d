/* From records to statistics. Whatever a processor may choose, the sign of a zero sum and the
 * payload of a NaN, is settled here. */
#include <math.h>
#include <string.h>

#include "ops/reduce/spec.h"

const char *ferry_stat_name(ferry_stat stat)
{
    static const char *const names[] = { "sum",  "min", "max", "argmin",        "argmax",
                                         "mean", "var", "std", "count_nonzero", "count" };
    for (unsigned bit = 0; 1 << bit <= FERRY_COUNT; bit++)
        if ((int)stat == 1 << bit)
            return names[bit];
    return NULL;
}

ferry_dtype ferry_stat_dtype(ferry_stat stat, ferry_dtype input)
{
    const char kind = ferry_dtype_kind(input);
    if (stat & (FERRY_MIN | FERRY_MAX))
        return input;
    if (stat & (FERRY_MEAN | FERRY_VAR | FERRY_STD) || (stat == FERRY_SUM && kind == 'f'))
        return FERRY_FLOAT64;
    return stat == FERRY_SUM && kind == 'u' ? FERRY_UINT64 : FERRY_INT64;
}

bool ferry_stat_accepts(ferry_stat stat, ferry_dtype input, ferry_dtype output)
{
    const bool real = ferry_dtype_kind(input) == 'f';
    if (stat == FERRY_SUM && !real && output == FERRY_INT128)
        return true;
    if (stat & (FERRY_MIN | FERRY_MAX) && real && ferry_dtype_kind(output) == 'f' &&
        ferry_dtype_size(output) > ferry_dtype_size(input))
        return true;
    return output == ferry_stat_dtype(stat, input);
}

static double tidy(double value)
{
    return isnan(value) ? NAN : value + 0.0;
}

static ferry_wide integer_sum(const ferry_record *record)
{
    return (ferry_wide)((ferry_uwide)record->sum_high << 64 | record->sum);
}

/* The exact quotient, rounded once. */
static double quotient(ferry_wide sum, uint64_t count)
{
    ferry_uwide size = sum < 0 ? -(ferry_uwide)sum : (ferry_uwide)sum;
    if (!(size >> 53) && !(count >> 53))
        return (double)(int64_t)sum / (double)count;
    int shift = 0;
    for (; size && !(size >> 126); shift++)
        size <<= 1;
    const double value = ldexp((double)(size / count | (size % count != 0)), -shift);
    return sum < 0 ? -value : value;
}

static double real_stat(const ferry_spec *spec, const ferry_record *record, ferry_stat stat)
{
    const double sum = ferry_f64_from_bits(record->sum), count = (double)record->count;
    if (stat == FERRY_SUM)
        return tidy(sum);
    if (!record->count)
        return NAN;
    if (stat == FERRY_MEAN)
        return spec->needs & NEED_REAL ? tidy(sum / count)
                                       : quotient(integer_sum(record), record->count);
    const double variance = record->moments.m2 < 0 ? 0 : record->moments.m2 / count;
    return tidy(stat == FERRY_VAR ? variance : sqrt(variance));
}

static uint64_t counting_stat(const ferry_record *record, ferry_stat stat)
{
    if (stat & (FERRY_COUNT | FERRY_COUNT_NONZERO))
        return stat == FERRY_COUNT ? record->count : record->nonzero;
    if (!record->count)
        return NO_POSITION;
    return stat == FERRY_ARGMIN ? record->argmin : record->argmax;
}

static double real_of_bits(ferry_dtype dtype, uint64_t bits)
{
    if (dtype == FERRY_FLOAT64)
        return ferry_f64_from_bits(bits);
    if (dtype != FERRY_FLOAT16)
        return ferry_f32_from_bits((u32)(dtype == FERRY_BFLOAT16 ? bits << 16 : bits));
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

/* The extreme as an element, sign-extended if it is a signed integer. */
static uint64_t extreme_bits(const ferry_spec *spec, const ferry_record *record, ferry_stat stat)
{
    const i64 key = stat == FERRY_MIN ? record->min : record->max;
    const uint64_t sign = UINT64_C(1) << (8 * ferry_dtype_size(spec->dtype) - 1);
    const char kind = ferry_dtype_kind(spec->dtype);
    if (kind != 'f')
        return kind == 'u' ? (uint64_t)key + sign : (uint64_t)key;
    if (record->count && key != (i64)(sign - 1) && (uint64_t)key != -sign)
        return key < 0 ? ((uint64_t)key ^ (sign - 1)) & (sign | (sign - 1)) : (uint64_t)key;
    static const uint64_t quiet_nan[] = { 0x7e00, 0x7fc0, 0x7fc00000, UINT64_C(0x7ff8) << 48 };
    return quiet_nan[spec->dtype - FERRY_FLOAT16];
}

static ferry_number integer_number(ferry_wide value)
{
    return (ferry_number){ .real = (double)value,
                           .integer = { (uint64_t)value, (int64_t)(value >> 64) },
                           .is_integer = 1 };
}

static ferry_number extreme(const ferry_spec *spec, const ferry_record *record, ferry_stat stat)
{
    const uint64_t bits = extreme_bits(spec, record, stat);
    if (spec->needs & NEED_REAL)
        return (ferry_number){ .real = real_of_bits(spec->dtype, bits) };
    return integer_number(ferry_dtype_kind(spec->dtype) == 'i' ? (ferry_wide)(int64_t)bits : bits);
}

void ferry_record_finish(const ferry_spec *spec, const ferry_record *record, ferry_stats *result)
{
    const uint32_t always = FERRY_SUM | FERRY_COUNT | FERRY_COUNT_NONZERO;
    const uint32_t has = spec->stats & (record->count ? FERRY_ALL_STATS : always);
    const ferry_number none = { .real = NAN };
    result->defined = has;
    result->sum = none;
    if (has & FERRY_SUM && spec->needs & NEED_REAL)
        result->sum.real = real_stat(spec, record, FERRY_SUM);
    else if (has & FERRY_SUM)
        result->sum = integer_number(integer_sum(record));
    result->min = has & FERRY_MIN ? extreme(spec, record, FERRY_MIN) : none;
    result->max = has & FERRY_MAX ? extreme(spec, record, FERRY_MAX) : none;
    result->argmin = has & FERRY_ARGMIN ? record->argmin : FERRY_UNKNOWN;
    result->argmax = has & FERRY_ARGMAX ? record->argmax : FERRY_UNKNOWN;
    result->mean = has & FERRY_MEAN ? real_stat(spec, record, FERRY_MEAN) : NAN;
    result->var = has & FERRY_VAR ? real_stat(spec, record, FERRY_VAR) : NAN;
    result->std = has & FERRY_STD ? real_stat(spec, record, FERRY_STD) : NAN;
    result->count_nonzero = has & FERRY_COUNT_NONZERO ? record->nonzero : FERRY_UNKNOWN;
    result->count = has & FERRY_COUNT ? record->count : FERRY_UNKNOWN;
}

static void put(void *values, size_t index, size_t item, uint64_t bits)
{
    if (item == 1)
        ((u8 *)values)[index] = (u8)bits;
    else if (item == 2)
        ((u16 *)values)[index] = (u16)bits;
    else if (item == 4)
        ((u32 *)values)[index] = (u32)bits;
    else
        ((u64 *)values)[index] = bits;
}

static ferry_status put_integer_sum(const ferry_record *record, ferry_dtype dtype, void *values,
                                    size_t index, ferry_error *error)
{
    if (dtype == FERRY_INT128) {
        put(values, 2 * index, 8, record->sum);
        put(values, 2 * index + 1, 8, record->sum_high);
        return FERRY_OK;
    }
    put(values, index, 8, record->sum);
    if (record->sum_high == (dtype == FERRY_INT64 ? (u64)((i64)record->sum >> 63) : 0))
        return FERRY_OK;
    return ferry_fail(error, FERRY_E_OVERFLOW,
                      "a sum of about %.3g overflows %s; print the sums (or use FERRY_INT128) "
                      "to get them in full",
                      (double)integer_sum(record), ferry_dtype_name(dtype));
}

ferry_status ferry_records_finish(const ferry_spec *spec, const u64 *records, size_t count,
                                  ferry_stat stat, ferry_dtype dtype, void *values,
                                  ferry_error *error)
{
    const size_t item = ferry_dtype_size(dtype);
    const bool is_extreme = stat & (FERRY_MIN | FERRY_MAX);
    for (size_t i = 0; i < count; i++) {
        const ferry_record record = record_unpack(spec->needs, records + i * spec->words);
        if (is_extreme && dtype == spec->dtype)
            put(values, i, item, extreme_bits(spec, &record, stat));
        else if (is_extreme && dtype == FERRY_FLOAT32)
            put(values, i, 4, ferry_f32_to_bits((float)extreme(spec, &record, stat).real));
        else if (is_extreme)
            put(values, i, 8, ferry_f64_to_bits(extreme(spec, &record, stat).real));
        else if (dtype == FERRY_FLOAT64)
            put(values, i, 8, ferry_f64_to_bits(real_stat(spec, &record, stat)));
        else if (stat == FERRY_SUM)
            FERRY_TRY(put_integer_sum(&record, dtype, values, i, error));
        else
            put(values, i, 8, counting_stat(&record, stat));
    }
    return FERRY_OK;
}
