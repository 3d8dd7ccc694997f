/* The tables of tensors and ops, and the list of all exports. */
#include "study/report/exports.h"

#include <math.h>

#include "base/error.h"

static trainrt_status make_tensor(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    const analysis *self = source;
    trainrt_tensor_story tensor = {.size = sizeof tensor};
    TRY(trainrt_study_tensor(self->study, index, &tensor, error));
    row_text(made, "name", tensor.name);
    row_text(made, "layer", tensor.layer);
    row_text(made, "kind", kind_keys[tensor.kind]);
    row_integer(made, "bytes", tensor.bytes);
    row_integer(made, "first_op", tensor.first_op);
    row_integer(made, "last_op", tensor.last_op);
    row_integer(made, "at_peak", is_live_at_peak(self, &tensor));
    row_text(made, "decision", action_keys[tensor.action]);
    row_integer(made, "copies_out", tensor.copies_out);
    row_integer(made, "copies_in", tensor.copies_in);
    row_integer(made, "replays", tensor.replays);
    row_text(made, "reason", tensor.reason);
    return TRAINRT_OK;
}

data_table tensor_table(const analysis *self)
{
    return (data_table){"tensors", self->facts.trace.tensor_count, make_tensor, self};
}

static trainrt_status make_op(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    const analysis *self = source;
    trainrt_op_report op = {.size = sizeof op};
    trainrt_op_cost cost = {.size = sizeof cost};
    TRY(trainrt_trace_op(self->trace, index, &op, error));
    TRY(trainrt_study_op(self->study, index, &cost, error));
    row_text(made, "name", op.name);
    row_text(made, "layer", op.layer);
    row_text(made, "phase", op.phase);
    row_text(made, "class", op.op_class);
    row_number(made, "seconds", op.seconds);
    row_text(made, "basis", self->basis);
    row_number(made, "measured_seconds", self->totals.measured_seconds > 0 ? cost.measured_seconds : NAN);
    row_number(made, "flops", cost.flops > 0 ? cost.flops : NAN);
    row_integer(made, "traffic_bytes", cost.traffic_bytes);
    row_integer(made, "workspace_bytes", cost.workspace_bytes);
    row_integer(made, "runs", cost.runs);
    return TRAINRT_OK;
}

data_table op_table(const analysis *self)
{
    return (data_table){"ops", self->facts.trace.op_count, make_op, self};
}

bool exports_are_wanted(const options *given)
{
    return given->report_path || given->saved_timeline_path || given->saved_tensors_path ||
           given->saved_ops_path;
}

static trainrt_status either_failure(trainrt_status earlier, trainrt_status later)
{
    return later != TRAINRT_OK ? later : earlier;
}

trainrt_status exports_save(const analysis *self, const run_evidence *run, trainrt_error *error)
{
    const options *given = self->given;
    data_table tensors = tensor_table(self);
    data_table ops = op_table(self);
    trainrt_status status = TRAINRT_OK;
    if (given->saved_tensors_path) {
        status = table_save_csv(&tensors, given->saved_tensors_path, error);
    }
    if (given->saved_ops_path) {
        status = either_failure(status, table_save_csv(&ops, given->saved_ops_path, error));
    }
    if (given->saved_timeline_path) {
        status =
            either_failure(status, save_content(given->saved_timeline_path, timeline_write, self, error));
    }
    if (given->report_path) {
        status = either_failure(status, report_save(self, run, given->report_path, error));
    }
    return status;
}
