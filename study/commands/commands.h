/* What trainrt_job_run does for each command. The options have been checked against each other. */
#ifndef STUDY_COMMANDS_COMMANDS_H
#define STUDY_COMMANDS_COMMANDS_H

#include "job/handle.h"

typedef trainrt_status command_function(trainrt_job *handle, trainrt_error *error);

command_function plan_command;
command_function profile_command;
command_function verify_command;
command_function sweep_command;
command_function check_command;
command_function models_command;

/* Saves the files that the options name, and sends the summary of a run that has ended. */
trainrt_status command_conclude_run(const training_run *run, const char *exported_to, trainrt_error *error);

#endif
