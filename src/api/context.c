/* Contexts, and discovering their devices when first needed. */
#include <stdlib.h>

#include "api/internal.h"
#include "base/system.h"
#include "io/spare.h"
#include "kernel/memo.h"

static ferry_status found(void *user, const ferry_facts *facts, const ferry_device_ops *ops,
                          void *self, ferry_error *error)
{
    ferry_device_list *listed = user;
    ferry_device *device;
    FERRY_TRY(ferry_device_create(facts, ops, self, &device, error));
    ferry_device **grown = realloc(listed->devices, (listed->count + 1) * sizeof(ferry_device *));
    if (!grown) {
        ferry_device_destroy(device);
        return ferry_fail_memory(error);
    }
    device->backend = listed->backend;
    device->context = listed->context;
    device->settings = &listed->context->runtime.settings;
    listed->devices = grown;
    grown[listed->count++] = device;
    return FERRY_OK;
}

/* False if the lock was held at a fork: its holder is gone, in the middle of a driver call. */
static bool lock_context(ferry_context *context)
{
    const unsigned generation = ferry_fork_generation(), holder = context->holder;
    if (holder && holder != generation)
        return false;
    pthread_mutex_lock(&context->lock);
    context->holder = generation;
    return true;
}

static void unlock_context(ferry_context *context)
{
    context->holder = 0;
    pthread_mutex_unlock(&context->lock);
}

static const ferry_device_list forked = {
    .why = { FERRY_E_DEVICE, "this process was forked while a driver was being loaded; start the "
                             "child with exec, or use the cpu" },
};

const ferry_device_list *ferry_context_devices(ferry_context *context, size_t backend)
{
    ferry_device_list *listed = &context->lists[backend];
    if (listed->ready)
        return listed;
    if (!lock_context(context))
        return &forked;
    if (!listed->ready) {
        const double start = backend == FERRY_BACKEND_CPU ? 0 : ferry_now();
        (void)listed->backend->discover(&context->runtime.settings, found, listed, &listed->why);
        if (backend != FERRY_BACKEND_CPU)
            ferry_planner_meet(&context->runtime.planner, backend, listed->devices, listed->count,
                               ferry_now() - start);
    }
    listed->ready = true;
    unlock_context(context);
    return listed;
}

/* For the planner, which has no use for drivers that only offer the host's own cores. */
static void discover(ferry_context *context, size_t backend)
{
    if (context->lists[backend].ready ||
        ferry_backend_may_have_gpu(backend, &context->runtime.settings)) {
        (void)ferry_context_devices(context, backend);
    } else if (lock_context(context)) {
        if (!context->lists[backend].ready)
            ferry_planner_meet(&context->runtime.planner, backend, NULL, 0, 0);
        unlock_context(context);
    }
}

static ferry_status attach(ferry_context *context, const ferry_device *twin,
                           const ferry_owner *owner, ferry_device **device, ferry_error *error)
{
    ferry_device_list *attached = &context->attached;
    for (size_t i = 0; i < attached->count; i++) {
        *device = attached->devices[i];
        if ((*device)->foreign == owner->context && (*device)->twin == twin)
            return FERRY_OK;
    }
    attached->backend = twin->backend;
    FERRY_TRY(twin->backend->attach(&context->runtime.settings, owner, found, attached, error));
    *device = attached->devices[attached->count - 1];
    (*device)->foreign = owner->context;
    (*device)->twin = twin;
    return FERRY_OK;
}

ferry_status ferry_context_owner(ferry_context *context, size_t backend, ferry_mem mem,
                                 ferry_queue queue, ferry_owner *owner, ferry_device **device,
                                 ferry_error *error)
{
    const ferry_device_list *listed = ferry_context_devices(context, backend);
    if (!listed->count)
        return ferry_fail(error, listed->why.status, "%s", listed->why.message);
    if (!ferry_device_alive(listed->devices[0]))
        return ferry_device_open(listed->devices[0], error);
    *owner = (ferry_owner){ 0 };
    FERRY_TRY(listed->backend->identify(mem, queue, owner, error));
    if (owner->index >= listed->count)
        return ferry_fail(error, FERRY_E_NO_DEVICE, "the handle belongs to no usable %s device",
                          listed->backend->name);
    ferry_device *result = listed->devices[owner->index];
    if (owner->context) {
        if (!lock_context(context))
            return ferry_fail(error, FERRY_E_DEVICE, "%s", forked.why.message);
        const ferry_status status = attach(context, result, owner, &result, error);
        unlock_context(context);
        FERRY_TRY(status);
    }
    *device = result;
    return FERRY_OK;
}

