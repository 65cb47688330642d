#include "support/table.h"

#include "support/fail.h"

#include <stdio.h>

static unsigned judged, missed;

void bench_table_head(void)
{
    printf("%-30s %7s %8s %6s %s\n", "GB/s", "ferry", "baseline", "ratio", "target");
}

void bench_table_row(const char *work, size_t bytes, double ferry_seconds, double baseline_seconds,
                     double target)
{
    double gigabytes = (double)bytes / 1e9;
    double ratio = baseline_seconds / ferry_seconds;
    printf("%-30s %7.1f %8.1f %6.3f", work, gigabytes / ferry_seconds, gigabytes / baseline_seconds,
           ratio);
    if (target != BENCH_NO_TARGET)
        printf(" %.2f %s", target, bench_table_judge(ratio, target));
    putchar('\n');
    fflush(stdout);
}

const char *bench_table_judge(double ratio, double target)
{
    judged++;
    if (ratio >= target)
        return "met";
    missed++;
    return "MISSED";
}

int bench_table_status(void)
{
    if (!judged)
        return BENCH_SKIPPED;
    return missed ? BENCH_MISSED : BENCH_MET;
}
