#include "api/clash.h"

#include <string.h>

#include "base/arith.h"
#include "device/resident.h"

#define DIGIT_BITS 8

typedef ferry_hull hull;

ferry_status ferry_clashes_init(ferry_clashes *clashes, ferry_context *context,
                                const ferry_pair *pairs, size_t count, ferry_error *error)
{
    ferry_block *block;
    FERRY_TRY(ferry_block_take(context->runtime.cpu, FERRY_BLOCK_HOST,
                               (count + 1) * (3 * sizeof(hull) + 1), 0, &block, error));
    hull *hulls = (void *)block->host;
    *clashes = (ferry_clashes){ .pairs = pairs,
                                .idle = (bool *)(hulls + 3 * count),
                                .count = count,
                                .written = hulls,
                                .read = hulls + count,
                                .spare = hulls + 2 * count,
                                .block = block };
    return FERRY_OK;
}

void ferry_clashes_fini(ferry_clashes *clashes)
{
    ferry_block_give(clashes->block);
}

static hull hull_of(const ferry_array *array, size_t pair)
{
    const ferry_data *data = &array->data;
    const ferry_store *store = data->store;
    const ferry_location place =
        store->memory || store->device ? ferry_store_location(store) : (ferry_location){ store, 0 };
    hull h = { place.start, (uintptr_t)place.space, place.start + store->bytes, pair };
    if (!data->strides)
        return h;
    h.start += data->offset;
    h.end = h.start + ferry_dtype_size(data->layout.dtype);
    for (size_t axis = 0; axis < data->layout.rank; axis++)
        *(data->strides[axis] < 0 ? &h.start : &h.end) +=
            (data->layout.shape[axis] - 1) * (uint64_t)data->strides[axis];
    return h;
}

static bool same_elements(const ferry_array *a, const ferry_array *b)
{
    const ferry_layout *x = &a->data.layout, *y = &b->data.layout;
    const hull ours = hull_of(a, 0), theirs = hull_of(b, 0);
    if (ours.start != theirs.start || ours.space != theirs.space || x->dtype != y->dtype ||
        (x->flags ^ y->flags) & FERRY_BYTE_SWAPPED || !ferry_layout_same_shape(x, y))
        return false;
    int64_t these[FERRY_MAX_RANK], those[FERRY_MAX_RANK];
    ferry_data_strides(&a->data, these);
    ferry_data_strides(&b->data, those);
    for (size_t axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] > 1 && these[axis] != those[axis])
            return false;
    return true;
}

void ferry_clashes_add(const ferry_clashes *clashes, size_t index)
{
    const ferry_pair *pair = &clashes->pairs[index];
    hull *written = &clashes->written[index], *read = &clashes->read[index];
    clashes->idle[index] = !ferry_layout_count(&pair->to->data.layout);
    if (clashes->idle[index])
        return;
    *written = hull_of(pair->to, index);
    *read = hull_of(ferry_array_origin(pair->from), index);
    clashes->idle[index] = written->start == read->start && same_elements(pair->to, pair->from);
}

static uint64_t word_of(const hull *h, unsigned word)
{
    return word ? h->space : h->start;
}

static bool precedes(const hull *a, const hull *b)
{
    return a->space != b->space ? a->space < b->space : a->start < b->start;
}

/* By radix, since comparing would take as long as copying small arrays. */
const hull *ferry_hulls_sort(hull *hulls, hull *spare, size_t count)
{
    uint64_t varies[2] = { 0 };
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        sorted = sorted && !precedes(&hulls[i], &hulls[i - 1]);
        for (unsigned word = 0; word < 2; word++)
            varies[word] |= word_of(&hulls[i], word) ^ word_of(hulls, word);
    }
    for (unsigned word = 0; word < 2 && !sorted; word++)
        while (varies[word]) {
            const int shift = __builtin_ctzll(varies[word]);
            const uint64_t mask = (1U << DIGIT_BITS) - 1;
            size_t starts[(1U << DIGIT_BITS) + 1] = { 0 };
            for (size_t i = 0; i < count; i++)
                starts[(word_of(&hulls[i], word) >> shift & mask) + 1]++;
            for (size_t digit = 0; digit < mask; digit++)
                starts[digit + 1] += starts[digit];
            for (size_t i = 0; i < count; i++) {
                hull *to = &spare[starts[word_of(&hulls[i], word) >> shift & mask]++];
                /* The hardware cannot follow this many streams. */
                __builtin_prefetch((const void *)((uintptr_t)to + 4 * sizeof *to), 1);
                *to = hulls[i];
            }
            hull *const filled = spare;
            spare = hulls;
            hulls = filled;
            varies[word] &= ~(mask << shift);
        }
    return hulls;
}

static bool meet(const hull *a, const hull *b)
{
    return a->space == b->space && a->start < b->end && b->start < a->end;
}

/* The longest stride of an array, and what the other axes span. */
static uint64_t period_of(const ferry_array *array, const hull *h, uint64_t *width)
{
    const ferry_data *data = &array->data;
    uint64_t period = 0;
    *width = h->end - h->start;
    for (size_t axis = 0; data->strides && axis < data->layout.rank; axis++)
        if (data->layout.shape[axis] > 1 && ferry_abs(data->strides[axis]) > period) {
            period = ferry_abs(data->strides[axis]);
            *width = h->end - h->start - (data->layout.shape[axis] - 1) * period;
        }
    return period;
}

/* How many from the first on lie side by side within one period, as the columns of a matrix do.
 * Their hulls all meet, but no two of them overlap. */
