#include "stream/packing.h"

#include <stdlib.h>
#include <string.h>

#include "stream/narrow.h"

#define LEAST_IN_MEMORY (8 * 0x1p20)
#define LEAST_IN_FILES (64 * 0x1p20) /* a sample is a system call, or a seek */
#define JOB_SAMPLES 12
#define SLOT_SAMPLES 4
#define WORTH_IT 0.8 /* of the bytes, at most */

extern const char ferry_narrow_format_source[], ferry_widen_source[];

/* Blocks are spread unevenly, so as not to keep step with a pattern in the data. */
static double sample(ferry_source_run from, unsigned count)
{
    const uint64_t blocks = from.bytes / NARROW_BLOCK;
    uint64_t kept = 0;
    for (unsigned i = 0; i < count; i++) {
        const uint64_t at =
            (blocks * i + ferry_key_add(1, i) % ferry_max(blocks, 1)) / count * NARROW_BLOCK;
        char copy[NARROW_BLOCK];
        if (!blocks || (!from.data && from.store->ops->read(from.store, from.offset + at, copy,
                                                            sizeof copy, NULL)))
            return 1;
        kept += ferry_narrow_size(from.data ? from.data + at : copy);
    }
    return (double)kept / ((double)count * NARROW_BLOCK);
}

double ferry_packing_survey(const ferry_task *task, double bytes)
{
    double kept = 0, all = 0;
    for (unsigned k = 0; k < task->inputs; k++) {
        const ferry_view *view = task->operand[k];
        ferry_store *store = view->store;
        const bool fit = view->dense && !store->device && !store->sequential &&
                         bytes >= (store->memory ? LEAST_IN_MEMORY : LEAST_IN_FILES);
        const ferry_source_run from = { store->memory ? store->memory + view->offset : NULL, store,
                                        view->offset, ferry_volume(view->space) * view->item };
        kept += (double)view->item * (fit ? sample(from, JOB_SAMPLES) : 1);
        all += (double)view->item;
    }
    return kept < WORTH_IT * all ? kept / all + (double)sizeof(ferry_narrow_record) / NARROW_BLOCK
                                 : 1;
}

ferry_status ferry_packing_widen(const ferry_device *device, ferry_queue queue, ferry_track *track,
                                 void *program, ferry_packed_slot slot, ferry_error *error)
{
    const ferry_widen_args args = { .records = slot.records, .blocks = slot.blocks };
    const ferry_launch launch = { .program = program,
                                  .kernel = "widen",
                                  .buffers = (const ferry_mem[]){ slot.inbox, slot.to },
                                  .buffer_count = 2,
                                  .args = &args,
                                  .args_bytes = sizeof args,
                                  .groups = slot.blocks * NARROW_WORDS / device->facts.group_size };
    const size_t first = slot.records / 64 * 64;
    FERRY_TRY(ferry_queue_transfer(device, queue, track, (ferry_span){ slot.inbox, first },
                                   slot.host + first, slot.end - first, true, error));
    ferry_track_begin(track);
    const ferry_status status = device->ops->launch(device->self, queue, &launch, error);
    ferry_track_end(track, "unpack", slot.blocks * NARROW_BLOCK);
    return status;
}

static ferry_packed_slot slot_of(const ferry_narrower *narrower, ferry_mem inbox, ferry_mem to)
{
    return (ferry_packed_slot){ .host = narrower->slot,
                                .inbox = inbox,
                                .to = to,
                                .blocks = narrower->blocks,
                                .end = narrower->used };
}

enum {
    TRIAL_BLOCKS = 5,
    TRIAL_BYTES = TRIAL_BLOCKS * NARROW_BLOCK,
    TRIAL_SLOT = 2 * FERRY_LEAST_NARROW_SLOT
};

/* One block of each kind, and a wide one. */
static void make_trial(u64 *words)
{
    for (u64 i = 0; i < NARROW_WORDS; i++) {
        const u64 noise = ferry_key_add(2, i), low = (u64)(i64)(i16)noise;
        const u64 kinds[TRIAL_BLOCKS] = { noise | UINT64_C(0xff00ffff0000ff00),
                                          (u32)low | ~low << 32, low,
                                          noise & UINT64_C(0x0404040404040404), noise };
        for (size_t block = 0; block < TRIAL_BLOCKS; block++)
            words[block * NARROW_WORDS + i] = kinds[block];
    }
}

