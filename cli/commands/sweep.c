/* `trainrt sweep`: plans or runs every combination of the flags' values, for a table, CSV and a page. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/process.h"
#include "job/job.h"
#include "job/save.h"
#include "study/axes.h"
#include "study/machines.h"
#include "study/point.h"
#include "study/report/page.h"

#define FIGURES_FORMAT "%10s %10s %10s %10s %8s %8s %11s %9s %6s %9s  %s\n"

typedef struct {
    const options *given;
    grid axes;
    point *points;
    int64_t done;
    trainrt_machine *here; /* whose peak counts where there is no --machine; may be NULL */
    int widths[MOST_AXES]; /* of the columns; 0 for an axis with one value */
} sweep;

static bool has_axis(const sweep *self, const char *flag_name)
{
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        if (text_equal(self->axes.axes[i].source->name, flag_name)) {
            return true;
        }
    }
    return false;
}

/* ---- Rows ---- */

static trainrt_status make_point(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    (void)error;
    const sweep *self = source;
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        const char *value = grid_value(&self->axes, index, i);
        size_t digits = strspn(value, "0123456789");
        if (value[digits] == '\0' && digits < 16) {
            row_integer(made, self->axes.axes[i].name, strtoll(value, NULL, 10));
        } else {
            row_text(made, self->axes.axes[i].name, value);
        }
    }
    point_add_cells(&self->points[index], made);
    return TRAINRT_OK;
}

static void print_header(sweep *self)
{
    FILE *stream = output_for_text(self->given);
    const char *basis = self->given->trace_path ? "predicted from the trace" : "estimated";
    output_print(stream, "%" PRId64 " point%s; times and energy are %s\n\n", self->axes.point_count,
                 self->axes.point_count == 1 ? "" : "s", self->given->runs ? "measured" : basis);
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        const axis *each = &self->axes.axes[i];
        for (int64_t index = 0; each->count > 1 && index < self->axes.point_count; index++) {
            size_t length = strlen(grid_value(&self->axes, index, i));
            self->widths[i] =
                (int)size_max(self->widths[i], size_max((int64_t)length, (int64_t)strlen(each->name)));
        }
        if (self->widths[i] > 0) {
            output_print(stream, "%-*s  ", self->widths[i], each->name);
        }
    }
    output_print(stream, FIGURES_FORMAT, "needs", "peak", "host", "copies", "replays", "slowdown", "step",
                 "samples/s", "FLOPs", "J/sample", "limit");
}

static short_text or_dash(double number, short_text text)
{
    return isfinite(number) ? text : (short_text){"-"};
}

static void print_figures(FILE *stream, const point *found)
{
    short_text replays, slowdown, utilization;
    snprintf(replays.text, sizeof replays.text, "%" PRId64, found->plan.replays);
    snprintf(slowdown.text, sizeof slowdown.text, "%.3f", found->slowdown);
    snprintf(utilization.text, sizeof utilization.text, "%.1f%%", 100 * found->flop_utilization);
    double joules = found->joules / found->samples;
    output_print(stream, FIGURES_FORMAT, size_format(found->unconstrained_bytes).text,
                 size_format(found->plan.device_peak_bytes).text,
                 size_format(found->plan.host_peak_bytes).text,
                 size_format(found->plan.out_bytes + found->plan.in_bytes).text, replays.text,
                 or_dash(found->slowdown, slowdown).text, format_seconds(found->step_seconds).text,
                 or_dash(found->samples, format_quantity(found->samples / found->step_seconds)).text,
                 or_dash(found->flop_utilization, utilization).text,
                 or_dash(joules, format_quantity(joules)).text, found->limit);
}

static trainrt_status print_point(const sweep *self, int64_t index, trainrt_error *error)
{
    FILE *stream = output_for_text(self->given);
    const point *found = &self->points[index];
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        if (self->widths[i] > 0) {
            output_print(stream, "%-*s  ", self->widths[i], grid_value(&self->axes, index, i));
        }
    }
    if (found->status == TRAINRT_OK) {
        print_figures(stream, found);
    } else if (found->working_budget_bytes > 0) {
        output_print(stream, "does not fit; %s would do\n", size_format(found->working_budget_bytes).text);
    } else {
        output_print(stream, "%s\n", found->message);
    }
    if (!self->given->prints_json) {
        return output_flush(error);
    }
    table_row made = {.count = 0};
    TRY(make_point(self, index, &made, error));
    event_begin("point");
    row_add_to_event(&made);
    return event_end(error);
}

/* ---- The sweep ---- */

/* Utilisation needs one peak for all points: a measured one for runs, and else the one that estimates use. */
static trainrt_status find_peak(sweep *self, const options *first, trainrt_error *error)
{
    trainrt_device_options device = device_of(self->given);
    device.name = first->device;
    device.threads = (int32_t)first->threads;
    if (first->machine || first->trace_path) {
        return TRAINRT_OK;
    }
    if (!first->runs) {
        output_say(TRAINRT_NOTE, "without --machine, the estimates are rough; `--machine this` measures");
        return trainrt_machine_create(&device, &self->here, error);
    }
    trainrt_status status = machines_measure(first, MEASURE_PEAK, &self->here, error);
    return status == TRAINRT_INVALID ? TRAINRT_OK : status;
}

