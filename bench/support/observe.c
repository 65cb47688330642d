#include "support/observe.h"

#include "support/fail.h"

#include <stdio.h>

bench_observed bench_observe(void (*run)(void *state), void *state, ferry_options *options)
{
    ferry_error error;
    ferry_report *report;
    bench_require(ferry_report_create(&report, &error), &error);
    options->report = report;
    run(state);
    options->report = NULL;

    uint64_t routes = 0;
    bool vectorised = false;
    ferry_report_device device = { .struct_size = sizeof device };
    for (size_t i = 0; ferry_report_get_device(report, i, &device, NULL) == FERRY_OK; i++) {
        routes |= device.routes;
        vectorised |= device.vectorised == 1;
    }
    for (size_t i = 0; ferry_report_warning(report, i); i++)
        printf("warning: %s\n", ferry_report_warning(report, i));
    ferry_report_free(report);
    const char *route = ferry_route_name((ferry_route)routes);
    return (bench_observed){ .route = route ? route : "mixed", .vectorised = vectorised };
}
