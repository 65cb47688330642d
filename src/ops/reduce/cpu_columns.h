/* The part of cpu_tmpl.c that reduces one tile of many interleaved sequences. Here the vectors run
 * across the sequences, and the lanes of the tile are taken one after another. */

typedef struct columns {
    const elem *data;
    size_t pitch, rows, width;
    bool skip;
} columns;

#define LANE_LEVELS 5

FERRY_FN void prefetch(const elem *data, size_t count, size_t ahead)
{
    for (size_t at = 0; at < count * sizeof(elem); at += 64)
        __builtin_prefetch((const void *)((uintptr_t)data + ahead + at), 0, 2);
}

/* Adds lane number `lane` to a binary counter. After a power of two of lanes, `sums` is their
 * total. */
FERRY_FN void count_lane(double *restrict sums, double (*restrict waiting)[FERRY_COLUMNS],
                         size_t lane, size_t width)
{
    size_t level = 0;
    for (; lane >> level & 1; level++)
        for (size_t j = 0; j < width; j++)
            sums[j] = waiting[level][j] + sums[j];
    if (level < LANE_LEVELS)
        memcpy(waiting[level], sums, width * sizeof *sums);
}

/* Sums x - anchor into `sums` and its square into `squares`; or just x, if those two are NULL. */
FERRY_FN void column_sums(const columns *c, const double *restrict anchors, double *restrict sums,
                          double *restrict squares)
{
    double waiting[2][LANE_LEVELS][FERRY_COLUMNS];
    real room[FERRY_COLUMNS];
    const size_t width = c->width;
    const bool skip = c->skip;
    size_t lanes = 1;
    while (lanes < c->rows && lanes < LANES)
        lanes *= 2;
    for (size_t lane = 0; lane < lanes; lane++) {
        memset(sums, 0, width * sizeof *sums);
        if (squares)
            memset(squares, 0, width * sizeof *squares);
        for (size_t row = lane; row < c->rows; row += LANES) {
            const elem *restrict data = c->data + row * c->pitch;
            prefetch(data, width, 2 * c->pitch * sizeof(elem));
            const real *restrict values = widen(data, width, room);
            for (size_t j = 0; j < width; j++) {
                double x = squares ? values[j] - anchors[j] : values[j];
                if (ELEM_REAL && skip)
                    x = ferry_f64_from_bits(ferry_f64_to_bits(x) &
                                            (elem_is_nan(data[j]) ? 0 : ~(u64)0));
                sums[j] += x;
                if (squares)
                    squares[j] += x * x;
            }
        }
        count_lane(sums, waiting[0], lane, width);
        if (squares)
            count_lane(squares, waiting[1], lane, width);
    }
}

static void column_totals(const columns *c, ferry_record *records)
{
#if ELEM_REAL
    double sums[FERRY_COLUMNS];
    column_sums(c, NULL, sums, NULL);
    for (size_t j = 0; j < c->width; j++)
        records[j].sum = ferry_f64_to_bits(sums[j]);
#else
    tile_sum low[FERRY_COLUMNS] = { 0 }, high[FERRY_COLUMNS] = { 0 };
    for (size_t row = 0; row < c->rows; row++) {
        const elem *data = c->data + row * c->pitch;
        prefetch(data, c->width, 8 * c->pitch * sizeof(elem));
        for (size_t j = 0; j < c->width; j++) {
            low[j] = (tile_sum)(low[j] + (tile_sum)elem_low(data[j]));
            high[j] = (tile_sum)(high[j] + (tile_sum)elem_high(data[j]));
        }
    }
    for (size_t j = 0; j < c->width; j++)
        record_add_integer(&records[j], high[j], low[j]);
#endif
}

static void column_moments(const columns *c, ferry_record *records)
{
    double anchors[FERRY_COLUMNS], sums[FERRY_COLUMNS], squares[FERRY_COLUMNS];
    for (size_t j = 0; j < c->width; j++) {
        size_t row = 0;
        while (c->skip && row < c->rows && elem_is_nan(c->data[row * c->pitch + j]))
            row++;
        anchors[j] = row < c->rows ? elem_real(c->data[row * c->pitch + j]) : 0;
    }
    column_sums(c, anchors, sums, squares);
    for (size_t j = 0; j < c->width; j++)
        records[j].moments = moments_of_tile(anchors[j], sums[j], squares[j], records[j].count);
}

