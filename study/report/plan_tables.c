/* Makes the rows of the tables of tensors, ops, spans, blocks and steps. */
#include "study/report/plan_tables.h"

#include <math.h>

static trainrt_status make_tensor(const void *source, int64_t index, trainrt_fields *made,
                                  trainrt_error *error)
{
    const analysis *self = source;
    trainrt_tensor_story tensor = {.size = sizeof tensor};
    TRY(trainrt_study_tensor(self->study, index, &tensor, error));
    fields_add_text(made, "name", tensor.name);
    fields_add_text(made, "layer", tensor.layer);
    fields_add_text(made, "kind", kind_keys[tensor.kind]);
    fields_add_integer(made, "bytes", tensor.bytes);
    fields_add_integer(made, "first_op", tensor.first_op);
    fields_add_integer(made, "last_op", tensor.last_op);
    fields_add_integer(made, "at_peak", is_live_at_peak(self, &tensor));
    fields_add_text(made, "decision", action_keys[tensor.action]);
    fields_add_integer(made, "copies_out", tensor.copies_out);
    fields_add_integer(made, "copies_in", tensor.copies_in);
    fields_add_integer(made, "replays", tensor.replays);
    fields_add_text(made, "reason", tensor.reason);
    fields_add_text(made, "tier", tensor.tier);
    fields_add_integer(made, "reads", tensor.reads);
    fields_add_integer(made, "writes", tensor.writes);
    return TRAINRT_OK;
}

data_table tensor_table(const analysis *self)
{
    return (data_table){"tensors", self->facts.trace.tensor_count, make_tensor, self};
}

static trainrt_status make_op(const void *source, int64_t index, trainrt_fields *made, trainrt_error *error)
{
    const analysis *self = source;
    trainrt_op_report op = {.size = sizeof op};
    trainrt_op_cost cost = {.size = sizeof cost};
    TRY(trainrt_trace_op(self->trace, index, &op, error));
    TRY(trainrt_study_op(self->study, index, &cost, error));
    fields_add_text(made, "name", op.name);
    fields_add_text(made, "layer", op.layer);
    fields_add_text(made, "phase", op.phase);
    fields_add_text(made, "class", op.op_class);
    fields_add_number(made, "seconds", op.seconds);
    fields_add_text(made, "basis", self->basis);
    fields_add_number(made, "measured_seconds",
                      self->totals.measured_seconds > 0 ? cost.measured_seconds : NAN);
    fields_add_number(made, "flops", cost.flops > 0 ? cost.flops : NAN);
    fields_add_integer(made, "traffic_bytes", cost.traffic_bytes);
    fields_add_integer(made, "workspace_bytes", cost.workspace_bytes);
    fields_add_integer(made, "runs", cost.runs);
    return TRAINRT_OK;
}

data_table op_table(const analysis *self)
{
    return (data_table){"ops", self->facts.trace.op_count, make_op, self};
}

static trainrt_status make_span(const void *source, int64_t index, trainrt_fields *made, trainrt_error *error)
{
    const analysis *self = source;
    trainrt_span span = {.size = sizeof span};
    TRY(trainrt_study_span(self->study, index, &span, error));
    fields_add_integer(made, "queue", span.queue);
    fields_add_integer(made, "index", span.index);
    fields_add_integer(made, "is_replay", span.is_replay);
    fields_add_integer(made, "is_write", span.is_write);
    fields_add_integer(made, "awaited", span.awaited);
    fields_add_number(made, "start", span.start_seconds);
    fields_add_number(made, "end", span.end_seconds);
    if (self->totals.measured_seconds > 0) {
        fields_add_number(made, "measured_start", span.measured_start_seconds);
        fields_add_number(made, "measured_end", span.measured_end_seconds);
    }
    return TRAINRT_OK;
}

data_table span_table(const analysis *self)
{
    return (data_table){"spans", self->totals.span_count, make_span, self};
}

static trainrt_status make_block(const void *source, int64_t index, trainrt_fields *made,
                                 trainrt_error *error)
{
    trainrt_block block = {.size = sizeof block};
    TRY(trainrt_study_block(((const analysis *)source)->study, index, &block, error));
    fields_add_integer(made, "tensor", block.tensor);
    fields_add_integer(made, "span", block.span);
    fields_add_integer(made, "offset", block.offset_bytes);
    fields_add_integer(made, "bytes", block.bytes);
    fields_add_number(made, "start", block.start_seconds);
    fields_add_number(made, "end", block.end_seconds);
    fields_add_text(made, "decision", action_keys[block.action]);
    return TRAINRT_OK;
}

data_table block_table(const analysis *self)
{
    return (data_table){"blocks", self->totals.block_count, make_block, self};
}

static trainrt_status make_entry(const void *source, int64_t index, trainrt_fields *made,
                                 trainrt_error *error)
{
    (void)error;
    const history_entry *entry = &((const history *)source)->entries[index];
    fields_add_integer(made, "step", entry->last_step);
    fields_add_integer(made, "steps", entry->steps);
    fields_add_number(made, "loss", entry->loss / (double)entry->steps);
    fields_add_number(made, "seconds", entry->seconds / (double)entry->steps);
    fields_add_number(made, "predicted_seconds", entry->predicted_seconds / (double)entry->steps);
    return TRAINRT_OK;
}

data_table history_table(const history *self)
{
    return (data_table){"history", self ? self->count : 0, make_entry, self};
}
