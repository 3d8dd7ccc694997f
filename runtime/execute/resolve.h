/* The resolver turns a plan into tasks that can be issued. A plan names an offset only where a tensor is put;
 * the resolver derives the offset of every use, both ends of every copy, and the waits between the queues. It
 * knows nothing of kernels or of real memory. The executor and the public runner both build on it. */
#ifndef RUNTIME_EXECUTE_RESOLVE_H
#define RUNTIME_EXECUTE_RESOLVE_H

#include "runtime/devices/task.h"

typedef struct {
    /* A task for each of the plan's, whole but for `kernel` and `call`. The names are the trace's. */
    task_list list;
    /* The operands of all runs, one run after another. Each has its op's reads, then its updates, then its
     * writes, in the order of the trace's lists. */
    trainrt_place *operands;
    /* By tensor: where inputs and state lie between steps, and where outputs lie after one. */
    tensor_location *locations;
    int64_t extent_bytes[TIER_COUNT]; /* the end of the last byte that is used */
    int32_t overwritten_input;        /* an input that a step does not leave as it found it, or -1 */
    arena_range *dead;                /* what the tasks' `dead` point into */
} resolved_plan;

/* Where copies of the trace's `in_file` tensors come from. */
typedef enum {
    FILES_IN_PLACE, /* their files: in the slowest tier they lie at file_tensor_at(), and take no room */
    FILES_LOADED,   /* the places that the plan's layout gives them, like any other tensor's */
} file_tensor_source;

/* Fills a zeroed `resolved`, which needs releasing even after a failure. The plan passes plan_check and has
 * offsets in every tier. Only a lack of memory makes it fail. */
trainrt_status plan_resolve(const trainrt_trace *trace, const trainrt_plan *plan, file_tensor_source source,
                            resolved_plan *resolved, trainrt_error *error);
void resolved_plan_release(resolved_plan *resolved);

/* How many of `operands` a run of this op has. */
static inline int64_t op_operand_count(const trace_op *op)
{
    return (int64_t)op->reads.count + op->updates.count + op->writes.count;
}

#endif
