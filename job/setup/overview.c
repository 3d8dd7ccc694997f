/* Puts the reports of the trace, the plan and the trainer into words and into fields. */
#include "job/setup/overview.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "base/text.h"
#include "base/words/quantities.h"
#include "job/setup/sources.h"

#define SECONDS_PER_DAY 86400

static const char *const kind_names[TRAINRT_OUTPUT + 1] = {
    [TRAINRT_PARAMETER] = "weights", [TRAINRT_OPTIMIZER] = "optimizer",    [TRAINRT_BUFFER] = "buffers",
    [TRAINRT_INPUT] = "inputs",      [TRAINRT_ACTIVATION] = "activations", [TRAINRT_GRADIENT] = "gradients",
    [TRAINRT_OUTPUT] = "outputs",
};

trainrt_status overview_of_plan(const trainrt_trace *trace, const trainrt_plan *plan, overview *facts,
                                trainrt_error *error)
{
    *facts = (overview){.trace.size = sizeof facts->trace, .plan.size = sizeof facts->plan};
    TRY(trainrt_trace_describe(trace, &facts->trace, error));
    return trainrt_plan_describe(plan, &facts->plan, error);
}

trainrt_status overview_of_job(const job_state *job, overview *facts, trainrt_error *error)
{
    TRY(overview_of_plan(trainrt_trainer_trace(job->trainer), trainrt_trainer_plan(job->trainer), facts,
                         error));
    facts->trainer.size = sizeof facts->trainer;
    TRY(trainrt_trainer_describe(job->trainer, &facts->trainer, error));
    snprintf(facts->device, sizeof facts->device, "%s", facts->trainer.device);
    facts->earlier_micro_batches = job->micro_batches - 1;
    facts->machine.size = job->machine ? sizeof facts->machine : 0;
    return job->machine ? trainrt_machine_describe(job->machine, &facts->machine, error) : TRAINRT_OK;
}

double overview_step_seconds(const overview *facts)
{
    return facts->plan.predicted_seconds +
           (double)facts->earlier_micro_batches * facts->trainer.accumulation_seconds;
}

double overview_peak_flops_per_s(const trainrt_machine_report *machine, const job_options *options)
{
    double special = options->dtype == TRAINRT_BF16 ? machine->bf16_flops_per_s
                     : options->allows_tf32         ? machine->tf32_flops_per_s
                                                    : 0;
    return special > 0 ? special : machine->f32_flops_per_s;
}

static bool has_trainer(const overview *facts)
{
    return facts->trainer.size > 0;
}

int64_t overview_budget_bytes(const overview *facts)
{
    if (has_trainer(facts)) {
        return facts->trainer.budget_bytes;
    }
    return facts->plan.budget_bytes == TRAINRT_UNLIMITED ? facts->plan.device_peak_bytes
                                                         : facts->plan.budget_bytes;
}

/* A parameter is trained if the optimizer has state for it. 0 for an optimizer that has none. */
static int64_t count_trained_parameters(const trainrt_trainer *trainer)
{
    int64_t count = 0;
    trainrt_tensor_report tensor = {.size = sizeof tensor};
    for (int32_t index = 0; trainrt_trainer_tensor(trainer, index, &tensor, NULL) == TRAINRT_OK; index++) {
        if (tensor.kind == TRAINRT_OPTIMIZER && !text_ends_with(tensor.name, ".exp_avg_sq")) {
            count += dtype_stored_elements(tensor.dtype, tensor.bytes);
        }
    }
    return count;
}

static void tell_trained_parameters(event_sink *events, const job_state *job, const overview *facts)
{
    int64_t rank = model_describe(&job->network).lora_rank;
    int64_t trained = count_trained_parameters(job->trainer);
    const text_list *frozen = &job->options->frozen;
    if (rank == 0 && frozen->count == 0) {
        return;
    }
    event_line line = {""};
    if (rank > 0) {
        LINE_APPEND(line, "trains   LoRA of rank %" PRId64, rank);
    } else {
        LINE_APPEND(line, "trains   all");
    }
    for (int32_t i = 0; i < frozen->count; i++) {
        LINE_APPEND(line, "%s '%s'", i == 0 ? " except" : ",", frozen->items[i]);
    }
    if (trained > 0) {
        LINE_APPEND(line, ": %s parameters, or %.3g%%", format_quantity((double)trained).text,
                    100 * (double)trained / (double)facts->trainer.parameter_count);
    }
    events_info(events, "%s", line.text);
}

