/* The table of flags. */
#include "cli/flags/flags.h"

#include "base/text.h"
#include "cli/commands/commands.h"

#define FIELD(name) offsetof(options, name)

/* `plan` takes all that `train` takes, so that one word turns a run into a question about it. */
enum {
    WITH_RUN = COMMAND_TRAIN | COMMAND_PLAN,
    WITH_TRAINING = WITH_RUN | COMMAND_PROFILE | COMMAND_VERIFY | COMMAND_SWEEP,
    WITH_MODEL = WITH_TRAINING | COMMAND_EVAL,
    WITH_DATA = WITH_MODEL | COMMAND_DATA,
    WITH_DEVICE = WITH_MODEL | COMMAND_CHECK,
    WITH_ONE_PLAN = COMMAND_TRAIN | COMMAND_PLAN | COMMAND_PROFILE,
    WITH_STUDY = COMMAND_PLAN | COMMAND_SWEEP,
    WITH_REPORT = WITH_ONE_PLAN | COMMAND_SWEEP,
    EVERY_COMMAND = VARIES - 1,
};

static const flag_section model = {"Model and data", .excluded_by = "--trace"};
static const flag_section columns = {"Columns of the data", .excluded_by = "--trace", .needs = "--data"};
static const flag_section training = {"Training", .excluded_by = "--trace"};
static const flag_section keeping = {"Saving and resuming", .excluded_by = "--trace"};
static const flag_section device = {"Device", .excluded_by = "--trace"};
static const flag_section machine = {.title = "Another machine"};
static const flag_section clock = {"Another machine", .excluded_by = "--trace"};
static const flag_section question = {"The largest that fits", .excluded_by = "--trace",
                                      .needs = "--largest"};
static const flag_section sweep = {"Sweep", .excluded_by = "--trace"};
static const flag_section memory = {.title = "Memory"};
static const flag_section planner = {"Planner", .excluded_by = "--plan"};
static const flag_section report = {"Report", .needs = "--report"};
static const flag_section files = {.title = "Files and output"};