static void column_counts(const columns *c, ferry_record *records)
{
    u16 nans[FERRY_COLUMNS] = { 0 }, zeros[FERRY_COLUMNS] = { 0 };
    for (size_t row = 0; row < c->rows; row++) {
        const elem *data = c->data + row * c->pitch;
        for (size_t j = 0; j < c->width; j++) {
            nans[j] = (u16)(nans[j] + elem_is_nan(data[j]));
            zeros[j] = (u16)(zeros[j] + elem_is_zero(data[j]));
        }
    }
    for (size_t j = 0; j < c->width; j++) {
        records[j].count -= c->skip ? nans[j] : 0;
        records[j].nonzero = records[j].count - zeros[j];
    }
}

static void column_extremes(const columns *c, ferry_record *records)
{
    elem_key min[FERRY_COLUMNS], max[FERRY_COLUMNS];
    const size_t width = c->width;
    const bool skip = c->skip;
    for (size_t j = 0; j < width; j++) {
        min[j] = ELEM_KEY_MAX;
        max[j] = ELEM_KEY_MIN;
    }
    for (size_t row = 0; row < c->rows; row++) {
        const elem *data = c->data + row * c->pitch;
        prefetch(data, width, 8 * c->pitch * sizeof(elem));
        for (size_t j = 0; j < width; j++) {
            const elem_key low = elem_min_key(data[j], skip), high = elem_max_key(data[j], skip);
            min[j] = low < min[j] ? low : min[j];
            max[j] = high > max[j] ? high : max[j];
        }
    }
    for (size_t j = 0; j < width; j++) {
        records[j].min = min[j];
        records[j].max = max[j];
    }
}

FERRY_FN elem_key narrow_rank(elem_key key)
{
    return (elem_key)(ELEM_REAL && key == -1 ? 0 : key);
}

FERRY_FN void column_positions(const columns *c, bool is_min, const ferry_numbering *numbering,
                               u64 first, ferry_record *records)
{
    elem_key ranks[FERRY_COLUMNS];
    i64 found[FERRY_COLUMNS];
    const size_t width = c->width;
    const bool skip = c->skip;
    for (size_t j = 0; j < width; j++) {
        ranks[j] = narrow_rank((elem_key)(is_min ? records[j].min : records[j].max));
        found[j] = INT64_MAX;
    }
    for (size_t row = 0; row < c->rows; row++) {
        const elem *data = c->data + row * c->pitch;
        const i64 position = (i64)ferry_position(numbering, first + row);
        for (size_t j = 0; j < width; j++) {
            const elem_key key = is_min ? elem_min_key(data[j], skip) : elem_max_key(data[j], skip);
            const i64 offer = narrow_rank(key) == ranks[j] ? position : INT64_MAX;
            found[j] = offer < found[j] ? offer : found[j];
        }
    }
    for (size_t j = 0; j < width; j++)
        *(is_min ? &records[j].argmin : &records[j].argmax) =
            records[j].count ? (u64)found[j] : NO_POSITION;
}

static void reduce_columns(u32 needs, const ferry_numbering *numbering, const void *data,
                           size_t pitch, size_t rows, size_t width, u64 first, u64 *packed)
{
    const columns c = { data, pitch, rows, width, ELEM_REAL && needs & NEED_SKIP_NAN };
    ferry_record records[FERRY_COLUMNS];
    for (size_t j = 0; j < width; j++) {
        records[j] = record_empty();
        records[j].count = rows;
    }
    if (needs & NEED_SUM)
        column_totals(&c, records);
    if (needs & (NEED_MIN | NEED_MAX))
        column_extremes(&c, records);
    if (needs & (NEED_SKIP_NAN | NEED_NONZERO))
        column_counts(&c, records);
    if (needs & NEED_MOMENTS)
        column_moments(&c, records);
    if (needs & NEED_ARGMIN)
        column_positions(&c, true, numbering, first, records);
    if (needs & NEED_ARGMAX)
        column_positions(&c, false, numbering, first, records);
    for (size_t j = 0; j < width; j++)
        packed += record_pack(needs, packed, &records[j]);
}
