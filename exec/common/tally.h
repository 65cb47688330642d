/* The tally: counters in memory that `ferry exec` shares with every process under it.
 *
 * It is a sealed memfd of the command's. A process opens it by its path in /proc, so it inherits no
 * descriptor, and nothing is left when the last one ends. */
#ifndef EXEC_COMMON_TALLY_H
#define EXEC_COMMON_TALLY_H

#include <stdatomic.h>

#include "ferry/ferry.h"

#define EXEC_TALLY_VARIABLE "FERRY_EXEC_TALLY"
#define EXEC_OBSERVE_VARIABLE "FERRY_EXEC_OBSERVE"
#define EXEC_FROM_VARIABLE "FERRY_EXEC_FROM"

typedef enum exec_api {
    EXEC_CUDA,
    EXEC_OPENCL,
    EXEC_APIS
} exec_api;

typedef enum exec_direction {
    EXEC_UP,
    EXEC_DOWN,
    EXEC_DIRECTIONS
} exec_direction;

typedef enum exec_memory {
    EXEC_ORDINARY,
    EXEC_PINNED,
    EXEC_MEMORIES
} exec_memory;

typedef enum exec_way {
    EXEC_BY_DRIVER, /* the driver made the copy during the call */
    EXEC_QUEUED,    /* the driver only queued it, so the call's time says nothing of its rate */
    EXEC_BY_FERRY,
    EXEC_OBSERVED, /* the driver made it, and without --observe ferry would have */
    EXEC_WAYS
} exec_way;

typedef enum exec_size {
    EXEC_TINY,   /* under 64 KiB, where the call costs more than its bytes */
    EXEC_MEDIUM, /* under 32 MiB */
    EXEC_LARGE,  /* enough to show what the link can do */
    EXEC_SIZES
} exec_size;

enum {
    EXEC_TINY_BELOW = 64 << 10,
    EXEC_LARGE_FROM = 32 << 20,
    EXEC_KINDS = EXEC_APIS * EXEC_DIRECTIONS * EXEC_MEMORIES * EXEC_WAYS * EXEC_SIZES,
    EXEC_STRIPES = 64
};

typedef struct exec_kind {
    exec_api api;
    exec_direction direction;
    exec_memory memory;
    exec_way way;
    exec_size size;
} exec_kind;

typedef struct exec_counters {
    _Atomic uint64_t count, bytes, nanoseconds;
    _Atomic uint64_t best; /* the quickest large copy, in bytes a microsecond */
} exec_counters;

/* One word, so that it changes at once. A generation of 0 means that no link is known. */
typedef struct exec_pcie {
    uint16_t generation, width, max_generation, max_width;
} exec_pcie;

typedef struct exec_tally {
    uint64_t token;           /* random, and repeated in the variable */
    _Atomic exec_pcie link;   /* the narrowest that carried a large copy */
    _Atomic uint32_t threads; /* those that have counted; each takes the next stripe */
    /* Threads count in different stripes, so that they do not fight over cache lines. */
    _Alignas(128) exec_counters stripes[EXEC_STRIPES][EXEC_KINDS];
} exec_tally;

static inline size_t exec_kind_index(exec_kind kind)
{
    const size_t route =
        (kind.api * EXEC_DIRECTIONS + kind.direction) * EXEC_MEMORIES + kind.memory;
    return (route * EXEC_WAYS + kind.way) * EXEC_SIZES + kind.size;
}

exec_kind exec_kind_at(size_t index);

/* The value of EXEC_TALLY_VARIABLE. */
typedef struct exec_tally_name {
    char text[96];
} exec_tally_name;

/* An empty tally, which others can open for as long as this process lives. NULL sets errno. */
exec_tally *exec_tally_create(exec_tally_name *name);

/* NULL if `name` is NULL, or if that tally is gone or out of this process's reach. */
exec_tally *exec_tally_open(const char *name);

/* Adds all of `from` to the first stripe of `to`. */
void exec_tally_add(exec_tally *to, const exec_tally *from);

void exec_tally_note_best(exec_counters *counters, uint64_t best);
void exec_tally_note_link(exec_tally *tally, exec_pcie link);

#endif
