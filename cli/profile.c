/* `trainrt profile`: trains a few steps and shows where the time goes. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/event.h"
#include "cli/output.h"
#include "cli/run.h"

/* Two steps are timed op by op. The rest run under the plan that is made from them. */
#define PROFILED_STEPS 2
#define DEFAULT_STEPS 5
#define LISTED_OPS 10

/* One op, or all the ops of a phase and class. The strings belong to the parsed trace. */
typedef struct {
    const char *name;
    const char *phase;
    const char *op_class;
    int64_t count;
    double seconds;
} time_row;

static trainrt_status parse_through(const trainrt_trace *trace, int descriptor, json_t **parsed,
                                    trainrt_error *error)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    TRY(trainrt_trace_save(trace, path, error));
    json_error_t fault;
    *parsed = json_load_file(path, 0, &fault);
    return *parsed ? TRAINRT_OK : FAIL(error, TRAINRT_IO_ERROR, "cannot read the trace back: %s", fault.text);
}

/* The library gives the times of single ops in the trace's file, so the trace passes through a scratch file.
 */
static trainrt_status parse_trace(const job *work, json_t **parsed, trainrt_error *error)
{
    const char *folder = work->given->swap_folder ? work->given->swap_folder : file_scratch_folder();
    int descriptor = file_open_scratch(folder);
    if (descriptor < 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot make a file in %s: %s", folder, strerror(errno));
    }
    trainrt_status status = parse_through(trainrt_trainer_trace(work->trainer), descriptor, parsed, error);
    close(descriptor);
    return status;
}

static const char *label_of(const json_t *op, const char *key)
{
    const char *label = json_string_value(json_object_get(op, key));
    return label ? label : "other";
}

static time_row row_of(const json_t *op)
{
    return (time_row){label_of(op, "name"), label_of(op, "phase"), label_of(op, "class"), 1,
                      json_number_value(json_object_get(op, "seconds"))};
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
        printf("%s\n", row->name);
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

static trainrt_status print_op_times(const job *work, double total_seconds, trainrt_error *error)
{
    json_t *trace;
    TRY(parse_trace(work, &trace, error));
    const json_t *ops = json_object_get(trace, "ops");
    size_t count = json_array_size(ops);
    time_row *rows = NEW_ARRAY(time_row, (int64_t)count);
    for (size_t i = 0; rows && i < count; i++) {
        rows[i] = row_of(json_array_get(ops, i));
    }
    trainrt_status status =
        rows ? print_tables(work->given, rows, count, total_seconds, error) : FAIL_OUT_OF_MEMORY(error);
    memory_free(rows);
    json_decref(trace);
    return status;
}

static void print_step_times(const run_result *result)
{
    const overview *facts = &result->facts;
    printf("\nstep     %s of compute; with replays and waits %s predicted, and %s measured\n",
           format_seconds(facts->trace.compute_seconds).text,
           format_seconds(facts->plan.predicted_seconds).text, format_seconds(result->step_seconds).text);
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
        TRY(print_op_times(work, result.facts.trace.compute_seconds, error));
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
