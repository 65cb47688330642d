/* How a job sees a store. Every job works in a space of three dimensions; a view maps that space
 * onto the bytes, each dimension standing for any number of the array's axes. */
#ifndef FERRY_IO_VIEW_H
#define FERRY_IO_VIEW_H

#include "base/strided.h"
#include "io/store.h"

enum {
    FERRY_OUTER,  /* independent sequences, one after another */
    FERRY_LENGTH, /* along a sequence */
    FERRY_INNER,  /* independent sequences, interleaved */
    FERRY_DIMS
};

/* Part of the space. Its packed form holds its elements in the order of the dimensions. */
typedef struct ferry_box {
    uint64_t first[FERRY_DIMS], count[FERRY_DIMS];
} ferry_box;

static inline uint64_t ferry_volume(const uint64_t count[FERRY_DIMS])
{
    return count[FERRY_OUTER] * count[FERRY_LENGTH] * count[FERRY_INNER];
}

/* FERRY_UNKNOWN if the length is. */
static inline uint64_t ferry_space_bytes(const uint64_t space[FERRY_DIMS], uint64_t item)
{
    return space[FERRY_LENGTH] == FERRY_UNKNOWN ? FERRY_UNKNOWN : ferry_volume(space) * item;
}

typedef struct ferry_view {
    ferry_store *store;
    uint64_t offset;            /* of the first element */
    size_t item;                /* of any size: an element, a pixel or a whole row */
    uint64_t space[FERRY_DIMS]; /* the length may be FERRY_UNKNOWN */
    uint64_t shift;             /* along the length, from the axes' origin to the space's */
    bool dense;                 /* the store holds the space packed, and on a device aligned */
    unsigned end[FERRY_DIMS];   /* the axes below end[d] belong to dimensions up to d */
    uint64_t extent[FERRY_GRID_AXES];
    int64_t stride[FERRY_GRID_AXES]; /* in bytes; of either sign, or zero */
} ferry_view;

/* The bytes between neighbours along each axis of any array, a caller's view or not. Its first
 * element is `data->offset` bytes into the store, which may hold more than the array. */
void ferry_data_strides(const ferry_data *data, int64_t *strides);

/* Start a view, add its axes slowest first and dimension by dimension, then seal it. */
void ferry_view_start(ferry_view *view, ferry_store *store, uint64_t offset, size_t item);
void ferry_view_add(ferry_view *view, unsigned dim, uint64_t extent, int64_t stride);
void ferry_view_seal(ferry_view *view);

/* One sequence of `count` neighbouring elements. */
void ferry_view_flat(ferry_view *view, ferry_store *store, uint64_t offset, size_t item,
                     uint64_t count);

/* One sequence of an array's elements, in the order of its layout. */
void ferry_view_elements(ferry_view *view, const ferry_data *data);

/* One sequence of the bytes of `whole`, which is not sliced, in the order of its packed form. */
void ferry_view_bytes(ferry_view *view, const ferry_view *whole);

/* Narrows a view of one sequence to part of it. */
void ferry_view_slice(ferry_view *view, uint64_t first, uint64_t count);

/* For dense views: where a box starts in the store, and whether it lies there in one piece. */
uint64_t ferry_view_offset(const ferry_view *view, const ferry_box *box);
bool ferry_view_contiguous(const ferry_view *view, const uint64_t count[FERRY_DIMS]);

/* The largest part of `box`, of at most `limit` elements, that starts `done` elements into its
 * packed form and is itself a box. */
ferry_box ferry_box_piece(const ferry_box *box, uint64_t done, uint64_t limit);

/* Copies a grid between any store, on its `from` side, and memory. `offset` and `memory` are the
 * first element's. */
ferry_status ferry_store_move_grid(ferry_store *store, uint64_t offset, const ferry_grid *grid,
                                   char *memory, bool write, ferry_error *error);

/* Copy a box between the store and its packed form. */
ferry_status ferry_view_read(const ferry_view *view, const ferry_box *box, void *packed,
                             ferry_error *error);
ferry_status ferry_view_write(const ferry_view *view, const ferry_box *box, const void *packed,
                              ferry_error *error);

#endif
