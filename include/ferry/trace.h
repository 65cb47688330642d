/* A timeline of jobs: what each thread did, and when each transfer and kernel ran by the device's
 * own clock. Tracing slows a job by a few microseconds a step. */
#ifndef FERRY_TRACE_H
#define FERRY_TRACE_H

#include "ferry/job.h"

FERRY_BEGIN_DECLS

/* Pass it in ferry_options.trace. Any number of jobs may write to one trace at once. It keeps the
 * first million steps, and notes how many it dropped. */
FERRY_API ferry_status ferry_trace_create(ferry_trace **trace, ferry_error *error);

/* Writes the jobs that have ended, as Chrome trace JSON, which Perfetto opens. The file appears
 * whole or not at all. */
FERRY_API ferry_status ferry_trace_write(ferry_trace *trace, const char *path, ferry_error *error);

/* Wait for its jobs first. NULL is ignored. */
FERRY_API void ferry_trace_free(ferry_trace *trace);

FERRY_END_DECLS

#endif
