/* Puts the library's reports into words and into JSON. */
#include "cli/output/overview.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "job/sources.h"
#include "study/machines.h"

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

trainrt_status overview_of_job(const job *work, overview *facts, trainrt_error *error)
{
    TRY(overview_of_plan(trainrt_trainer_trace(work->trainer), trainrt_trainer_plan(work->trainer), facts,
                         error));
    facts->trainer.size = sizeof facts->trainer;
    TRY(trainrt_trainer_describe(work->trainer, &facts->trainer, error));
    snprintf(facts->device, sizeof facts->device, "%s", facts->trainer.device);
    facts->earlier_parts = work->parts - 1;
    facts->machine.size = work->machine ? sizeof facts->machine : 0;
    return work->machine ? trainrt_machine_describe(work->machine, &facts->machine, error) : TRAINRT_OK;
}

double overview_step_seconds(const overview *facts)
{
    return facts->plan.predicted_seconds + (double)facts->earlier_parts * facts->trainer.accumulation_seconds;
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
            count += tensor.bytes / (int64_t)sizeof(float);
        }
    }
    return count;
}

static void print_trained_part(FILE *stream, const job *work, const overview *facts)
{
    int64_t rank = model_describe(&work->network).lora_rank;
    int64_t trained = count_trained_parameters(work->trainer);
    const text_list *frozen = &work->given->frozen;
    if (rank == 0 && frozen->count == 0) {
        return;
    }
    if (rank > 0) {
        output_print(stream, "trains   LoRA of rank %" PRId64, rank);
    } else {
        fputs("trains   all", stream);
    }
    for (int32_t i = 0; i < frozen->count; i++) {
        output_print(stream, "%s '%s'", i == 0 ? " except" : ",", frozen->items[i]);
    }
    if (trained > 0) {
        output_print(stream, ": %s parameters, or %.3g%%", format_quantity((double)trained).text,
                     100 * (double)trained / (double)facts->trainer.parameter_count);
    }
    fputc('\n', stream);
}

static void print_model(FILE *stream, const job *work, const overview *facts)
{
    const sample_layout *layout = &dataset_describe(work->data)->layout;
    output_print(stream, "model    %s, %s parameters; %" PRId64 " step%s of ", work->network.name,
                 format_quantity((double)facts->trainer.parameter_count).text, work->steps,
                 work->steps == 1 ? "" : "s");
    if (work->parts > 1) {
        output_print(stream, "%" PRId64 " batches of ", work->parts);
    }
    if (layout->kind == DATA_TOKENS) {
        output_print(stream, "%" PRId64 " x %" PRId64 " tokens", work->batch_size, layout->sequence);
    } else {
        output_print(stream, "%" PRId64 " image%s of %" PRId64 " x %" PRId64 " x %" PRId64, work->batch_size,
                     work->batch_size == 1 ? "" : "s", layout->height, layout->width, layout->channels);
    }
    output_print(stream, " in %s\n", work->given->dtype == TRAINRT_BF16 ? "bf16" : "f32");
    model_report report = model_describe(&work->network);
    if (report.folder) {
        output_print(stream, "weights  %s%s\n", report.has_weights ? "from " : "random, for ",
                     report.has_weights ? report.folder : "that configuration");
    }
    if (!work->purpose.evaluates_only) {
        print_trained_part(stream, work, facts);
    }
}

static void print_device(FILE *stream, const options *given, const overview *facts)
{
    const trainrt_machine_report *machine = &facts->machine;
    if (machine->size == 0) {
        output_print(stream, "device   %s: %s\n", facts->trainer.device, facts->trainer.device_description);
        return;
    }
    output_print(stream, "machine  %s: %s; %s, %s of memory and a link of %s, %s\n", machine->name,
                 machine->description,
                 format_with_unit(machines_peak_flops_per_s(machine, given), "FLOP/s").text,
                 format_with_unit(machine->memory_bytes_per_s, "B/s").text,
                 format_with_unit(facts->trace.in_bytes_per_s, "B/s").text,
                 machine->timing_count > 0 ? "as measured" : "by its data sheet");
    if (given->dtype == TRAINRT_BF16 && machine->bf16_flops_per_s == 0) {
        fputs("         it has no bf16 arithmetic, so that is taken to be as fast as f32\n", stream);
    }
}

/* Parts under a hundredth would only lengthen the line. */
static void append_part(char *parts, size_t capacity, const char *name, int64_t bytes, int64_t total_bytes)
{
    if (bytes > 0 && bytes >= total_bytes / 100) {
        text_append(parts, capacity, "%s %s %s", parts[0] ? "," : ":", name, size_format(bytes).text);
    }
}

static void print_need(FILE *stream, const trainrt_trace_report *trace)
{
    char parts[256] = "";
    int64_t workspace_bytes = trace->unconstrained_bytes;
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        append_part(parts, sizeof parts, kind_names[kind], trace->bytes_at_peak[kind],
                    trace->unconstrained_bytes);
        workspace_bytes -= trace->bytes_at_peak[kind];
    }
    append_part(parts, sizeof parts, "workspace", workspace_bytes, trace->unconstrained_bytes);
    output_print(stream, "needs    %s%s\n", size_format(trace->unconstrained_bytes).text, parts);
    if (trace->largest_op) {
        output_print(stream, "         or as little as %s with swapping, for %s\n",
                     size_format(trace->largest_op_bytes).text, trace->largest_op);
    }
}

