#include "io/granules/granules.h"

#include <stdlib.h>

#include "base/arith.h"
#include "io/granules/cache.h"

typedef struct granular {
    ferry_store store;
    ferry_cache cache;
    size_t rank;              /* as users see it */
    int axis[FERRY_MAX_RANK]; /* as in ferry_selection */
    ferry_storage storage;
    uint64_t chunks[FERRY_MAX_RANK], shards[FERRY_MAX_RANK];
    const char *axis_names[FERRY_MAX_RANK];
} granular;

static ferry_cache *cache_of(ferry_store *store)
{
    return &((granular *)store)->cache;
}

static ferry_status move_grid(ferry_store *store, uint64_t offset, const ferry_grid *grid,
                              char *memory, bool write, ferry_error *error)
{
    ferry_cache *cache = cache_of(store);
    return ferry_cells_cut(&cache->cells, offset, grid, memory,
                           write ? ferry_cache_write : ferry_cache_read, cache, error);
}

static ferry_status read_bytes(ferry_store *store, uint64_t offset, void *to, size_t bytes,
                               ferry_error *error)
{
    return move_grid(store, offset, &(ferry_grid){ .item = bytes }, to, false, error);
}

static ferry_status write_bytes(ferry_store *store, uint64_t offset, const void *from, size_t bytes,
                                ferry_error *error)
{
    return move_grid(store, offset, &(ferry_grid){ .item = bytes }, (char *)from, true, error);
}

static uint64_t reserve(ferry_store *store, const ferry_allowance *allowance)
{
    return ferry_cache_reserve(cache_of(store), allowance);
}

static uint64_t release(ferry_store *store)
{
    return ferry_cache_release(cache_of(store));
}

static const char *blemish(ferry_store *store)
{
    ferry_granules *granules = cache_of(store)->granules;
    return granules->ops->blemish ? granules->ops->blemish(granules) : NULL;
}

static ferry_status publish(ferry_store *store, ferry_error *error)
{
    ferry_granules *granules = cache_of(store)->granules;
    FERRY_TRY(ferry_cache_flush(cache_of(store), error));
    return granules->ops->publish ? granules->ops->publish(granules, error) : FERRY_OK;
}

static void let_go(ferry_granules *granules)
{
    if (!--granules->stores)
        granules->ops->destroy(granules);
}

static void destroy(ferry_store *store)
{
    ferry_granules *granules = cache_of(store)->granules;
    ferry_cache_fini(cache_of(store));
    let_go(granules);
    free(store);
}

static const ferry_store_ops reading = { .read = read_bytes,
                                         .move_grid = move_grid,
                                         .reserve = reserve,
                                         .release = release,
                                         .blemish = blemish,
                                         .destroy = destroy };
static const ferry_store_ops writing = { .write = write_bytes,
                                         .move_grid = move_grid,
                                         .reserve = reserve,
                                         .release = release,
                                         .publish = publish,
                                         .destroy = destroy };

static void describe_storage(granular *g, const ferry_storage *whole)
{
    for (size_t i = 0; i < g->rank; i++) {
        const int axis = g->axis[i];
        g->chunks[i] = whole->chunks && axis >= 0 ? whole->chunks[axis] : 1;
        g->shards[i] = whole->shards && axis >= 0 ? whole->shards[axis] : 1;
        g->axis_names[i] = whole->axis_names && axis >= 0 ? whole->axis_names[axis] : "";
    }
    g->storage = (ferry_storage){
        whole->chunks ? g->chunks : NULL, whole->codec, whole->axis_names ? g->axis_names : NULL,
        whole->shards ? g->shards : NULL, whole->zarr,  whole->hdf5
    };
}

/* Takes over one of the granules' references, even if it fails. */
static ferry_status make(ferry_granules *granules, const ferry_selection *selection,
                         ferry_store **store, ferry_error *error)
{
    granular *g = malloc(sizeof *g);
    if (!g) {
        let_go(granules);
        return ferry_fail_memory(error);
    }
    ferry_cache_init(&g->cache, granules, selection->pick);
    g->rank = selection->layout.rank;
    for (size_t i = 0; i < g->rank; i++)
        g->axis[i] = selection->axis[i];
    describe_storage(g, &granules->storage);
    const bool reads = granules->ops->read != NULL;
    const bool partial = g->cache.cells.bytes < ferry_layout_bytes(&granules->layout);
    g->store = (ferry_store){ .ops = reads ? &reading : &writing,
                              .name = granules->name,
                              .bytes = g->cache.cells.bytes,
                              .medium = granules->medium,
                              .file = granules->file,
                              .portion = partial ? "a slice" : granules->portion,
                              .storage = &g->storage,
                              .readable = reads,
                              .writable = !reads,
                              .written_once = !reads };
    *store = &g->store;
    return FERRY_OK;
}

