/* A store of an array that a file keeps in granules: the chunks of Zarr or HDF5, or the strips of a
 * TIFF. A format only says how one granule is read or written. The store makes an array in C order
 * of them, which any number of threads read or write in any order, and has each granule decoded or
 * encoded once. */
#ifndef FERRY_IO_GRANULES_GRANULES_H
#define FERRY_IO_GRANULES_GRANULES_H

#include "io/selection.h"
#include "io/store.h"

#define FERRY_MOST_GRANULE_BYTES (UINT64_C(4) << 30)

typedef struct ferry_granules ferry_granules;

/* One thread's work on one granule. */
typedef struct ferry_granule {
    uint64_t index[FERRY_MAX_RANK]; /* in granules, along each axis */
    /* All of its elements, packed in C order, with those past the array's edge. When it is written,
     * these are zeros, and the format may change the data. */
    char *data;
    size_t bytes;
    /* The format's own, such as buffers and a codec's context. It starts as NULL, is kept from one
     * granule to the next, and serves one thread at a time. */
    void *scratch;
} ferry_granule;

/* `read` and `write` run on many threads at once. Their messages name the granule, as a "chunk". */
typedef struct ferry_granules_ops {
    ferry_status (*read)(ferry_granules *granules, ferry_granule *granule, ferry_error *error);
    ferry_status (*write)(ferry_granules *granules, ferry_granule *granule, ferry_error *error);
    void (*free_scratch)(ferry_granules *granules, void *scratch);
    /* These may be NULL. `publish` comes after the last granule has been written. */
    const char *(*blemish)(ferry_granules *granules);
    ferry_status (*publish)(ferry_granules *granules, ferry_error *error);
    void (*destroy)(ferry_granules *granules);
} ferry_granules_ops;

/* The first member of each format's own description, and the format fills it in. */
struct ferry_granules {
    const ferry_granules_ops *ops;       /* with either `read` or `write` */
    const char *name, *medium, *portion; /* as in ferry_store */
    ferry_file_id file;
    ferry_layout layout;             /* in C order, and checked */
    uint64_t extent[FERRY_MAX_RANK]; /* of a granule; at least 1 */
    uint64_t scratch_bytes;          /* about what one `scratch` holds */
    ferry_storage storage;           /* for users; its `chunks` need not be `extent` */
    atomic_uint stores;              /* not the format's: how many share it */
};

/* Takes over `granules`, even if it fails. It refuses a granule above the limit, and its time and
 * memory do not depend on how many there are. */
ferry_status ferry_granules_open(ferry_granules *granules, ferry_store **store, ferry_error *error);

/* Whether the store is one of these, and can be read. */
bool ferry_store_has_granules(const ferry_store *store);

/* What a job keeps decoded if it takes the store as rows of `width` elements. All zeros for a store
 * of another kind. */
typedef struct ferry_granule_span {
    uint64_t rows, columns; /* that one granule reaches over */
    size_t item;
} ferry_granule_span;

ferry_granule_span ferry_granules_span(ferry_store *store, uint64_t width);

/* How many neighbouring bytes of the store it takes to have `portion` bytes of each granule among
 * them, or as much of it as lies within `most`. Zero for a store of another kind. */
uint64_t ferry_granules_reach(ferry_store *store, uint64_t portion, uint64_t most);

/* Such a store of part of another, which it may outlive. It decodes no granule outside that part.
 */
ferry_status ferry_granules_select(ferry_store *whole, const ferry_selection *selection,
                                   ferry_store **store, ferry_error *error);

#endif
