/* Naming, choosing and describing devices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/internal.h"
#include "base/system.h"
#include "device/pci.h"

size_t ferry_device_count(ferry_context *context)
{
    size_t count = 0;
    for (size_t i = 0; context && i < FERRY_BACKENDS; i++)
        count += ferry_context_devices(context, i)->count;
    return count;
}

ferry_device *ferry_device_at(ferry_context *context, size_t index)
{
    for (size_t i = 0; context && i < FERRY_BACKENDS; i++) {
        const ferry_device_list *listed = ferry_context_devices(context, i);
        if (index < listed->count)
            return listed->devices[index];
        index -= listed->count;
    }
    return NULL;
}

static ferry_status find_gpu(ferry_context *context, ferry_device **device, ferry_error *error)
{
    ferry_device *each;
    for (size_t i = 0; (each = ferry_device_at(context, i)); i++)
        if (each->facts.kind == FERRY_KIND_GPU) {
            *device = each;
            return FERRY_OK;
        }
    const ferry_device_list *cuda = ferry_context_devices(context, FERRY_BACKEND_CUDA);
    const ferry_device_list *opencl = ferry_context_devices(context, FERRY_BACKEND_OPENCL);
    return ferry_fail(error, FERRY_E_NO_DEVICE,
                      "there is no gpu (CUDA: %s. OpenCL: %s). Use `device` cpu, or another that "
                      "`ferry devices` lists",
                      cuda->why.message,
                      opencl->count ? "none of its devices is a GPU" : opencl->why.message);
}

ferry_status ferry_device_find(ferry_context *context, const char *name, ferry_device **device,
                               ferry_error *error)
{
    FERRY_REQUIRE(context && name && device, error);
    if (strcmp(name, "gpu") == 0)
        return find_gpu(context, device, error);
    for (size_t i = 0; i < FERRY_BACKENDS; i++) {
        const char *prefix = ferry_backend_at(i)->name;
        if (strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        const char *rest = name + strlen(prefix);
        const bool numbered = i != FERRY_BACKEND_CPU && rest[0] == ':' && rest[1] &&
                              !rest[1 + strspn(rest + 1, "0123456789")];
        if (*rest && !numbered)
            break;
        const size_t index = numbered ? strtoul(rest + 1, NULL, 10) : 0;
        const ferry_device_list *listed = ferry_context_devices(context, i);
        if (!listed->count || (index >= listed->count && listed->why.status != FERRY_OK))
            return ferry_fail(error, listed->why.status, "%s is not available: %s", name,
                              listed->why.message);
        if (index >= listed->count)
            return ferry_fail(error, FERRY_E_NO_DEVICE,
                              "there is no %s: the last %s device is %s:%zu; `ferry devices` lists "
                              "them",
                              name, prefix, prefix, listed->count - 1);
        *device = listed->devices[index];
        return FERRY_OK;
    }
    return ferry_fail(error, FERRY_E_ARGUMENT,
                      "unknown device '%s'; use auto or all alone, or a comma list of cpu, gpu, "
                      "cuda:N and opencl:N; `ferry devices` lists them",
                      name);
}

ferry_status ferry_device_from_opencl(ferry_context *context, void *queue, ferry_device **device,
                                      ferry_error *error)
{
    FERRY_REQUIRE(context && queue && device, error);
    return ferry_context_owner(context, FERRY_BACKEND_OPENCL, NULL, queue, &(ferry_owner){ 0 },
                               device, error);
}

const char *ferry_device_id(const ferry_device *device)
{
    return device ? device->facts.id : NULL;
}

/* The first device that is the same hardware, perhaps among those that can run kernels. */
static ferry_device *first_same(ferry_device *device, bool must_compile)
{
    ferry_device *each;
    for (size_t i = 0; (each = ferry_device_at(device->context, i)); i++) {
        if (each == device || each == device->twin)
            break;
        if (ferry_device_same(each, device) && !(must_compile && ferry_device_copy_only(each)))
            return each;
    }
    return device;
}

