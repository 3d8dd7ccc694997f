/* `trainrt profile`: trains a few steps and shows where the time goes. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/words/quantities.h"
#include "job/options/defaults.h"
#include "study/commands/commands.h"

/* Two steps are timed op by op. The rest run under the plan that is made from them. */
#define PROFILED_STEPS 2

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

static trainrt_status send_row(event_sink *events, const time_row *row, double total_seconds,
                               trainrt_error *error)
{
    trainrt_fields fields = {.count = 0};
    event_line line = {""};
    LINE_APPEND(line, "  %10s %5.1f%%  %-8s %-9s ", format_seconds(row->seconds).text,
                100 * row->seconds / total_seconds, row->phase, row->op_class);
    if (row->name) {
        fields_add_text(&fields, "name", row->name);
        LINE_APPEND(line, "%s", row->name);
    } else {
        LINE_APPEND(line, "%" PRId64 " op%s", row->count, row->count == 1 ? "" : "s");
    }
    fields_add_text(&fields, "phase", row->phase);
    fields_add_text(&fields, "class", row->op_class);
    fields_add_integer(&fields, "ops", row->count);
    fields_add_number(&fields, "seconds", row->seconds);
    return events_send(events, row->name ? "op" : "op_group", line.text, &fields, error);
}

static trainrt_status send_tables(event_sink *events, time_row *rows, size_t count, double total_seconds,
                                  trainrt_error *error)
{
    qsort(rows, count, sizeof *rows, compare_slowest_first);
    events_result(events, "%s", "");
    events_result(events, "The slowest ops:");
    for (size_t i = 0; i < count && i < LISTED_OPS; i++) {
        TRY(send_row(events, &rows[i], total_seconds, error));
    }
    size_t groups = merge_groups(rows, count);
    qsort(rows, groups, sizeof *rows, compare_slowest_first);
    events_result(events, "%s", "");
    events_result(events, "All ops, by phase and class:");
    for (size_t i = 0; i < groups; i++) {
        TRY(send_row(events, &rows[i], total_seconds, error));
    }
    return TRAINRT_OK;
}

static trainrt_status send_op_times(const job_state *job, const trainrt_trace_report *trace,
                                    trainrt_error *error)
{
    time_row *rows = NEW_ARRAY(time_row, trace->op_count);
    if (!rows) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = read_rows(trainrt_trainer_trace(job->trainer), rows, trace->op_count, error);
    if (status == TRAINRT_OK) {
        status = send_tables(job->events, rows, (size_t)trace->op_count, trace->compute_seconds, error);
    }
    memory_free(rows);
    return status;
}

static void tell_step_and_link(const training_run *run)
{
    const overview *facts = &run->facts;
    event_sink *events = run->job->events;
    events_result(events, "%s", "");
    events_result(events, "step     %s of compute; with replays and waits %s predicted, and %s measured",
                  format_seconds(facts->compute_seconds).text,
                  format_seconds(facts->update.predicted_seconds).text,
                  format_seconds(run->step_seconds).text);
    if (facts->update.out_bytes > 0 && facts->trace.out_bytes_per_s > 0) {
        events_result(events, "link     busy for %s out, at %sB/s, and for %s in, at %sB/s",
                      format_seconds((double)facts->update.out_bytes / facts->trace.out_bytes_per_s).text,
                      format_quantity(facts->trace.out_bytes_per_s).text,
                      format_seconds((double)facts->update.in_bytes / facts->trace.in_bytes_per_s).text,
                      format_quantity(facts->trace.in_bytes_per_s).text);
    }
    if (facts->update.read_bytes > 0) {
        events_result(
            events, "disk     busy for %s reading, at %sB/s, and for %s writing, at %sB/s",
            format_seconds((double)facts->update.read_bytes / facts->trace.disk_read_bytes_per_s).text,
            format_quantity(facts->trace.disk_read_bytes_per_s).text,
            format_seconds((double)facts->update.write_bytes / facts->trace.disk_write_bytes_per_s).text,
            format_quantity(facts->trace.disk_write_bytes_per_s).text);
    }
}

trainrt_status profile_command(trainrt_job *handle, trainrt_error *error)
{
    job_purpose purpose = {.default_steps = DEFAULT_PROFILE_STEPS};
    TRY(job_create(&handle->options, purpose, &handle->events, &handle->state, error));
    if (handle->state->steps < PROFILED_STEPS) {
        return FAIL(error, TRAINRT_INVALID, "profile needs --steps %d or more", PROFILED_STEPS);
    }
    training_run *run = &handle->run;
    run->job = handle->state;
    run->sends_steps = true;
    TRY(run_to_end(run, error));
    if (!run->has_begun) {
        return TRAINRT_OK;
    }
    if (run->facts.trainer.profiled) {
        TRY(send_op_times(run->job, &run->facts.trace, error));
        tell_step_and_link(run);
    }
    return command_conclude_run(run, NULL, error);
}
