/* Stores in a device's memory. */
#ifndef FERRY_DEVICE_RESIDENT_H
#define FERRY_DEVICE_RESIDENT_H

#include "device/order.h"
#include "io/store.h"

/* What a store with a `device` is. */
typedef struct ferry_resident {
    ferry_store store;
    bool borrowed; /* the memory is the caller's */
    ferry_location location;
    ferry_ordering order;
    uint64_t segment_bytes; /* of each but the last; a power of two if there are several */
    size_t segment_count;
    ferry_mem segments[];
} ferry_resident;

ferry_status ferry_resident_alloc(ferry_device *device, uint64_t bytes, ferry_store **store,
                                  ferry_error *error);
/* Unless the memory is known to hold `bytes`, the driver is asked. */
ferry_status ferry_resident_borrow(ferry_device *device, ferry_mem mem, uint64_t bytes, bool known,
                                   ferry_store **store, ferry_error *error);

/* The stream that copies of the store go on. NULL if it has none, or is not on a device. */
static inline const ferry_caller_stream *ferry_resident_stream(const ferry_store *store)
{
    const ferry_ordering *order = store->device ? &((const ferry_resident *)store)->order : NULL;
    return order && order->count && order->streams[0].device == store->device ? order->streams
                                                                              : NULL;
}

/* For a store in host or device memory. */
static inline ferry_location ferry_store_location(const ferry_store *store)
{
    return store->device ? ((const ferry_resident *)store)->location
                         : (ferry_location){ NULL, (uintptr_t)store->memory };
}

/* Where the byte at `offset` is. `room` gets the bytes from there to the end of its segment. */
ferry_span ferry_resident_span(const ferry_store *store, uint64_t offset, uint64_t *room);

/* Whether one of them at least is on a device, and they describe some of the same memory. */
bool ferry_residents_overlap(const ferry_store *a, const ferry_store *b);

/* The driver's own copy, complete on return. With `ordered`, it follows the store's stream. */
ferry_status ferry_resident_transfer(ferry_store *store, uint64_t offset, void *host, size_t bytes,
                                     bool up, bool ordered, ferry_error *error);

#endif
