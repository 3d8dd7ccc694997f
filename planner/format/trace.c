/* Building and freeing traces. */
#include "planner/format/trace.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

trainrt_status trace_create(const char *name, int64_t alignment, trainrt_trace **trace, trainrt_error *error)
{
    *trace = NULL;
    trainrt_trace *created = NEW(trainrt_trace);
    if (!created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    created->alignment = alignment;
    created->name = text_duplicate(name ? name : "");
    if (!created->name) {
        trace_destroy(created);
        return FAIL_OUT_OF_MEMORY(error);
    }
    *trace = created;
    return TRAINRT_OK;
}

static void free_op(const trace_op *op)
{
    memory_free(op->name);
    memory_free(op->layer);
    memory_free(op->reads.ids);
    memory_free(op->writes.ids);
    memory_free(op->updates.ids);
    memory_free(op->inplace);
}

void trace_destroy(trainrt_trace *trace)
{
    if (!trace) {
        return;
    }
    for (int32_t i = 0; i < trace->tensor_count; i++) {
        memory_free(trace->tensors[i].name);
    }
    for (int32_t i = 0; i < trace->op_count; i++) {
        free_op(&trace->ops[i]);
    }
    memory_free(trace->tensors);
    memory_free(trace->ops);
    memory_free(trace->name);
    memory_free(trace);
}

trainrt_status trace_add_tensor(trainrt_trace *trace, const trace_tensor *tensor, trainrt_error *error)
{
    if (trace->tensor_count >= LARGEST_TRACE_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "a trace holds at most %d tensors", LARGEST_TRACE_COUNT);
    }
    trace_tensor copy = *tensor;
    copy.name = text_duplicate(tensor->name ? tensor->name : "");
    if (!copy.name || !RESERVE(trace->tensors, trace->tensor_capacity, trace->tensor_count + 1)) {
        memory_free(copy.name);
        return FAIL_OUT_OF_MEMORY(error);
    }
    trace->tensors[trace->tensor_count++] = copy;
    return TRAINRT_OK;
}

static tensor_list duplicate_list(tensor_list list)
{
    return (tensor_list){memory_duplicate(list.ids, list.count, sizeof *list.ids), list.count};
}

trainrt_status trace_add_op(trainrt_trace *trace, const trace_op *op, trainrt_error *error)
{
    if (trace->op_count >= LARGEST_TRACE_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "a trace holds at most %d ops", LARGEST_TRACE_COUNT);
    }
    trace_op copy = *op;
    copy.name = text_duplicate(op->name ? op->name : "");
    copy.layer = op->layer ? text_duplicate(op->layer) : NULL;
    copy.reads = duplicate_list(op->reads);
    copy.writes = duplicate_list(op->writes);
    copy.updates = duplicate_list(op->updates);
    copy.inplace = memory_duplicate(op->inplace, op->inplace_count, sizeof *op->inplace);
    bool whole = copy.name && (copy.layer || !op->layer) && copy.reads.ids && copy.writes.ids &&
                 copy.updates.ids && copy.inplace;
    if (!whole || !RESERVE(trace->ops, trace->op_capacity, trace->op_count + 1)) {
        free_op(&copy);
        return FAIL_OUT_OF_MEMORY(error);
    }
    trace->ops[trace->op_count++] = copy;
    return TRAINRT_OK;
}
