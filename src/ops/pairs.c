/* All the pairs that go one way between the host and one device are a single staged copy: the
 * host's arrays are joined into one store, and the device's are its places. Each of the rest is a
 * copy of its own. */
#include "ops/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/system.h"
#include "device/resident.h"
#include "ops/copy.h"
#include "ops/many.h"
#include "stage/gather.h"

#define ALIGNMENT 16 /* of each array in the joined store, for the widest loads on a device */
/* From here on, pinned memory is worth a job of its own. */
#define LARGE_ARRAY (8 * FERRY_MIB)
/* Up to here, the host turns an array in its cache, which spares the device a launch. */
#define SMALL_ARRAY FERRY_MIB
/* A kernel is worth building for more arrays than this, or to spare the link more bytes than this.
 */
#define FEW_ARRAYS 16
#define FEW_BYTES (4 * FERRY_MIB)

/* The views of a pair that needs any. */
typedef struct views {
    struct views *next;
    ferry_view host, device;
} views;

/* The pairs that go one way on one device. */
typedef struct group {
    ferry_device *device;
    ferry_store *resident; /* any of theirs */
    bool up;
    uint64_t source_bytes;
    ferry_block *part_block, *place_block;
    ferry_join_part *parts;
    ferry_place *places;
    size_t part_count, place_count;
    views *views;
    void *program;
    uint64_t indirect, small; /* the bytes of places that need an inbox, and that gain by one */
} group;

ferry_listed_pair ferry_pair_listed(ferry_data_pair pair)
{
    const bool up = pair.to->store->device != NULL;
    const ferry_data *host = up ? pair.from : pair.to, *resident = up ? pair.to : pair.from;
    const ferry_store *store = host->store;
    ferry_listed_pair listed = {
        .pair = pair,
        .device = store->device || store->sequential || ferry_store_to_reserve(host->store)
                      ? NULL
                      : resident->store->device,
        .count = ferry_layout_count(&host->layout),
        .on_host = ferry_form_of(&host->layout),
        .on_device = ferry_form_of(&resident->layout),
        .up = up,
    };
    if (!listed.device || !store->memory || !listed.count || !ferry_pair_is_packed(pair))
        return listed;
    uint64_t room;
    listed.span = ferry_resident_span(resident->store, resident->offset, &room);
    if (room >= listed.count * ferry_dtype_size(listed.on_device.dtype))
        listed.host = store->memory + host->offset;
    if (store->bytes >= LARGE_ARRAY && ferry_same_form(listed.on_host, listed.on_device) &&
        ferry_device_is_pinned(listed.device, store->memory, store->bytes))
        listed.device = NULL;
    return listed;
}

static inline ferry_status add_place(group *g, ferry_place place, ferry_error *error)
{
    ferry_block *full = g->place_block;
    if ((g->place_count + 1) * sizeof place > full->bytes) {
        FERRY_TRY(ferry_block_take(full->device, FERRY_BLOCK_HOST, 2 * full->bytes, 0,
                                   &g->place_block, error));
        g->places = memcpy(g->place_block->host, full->host, full->bytes);
        ferry_block_give(full);
    }
    if (place.crossing == place.stored)
        place.crossing = place.stored = FERRY_DTYPE_NONE;
    if (place.view || place.stored)
        g->indirect += place.bytes;
    else if (place.bytes < LARGE_ARRAY)
        g->small += place.bytes;
    g->places[g->place_count++] = place;
    return FERRY_OK;
}

/* For neighbouring elements from `offset` of a device's store, which may have several segments. */
static ferry_status add_run(group *g, const ferry_join_part *part, const ferry_data *data,
                            uint64_t offset, ferry_error *error)
{
    const ferry_dtype crossing = part->joined.dtype, stored = data->layout.dtype;
    for (uint64_t done = 0, bytes; done < part->bytes; done += bytes) {
        ferry_place place = { .start = part->start + done, .crossing = crossing, .stored = stored };
        place.span = ferry_resident_span(data->store, offset, &bytes);
        offset += bytes;
        bytes = bytes / ferry_dtype_size(stored) * ferry_dtype_size(crossing);
        place.bytes = bytes = ferry_min(bytes, part->bytes - done);
        FERRY_TRY(add_place(g, place, error));
    }
    return FERRY_OK;
}