ferry_status ferry_context_create(const ferry_context_options *options, ferry_context **context,
                                  ferry_error *error)
{
    FERRY_REQUIRE(context, error);
    ferry_context_options own;
    FERRY_TRY(ferry_struct_in(&own, sizeof own, options, "ferry_context_options", error));
    ferry_context *made = calloc(1, sizeof *made);
    if (!made)
        return ferry_fail_memory(error);
    pthread_mutex_init(&made->lock, NULL);
    made->attached.context = made;
    for (size_t i = 0; i < FERRY_BACKENDS; i++) {
        made->lists[i].context = made;
        made->lists[i].backend = ferry_backend_at(i);
    }
    ferry_runtime *runtime = &made->runtime;
    ferry_status status = ferry_settings_init(&runtime->settings, &own, error);
    if (status == FERRY_OK && !(made->memo = ferry_memo_new()))
        status = ferry_fail_memory(error);
    if (status == FERRY_OK)
        status = ferry_isa_choose(runtime->settings.isa, &runtime->isa, error);
    if (status == FERRY_OK)
        status = ferry_device_find(made, "cpu", &runtime->cpu, error);
    if (status != FERRY_OK) {
        ferry_context_free(made);
        return status;
    }
    runtime->planner.backends = FERRY_BACKENDS;
    runtime->planner.discover = discover;
    ferry_planner_init(&runtime->planner, runtime->cpu, runtime->isa);
    *context = made;
    return FERRY_OK;
}

static void clear_devices(ferry_device_list *listed)
{
    for (size_t i = 0; i < listed->count; i++)
        ferry_device_destroy(listed->devices[i]);
    free(listed->devices);
}

void ferry_context_free(ferry_context *context)
{
    if (!context)
        return;
    ferry_background_fini(&context->runtime.background);
    ferry_planner_fini(&context->runtime.planner);
    ferry_pool_fini(&context->runtime.pool);
    ferry_context_trim(context); /* one device may have pinned another's blocks */
    clear_devices(&context->attached);
    for (size_t i = 0; i < FERRY_BACKENDS; i++)
        clear_devices(&context->lists[i]);
    ferry_memo_free(context->memo);
    ferry_settings_fini(&context->runtime.settings);
    free(context);
}

static void trim_devices(const ferry_device_list *listed)
{
    for (size_t i = 0; i < listed->count; i++)
        if (ferry_device_alive(listed->devices[i])) {
            ferry_blocks_trim(listed->devices[i], FERRY_BLOCK_HOST, 0);
            ferry_blocks_trim(listed->devices[i], FERRY_BLOCK_DEVICE, 0);
        }
}

void ferry_context_trim(ferry_context *context)
{
    if (!context)
        return;
    (void)ferry_spare_trim();
    if (!lock_context(context))
        return;
    trim_devices(&context->attached);
    for (size_t i = 0; i < FERRY_BACKENDS; i++)
        trim_devices(&context->lists[i]);
    unlock_context(context);
}

ferry_status ferry_context_save_profile(ferry_context *context, ferry_error *error)
{
    FERRY_REQUIRE(context, error);
    if (ferry_planner_save(&context->runtime.planner))
        return FERRY_OK;
    return ferry_fail(error, FERRY_E_IO,
                      "cannot save the machine profile in %s; it must be a folder of your own, "
                      "with free space, that others cannot write to, or else set FERRY_CACHE_DIR",
                      context->runtime.settings.cache_dir);
}

ferry_status ferry_backend_get_info(ferry_context *context, size_t index, ferry_backend_info *info,
                                    ferry_error *error)
{
    FERRY_REQUIRE(context, error);
    FERRY_TRY(ferry_struct_check_out(info, "ferry_backend_info", error));
    if (index >= FERRY_BACKENDS)
        return ferry_fail(error, FERRY_E_RANGE, "there is no back end number %zu", index);
    const ferry_device_list *listed = ferry_context_devices(context, index);
    const ferry_backend_info own = { .name = ferry_backend_at(index)->name,
                                     .unavailable = listed->count ? NULL : listed->why.message,
                                     .device_count = listed->count };
    ferry_struct_out(info, &own, sizeof own);
    return FERRY_OK;
}