/* `host` holds the trial, its slot and what comes back. */
static ferry_status run_trial(ferry_device *device, void *program, char *host, ferry_error *error)
{
    const ferry_device_ops *ops = device->ops;
    char *slot = host + TRIAL_BYTES, *back = slot + TRIAL_SLOT;
    make_trial((u64 *)(void *)host);
    ferry_narrower narrower =
        ferry_narrower_start(slot, TRIAL_SLOT, TRIAL_BYTES, 0, FERRY_ISA_BASELINE);
    ferry_narrower_add(&narrower, host, TRIAL_BYTES);
    ferry_channel *channel;
    ferry_block *inbox = NULL, *array = NULL;
    FERRY_TRY(ferry_channel_take(device, false, &channel, error));
    ferry_queue queue = channel->queue;
    const bool failed =
        ferry_block_take(device, FERRY_BLOCK_DEVICE, TRIAL_SLOT, 0, &inbox, error) ||
        ferry_block_take(device, FERRY_BLOCK_DEVICE, TRIAL_BYTES, 0, &array, error) ||
        ferry_packing_widen(device, queue, NULL, program,
                            slot_of(&narrower, inbox->mem, array->mem), error) ||
        ops->transfer(device->self, queue, (ferry_span){ array->mem, 0 }, back, TRIAL_BYTES, false,
                      error);
    if (failed)
        (void)ops->finish(device->self, queue, NULL);
    ferry_channel_give(device, channel, !failed);
    ferry_block_give(inbox);
    ferry_block_give(array);
    if (failed)
        return error->status;
    device->widens =
        memcmp(host, back, TRIAL_BYTES) == 0 ? FERRY_WIDENS_WELL : FERRY_WIDENS_WRONGLY;
    return FERRY_OK;
}

/* An upload must never depend on a driver's compiler being right. */
ferry_status ferry_packing_program(ferry_device *device, void **program, ferry_error *error)
{
    const char *const parts[] = { "/* widen */\n", ferry_narrow_format_source, ferry_widen_source,
                                  NULL };
    FERRY_TRY(ferry_device_program(device, parts, program, error));
    if (*program && device->widens < FERRY_WIDENS_WELL) {
        char *host = calloc(1, 2 * TRIAL_BYTES + TRIAL_SLOT);
        const ferry_status status =
            host ? run_trial(device, *program, host, error) : ferry_fail_memory(error);
        free(host);
        FERRY_TRY(status);
    }
    if (device->widens == FERRY_WIDENS_WRONGLY)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "%s gets the packed route's kernel wrong; use another --route",
                          device->facts.id);
    return FERRY_OK;
}

/* A file is read a cache-sized piece at a time. */
static ferry_status narrow(const ferry_lane *lane, ferry_narrower *narrower, ferry_source_run from,
                           ferry_error *error)
{
    if (from.data)
        ferry_narrower_add(narrower, from.data, from.bytes);
    for (size_t bytes; !from.data && from.bytes && (bytes = ferry_narrower_room(narrower));) {
        bytes = ferry_min(ferry_min(bytes, from.bytes), lane->share->bounce_bytes);
        FERRY_TRY(from.store->ops->read(from.store, from.offset, lane->bounce->host, bytes, error));
        ferry_narrower_add(narrower, lane->bounce->host, bytes);
        from.offset += bytes;
        from.bytes -= bytes;
    }
    return FERRY_OK;
}

ferry_status ferry_packing_send(ferry_lane *lane, char *slot, ferry_source_run from, ferry_span to,
                                uint64_t *sent, ferry_error *error)
{
    ferry_run *run = lane->run;
    const ferry_share *share = lane->share;
    ferry_queue queue = lane->channel->queue;
    const double start = ferry_run_now(run);
    ferry_narrower narrower = ferry_narrower_start(slot, share->slot_bytes, from.bytes, to.offset,
                                                   run->request->runtime->isa);
    ferry_source_run next = from;
    next.bytes = ferry_min(from.bytes, share->slot_bytes);
    const bool forced = run->request->options.route == FERRY_ROUTE_PACKED;
    if (!from.data || forced || sample(next, SLOT_SAMPLES) < WORTH_IT)
        FERRY_TRY(narrow(lane, &narrower, from, error));
    *sent = narrower.blocks ? narrower.to - to.offset : next.bytes;
    if (!narrower.blocks) /* only memory is ever left as it is */
        ferry_run_stage(run, slot, from.data, *sent);
    ferry_run_step(run, from.data ? FERRY_STEP_COPY : FERRY_STEP_FILES,
                   narrower.blocks ? "pack" : "stage", start, *sent);
    if (!narrower.blocks)
        return ferry_queue_transfer(share->device, queue, lane->track, to, slot, *sent, true,
                                    error);
    lane->tally->routes |= FERRY_ROUTE_PACKED;
    return ferry_packing_widen(share->device, queue, lane->track, share->widen,
                               slot_of(&narrower, lane->inbox->mem, to.mem), error);
}
