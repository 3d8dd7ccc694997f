/* Finds the passes in which a trace uses each tensor. */
#include "planner/schedule/usage.h"

#include "base/memory.h"

typedef struct {
    bool in_forward;
    bool in_backward;
    bool is_used;
    bool is_updated;
} tensor_usage;

static void note_uses(tensor_usage *usages, tensor_list list, trace_phase phase, bool updates)
{
    for (int32_t i = 0; i < list.count; i++) {
        tensor_usage *usage = &usages[list.ids[i]];
        usage->is_used = true;
        usage->is_updated |= updates;
        usage->in_forward |= phase == TRACE_PHASE_FORWARD;
        usage->in_backward |= phase == TRACE_PHASE_BACKWARD;
    }
}

bool add_state_traffic(const trainrt_trace *trace, double runs, int32_t count, state_traffic *traffic)
{
    tensor_usage *usages = NEW_ARRAY(tensor_usage, trace->tensor_count);
    if (usages == NULL) {
        return false;
    }
    for (int32_t op = 0; op < trace->op_count; op++) {
        note_uses(usages, trace->ops[op].reads, trace->ops[op].phase, false);
        note_uses(usages, trace->ops[op].updates, trace->ops[op].phase, true);
    }
    for (int32_t tensor = 0; tensor < count && tensor < trace->tensor_count; tensor++) {
        tensor_usage usage = usages[tensor];
        if (kind_is_state(trace->tensors[tensor].kind)) {
            traffic[tensor].reads += runs * (usage.is_used + (usage.in_forward && usage.in_backward));
            traffic[tensor].writes += runs * usage.is_updated;
        }
    }
    memory_free(usages);
    return true;
}
