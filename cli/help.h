/* Help pages, made from the tables in command.h. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "command.h"

/* One command's page, or the overview for NULL. */
void cli_print_help(const cli_command *command);

#endif
