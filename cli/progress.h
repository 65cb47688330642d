/* The progress bar on standard error. One bar spans all the jobs of a command. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "ferry/ferry.h"

typedef struct cli_progress {
    bool enabled;
    uint64_t total;    /* input bytes of all the jobs, or FERRY_UNKNOWN */
    uint64_t finished; /* those of the jobs that have ended */
    double started, next_draw;
    int drawn; /* columns now in use */
} cli_progress;

/* The bar stays hidden unless it is wanted and standard error is a terminal. */
void cli_progress_start(cli_progress *progress, bool wanted, uint64_t total);

/* Reports on the current job, whose own `total` may be FERRY_UNKNOWN. */
void cli_progress_update(cli_progress *progress, uint64_t done, uint64_t total);
void cli_progress_job_ended(cli_progress *progress, uint64_t bytes);

void cli_progress_erase(cli_progress *progress);

#endif
