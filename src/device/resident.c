#include "device/resident.h"

#include <stdlib.h>

#include "base/arith.h"

ferry_span ferry_resident_span(const ferry_store *store, uint64_t offset, uint64_t *room)
{
    const ferry_resident *resident = (const ferry_resident *)store;
    if (resident->segment_count == 1) {
        *room = store->bytes - offset;
        return (ferry_span){ resident->segments[0], offset };
    }
    const uint64_t within = offset % resident->segment_bytes;
    *room = ferry_min(resident->segment_bytes - within, store->bytes - offset);
    return (ferry_span){ resident->segments[offset / resident->segment_bytes], within };
}

bool ferry_residents_overlap(const ferry_store *a, const ferry_store *b)
{
    if (a->device ? !b->device && !b->memory : !b->device || !a->memory)
        return false;
    const ferry_location x = ferry_store_location(a), y = ferry_store_location(b);
    return x.space == y.space && x.start < y.start + b->bytes && y.start < x.start + a->bytes;
}

ferry_status ferry_resident_transfer(ferry_store *store, uint64_t offset, void *host, size_t bytes,
                                     bool up, bool ordered, ferry_error *error)
{
    const ferry_caller_stream *stream = ordered ? ferry_resident_stream(store) : NULL;
    ferry_device *device = store->device;
    ferry_channel *channel = NULL;
    FERRY_TRY(ferry_device_open(device, error));
    if (!stream)
        FERRY_TRY(ferry_channel_take(device, false, &channel, error));
    ferry_queue queue = stream ? stream->queue : channel->queue;
    ferry_status status = FERRY_OK;
    for (uint64_t done = 0, run; done < bytes && status == FERRY_OK; done += run) {
        const ferry_span span = ferry_resident_span(store, offset + done, &run);
        run = ferry_min(run, bytes - done);
        status =
            device->ops->transfer(device->self, queue, span, (char *)host + done, run, up, error);
    }
    if (status != FERRY_OK) /* the copy may still be using the host memory */
        (void)device->ops->finish(device->self, queue, NULL);
    if (channel)
        ferry_channel_give(device, channel, status == FERRY_OK);
    return status;
}

static ferry_status read_resident(ferry_store *store, uint64_t offset, void *to, size_t bytes,
                                  ferry_error *error)
{
    return ferry_resident_transfer(store, offset, to, bytes, false, false, error);
}

static ferry_status write_resident(ferry_store *store, uint64_t offset, const void *from,
                                   size_t bytes, ferry_error *error)
{
    return ferry_resident_transfer(store, offset, (void *)from, bytes, true, false, error);
}

static void destroy(ferry_store *store)
{
    ferry_resident *resident = (ferry_resident *)store;
    ferry_device *device = store->device;
    if (ferry_device_alive(device))
        for (size_t i = 0; i < resident->segment_count; i++)
            (resident->borrowed ? device->ops->mem_disown
                                : device->ops->release)(device->self, resident->segments[i]);
    ferry_ordering_clear(&resident->order);
    free(resident);
}

static ferry_status create(ferry_device *device, uint64_t bytes, size_t segments,
                           ferry_resident **made, ferry_error *error)
{
    static const ferry_store_ops ops = { .read = read_resident,
                                         .write = write_resident,
                                         .destroy = destroy };
    FERRY_TRY(ferry_device_open(device, error));
    ferry_resident *resident = calloc(1, sizeof *resident + segments * sizeof(ferry_mem));
    if (!resident)
        return ferry_fail_memory(error);
    resident->store = (ferry_store){ .ops = &ops,
                                     .name = "the array on a device",
                                     .bytes = bytes,
                                     .device = device,
                                     .readable = true,
                                     .writable = true };
    resident->segment_bytes = bytes;
    *made = resident;
    return FERRY_OK;
}

ferry_status ferry_resident_alloc(ferry_device *device, uint64_t bytes, ferry_store **store,
                                  ferry_error *error)
{
    const ferry_facts *facts = &device->facts;
    /* Some drivers grant more than the device has, and fail or thrash later. */
    if (bytes > facts->memory_total)
        return ferry_fail(error, FERRY_E_MEMORY,
                          "%s has %s of memory, too little for an array of %s; leave the data on "
                          "the host or in a file, and jobs will stream it",
                          facts->id, ferry_size(facts->memory_total).text, ferry_size(bytes).text);
    const uint64_t segment = bytes <= facts->max_allocation
                                 ? ferry_max(bytes, 1)
                                 : ferry_pow2_floor(facts->max_allocation);
    const size_t count = ferry_max(ferry_ceil_div(bytes, segment), 1);
    ferry_resident *resident;
    FERRY_TRY(create(device, bytes, count, &resident, error));
    resident->segment_bytes = segment;
    for (size_t i = 0; i < count; resident->segment_count = ++i) {
        const uint64_t size = ferry_clamp(bytes - i * segment, 1, segment);
        ferry_status status = device->ops->alloc(device->self, size, &resident->segments[i], error);
        if (status == FERRY_E_MEMORY && ferry_blocks_trim(device, FERRY_BLOCK_DEVICE, 0))
            status = device->ops->alloc(device->self, size, &resident->segments[i], error);
        if (status != FERRY_OK) {
            destroy(&resident->store);
            return status;
        }
    }
    resident->location = count == 1 ? device->ops->mem_locate(resident->segments[0])
                                    : (ferry_location){ resident, 0 };
    *store = &resident->store;
    return FERRY_OK;
}

ferry_status ferry_resident_borrow(ferry_device *device, ferry_mem mem, uint64_t bytes, bool known,
                                   ferry_store **store, ferry_error *error)
{
    ferry_resident *resident;
    FERRY_TRY(create(device, bytes, 1, &resident, error));
    const ferry_status status = device->ops->mem_adopt(device->self, mem, known ? 0 : bytes, error);
    if (status != FERRY_OK) {
        free(resident);
        return status;
    }
    resident->borrowed = true;
    resident->segment_count = 1;
    resident->segments[0] = mem;
    resident->location = device->ops->mem_locate(mem);
    *store = &resident->store;
    return FERRY_OK;
}
