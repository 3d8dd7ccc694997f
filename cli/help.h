/* Help, on standard output. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/commands.h"

void help_print_overview(void);
void help_print_command(const command *chosen);

#endif
