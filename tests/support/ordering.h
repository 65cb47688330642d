/* Checks that jobs wait for the work on a caller's own stream or queue. */
#ifndef FERRY_TESTS_ORDERING_H
#define FERRY_TESTS_ORDERING_H

#include "support/check.h"

/* The caller's side of a uint8 array, worked through the driver alone. */
typedef struct owner {
    ferry_array *array;
    size_t bytes;
    /* Queues work that sets every byte to `byte`, but only after a delay, and returns at once. */
    void (*fill_late)(void *user, unsigned char byte);
    /* Waits for that work, then reads the whole array. */
    void (*read)(void *user, void *to);
    void *user;
} owner;

/* Starts every kind of job right after such work. */
void check_ordering(const owner *o);

#endif
