/* The table of commands. */
#include "cli/commands/commands.h"

#include "base/text.h"
#include "cli/flags/suggest.h"

static const command commands[] = {
    {"train", COMMAND_TRAIN, train_command, "train or fine-tune a model within a memory budget",
     "--model ./SmolLM2-135M-Instruct --data chats.jsonl --budget 1GiB --out ./tuned"},
    {"eval", COMMAND_EVAL, eval_command, "measure a model's loss and accuracy",
     "--model ./tuned --data held-out.jsonl --budget 1GiB"},
    {"data", COMMAND_DATA, data_command, "show samples as the model will see them, and their lengths",
     "--model ./SmolLM2-135M-Instruct --data chats.jsonl"},
    {"plan", COMMAND_PLAN, plan_command, "plan a model or a trace without running it",
     "--model llama-7b --machine rtx4090 --batch 4 --seq 2048 --report plan.html"},
    {"profile", COMMAND_PROFILE, profile_command, "measure a few steps and show where the time goes",
     "--model resnet18 --budget 50% --save-trace resnet18.json"},
    {"verify", COMMAND_VERIFY, verify_command, "train with and without a budget, and compare every bit",
     "--model resnet20 --budget 30%"},
    {"sweep", COMMAND_SWEEP, sweep_command, "plan or run every combination of the flags' values",
     "--model resnet50 --machine v100 --batch 64..512 --policy auto,swap --report sweep.html"},
    {"check", COMMAND_CHECK, check_command, "test this machine's device, and measure it for --machine this",
     "--device cuda"},
    {"models", COMMAND_MODELS, models_command, "list the built-in models and their settings", "--json"},
};

const command *command_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(commands) ? &commands[index] : NULL;
}

trainrt_status command_find(const char *name, const command **found, trainrt_error *error)
{
    suggestion nearest = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(commands[i].name, name)) {
            *found = &commands[i];
            return TRAINRT_OK;
        }
        suggestion_consider(&nearest, commands[i].name);
    }
    suggestion_consider_synonyms(&nearest, "train", "finetune tune fit run resume");
    suggestion_explain(&nearest, "command", "trainrt --help", error);
    return TRAINRT_INVALID;
}
