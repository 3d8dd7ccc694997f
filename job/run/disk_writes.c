/* The planner limits the writes of one update. It gets what the checkpoints, the validations and the export
 * leave of the run's limit, divided by the steps that remain. Those are known only from a plan, so the first
 * plan gets the whole limit, and another is made only if that one writes too much. */
#include "job/run/disk_writes.h"

#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "base/text.h"
#include "base/words/quantities.h"
#include "job/options/rules.h"
#include "job/setup/advice.h"
#include "job/setup/overview.h"
#include "job/store/checkpoint_manager.h"
#include "runtime/trainer/disk_wear.h"

/* Of a common SSD, for a machine whose disk has no known speed. It only spaces the expected checkpoints. */
#define USUAL_WRITE_BYTES_PER_S 1e9
/* A plan that writes less is slower, so its run has more checkpoints and leaves less again. */
#define MOST_PLANS 4
/* A run that only saves is told what it will write from this much on. */
#define NOTABLE_BYTES 1e11
/* From this share of the limit on, the plan may have been slowed to obey it. */
#define NEAR_LIMIT_SHARE 0.5

/* Of the steps that remain. They are doubles, since a run can be too long to count in bytes. */
typedef struct {
    double steps;
    double update_bytes;   /* of one */
    double swapping_bytes; /* beside the updates: to fill the swap file, and for validations and saves */
    double checkpoints;
    double saving_bytes; /* of the checkpoints and the export */
} run_writes;

static double total_bytes(const run_writes *writes)
{
    return writes->steps * writes->update_bytes + writes->swapping_bytes + writes->saving_bytes;
}

static short_text bytes_text(double bytes)
{
    return format_with_unit(bytes, "B");
}

bool disk_writes_knows_length(const job_state *job)
{
    return job->options->steps > 0 ||
           dataset_describe(job->data)->samples[DATA_TRAINING] != TRAINRT_UNLIMITED;
}

/* With the one at the end. */
static double count_checkpoints(const job_state *job, const overview *facts, int64_t taken_steps,
                                int64_t checkpoint_bytes)
{
    int64_t interval_steps = job->options->save_interval_steps;
    if (interval_steps > 0) {
        int64_t on_the_way = (job->steps - 1) / interval_steps - taken_steps / interval_steps;
        return (double)(on_the_way + 1);
    }
    const trainrt_trace_report *trace = &facts->trace;
    double speed = trace->host_is_disk ? trace->out_bytes_per_s : trace->disk_write_bytes_per_s;
    double save_seconds = (double)checkpoint_bytes / (speed > 0 ? speed : USUAL_WRITE_BYTES_PER_S);
    double steps_between = fmax(checkpoints_interval_seconds(save_seconds) / facts->update.predicted_seconds,
                                (double)checkpoints_least_interval_steps(job, checkpoint_bytes));
    return ceil((double)(job->steps - taken_steps) / steps_between);
}

static trainrt_status measure(const job_state *job, int64_t taken_steps, run_writes *writes,
                              trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    *writes = (run_writes){.steps = (double)(job->steps - taken_steps),
                           .update_bytes = (double)overview_written_bytes(&facts)};
    if (options_save_run(job->options)) {
        disk_needs needs;
        TRY(disk_room_measure(job, &needs, error));
        writes->checkpoints = count_checkpoints(job, &facts, taken_steps, needs.checkpoint_bytes);
        writes->saving_bytes =
            writes->checkpoints * (double)needs.checkpoint_bytes + (double)needs.export_bytes;
    }
    int64_t interval_steps = job->options->validation_interval_steps;
    double validations = 2 + (interval_steps > 0 ? floor(writes->steps / (double)interval_steps) : 0);
    double evaluations = validations * (double)job->validation_batches + writes->checkpoints;
    trainer_writes others = trainer_other_writes(job->trainer);
    writes->swapping_bytes = (double)others.filling_bytes + evaluations * (double)others.evaluation_bytes +
                             (validations + writes->checkpoints) * (double)others.finishing_bytes;
    return TRAINRT_OK;
}

static void append_cures(const job_state *job, const run_writes *writes, char *cures, size_t capacity)
{
    const job_options *options = job->options;
    bool has_adapter = model_describe(&job->network).lora_rank > 0;
    if (writes->update_bytes > 0) {
        trainrt_trace_report trace = {.size = sizeof trace};
        trainrt_trace_describe(trainrt_trainer_trace(job->trainer), &trace, NULL);
        text_append_item(cures, capacity,
                         trace.host_is_disk ? "a larger --budget" : "a larger --budget or --host-budget");
    }
    text_append_item(cures, capacity, "fewer steps");
    if (writes->update_bytes > 0) {
        text_append_item(cures, capacity, "more --accumulate for the same data");
    }
    if (writes->checkpoints > 1 && options->save_interval_steps > 0) {
        text_append_item(cures, capacity, "a longer --save-every");
    }
    if (!has_adapter && options->state_dtype == TRAINRT_F32) {
        text_append_item(cures, capacity, "--state-dtype bf16");
    }
    if (!has_adapter && text_equal(options->optimizer, "adamw")) {
        text_append_item(cures, capacity, "--optimizer adamw-8bit");
    }
    if (!has_adapter && model_reads_tokens(&job->network)) {
        text_append_item(cures, capacity, "--lora");
    }
}

