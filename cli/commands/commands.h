/* The commands, as help describes them. The library carries them out, as the jobs of the same names. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include <stdbool.h>

#include "trainrt_job.h"

typedef struct {
    const char *name;
    const char *summary;
    const char *example; /* of its flags */
    /* Its "info" lines are its answer, and go to standard output. Otherwise they only accompany the work. */
    bool answers_by_info;
} command;

/* From index 0; NULL past the last. */
const command *command_at(int32_t index);
/* An unknown name fails with a guess at what was meant. */
trainrt_status command_named(const char *name, const command **found, trainrt_error *error);

#endif
