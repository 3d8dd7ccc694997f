/* The rules that make a trace valid. */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "planner/format/trace.h"

/* Each field holds one more than the index of the last op to use the tensor in that way, so 0 is "none". */
typedef struct {
    int32_t written_by;
    int32_t read_by;
    int32_t updated_by;
} tensor_marks;

static bool is_given(trainrt_kind kind)
{
    return kind_is_state(kind) || kind == TRAINRT_INPUT;
}

static bool is_duration(double seconds)
{
    return seconds >= 0 && seconds <= LARGEST_SECONDS;
}

static bool is_speed(double bytes_per_s)
{
    return bytes_per_s >= 1 && !isinf(bytes_per_s);
}

static trainrt_status validate_machine(const trainrt_trace *trace, trainrt_error *error)
{
    if (trace->alignment < 1 || trace->alignment > LARGEST_ALIGNMENT) {
        return FAIL(error, TRAINRT_INVALID, "alignment: %" PRId64 " is not between 1 and %d",
                    trace->alignment, LARGEST_ALIGNMENT);
    }
    const trace_link *link = &trace->link;
    const double *speeds = link->bytes_per_s;
    bool names_disk = speeds[TASK_READ] != 0 || speeds[TASK_WRITE] != 0;
    if (!link->present) {
        return names_disk ? FAIL(error, TRAINRT_INVALID, "a disk needs a link to the host") : TRAINRT_OK;
    }
    if (!is_speed(speeds[TASK_OUT]) || !is_speed(speeds[TASK_IN])) {
        return FAIL(error, TRAINRT_INVALID, "link: both speeds must be finite and at least 1 byte a second");
    }
    if (names_disk && (!is_speed(speeds[TASK_READ]) || !is_speed(speeds[TASK_WRITE]))) {
        return FAIL(error, TRAINRT_INVALID,
                    "link: a disk needs both of its speeds, finite and at least 1 byte a second");
    }
    if (link->host_is_disk && link_has_disk(link)) {
        return FAIL(error, TRAINRT_INVALID, "link: a host that is itself a disk has no disk below it");
    }
    if (!(link->compute_seconds_per_byte >= 0 && link->compute_seconds_per_byte <= 1)) {
        return FAIL(error, TRAINRT_INVALID, "link: compute_seconds_per_byte is %g, not between 0 and 1",
                    link->compute_seconds_per_byte);
    }
    if (!is_duration(link->latency_s)) {
        return FAIL(error, TRAINRT_INVALID, "link: latency_s is %g, not between 0 and %g", link->latency_s,
                    LARGEST_SECONDS);
    }
    return TRAINRT_OK;
}

static trainrt_status validate_size(const char *field, int64_t bytes, trainrt_error *error)
{
    if (bytes < 0 || bytes > LARGEST_TENSOR_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "%s is %" PRId64 ", not between 0 and %s", field, bytes,
                    size_format(LARGEST_TENSOR_BYTES).text);
    }
    return TRAINRT_OK;
}

static trainrt_status validate_tensor(const trace_tensor *tensor, const tensor_marks *marks,
                                      trainrt_error *error)
{
    TRY(validate_size("bytes", tensor->bytes, error));
    if ((unsigned)tensor->kind > TRAINRT_OUTPUT) {
        return FAIL(error, TRAINRT_INVALID, "its kind is unknown");
    }
    if (tensor->constant && !kind_is_state(tensor->kind)) {
        return FAIL(error, TRAINRT_INVALID, "only state can be constant");
    }
    if (tensor->in_file && !tensor->constant) {
        return FAIL(error, TRAINRT_INVALID, "only constant state can be in_file");
    }
    if (!is_given(tensor->kind) && !marks->written_by) {
        return FAIL(error, TRAINRT_INVALID, "no op writes it");
    }
    return TRAINRT_OK;
}