/* `leanest` is the planner's word on the least that it can write, or "". */
static trainrt_status refuse(const job_state *job, const run_writes *writes, const char *leanest,
                             trainrt_error *error)
{
    event_line line = {""};
    LINE_APPEND(line, "the run would write %s to disk in %.0f step%s", bytes_text(total_bytes(writes)).text,
                writes->steps, writes->steps == 1 ? "" : "s");
    if (writes->checkpoints > 0) {
        LINE_APPEND(line, ", with %s in %.0f checkpoint%s and the export",
                    bytes_text(writes->saving_bytes).text, writes->checkpoints,
                    writes->checkpoints == 1 ? "" : "s");
    }
    LINE_APPEND(line, "; that wears a disk, so --disk-writes allows %s",
                bytes_text((double)job->options->disk_write_bytes).text);
    if (leanest[0]) {
        LINE_APPEND(line, ". Replays cannot save enough (%.200s)", leanest);
    }
    char cures[256] = "";
    append_cures(job, writes, cures, sizeof cures);
    return FAIL(error, TRAINRT_DOES_NOT_FIT, "%s. Raise that limit or make it none, or write less with: %s",
                line.text, cures);
}

/* To the planner 0 means no limit, and one byte allows no write either. */
static int64_t share_of_update(double bytes, double steps)
{
    return (int64_t)fmax(fmin(bytes / steps, (double)LARGEST_TOTAL_BYTES), 1);
}

static trainrt_status plan_within(job_state *job, int64_t update_bytes, trainrt_error *error)
{
    trainrt_plan_options planning = job_plan_options(job->options);
    planning.disk_write_bytes = update_bytes;
    return job->options->plan_path ? job_plan(job, error) : job_restart(job, &planning, error);
}

/* A refusal that names no budget may be for the writes. It is, if there is a plan without their limit. */
static trainrt_status explain_refusal(job_state *job, int64_t taken_steps, bool *is_over_limit,
                                      trainrt_error *error)
{
    trainrt_error refusal = *error;
    run_writes writes;
    TRY(plan_within(job, 0, error));
    TRY(measure(job, taken_steps, &writes, error));
    *is_over_limit = true;
    return refuse(job, &writes, refusal.message, error);
}

static trainrt_status plan_run(job_state *job, int64_t taken_steps, bool *is_over_limit, trainrt_error *error)
{
    const job_options *options = job->options;
    double limit_bytes = (double)options->disk_write_bytes;
    double left_bytes = limit_bytes;
    run_writes writes = {.steps = (double)(job->steps - taken_steps)};
    for (int32_t plans = 0; plans < (options->plan_path ? 1 : MOST_PLANS) && left_bytes > 0; plans++) {
        trainrt_status status = plan_within(job, share_of_update(left_bytes, writes.steps), error);
        if (status == TRAINRT_DOES_NOT_FIT && error->working_budget_bytes == 0 && !options->plan_path) {
            return explain_refusal(job, taken_steps, is_over_limit, error);
        }
        TRY(status);
        TRY(measure(job, taken_steps, &writes, error));
        left_bytes = limit_bytes - writes.swapping_bytes - writes.saving_bytes;
        if (total_bytes(&writes) <= limit_bytes) {
            trainer_limit_writes(job->trainer, share_of_update(left_bytes, writes.steps));
            return TRAINRT_OK;
        }
    }
    *is_over_limit = true;
    return refuse(job, &writes, "", error);
}

trainrt_status disk_writes_plan(job_state *job, int64_t taken_steps, bool *is_over_limit,
                                trainrt_error *error)
{
    bool is_over = false;
    bool has_limit = job->options->disk_write_bytes != TRAINRT_UNLIMITED && taken_steps < job->steps;
    trainrt_status status = has_limit ? plan_run(job, taken_steps, &is_over, error) : job_plan(job, error);
    if (has_limit && !is_over && status == TRAINRT_DOES_NOT_FIT) {
        advice_append(job, error);
    }
    if (is_over) {
        trainrt_trainer_destroy(job->trainer);
        job->trainer = NULL;
    }
    if (is_over_limit) {
        *is_over_limit = is_over;
    }
    return status;
}

trainrt_status disk_writes_tell(const job_state *job, int64_t taken_steps, trainrt_fields *fields,
                                trainrt_error *error)
{
    run_writes writes = {0};
    TRY(taken_steps < job->steps ? measure(job, taken_steps, &writes, error) : TRAINRT_OK);
    if (fields) {
        fields_add_number(fields, "run_disk_write_bytes", round(total_bytes(&writes)));
    }
    if (writes.update_bytes == 0 && total_bytes(&writes) < NOTABLE_BYTES) {
        return TRAINRT_OK;
    }
    event_line line = {""};
    LINE_APPEND(line, "writes   about %s to disk in %.0f step%s", bytes_text(total_bytes(&writes)).text,
                writes.steps, writes.steps == 1 ? "" : "s");
    if (writes.checkpoints > 0) {
        LINE_APPEND(line, ", with checkpoints and the export");
    }
    if (job->options->disk_write_bytes != TRAINRT_UNLIMITED) {
        LINE_APPEND(line, "; --disk-writes allows %s",
                    bytes_text((double)job->options->disk_write_bytes).text);
    }
    if (total_bytes(&writes) > NEAR_LIMIT_SHARE * (double)job->options->disk_write_bytes) {
        LINE_APPEND(line, ", and a higher limit may allow a faster plan");
    }
    events_info(job->events, "%s", line.text);
    return TRAINRT_OK;
}
