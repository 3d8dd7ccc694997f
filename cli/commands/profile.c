/* `trainrt profile`: trains a few steps and shows where the time goes. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "job/run.h"

/* Two steps are timed op by op. The rest run under the plan that is made from them. */
#define PROFILED_STEPS 2
#define DEFAULT_STEPS 5
#define LISTED_OPS 10

/* One op, or all the ops of a phase and class. The strings belong to the trace. */
typedef struct {
    const char *name;
    const char *phase;
    const char *op_class;
    int64_t count;
    double seconds;
} time_row;

static trainrt_status read_rows(const trainrt_trace *trace, time_row *rows, int64_t count,
                                trainrt_error *error)
{
    for (int64_t index = 0; index < count; index++) {
        trainrt_op_report op = {.size = sizeof op};
        TRY(trainrt_trace_op(trace, index, &op, error));
        rows[index] = (time_row){op.name, op.phase, op.op_class, 1, op.seconds};
    }
    return TRAINRT_OK;
}

static int compare_slowest_first(const void *a, const void *b)
{
    double first = ((const time_row *)a)->seconds;
    double second = ((const time_row *)b)->seconds;
    return (first < second) - (first > second);
}

/* Sums the rows by phase and class, in place, and returns how many groups there are. */
static size_t merge_groups(time_row *rows, size_t count)
{
    size_t groups = 0;
    for (size_t i = 0; i < count; i++) {
        time_row row = rows[i];
        time_row *group = rows;
        while (group < rows + groups &&
               !(text_equal(group->phase, row.phase) && text_equal(group->op_class, row.op_class))) {
            group++;
        }
        if (group == rows + groups) {
            rows[groups++] = (time_row){.phase = row.phase, .op_class = row.op_class};
        }
        group->count++;
        group->seconds += row.seconds;
    }
    return groups;
}

static trainrt_status print_row(const options *given, const time_row *row, double total_seconds,
                                trainrt_error *error)
{
    if (given->prints_json) {
        event_begin(row->name ? "op" : "op_group");
        if (row->name) {
            event_text("name", row->name);
        }
        event_text("phase", row->phase);
        event_text("class", row->op_class);
        event_integer("ops", row->count);
        event_number("seconds", row->seconds);
        return event_end(error);
    }
    printf("  %10s %5.1f%%  %-8s %-9s ", format_seconds(row->seconds).text,
           100 * row->seconds / total_seconds, row->phase, row->op_class);
    if (row->name) {
        output_print(stdout, "%s\n", row->name);
    } else {
        printf("%" PRId64 " op%s\n", row->count, row->count == 1 ? "" : "s");
    }
    return TRAINRT_OK;
}

static trainrt_status print_tables(const options *given, time_row *rows, size_t count, double total_seconds,
                                   trainrt_error *error)
{
    qsort(rows, count, sizeof *rows, compare_slowest_first);
    fputs(given->prints_json ? "" : "\nThe slowest ops:\n", stdout);
    for (size_t i = 0; i < count && i < LISTED_OPS; i++) {
        TRY(print_row(given, &rows[i], total_seconds, error));
    }
    size_t groups = merge_groups(rows, count);
    qsort(rows, groups, sizeof *rows, compare_slowest_first);
    fputs(given->prints_json ? "" : "\nAll ops, by phase and class:\n", stdout);
    for (size_t i = 0; i < groups; i++) {
        TRY(print_row(given, &rows[i], total_seconds, error));
    }
    return TRAINRT_OK;
}

static trainrt_status print_op_times(const job *work, const trainrt_trace_report *trace, trainrt_error *error)
{
    time_row *rows = NEW_ARRAY(time_row, trace->op_count);
    if (!rows) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = read_rows(trainrt_trainer_trace(work->trainer), rows, trace->op_count, error);
    if (status == TRAINRT_OK) {
        status = print_tables(work->given, rows, (size_t)trace->op_count, trace->compute_seconds, error);
    }
    memory_free(rows);
    return status;
}

static void print_step_times(const run_result *result)
{
    const overview *facts = &result->facts;
    printf("\nstep     %s of compute; with replays and waits %s predicted, and %s measured\n",
           format_seconds(facts->trace.compute_seconds).text,
           format_seconds(overview_step_seconds(facts)).text, format_seconds(result->step_seconds).text);
    if (facts->plan.out_bytes > 0 && facts->trace.out_bytes_per_s > 0) {
        printf("link     busy for %s out, at %sB/s, and for %s in, at %sB/s\n",
               format_seconds((double)facts->plan.out_bytes / facts->trace.out_bytes_per_s).text,
               format_quantity(facts->trace.out_bytes_per_s).text,
               format_seconds((double)facts->plan.in_bytes / facts->trace.in_bytes_per_s).text,
               format_quantity(facts->trace.in_bytes_per_s).text);
    }
}

static trainrt_status profile(job *work, trainrt_error *error)
{
    if (work->steps < PROFILED_STEPS) {
        return FAIL(error, TRAINRT_INVALID, "profile needs --steps %d or more", PROFILED_STEPS);
    }
    run_result result;
    TRY(run_job(work, (run_options){.prints_events = work->given->prints_json}, &result, error));
    if (result.facts.trainer.profiled) {
        TRY(print_op_times(work, &result.facts.trace, error));
        if (!work->given->prints_json) {
            print_step_times(&result);
        }
    }
    return run_finish(work, &result, error);
}

trainrt_status profile_command(const options *given, trainrt_error *error)
{
    job *work;
    TRY(job_create(given, (job_purpose){.default_steps = DEFAULT_STEPS}, &work, error));
    trainrt_status status = profile(work, error);
    job_destroy(work);
    return status;
}
