/* Reading a command's flags. */
#ifndef CLI_FLAGS_ARGUMENTS_H
#define CLI_FLAGS_ARGUMENTS_H

#include "cli/commands/commands.h"

typedef struct {
    bool prints_json;
    bool wants_help;
} own_flags;

/* Sets the job's options. `arguments` follow the command's name and end with NULL. */
trainrt_status arguments_parse(const command *chosen, char *const *arguments, trainrt_job *job,
                               own_flags *own, trainrt_error *error);

#endif
