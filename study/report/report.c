/* Gathers the data of a plan's report. study/report/page/report.js draws it. */
#include "study/report/report.h"

#include <math.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "study/report/comparison.h"
#include "study/report/page.h"
#include "study/report/plan_tables.h"

static void describe_job(const analysis *self, trainrt_fields *facts)
{
    const job_state *job = self->job;
    const sample_layout *layout = &dataset_describe(job->data)->layout;
    fields_add_text(facts, "name", job->network.name);
    fields_add_text(facts, "device", self->machine.size ? self->machine.name : self->facts.trainer.device);
    fields_add_text(facts, "device_description", self->facts.trainer.device_description);
    fields_add_integer(facts, "parameters", self->facts.trainer.parameter_count);
    fields_add_integer(facts, "batch", job->batch_size);
    fields_add_integer(facts, "micro_batches", job->micro_batches);
    fields_add_integer(facts, "group_size", self->facts.trainer.group_size);
    fields_add_integer(facts, "sequence", layout->kind == DATA_TOKENS ? layout->sequence : 0);
    fields_add_integer(facts, "image_height", layout->height);
    fields_add_integer(facts, "image_width", layout->width);
    fields_add_text(facts, "dtype", dtype_name(self->options->dtype));
    fields_add_text(facts, "optimizer", self->options->optimizer);
    fields_add_number(facts, "peak_flops_per_s", self->peak_flops_per_s);
    fields_add_number(facts, "peak_bytes_per_s", self->machine.size ? self->machine.memory_bytes_per_s : NAN);
}

static double limit_or_nan(int64_t budget_bytes)
{
    return budget_bytes > 0 && budget_bytes != TRAINRT_UNLIMITED ? (double)budget_bytes : NAN;
}

static void describe_plan(const analysis *self, trainrt_fields *facts)
{
    const trainrt_trace_report *trace = &self->facts.trace;
    const trainrt_plan_report *update = &self->facts.update;

    fields_add_text(facts, "policy", self->options->plan_path ? "" : self->options->policy);
    fields_add_text(facts, "basis", self->basis);
    fields_add_text(facts, "verdict", self->verdict);
    fields_add_integer(facts, "peak_op", self->totals.peak_op);
    fields_add_integer(facts, "budget_bytes", overview_budget_bytes(&self->facts));
    fields_add_integer(facts, "is_unlimited",
                       self->job ? self->job->is_unlimited
                                 : self->options->budget.bytes == TRAINRT_UNLIMITED);
    fields_add_integer(facts, "unconstrained_bytes", trace->unconstrained_bytes);
    fields_add_integer(facts, "largest_op_bytes", trace->largest_op_bytes);
    fields_add_integer(facts, "need_bytes", self->facts.need_bytes);
    fields_add_integer(facts, "device_peak_bytes", update->device_peak_bytes);
    fields_add_integer(facts, "host_peak_bytes", update->host_peak_bytes);
    fields_add_integer(facts, "disk_peak_bytes", update->disk_peak_bytes);
    fields_add_number(facts, "host_budget_bytes", limit_or_nan(update->host_budget_bytes));
    fields_add_number(facts, "disk_budget_bytes", limit_or_nan(update->disk_budget_bytes));
    fields_add_integer(facts, "host_is_disk", trace->host_is_disk);
    fields_add_integer(facts, "in_file_bytes", trace->in_file_bytes);
    fields_add_integer(facts, "out_bytes", update->out_bytes);
    fields_add_integer(facts, "in_bytes", update->in_bytes);
    fields_add_integer(facts, "read_bytes", update->read_bytes);
    fields_add_integer(facts, "write_bytes", update->write_bytes);
    fields_add_integer(facts, "replays", update->replays);
    fields_add_number(facts, "link_bytes_per_s", trace->in_bytes_per_s);
    fields_add_number(facts, "update_compute_seconds", self->facts.compute_seconds);
    fields_add_number(facts, "update_seconds", update->predicted_seconds);
    fields_add_number(facts, "bound_seconds", update->bound_seconds);
    /* The charts show one program of the update, as do these. */
    fields_add_number(facts, "compute_seconds", trace->compute_seconds);
    fields_add_number(facts, "seconds", self->facts.plan.predicted_seconds);
    fields_add_integer(facts, "program_out_bytes", self->facts.plan.out_bytes);
    fields_add_integer(facts, "program_in_bytes", self->facts.plan.in_bytes);
    fields_add_integer(facts, "program_replays", self->facts.plan.replays);
    fields_add_number(facts, "timed_seconds", self->totals.measured_seconds);
    analysis_add_fields(self, facts);
}

static void describe_run(const training_run *run, trainrt_fields *facts)
{
    fields_add_number(facts, "step_seconds", run->step_seconds);
    fields_add_number(facts, "joules_per_step", meter_joules_per_step(&run->meter));
    fields_add_text(facts, "meter", run->meter.name);
    fields_add_text(facts, "meter_note", run->meter.note);
}

trainrt_status report_save(const analysis *self, const training_run *run, const char *path,
                           trainrt_error *error)
{
    trainrt_fields facts = {.count = 0};
    fields_add_text(&facts, "page", "report");
    fields_add_text(&facts, "version", trainrt_version());
    fields_add_text(&facts, "command", self->options->command_line);
    if (self->job) {
        describe_job(self, &facts);
    } else {
        fields_add_text(&facts, "name",
                        self->facts.trace.name[0] ? self->facts.trace.name : self->options->trace_path);
    }
    describe_plan(self, &facts);
    if (run) {
        describe_run(run, &facts);
    }

    comparison *curves = NEW(comparison);
    if (!curves) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = comparison_make(self, curves, error);
    const data_table tables[] = {tensor_table(self),       op_table(self),
                                 span_table(self),         block_table(self),
                                 comparison_table(curves), history_table(run ? &run->steps : NULL)};
    if (status == TRAINRT_OK) {
        status = page_save(&(page){&facts, tables, COUNT_OF(tables)}, path, error);
    }
    memory_free(curves);
    if (status == TRAINRT_OK) {
        events_note(self->events, "the report is in %s", path);
    }
    return status;
}
