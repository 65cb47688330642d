/* Reading a report. */
#include <stdlib.h>

#include "api/internal.h"

ferry_status ferry_report_create(ferry_report **report, ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    /* To zero all of it would take longer than a tiny job does. */
    ferry_report *made = malloc(sizeof *made);
    if (!made)
        return ferry_fail_memory(error);
    made->explanation = NULL;
    ferry_report_clear(made);
    *report = made;
    return FERRY_OK;
}

void ferry_report_free(ferry_report *report)
{
    ferry_report_clear(report);
    free(report);
}

ferry_status ferry_report_get_info(const ferry_report *report, ferry_report_info *info,
                                   ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    FERRY_TRY(ferry_struct_check_out(info, "ferry_report_info", error));
    ferry_struct_out(info, &report->info, sizeof report->info);
    return FERRY_OK;
}

ferry_status ferry_report_get_device(const ferry_report *report, size_t index,
                                     ferry_report_device *device, ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    FERRY_TRY(ferry_struct_check_out(device, "ferry_report_device", error));
    if (index >= report->info.device_count)
        return ferry_fail(error, FERRY_E_RANGE, "the report has %zu devices, so none is number %zu",
                          report->info.device_count, index);
    ferry_struct_out(device, &report->devices[index], sizeof report->devices[index]);
    return FERRY_OK;
}

const char *ferry_report_warning(const ferry_report *report, size_t index)
{
    return report && index < report->info.warning_count ? report->warnings[index] : NULL;
}

static ferry_status explain(ferry_report *report, ferry_error *error)
{
    if (!report->brief.planner)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "the report has no plan, since its job left nothing to choose");
    if (!report->explanation)
        report->explanation = ferry_planner_explain(&report->brief);
    return report->explanation ? FERRY_OK : ferry_fail_memory(error);
}

ferry_status ferry_report_get_plan(ferry_report *report, ferry_plan_info *info, ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    FERRY_TRY(ferry_struct_check_out(info, "ferry_plan_info", error));
    FERRY_TRY(explain(report, error));
    ferry_struct_out(info, &report->explanation->info, sizeof report->explanation->info);
    return FERRY_OK;
}

ferry_status ferry_report_get_candidate(ferry_report *report, size_t index,
                                        ferry_candidate *candidate, ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    FERRY_TRY(ferry_struct_check_out(candidate, "ferry_candidate", error));
    FERRY_TRY(explain(report, error));
    const ferry_explanation *plan = report->explanation;
    if (index >= plan->info.candidate_count)
        return ferry_fail(error, FERRY_E_RANGE,
                          "the plan has %zu candidates, so none is number %zu",
                          plan->info.candidate_count, index);
    ferry_struct_out(candidate, &plan->candidates[index].shown, sizeof(ferry_candidate));
    return FERRY_OK;
}
