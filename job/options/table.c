/* The table of options. To add one, give it a field in options.h and a row here. */
#include "job/options/table.h"

#include <assert.h>

#include "base/text.h"
#include "job/options/defaults.h"

#define FIELD(name) offsetof(job_options, name)

enum {
    IN_TRAIN = COMMAND_BIT(COMMAND_TRAIN),
    IN_DATA = COMMAND_BIT(COMMAND_DATA),
    IN_PLAN = COMMAND_BIT(COMMAND_PLAN),
    IN_SWEEP = COMMAND_BIT(COMMAND_SWEEP),
    IN_CHECK = COMMAND_BIT(COMMAND_CHECK),
    /* `plan` takes all that `train` takes, so that one word turns a run into a question about it. */
    WITH_RUN = IN_TRAIN | IN_PLAN,
    WITH_ONE_PLAN = WITH_RUN | COMMAND_BIT(COMMAND_PROFILE),
    WITH_REPORT = WITH_ONE_PLAN | IN_SWEEP,
    WITH_TRAINING = WITH_REPORT | COMMAND_BIT(COMMAND_VERIFY),
    WITH_MODEL = WITH_TRAINING | COMMAND_BIT(COMMAND_EVAL),
    WITH_DATA = WITH_MODEL | IN_DATA,
    WITH_DEVICE = WITH_MODEL | IN_CHECK,
    WITH_STUDY = IN_PLAN | IN_SWEEP,
};

static const option_section model = {"Model and data", .excluded_by = "--trace"};
static const option_section columns = {"Columns of the data", .excluded_by = "--trace", .needs = "--data"};
static const option_section training = {"Training", .excluded_by = "--trace"};
static const option_section saving = {"Saving and resuming", .excluded_by = "--trace"};
static const option_section device = {"Device", .excluded_by = "--trace"};
static const option_section machine = {.title = "Another machine"};
static const option_section clock = {"Another machine", .excluded_by = "--trace"};
static const option_section question = {"The largest that fits", .excluded_by = "--trace",
                                        .needs = "--largest"};
static const option_section sweep = {"Sweep", .excluded_by = "--trace"};
static const option_section memory = {.title = "Memory"};
static const option_section wear = {"Memory", .excluded_by = "--trace"};
static const option_section planner = {"Planner", .excluded_by = "--plan"};
static const option_section report = {"Report", .needs = "--report"};
static const option_section files = {.title = "Files and output"};

