/* `trainrt sweep`: plans or runs every combination of the options' values, for a table, CSV and a page. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "base/words/quantities.h"
#include "job/files/output_files.h"
#include "job/setup/sources.h"
#include "study/commands/commands.h"
#include "study/machines/calibration.h"
#include "study/report/page.h"
#include "study/sweep/axes.h"
#include "study/sweep/point.h"

#define FIGURES_FORMAT "%10s %10s %10s %10s %10s %8s %8s %11s %9s %6s %9s  %s"

typedef struct {
    const job_options *options;
    event_sink *events;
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

static trainrt_status make_point(const void *source, int64_t index, trainrt_fields *made,
                                 trainrt_error *error)
{
    (void)error;
    const sweep *self = source;
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        const char *value = grid_value(&self->axes, index, i);
        size_t digits = strspn(value, "0123456789");
        if (value[digits] == '\0' && digits < 16) {
            fields_add_integer(made, self->axes.axes[i].name, strtoll(value, NULL, 10));
        } else {
            fields_add_text(made, self->axes.axes[i].name, value);
        }
    }
    point_add_fields(&self->points[index], made);
    return TRAINRT_OK;
}

static void tell_header(sweep *self)
{
    const char *basis = self->options->trace_path ? "predicted from the trace" : "estimated";
    events_info(self->events, "%" PRId64 " point%s; times and energy are %s", self->axes.point_count,
                self->axes.point_count == 1 ? "" : "s", self->options->trains_points ? "measured" : basis);
    events_info(self->events, "%s", "");
    event_line line = {""};
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        const axis *each = &self->axes.axes[i];
        for (int64_t index = 0; each->count > 1 && index < self->axes.point_count; index++) {
            size_t length = strlen(grid_value(&self->axes, index, i));
            self->widths[i] =
                (int)size_max(self->widths[i], size_max((int64_t)length, (int64_t)strlen(each->name)));
        }
        if (self->widths[i] > 0) {
            LINE_APPEND(line, "%-*s  ", self->widths[i], each->name);
        }
    }
    events_info(self->events, "%s" FIGURES_FORMAT, line.text, "needs", "peak", "host", "disk", "copies",
                "replays", "slowdown", "step", "samples/s", "FLOPs", "J/sample", "limit");
}

static short_text or_dash(double number, short_text text)
{
    return isfinite(number) ? text : (short_text){"-"};
}

static void append_figures(event_line *line, const point *found)
{
    short_text replays, slowdown, utilization;
    snprintf(replays.text, sizeof replays.text, "%" PRId64, found->plan.replays);
    snprintf(slowdown.text, sizeof slowdown.text, "%.3f", found->slowdown);
    snprintf(utilization.text, sizeof utilization.text, "%.1f%%", 100 * found->flop_utilization);
    double joules = found->joules / found->samples;
    LINE_APPEND(*line, FIGURES_FORMAT, size_format(found->unconstrained_bytes).text,
                size_format(found->plan.device_peak_bytes).text,
                size_format(found->plan.host_peak_bytes).text, size_format(found->plan.disk_peak_bytes).text,
                size_format(found->plan.out_bytes + found->plan.in_bytes).text, replays.text,
                or_dash(found->slowdown, slowdown).text, format_seconds(found->step_seconds).text,
                or_dash(found->samples, format_quantity(found->samples / found->step_seconds)).text,
                or_dash(found->flop_utilization, utilization).text,
                or_dash(joules, format_quantity(joules)).text, found->limit);
}

static trainrt_status send_point(const sweep *self, int64_t index, trainrt_error *error)
{
    event_line line = {""};
    const point *found = &self->points[index];
    for (int32_t i = 0; i < self->axes.axis_count; i++) {
        if (self->widths[i] > 0) {
            LINE_APPEND(line, "%-*s  ", self->widths[i], grid_value(&self->axes, index, i));
        }
    }
    if (found->status == TRAINRT_OK) {
        append_figures(&line, found);
    } else if (found->working_budget_bytes > 0) {
        LINE_APPEND(line, "does not fit; %s would do", size_format(found->working_budget_bytes).text);
    } else {
        LINE_APPEND(line, "%s", found->message);
    }
    events_info(self->events, "%s", line.text);
    trainrt_fields made = {.count = 0};
    TRY(make_point(self, index, &made, error));
    trainrt_fields fields = {.count = 0};
    fields_add_known(&fields, &made);
    return events_send(self->events, "point", NULL, &fields, error);
}

/* ---- The sweep ---- */

/* Utilisation needs one peak for all points: a measured one for runs, and else the one that estimates use. */
static trainrt_status find_peak(sweep *self, const job_options *first, trainrt_error *error)
{
    trainrt_device_options device = job_device_options(self->options, self->events);
    device.name = first->device;
    device.threads = (int32_t)first->threads;
    if (first->machine || first->trace_path) {
        return TRAINRT_OK;
    }
    if (!first->trains_points) {
        events_note(self->events, "without --machine, the estimates are rough; `--machine this` measures");
        return trainrt_machine_create(&device, &self->here, error);
    }
    trainrt_status status = calibration_measure(first, MEASURE_PEAK, self->events, &self->here, error);
    return status == TRAINRT_INVALID ? TRAINRT_OK : status;
}

