/* Help, on standard output. */
#ifndef CLI_FLAGS_HELP_H
#define CLI_FLAGS_HELP_H

#include "cli/commands/commands.h"

void help_print_overview(void);
void help_print_command(const command *chosen);

#endif
