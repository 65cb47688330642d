#include "outputs.h"

#include "process.h"
#include "values.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* From FERRY_FORMAT_RAW on. */
static const char *const format_names[] = { "raw", "npy" };

static const struct {
    const char *extension;
    ferry_format format;
} extensions[] = {
    { ".npy", FERRY_FORMAT_NPY },
    { ".raw", FERRY_FORMAT_RAW },
    { ".bin", FERRY_FORMAT_RAW },
};

static ferry_status parse_format(const char *text, void *field, ferry_error *error)
{
    size_t index = 0;
    const ferry_status status = cli_read_choice(text, strlen(text), "format", format_names,
                                                CLI_COUNT_OF(format_names), &index, error);
    *(ferry_format *)field = (ferry_format)(FERRY_FORMAT_RAW + index);
    return status;
}

const cli_option cli_output_options[] = {
    { .name = "output",
      .letter = 'o',
      .value = "OUT",
      .help = "Write to a .npy, .raw or .bin file, which appears whole or not at all; '-' writes "
              ".npy to standard output",
      .parse = cli_parse_text,
      .offset = offsetof(cli_output_settings, path),
      .once = true },
    { .name = "format",
      .value = "npy|raw",
      .help = "The format of OUT, whatever its extension",
      .parse = parse_format,
      .offset = offsetof(cli_output_settings, format) },
    { 0 },
};

static bool is_standard_output(const char *path)
{
    return !strcmp(path, "-");
}

ferry_status cli_outputs_check(const cli_output_settings *settings, bool json, ferry_error *error)
{
    if (!settings->path && settings->format)
        return CLI_REFUSE(error, "--format describes an output file; name one with -o");
    if (!settings->path || !is_standard_output(settings->path))
        return FERRY_OK;
    if (json)
        return CLI_REFUSE(error, "'-o -' and --json both need standard output; give -o a file");
    if (isatty(STDOUT_FILENO))
        return CLI_REFUSE(error, "'-o -' would write binary data to the terminal; redirect "
                                 "standard output or give -o a file");
    return FERRY_OK;
}

/* Returns a new string, or NULL if memory ran out. */
static char *replace_all(const char *pattern, const char *placeholder, const char *value)
{
    const size_t most_places = strlen(pattern) / strlen(placeholder);
    char *text = malloc(strlen(pattern) + most_places * strlen(value) + 1);
    if (!text)
        return NULL;
    char *end = text;
    for (const char *place; (place = strstr(pattern, placeholder));) {
        end = stpcpy(mempcpy(end, pattern, (size_t)(place - pattern)), value);
        pattern = place + strlen(placeholder);
    }
    stpcpy(end, pattern);
    return text;
}

static ferry_format format_of(const char *path)
{
    if (is_standard_output(path))
        return FERRY_FORMAT_NPY;
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < CLI_COUNT_OF(extensions); i++)
        if (!strcasecmp(extension, extensions[i].extension))
            return extensions[i].format;
    return FERRY_FORMAT_NONE;
}

ferry_status cli_output_name(cli_output *output, const cli_output_settings *settings,
                             const char *placeholder, const char *value, ferry_error *error)
{
    output->path = replace_all(settings->path, placeholder, value);
    if (!output->path)
        return CLI_NO_MEMORY(error);
    output->format = settings->format ? settings->format : format_of(output->path);
    if (!output->format)
        return CLI_REFUSE(error,
                          "cannot tell the format of %s from its name; end it in .npy, .raw or "
                          ".bin, or give --format",
                          output->path);
    return FERRY_OK;
}

ferry_status cli_output_create(cli_output *output, ferry_context *context,
                               const ferry_layout *layout, ferry_error *error)
{
    output->layout = *layout;
    if (output->format == FERRY_FORMAT_RAW)
        output->layout.flags = 0; /* no header could record another order */
    else if (layout->dtype == FERRY_BFLOAT16)
        output->layout.dtype = FERRY_FLOAT32; /* NumPy has no such type */

    if (is_standard_output(output->path))
        return ferry_array_create_fd(context, STDOUT_FILENO, "standard output", output->format,
                                     &output->layout, &output->array, error);
    return ferry_array_create(context, output->path, output->format, &output->layout,
                              &output->array, error);
}

ferry_status cli_outputs_begin(const cli_output *outputs, size_t count, ferry_error *error)
{
    for (size_t i = 0; i < count; i++) {
        ferry_array_info info = { .struct_size = sizeof info };
        const ferry_status status = ferry_array_get_info(outputs[i].array, &info, error);
        if (status || !info.sequential)
            return status;
    }
    cli_restore_signals();
    return cli_check_signals(error);
}

ferry_status cli_outputs_publish(cli_output *outputs, size_t count, ferry_error *error)
{
    ferry_status status = cli_check_signals(error);
    for (size_t i = 0; i < count && !status; i++)
        status = ferry_array_publish(outputs[i].array, error);
    return status;
}

void cli_output_write_json(const cli_output *output, cli_json *json)
{
    cli_json_string(json, "file", output->path);
    cli_json_string(json, "format", format_names[output->format - FERRY_FORMAT_RAW]);
    cli_json_string(json, "dtype", ferry_dtype_name(output->layout.dtype));
    cli_json_array(json, "shape", CLI_JSON_INLINE);
    for (size_t axis = 0; axis < output->layout.rank; axis++)
        cli_json_size(json, NULL, output->layout.shape[axis]);
    cli_json_close(json);
}

void cli_output_free(cli_output *output)
{
    ferry_array_free(output->array);
    free(output->path);
}