static bool can_follow(const ferry_view *device)
{
    void *program;
    ferry_error ignored;
    return device->dense || ferry_gather_program(device, &program, &ignored) == FERRY_OK;
}

/* A large array is read as it lies on the host, and the device follows the strides that are left.
 * False if it has to and cannot. */
static bool choose_order(const group *g, ferry_data_pair pair, views *v)
{
    const ferry_data *host = g->up ? pair.from : pair.to, *device = g->up ? pair.to : pair.from;
    const bool small = host->store->memory && ferry_layout_bytes(&host->layout) <= SMALL_ARRAY;
    for (unsigned attempt = small; attempt < 2; attempt++) {
        ferry_view to, from;
        ferry_pair_views(pair, attempt ? device : host, &to, &from);
        ferry_view_bytes(&v->host, g->up ? &from : &to);
        ferry_view_bytes(&v->device, g->up ? &to : &from);
        if (can_follow(&v->device))
            return true;
    }
    return false;
}

/* The smaller form crosses, if the device can make the other. */
static ferry_form crossing_form(group *g, const ferry_listed_pair *pair, uint64_t offset)
{
    const ferry_form ours = pair->on_host, theirs = pair->on_device;
    if (ours.dtype == theirs.dtype)
        return theirs;
    const size_t small = ferry_dtype_size(ours.dtype), size = ferry_dtype_size(theirs.dtype);
    if (small >= size || offset % size ||
        (!g->program && g->source_bytes + pair->count * small < FEW_BYTES))
        return theirs;
    return ferry_device_casts(g->device, ours, theirs, &g->program) ? ours : theirs;
}

static uint64_t source_bytes_of(const ferry_listed_pair *pair)
{
    return pair->count * ferry_dtype_size((pair->up ? pair->on_host : pair->on_device).dtype);
}

static ferry_join_part *add_part(group *g, const ferry_listed_pair *pair, ferry_form crossing)
{
    ferry_join_part *part = &g->parts[g->part_count];
    *part = (ferry_join_part){
        .start = g->part_count++ ? ferry_round_up(part[-1].start + part[-1].bytes, ALIGNMENT) : 0,
        .bytes = pair->count * ferry_dtype_size(crossing.dtype),
        .data = pair->host,
        .stored = pair->on_host,
        .joined = crossing,
    };
    g->source_bytes += source_bytes_of(pair);
    return part;
}

/* `joined` is false if the pair must go alone. */
static ferry_status add_pair(group *g, const ferry_listed_pair *pair, bool *joined,
                             ferry_error *error)
{
    *joined = true;
    if (pair->host) {
        const ferry_join_part *part = add_part(g, pair, crossing_form(g, pair, pair->span.offset));
        return add_place(g,
                         (ferry_place){ part->start, part->bytes, pair->span, NULL,
                                        part->joined.dtype, pair->on_device.dtype },
                         error);
    }
    views *v = malloc(sizeof *v);
    if (!v)
        return ferry_fail_memory(error);
    v->next = g->views;
    g->views = v;
    if (!(*joined = choose_order(g, pair->pair, v)))
        return FERRY_OK;
    ferry_join_part *part = add_part(
        g, pair, v->device.dense ? crossing_form(g, pair, v->device.offset) : pair->on_device);
    part->view = &v->host;
    if (v->host.store->memory && v->host.dense)
        part->data = v->host.store->memory + v->host.offset;
    if (v->device.dense)
        return add_run(g, part, g->up ? pair->pair.to : pair->pair.from, v->device.offset, error);
    return add_place(g, (ferry_place){ part->start, part->bytes, .view = &v->device }, error);
}