static void tell_model(event_sink *events, const job_state *job, const overview *facts)
{
    const sample_layout *layout = &dataset_describe(job->data)->layout;
    event_line line = {""};
    LINE_APPEND(line, "model    %s, %s parameters; %" PRId64 " step%s of ", job->network.name,
                format_quantity((double)facts->trainer.parameter_count).text, job->steps,
                job->steps == 1 ? "" : "s");
    if (job->micro_batches > 1) {
        LINE_APPEND(line, "%" PRId64 " batches of ", job->micro_batches);
    }
    if (layout->kind == DATA_TOKENS) {
        LINE_APPEND(line, "%" PRId64 " x %" PRId64 " tokens", job->batch_size, layout->sequence);
    } else {
        LINE_APPEND(line, "%" PRId64 " image%s of %" PRId64 " x %" PRId64 " x %" PRId64, job->batch_size,
                    job->batch_size == 1 ? "" : "s", layout->height, layout->width, layout->channels);
    }
    events_info(events, "%s in %s", line.text, dtype_name(job->options->dtype));
    model_report report = model_describe(&job->network);
    if (report.folder) {
        events_info(events, "weights  %s%s", report.has_weights ? "from " : "random, for ",
                    report.has_weights ? report.folder : "that configuration");
    }
    if (!job->purpose.evaluates_only) {
        tell_trained_parameters(events, job, facts);
    }
}

static void tell_device(event_sink *events, const job_options *options, const overview *facts)
{
    const trainrt_machine_report *machine = &facts->machine;
    if (machine->size == 0) {
        events_info(events, "device   %s: %s", facts->trainer.device, facts->trainer.device_description);
        return;
    }
    events_info(events, "machine  %s: %s; %s, %s of memory and a link of %s, %s", machine->name,
                machine->description,
                format_with_unit(overview_peak_flops_per_s(machine, options), "FLOP/s").text,
                format_with_unit(machine->memory_bytes_per_s, "B/s").text,
                format_with_unit(facts->trace.in_bytes_per_s, "B/s").text,
                machine->timing_count > 0 ? "as measured" : "by its data sheet");
    if (options->dtype == TRAINRT_BF16 && machine->bf16_flops_per_s == 0) {
        events_info(events, "         it has no bf16 arithmetic, so that is taken to be as fast as f32");
    }
}

/* Shares under a hundredth would only lengthen the line. */
static void append_share(char *shares, size_t capacity, const char *name, int64_t bytes, int64_t total_bytes)
{
    if (bytes > 0 && bytes >= total_bytes / 100) {
        text_append(shares, capacity, "%s %s %s", shares[0] ? "," : ":", name, size_format(bytes).text);
    }
}

static void tell_need(event_sink *events, const trainrt_trace_report *trace)
{
    char shares[256] = "";
    int64_t workspace_bytes = trace->unconstrained_bytes;
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        append_share(shares, sizeof shares, kind_names[kind], trace->bytes_at_peak[kind],
                     trace->unconstrained_bytes);
        workspace_bytes -= trace->bytes_at_peak[kind];
    }
    append_share(shares, sizeof shares, "workspace", workspace_bytes, trace->unconstrained_bytes);
    events_info(events, "needs    %s%s", size_format(trace->unconstrained_bytes).text, shares);
    if (trace->largest_op) {
        events_info(events, "         or as little as %s with swapping, for %s",
                    size_format(trace->largest_op_bytes).text, trace->largest_op);
    }
}

static void tell_budget(event_sink *events, const overview *facts, bool is_unlimited)
{
    int64_t budget_bytes = overview_budget_bytes(facts);
    double share = (double)budget_bytes / (double)size_max(facts->trace.unconstrained_bytes, 1);
    event_line line = {""};
    if (is_unlimited) {
        LINE_APPEND(line, "has      no budget");
    } else if (share > 1) {
        LINE_APPEND(line, "has      %s, which is more than that", size_format(budget_bytes).text);
    } else {
        LINE_APPEND(line, "has      %s, which is %.3g%% of that need", size_format(budget_bytes).text,
                    100 * share);
    }
    if (facts->trainer.headroom_bytes > 0 && strncmp(facts->device, "cuda", strlen("cuda")) == 0) {
        LINE_APPEND(line, ", beside %s for the driver", size_format(facts->trainer.headroom_bytes).text);
    }
    if (has_trainer(facts)) {
        LINE_APPEND(line, "; swaps to %s", facts->trainer.host_description);
    }
    events_info(events, "%s", line.text);
}

