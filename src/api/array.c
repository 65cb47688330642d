/* Arrays in memory and on devices, and what all arrays share. */
#include <stdlib.h>

#include "api/order.h"
#include "device/resident.h"
#include "io/spare.h"

ferry_status ferry_array_make(ferry_context *context, ferry_store *store,
                              const ferry_layout *layout, ferry_array **array, ferry_error *error)
{
    ferry_array *made = malloc(sizeof *made);
    if (!made) {
        ferry_store_destroy(store);
        return ferry_fail_memory(error);
    }
    *made = (ferry_array){ .context = context,
                           .references = 1,
                           .data = { .store = store, .layout = *layout } };
    *array = made;
    return FERRY_OK;
}

void ferry_array_free(ferry_array *array)
{
    while (array && !--array->references) {
        ferry_array *held = array->base ? array->base : array->source;
        if (!array->base)
            ferry_store_destroy(array->data.store);
        free(array);
        array = held;
    }
}

ferry_status ferry_array_check_input(const ferry_array *array, ferry_error *error)
{
    if (!array)
        return ferry_fail(error, FERRY_E_ARGUMENT, "an input is NULL");
    if (array->data.formula || array->data.layout.dtype == FERRY_INT128)
        return ferry_fail(error, FERRY_E_UNSUPPORTED, "%s cannot be the input of this job",
                          array->data.formula ? "an expression" : "an int128 array");
    if (array->data.store->bytes == FERRY_UNKNOWN)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the length of %s is unknown; give the full `shape`"
                          " (in C, FERRY_OPEN_SPOOL will do too)",
                          array->data.store->name);
    return FERRY_OK;
}

static ferry_status wrap_host(ferry_context *context, const void *data, bool writable,
                              const ferry_layout *layout, ferry_array **array, ferry_error *error)
{
    static const char nothing[1];
    ferry_layout own;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    const uint64_t bytes = ferry_layout_bytes(&own);
    if (!data && bytes)
        return ferry_fail(error, FERRY_E_ARGUMENT, "the array's data is NULL");
    FERRY_TRY(ferry_array_make(context, NULL, &own, array, error));
    ferry_memory_init(&(*array)->own_store, data ? data : nothing, bytes, writable);
    (*array)->data.store = &(*array)->own_store;
    return FERRY_OK;
}

ferry_status ferry_array_wrap(ferry_context *context, void *data, const ferry_layout *layout,
                              ferry_array **array, ferry_error *error)
{
    FERRY_REQUIRE(context && array, error);
    return wrap_host(context, data, true, layout, array, error);
}

ferry_status ferry_array_wrap_const(ferry_context *context, const void *data,
                                    const ferry_layout *layout, ferry_array **array,
                                    ferry_error *error)
{
    FERRY_REQUIRE(context && array, error);
    return wrap_host(context, data, false, layout, array, error);
}

static ferry_status wrap_on(ferry_device *device, const ferry_owner *owner, ferry_mem mem,
                            ferry_queue queue, const ferry_layout *layout, ferry_array **array,
                            ferry_error *error)
{
    const uint64_t bytes = ferry_layout_bytes(layout);
    const uint64_t offset = (uintptr_t)mem - (uintptr_t)owner->allocation;
    const bool fits = offset < owner->allocation_bytes && bytes <= owner->allocation_bytes - offset;
    ferry_store *store;
    FERRY_TRY(ferry_resident_borrow(device, mem, bytes, fits, &store, error));
    const ferry_status status = ferry_ordering_add(
        ferry_store_order(store), (ferry_caller_stream){ device, queue }, true, error);
    if (status != FERRY_OK) {
        ferry_store_destroy(store);
        return status;
    }
    return ferry_array_make(device->context, store, layout, array, error);
}

static ferry_status wrap_device(ferry_context *context, size_t backend, ferry_mem mem,
                                ferry_queue queue, const ferry_layout *layout, ferry_array **array,
                                ferry_error *error)
{
    ferry_device *device;
    ferry_owner owner;
    FERRY_TRY(ferry_context_owner(context, backend, mem, queue, &owner, &device, error));
    return wrap_on(device, &owner, mem, queue, layout, array, error);
}

/* Kernels address such memory as if it were the device's, but it is the host's. */
static ferry_status wrap_mapped(ferry_context *context, const ferry_host_block *block, void *stream,
                                const ferry_layout *layout, ferry_array **array, ferry_error *error)
{
    const uint64_t bytes = ferry_layout_bytes(layout);
    ferry_host_block last;
    if (bytes > block->room && !ferry_find_host_block((char *)block->host + bytes - 1, &last))
        return ferry_fail(error, FERRY_E_RANGE,
                          "the pinned memory at %p ends before the %llu bytes of its layout do",
                          block->host, (unsigned long long)bytes);
    ferry_array *made;
    FERRY_TRY(wrap_host(context, block->host, true, layout, &made, error));
    const ferry_status status = bytes ? ferry_array_set_stream(made, stream, error) : FERRY_OK;
    if (status == FERRY_OK)
        *array = made;
    else
        ferry_array_free(made);
    return status;
}

