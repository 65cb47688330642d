#include "ops/turn.h"

#include "base/arith.h"
#include "io/granules/granules.h"
#include "stage/geometry.h"

/* From these lengths on, a run costs less to reach than to copy. */
#define MEMORY_RUN 256
#define FILE_RUN (4 * FERRY_KIB)
#define WRITTEN_RUN (16 * FERRY_KIB)
/* The same for a piece of a granule, which is looked up under a lock that all threads share. A
 * chunk grows for that only while it is small, and leaves enough others to share out. */
#define GRANULE_RUN (16 * FERRY_KIB)
#define GRANULE_CHUNK (4 * FERRY_MIB)
#define GRANULE_PART 64
/* Large chunks leave threads idle if they are more than this part of a job. Huge ones would take
 * more memory between them than the array. */
#define LARGE_CHUNK (8 * FERRY_MIB)
#define LARGE_PART 8
#define HUGE_CHUNK (32 * FERRY_MIB)
/* A block that is turned between a file and memory should stay in the cache. Since a system call
 * costs more than a cache miss, it is narrow in memory, and as long as it can be in the file. */
#define TURNED_FILE_RUN (32 * FERRY_KIB)
#define TURNED_BLOCK (2 * FERRY_MIB)

static uint64_t run_wanted(const ferry_store *store, bool written)
{
    return store->memory ? MEMORY_RUN : written ? WRITTEN_RUN : FILE_RUN;
}

/* The neighbouring elements of the space that it takes to make long runs in the store. */
static uint64_t reach_of(const ferry_view *view, bool written)
{
    if (view->dense || view->store->device)
        return 0;
    const uint64_t run = run_wanted(view->store, written);
    uint64_t reach = 0, later = 1;
    for (unsigned axis = view->end[FERRY_INNER]; axis--; later *= view->extent[axis]) {
        const uint64_t stride = ferry_abs(view->stride[axis]);
        if (stride && 2 * stride <= run)
            reach = ferry_max(reach, later * ferry_min(view->extent[axis], run / stride));
    }
    return reach;
}

/* The same for a store of granules, where a few rows of a wide array hold a sliver of each. */
static uint64_t reach_in_granules(const ferry_view *view)
{
    ferry_store *store = ferry_store_to_reserve(view->store);
    if (!store || !view->dense || view->space[FERRY_INNER] > 1)
        return 0;
    const uint64_t most = ferry_min(GRANULE_CHUNK, store->bytes / GRANULE_PART);
    return ferry_granules_reach(store, GRANULE_RUN, most) / view->item;
}

void ferry_task_wish_runs(ferry_task *task)
{
    uint64_t reach = 0;
    for (unsigned k = 0; k < task->operands; k++) {
        reach = ferry_max(reach, reach_of(task->operand[k], k >= task->inputs));
        if (!task->most_on_host)
            reach = ferry_max(reach, reach_in_granules(task->operand[k]));
    }
    if (reach * task->operand[0]->item <= FERRY_SMALL_CHUNK)
        return;
    task->least_elements = ferry_max(task->least_elements, ferry_pow2_ceil(reach));
    task->most_on_host = 0;
}

/* It is no slice, and repeats no element. */
static bool is_whole(const ferry_view *view)
{
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < view->end[FERRY_INNER]; axis++)
        elements *= view->stride[axis] ? view->extent[axis] : 0;
    return elements == ferry_volume(view->space);
}

bool ferry_view_wants_turning(const ferry_view *view)
{
    const uint64_t reach = reach_of(view, false);
    const uint64_t most = reach > ferry_volume(view->space) / LARGE_PART ? LARGE_CHUNK : HUGE_CHUNK;
    return reach * view->item > most && !view->store->sequential && is_whole(view);
}

static bool is_free(const ferry_store *store)
{
    return !store->device && !store->sequential;
}

bool ferry_turn_suits(const ferry_view *to, const ferry_view *from)
{
    const ferry_view *strided = to->dense ? from : to;
    return to->dense != from->dense && is_free(to->store) && is_free(from->store) &&
           is_whole(strided) && reach_of(strided, strided == to) > FERRY_SMALL_CHUNK;
}

/* The axes that the packed side runs along become the length, and the others, in the order of the
 * strided side, the inner dimension. A chunk of some tiles by some columns is then long in both. */
static void view_blocks(ferry_view blocks[2], const ferry_view *packed, const ferry_view *strided,
                        uint64_t run)
{
    unsigned rank = strided->end[FERRY_INNER], nearest = 0, order[FERRY_GRID_AXES];
    const uint64_t item = strided->stride[rank - 1] == 1 ? strided->extent[--rank] : 1;
    uint64_t pitch[FERRY_GRID_AXES], bytes = item;
    for (unsigned axis = rank; axis--; bytes *= strided->extent[axis]) {
        pitch[axis] = bytes;
        if (ferry_abs(strided->stride[axis]) < ferry_abs(strided->stride[nearest]))
            nearest = axis;
    }
    unsigned split = rank;
    while (split > nearest + 1 && pitch[split - 1] < run)
        split--;
    for (unsigned axis = 0; axis < split; axis++) {
        unsigned at = axis;
        for (; at && ferry_abs(strided->stride[order[at - 1]]) < ferry_abs(strided->stride[axis]);
             at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    for (unsigned side = 0; side < 2; side++) {
        const ferry_view *whole = side ? strided : packed;
        ferry_view_start(&blocks[side], whole->store, whole->offset, item);
        for (unsigned place = 0; place < rank; place++) {
            const bool along = place < rank - split;
            const unsigned axis = along ? split + place : order[place - (rank - split)];
            ferry_view_add(&blocks[side], along ? FERRY_LENGTH : FERRY_INNER, strided->extent[axis],
                           side ? strided->stride[axis] : (int64_t)pitch[axis]);
        }
        ferry_view_seal(&blocks[side]);
    }
}

/* The bytes of a block that lie together in the packed store and in the strided one, and the most
 * that it holds, or 0. */
typedef struct block_shape {
    uint64_t packed_run, strided_run, most;
} block_shape;

static block_shape shape_blocks(const ferry_store *packed, const ferry_store *strided, bool packs)
{
    if (packed->memory && strided->memory)
        return (block_shape){ FERRY_KIB, MEMORY_RUN, FERRY_MIB };
    if (packed->memory)
        return (block_shape){ MEMORY_RUN, TURNED_FILE_RUN, TURNED_BLOCK };
    if (strided->memory)
        return (block_shape){ TURNED_FILE_RUN, MEMORY_RUN, TURNED_BLOCK };
    return (block_shape){ run_wanted(packed, packs), run_wanted(strided, !packs), 0 };
}

ferry_status ferry_turn(const ferry_request *request, const ferry_view *to, const ferry_view *from,
                        ferry_error *error)
{
    const bool packs = to->dense;
    const ferry_view *packed = packs ? to : from, *strided = packs ? from : to;
    const block_shape shape = shape_blocks(packed->store, strided->store, packs);
    ferry_view blocks[2];
    view_blocks(blocks, packed, strided, shape.packed_run);
    const uint64_t tile = ferry_pow2_ceil(ferry_ceil_div(shape.packed_run, blocks->item));
    ferry_task task = {
        .operand = { &blocks[packs], &blocks[!packs] },
        .inputs = 1,
        .operands = 2,
        .tile = tile,
        .least_elements = tile * ferry_ceil_div(shape.strided_run, blocks->item),
        .most_on_host = shape.most,
        .packed = true,
        .stays = true,
    };
    const ferry_request own = ferry_request_on(request, NULL);
    return ferry_engine_run(&own, &task, error);
}
