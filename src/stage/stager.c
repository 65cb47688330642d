#include "stage/stager.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "stage/narrowing.h"

_Static_assert(FERRY_MOST_SLOTS <= FERRY_CHANNEL_FENCES, "each slot has a fence on each queue");

static ferry_status equip(const ferry_stager *stager, ferry_stage_worker *worker,
                          ferry_error *error)
{
    const ferry_stager_setup *setup = &stager->setup;
    ferry_account *account = setup->account;
    if (setup->bounce_bytes && !worker->bounce)
        FERRY_TRY(ferry_account_take(account, account->cpu, FERRY_BLOCK_HOST, setup->bounce_bytes,
                                     &worker->bounce, error));
    if (setup->spill_bytes && !worker->spill)
        FERRY_TRY(ferry_account_take(account, account->cpu, FERRY_BLOCK_HOST, setup->spill_bytes,
                                     &worker->spill, error));
    return FERRY_OK;
}

static void unequip(ferry_stage_worker *worker)
{
    ferry_block_give(worker->bounce);
    ferry_block_give(worker->spill);
}

static ferry_status open_outlets(ferry_stager *stager, ferry_error *error)
{
    const ferry_stager_setup *setup = &stager->setup;
    for (unsigned i = 0; i < setup->geometry.queues; i++) {
        ferry_outlet *outlet = &stager->outlets[i];
        if (setup->inbox_bytes)
            FERRY_TRY(ferry_account_take(setup->account, setup->device, FERRY_BLOCK_DEVICE,
                                         setup->inbox_bytes, &outlet->inbox, error));
        FERRY_TRY(ferry_channel_take(setup->device, setup->timed, &outlet->channel, error));
        outlet->track =
            ferry_track_open(setup->account->trace, setup->device, outlet->channel->queue);
    }
    return equip(stager, &stager->owner, error);
}

ferry_status ferry_stager_open(const ferry_stager_setup *setup, ferry_stager **opened,
                               ferry_error *error)
{
    void *memory;
    if (posix_memalign(&memory, _Alignof(ferry_stager), sizeof(ferry_stager)))
        return ferry_fail_memory(error);
    ferry_stager *stager = memset(memory, 0, offsetof(ferry_stager, failure));
    stager->setup = *setup;
    stager->owner.opens = true;
    pthread_mutex_init(&stager->lock, NULL);
    for (unsigned i = 0; i < setup->geometry.queues; i++) {
        stager->outlets[i] = (ferry_outlet){ .device = setup->device, .scatter = setup->scatter };
        pthread_mutex_init(&stager->outlets[i].lock, NULL);
    }
    const ferry_status status = open_outlets(stager, error);
    if (status != FERRY_OK) {
        ferry_stager_close(stager, true);
        return status;
    }
    if (setup->helpers)
        setup->helpers->stagers[setup->helpers->stager_count++] = stager;
    *opened = stager;
    return FERRY_OK;
}

void ferry_stager_close(ferry_stager *stager, bool healthy)
{
    ferry_device *device = stager->setup.device;
    const bool idle = healthy && !stager->failed && ferry_stager_passed(stager, UINT64_MAX);
    for (unsigned i = 0; i < stager->setup.geometry.queues; i++) {
        ferry_outlet *outlet = &stager->outlets[i];
        if (outlet->channel) {
            const bool finished =
                idle || device->ops->finish(device->self, outlet->channel->queue, NULL) == FERRY_OK;
            ferry_track_close(outlet->track);
            ferry_channel_give(device, outlet->channel, finished && healthy);
        }
        ferry_block_give(outlet->inbox);
        pthread_mutex_destroy(&outlet->lock);
    }
    for (unsigned i = 0; i < stager->setup.geometry.slots; i++)
        ferry_block_give(stager->slots[i].block);
    unequip(&stager->owner);
    pthread_mutex_destroy(&stager->lock);
    free(stager);
}

ferry_outlet *ferry_stager_outlet(ferry_stager *stager)
{
    return &stager->outlets[0];
}

bool ferry_stager_packed(const ferry_stager *stager)
{
    return stager->packed;
}

