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
    *facts =
        (overview){.trace.size = sizeof facts->trace, .plan.size = sizeof facts->plan, .micro_batches = 1};
    TRY(trainrt_trace_describe(trace, &facts->trace, error));
    TRY(trainrt_plan_describe(plan, &facts->plan, error));
    facts->update = facts->plan;
    facts->compute_seconds = facts->trace.compute_seconds;
    facts->need_bytes = facts->trace.unconstrained_bytes;
    return TRAINRT_OK;
}

/* A product that is too large to count stays at the limit. */
static void add_runs(int64_t *total, int64_t each, int64_t runs)
{
    int64_t all;
    bool fits = size_multiply(each, runs, &all) && all < LARGEST_TOTAL_BYTES - *total;
    *total = fits ? *total + all : LARGEST_TOTAL_BYTES;
}

/* Adds so many runs of a program to the update. */
static void add_program(overview *facts, const overview *program, int64_t runs)
{
    trainrt_plan_report *update = &facts->update;
    const trainrt_plan_report *plan = &program->plan;
    update->device_peak_bytes = size_max(update->device_peak_bytes, plan->device_peak_bytes);
    update->host_peak_bytes = size_max(update->host_peak_bytes, plan->host_peak_bytes);
    update->disk_peak_bytes = size_max(update->disk_peak_bytes, plan->disk_peak_bytes);
    add_runs(&update->out_bytes, plan->out_bytes, runs);
    add_runs(&update->in_bytes, plan->in_bytes, runs);
    add_runs(&update->read_bytes, plan->read_bytes, runs);
    add_runs(&update->write_bytes, plan->write_bytes, runs);
    add_runs(&update->replays, plan->replays, runs);
    update->predicted_seconds += (double)runs * plan->predicted_seconds;
    update->bound_seconds += update->bound_seconds > 0 ? (double)runs * plan->bound_seconds : 0;
    facts->compute_seconds += (double)runs * program->compute_seconds;
}

/* The overview begins with one run of the first program. */
static trainrt_status add_programs(const trainrt_trainer *trainer, overview *facts, trainrt_error *error)
{
    for (int32_t index = 0; index < facts->trainer.program_count; index++) {
        trainrt_program_report program = {.size = sizeof program};
        TRY(trainrt_trainer_program(trainer, index, &program, error));
        int64_t runs = program.runs - (index == 0);
        if (runs > 0) {
            overview alone;
            TRY(overview_of_plan(program.trace, program.plan, &alone, error));
            add_program(facts, &alone, runs);
        }
    }
    return TRAINRT_OK;
}

trainrt_status overview_of_job(const job_state *job, overview *facts, trainrt_error *error)
{
    TRY(overview_of_plan(trainrt_trainer_trace(job->trainer), trainrt_trainer_plan(job->trainer), facts,
                         error));
    facts->trainer.size = sizeof facts->trainer;
    TRY(trainrt_trainer_describe(job->trainer, &facts->trainer, error));
    TRY(add_programs(job->trainer, facts, error));
    snprintf(facts->device, sizeof facts->device, "%s", facts->trainer.device);
    facts->micro_batches = job->micro_batches;
    facts->need_bytes = facts->trainer.unconstrained_bytes;
    facts->machine.size = job->machine ? sizeof facts->machine : 0;
    return job->machine ? trainrt_machine_describe(job->machine, &facts->machine, error) : TRAINRT_OK;
}

int64_t overview_written_bytes(const overview *facts)
{
    return facts->trace.host_is_disk ? facts->update.out_bytes : facts->update.write_bytes;
}

static double daily_written_bytes(const overview *facts)
{
    double seconds = facts->update.predicted_seconds;
    return seconds > 0 ? round((double)overview_written_bytes(facts) * SECONDS_PER_DAY / seconds) : 0;
}