/* The middle of the array that is in the middle of the list, if that is in memory. */
static char *middle_of(const ferry_join *join)
{
    const ferry_join_part *part = ferry_join_part_at(join, join->store.bytes / 2);
    const uint64_t count = part->bytes / ferry_dtype_size(part->joined.dtype);
    return part->data ? part->data + count / 2 * ferry_dtype_size(part->stored.dtype) : NULL;
}

static ferry_status run_group(const ferry_request *request, group *g, ferry_error *error)
{
    ferry_error ignored; /* each array then takes a driver call */
    if (!g->program && g->place_count > FEW_ARRAYS && !ferry_device_copy_only(g->device) &&
        ferry_scatter_program(g->device, &g->program, &ignored) != FERRY_OK)
        g->program = NULL;
    ferry_join join;
    ferry_join_init(&join, g->parts, g->part_count);
    /* One plain run is staged as any other memory is. */
    const ferry_join_part *only = g->part_count == 1 ? g->parts : NULL;
    if (only && only->data && ferry_same_form(only->stored, only->joined))
        ferry_memory_init(&join.store, only->data, only->bytes, true);
    ferry_view host, device;
    ferry_view_flat(&host, &join.store, 0, 1, join.store.bytes);
    ferry_view_flat(&device, g->resident, 0, 1, join.store.bytes);
    ferry_task task = { .operand = { g->up ? &host : &device, g->up ? &device : &host },
                        .inputs = 1,
                        .operands = 2,
                        .tile = FERRY_PAGE,
                        .stays = true,
                        .places = { g->places, g->place_count },
                        .scattered = g->indirect + (g->program ? g->small + 1 : 0),
                        .program = g->program,
                        .landing = g->up ? NULL : middle_of(&join) };
    ferry_request own = ferry_request_on(request, g->device);
    own.options.route = FERRY_ROUTE_STAGED;
    return ferry_engine_run(&own, &task, error);
}

/* Tells the caller of the whole list's progress, by the bytes of its sources. */
typedef struct progress {
    const ferry_options *options;
    uint64_t done, present, total; /* `present` is the running copy's share */
    double next;
} progress;

static int tell(void *user, uint64_t done, uint64_t total)
{
    progress *p = user;
    p->next = ferry_now() + FERRY_PROGRESS_SECONDS;
    const uint64_t part = (uint64_t)((double)p->present * ((double)done / (double)total));
    return p->options->progress(p->options->progress_user, p->done + part, p->total);
}

static ferry_item_cost cost_alone(void *user, size_t index)
{
    const ferry_data_pair pair = ((const ferry_listed_pair *)user)[index].pair;
    return (ferry_item_cost){ ferry_layout_bytes(&pair.from->layout),
                              pair.from->store->sequential || pair.to->store->sequential };
}

static ferry_status run_alone(void *user, size_t index, const ferry_request *request,
                              ferry_error *error)
{
    return ferry_pair_run(request, ((const ferry_listed_pair *)user)[index].pair, error);
}

/* A source that is read in order serves one job at a time, and may be in several pairs. */
static uintptr_t source_of(const void *pair)
{
    const ferry_store *store = ((const ferry_listed_pair *)pair)->pair.from->store;
    while (store->inner)
        store = store->inner;
    return (uintptr_t)store;
}

static int by_source(const void *left, const void *right)
{
    return (source_of(left) > source_of(right)) - (source_of(left) < source_of(right));
}

static bool can_go_side_by_side(ferry_listed_pair *pairs, size_t count)
{
    size_t serial = 0;
    for (size_t i = 0; i < count; i++) {
        if (!pairs[i].pair.from->store->sequential)
            continue;
        const ferry_listed_pair moved = pairs[i];
        pairs[i] = pairs[serial];
        pairs[serial++] = moved;
    }
    qsort(pairs, serial, sizeof *pairs, by_source);
    for (size_t i = 1; i < serial; i++)
        if (!by_source(&pairs[i - 1], &pairs[i]))
            return false;
    return true;
}