ferry_status ferry_granules_open(ferry_granules *granules, ferry_store **store, ferry_error *error)
{
    ferry_selection all = { .layout = granules->layout };
    ferry_layout granule = granules->layout;
    ferry_uwide bytes = ferry_dtype_size(granule.dtype);
    for (size_t a = 0; a < granule.rank; a++) {
        all.pick[a] = (ferry_pick){ 0, granule.shape[a], 1 };
        all.axis[a] = (int)a;
        granule.shape[a] = granules->extent[a];
        bytes *= bytes <= FERRY_MOST_GRANULE_BYTES ? granule.shape[a] : 1;
    }
    granules->stores = 1;
    if (bytes && bytes <= FERRY_MOST_GRANULE_BYTES)
        return make(granules, &all, store, error);
    ferry_error_set(
        error, FERRY_E_FORMAT,
        "%s has chunks of the shape %s, but a chunk must hold between one element and %s",
        granules->name, ferry_shape_phrase(&granule).text,
        ferry_size(FERRY_MOST_GRANULE_BYTES).text);
    let_go(granules);
    return FERRY_E_FORMAT;
}

bool ferry_store_has_granules(const ferry_store *store)
{
    return store->ops == &reading;
}

/* The places along an axis of the selection that one granule holds, at most. */
static uint64_t places_in_granule(const struct ferry_cell_axis *axis)
{
    return ferry_min(ferry_ceil_div(axis->extent, ferry_abs(axis->pick.step)), axis->pick.count);
}

ferry_granule_span ferry_granules_span(ferry_store *store, uint64_t width)
{
    if (store->ops->reserve != reserve)
        return (ferry_granule_span){ 0 };
    const ferry_cells *cells = &cache_of(store)->cells;
    ferry_granule_span span = { 1, 1, cells->axis[cells->rank - 1].extent };
    for (unsigned a = 0; a + 1 < cells->rank; a++) {
        const struct ferry_cell_axis *axis = &cells->axis[a];
        const uint64_t step = axis->stride / span.item, reach = places_in_granule(axis);
        if (step >= width)
            span.rows *= reach;
        else
            span.columns = ferry_max(span.columns, reach > 1 ? reach * step : 1);
    }
    return span;
}

uint64_t ferry_granules_reach(ferry_store *store, uint64_t portion, uint64_t most)
{
    if (store->ops->reserve != reserve || !store->bytes)
        return 0;
    const ferry_cells *cells = &cache_of(store)->cells;
    uint64_t reach = 0, had = 1;
    for (unsigned a = cells->rank; a--;) {
        const struct ferry_cell_axis *axis = &cells->axis[a];
        const uint64_t wanted = ferry_min(ferry_ceil_div(portion, had), most / axis->stride),
                       places = ferry_min(places_in_granule(axis), wanted);
        if (places > 1) {
            reach = places * axis->stride;
            had *= places;
        }
    }
    return reach;
}

ferry_status ferry_granules_select(ferry_store *whole, const ferry_selection *selection,
                                   ferry_store **store, ferry_error *error)
{
    const granular *g = (granular *)whole;
    const ferry_cells *cells = &g->cache.cells;
    ferry_selection both = { .layout = selection->layout };
    for (unsigned a = 0; a + 1 < cells->rank; a++)
        both.pick[a] = cells->axis[a].pick;
    bool empty = false;
    for (size_t i = 0; i < g->rank; i++) {
        const ferry_pick inner = selection->pick[i];
        empty = empty || !inner.count;
        if (g->axis[i] < 0)
            continue;
        ferry_pick *pick = &both.pick[g->axis[i]];
        *pick = (ferry_pick){ pick->first + inner.first * (uint64_t)pick->step, inner.count,
                              inner.count > 1 ? pick->step * inner.step : 1 };
    }
    for (size_t i = 0; i < both.layout.rank; i++)
        both.axis[i] = selection->axis[i] < 0 ? -1 : g->axis[selection->axis[i]];
    g->cache.granules->stores++;
    FERRY_TRY(make(g->cache.granules, &both, store, error));
    if (!(*store)->portion)
        (*store)->portion = whole->portion;
    if (empty) /* perhaps along an axis that the array itself lacks */
        (*store)->bytes = 0;
    return FERRY_OK;
}