bool overview_fits_as_it_is(const overview *facts)
{
    return facts->update.out_bytes == 0 && facts->update.replays == 0 &&
           facts->need_bytes <= overview_budget_bytes(facts);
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
        if (tensor.kind != TRAINRT_OPTIMIZER || text_ends_with(tensor.name, ".exp_avg_sq")) {
            continue;
        }
        /* Moments in 8 bits do not have their parameter's count of elements. */
        char name[512] = "";
        text_append(name, sizeof name, "%.*s", (int)(strrchr(tensor.name, '.') - tensor.name), tensor.name);
        if (trainrt_trainer_find(trainer, name, &tensor, NULL) == TRAINRT_OK) {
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

static void tell_need(event_sink *events, const overview *facts)
{
    const trainrt_trace_report *trace = &facts->trace;
    char shares[256] = "";
    int64_t workspace_bytes = trace->unconstrained_bytes;
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        append_share(shares, sizeof shares, kind_names[kind], trace->bytes_at_peak[kind],
                     trace->unconstrained_bytes);
        workspace_bytes -= trace->bytes_at_peak[kind];
    }
    append_share(shares, sizeof shares, "workspace", workspace_bytes, trace->unconstrained_bytes);
    event_line line = {""};
    LINE_APPEND(line, "needs    %s", size_format(facts->need_bytes).text);
    if (facts->need_bytes != trace->unconstrained_bytes) {
        LINE_APPEND(line, ", or %s as the update is arranged", size_format(trace->unconstrained_bytes).text);
    }
    events_info(events, "%s%s", line.text, shares);
    if (trace->largest_op) {
        events_info(events, "         or as little as %s with swapping, for %s",
                    size_format(trace->largest_op_bytes).text, trace->largest_op);
    }
}

static void tell_budget(event_sink *events, const overview *facts, bool is_unlimited)
{
    int64_t budget_bytes = overview_budget_bytes(facts);
    double share = (double)budget_bytes / (double)size_max(facts->need_bytes, 1);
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

static void tell_arrangement(event_sink *events, const overview *facts)
{
    int64_t group_size = facts->trainer.group_size;
    event_line line = {""};
    if (group_size > 1) {
        LINE_APPEND(line, "runs its %" PRId64 " batches %" PRId64 " at a time", facts->micro_batches,
                    group_size);
    }
    if (facts->trainer.updates_late) {
        LINE_APPEND(line, "%schanges the weights early in the next step", group_size > 1 ? ", and " : "");
    }
    if (line.text[0]) {
        events_info(events, "update   %s", line.text);
    }
}

static void tell_time(event_sink *events, const overview *facts)
{
    const trainrt_plan_report *update = &facts->update;
    const char *basis = facts->trainer.profiled ? "predicted from measured ops" : "estimated";
    event_line line = {""};
    LINE_APPEND(line, "time     %s a step, %s", format_seconds(update->predicted_seconds).text,
                has_trainer(facts) ? basis : "predicted from the trace");
    if (facts->compute_seconds > 0) {
        LINE_APPEND(line, ": %.3f x its compute", update->predicted_seconds / facts->compute_seconds);
    }
    if (update->bound_seconds > 0) {
        LINE_APPEND(line, "; the bound is %s", format_seconds(update->bound_seconds).text);
    }
    events_info(events, "%s", line.text);
}

static bool is_limit(int64_t budget_bytes)
{
    return budget_bytes > 0 && budget_bytes != TRAINRT_UNLIMITED;
}

static bool has_disk(const overview *facts)
{
    return facts->trace.disk_read_bytes_per_s > 0;
}

static event_line holdings_line(const char *tier, int64_t peak_bytes, int64_t budget_bytes,
                                int64_t in_file_bytes)
{
    event_line line = {""};
    LINE_APPEND(line, "%-8s holds %s", tier, size_format(peak_bytes).text);
    if (is_limit(budget_bytes)) {
        LINE_APPEND(line, " of %s", size_format(budget_bytes).text);
    }
    if (in_file_bytes > 0) {
        LINE_APPEND(line, ", beside %s that is read in place from files", size_format(in_file_bytes).text);
    }
    return line;
}

bool overview_tells_tiers(const overview *facts)
{
    return facts->update.out_bytes > 0 || facts->update.read_bytes > 0 ||
           (facts->trace.in_file_bytes > 0 && !has_disk(facts));
}

static void tell_tiers(event_sink *events, const overview *facts)
{
    const trainrt_plan_report *update = &facts->update;
    int64_t in_file_bytes = facts->trace.in_file_bytes;
    event_line line = holdings_line(facts->trace.host_is_disk ? "disk" : "host",
                                    size_max(update->host_peak_bytes, facts->trainer.host_bytes),
                                    update->host_budget_bytes, has_disk(facts) ? 0 : in_file_bytes);
    if (update->read_bytes > 0 || update->write_bytes > 0 || update->disk_peak_bytes > 0) {
        events_info(events, "%s", line.text);
        line = holdings_line("disk", update->disk_peak_bytes, update->disk_budget_bytes, in_file_bytes);
        LINE_APPEND(line, "; a step reads %s and writes %s", size_format(update->read_bytes).text,
                    size_format(update->write_bytes).text);
    }
    if (daily_written_bytes(facts) > 0) {
        LINE_APPEND(line, "; a day at this pace writes %s to it",
                    format_with_unit(daily_written_bytes(facts), "B").text);
    }
    events_info(events, "%s", line.text);
}

void overview_tell_plan(const overview *facts, event_sink *events)
{
    const trainrt_plan_report *update = &facts->update;
    tell_arrangement(events, facts);
    events_info(events, "plan     peaks at %s; a step copies %s out and %s in, and replays %" PRId64 " op%s",
                size_format(update->device_peak_bytes).text, size_format(update->out_bytes).text,
                size_format(update->in_bytes).text, update->replays, update->replays == 1 ? "" : "s");
    tell_time(events, facts);
    if (overview_tells_tiers(facts)) {
        tell_tiers(events, facts);
    }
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
    tell_need(events, facts);
    tell_budget(events, facts, job ? job->is_unlimited : facts->plan.budget_bytes == TRAINRT_UNLIMITED);
    overview_tell_plan(facts, events);
}

void overview_add_fields(const overview *facts, trainrt_fields *fields)
{
    const trainrt_plan_report *update = &facts->update;
    if (has_trainer(facts)) {
        fields_add_text(fields, "device", facts->device);
        fields_add_integer(fields, "parameters", facts->trainer.parameter_count);
        fields_add_integer(fields, "arena_bytes", facts->trainer.arena_bytes);
        fields_add_boolean(fields, "estimated", !facts->trainer.profiled);
        fields_add_integer(fields, "group_size", facts->trainer.group_size);
        fields_add_boolean(fields, "updates_late", facts->trainer.updates_late);
    }
    fields_add_integer(fields, "budget_bytes", overview_budget_bytes(facts));
    if (is_limit(update->host_budget_bytes)) {
        fields_add_integer(fields, "host_budget_bytes", update->host_budget_bytes);
    }
    if (is_limit(update->disk_budget_bytes) && has_disk(facts)) {
        fields_add_integer(fields, "disk_budget_bytes", update->disk_budget_bytes);
    }
    fields_add_integer(fields, "device_peak_bytes", update->device_peak_bytes);
    fields_add_integer(fields, "host_peak_bytes", update->host_peak_bytes);
    fields_add_integer(fields, "disk_peak_bytes", update->disk_peak_bytes);
    fields_add_integer(fields, "in_file_bytes", facts->trace.in_file_bytes);
    fields_add_integer(fields, "unconstrained_bytes", facts->need_bytes);
    fields_add_integer(fields, "largest_op_bytes", facts->trace.largest_op_bytes);
    fields_add_number(fields, "compute_seconds", facts->compute_seconds);
    fields_add_number(fields, "predicted_step_seconds", update->predicted_seconds);
    if (update->bound_seconds > 0) {
        fields_add_number(fields, "bound_step_seconds", update->bound_seconds);
    }
    fields_add_integer(fields, "out_bytes", update->out_bytes);
    fields_add_integer(fields, "in_bytes", update->in_bytes);
    fields_add_integer(fields, "read_bytes", update->read_bytes);
    fields_add_integer(fields, "write_bytes", update->write_bytes);
    fields_add_number(fields, "daily_disk_write_bytes", daily_written_bytes(facts));
    fields_add_integer(fields, "replays", update->replays);
}