static size_t side_by_side(const ferry_clashes *clashes, const hull *first, const hull *end)
{
    uint64_t width;
    const uint64_t period = period_of(clashes->pairs[first->pair].to, first, &width);
    const hull *h = first + 1;
    for (uint64_t taken = first->start + width;
         h < end && h->space == first->space && h->start >= taken &&
         period_of(clashes->pairs[h->pair].to, h, &width) == period &&
         h->start + width <= first->start + period;
         h++)
        taken = h->start + width;
    return (size_t)(h - first);
}

/* Notes in the `start` of each of `reach` the number of the first that it lies side by side with.
 */
static ferry_status check_written(ferry_clashes *clashes, const hull *sorted, hull *reach,
                                  size_t *refused, ferry_error *error)
{
    const hull *end = sorted + clashes->count, *first = sorted, *clear = sorted;
    for (const hull *a = sorted; a < end; a++) {
        if (clear <= a) {
            first = a;
            clear = a + (a + 1 < end && meet(a, a + 1) ? side_by_side(clashes, a, end) : 1);
        }
        reach[a - sorted].start = (uint64_t)(first - sorted);
        for (const hull *b = clear; b < end && meet(a, b) && !clashes->idle[a->pair]; b++) {
            const ferry_array *ours = clashes->pairs[a->pair].to,
                              *theirs = clashes->pairs[b->pair].to;
            if (same_elements(ours, theirs)) {
                clashes->idle[a->pair] = true; /* the sort is stable, so this is the earlier */
            } else if (ferry_arrays_overlap(ours, theirs)) {
                *refused = ferry_max(a->pair, b->pair);
                return ferry_fail(error, FERRY_E_ARGUMENT,
                                  "the destination overlaps another; give each its own array");
            }
        }
    }
    return FERRY_OK;
}

size_t ferry_hulls_before(const hull *sorted, size_t count, hull limit)
{
    if (!count || !precedes(sorted, &limit))
        return 0;
    if (precedes(&sorted[count - 1], &limit))
        return count;
    size_t last = 0;
    for (size_t step = ferry_pow2_floor(count); step; step /= 2)
        if (last + step < count && precedes(&sorted[last + step], &limit))
            last += step;
    return last + 1;
}

static const hull *first_overlap(const ferry_clashes *clashes, const hull *first, const hull *end,
                                 const hull *read)
{
    for (const hull *h = first; h < end; h++)
        if (meet(h, read) &&
            ferry_arrays_overlap(clashes->pairs[h->pair].to, clashes->pairs[read->pair].from))
            return h;
    return NULL;
}

/* The same for `count` destinations that lie side by side. A source with their period keeps to one
 * band of it, which may wrap round, so only those in that band are tried. */
static const hull *overlap_in_row(const ferry_clashes *clashes, const hull *row, size_t count,
                                  const hull *read)
{
    uint64_t width, ours;
    const ferry_array *source = ferry_array_origin(clashes->pairs[read->pair].from);
    const uint64_t period = count > 1 ? period_of(clashes->pairs[row->pair].to, row, &ours) : 0;
    if (!period || period_of(source, read, &width) != period || width > period)
        return first_overlap(clashes, row, row + count, read);
    const uint64_t band =
        row->start + (read->start % period + period - row->start % period) % period;
    const size_t before = ferry_hulls_before(row, count, (hull){ band, row->space, 0, 0 });
    const size_t end = ferry_hulls_before(row, count, (hull){ band + width, row->space, 0, 0 });
    const uint64_t wrap = band + width - ferry_min(period, band + width);
    const size_t wrapped = ferry_hulls_before(row, count, (hull){ wrap, row->space, 0, 0 });
    const hull *found = first_overlap(clashes, row + before - (before > 0), row + end, read);
    return found ? found : first_overlap(clashes, row, row + wrapped, read);
}

/* The `end` of each of `reach` is the furthest of its hull's and those before it in its space. */
static ferry_status check_read(const ferry_clashes *clashes, const hull *sorted, const hull *reach,
                               const hull *read, size_t *refused, ferry_error *error)
{
    if (clashes->idle[read->pair])
        return FERRY_OK;
    size_t end = ferry_hulls_before(sorted, clashes->count, (hull){ read->end, read->space, 0, 0 });
    while (end && sorted[end - 1].space == read->space && reach[end - 1].end > read->start) {
        const size_t first = reach[end - 1].start;
        const hull *found = overlap_in_row(clashes, sorted + first, end - first, read);
        if (found) {
            *refused = read->pair;
            return ferry_fail(error, FERRY_E_ARGUMENT, "the source overlaps %s destination",
                              found->pair == read->pair ? "its" : "another pair's");
        }
        end = first;
    }
    return FERRY_OK;
}

ferry_status ferry_clashes_find(ferry_clashes *clashes, size_t *refused, ferry_error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < clashes->count; kept += !clashes->idle[i++])
        if (kept < i && !clashes->idle[i]) {
            clashes->written[kept] = clashes->written[i];
            clashes->read[kept] = clashes->read[i];
        }
    clashes->count = kept;
    const hull *sorted = ferry_hulls_sort(clashes->written, clashes->spare, clashes->count);
    hull *reach = sorted == clashes->spare ? clashes->written : clashes->spare;
    FERRY_TRY(check_written(clashes, sorted, reach, refused, error));
    for (size_t i = 0; i < clashes->count; i++)
        reach[i].end = i && sorted[i].space == sorted[i - 1].space
                           ? ferry_max(reach[i - 1].end, sorted[i].end)
                           : sorted[i].end;
    for (size_t i = 0; i < clashes->count; i++)
        FERRY_TRY(check_read(clashes, sorted, reach, &clashes->read[i], refused, error));
    return FERRY_OK;
}
