#include "support/values.h"

#include "support/pattern.h"
#include "support/team.h"

#include <math.h>

__extension__ typedef __int128 wide;

/* Only this many low bits of an exponent are random. Its top bit is clear and the others are
 * set, which gives the eight binades below 2 in every format. */
enum {
    EXPONENT_BITS = 3,
    BINADES = 1 << EXPONENT_BITS
};

typedef struct format {
    unsigned bits;
    bool is_signed;
    unsigned fraction_bits; /* 0 for an integer */
} format;

static const format formats[] = {
    [FERRY_BOOL] = { 8, false, 0 },     [FERRY_INT8] = { 8, true, 0 },
    [FERRY_UINT8] = { 8, false, 0 },    [FERRY_INT16] = { 16, true, 0 },
    [FERRY_UINT16] = { 16, false, 0 },  [FERRY_INT32] = { 32, true, 0 },
    [FERRY_UINT32] = { 32, false, 0 },  [FERRY_INT64] = { 64, true, 0 },
    [FERRY_UINT64] = { 64, false, 0 },  [FERRY_FLOAT16] = { 16, true, 10 },
    [FERRY_BFLOAT16] = { 16, true, 7 }, [FERRY_FLOAT32] = { 32, true, 23 },
    [FERRY_FLOAT64] = { 64, true, 52 },
};

typedef struct tally {
    wide sum, magnitudes;
    uint64_t folded;
} tally;

typedef struct filling {
    uint64_t *data;
    format format;
    uint64_t keep, set; /* a word is its hash with only `keep`, plus `set` */
    tally tallies[BENCH_TEAM_MAX];
} filling;

static uint64_t low_bits(unsigned count)
{
    return UINT64_MAX >> (64 - count);
}

/* The elements of one word add up to less than 2^64, so only the word's total need be wide. */
static void add_integers(tally *t, uint64_t word, format f)
{
    uint64_t sum = 0;
    uint64_t negatives = 0;
    for (unsigned at = 0; at < 64; at += f.bits) {
        uint64_t element = word >> at & low_bits(f.bits);
        sum += element;
        negatives += element >> (f.bits - 1);
    }
    t->sum += (wide)sum - (f.is_signed ? (wide)negatives << f.bits : 0);
}

/* Counts in units of the last place of the lowest binade. */
static void add_floats(tally *t, uint64_t word, format f)
{
    uint64_t magnitudes = 0;
    uint64_t negatives = 0;
    for (unsigned at = 0; at < 64; at += f.bits) {
        uint64_t element = word >> at & low_bits(f.bits);
        uint64_t significand = (element & low_bits(f.fraction_bits)) | 1ull << f.fraction_bits;
        uint64_t magnitude = significand << (element >> f.fraction_bits) % BINADES;
        magnitudes += magnitude;
        negatives += magnitude * (element >> (f.bits - 1));
    }
    t->sum += (wide)magnitudes - 2 * (wide)negatives;
    t->magnitudes += magnitudes;
}

static void fill_share(void *state, bench_share share)
{
    filling *job = state;
    const format f = job->format;
    tally t = { 0 };
    for (size_t i = share.begin; i < share.end; i++) {
        uint64_t word = (bench_hash(i) & job->keep) | job->set;
        job->data[i] = word;
        t.folded ^= word;
        if (f.fraction_bits)
            add_floats(&t, word, f);
        else
            add_integers(&t, word, f);
    }
    job->tallies[share.member] = t;
}

bench_totals bench_values_fill(uint64_t *data, size_t words, ferry_dtype dtype)
{
    const format f = formats[dtype];
    const uint64_t ones = UINT64_MAX / low_bits(f.bits); /* 1 in every element */
    filling job = { .format = f, .keep = dtype == FERRY_BOOL ? ones : UINT64_MAX };
    job.data = data;
    if (f.fraction_bits) {
        uint64_t random = low_bits(f.fraction_bits + EXPONENT_BITS);
        job.keep = ones * (1ull << (f.bits - 1) | random);
        job.set = ones * (low_bits(f.bits - 2) & ~random);
    }
    bench_team_run(words, fill_share, &job);

    tally all = { 0 };
    for (const tally *t = job.tallies; t < job.tallies + bench_team_size(); t++) {
        all.sum += t->sum;
        all.magnitudes += t->magnitudes;
        all.folded ^= t->folded;
    }
    int unit = -(int)(f.fraction_bits + BINADES - 1);
    return (bench_totals){
        .is_integer = !f.fraction_bits,
        .integer_sum = { .low = (uint64_t)all.sum, .high = (int64_t)(all.sum >> 64) },
        .sum = ldexp((double)all.sum, unit),
        .magnitudes = ldexp((double)all.magnitudes, unit),
        .folded = all.folded,
    };
}

bool bench_values_sum_agrees(const bench_totals *totals, const ferry_number *sum)
{
    if (totals->is_integer)
        return sum->is_integer == 1 && sum->integer.low == totals->integer_sum.low &&
               sum->integer.high == totals->integer_sum.high;
    return fabs(sum->real - totals->sum) <= BENCH_SUM_TOLERANCE * totals->magnitudes;
}
