/* Tries the options that save memory at some cost to the result, by planning the job with them. */
#include "job/setup/advice.h"

#include <string.h>

#include "job/options/table.h"
#include "job/setup/sources.h"

enum { EIGHT_BIT_MOMENTS, BF16_STATE, LORA, NF4, SAVING_COUNT };

static const struct {
    const char *flag;
    const char *value;
} savings[SAVING_COUNT] = {
    [EIGHT_BIT_MOMENTS] = {"--optimizer", "adamw-8bit"},
    [BF16_STATE] = {"--state-dtype", "bf16"},
    [LORA] = {"--lora", "16"},
    [NF4] = {"--quantize", "nf4"},
};

typedef uint32_t saving_set;

#define ONLY(saving) ((saving_set)1 << (saving))
#define NARROW_STATE (ONLY(EIGHT_BIT_MOMENTS) | ONLY(BF16_STATE))

/* From the least lossy to the most. */
static const saving_set candidates[] = {
    ONLY(EIGHT_BIT_MOMENTS),
    ONLY(BF16_STATE),
    NARROW_STATE,
    ONLY(LORA),
    ONLY(LORA) | NARROW_STATE,
    ONLY(LORA) | ONLY(NF4),
    ONLY(LORA) | ONLY(NF4) | NARROW_STATE,
};

/* LoRA on random weights would learn little, so it is offered only where there are trained ones. */
static saving_set savings_left(const job_state *job)
{
    const job_options *options = job->options;
    model_report report = model_describe(&job->network);
    bool has_base = report.has_weights || report.is_planned_as_folder;
    return (text_equal(options->optimizer, "adamw") ? ONLY(EIGHT_BIT_MOMENTS) : 0) |
           (options->state_dtype == TRAINRT_F32 ? ONLY(BF16_STATE) : 0) |
           (has_base && report.lora_rank == 0 ? ONLY(LORA) : 0) |
           (has_base && options->quantization == NULL ? ONLY(NF4) : 0);
}

/* Opens the model again, since LoRA and quantising cannot be undone. The data stays as it is. */
static trainrt_status check_with_new_graph(job_state *trial, bool is_planned_as_folder)
{
    trainrt_error unread;
    TRY(sources_open_model(trial->options, trial->events, &trial->network, &unread));
    if (is_planned_as_folder) {
        model_plan_as_folder(&trial->network);
    }
    TRY(sources_fit_model(trial->options, trial->data, &trial->network, &unread));
    int64_t sequence = dataset_describe(trial->data)->layout.sequence;
    TRY(model_build(&trial->network, trial->batch_size, sequence, &trial->graph, &unread));
    return job_check_fit(trial, &unread);
}

static bool fits_with(const job_state *job, saving_set chosen)
{
    job_options options = *job->options;
    for (int32_t i = 0; i < SAVING_COUNT; i++) {
        if ((chosen & ONLY(i)) != 0 &&
            options_parse(&options, option_find(savings[i].flag), savings[i].value, NULL) != TRAINRT_OK) {
            return false;
        }
    }
    event_sink unheard = {0};
    job_state trial = *job;
    trial.options = &options;
    trial.events = &unheard;
    if ((chosen & ~NARROW_STATE) == 0) {
        return job_check_fit(&trial, NULL) == TRAINRT_OK;
    }
    trial.network = (model){0};
    trial.graph = NULL;
    bool fits =
        check_with_new_graph(&trial, model_describe(&job->network).is_planned_as_folder) == TRAINRT_OK;
    trainrt_graph_destroy(trial.graph);
    model_close(&trial.network);
    return fits;
}

static void append_flags(saving_set chosen, char *text, size_t capacity)
{
    for (int32_t i = 0; i < SAVING_COUNT; i++) {
        if ((chosen & ONLY(i)) != 0) {
            text_append(text, capacity, " %s %s", savings[i].flag, savings[i].value);
        }
    }
}

void advice_append(const job_state *job, trainrt_error *refusal)
{
    /* A saved plan or a stored run fixes these options, and a study of many jobs reads no message. */
    const job_options *options = job->options;
    if (refusal == NULL || options->plan_path || options->resumes || job->purpose.evaluates_only ||
        job->purpose.is_quiet) {
        return;
    }
    saving_set left = savings_left(job);
    saving_set tried[COUNT_OF(candidates)];
    bool fits[COUNT_OF(candidates)];
    char advice[256] = "";
    for (size_t i = 0; i < COUNT_OF(candidates) && !events_is_stopped(job->events); i++) {
        tried[i] = candidates[i] & left;
        bool is_news = tried[i] != 0;
        for (size_t earlier = 0; earlier < i; earlier++) {
            bool only_adds = fits[earlier] && (tried[earlier] & ~tried[i]) == 0;
            is_news = is_news && !only_adds && tried[earlier] != tried[i];
        }
        fits[i] = is_news && fits_with(job, tried[i]);
        if (fits[i]) {
            text_append(advice, sizeof advice, advice[0] ? ", or with" : "; the job fits these budgets with");
            append_flags(tried[i], advice, sizeof advice);
        }
    }
    /* Half of a list of flags would not fit. */
    if (strlen(refusal->message) + strlen(advice) < sizeof refusal->message) {
        text_append(refusal->message, sizeof refusal->message, "%s", advice);
    }
}
