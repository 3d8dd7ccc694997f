/* Gathers the data of a plan's report. study/report/page/report.js draws it. */
#include <math.h>

#include "base/memory.h"
#include "cli/output/output.h"
#include "study/comparison.h"
#include "study/report/exports.h"
#include "study/report/page.h"

static trainrt_status make_span(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    const analysis *self = source;
    trainrt_span span = {.size = sizeof span};
    TRY(trainrt_study_span(self->study, index, &span, error));
    row_integer(made, "queue", span.queue);
    row_integer(made, "index", span.index);
    row_integer(made, "is_replay", span.is_replay);
    row_integer(made, "awaited", span.awaited);
    row_number(made, "start", span.start_seconds);
    row_number(made, "end", span.end_seconds);
    if (self->totals.measured_seconds > 0) {
        row_number(made, "measured_start", span.measured_start_seconds);
        row_number(made, "measured_end", span.measured_end_seconds);
    }
    return TRAINRT_OK;
}

static trainrt_status make_block(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    trainrt_block block = {.size = sizeof block};
    TRY(trainrt_study_block(((const analysis *)source)->study, index, &block, error));
    row_integer(made, "tensor", block.tensor);
    row_integer(made, "span", block.span);
    row_integer(made, "offset", block.offset_bytes);
    row_integer(made, "bytes", block.bytes);
    row_number(made, "start", block.start_seconds);
    row_number(made, "end", block.end_seconds);
    row_text(made, "decision", action_keys[block.action]);
    return TRAINRT_OK;
}

static void describe_job(const analysis *self, table_row *facts)
{
    const job *work = self->work;
    const sample_layout *layout = &dataset_describe(work->data)->layout;
    row_text(facts, "name", work->network.name);
    row_text(facts, "device", self->machine.size ? self->machine.name : self->facts.trainer.device);
    row_text(facts, "device_description", self->facts.trainer.device_description);
    row_integer(facts, "parameters", self->facts.trainer.parameter_count);
    row_integer(facts, "batch", work->batch_size);
    row_integer(facts, "parts", work->parts);
    row_integer(facts, "sequence", layout->kind == DATA_TOKENS ? layout->sequence : 0);
    row_integer(facts, "image_height", layout->height);
    row_integer(facts, "image_width", layout->width);
    row_text(facts, "dtype", self->given->dtype == TRAINRT_BF16 ? "bf16" : "f32");
    row_text(facts, "optimizer", self->given->optimizer ? self->given->optimizer : "adamw");
    row_number(facts, "peak_flops_per_s", self->peak_flops_per_s);
    row_number(facts, "peak_bytes_per_s", self->machine.size ? self->machine.memory_bytes_per_s : NAN);
}

static void describe_plan(const analysis *self, table_row *facts)
{
    const trainrt_trace_report *trace = &self->facts.trace;
    const trainrt_plan_report *plan = &self->facts.plan;
    const char *policy = self->given->policy ? self->given->policy : "auto";
    row_text(facts, "policy", self->given->plan_path ? "" : policy);
    row_text(facts, "basis", self->basis);
    row_text(facts, "verdict", self->verdict);
    row_integer(facts, "peak_op", self->totals.peak_op);
    row_integer(facts, "budget_bytes", overview_budget_bytes(&self->facts));
    row_integer(facts, "is_unlimited",
                self->work ? self->work->is_unlimited : self->given->budget.bytes == TRAINRT_UNLIMITED);
    row_integer(facts, "unconstrained_bytes", trace->unconstrained_bytes);
    row_integer(facts, "largest_op_bytes", trace->largest_op_bytes);
    row_integer(facts, "device_peak_bytes", plan->device_peak_bytes);
    row_integer(facts, "host_peak_bytes", plan->host_peak_bytes);
    row_integer(facts, "out_bytes", plan->out_bytes);
    row_integer(facts, "in_bytes", plan->in_bytes);
    row_integer(facts, "replays", plan->replays);
    row_number(facts, "link_bytes_per_s", trace->in_bytes_per_s);
    row_number(facts, "compute_seconds", trace->compute_seconds);
    row_number(facts, "seconds", plan->predicted_seconds);
    row_number(facts, "update_seconds", overview_step_seconds(&self->facts));
    row_number(facts, "bound_seconds", plan->bound_seconds);
    row_number(facts, "timed_seconds", self->totals.measured_seconds);
    analysis_add_cells(self, facts);
}

static void describe_run(const run_evidence *run, table_row *facts)
{
    row_number(facts, "step_seconds", run->step_seconds);
    row_number(facts, "joules_per_step", meter_joules_per_step(run->meter));
    row_text(facts, "meter", run->meter->name);
    row_text(facts, "meter_note", run->meter->note);
}

trainrt_status report_save(const analysis *self, const run_evidence *run, const char *path,
                           trainrt_error *error)
{
    table_row facts = {.count = 0};
    row_text(&facts, "page", "report");
    row_text(&facts, "version", trainrt_version());
    row_text(&facts, "command", self->given->command_line);
    if (self->work) {
        describe_job(self, &facts);
    } else {
        row_text(&facts, "name",
                 self->facts.trace.name[0] ? self->facts.trace.name : self->given->trace_path);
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
    const data_table tables[] = {tensor_table(self),
                                 op_table(self),
                                 {"spans", self->totals.span_count, make_span, self},
                                 {"blocks", self->totals.block_count, make_block, self},
                                 comparison_table(curves),
                                 history_table(run ? run->steps : NULL)};
    if (status == TRAINRT_OK) {
        status = page_save(&(page){&facts, tables, COUNT_OF(tables)}, path, error);
    }
    memory_free(curves);
    if (status == TRAINRT_OK) {
        output_say(TRAINRT_NOTE, "the report is in %s", path);
    }
    return status;
}
