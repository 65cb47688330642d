/* The packed route: staging that narrows the data on the way in, and a kernel that widens it. */
#ifndef FERRY_STREAM_PACKING_H
#define FERRY_STREAM_PACKING_H

#include "stream/run.h"

/* The share of a task's input bytes that would be left, by a few samples; 1 if it is no less. */
double ferry_packing_survey(const ferry_task *task, double bytes);

/* The device's kernel, checked on first use. While recipes are being collected it may be NULL. */
ferry_status ferry_packing_program(ferry_device *device, void **program, ferry_error *error);

/* A filled slot. Its records start at the offset `records`, and all else lies between them and
 * `end`. */
typedef struct ferry_packed_slot {
    char *host;
    ferry_mem inbox, to; /* a buffer of the slot's size, and the one that the records point into */
    size_t records, blocks, end;
} ferry_packed_slot;

/* Queues its upload, and the kernel. */
ferry_status ferry_packing_widen(const ferry_device *device, ferry_queue queue, ferry_track *track,
                                 void *program, ferry_packed_slot slot, ferry_error *error);

/* A run of an operand's bytes: in memory, or else in its store from `offset`. */
typedef struct ferry_source_run {
    const char *data;
    ferry_store *store;
    uint64_t offset, bytes;
} ferry_source_run;

/* Fills `slot` from the start of `from`, narrowed if that pays, and queues its way to `to`. */
ferry_status ferry_packing_send(ferry_lane *lane, char *slot, ferry_source_run from, ferry_span to,
                                uint64_t *sent, ferry_error *error);

#endif