static trainrt_status validate_list(const trainrt_trace *trace, const char *verb, tensor_list list,
                                    trainrt_error *error)
{
    for (int32_t i = 0; i < list.count; i++) {
        if (list.ids[i] < 0 || list.ids[i] >= trace->tensor_count) {
            return FAIL(error, TRAINRT_INVALID, "%s tensor %d, but there are %d tensors", verb, list.ids[i],
                        trace->tensor_count);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status misuse(const trainrt_trace *trace, const char *verb, int32_t tensor, const char *fault,
                             trainrt_error *error)
{
    return FAIL(error, TRAINRT_INVALID, "%s tensor %d (%s)%s", verb, tensor, trace->tensors[tensor].name,
                fault);
}

static trainrt_status validate_uses(const trainrt_trace *trace, int32_t index, tensor_marks *marks,
                                    trainrt_error *error)
{
    const trace_op *op = &trace->ops[index];
    for (int32_t i = 0; i < op->reads.count; i++) {
        int32_t tensor = op->reads.ids[i];
        if (!is_given(trace->tensors[tensor].kind) && !marks[tensor].written_by) {
            return misuse(trace, "reads", tensor, " before it is written", error);
        }
        marks[tensor].read_by = index + 1;
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        int32_t tensor = op->updates.ids[i];
        if (!is_given(trace->tensors[tensor].kind) && !marks[tensor].written_by) {
            return misuse(trace, "updates", tensor, " before it is written", error);
        }
        if (trace->tensors[tensor].constant) {
            return misuse(trace, "updates", tensor, ", which is constant", error);
        }
        if (marks[tensor].updated_by == index + 1) {
            return misuse(trace, "updates", tensor, " twice", error);
        }
        marks[tensor].updated_by = index + 1;
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        int32_t tensor = op->writes.ids[i];
        if (is_given(trace->tensors[tensor].kind)) {
            return misuse(trace, "writes", tensor, ", but state and inputs can only be updated", error);
        }
        if (marks[tensor].written_by) {
            return misuse(trace, "writes", tensor, ", which is already written", error);
        }
        marks[tensor].written_by = index + 1;
    }
    return TRAINRT_OK;
}

static trainrt_status validate_op(const trainrt_trace *trace, int32_t index, tensor_marks *marks,
                                  trainrt_error *error)
{
    const trace_op *op = &trace->ops[index];
    if (!is_duration(op->seconds)) {
        return FAIL(error, TRAINRT_INVALID, "seconds is %g, not between 0 and %g", op->seconds,
                    LARGEST_SECONDS);
    }
    if ((unsigned)op->op_class > TRACE_CLASS_LIGHT || (unsigned)op->phase > TRACE_PHASE_UPDATE) {
        return FAIL(error, TRAINRT_INVALID, "its class or phase is unknown");
    }
    TRY(validate_size("workspace", op->workspace_bytes, error));
    TRY(validate_list(trace, "reads", op->reads, error));
    TRY(validate_list(trace, "writes", op->writes, error));
    TRY(validate_list(trace, "updates", op->updates, error));
    TRY(validate_uses(trace, index, marks, error));
    for (int32_t i = 0; i < op->inplace_count; i++) {
        inplace_pair pair = op->inplace[i];
        bool known = pair.written >= 0 && pair.written < trace->tensor_count && pair.read >= 0 &&
                     pair.read < trace->tensor_count;
        if (!known || marks[pair.written].written_by != index + 1 || marks[pair.read].read_by != index + 1) {
            return FAIL(error, TRAINRT_INVALID,
                        "inplace pair [%d, %d] is not a tensor that the op writes and one that it reads",
                        pair.written, pair.read);
        }
    }
    return TRAINRT_OK;
}

trainrt_status trace_count_operands(const trace_op *op, int64_t *count, trainrt_error *error)
{
    *count += (int64_t)op->reads.count + op->writes.count + op->updates.count + op->inplace_count;
    if (*count > LARGEST_OPERAND_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "the ops have more than %d operands in all",
                    LARGEST_OPERAND_COUNT);
    }
    return TRAINRT_OK;
}

static trainrt_status validate_ops(const trainrt_trace *trace, tensor_marks *marks, trainrt_error *error)
{
    int64_t operands = 0;
    for (int32_t i = 0; i < trace->op_count; i++) {
        const trace_op *op = &trace->ops[i];
        trainrt_status status = trace_count_operands(op, &operands, error);
        status = status == TRAINRT_OK ? validate_op(trace, i, marks, error) : status;
        if (status != TRAINRT_OK) {
            error_add_context(error, "op %d (%s)", i, op->name);
            return status;
        }
    }
    return TRAINRT_OK;
}

static trainrt_status validate_tensors(const trainrt_trace *trace, const tensor_marks *marks,
                                       trainrt_error *error)
{
    int64_t total_bytes = 0;
    for (int32_t i = 0; i < trace->tensor_count; i++) {
        const trace_tensor *tensor = &trace->tensors[i];
        trainrt_status status = validate_tensor(tensor, &marks[i], error);
        total_bytes += status == TRAINRT_OK ? size_round_up(tensor->bytes, trace->alignment) : 0;
        if (total_bytes > LARGEST_TOTAL_BYTES) {
            status = FAIL(error, TRAINRT_INVALID, "the tensors up to this one add up to more than 1 EiB");
        }
        if (status != TRAINRT_OK) {
            error_add_context(error, "tensor %d (%s)", i, tensor->name);
            return status;
        }
    }
    return TRAINRT_OK;
}

trainrt_status trace_validate(const trainrt_trace *trace, trainrt_error *error)
{
    TRY(validate_machine(trace, error));
    tensor_marks *marks = NEW_ARRAY(tensor_marks, trace->tensor_count);
    if (!marks) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = validate_ops(trace, marks, error);
    if (status == TRAINRT_OK) {
        status = validate_tensors(trace, marks, error);
    }
    memory_free(marks);
    return status;
}
