/* The table of flags. */
#include "cli/flags.h"

#include "base/error.h"
#include "cli/commands.h"

#define FIELD(name) offsetof(options, name)

/* `plan` takes all that `train` takes, so that one word turns a run into a question about it. */
enum {
    WITH_MODEL = COMMAND_TRAIN | COMMAND_PLAN | COMMAND_PROFILE | COMMAND_VERIFY,
    WITH_DEVICE = WITH_MODEL | COMMAND_CHECK,
    WITH_ONE_PLAN = COMMAND_TRAIN | COMMAND_PLAN | COMMAND_PROFILE,
    EVERY_COMMAND = INT32_MAX,
};

static const flag_section model = {"Model and data", "--trace"};
static const flag_section training = {"Training", "--trace"};
static const flag_section device = {"Device", "--trace"};
static const flag_section memory = {"Memory", NULL};
static const flag_section planner = {"Planner", "--plan"};
static const flag_section files = {"Files and output", NULL};

static const flag flags[] = {
    {"--model", "NAME", &model, WITH_MODEL, parse_text, FIELD(model), "one that `trainrt models` lists"},
    {"--set", "KEY=VALUE", &model, WITH_MODEL, parse_text_item, FIELD(settings),
     "change a setting of the model; may be repeated"},
    {"--data", "PATH", &model, WITH_MODEL, parse_text, FIELD(data),
     "a text file, a folder of IDX files, or synthetic (the default)"},
    {"--batch", "N", &model, WITH_MODEL, parse_count, FIELD(batch),
     "samples in a step (32 images or 4 sequences)"},
    {"--seq", "N", &model, WITH_MODEL, parse_count, FIELD(sequence),
     "tokens in a sequence (the model's context)"},

    {"--steps", "N", &training, WITH_MODEL, parse_count, FIELD(steps),
     "updates, going round the data as often as needed"},
    {"--epochs", "N", &training, WITH_MODEL, parse_count, FIELD(epochs),
     "passes over the data, in place of --steps"},
    {"--seed", "N", &training, WITH_MODEL, parse_whole_number, FIELD(seed),
     "of first weights, dropout and the order of the data (0)"},
    {"--optimizer", "NAME", &training, WITH_MODEL, parse_text, FIELD(optimizer),
     "adamw (the default) or sgd"},
    {"--lr", "RATE", &training, WITH_MODEL, parse_number, FIELD(learning_rate), "the learning rate (1e-3)"},
    {"--weight-decay", "X", &training, WITH_MODEL, parse_number, FIELD(weight_decay),
     "of all parameters (0.01 for adamw, 0 for sgd)"},
    {"--momentum", "X", &training, WITH_MODEL, parse_number, FIELD(momentum), "of sgd (0.9)"},
    {"--warmup", "N", &training, WITH_MODEL, parse_whole_number, FIELD(warmup_steps),
     "steps over which the rate rises (0)"},
    {"--schedule", "NAME", &training, WITH_MODEL, parse_text, FIELD(schedule),
     "constant (the default) or cosine"},
    {"--clip", "NORM", &training, WITH_MODEL, parse_number, FIELD(clip),
     "the largest global norm of the gradients (0: off)"},
    {"--dtype", "TYPE", &training, WITH_MODEL, parse_dtype, FIELD(dtype),
     "of activations: f32 (the default) or bf16"},
    {"--slice-limit", "SIZE|none", &training, WITH_MODEL, parse_limit, FIELD(slice_limit_bytes),
     "larger tensors are cut into slices (64MiB)"},

    {"--device", "NAME", &device, WITH_DEVICE, parse_text, FIELD(device),
     "auto (the default), cuda, cuda:N, cpu or ref"},
    {"--threads", "N", &device, WITH_DEVICE, parse_count, FIELD(threads),
     "of the cpu device (one for each core)"},
    {"--tf32", NULL, &device, WITH_DEVICE, parse_switch, FIELD(allows_tf32),
     "let a GPU round the operands of f32 products to TF32"},
    {"--swap-dir", "FOLDER", &device, WITH_DEVICE, parse_text, FIELD(swap_folder),
     "for the swap file and unpacked data ($TMPDIR or /var/tmp)"},

    {"--budget", "SIZE|N%|none", &memory, WITH_MODEL, parse_budget, FIELD(budget),
     "the hard limit: 2GiB, 500MB, or a share of the need (what is free)"},
    {"--host-budget", "SIZE|none", &memory, WITH_MODEL, parse_host_limit, FIELD(host_budget_bytes),
     "the limit of the slow tier (what is free)"},
    {"--link-speed", "SIZE/s", &memory, WITH_DEVICE, parse_speed, FIELD(link_bytes_per_s),
     "a cap on the speed of swapping; with --trace, its speed"},

    {"--policy", "NAME", &planner, WITH_MODEL, parse_text, FIELD(policy), "one of those below (auto)"},
    {"--effort", "LEVEL", &planner, WITH_MODEL, parse_text, FIELD(effort),
     "of the search: normal (the default) or high"},
    {"--keep", "PATTERN", &planner, WITH_MODEL, parse_keep, FIELD(overrides),
     "keep the tensors whose names match, such as 'h.0.*'"},
    {"--swap", "PATTERN", &planner, WITH_MODEL, parse_swap, FIELD(overrides), "swap them"},
    {"--recompute", "PATTERN", &planner, WITH_MODEL, parse_recompute, FIELD(overrides),
     "recompute them; all three may be repeated, and the last match counts"},

    {"--trace", "FILE", &files, COMMAND_PLAN, parse_text, FIELD(trace_path),
     "plan this trace in place of a model"},
    {"--plan", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(plan_path),
     "check a saved plan and use it as it is"},
    {"--save-trace", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_trace_path),
     "write the trace as JSON, gzipped if FILE ends in .gz"},
    {"--save-plan", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_plan_path),
     "write the plan likewise"},
    {"--explain", NULL, &files, COMMAND_PLAN, parse_switch, FIELD(explains),
     "list each decision with its reason"},
    {"--json", NULL, &files, EVERY_COMMAND, parse_switch, FIELD(prints_json),
     "print JSON Lines on standard output"},
    {"--help", NULL, &files, EVERY_COMMAND, parse_switch, FIELD(wants_help), "print this text"},
};

const flag *flag_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(flags) ? &flags[index] : NULL;
}
