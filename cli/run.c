/* The training loop, the test that follows it, and their summary. */
#include "cli/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/size.h"
#include "cli/commands.h"
#include "cli/event.h"
#include "cli/output.h"
#include "cli/process.h"
#include "cli/progress.h"
#include "cli/save.h"

#define TIMED_STEPS 1000

/* A ring of the latest times, so that memory does not grow with the run. */
typedef struct {
    double seconds[TIMED_STEPS];
    int64_t count;
} step_times;

static int compare_seconds(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_seconds(step_times *times)
{
    size_t count = (size_t)size_min(times->count, TIMED_STEPS);
    qsort(times->seconds, count, sizeof times->seconds[0], compare_seconds);
    return (times->seconds[(count - 1) / 2] + times->seconds[count / 2]) / 2;
}

static progress start_progress(const job *work, const char *label, int64_t steps)
{
    const sample_layout *layout = &dataset_describe(work->data)->layout;
    if (layout->kind == DATA_TOKENS) {
        return progress_start(label, steps, work->batch_size * layout->sequence, "tokens");
    }
    return progress_start(label, steps, work->batch_size, "images");
}

static trainrt_status print_step(const trainrt_step_report *step, trainrt_error *error)
{
    event_begin("step");
    event_integer("step", step->step);
    event_number("loss", step->loss);
    event_number("seconds", step->seconds);
    event_number("lr", step->learning_rate);
    return event_end(error);
}

/* Once profiling has ended, and after every later change of plan. */
static trainrt_status print_news(const job *work, const trainrt_step_report *step, trainrt_error *error)
{
    if (step->step == work->steps || (!step->profiling && !step->replanned)) {
        return TRAINRT_OK;
    }
    overview facts;
    TRY(overview_of_job(work, &facts, error));
    if (facts.trainer.profiled) {
        output_erase_bar();
        fprintf(stderr, "measured after step %" PRId64 ", and %s\n", step->step,
                step->replanned ? "planned again" : "the plan stays");
        overview_print_plan(stderr, &facts);
    }
    return TRAINRT_OK;
}

static trainrt_status take_step(job *work, run_options wanted, int64_t index, trainrt_step_report *step,
                                trainrt_error *error)
{
    TRY(job_feed(work, DATA_TRAINING, index, error));
    TRY(trainrt_trainer_step(work->trainer, step, error));
    if (wanted.losses) {
        wanted.losses[index] = step->loss;
    }
    if (wanted.prints_events) {
        TRY(print_step(step, error));
    }
    if (!isfinite(step->loss)) {
        return FAIL(error, COMMAND_FAILED,
                    "the loss is not finite at step %" PRId64 "; try a lower --lr, a --warmup or --clip 1",
                    step->step);
    }
    return print_news(work, step, error);
}

static trainrt_status train(job *work, run_options wanted, run_result *result, trainrt_error *error)
{
    step_times times = {.count = 0};
    progress bar = start_progress(work, "step", work->steps);
    do {
        trainrt_step_report step = {.size = sizeof step};
        TRY(take_step(work, wanted, result->steps++, &step, error));
        progress_update(&bar, result->steps, step.loss);
        result->loss = step.loss;
        result->step_seconds = step.seconds;
        if (!step.profiling) {
            times.seconds[times.count++ % TIMED_STEPS] = step.seconds;
        }
    } while (result->steps < work->steps && !process_is_interrupted());
    if (times.count > 0) {
        result->step_seconds = median_seconds(&times);
    }
    return TRAINRT_OK;
}

typedef struct {
    double loss;
    double correct;
    double count;
} test_totals;

static trainrt_status test_batch(job *work, int64_t index, test_totals *totals, trainrt_error *error)
{
    float loss;
    float correct;
    float count;
    TRY(job_feed(work, DATA_TEST, index, error));
    TRY(trainrt_trainer_evaluate(work->trainer, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_LOSS, 0, &loss, sizeof loss, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_CORRECT, 0, &correct, sizeof correct, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_COUNT, 0, &count, sizeof count, error));
    totals->loss += (double)loss * count;
    totals->correct += correct;
    totals->count += count;
    return TRAINRT_OK;
}

static trainrt_status test(job *work, run_result *result, trainrt_error *error)
{
    int64_t batches = dataset_batch_count(work->data, DATA_TEST, work->batch_size);
    progress bar = start_progress(work, "test", batches);
    test_totals totals = {0};
    for (int64_t index = 0; index < batches; index++) {
        if (process_is_interrupted()) {
            return TRAINRT_OK;
        }
        TRY(test_batch(work, index, &totals, error));
        progress_update(&bar, index + 1, totals.loss / totals.count);
    }
    result->is_tested = true;
    result->test_loss = totals.loss / totals.count;
    result->accuracy = totals.correct / totals.count;
    return TRAINRT_OK;
}

trainrt_status run_job(job *work, run_options wanted, run_result *result, trainrt_error *error)
{
    *result = (run_result){0};
    TRY(overview_of_job(work, &result->facts, error));
    overview_print(stderr, work, &result->facts);
    TRY(trainrt_trainer_start(work->trainer, error));
    process_defer_interrupts();
    TRY(train(work, wanted, result, error));
    if (work->evaluates) {
        TRY(test(work, result, error));
    }
    output_erase_bar();
    if (process_is_interrupted()) {
        fprintf(stderr, "interrupted after step %" PRId64 "\n", result->steps);
    }
    TRY(overview_of_job(work, &result->facts, error));
    return trainrt_trainer_state_hash(work->trainer, result->state_hash, error);
}

void run_begin_summary(const run_result *result)
{
    event_begin("summary");
    event_integer("steps", result->steps);
    event_text("state_hash", result->state_hash);
    event_number("loss", result->loss);
    if (result->is_tested) {
        event_number("accuracy", result->accuracy);
        event_number("test_loss", result->test_loss);
    }
    if (process_is_interrupted()) {
        event_truth("interrupted", true);
    }
    event_number("step_seconds", result->step_seconds);
    overview_add_fields(&result->facts);
}

static void print_result(const run_result *result)
{
    printf("result   loss %.4f at step %" PRId64 "; %s a step\n", result->loss, result->steps,
           format_seconds(result->step_seconds).text);
    if (result->is_tested) {
        printf("         test accuracy %.2f%%, test loss %.4f\n", 100 * result->accuracy, result->test_loss);
    }
    printf("state    %s\n", result->state_hash);
}

trainrt_status run_finish(const job *work, const run_result *result, trainrt_error *error)
{
    /* The result of a long run is printed even if a file cannot be saved. */
    trainrt_status saved = save_trace_and_plan(work->given, trainrt_trainer_trace(work->trainer),
                                               trainrt_trainer_plan(work->trainer), error);
    if (work->given->prints_json) {
        run_begin_summary(result);
        TRY(event_end(error));
    } else {
        print_result(result);
    }
    return saved;
}