static const option_row rows[] = {
    {"--model", "NAME|FOLDER", &model, WITH_DATA | VARIES, &text_type, FIELD(model),
     .help = "a Hugging Face folder, hub name or config.json, or see `trainrt models`",
     .resume = RESUME_BY_CONTENT},
    {"--base", "NAME|FOLDER", &model, WITH_DATA, &text_type, FIELD(base_model),
     .help = "the base model of an adapter", .default_note = "the one that the adapter names",
     .resume = RESUME_BY_CONTENT},
    {"--set", "KEY=VALUE", &model, WITH_DATA | VARIES, &text_list_type, FIELD(settings),
     .help = "change a setting of the model; may be repeated", .resume = RESUME_BY_CONTENT},
    {"--data", "PATH", &model, WITH_DATA, &text_list_type, FIELD(data),
     .help = "text, records, a table, tokens, images or synthetic; may be repeated",
     .resume = RESUME_BY_CONTENT, .synonyms = "train-file input"},
    {"--validation", "PATH|N%", &model, WITH_DATA, &validation_type, FIELD(validation),
     .help = "data to validate on, or a share to hold out", .default_note = "the data's test split"},
    {"--tokenizer", "FOLDER", &model, WITH_DATA, &text_type, FIELD(tokenizer_folder),
     .help = "holds tokenizer.json", .default_note = "the model's folder; else a byte is a token",
     .resume = RESUME_BY_CONTENT},
    {"--token-bits", "16|32", &model, WITH_DATA, &count_type, FIELD(token_bits),
     .help = "of the tokens in a file without a header", .default_note = "16, if the vocabulary fits",
     .resume = RESUME_BY_CONTENT},
    {"--batch", "N", &model, WITH_MODEL | VARIES, &count_type, FIELD(batch),
     .help = "samples that are run at once", .default_note = DEFAULT_BATCH_NOTE, .resume = RESUME_COMPARED,
     .synonyms = "per-device-train-batch-size micro-batch-size bs"},
    /* Its default follows the longest row, which may lie in validation data that has changed by a resume. */
    {"--seq", "N", &model, WITH_DATA | VARIES, &count_type, FIELD(sequence), .help = "tokens in a sequence",
     .default_note = "the longest row, up to the model's usual length", .resume = RESUME_ADOPTED,
     .synonyms = "max-length max-seq-length block-size context"},
    {"--seed", "N", &model, WITH_DATA, &whole_number_type, FIELD(seed),
     .help = "of the initial weights, dropout and the order of the data", .default_value = "0",
     .resume = RESUME_COMPARED},
    {"--dtype", "TYPE", &model, WITH_MODEL | VARIES, &dtype_type, FIELD(dtype),
     .help = "of activations: f32 or bf16", .default_value = "f32", .resume = RESUME_COMPARED,
     .synonyms = "bf16 fp16 precision mixed-precision"},
    {"--slice-limit", "SIZE|none", &model, WITH_MODEL | VARIES, &limit_type, FIELD(slice_limit_bytes),
     .help = "larger tensors are cut into slices", .default_note = "64MiB; more in a huge model",
     .resume = RESUME_COMPARED},
    {"--steps", "N", &model, WITH_MODEL, &count_type, FIELD(steps),
     .help = "updates, going round the data if need be; for eval, batches", .default_note = "one pass",
     .synonyms = "max-steps max-iters iterations"},
    {"--samples", "N", &model, IN_DATA, &count_type, FIELD(shown_samples), .help = "how many to show",
     .default_value = "3"},

    {"--instruction-column", "NAME", &columns, WITH_DATA, &text_list_type, FIELD(instruction_columns),
     .help = "what the user asks; several are joined by an empty line", .resume = RESUME_BY_CONTENT},
    {"--output-column", "NAME", &columns, WITH_DATA, &text_type, FIELD(output_column),
     .help = "what the assistant learns to answer", .resume = RESUME_BY_CONTENT},
    {"--prompt-column", "NAME", &columns, WITH_DATA, &text_type, FIELD(prompt_column),
     .help = "text that is given as it is, with no chat template", .resume = RESUME_BY_CONTENT},
    {"--completion-column", "NAME", &columns, WITH_DATA, &text_type, FIELD(completion_column),
     .help = "the text that is learnt after it", .resume = RESUME_BY_CONTENT},
    {"--messages-column", "NAME", &columns, WITH_DATA, &text_type, FIELD(messages_column),
     .help = "whole chats", .resume = RESUME_BY_CONTENT},
    {"--text-column", "NAME", &columns, WITH_DATA, &text_type, FIELD(text_column),
     .help = "running text, all of which is learnt", .resume = RESUME_BY_CONTENT},

    {"--epochs", "N", &training, WITH_TRAINING, &count_type, FIELD(epochs),
     .help = "passes over the data, in place of --steps", .synonyms = "num-train-epochs num-epochs"},
    {"--accumulate", "N", &training, WITH_TRAINING | VARIES, &count_type, FIELD(micro_batches),
     .help = "micro-batches, each of --batch, whose gradients make one update", .default_value = "1",
     .resume = RESUME_COMPARED, .synonyms = "gradient-accumulation-steps grad-accum"},
    {"--freeze", "PATTERN", &training, WITH_TRAINING, &pattern_set_type, FIELD(frozen),
     .help = "leave matching parameters alone, such as 'h.[0-5]'; may be repeated",
     .resume = RESUME_COMPARED},
    {"--lora", "RANK", &training, WITH_TRAINING | VARIES, &count_type, FIELD(lora_rank),
     .help = "train only low-rank updates of a transformer's linear layers", .resume = RESUME_COMPARED},
    {"--optimizer", "NAME", &training, WITH_TRAINING | VARIES, &text_type, FIELD(optimizer),
     .help = "adamw, adamw-8bit or sgd", .default_value = "adamw", .resume = RESUME_COMPARED},
    {"--lr", "RATE", &training, WITH_TRAINING, &number_type, FIELD(learning_rate),
     .help = "the learning rate", .default_note = DEFAULT_RATES_NOTE, .resume = RESUME_ADOPTED,
     .synonyms = "learning-rate"},
    {"--weight-decay", "X", &training, WITH_TRAINING, &number_type, FIELD(weight_decay),
     .help = "of all parameters", .default_note = DEFAULT_WEIGHT_DECAY_NOTE, .resume = RESUME_COMPARED},
    {"--momentum", "X", &training, WITH_TRAINING, &number_type, FIELD(momentum), .help = "of sgd",
     .default_value = "0.9", .resume = RESUME_COMPARED},
    {"--warmup", "N", &training, WITH_TRAINING, &whole_number_type, FIELD(warmup_steps),
     .help = "steps over which the rate rises", .default_value = "0", .resume = RESUME_COMPARED},
    {"--schedule", "NAME", &training, WITH_TRAINING, &text_type, FIELD(schedule),
     .help = "constant or cosine", .default_value = "constant", .resume = RESUME_COMPARED,
     .synonyms = "lr-scheduler-type lr-scheduler"},
    {"--clip", "NORM", &training, WITH_TRAINING, &number_type, FIELD(clip),
     .help = "the largest global norm of the gradients; 0 is off", .default_value = "0",
     .resume = RESUME_COMPARED, .synonyms = "max-grad-norm grad-clip"},
    {"--state-dtype", "TYPE", &training, WITH_TRAINING | VARIES, &dtype_type, FIELD(state_dtype),
     .help = "of trained weights, sums of gradients and moments: f32 or bf16", .default_value = "f32",
     .resume = RESUME_COMPARED},
    {"--quantize", "nf4", &training, WITH_MODEL, &text_type, FIELD(quantization),
     .help = "keep the frozen linear weights in 4 bits, as bitsandbytes does", .resume = RESUME_COMPARED,
     .synonyms = "load-in-4bit"},
    {"--no-augment", NULL, &training, WITH_TRAINING, &switch_type, FIELD(skips_augmentation),
     .help = "do not crop and flip image files at random", .resume = RESUME_COMPARED},
    {"--eval-every", "N", &training, WITH_RUN, &count_type, FIELD(validation_interval_steps),
     .help = "steps between validations", .default_note = "only at the start and the end",
     .synonyms = "eval-steps eval-interval"},

    {"--out", "FOLDER|none", &saving, WITH_RUN, &text_type, FIELD(out_folder),
     .help = "for the model, metrics and checkpoints", .default_note = "a new one in trainrt-runs/"},
    {"--save-every", "N", &saving, WITH_RUN, &count_type, FIELD(save_interval_steps),
     .help = "steps between checkpoints", .default_note = "about every 5 minutes",
     .synonyms = "save-steps save-interval"},
    {"--resume", NULL, &saving, WITH_RUN, &switch_type, FIELD(resumes),
     .help = "go on from the newest checkpoint, if there is one, under any budget"},
    {"--overwrite", NULL, &saving, WITH_RUN, &switch_type, FIELD(overwrites),
     .help = "replace the run or the model that the folder holds"},
    {"--merge-lora", NULL, &saving, WITH_RUN, &switch_type, FIELD(merges_lora),
     .help = "export a whole model, in place of a PEFT adapter"},
    {"--save-dtype", "TYPE", &saving, WITH_RUN, &dtype_type, FIELD(saved_dtype),
     .help = "of all exported weights: f32 or bf16",
     .default_note = "as the source; trained ones as --state-dtype"},

    {"--device", "NAME", &device, WITH_DEVICE, &text_type, FIELD(device),
     .help = "auto, cuda, cuda:N, cpu or ref", .default_value = "auto"},
    {"--threads", "N", &device, WITH_DEVICE, &count_type, FIELD(threads), .help = "of the cpu device",
     .default_note = "$OMP_NUM_THREADS, or one for each physical core"},
    {"--tf32", NULL, &device, WITH_DEVICE, &switch_type, FIELD(allows_tf32),
     .help = "let a GPU round the operands of f32 products to TF32"},
    {"--cuda-graph", NULL, &device, WITH_DEVICE, &switch_type, FIELD(uses_cuda_graph),
     .help = "replay each step on a GPU as one CUDA graph, which pays when ops are small"},
    {"--swap-dir", "FOLDER", &device, WITH_DEVICE | IN_DATA, &text_type, FIELD(swap_folder),
     .help = "for the file of the slowest tier, and unpacked data",
     .default_note = "$TMPDIR if on a disk, or /var/tmp"},

    {"--machine", "NAME|FILE", &machine, WITH_STUDY | VARIES, &text_type, FIELD(machine),
     .help = "estimate for one of those below, or for a machine file"},
    {"--clock", "N%|NMHz", &clock, WITH_STUDY | VARIES, &clock_type, FIELD(clock),
     .help = "estimate with its cores at this clock; no card is changed"},

    {"--largest", "batch|seq", &question, IN_PLAN, &text_type, FIELD(largest),
     .help = "search for it, up to --batch or --seq if that is given"},
    {"--max-slowdown", "X|N%", &question, IN_PLAN, &slowdown_type, FIELD(most_slowdown),
     .help = "the most that a step may take, over its compute", .default_value = "1.1"},

    {"--family", "fc|cnn|rnn", &sweep, IN_SWEEP, &text_type, FIELD(family),
     .help = "a family of models over its usual depths and widths"},
    {"--run", NULL, &sweep, IN_SWEEP, &switch_type, FIELD(trains_points),
     .help = "really train each point for --steps (" SPELLED(DEFAULT_SWEEP_STEPS) "), and measure"},

    {"--budget", "SIZE|N%|none", &memory, WITH_MODEL | VARIES, &budget_type, FIELD(budget),
     .help = "the hard limit: 2GiB, 500MB, or a share of the need", .default_note = "what is free",
     .synonyms = "memory max-memory memory-limit"},
    {"--host-budget", "SIZE|none", &memory, WITH_MODEL | VARIES, &host_limit_type, FIELD(host_budget_bytes),
     .help = "the limit of a GPU's pinned memory, or of the cpu's swap file", .default_note = "what is free"},
    {"--disk-budget", "SIZE|none", &memory, WITH_MODEL | VARIES, &host_limit_type, FIELD(disk_budget_bytes),
     .help = "the limit of the file that a GPU's host spills to", .default_note = "what is free"},
    {"--disk-writes", "SIZE|none", &wear, WITH_RUN, &host_limit_type, FIELD(disk_write_bytes),
     .help = "the most that the whole run may write to disk", .default_value = "50TB"},
    {"--link-speed", "SIZE/s", &memory, WITH_DEVICE | VARIES, &speed_type, FIELD(link_bytes_per_s),
     .help = "a cap on the speed of swapping; with --trace or --machine, its speed"},

    {"--policy", "NAME", &planner, WITH_MODEL | VARIES, &text_type, FIELD(policy),
     .help = "one of those below", .default_value = "auto"},
    {"--effort", "LEVEL", &planner, WITH_MODEL | VARIES, &text_type, FIELD(effort),
     .help = "of the search: low, normal or high", .default_value = "normal"},
    {"--keep", "PATTERN", &planner, WITH_MODEL, &keep_type, FIELD(overrides),
     .help = "keep the tensors whose names match, such as 'h.0.*'"},
    {"--swap", "PATTERN", &planner, WITH_MODEL, &swap_type, FIELD(overrides), .help = "swap them"},
    {"--recompute", "PATTERN", &planner, WITH_MODEL, &recompute_type, FIELD(overrides),
     .help = "recompute them; all three may be repeated, and the last match counts"},

    {"--report", "FILE.html", &report, WITH_REPORT, &output_file_type, FIELD(report_path),
     .help = "write a page of charts that needs nothing but a browser"},
    {"--compare", "POLICIES", &report, WITH_ONE_PLAN, &policy_set_type, FIELD(compared_policies),
     .help = "those that it plots, such as auto,dtr; or all, or none", .default_note = "six"},

    {"--trace", "FILE", &files, WITH_STUDY, &text_type, FIELD(trace_path),
     .help = "plan this trace in place of a model"},
    {"--plan", "FILE", &files, WITH_ONE_PLAN, &text_type, FIELD(plan_path),
     .help = "check a saved plan and use it as it is"},
    {"--save-trace", "FILE", &files, WITH_ONE_PLAN, &output_file_type, FIELD(saved_trace_path),
     .help = "write the trace as JSON, gzipped if FILE ends in .gz"},
    {"--save-plan", "FILE", &files, WITH_ONE_PLAN, &output_file_type, FIELD(saved_plan_path),
     .help = "write the plan likewise"},
    {"--save-timeline", "FILE", &files, WITH_ONE_PLAN, &output_file_type, FIELD(saved_timeline_path),
     .help = "write the predicted and measured step for Perfetto or Chrome"},
    {"--save-tensors", "FILE", &files, WITH_ONE_PLAN, &output_file_type, FIELD(saved_tensors_path),
     .help = "write the tensors, with decisions and reasons, as CSV"},
    {"--save-ops", "FILE", &files, WITH_ONE_PLAN, &output_file_type, FIELD(saved_ops_path),
     .help = "write the ops, with times and FLOPs, as CSV"},
    {"--save-machine", "FILE", &files, IN_CHECK, &output_file_type, FIELD(saved_machine_path),
     .help = "write the measurements, for --machine FILE on any computer"},
    {"--csv", "FILE", &files, IN_SWEEP, &output_file_type, FIELD(csv_path),
     .help = "write the points as CSV"},
    {"--explain", NULL, &files, IN_PLAN, &switch_type, FIELD(explains),
     .help = "list each decision with its reason"},
};
static_assert(COUNT_OF(rows) <= MOST_OPTIONS, "job_options.is_set has a place for each row");

const option_row *option_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(rows) ? &rows[index] : NULL;
}

const option_row *option_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (text_equal(rows[i].name, name)) {
            return &rows[i];
        }
    }
    return NULL;
}

job_options options_defaults(void)
{
    job_options options = {0};
    for (const option_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (row->default_value) {
            trainrt_status status =
                row->type->parse(row->default_value, (char *)&options + row->offset, NULL);
            assert(status == TRAINRT_OK);
            (void)status;
        }
    }
    return options;
}

trainrt_status options_parse(job_options *options, const option_row *row, const char *text,
                             trainrt_error *error)
{
    job_options changed = *options;
    TRY(row->type->parse(text, (char *)&changed + row->offset, error));
    options_mark_set(&changed, row);
    *options = changed;
    return TRAINRT_OK;
}

bool options_is_set(const job_options *options, const char *name)
{
    const option_row *row = option_find(name);
    assert(row);
    return options->is_set[row - rows];
}

void options_mark_set(job_options *options, const option_row *row)
{
    options->is_set[row - rows] = true;
}

value_text options_format(const job_options *options, const option_row *row)
{
    assert(row->type->format);
    return row->type->format((const char *)options + row->offset);
}
