#include "bench/results.h"

#include "process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool cli_same_text(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

static bool belongs(const ferry_bench_row *row, const char *name, const char *device,
                    const char *peer)
{
    return cli_same_text(row->name, name) && cli_same_text(row->device, device) &&
           cli_same_text(row->peer, peer);
}

static void find_series(cli_results *r)
{
    cli_series *series = NULL;
    for (const ferry_bench_row *row = r->rows; row < r->rows + r->row_count; row++) {
        if (!series || !belongs(series->rows, row->name, row->device, row->peer)) {
            series = &r->series[r->series_count++];
            series->rows = row;
            for (const ferry_bench_fit *fit = r->fits; fit < r->fits + r->fit_count; fit++)
                if (belongs(row, fit->name, fit->device, fit->peer))
                    series->fit = fit;
        }
        series->count++;
        series->measured += row->status == FERRY_BENCH_MEASURED;
    }
}

static void widen_scales(cli_section *section, const cli_series *series)
{
    for (const ferry_bench_row *row = series->rows; row < series->rows + series->measured; row++) {
        double *scale = row->link ? &section->scale : &section->local_scale;
        *scale = fmax(*scale, fmax(row->gbps, row->ceiling));
        if (row->link && section->id && !section->linked)
            section->linked = row;
    }
}

static const char *name_of(ferry_context *context, const char *id)
{
    ferry_device *device = NULL;
    ferry_device_info info = { .struct_size = sizeof info };
    if (id && !ferry_device_find(context, id, &device, NULL))
        ferry_device_get_info(device, &info, NULL);
    return info.name ? info.name : "";
}

static void find_sections(cli_results *r, ferry_context *context)
{
    cli_section *section = NULL;
    for (const cli_series *series = r->series; series->rows; series++) {
        const ferry_bench_row *row = series->rows;
        const char *id = row->peer || !strcmp(row->device, "all") ? NULL : row->device;
        if (!section || !cli_same_text(section->id, id)) {
            section = &r->sections[r->section_count++];
            *section = (cli_section){ .series = series, .id = id, .name = name_of(context, id) };
        }
        section->count++;
        widen_scales(section, series);
    }
}

ferry_status cli_results_measure(cli_results *r, ferry_context *context,
                                 const ferry_bench_options *options, ferry_error *error)
{
    const double start = cli_now();
    ferry_status status = ferry_bench_run(context, options, &r->bench, error);
    if (status)
        return status;
    r->seconds = cli_now() - start;
    r->row_count = ferry_bench_row_count(r->bench);
    r->fit_count = ferry_bench_fit_count(r->bench);
    /* One spare of each, so that none is empty, and the series end with zeros. */
    r->rows = calloc(r->row_count + 1, sizeof *r->rows);
    r->fits = calloc(r->fit_count + 1, sizeof *r->fits);
    r->series = calloc(r->row_count + 1, sizeof *r->series);
    r->sections = calloc(r->row_count + 1, sizeof *r->sections);
    if (!r->rows || !r->fits || !r->series || !r->sections)
        return CLI_NO_MEMORY(error);
    for (size_t i = 0; i < r->row_count && !status; i++) {
        r->rows[i].struct_size = sizeof *r->rows;
        status = ferry_bench_get_row(r->bench, i, &r->rows[i], error);
    }
    for (size_t i = 0; i < r->fit_count && !status; i++) {
        r->fits[i].struct_size = sizeof *r->fits;
        status = ferry_bench_get_fit(r->bench, i, &r->fits[i], error);
    }
    if (!status) {
        find_series(r);
        find_sections(r, context);
    }
    return status;
}

void cli_results_free(cli_results *results)
{
    free(results->rows);
    free(results->fits);
    free(results->series);
    free(results->sections);
    ferry_bench_free(results->bench);
}

const char *cli_results_device_name(const cli_results *results, const char *id)
{
    for (size_t i = 0; i < results->section_count; i++)
        if (cli_same_text(results->sections[i].id, id))
            return results->sections[i].name;
    return NULL;
}