static trainrt_status evaluate(sweep *self, int64_t index, trainrt_error *error)
{
    options wanted = *self->given;
    wanted.is_quiet = true;
    TRY(grid_apply(&self->axes, index, &wanted, error));
    if (index == 0) {
        TRY(find_peak(self, &wanted, error));
        print_header(self);
    }
    trainrt_machine_report here = {.size = sizeof here};
    TRY(self->here ? trainrt_machine_describe(self->here, &here, error) : TRAINRT_OK);
    double peak_flops_per_s = self->here ? machines_peak_flops_per_s(&here, &wanted) : NAN;
    return point_evaluate(&wanted, peak_flops_per_s, &self->points[index], error);
}

static trainrt_status evaluate_all(sweep *self, trainrt_error *error)
{
    process_defer_interrupts();
    while (self->done < self->axes.point_count && !process_is_interrupted()) {
        TRY(evaluate(self, self->done, error));
        if (self->given->runs && process_is_interrupted()) {
            break; /* its run was cut short */
        }
        TRY(print_point(self, self->done++, error));
    }
    return TRAINRT_OK;
}

static int64_t count_points(const sweep *self, trainrt_status status)
{
    int64_t count = 0;
    for (int64_t i = 0; i < self->done; i++) {
        count += self->points[i].status == status;
    }
    return count;
}

static trainrt_status save_files(const sweep *self, trainrt_error *error)
{
    const options *given = self->given;
    data_table points = {"points", self->done, make_point, self};
    if (given->csv_path) {
        TRY(table_save_csv(&points, given->csv_path, error));
    }
    if (!given->report_path) {
        return TRAINRT_OK;
    }
    table_row facts = {.count = 0};
    row_text(&facts, "page", "sweep");
    row_text(&facts, "version", trainrt_version());
    row_text(&facts, "command", given->command_line);
    row_text(&facts, "family", given->family);
    row_text(&facts, "trace", given->trace_path);
    row_integer(&facts, "axis_count", self->axes.axis_count);
    row_integer(&facts, "point_count", self->axes.point_count);
    TRY(page_save(&(page){&facts, &points, 1}, given->report_path, error));
    output_say(TRAINRT_NOTE, "the page is in %s", given->report_path);
    return TRAINRT_OK;
}

static trainrt_status conclude(const sweep *self, trainrt_error *error)
{
    const point *end = self->points + self->done;
    const point *unmetered = self->points;
    const point *invalid = self->points;
    while (unmetered < end && !unmetered->meter_note) {
        unmetered++;
    }
    while (invalid < end && invalid->status != TRAINRT_INVALID) {
        invalid++;
    }
    if (unmetered < end) {
        output_say(TRAINRT_NOTE, "there is no energy meter: %s", unmetered->meter_note);
    }
    if (self->given->prints_json) {
        event_begin("summary");
        event_integer("points", self->done);
        event_integer("fitting_points", count_points(self, TRAINRT_OK));
        event_truth("estimated", !self->given->runs);
        TRY(event_end(error));
    }
    if (invalid < end) {
        return FAIL(error, TRAINRT_INVALID, "%" PRId64 " of the points cannot be built; the first: %s",
                    count_points(self, TRAINRT_INVALID), invalid->message);
    }
    return TRAINRT_OK;
}

static trainrt_status check_flags(const sweep *self, trainrt_error *error)
{
    const options *given = self->given;
    if (!given->trace_path && !has_axis(self, "--model")) {
        return FAIL(error, TRAINRT_INVALID, "sweep needs --model NAME, --family NAME or --trace FILE");
    }
    if (given->runs && (has_axis(self, "--machine") || has_axis(self, "--clock"))) {
        return FAIL(error, TRAINRT_INVALID,
                    "--run trains on this machine as it is, so it takes no --machine or --clock");
    }
    return save_check_paths(given, error);
}

/* What was found before a failure or an interrupt is saved all the same. */
static trainrt_status run_sweep(sweep *self, trainrt_error *error)
{
    TRY(grid_read(self->given, &self->axes, error));
    TRY(check_flags(self, error));
    self->points = NEW_ARRAY(point, self->axes.point_count);
    if (!self->points) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = evaluate_all(self, error);
    if (self->done > count_points(self, TRAINRT_INVALID)) {
        TRY(save_files(self, error));
    }
    return status == TRAINRT_OK ? conclude(self, error) : status;
}

trainrt_status sweep_command(const options *given, trainrt_error *error)
{
    sweep self = {.given = given};
    trainrt_status status = run_sweep(&self, error);
    for (int64_t i = 0; self.points && i < self.axes.point_count; i++) {
        memory_free(self.points[i].message);
    }
    memory_free(self.points);
    trainrt_machine_destroy(self.here);
    grid_release(&self.axes);
    return status;
}
