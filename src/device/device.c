#include "device/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/system.h"
#include "device/peer.h"

ferry_status ferry_device_create(const ferry_facts *facts, const ferry_device_ops *ops, void *self,
                                 ferry_device **device, ferry_error *error)
{
    ferry_device *made = calloc(1, sizeof *made);
    if (!made) {
        if (ops)
            ops->close(self, false);
        return ferry_fail_memory(error);
    }
    made->facts = *facts;
    made->least_group = facts->group_size;
    made->ops = ops;
    made->self = self;
    made->generation = ferry_fork_generation();
    made->opened = !ops;
    pthread_mutex_init(&made->slow_lock, NULL);
    pthread_mutex_init(&made->lock, NULL);
    *device = made;
    return FERRY_OK;
}

bool ferry_device_alive(ferry_device *device)
{
    static atomic_flag reviving = ATOMIC_FLAG_INIT;
    const unsigned generation = ferry_fork_generation();
    if (device->generation == generation || device->ops)
        return device->generation == generation;
    /* The CPU outlives a fork. If a lost thread held its lock, the lists may be half changed. */
    while (atomic_flag_test_and_set(&reviving))
        continue;
    if (device->generation != generation) {
        if (pthread_mutex_trylock(&device->lock) == 0) {
            pthread_mutex_unlock(&device->lock);
        } else {
            pthread_mutex_init(&device->lock, NULL);
            device->idle = device->pinned = NULL;
            device->idle_bytes[FERRY_BLOCK_HOST] = 0;
        }
        pthread_mutex_init(&device->slow_lock, NULL);
        device->generation = generation;
    }
    atomic_flag_clear(&reviving);
    return true;
}

ferry_status ferry_device_start(ferry_device *device, ferry_error *error)
{
    if (!ferry_device_alive(device))
        return ferry_fail(error, FERRY_E_DEVICE,
                          "%s cannot be used in a process that was forked after its driver was "
                          "loaded; fork earlier, start the child with exec, or use the cpu",
                          device->facts.id);
    if (device->opened)
        return FERRY_OK;
    pthread_mutex_lock(&device->slow_lock);
    const double start = ferry_now();
    const ferry_status status = device->opened ? FERRY_OK : device->ops->open(device->self, error);
    if (!device->opened)
        device->open_seconds = ferry_now() - start;
    device->opened = status == FERRY_OK;
    pthread_mutex_unlock(&device->slow_lock);
    return status;
}

static void destroy_channel(ferry_device *device, ferry_channel *channel)
{
    if (ferry_device_alive(device)) {
        for (unsigned i = 0; i < FERRY_CHANNEL_FENCES; i++)
            if (channel->fences[i])
                device->ops->fence_destroy(device->self, channel->fences[i]);
        device->ops->queue_destroy(device->self, channel->queue);
    }
    free(channel);
}

void ferry_device_destroy(ferry_device *device)
{
    const bool alive = ferry_device_alive(device);
    if (!alive)
        pthread_mutex_init(&device->lock, NULL);
    while (device->pinned)
        ferry_device_unpin(device, device->pinned->host);
    ferry_blocks_trim(device, FERRY_BLOCK_HOST, 0);
    ferry_blocks_trim(device, FERRY_BLOCK_DEVICE, 0);
    for (ferry_channel *channel = device->channels, *next; channel; channel = next) {
        next = channel->next;
        destroy_channel(device, channel);
    }
    ferry_programs_destroy(device, alive);
    if (device->ops)
        device->ops->close(device->self, !alive);
    ferry_peers_forget(device);
    free(device->copy_only);
    free(device);
}

const char *ferry_device_copy_only(ferry_device *device)
{
    ferry_error error;
    if (!device->ops || !ferry_device_alive(device) ||
        device->ops->check_compiler(device->self, &error) == FERRY_OK)
        return NULL;
    ferry_lock(&device->lock);
    if (!device->copy_only)
        device->copy_only = strdup(error.message);
    const char *reason = device->copy_only ? device->copy_only : "it has no compiler";
    pthread_mutex_unlock(&device->lock);
    return reason;
}

bool ferry_device_same(const ferry_device *a, const ferry_device *b)
{
    const ferry_facts *x = &a->facts, *y = &b->facts;
    if (x->kind == FERRY_KIND_CPU || y->kind == FERRY_KIND_CPU)
        return x->kind == y->kind;
    if (*x->uuid && *y->uuid)
        return strcmp(x->uuid, y->uuid) == 0;
    return *x->pci_address && strcmp(x->pci_address, y->pci_address) == 0;
}

ferry_status ferry_channel_take(ferry_device *device, bool timed, ferry_channel **channel,
                                ferry_error *error)
{
    ferry_lock(&device->lock);
    ferry_channel **link = &device->channels;
    while (*link && (*link)->timed != timed)
        link = &(*link)->next;
    ferry_channel *taken = *link;
    if (taken)
        *link = taken->next;
    pthread_mutex_unlock(&device->lock);
    if (!taken) {
        taken = calloc(1, sizeof *taken);
        if (!taken)
            return ferry_fail_memory(error);
        taken->timed = timed;
        const ferry_status status =
            device->ops->queue_create(device->self, timed, &taken->queue, error);
        if (status != FERRY_OK) {
            free(taken);
            return status;
        }
    }
    *channel = taken;
    return FERRY_OK;
}

void ferry_channel_give(ferry_device *device, ferry_channel *channel, bool healthy)
{
    if (!healthy) {
        destroy_channel(device, channel);
        return;
    }
    ferry_lock(&device->lock);
    channel->next = device->channels;
    device->channels = channel;
    pthread_mutex_unlock(&device->lock);
}
