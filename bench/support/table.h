/* The rows that benchmarks print, and the tally of their targets. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include <stddef.h>

/* For a row that is only shown. */
#define BENCH_NO_TARGET 0.0

/* Names the columns of bench_table_row. */
void bench_table_head(void);

/* Prints both rates, their ratio and how it stands to `target`, the least ratio that will do. */
void bench_table_row(const char *work, size_t bytes, double ferry_seconds, double baseline_seconds,
                     double target);

/* Counts a target of a row that the caller prints itself. Returns "met" or "MISSED". */
const char *bench_table_judge(double ratio, double target);

/* The exit status: BENCH_MET, BENCH_MISSED, or BENCH_SKIPPED if nothing was judged. */
int bench_table_status(void);

#endif
