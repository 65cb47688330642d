#include "kernel_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_BYTES = 1 << 20 /* as in ferry_source */
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

/* Without a byte order mark, UTF-16 shows as a zero in every other byte. */
static bool is_utf16(const char *text, size_t bytes)
{
    return starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff") ||
           (bytes >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3]);
}

/* The library takes a string, so it would see only what comes before a NUL. */
static ferry_status check_text(const char *path, const char *text, size_t bytes, ferry_error *error)
{
    if (starts_with(text, "\x93NUMPY"))
        return CLI_FAIL(error, FERRY_E_FORMAT,
                        "%s is an array, not a kernel; name the kernel file first", path);
    if (is_utf16(text, bytes))
        return CLI_FAIL(error, FERRY_E_FORMAT, "%s is in UTF-16; save it as UTF-8", path);
    if (strlen(text) < bytes) {
        size_t line = 1;
        for (const char *at = text; *at; at++)
            line += *at == '\n';
        return CLI_FAIL(error, FERRY_E_FORMAT,
                        "%s has a NUL byte in line %zu; a kernel is plain C text", path, line);
    }
    if (bytes > MOST_BYTES)
        return CLI_FAIL(error, FERRY_E_FORMAT, "%s is over 1 MiB, too long for a kernel", path);
    return FERRY_OK;
}

ferry_status cli_kernel_file_read(const char *path, char **text, ferry_error *error)
{
    char *buffer = *text = calloc(MOST_BYTES + 2, 1); /* one byte too many, and the terminator */
    if (!buffer)
        return CLI_NO_MEMORY(error);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return CLI_FAIL(error, FERRY_E_IO, "cannot open the kernel %s: %s", path, strerror(errno));
    const size_t bytes = fread(buffer, 1, MOST_BYTES + 1, file);
    const int code = ferror(file) ? errno : 0;
    fclose(file);
    if (code)
        return CLI_FAIL(error, FERRY_E_IO, "cannot read the kernel %s: %s", path, strerror(code));

    const ferry_status status = check_text(path, buffer, bytes, error);
    /* Compilers skip this mark only at the start of a unit, which the kernel is not. */
    static const char mark[] = "\xef\xbb\xbf";
    if (!status && starts_with(buffer, mark))
        memmove(buffer, buffer + strlen(mark), bytes - strlen(mark) + 1);
    return status;
}