static void print_budget(FILE *stream, const overview *facts, bool is_unlimited)
{
    int64_t budget_bytes = overview_budget_bytes(facts);
    double share = (double)budget_bytes / (double)size_max(facts->trace.unconstrained_bytes, 1);
    if (is_unlimited) {
        fputs("has      no budget", stream);
    } else if (share > 1) {
        output_print(stream, "has      %s, which is more than that", size_format(budget_bytes).text);
    } else {
        output_print(stream, "has      %s, which is %.3g%% of that need", size_format(budget_bytes).text,
                     100 * share);
    }
    if (facts->trainer.headroom_bytes > 0 && strncmp(facts->device, "cuda", strlen("cuda")) == 0) {
        output_print(stream, ", beside %s for the driver", size_format(facts->trainer.headroom_bytes).text);
    }
    if (has_trainer(facts)) {
        output_print(stream, "; swaps to %s", facts->trainer.host_description);
    }
    fputc('\n', stream);
}

static void print_time(FILE *stream, const overview *facts)
{
    const trainrt_plan_report *plan = &facts->plan;
    const char *basis = facts->trainer.profiled ? "predicted from measured ops" : "estimated";
    output_print(stream, "time     %s a step, %s", format_seconds(overview_step_seconds(facts)).text,
                 has_trainer(facts) ? basis : "predicted from the trace");
    if (facts->earlier_parts > 0) {
        output_print(stream, "; its last batch, with the update, takes %s",
                     format_seconds(plan->predicted_seconds).text);
    }
    if (facts->trace.compute_seconds > 0) {
        output_print(stream, ": %.3f x its compute", plan->predicted_seconds / facts->trace.compute_seconds);
    }
    if (plan->bound_seconds > 0) {
        output_print(stream, "; the bound is %s", format_seconds(plan->bound_seconds).text);
    }
    fputc('\n', stream);
}

void overview_print_plan(FILE *stream, const overview *facts)
{
    const trainrt_plan_report *plan = &facts->plan;
    output_print(stream,
                 "plan     peaks at %s; a step copies %s out and %s in, and replays %" PRId64 " op%s\n",
                 size_format(plan->device_peak_bytes).text, size_format(plan->out_bytes).text,
                 size_format(plan->in_bytes).text, plan->replays, plan->replays == 1 ? "" : "s");
    print_time(stream, facts);
    if (plan->out_bytes == 0) {
        return;
    }
    output_print(stream, "%-8s holds %s", facts->trainer.swaps_to_disk ? "disk" : "host",
                 size_format(size_max(plan->host_peak_bytes, facts->trainer.host_bytes)).text);
    if (facts->trainer.swaps_to_disk && plan->predicted_seconds > 0) {
        double daily_bytes = (double)plan->out_bytes * SECONDS_PER_DAY / plan->predicted_seconds;
        output_print(stream, "; a day at this pace writes %s to it",
                     size_format((int64_t)fmin(daily_bytes, (double)LARGEST_TOTAL_BYTES)).text);
    }
    fputc('\n', stream);
}

void overview_print(FILE *stream, const job *work, const overview *facts)
{
    if (work) {
        print_model(stream, work, facts);
        sources_print_data(stream, work->given, work->data);
        print_device(stream, work->given, facts);
    } else {
        const char *name = facts->trace.name;
        output_print(stream, "trace    %s: %" PRId64 " ops over %" PRId64 " tensors\n",
                     name && name[0] ? name : "unnamed", facts->trace.op_count, facts->trace.tensor_count);
    }
    print_need(stream, &facts->trace);
    print_budget(stream, facts, work ? work->is_unlimited : facts->plan.budget_bytes == TRAINRT_UNLIMITED);
    overview_print_plan(stream, facts);
}

void overview_add_fields(const overview *facts)
{
    if (has_trainer(facts)) {
        event_text("device", facts->device);
        event_integer("parameters", facts->trainer.parameter_count);
        event_integer("arena_bytes", facts->trainer.arena_bytes);
        event_truth("estimated", !facts->trainer.profiled);
    }
    event_integer("budget_bytes", overview_budget_bytes(facts));
    event_integer("device_peak_bytes", facts->plan.device_peak_bytes);
    event_integer("host_peak_bytes", facts->plan.host_peak_bytes);
    event_integer("unconstrained_bytes", facts->trace.unconstrained_bytes);
    event_integer("largest_op_bytes", facts->trace.largest_op_bytes);
    event_number("compute_seconds", facts->trace.compute_seconds);
    event_number("predicted_step_seconds", overview_step_seconds(facts));
    if (facts->plan.bound_seconds > 0) {
        event_number("bound_step_seconds", facts->plan.bound_seconds);
    }
    event_integer("out_bytes", facts->plan.out_bytes);
    event_integer("in_bytes", facts->plan.in_bytes);
    event_integer("replays", facts->plan.replays);
}