static bool has_passed(const ferry_stager *stager, uint64_t mark)
{
    for (unsigned i = 0; i < stager->setup.geometry.slots; i++)
        if (stager->slots[i].number && stager->slots[i].number <= mark)
            return false;
    return true;
}

bool ferry_stager_passed(ferry_stager *stager, uint64_t mark)
{
    ferry_lock(&stager->lock);
    const bool passed = has_passed(stager, mark);
    pthread_mutex_unlock(&stager->lock);
    return passed;
}

static bool step(ferry_stager *stager, ferry_stage_worker *worker)
{
    return ferry_slots_step(stager, worker) || ferry_narrowing_step(stager, worker);
}

static bool is_over(const ferry_stager *stager)
{
    return stager->next == stager->move.bytes && !stager->marking && !stager->unqueued &&
           !stager->packers && has_passed(stager, stager->awaited);
}

/* The owner's part. It is called with the lock, and returns without. */
static ferry_status see_through(ferry_stager *stager, ferry_error *error)
{
    const ferry_stager_setup *setup = &stager->setup;
    for (double since = 0; stager->failed ? stager->inside > 0 : !is_over(stager);) {
        if (step(stager, &stager->owner))
            since = 0;
        else
            ferry_slots_pause(stager, &since);
        if (!setup->poll || stager->failed)
            continue;
        ferry_slots_unlock(stager);
        const ferry_status status = setup->poll(setup->user, stager->done, error);
        ferry_lock(&stager->lock);
        if (status != FERRY_OK)
            ferry_slots_fail(stager, error);
    }
    stager->awaited = 0;
    ferry_slots_unlock(stager);
    if (!stager->failed)
        return FERRY_OK;
    return ferry_fail(error, stager->failure.status, "%s", stager->failure.message);
}

ferry_status ferry_stager_move(ferry_stager *stager, const ferry_move *move, ferry_error *error)
{
    const ferry_stager_setup *setup = &stager->setup;
    const ferry_filler *host = &move->host;
    ferry_lock(&stager->lock);
    stager->move = *move;
    stager->next = 0;
    stager->done = 0;
    stager->awaited = move->whole ? UINT64_MAX : 0;
    stager->packs =
        setup->widen && move->up &&
        (host->data || (!host->view->store->device && host->view->item <= setup->bounce_bytes));
    stager->packed = stager->packed || stager->packs;
    return see_through(stager, error);
}

ferry_status ferry_stager_mark(ferry_stager *stager, bool covered, uint64_t *mark,
                               ferry_error *error)
{
    ferry_lock(&stager->lock);
    stager->marking = !covered;
    FERRY_TRY(see_through(stager, error));
    ferry_lock(&stager->lock);
    *mark = stager->marked = stager->queued;
    pthread_mutex_unlock(&stager->lock);
    return FERRY_OK;
}

ferry_status ferry_stager_await(ferry_stager *stager, uint64_t mark, ferry_error *error)
{
    ferry_lock(&stager->lock);
    stager->awaited = mark;
    return see_through(stager, error);
}

/* The one whose open slot has waited longest. */
static ferry_stager *neediest(ferry_helpers *helpers)
{
    ferry_stager *found = NULL;
    uint64_t oldest = UINT64_MAX;
    for (unsigned i = 0; i < helpers->stager_count; i++) {
        ferry_stager *stager = helpers->stagers[i];
        const uint64_t ticket = stager ? stager->ticket : 0;
        if (ticket && ticket < oldest) {
            oldest = ticket;
            found = stager;
        }
    }
    return found;
}

void ferry_stager_help(ferry_helpers *helpers, unsigned index)
{
    ferry_stage_worker worker = { .opens = helpers->open_slots };
    for (double since = 0; ferry_helpers_await(helpers, index);) {
        ferry_stager *stager = neediest(helpers);
        if (stager && equip(stager, &worker, NULL) != FERRY_OK)
            break;
        bool worked = false;
        if (stager) {
            ferry_lock(&stager->lock);
            while (index < helpers->allowed && step(stager, &worker)) {
                worked = true;
                if (!helpers->open_slots)
                    break;
            }
            ferry_slots_unlock(stager);
        }
        if (worked)
            since = 0;
        else
            ferry_pause(&since);
    }
    unequip(&worker);
}