static ferry_status run_the_rest(const ferry_request *request, progress *p,
                                 ferry_listed_pair *pairs, size_t count, ferry_error *error)
{
    p->present = p->total - p->done;
    const ferry_many many = { count, pairs, cost_alone, run_alone,
                              .in_order = !can_go_side_by_side(pairs, count) };
    return ferry_many_run(request, &many, error);
}

/* Runs the pairs that go the group's way, and takes them and the idle ones off the list. */
static ferry_status fill_group(const ferry_request *request, progress *p, group *g,
                               ferry_listed_pair *pairs, size_t *count, ferry_error *error)
{
    size_t left = 0;
    for (ferry_listed_pair *pair = pairs, *end = pairs + *count; pair < end; pair++) {
        bool taken = !pair->pair.to;
        if (!taken && pair->up == g->up && pair->device == g->device) {
            FERRY_TRY(add_pair(g, pair, &taken, error));
            if (!taken)
                pair->device = NULL;
        }
        if (!taken)
            pairs[left++] = *pair;
    }
    *count = left;
    p->present = g->source_bytes;
    if (g->part_count)
        FERRY_TRY(run_group(request, g, error));
    p->done += p->present;
    return FERRY_OK;
}

/* The group is the first pair's. */
static ferry_status run_together(const ferry_request *request, progress *p,
                                 ferry_listed_pair *pairs, size_t *count, ferry_error *error)
{
    group g = { .device = pairs->device,
                .resident = (pairs->up ? pairs->pair.to : pairs->pair.from)->store,
                .up = pairs->up };
    ferry_device *cpu = request->runtime->cpu;
    ferry_status status =
        ferry_block_take(cpu, FERRY_BLOCK_HOST, *count * sizeof *g.parts, 0, &g.part_block, error);
    if (status == FERRY_OK)
        status = ferry_block_take(cpu, FERRY_BLOCK_HOST, *count * sizeof *g.places, 0,
                                  &g.place_block, error);
    if (status == FERRY_OK) {
        g.parts = (void *)g.part_block->host;
        g.places = (void *)g.place_block->host;
        status = fill_group(request, p, &g, pairs, count, error);
    }
    for (views *v = g.views, *next; v; v = next) {
        next = v->next;
        free(v);
    }
    ferry_block_give(g.part_block);
    ferry_block_give(g.place_block);
    return status;
}

ferry_status ferry_pairs_run(const ferry_request *request, ferry_listed_pair *pairs, size_t count,
                             ferry_error *error)
{
    ferry_request own = *request;
    progress p = { .options = &request->options };
    if (request->options.progress) {
        own.options.progress = tell;
        own.options.progress_user = &p;
        p.next = ferry_now() + FERRY_PROGRESS_SECONDS;
        for (size_t i = 0; i < count; i++)
            p.total += pairs[i].pair.to ? source_bytes_of(&pairs[i]) : 0;
    }
    const bool plain = count == 1 && pairs->pair.to &&
                       pairs->on_host.dtype == pairs->on_device.dtype &&
                       ferry_pair_is_packed(pairs->pair);
    size_t alone = 0; /* those gather at the start of the list */
    for (ferry_listed_pair *next = pairs; count;) {
        if (!next->pair.to || !next->device || plain) {
            if (next->pair.to)
                pairs[alone++] = *next;
            next++;
            count--;
        } else if ((request->cancel && *request->cancel) ||
                   (p.total && ferry_now() >= p.next && tell(&p, 0, 1))) {
            return ferry_fail(error, FERRY_E_CANCELLED, "the job was cancelled");
        } else {
            FERRY_TRY(run_together(&own, &p, next, &count, error));
        }
    }
    return run_the_rest(&own, &p, pairs, alone, error);
}
