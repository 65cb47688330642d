/* The kinds of kernel that the suite tries. A device compiles each separately, so the slower its
 * compiler, the fewer it gets. $FERRY_TEST_SHARD, such as "0/2", deals them out among processes. */
#ifndef FERRY_TESTS_VARIANT_H
#define FERRY_TESTS_VARIANT_H

#include "support/question.h"

typedef struct variant {
    ferry_dtype dtype;
    uint32_t flags; /* of the layout */
    uint32_t stats;
} variant;

/* Runs `trial` on each variant that suits rig.device, with the random sequence restarted from
 * `salt` and the variant. */
void for_each_variant(uint64_t salt, void (*trial)(const variant *));

/* Random skew, output forms, chunk size, threads and route, in memory or on the device. */
manner random_manner(void);

#endif