/* A name stands for the data's own device if that is the same one in the caller's context. */
static ferry_status add_device(ferry_request *request, ferry_device *device, ferry_device *home,
                               ferry_error *error)
{
    if (home && home->twin == device)
        device = home;
    for (size_t i = 0; i < request->device_count; i++)
        if (request->devices[i] == device)
            return FERRY_OK;
    if (request->device_count == FERRY_MAX_DEVICES)
        return ferry_fail(error, FERRY_E_ARGUMENT, "a job can use at most %d devices",
                          FERRY_MAX_DEVICES);
    request->devices[request->device_count++] = device;
    return FERRY_OK;
}

ferry_status ferry_choose_devices(ferry_context *context, const char *list, ferry_device *home,
                                  ferry_request *request, ferry_error *error)
{
    ferry_device *device;
    request->device_count = 0;
    request->optional = true;
    request->standby = ferry_device_at;
    request->automatic = !list || strcmp(list, "auto") == 0;
    if (request->automatic)
        return add_device(request, home ? home : context->runtime.cpu, NULL, error);
    if (strcmp(list, "all") == 0) {
        for (size_t i = 0; (device = ferry_device_at(context, i)); i++)
            if (first_same(device, true) == device)
                FERRY_TRY(add_device(request, device, home, error));
        return FERRY_OK;
    }
    request->optional = false;
    if (strcmp(list, "cpu") == 0) /* parsing would be a twentieth of a tiny job */
        return add_device(request, context->runtime.cpu, NULL, error);
    for (const char *at = list;; at++) {
        at += strspn(at, " ");
        const size_t length = strcspn(at, ",");
        char name[64];
        (void)snprintf(name, sizeof name, "%.*s", (int)(length < 63 ? length : 63), at);
        FERRY_TRY(ferry_device_find(context, name, &device, error));
        FERRY_TRY(add_device(request, device, home, error));
        at += length;
        if (!*at)
            return FERRY_OK;
    }
}

static const char *known(const char *text)
{
    return *text ? text : NULL;
}

uint64_t ferry_device_memory_free(ferry_device *device)
{
    if (device && !device->ops)
        return ferry_system_memory_free();
    return device && ferry_device_alive(device) ? device->ops->memory_free(device->self)
                                                : FERRY_UNKNOWN;
}

ferry_status ferry_device_get_info(ferry_device *device, ferry_device_info *info,
                                   ferry_error *error)
{
    FERRY_REQUIRE(device, error);
    FERRY_TRY(ferry_struct_check_out(info, "ferry_device_info", error));
    const ferry_facts *facts = &device->facts;
    const ferry_pci pci = ferry_pci_query(facts->pci_address);
    const ferry_device *first = first_same(device, false);
    ferry_device_info own = { .id = facts->id,
                              .name = facts->name,
                              .backend = device->backend->name,
                              .driver = known(facts->driver),
                              .uuid = known(facts->uuid),
                              .pci_address = known(facts->pci_address),
                              .isa = facts->isa,
                              .same_as = first == device ? NULL : first->facts.id,
                              .copy_only = ferry_device_copy_only(device),
                              .memory_total = facts->memory_total,
                              .memory_free = ferry_device_memory_free(device),
                              .max_allocation = facts->max_allocation,
                              .kind = (int32_t)facts->kind,
                              .compute_units = facts->compute_units,
                              .pcie_generation = pci.generation,
                              .pcie_width = pci.width,
                              .pcie_max_generation = pci.max_generation,
                              .pcie_max_width = pci.max_width,
                              .copy_engines = facts->copy_engines,
                              .numa_node = pci.numa_node,
                              .unified_addressing = facts->unified_addressing,
                              .shared_memory = facts->shared_memory,
                              .doubles = facts->doubles };
    if (!device->ops) {
        own.memory_total = own.max_allocation = ferry_runtime_memory(&device->context->runtime);
        own.compute_units = (int32_t)ferry_runtime_threads(&device->context->runtime);
    }
    ferry_struct_out(info, &own, sizeof own);
    return FERRY_OK;
}

ferry_status ferry_pinned_alloc(ferry_device *device, size_t bytes, void **memory,
                                ferry_error *error)
{
    FERRY_REQUIRE(device && memory, error);
    FERRY_TRY(ferry_device_open(device, error));
    return ferry_device_pin(device, bytes, memory, error);
}

void ferry_pinned_free(ferry_device *device, void *memory)
{
    if (device && memory && ferry_device_alive(device))
        ferry_device_unpin(device, memory);
}
