/* Reading the text of a kernel. */
#ifndef CLI_KERNEL_FILE_H
#define CLI_KERNEL_FILE_H

#include "message.h"

/* `text` gets a string that the caller frees, also after a failure. The file may be a pipe. */
ferry_status cli_kernel_file_read(const char *path, char **text, ferry_error *error);

#endif
