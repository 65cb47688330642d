#include "support/variant.h"

#include "support/random.h"
#include "support/rig.h"

#define SWAPPED FERRY_BYTE_SWAPPED
#define FORTRAN FERRY_FORTRAN_ORDER
#define SKIPPING (ALL_STATS | FERRY_SKIP_NAN)

/* Each runs where the effort is at least its own. The emulators see every type, and every other
 * feature at least once. */
static const struct {
    effort effort;
    variant variant;
} chosen[] = {
    { EFFORT_SIMULATOR, { FERRY_FLOAT32, 0, ALL_STATS } },
    { EFFORT_SIMULATOR, { FERRY_INT16, SWAPPED | FORTRAN, ALL_STATS } },
    { EFFORT_SIMULATOR, { FERRY_UINT8, 0, FERRY_SUM } },
    { EFFORT_EMULATOR, { FERRY_BOOL, 0, ALL_STATS } },
    { EFFORT_EMULATOR, { FERRY_INT8, 0, FERRY_SUM | FERRY_MIN | FERRY_ARGMAX } },
    { EFFORT_EMULATOR, { FERRY_UINT16, 0, FERRY_MEAN | FERRY_MAX } },
    { EFFORT_EMULATOR, { FERRY_INT32, 0, ALL_STATS } },
    { EFFORT_EMULATOR, { FERRY_UINT32, SWAPPED, FERRY_SUM | FERRY_ARGMIN } },
    { EFFORT_EMULATOR, { FERRY_INT64, 0, ALL_STATS } },
    { EFFORT_EMULATOR, { FERRY_UINT64, 0, FERRY_SUM | FERRY_MIN | FERRY_MAX } },
    { EFFORT_EMULATOR, { FERRY_FLOAT16, 0, SKIPPING } },
    { EFFORT_EMULATOR, { FERRY_BFLOAT16, 0, FERRY_SUM | FERRY_MIN | FERRY_MAX } },
    { EFFORT_EMULATOR, { FERRY_FLOAT64, SWAPPED, SKIPPING } },
    { EFFORT_GPU, { FERRY_INT8, 0, FERRY_SUM } },
    { EFFORT_GPU, { FERRY_UINT8, 0, ALL_STATS } },
    { EFFORT_GPU, { FERRY_INT16, 0, FERRY_SUM | FERRY_COUNT_NONZERO } },
    { EFFORT_GPU, { FERRY_UINT16, 0, FERRY_VAR | FERRY_ARGMAX } },
    { EFFORT_GPU, { FERRY_UINT32, 0, FERRY_STD | FERRY_MAX } },
    { EFFORT_GPU, { FERRY_UINT64, SWAPPED, ALL_STATS } },
    { EFFORT_GPU, { FERRY_FLOAT16, SWAPPED, FERRY_SUM | FERRY_ARGMIN } },
    { EFFORT_GPU, { FERRY_BFLOAT16, 0, FERRY_VAR | FERRY_ARGMAX | FERRY_SKIP_NAN } },
    { EFFORT_GPU, { FERRY_FLOAT32, 0, FERRY_SUM } },
    { EFFORT_GPU, { FERRY_FLOAT32, 0, SKIPPING } },
    { EFFORT_GPU, { FERRY_FLOAT32, FORTRAN, FERRY_SUM | FERRY_ARGMIN | FERRY_ARGMAX } },
    { EFFORT_GPU, { FERRY_FLOAT32, 0, FERRY_STD | FERRY_MIN } },
    { EFFORT_GPU, { FERRY_FLOAT64, 0, ALL_STATS } },
    { EFFORT_GPU, { FERRY_FLOAT64, 0, FERRY_MEAN | FERRY_SKIP_NAN } },
};

static void run_if_ours(size_t index, uint64_t salt, const variant *v,
                        void (*trial)(const variant *))
{
    const char *shard = getenv("FERRY_TEST_SHARD");
    if (shard && *shard) {
        char *slash;
        size_t ours = strtoul(shard, &slash, 10);
        size_t shards = *slash == '/' ? strtoul(slash + 1, NULL, 10) : 0;
        CHECK_MSG(ours < shards, "FERRY_TEST_SHARD should look like 0/2");
        if (index % shards != ours)
            return;
    }
    random_restart(salt << 32 | index);
    trial(v);
}

/* Every type in every storage, with all statistics and with fewer, since a smaller set may take
 * another path. Each statistic also comes alone. */
static void for_each_cpu_variant(uint64_t salt, void (*trial)(const variant *))
{
    size_t index = 0;
    for (ferry_dtype dtype = FERRY_BOOL; dtype <= FERRY_FLOAT64; dtype++) {
        for (uint32_t i = 0; i < 8 + STAT_COUNT; i++, index++) {
            random_restart(~(salt << 32 | index));
            variant v = { dtype, i % 4, i < 8 ? ALL_STATS : UINT32_C(1) << (i - 8) };
            if (i >= 8)
                v.flags = i == 8 ? 0 : (uint32_t)random_below(4);
            else if (i >= 4 && !is_float(dtype))
                v.stats = 1 + (uint32_t)random_below(ALL_STATS);
            if (i > 8 ? random_below(2) : i / 4 == 1)
                v.stats |= FERRY_SKIP_NAN;
            run_if_ours(index, salt, &v, trial);
        }
    }
}

void for_each_variant(uint64_t salt, void (*trial)(const variant *))
{
    if (rig.effort == EFFORT_CPU) {
        for_each_cpu_variant(salt, trial);
        return;
    }
    /* Without doubles the kernels differ for every type, so all types run however slowly. */
    effort most =
        rig.info.doubles != 1 && rig.effort < EFFORT_EMULATOR ? EFFORT_EMULATOR : rig.effort;
    for (size_t i = 0; i < COUNT(chosen); i++)
        if (chosen[i].effort <= most)
            run_if_ours(i, salt, &chosen[i].variant, trial);
}

manner random_manner(void)
{
    static const size_t skews[] = { 0, 0, 0, 1, 2, 7, 16, 63 };
    static const uint64_t chunks[] = { 0, 0, 1, 5000, 64 * KIB };
    static const uint32_t threads[] = { 0, 1, 2, 5 };
    manner how = { .source = random_below(4) ? PLACE_MEMORY : PLACE_RESIDENT };
    how.skew = PICK(skews);
    how.other_order = random_below(4) == 0;
    how.widened = random_below(4) == 0;
    how.options.chunk_bytes = rig.effort > EFFORT_SIMULATOR || !random_below(4) ? PICK(chunks) : 0;
    how.options.threads = PICK(threads);
    how.options.route = random_below(3) ? FERRY_ROUTE_AUTO : FERRY_ROUTE_STAGED;
    return how;
}
