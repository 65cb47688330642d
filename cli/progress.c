#include "progress.h"

#include "process.h"
#include "units.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_DRAW_SECONDS 0.5
#define REDRAW_SECONDS 0.1

enum {
    WIDEST_LINE = 100,
    FIGURES_WIDTH = 56, /* kept for the text, so that the bar holds still as the figures change */
    NARROWEST_BAR = 8
};

typedef struct line {
    char text[WIDEST_LINE + 1];
    int length, width;
    bool full;
} line;

/* The last column stays free, since writing there makes some terminals wrap. */
static int usable_width(void)
{
    struct winsize size;
    const int columns = !ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
    return columns > WIDEST_LINE ? WIDEST_LINE : columns - 1;
}

static bool in_background(void)
{
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* Parts come in order of importance; the first that does not fit ends the line. */
static void add(line *l, const char *before, const char *text, const char *after)
{
    const size_t room = (size_t)(l->width - l->length);
    l->full = l->full || strlen(before) + strlen(text) + strlen(after) > room;
    if (!l->full)
        l->length += snprintf(l->text + l->length, room + 1, "%s%s%s", before, text, after);
}

static void add_share(line *l, double share)
{
    char text[WIDEST_LINE + 1] = "";
    snprintf(text, sizeof text, "%3d%%", (int)(100 * share));
    add(l, "", text, "");
    const int cells = l->width - FIGURES_WIDTH;
    if (cells < NARROWEST_BAR)
        return;
    for (int i = 0; i < cells; i++)
        text[i] = i + 1 <= share * cells ? '#' : '-';
    text[cells] = '\0';
    add(l, " [", text, "]");
}

static void compose(line *l, uint64_t done, uint64_t total, double seconds)
{
    if (total == FERRY_UNKNOWN || !total) {
        add(l, "", cli_size_text(done).text, "");
        add(l, "  ", cli_rate_text(done, seconds).text, "");
        add(l, "  ", cli_clock_text(seconds).text, " elapsed");
        return;
    }
    const double share = done < total ? (double)done / (double)total : 1;
    add_share(l, share);
    add(l, " ", cli_size_text(done).text, "");
    add(l, " / ", cli_size_text(total).text, "");
    add(l, "  ", cli_rate_text(done, seconds).text, "");
    if (done)
        add(l, "  ", cli_clock_text(seconds * (1 - share) / share).text, " left");
}

/* Spaces wipe out the rest of the last line: they need no knowledge of the terminal. */
static void draw(cli_progress *progress, const line *l, const char *end)
{
    const int stale = progress->drawn < l->width ? progress->drawn : l->width;
    fprintf(stderr, "\r%-*s%s", stale, l->text, end);
    fflush(stderr);
    progress->drawn = l->length;
}

void cli_progress_start(cli_progress *progress, bool wanted, uint64_t total)
{
    const double time = cli_now();
    *progress = (cli_progress){
        .enabled = wanted && isatty(STDERR_FILENO),
        .total = total,
        .started = time,
        .next_draw = time + FIRST_DRAW_SECONDS,
    };
}

void cli_progress_update(cli_progress *progress, uint64_t done, uint64_t total)
{
    const double time = cli_now();
    if (!progress->enabled || time < progress->next_draw || in_background())
        return;
    progress->next_draw = time + REDRAW_SECONDS;
    /* A pipe's length is known only from its header, and then only this job's is. */
    if (progress->total != FERRY_UNKNOWN)
        total = progress->total;
    else if (total != FERRY_UNKNOWN)
        total += progress->finished;
    line l = { .width = usable_width() };
    compose(&l, progress->finished + done, total, time - progress->started);
    draw(progress, &l, "");
}

void cli_progress_job_ended(cli_progress *progress, uint64_t bytes)
{
    progress->finished += bytes;
    if (progress->total != FERRY_UNKNOWN && progress->finished < progress->total)
        cli_progress_update(progress, 0, 0); /* short jobs never call back */
}

void cli_progress_erase(cli_progress *progress)
{
    if (!progress->drawn)
        return;
    progress->drawn += 2; /* the terminal may have echoed ^C */
    draw(progress, &(line){ .width = usable_width() }, "\r");
}
