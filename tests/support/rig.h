/* Runs a group of tests once for each device in $FERRY_TEST_DEVICES: a comma list of device names,
 * where "gpu@cuda" and "gpu@opencl" stand for every GPU of that back end. The default is every
 * device found. */
#ifndef FERRY_TESTS_RIG_H
#define FERRY_TESTS_RIG_H

#include "support/check.h"

/* How much a device can be asked to do in a few seconds. */
typedef enum effort {
    EFFORT_SIMULATOR, /* many milliseconds for each launch: Oclgrind and llvmpipe */
    EFFORT_EMULATOR,  /* a processor behind OpenCL: a second or more for each kernel variant */
    EFFORT_GPU,       /* a fraction of that */
    EFFORT_CPU        /* kernels are compiled already */
} effort;

typedef struct test_rig {
    ferry_context *context;
    ferry_context *baseline; /* on the narrowest vector set */
    ferry_device *device;
    ferry_device_info info;
    effort effort;
    bool is_cpu; /* "cpu" itself */
} test_rig;

extern test_rig rig;

/* Each of these returns an exit status, EXIT_SKIPPED if nothing could run. */
#define RUN_ON_DEVICES(tests) rig_run(tests, COUNT(tests), NULL)
#define RUN_ON_CPU(tests) rig_run(tests, COUNT(tests), "cpu")
int rig_run(const struct CMUnitTest *tests, size_t count, const char *devices);

/* Creates the contexts, which loads no driver; rig_run does it if nobody has. False, with the
 * reason printed, if this CPU lacks $FERRY_ISA. */
bool rig_open(void);

ferry_device *rig_cpu(void);
/* Another device of the same kind that can do all that rig.device can, or else "cpu". */
ferry_device *rig_peer(void);

/* `stats` without those that need doubles, if the device has none. */
uint32_t rig_possible(ferry_dtype dtype, uint32_t stats);

/* The elements in a job of many chunks that this device finishes quickly. */
uint64_t rig_bulk(void);

/* What a report says of the whole job, and of one device: zeros if that one did no work. */
ferry_report *report_new(void);
ferry_report_info report_info(const ferry_report *report);
ferry_report_device report_device(const ferry_report *report, const char *id);

#endif
