/* Reading a report. */
#include <stdlib.h>

#include "api/internal.h"

ferry_status ferry_report_create(ferry_report **report, ferry_error *error)
{
    FERRY_REQUIRE(report, error);
    ferry_report *made = calloc(1, sizeof *made);
    if (!made)
        return ferry_fail_memory(error);
    *report = made;
    return FERRY_OK;
}

void ferry_report_free(ferry_report *report)
{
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