ferry_status ferry_array_wrap_cuda(ferry_context *context, void *pointer, void *stream,
                                   const ferry_layout *layout, ferry_array **array,
                                   ferry_error *error)
{
    FERRY_REQUIRE(context && array, error);
    ferry_layout own;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    /* An empty tensor has no pointer, and so no device. */
    if (!pointer)
        return wrap_host(context, NULL, true, &own, array, error);
    ferry_error why;
    const ferry_status status =
        (uintptr_t)pointer % ferry_dtype_size(own.dtype)
            ? ferry_fail(&why, FERRY_E_ARGUMENT,
                         "the device pointer %p is not aligned for %s; wrap it as uint8 to copy it",
                         pointer, ferry_dtype_name(own.dtype))
            : wrap_device(context, FERRY_BACKEND_CUDA, pointer, stream, &own, array, &why);
    if (status == FERRY_OK)
        return FERRY_OK;
    ferry_host_block block;
    if (ferry_find_host_block(pointer, &block) && !block.managed)
        return wrap_mapped(context, &block, stream, &own, array, error);
    return ferry_fail(error, status, "%s", why.message);
}

ferry_status ferry_array_wrap_cuda_allocation(ferry_context *context, void *pointer, void *stream,
                                              ferry_array **array, ferry_error *error)
{
    FERRY_REQUIRE(context && pointer && array, error);
    ferry_device *device;
    ferry_owner owner;
    FERRY_TRY(
        ferry_context_owner(context, FERRY_BACKEND_CUDA, pointer, stream, &owner, &device, error));
    if (!owner.allocation_bytes)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the driver cannot tell the extent of the memory at %p, which is mapped "
                          "or from a pool; wrap each array with ferry_array_wrap_cuda",
                          pointer);
    return wrap_on(device, &owner, owner.allocation, stream,
                   FERRY_VECTOR(FERRY_UINT8, owner.allocation_bytes), array, error);
}

ferry_status ferry_array_wrap_opencl(ferry_context *context, void *mem, void *queue,
                                     const ferry_layout *layout, ferry_array **array,
                                     ferry_error *error)
{
    FERRY_REQUIRE(context && mem && queue && array, error);
    ferry_layout own;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    return wrap_device(context, FERRY_BACKEND_OPENCL, mem, queue, &own, array, error);
}

ferry_status ferry_array_alloc(ferry_device *device, const ferry_layout *layout,
                               ferry_array **array, ferry_error *error)
{
    FERRY_REQUIRE(device && array, error);
    ferry_layout own;
    ferry_store *store;
    FERRY_TRY(ferry_layout_in(&own, layout, false, error));
    if (device->ops)
        FERRY_TRY(ferry_resident_alloc(device, ferry_layout_bytes(&own), &store, error));
    else
        FERRY_TRY(ferry_memory_alloc_spare(ferry_layout_bytes(&own), &store, error));
    return ferry_array_make(device->context, store, &own, array, error);
}

ferry_status ferry_array_get_layout(const ferry_array *array, ferry_layout *layout,
                                    ferry_error *error)
{
    FERRY_REQUIRE(array, error);
    FERRY_TRY(ferry_struct_check_out(layout, "ferry_layout", error));
    ferry_struct_out(layout, &array->data.layout, sizeof array->data.layout);
    return FERRY_OK;
}

ferry_status ferry_array_get_info(const ferry_array *array, ferry_array_info *info,
                                  ferry_error *error)
{
    FERRY_REQUIRE(array, error);
    FERRY_TRY(ferry_struct_check_out(info, "ferry_array_info", error));
    const ferry_store *store = array->data.store;
    const uint64_t offset = array->data.offset;
    ferry_array_info own = { .bytes = array->base ? ferry_layout_bytes(&array->data.layout)
                                                  : store->bytes,
                             .format = array->format,
                             .sequential = store->sequential };
    if (store->storage && !array->base) {
        own.chunks = store->storage->chunks;
        own.codec = store->storage->codec;
        own.axis_names = store->storage->axis_names;
    }
    if (store->memory) {
        own.device = array->context->runtime.cpu;
        own.segments = 1;
        own.handle = store->memory + offset;
    } else if (store->device) {
        const ferry_resident *resident = (const ferry_resident *)store;
        own.device = store->device;
        own.segments = resident->segment_count;
        if (own.segments == 1 && (!offset || store->device->backend->handles_are_addresses))
            own.handle = (char *)resident->segments[0] + offset;
    }
    ferry_struct_out(info, &own, sizeof own);
    return FERRY_OK;
}

ferry_status ferry_array_with_nan(ferry_array *array, ferry_array **reals, ferry_error *error)
{
    FERRY_REQUIRE(array && reals, error);
    return ferry_array_as_reals(array, reals, error);
}
