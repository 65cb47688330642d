/* ferry exec: runs a program with ferry's library in it, and sums up its copies. */
#include "command.h"
#include "paths.h"
#include "preload.h"
#include "process.h"
#include "program.h"
#include "summary.h"
#include "values.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct exec_settings {
    bool observe, quiet;
    const char *report;
} exec_settings;

/* A fault in the report's name is better found before a long run than after it. */
static ferry_status check(const exec_settings *settings, cli_operands operands, ferry_error *error)
{
    if (!operands.count)
        return CLI_REFUSE(error, "exec needs a program, as in 'ferry exec -- python train.py'");
    if (!settings->report)
        return FERRY_OK;
    if (cli_path_is_standard(settings->report))
        return CLI_REFUSE(error, "--report needs a file, since standard output is the program's");
    const int cause = cli_path_check_writable(settings->report);
    return cause ? CLI_FAIL(error, FERRY_E_IO, "cannot write %.1000s: %s", settings->report,
                            strerror(cause))
                 : FERRY_OK;
}

/* The library takes a plain number, and 0 for none. */
static ferry_status pass_threshold(ferry_error *error)
{
    const char *text = getenv(EXEC_FROM_VARIABLE);
    uint64_t bytes;
    if (!text || !*text)
        return FERRY_OK;
    const ferry_status status = cli_parse_offset(text, &bytes, error);
    if (status) {
        cli_error_prepend(error, EXEC_FROM_VARIABLE ": ");
        return status;
    }
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, bytes ? bytes : 1);
    return setenv(EXEC_FROM_VARIABLE, number, 1) ? CLI_NO_MEMORY(error) : FERRY_OK;
}

/* An outer command's --observe holds for this one too. */
static ferry_status tell(const exec_settings *settings, const exec_tally *tally, double seconds,
                         bool started, ferry_error *error)
{
    static exec_tally total;
    cli_exec_summary summary;
    exec_tally_add(&total, tally);
    cli_exec_summarise(&summary, &total, seconds, getenv(EXEC_OBSERVE_VARIABLE) != NULL);
    if (started && !settings->quiet)
        cli_exec_print(&summary);
    return settings->report ? cli_exec_write_report(&summary, settings->report, error) : FERRY_OK;
}

/* The copies also count for an outer `ferry exec`. */
static ferry_status run_counted(const exec_settings *settings, char *const *words,
                                cli_ending *ending, ferry_error *error)
{
    exec_tally_name name;
    exec_tally *outer = exec_tally_open(getenv(EXEC_TALLY_VARIABLE));
    const exec_tally *tally = exec_tally_create(&name);
    if (!tally || setenv(EXEC_TALLY_VARIABLE, name.text, 1))
        return CLI_FAIL(error, FERRY_E_MEMORY, "cannot make the memory to count copies in: %s",
                        strerror(errno));
    const double start = cli_now();
    const int kept = settings->report ? ferry_path_descriptor(settings->report) : -1;
    const ferry_status status = cli_program_run(words, kept, ending, error);
    if (status)
        return status;
    if (outer)
        exec_tally_add(outer, tally);
    return tell(settings, tally, cli_now() - start, ending->started, error);
}

static cli_exit run(const void *parsed, cli_operands operands, ferry_error *error)
{
    const exec_settings *settings = parsed;
    char *const *words = (char *const *)operands.words;
    if (check(settings, operands, error) || pass_threshold(error))
        return CLI_EXIT_ERROR;
    cli_preload preload;
    cli_ending ending = { 0 };
    ferry_status status = cli_preload_begin(&preload, error);
    if (!status && settings->observe && setenv(EXEC_OBSERVE_VARIABLE, "1", 1))
        status = CLI_NO_MEMORY(error);
    if (!status && settings->quiet && !settings->report && !preload.aliased)
        cli_program_become(words); /* nothing is left to do afterwards */
    if (!status)
        status = run_counted(settings, words, &ending, error);
    cli_preload_end(&preload);
    if (status && !ending.status)
        return CLI_EXIT_ERROR;
    if (status)
        cli_print_error(error);
    cli_program_end_alike(ending.status);
}

static const cli_option options[] = {
    { .name = "observe",
      .help = "Leave every copy to the driver, and estimate the gain",
      .offset = offsetof(exec_settings, observe) },
    { .name = "report",
      .value = "FILE.json",
      .help = "Also write the summary as JSON",
      .parse = cli_parse_text,
      .offset = offsetof(exec_settings, report) },
    { .name = "quiet",
      .letter = 'q',
      .help = "Print no summary",
      .offset = offsetof(exec_settings, quiet) },
    { 0 },
};

const cli_command cli_exec_command = {
    .name = "exec",
    .summary = "Run a program as it is, with faster copies to and from its GPUs",
    .usage = "[OPTION...] -- PROGRAM [ARGUMENT...]",
    .description =
        "Runs PROGRAM, and makes the large CUDA and OpenCL copies of ordinary memory in\n"
        "it and in its child processes at the speed of the link. Then says on standard\n"
        "error where their transfer time went. The exit status is the program's.\n",
    .examples = "  ferry exec -- python train.py\n"
                "  ferry exec --observe -- ./simulation\n"
                "  ferry exec --report copies.json -- mpirun -n 4 ./solver\n",
    .groups = (const cli_option_group[]){ { "Options", options, 0 }, { 0 } },
    .settings_size = sizeof(exec_settings),
    .runs_program = true,
    .run = run,
};
