/* The commands. Each has a file of its own, a bit here and a row in the table in commands.c. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "job/options.h"

/* By which a flag names the commands that take it. */
enum {
    COMMAND_TRAIN = 1 << 0,
    COMMAND_PLAN = 1 << 1,
    COMMAND_PROFILE = 1 << 2,
    COMMAND_VERIFY = 1 << 3,
    COMMAND_MODELS = 1 << 4,
    COMMAND_CHECK = 1 << 5,
    COMMAND_EVAL = 1 << 6,
    COMMAND_SWEEP = 1 << 7,
    COMMAND_DATA = 1 << 8,
};

/* The status of a command whose calls all succeeded, but whose result is wrong. It exits with 1. */
#define COMMAND_FAILED TRAINRT_INTERNAL_ERROR

/* The caller prints the error, and turns the status into the exit status. */
typedef trainrt_status command_function(const options *given, trainrt_error *error);

typedef struct {
    const char *name;
    uint32_t bit;
    command_function *run;
    const char *summary;
    const char *example; /* of its flags */
} command;

/* From index 0; NULL past the last. */
const command *command_at(int32_t index);
trainrt_status command_find(const char *name, const command **found, trainrt_error *error);

command_function train_command;
command_function eval_command;
command_function data_command;
command_function plan_command;
command_function profile_command;
command_function verify_command;
command_function sweep_command;
command_function check_command;
command_function models_command;

#endif
