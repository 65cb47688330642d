/* An expression and a kernel of each shape, with plain references. They use integers, so that all
 * devices must agree, and mix in positions, so that an element in the wrong place shows. Each
 * takes and gives uint32 first, and can run in place where its shape allows. Their arguments are
 * wiped as soon as the call returns. */
#ifndef FERRY_TESTS_KERNELS_H
#define FERRY_TESTS_KERNELS_H

#include "support/computation.h"

/* A uint32 layout. */
#define GRID(...)                                                 \
    FERRY_LAYOUT(.dtype = FERRY_UINT32, .shape = { __VA_ARGS__ }, \
                 .rank = sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

static inline sample noise(const ferry_layout *layout)
{
    return sample_new(layout, FLAVOUR_RANDOM);
}

/* These two broadcast `a` with an int16 array of the shape and flags of `b`. */
computation map_computation(const ferry_layout *a, const ferry_layout *b);
/* It has a second output, a float. */
computation element_computation(const ferry_layout *a, const ferry_layout *b);

/* These two take over `input`. A stencil spans `axis` and the next. */
computation row_computation(sample input, int axis);
computation stencil_computation(sample input, int axis, unsigned radius, const char *edge);

#endif