size_t cli_matrix_devices(const cli_results *results, const char *name,
                          const char *ids[CLI_MATRIX_DEVICES])
{
    size_t count = 0;
    for (size_t i = 0; i < results->series_count && count < CLI_MATRIX_DEVICES; i++) {
        const ferry_bench_row *row = results->series[i].rows;
        if (row->peer && !strcmp(row->name, name) &&
            (!count || strcmp(ids[count - 1], row->device) != 0))
            ids[count++] = row->device;
    }
    return count;
}

const ferry_bench_row *cli_matrix_cell(const cli_results *results, const char *name,
                                       const char *from, const char *to)
{
    for (const cli_series *s = results->series; s < results->series + results->series_count; s++) {
        const ferry_bench_row *last = &s->rows[s->count - 1];
        if (belongs(last, name, from, to))
            return last->status == FERRY_BENCH_SKIPPED && s->measured ? last - 1 : last;
    }
    return NULL;
}

cli_quantity cli_matrix_text(const ferry_bench_row *cell)
{
    if (cell && cell->status == FERRY_BENCH_MEASURED)
        return cli_gbps_text(cell->gbps);
    cli_quantity word;
    snprintf(word.text, sizeof word.text, "%s", cell ? cli_row_status(cell) : "-");
    return word;
}

cli_link_text cli_section_link(const cli_section *section)
{
    const ferry_bench_row *row = section->linked;
    ferry_link link = { .struct_size = sizeof link };
    cli_link_text phrase;
    if (ferry_link_parse(row->link, &link, NULL) || link.ceiling == 0)
        snprintf(phrase.text, sizeof phrase.text, "%s, so there is no ceiling to judge by",
                 row->link);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s, whose ceiling is %s each way", row->link,
                 cli_gbps_text(link.ceiling).text);
    return phrase;
}

bool cli_row_needs_reason(const ferry_bench_row *row)
{
    return row->reason && (!row->link || row->health == FERRY_HEALTH_LOW ||
                           row->health == FERRY_HEALTH_IMPOSSIBLE);
}

bool cli_series_features(const cli_series *series, size_t index)
{
    const ferry_bench_row *row = &series->rows[index];
    return index + 1 >= series->measured || row->threads || row->health == FERRY_HEALTH_IMPOSSIBLE;
}

double cli_row_share(const cli_section *section, const ferry_bench_row *row)
{
    if (isnan(row->gbps))
        return row->overlap;
    const double scale = row->link ? section->scale : section->local_scale;
    return fmin(row->gbps / (isnan(row->ceiling) ? scale : row->ceiling), 1);
}

const char *cli_row_status(const ferry_bench_row *row)
{
    return row->status == FERRY_BENCH_MEASURED  ? "ok"
           : row->status == FERRY_BENCH_SKIPPED ? "skipped"
                                                : "failed";
}

const char *cli_row_outcome(const ferry_bench_row *row)
{
    return row->status == FERRY_BENCH_MEASURED ? ferry_health_name((ferry_health)row->health)
                                               : cli_row_status(row);
}

cli_quantity cli_bytes_text(uint64_t bytes)
{
    cli_quantity size = cli_size_text(bytes);
    char *zero = strstr(size.text, ".0 ");
    if (zero)
        memmove(zero, zero + 2, strlen(zero + 2) + 1);
    return size;
}

cli_cells cli_row_cells(const ferry_bench_row *row)
{
    const bool rate = !isnan(row->gbps);
    cli_cells cells = {
        .wall = rate ? cli_gbps_text(row->gbps) : cli_seconds_text(row->seconds),
        .device = rate ? cli_gbps_text(row->device_gbps) : cli_seconds_text(row->device_seconds),
    };
    if (row->peer)
        snprintf(cells.label, sizeof cells.label, "%s %s>%s", row->name, row->device, row->peer);
    else if (row->threads)
        snprintf(cells.label, sizeof cells.label, "%s, %u thread%s", row->name, row->threads,
                 row->threads == 1 ? "" : "s");
    else
        snprintf(cells.label, sizeof cells.label, "%s", row->name);
    if (row->bytes)
        cells.size = cli_bytes_text(row->bytes);
    if (!isnan(row->spread))
        snprintf(cells.spread.text, sizeof cells.spread.text, "%.1f%%", 100 * row->spread);
    if (!isnan(row->overlap)) {
        snprintf(cells.wall.text, sizeof cells.wall.text, "%.0f%%", 100 * row->overlap);
        cells.device.text[0] = '\0';
    }
    return cells;
}
