/* The commands that a job can carry out, by which an option says who takes it. */
#ifndef JOB_OPTIONS_COMMANDS_H
#define JOB_OPTIONS_COMMANDS_H

#include "trainrt.h"

typedef enum {
    COMMAND_TRAIN,
    COMMAND_EVAL,
    COMMAND_DATA,
    COMMAND_PLAN,
    COMMAND_PROFILE,
    COMMAND_VERIFY,
    COMMAND_SWEEP,
    COMMAND_CHECK,
    COMMAND_MODELS,
    COMMAND_COUNT,
} job_command;

/* A set of commands is the union of their bits. */
#define COMMAND_BIT(command) (UINT32_C(1) << (command))

const char *command_name(job_command command);
/* An unknown name fails with a guess at what was meant. */
trainrt_status command_find(const char *name, job_command *found, trainrt_error *error);

#endif