static const flag flags[] = {
    {"--model", "NAME|FOLDER", &model, WITH_DATA | VARIES, parse_text, FIELD(model),
     "a Hugging Face folder, hub name or config.json, or see `trainrt models`"},
    {"--base", "NAME|FOLDER", &model, WITH_DATA, parse_text, FIELD(base_model),
     "the base model of an adapter (the one that the adapter names)"},
    {"--set", "KEY=VALUE", &model, WITH_DATA | VARIES, parse_text_item, FIELD(settings),
     "change a setting of the model; may be repeated"},
    {"--data", "PATH", &model, WITH_DATA, parse_text_item, FIELD(data),
     "text, records, a table, tokens, images or synthetic; may be repeated"},
    {"--validation", "PATH|N%", &model, WITH_DATA, parse_validation, FIELD(validation),
     "data to validate on, or a share to hold out (the data's test split)"},
    {"--tokenizer", "FOLDER", &model, WITH_DATA, parse_text, FIELD(tokenizer_folder),
     "holds tokenizer.json (the model's folder; else a byte is a token)"},
    {"--token-bits", "16|32", &model, WITH_DATA, parse_count, FIELD(token_bits),
     "of the tokens in a file without a header (16, if the vocabulary fits)"},
    {"--batch", "N", &model, WITH_MODEL | VARIES, parse_count, FIELD(batch),
     "samples that are run at once (32 images or 4 sequences)"},
    {"--seq", "N", &model, WITH_DATA | VARIES, parse_count, FIELD(sequence),
     "tokens in a sequence (the longest row, up to the model's usual length)"},
    {"--seed", "N", &model, WITH_DATA, parse_whole_number, FIELD(seed),
     "of first weights, dropout and the order of the data (0)"},
    {"--dtype", "TYPE", &model, WITH_MODEL | VARIES, parse_dtype, FIELD(dtype),
     "of activations: f32 (the default) or bf16"},
    {"--slice-limit", "SIZE|none", &model, WITH_MODEL | VARIES, parse_limit, FIELD(slice_limit_bytes),
     "larger tensors are cut into slices (64MiB; more in a huge model)"},
    {"--steps", "N", &model, WITH_MODEL, parse_count, FIELD(steps),
     "updates, going round the data if need be; for eval, batches (one pass)"},
    {"--samples", "N", &model, COMMAND_DATA, parse_count, FIELD(shown_samples), "how many to show (3)"},

    {"--instruction-column", "NAME", &columns, WITH_DATA, parse_text_item, FIELD(instruction_columns),
     "what the user asks; several are joined by an empty line"},
    {"--output-column", "NAME", &columns, WITH_DATA, parse_text, FIELD(output_column),
     "what the assistant learns to answer"},
    {"--prompt-column", "NAME", &columns, WITH_DATA, parse_text, FIELD(prompt_column),
     "text that is given as it is, with no chat template"},
    {"--completion-column", "NAME", &columns, WITH_DATA, parse_text, FIELD(completion_column),
     "the text that is learnt after it"},
    {"--messages-column", "NAME", &columns, WITH_DATA, parse_text, FIELD(messages_column), "whole chats"},
    {"--text-column", "NAME", &columns, WITH_DATA, parse_text, FIELD(text_column),
     "running text, all of which is learnt"},

    {"--epochs", "N", &training, WITH_TRAINING, parse_count, FIELD(epochs),
     "passes over the data, in place of --steps"},
    {"--accumulate", "N", &training, WITH_TRAINING | VARIES, parse_count, FIELD(parts),
     "batches whose gradients make one update (1)"},
    {"--freeze", "PATTERN", &training, WITH_TRAINING, parse_text_item, FIELD(frozen),
     "leave matching parameters alone, such as 'h.[0-5]'; may be repeated"},
    {"--lora", "RANK", &training, WITH_TRAINING | VARIES, parse_count, FIELD(lora_rank),
     "train only low-rank updates of a transformer's linear layers"},
    {"--optimizer", "NAME", &training, WITH_TRAINING | VARIES, parse_text, FIELD(optimizer),
     "adamw (the default) or sgd"},
    {"--lr", "RATE", &training, WITH_TRAINING, parse_number, FIELD(learning_rate),
     "the learning rate (2e-5; with LoRA 2e-4; for random weights 1e-3)"},
    {"--weight-decay", "X", &training, WITH_TRAINING, parse_number, FIELD(weight_decay),
     "of all parameters (0.01 for adamw, 0 for sgd)"},
    {"--momentum", "X", &training, WITH_TRAINING, parse_number, FIELD(momentum), "of sgd (0.9)"},
    {"--warmup", "N", &training, WITH_TRAINING, parse_whole_number, FIELD(warmup_steps),
     "steps over which the rate rises (0)"},
    {"--schedule", "NAME", &training, WITH_TRAINING, parse_text, FIELD(schedule),
     "constant (the default) or cosine"},
    {"--clip", "NORM", &training, WITH_TRAINING, parse_number, FIELD(clip),
     "the largest global norm of the gradients (0: off)"},
    {"--no-augment", NULL, &training, WITH_TRAINING, parse_switch, FIELD(skips_augmentation),
     "do not crop and flip image files at random"},
    {"--eval-every", "N", &training, WITH_RUN, parse_count, FIELD(test_interval_steps),
     "steps between validations (only at the start and the end)"},

    {"--out", "FOLDER|none", &keeping, WITH_RUN, parse_text, FIELD(out_folder),
     "for the model, metrics and checkpoints (a new one in trainrt-runs/)"},
    {"--save-every", "N", &keeping, WITH_RUN, parse_count, FIELD(save_interval_steps),
     "steps between checkpoints (about every 5 minutes)"},
    {"--resume", NULL, &keeping, WITH_RUN, parse_switch, FIELD(resumes),
     "go on from the newest checkpoint, if there is one, under any budget"},
    {"--overwrite", NULL, &keeping, WITH_RUN, parse_switch, FIELD(overwrites),
     "replace the run or the model that the folder holds"},
    {"--merge-lora", NULL, &keeping, WITH_RUN, parse_switch, FIELD(merges_lora),
     "export a whole model, in place of a PEFT adapter"},
    {"--save-dtype", "TYPE", &keeping, WITH_RUN, parse_dtype, FIELD(saved_dtype),
     "of the exported weights: f32 (the default) or bf16"},

    {"--device", "NAME", &device, WITH_DEVICE, parse_text, FIELD(device),
     "auto (the default), cuda, cuda:N, cpu or ref"},
    {"--threads", "N", &device, WITH_DEVICE, parse_count, FIELD(threads),
     "of the cpu device ($OMP_NUM_THREADS, or one for each physical core)"},
    {"--tf32", NULL, &device, WITH_DEVICE, parse_switch, FIELD(allows_tf32),
     "let a GPU round the operands of f32 products to TF32"},
    {"--cuda-graph", NULL, &device, WITH_DEVICE, parse_switch, FIELD(uses_cuda_graph),
     "replay each step on a GPU as one CUDA graph, which pays when ops are small"},
    {"--swap-dir", "FOLDER", &device, WITH_DEVICE | COMMAND_DATA, parse_text, FIELD(swap_folder),
     "for the swap file and unpacked data ($TMPDIR if on a disk, or /var/tmp)"},

    {"--machine", "NAME|FILE", &machine, WITH_STUDY | VARIES, parse_text, FIELD(machine),
     "estimate for one of those below, or for a machine file"},
    {"--clock", "N%|NMHz", &clock, WITH_STUDY | VARIES, parse_clock, FIELD(clock),
     "estimate with its cores at this clock; no card is changed"},

    {"--largest", "batch|seq", &question, COMMAND_PLAN, parse_text, FIELD(largest),
     "search for it, up to --batch or --seq if that is given"},
    {"--max-slowdown", "X|N%", &question, COMMAND_PLAN, parse_slowdown, FIELD(most_slowdown),
     "the most that a step may take, over its compute (1.1)"},

    {"--family", "fc|cnn|rnn", &sweep, COMMAND_SWEEP, parse_text, FIELD(family),
     "a family of models over its usual depths and widths"},
    {"--run", NULL, &sweep, COMMAND_SWEEP, parse_switch, FIELD(runs),
     "really train each point for --steps (7), and measure"},

    {"--budget", "SIZE|N%|none", &memory, WITH_MODEL | VARIES, parse_budget, FIELD(budget),
     "the hard limit: 2GiB, 500MB, or a share of the need (what is free)"},
    {"--host-budget", "SIZE|none", &memory, WITH_MODEL | VARIES, parse_host_limit, FIELD(host_budget_bytes),
     "the limit of the slow tier (what is free)"},
    {"--link-speed", "SIZE/s", &memory, WITH_DEVICE | VARIES, parse_speed, FIELD(link_bytes_per_s),
     "a cap on the speed of swapping; with --trace or --machine, its speed"},

    {"--policy", "NAME", &planner, WITH_MODEL | VARIES, parse_text, FIELD(policy),
     "one of those below (auto)"},
    {"--effort", "LEVEL", &planner, WITH_MODEL | VARIES, parse_text, FIELD(effort),
     "of the search: low, normal (the default) or high"},
    {"--keep", "PATTERN", &planner, WITH_MODEL, parse_keep, FIELD(overrides),
     "keep the tensors whose names match, such as 'h.0.*'"},
    {"--swap", "PATTERN", &planner, WITH_MODEL, parse_swap, FIELD(overrides), "swap them"},
    {"--recompute", "PATTERN", &planner, WITH_MODEL, parse_recompute, FIELD(overrides),
     "recompute them; all three may be repeated, and the last match counts"},

    {"--report", "FILE.html", &report, WITH_REPORT, parse_text, FIELD(report_path),
     "write a page of charts that needs nothing but a browser"},
    {"--compare", "POLICIES", &report, WITH_ONE_PLAN, parse_policies, FIELD(compared_policies),
     "those that it plots, such as auto,dtr; or all, or none (six)"},

    {"--trace", "FILE", &files, WITH_STUDY, parse_text, FIELD(trace_path),
     "plan this trace in place of a model"},
    {"--plan", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(plan_path),
     "check a saved plan and use it as it is"},
    {"--save-trace", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_trace_path),
     "write the trace as JSON, gzipped if FILE ends in .gz"},
    {"--save-plan", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_plan_path),
     "write the plan likewise"},
    {"--save-timeline", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_timeline_path),
     "write the predicted and measured step for Perfetto or Chrome"},
    {"--save-tensors", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_tensors_path),
     "write the tensors, with decisions and reasons, as CSV"},
    {"--save-ops", "FILE", &files, WITH_ONE_PLAN, parse_text, FIELD(saved_ops_path),
     "write the ops, with times and FLOPs, as CSV"},
    {"--save-machine", "FILE", &files, COMMAND_CHECK, parse_text, FIELD(saved_machine_path),
     "write the measurements, for --machine FILE on any computer"},
    {"--csv", "FILE", &files, COMMAND_SWEEP, parse_text, FIELD(csv_path), "write the points as CSV"},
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

const flag *flag_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (text_equal(flags[i].name, name)) {
            return &flags[i];
        }
    }
    return NULL;
}
