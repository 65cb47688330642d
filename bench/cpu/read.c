#include "cpu/read.h"

#include "support/fail.h"
#include "support/team.h"

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

/* In units. */
#define CLAIM 512

typedef uint64_t vector __attribute__((vector_size(VECTOR_BYTES), may_alias));

static uint64_t fold(const void *data, size_t first_unit, size_t end_unit)
{
    const size_t per_unit = BENCH_READ_UNIT / VECTOR_BYTES;
    const vector *end = (const vector *)data + end_unit * per_unit;
    vector even = { 0 };
    vector odd = { 0 };
    for (const vector *v = (const vector *)data + first_unit * per_unit; v < end; v += 4) {
        even ^= v[0] ^ v[1];
        odd ^= v[2] ^ v[3];
    }
    uint64_t folded = 0;
    for (size_t lane = 0; lane < VECTOR_BYTES / 8; lane++)
        folded ^= even[lane] ^ odd[lane];
    return folded;
}

static void read_share(void *state, bench_share share)
{
    bench_read *read = state;
    atomic_fetch_xor(&read->got, fold(read->data, share.begin, share.end));
}

static void read_claims(void *state, bench_share share)
{
    (void)share;
    bench_read *read = state;
    size_t units = read->bytes / BENCH_READ_UNIT;
    uint64_t folded = 0;
    for (size_t at; (at = atomic_fetch_add(&read->claimed, CLAIM)) < units;)
        folded ^= fold(read->data, at, at + CLAIM < units ? at + CLAIM : units);
    atomic_fetch_xor(&read->got, folded);
}

static void run(void *state)
{
    bench_read *read = state;
    read->claimed = 0;
    read->got = 0;
    bench_team_run(read->bytes / BENCH_READ_UNIT, read->claiming ? read_claims : read_share, read);
}

static void poison(void *state)
{
    bench_read *read = state;
    read->got = ~read->want;
}

static void check(void *state)
{
    bench_read *read = state;
    if (read->got != read->want)
        bench_fail("the plain read did not see every word once");
}

bench_contender bench_read_contender(bench_read *read)
{
    return (bench_contender){ .state = read, .run = run, .poison = poison, .check = check };
}

void bench_read_tune(bench_read *read)
{
    bench_read fixed = { .data = read->data, .bytes = read->bytes, .want = read->want };
    read->claiming = true;
    bench_contender race[] = { bench_read_contender(read), bench_read_contender(&fixed) };
    bench_race(race, 2, (bench_rules){ .rounds = 5 });
    read->claiming = race[0].seconds < race[1].seconds;
}

int bench_read_vector_bits(void)
{
    return 8 * VECTOR_BYTES;
}