static trainrt_status evaluate(sweep *self, int64_t index, trainrt_error *error)
{
    job_options wanted = *self->options;

    TRY(grid_apply(&self->axes, index, &wanted, error));
    if (index == 0) {
        TRY(find_peak(self, &wanted, error));
        tell_header(self);
    }
    trainrt_machine_report here = {.size = sizeof here};
    TRY(self->here ? trainrt_machine_describe(self->here, &here, error) : TRAINRT_OK);
    double peak_flops_per_s = self->here ? overview_peak_flops_per_s(&here, &wanted) : NAN;
    return point_evaluate(&wanted, self->events, peak_flops_per_s, &self->points[index], error);
}

static trainrt_status evaluate_all(sweep *self, trainrt_error *error)
{
    TRY(events_send(self->events, "begin", NULL, NULL, error));
    while (self->done < self->axes.point_count && !events_is_stopped(self->events)) {
        TRY(evaluate(self, self->done, error));
        if (self->options->trains_points && events_is_stopped(self->events)) {
            break; /* its run was cut short */
        }
        TRY(send_point(self, self->done++, error));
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
    const job_options *options = self->options;
    data_table points = {"points", self->done, make_point, self};
    if (options->csv_path) {
        TRY(table_save_csv(&points, options->csv_path, error));
    }
    if (!options->report_path) {
        return TRAINRT_OK;
    }
    trainrt_fields facts = {.count = 0};
    fields_add_text(&facts, "page", "sweep");
    fields_add_text(&facts, "version", trainrt_version());
    fields_add_text(&facts, "command", options->command_line);
    fields_add_text(&facts, "family", options->family);
    fields_add_text(&facts, "trace", options->trace_path);
    fields_add_integer(&facts, "axis_count", self->axes.axis_count);
    fields_add_integer(&facts, "point_count", self->axes.point_count);
    TRY(page_save(&(page){&facts, &points, 1}, options->report_path, error));
    events_note(self->events, "the page is in %s", options->report_path);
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
        events_note(self->events, "there is no energy meter: %s", unmetered->meter_note);
    }
    trainrt_fields fields = {.count = 0};
    fields_add_integer(&fields, "points", self->done);
    fields_add_integer(&fields, "fitting_points", count_points(self, TRAINRT_OK));
    fields_add_boolean(&fields, "estimated", !self->options->trains_points);
    TRY(events_send_summary(self->events, &fields, error));
    if (invalid < end) {
        return FAIL(error, TRAINRT_INVALID, "%" PRId64 " of the points cannot be built; the first: %s",
                    count_points(self, TRAINRT_INVALID), invalid->message);
    }
    return TRAINRT_OK;
}

/* A model that cannot be opened becomes a point with that message, so here it is no failure. */
static trainrt_status check_swept_model(const sweep *self, const char *name, trainrt_error *error)
{
    job_options reader = {.model = name, .base_model = self->options->base_model};
    model network = {0};
    trainrt_status status = sources_open_model(&reader, self->events, &network, error);
    if (status == TRAINRT_OK) {
        status = output_files_check_model(self->options, &network, error);
    } else if (status == TRAINRT_INVALID) {
        status = TRAINRT_OK;
    }
    model_close(&network);
    return status;
}

/* A sweep saves its files even if some points were refused, so the inputs of all are checked first. */
static trainrt_status check_swept_inputs(const sweep *self, const axis *varied, trainrt_error *error)
{
    bool varies_model = text_equal(varied->source->name, "--model");
    bool varies_machine = text_equal(varied->source->name, "--machine");
    for (int32_t i = 0; i < varied->count && (varies_model || varies_machine); i++) {
        const char *name = varied->settings[i];
        job_options reader = {.model = varies_model ? name : NULL, .machine = varies_machine ? name : NULL};
        TRY(output_files_check_inputs(self->options, &reader, error));
        TRY(varies_model ? check_swept_model(self, name, error) : TRAINRT_OK);
    }
    return TRAINRT_OK;
}

static trainrt_status check_options(const sweep *self, trainrt_error *error)
{
    const job_options *options = self->options;
    if (!options->trace_path && !has_axis(self, "--model")) {
        return FAIL(error, TRAINRT_INVALID, "sweep needs --model NAME, --family NAME or --trace FILE");
    }
    if (options->trains_points && (has_axis(self, "--machine") || has_axis(self, "--clock"))) {
        return FAIL(error, TRAINRT_INVALID,
                    "--run trains on this machine as it is, so it takes no --machine or --clock");
    }
    for (int32_t i = 0; i < self->axes.axis_count && output_files_are_named(options); i++) {
        TRY(check_swept_inputs(self, &self->axes.axes[i], error));
    }
    return output_files_check(options, error);
}

/* What was found before a failure or a stop is saved all the same. */
static trainrt_status run_sweep(sweep *self, trainrt_error *error)
{
    TRY(grid_read(self->options, &self->axes, error));
    TRY(check_options(self, error));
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

trainrt_status sweep_command(trainrt_job *handle, trainrt_error *error)
{
    sweep self = {.options = &handle->options, .events = &handle->events};
    trainrt_status status = run_sweep(&self, error);
    for (int64_t i = 0; self.points && i < self.axes.point_count; i++) {
        memory_free(self.points[i].message);
    }
    memory_free(self.points);
    trainrt_machine_destroy(self.here);
    grid_release(&self.axes);
    return status;
}
