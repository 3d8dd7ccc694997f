/* A job's options, as plain data. Each field belongs to a row of the table in table.c. */
#ifndef JOB_OPTIONS_OPTIONS_H
#define JOB_OPTIONS_OPTIONS_H

#include <stdbool.h>

#include "trainrt.h"

#define LARGEST_REPEAT_COUNT 256
#define MOST_OPTIONS 128

typedef struct {
    const char *items[LARGEST_REPEAT_COUNT];
    int32_t count;
} text_list;

typedef struct {
    trainrt_override items[LARGEST_REPEAT_COUNT];
    int32_t count;
} override_list;

/* At most one is not 0. */
typedef struct {
    int64_t bytes;
    double share;
} budget_choice;

/* At most one is not 0 or NULL. */
typedef struct {
    const char *path;
    double share;
} validation_choice;

/* At most one is not 0. */
typedef struct {
    double hz;
    double share;
} clock_choice;

/* A bit for each index of trainrt_policy_name. */
typedef uint64_t policy_set;

/* In a sweep, an option whose text may list several values. */
typedef struct {
    const char *name;
    const char *text;
} varied_option;

typedef struct {
    varied_option items[LARGEST_REPEAT_COUNT];
    int32_t count;
} varied_list;

/* An option that is not set has its row's default value, or else is zero. The strings are borrowed. */
typedef struct {
    const char *model;
    const char *base_model; /* of an adapter, in place of the one that it names */
    text_list settings;
    text_list data;
    const char *text_column;
    text_list instruction_columns;
    const char *output_column;
    const char *prompt_column;
    const char *completion_column;
    const char *messages_column;
    int64_t token_bits;
    const char *tokenizer_folder;
    validation_choice validation;
    bool skips_augmentation;
    int64_t batch; /* the samples of one micro-batch */
    int64_t sequence;

    int64_t micro_batches; /* whose gradients make one update */
    text_list frozen;
    int64_t lora_rank;
    int64_t validation_interval_steps;
    int64_t steps;
    int64_t epochs;
    int64_t seed;
    const char *optimizer;
    double learning_rate;
    double weight_decay;
    double momentum;
    double clip;
    int64_t warmup_steps;
    const char *schedule;
    trainrt_dtype dtype;
    trainrt_dtype state_dtype;
    const char *quantization;
    int64_t slice_limit_bytes;

    const char *device;
    int64_t threads;
    bool allows_tf32;
    bool uses_cuda_graph;
    const char *swap_folder;

    const char *machine;
    clock_choice clock;
    const char *largest;
    double most_slowdown;

    varied_list varied;
    const char *family;

    budget_choice budget;
    int64_t host_budget_bytes;
    int64_t disk_budget_bytes;
    int64_t disk_write_bytes; /* of the whole run */
    double link_bytes_per_s;
    const char *policy;
    const char *effort;
    override_list overrides;

    const char *out_folder;
    int64_t save_interval_steps;
    bool resumes;
    bool overwrites;
    bool merges_lora;
    trainrt_dtype saved_dtype;

    const char *trace_path;
    const char *plan_path;
    const char *saved_trace_path;
    const char *saved_plan_path;
    const char *saved_timeline_path;
    const char *saved_tensors_path;
    const char *saved_ops_path;
    const char *saved_machine_path;
    const char *report_path;
    const char *csv_path;
    policy_set compared_policies;
    int64_t shown_samples;
    bool trains_points; /* a sweep trains each point instead of estimating it */
    bool explains;

    /* The rest are not options. */
    bool is_set[MOST_OPTIONS]; /* by the index of the row; options_is_set reads it */
    /* The job resumes a run that release 0.1 began. It then reads data, and chooses what LoRA trains, as that
     * release did. */
    bool began_in_first_release;
    const char *template_time; /* "now" in a chat template, as 2025-01-31T09:30:00; NULL for the clock's */
    const char *command_line;  /* the command that does the same, for a report to show */
} job_options;

#endif
