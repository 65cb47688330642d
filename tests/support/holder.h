/* An array in any of the places where ferry can find one, with guard bytes around it wherever the
 * test owns the storage. */
#ifndef FERRY_TESTS_HOLDER_H
#define FERRY_TESTS_HOLDER_H

#include <pthread.h>

#include "support/check.h"

typedef enum place {
    PLACE_MEMORY,
    PLACE_PINNED,   /* from rig.device */
    PLACE_RESIDENT, /* on rig.device */
    PLACE_PEER,     /* on rig_peer() */
    PLACE_FILE,
    PLACE_PIPE,
    PLACE_COUNT
} place;

const char *place_name(place where);

/* Host memory between guards. */
typedef struct guarded {
    unsigned char *data;
    size_t bytes;
    unsigned char *block;
    ferry_device *pinned_by;
} guarded;

/* `data` starts `skew` bytes into a page. `pinned_by` is NULL for ordinary memory. */
guarded guarded_new(size_t bytes, size_t skew, ferry_device *pinned_by);
/* Fails the test if a guard has changed. */
void guarded_free(guarded *g);

typedef struct holder {
    ferry_array *array;
    place where;
    guarded memory; /* the array itself, or a copy of its contents */
    int fd;         /* the test's end of a pipe */
    bool pumping;
    pthread_t pump;
    size_t pumped;
    char path[512];
} holder;

/* An input with a copy of `contents`, `skew` bytes into its page or file. A file or pipe may be
 * given a layout with an unknown extent. */
holder *holder_input(ferry_context *context, place where, const ferry_layout *layout,
                     const void *contents, size_t bytes, size_t skew);
holder *holder_output(ferry_context *context, place where, const ferry_layout *layout, size_t skew);
/* Completes an output and returns what was written, valid until holder_free. */
const void *holder_collect(holder *h);
void holder_free(holder *h);

#endif