static void tell_time(event_sink *events, const overview *facts)
{
    const trainrt_plan_report *plan = &facts->plan;
    const char *basis = facts->trainer.profiled ? "predicted from measured ops" : "estimated";
    event_line line = {""};
    LINE_APPEND(line, "time     %s a step, %s", format_seconds(overview_step_seconds(facts)).text,
                has_trainer(facts) ? basis : "predicted from the trace");
    if (facts->earlier_micro_batches > 0) {
        LINE_APPEND(line, "; its last batch, with the update, takes %s",
                    format_seconds(plan->predicted_seconds).text);
    }
    if (facts->trace.compute_seconds > 0) {
        LINE_APPEND(line, ": %.3f x its compute", plan->predicted_seconds / facts->trace.compute_seconds);
    }
    if (plan->bound_seconds > 0) {
        LINE_APPEND(line, "; the bound is %s", format_seconds(plan->bound_seconds).text);
    }
    events_info(events, "%s", line.text);
}

void overview_tell_plan(const overview *facts, event_sink *events)
{
    const trainrt_plan_report *plan = &facts->plan;
    events_info(events, "plan     peaks at %s; a step copies %s out and %s in, and replays %" PRId64 " op%s",
                size_format(plan->device_peak_bytes).text, size_format(plan->out_bytes).text,
                size_format(plan->in_bytes).text, plan->replays, plan->replays == 1 ? "" : "s");
    tell_time(events, facts);
    if (plan->out_bytes == 0) {
        return;
    }
    event_line line = {""};
    LINE_APPEND(line, "%-8s holds %s", facts->trainer.swaps_to_disk ? "disk" : "host",
                size_format(size_max(plan->host_peak_bytes, facts->trainer.host_bytes)).text);
    if (facts->trainer.swaps_to_disk && plan->predicted_seconds > 0) {
        double daily_bytes = (double)plan->out_bytes * SECONDS_PER_DAY / plan->predicted_seconds;
        LINE_APPEND(line, "; a day at this pace writes %s to it",
                    size_format((int64_t)fmin(daily_bytes, (double)LARGEST_TOTAL_BYTES)).text);
    }
    events_info(events, "%s", line.text);
}

void overview_tell(const job_state *job, const overview *facts, event_sink *events)
{
    if (job) {
        tell_model(events, job, facts);
        sources_tell_data(job->options, job->data, events);
        tell_device(events, job->options, facts);
    } else {
        const char *name = facts->trace.name;
        events_info(events, "trace    %s: %" PRId64 " ops over %" PRId64 " tensors",
                    name && name[0] ? name : "unnamed", facts->trace.op_count, facts->trace.tensor_count);
    }
    tell_need(events, &facts->trace);
    tell_budget(events, facts, job ? job->is_unlimited : facts->plan.budget_bytes == TRAINRT_UNLIMITED);
    overview_tell_plan(facts, events);
}

void overview_add_fields(const overview *facts, trainrt_fields *fields)
{
    if (has_trainer(facts)) {
        fields_add_text(fields, "device", facts->device);
        fields_add_integer(fields, "parameters", facts->trainer.parameter_count);
        fields_add_integer(fields, "arena_bytes", facts->trainer.arena_bytes);
        fields_add_boolean(fields, "estimated", !facts->trainer.profiled);
    }
    fields_add_integer(fields, "budget_bytes", overview_budget_bytes(facts));
    fields_add_integer(fields, "device_peak_bytes", facts->plan.device_peak_bytes);
    fields_add_integer(fields, "host_peak_bytes", facts->plan.host_peak_bytes);
    fields_add_integer(fields, "unconstrained_bytes", facts->trace.unconstrained_bytes);
    fields_add_integer(fields, "largest_op_bytes", facts->trace.largest_op_bytes);
    fields_add_number(fields, "compute_seconds", facts->trace.compute_seconds);
    fields_add_number(fields, "predicted_step_seconds", overview_step_seconds(facts));
    if (facts->plan.bound_seconds > 0) {
        fields_add_number(fields, "bound_step_seconds", facts->plan.bound_seconds);
    }
    fields_add_integer(fields, "out_bytes", facts->plan.out_bytes);
    fields_add_integer(fields, "in_bytes", facts->plan.in_bytes);
    fields_add_integer(fields, "replays", facts->plan.replays);
}
