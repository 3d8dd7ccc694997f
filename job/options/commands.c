/* The names of the commands. */
#include "job/options/commands.h"

#include "base/text.h"
#include "base/words/suggest.h"

static const char *const names[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = "train", [COMMAND_EVAL] = "eval",       [COMMAND_DATA] = "data",
    [COMMAND_PLAN] = "plan",   [COMMAND_PROFILE] = "profile", [COMMAND_VERIFY] = "verify",
    [COMMAND_SWEEP] = "sweep", [COMMAND_CHECK] = "check",     [COMMAND_MODELS] = "models",
};

const char *command_name(job_command command)
{
    return names[command];
}

trainrt_status command_find(const char *name, job_command *found, trainrt_error *error)
{
    suggestion nearest = {.typed = name};
    for (job_command command = 0; command < COMMAND_COUNT; command++) {
        if (text_equal(names[command], name)) {
            *found = command;
            return TRAINRT_OK;
        }
        suggestion_consider(&nearest, names[command]);
    }
    suggestion_consider_synonyms(&nearest, "train", "finetune tune fit run resume");
    suggestion_explain(&nearest, "command", "trainrt --help", error);
    return TRAINRT_INVALID;
}
