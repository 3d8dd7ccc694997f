/* The table of commands. */
#include "cli/commands/commands.h"

#include "base/text.h"

static const command commands[] = {
    {"train", "train or fine-tune a model within a memory budget",
     "--model ./SmolLM2-135M-Instruct --data chats.jsonl --budget 1GiB --out ./tuned",
     .answers_by_info = false},
    {"eval", "measure a model's loss and accuracy", "--model ./tuned --data held-out.jsonl --budget 1GiB",
     .answers_by_info = false},
    {"data", "show samples as the model will see them, and their lengths",
     "--model ./SmolLM2-135M-Instruct --data chats.jsonl", .answers_by_info = true},
    {"plan", "plan a model or a trace without running it",
     "--model llama-7b --machine rtx4090 --batch 4 --seq 2048 --report plan.html", .answers_by_info = true},
    {"profile", "measure a few steps and show where the time goes",
     "--model resnet18 --budget 50% --save-trace resnet18.json", .answers_by_info = false},
    {"verify", "train with and without a budget, and compare every bit", "--model resnet20 --budget 30%",
     .answers_by_info = false},
    {"sweep", "plan or run every combination of the flags' values",
     "--model resnet50 --machine v100 --batch 64..512 --policy auto,swap --report sweep.html",
     .answers_by_info = true},
    {"check", "test this machine's device, and measure it for --machine this", "--device cuda",
     .answers_by_info = true},
    {"models", "list the built-in models and their settings", "--json", .answers_by_info = true},
};

const command *command_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(commands) ? &commands[index] : NULL;
}

trainrt_status command_named(const char *name, const command **found, trainrt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(commands[i].name, name)) {
            *found = &commands[i];
            return TRAINRT_OK;
        }
    }
    /* The library has the guess. */
    trainrt_job *job;
    TRY(trainrt_job_create(name, NULL, NULL, &job, error));
    trainrt_job_destroy(job);
    return FAIL(error, TRAINRT_INVALID, "the command '%s' needs a newer trainrt program", name);
}
