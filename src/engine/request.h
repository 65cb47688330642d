/* Where and how the caller wants a job run, and the report of how it went. */
#ifndef FERRY_ENGINE_REQUEST_H
#define FERRY_ENGINE_REQUEST_H

#include "base/background.h"
#include "base/pool.h"
#include "base/processor.h"
#include "device/device.h"
#include "plan/planner.h"

#define FERRY_MAX_DEVICES FERRY_MOST_PROCESSORS
#define FERRY_MAX_WARNINGS 8
#define FERRY_PROGRESS_SECONDS 0.05

/* What a task that was only planned ends with. Operations pass it up as they would a failure, and
 * the caller sees FERRY_OK. */
#define FERRY_PLANNED ((ferry_status)1)

/* What all jobs of a context share. */
typedef struct ferry_runtime {
    ferry_settings settings;
    ferry_pool pool;
    ferry_idle_thread background;
    ferry_device *cpu;
    ferry_isa isa;
    atomic_uint threads;          /* 0 until first needed */
    atomic_uint_least64_t memory; /* likewise */
    atomic_uint copies;           /* that are running between the host and a device */
    atomic_uint most_copies;      /* that have lately run at once */
    _Atomic double most_copies_seen;
    ferry_planner planner;
} ferry_runtime;

const char *ferry_runtime_folder(const ferry_runtime *runtime); /* for temporary files */
unsigned ferry_runtime_threads(ferry_runtime *runtime);
uint64_t ferry_runtime_memory(ferry_runtime *runtime);

typedef struct ferry_request {
    ferry_runtime *runtime;
    ferry_options options;
    const atomic_bool *cancel; /* may be NULL */
    uint64_t host_taken;       /* of the host budget, by the operation itself */
    uint64_t host_lent;       /* of it, to its stores or to work beside it, which count their own */
    unsigned worker, workers; /* of the threads that run the items of ops/many.h side by side */
    bool automatic;           /* the planner chooses; `devices` is the last resort */
    bool prefaults;           /* other threads are faulting a copy's destination in */
    bool rehearsal;           /* a few chunks are timed, and nothing is written */
    ferry_plan_options plan;  /* if options.plan_only is set */
    bool optional;            /* unfit devices are left out */
    /* Lists the devices to try, in turn, if that leaves none. */
    ferry_device *(*standby)(ferry_context *context, size_t index);
    size_t device_count;
    ferry_device *devices[FERRY_MAX_DEVICES];
} ferry_request;

unsigned ferry_request_threads(const ferry_request *request);
/* Less what is lent. */
uint64_t ferry_request_host_budget(const ferry_request *request);

/* The same request, for a job that has no choice of processor. NULL stands for the CPU. */
ferry_request ferry_request_on(const ferry_request *request, ferry_device *device);

struct ferry_report {
    ferry_report_info info;
    ferry_report_device devices[FERRY_MAX_DEVICES];
    ferry_verdict verdicts[FERRY_MAX_DEVICES];
    char warnings[FERRY_MAX_WARNINGS][512];
    ferry_brief brief;
    double brief_seconds;           /* of a job's several tasks, the longest is the one explained */
    ferry_explanation *explanation; /* made when first asked for */
};

/* These ignore a NULL report, and leave locking to the caller. */
void ferry_report_clear(ferry_report *report);
void ferry_report_add_warning(ferry_report *report, const char *cause, const char *consequence);
/* Returns the device's place in the report, which it keeps if it is added again. */
size_t ferry_report_add_device(ferry_report *report, const ferry_device *device, uint64_t bytes,
                               uint64_t peak_memory, unsigned routes);
/* The same two, for what another report has. */
void ferry_report_merge_warning(ferry_report *report, const char *warning);
size_t ferry_report_merge_device(ferry_report *report, const ferry_report_device *part);

#endif
