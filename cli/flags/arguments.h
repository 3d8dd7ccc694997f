/* Reading a command's flags. */
#ifndef CLI_FLAGS_ARGUMENTS_H
#define CLI_FLAGS_ARGUMENTS_H

#include "cli/commands/commands.h"

/* `arguments` follow the command's name and end with NULL. `given` starts as zeros. Of a flag that is
 * repeated and is no list, the last counts. */
trainrt_status arguments_parse(const command *chosen, char *const *arguments, options *given,
                               trainrt_error *error);

#endif
