/* Seeded arrays of every element type, and a plain way to read their elements. */
#ifndef FERRY_TESTS_SAMPLE_H
#define FERRY_TESTS_SAMPLE_H

#include "support/check.h"

__extension__ typedef __int128 int128;

/* An element or a result. For an integer `real` is the nearest double; for a float `integer` is 0.
 */
typedef struct value {
    int128 integer;
    double real;
} value;

value integer_value(int128 integer);
value real_value(double real);
int128 join_int128(ferry_int128 halves);

bool is_float(ferry_dtype dtype);
bool is_signed_integer(ferry_dtype dtype);
uint64_t element_count(const ferry_layout *layout);
size_t byte_count(const ferry_layout *layout);
/* The length of an axis, and the elements in one step along it in C order. A negative axis counts
 * from the end. */
uint64_t axis_extent(const ferry_layout *layout, int axis);
uint64_t axis_stride(const ferry_layout *layout, int axis);

/* Element `index` in storage order. A NaN keeps its sign and payload. */
value element_at(const ferry_layout *layout, const void *data, uint64_t index);
/* Stores an integer's low bits, or a real rounded once to the nearest, ties to even. */
void set_element(const ferry_layout *layout, void *data, uint64_t index, value v);
/* Where the element with that flat C-order index is stored. */
uint64_t storage_index(const ferry_layout *layout, uint64_t flat);

/* What a sample holds. Where a type has no such values, it gets the nearest idea. */
typedef enum flavour {
    FLAVOUR_RANDOM,    /* floats over many binades, so that the order of a sum shows */
    FLAVOUR_TIES,      /* -1, -0, 0 and 1 */
    FLAVOUR_EXTREMES,  /* the ends of the type's range, infinities and subnormals */
    FLAVOUR_FEW_NANS,  /* random, with about three NaNs of any sign and payload */
    FLAVOUR_MANY_NANS, /* nine in ten */
    FLAVOUR_ALL_NANS,
    FLAVOUR_ZEROS, /* of both signs */
    FLAVOUR_SUBNORMALS,
    FLAVOUR_HIGHEST, /* every element; these two are a reduction's neutral values */
    FLAVOUR_LOWEST,
    FLAVOUR_NOISE, /* unit noise around 1e9 */
    FLAVOUR_COUNT
} flavour;

typedef struct sample {
    ferry_layout layout;
    flavour flavour;
    unsigned char *data;
} sample;

sample sample_new(const ferry_layout *layout, flavour kind);
/* The same logical array under other FERRY_FORTRAN_ORDER and FERRY_BYTE_SWAPPED flags. */
sample sample_restored(const sample *from, uint32_t flags);
void sample_free(sample *s);

/* Such as "swapped Fortran float32 (3, 5), ties". */
void sample_describe(const sample *s, char *text, size_t capacity);

#endif
