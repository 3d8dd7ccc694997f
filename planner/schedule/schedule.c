/* Building schedules and measuring their memory. */
#include "planner/schedule/schedule.h"

#include <string.h>

#include "base/memory.h"
#include "base/size.h"

void schedule_open(run_schedule *schedule, const planning_problem *problem)
{
    schedule->problem = problem;
    schedule->run_count = 0;
    schedule->use_count = 0;
    if (!schedule->last_uses && !schedule->failed) {
        schedule->last_uses = NEW_ARRAY(int32_t, problem->tensor_count);
        schedule->resident = NEW_ARRAY(bool, problem->tensor_count);
        schedule->failed = !schedule->last_uses || !schedule->resident;
    }
    for (int32_t tensor = 0; !schedule->failed && tensor < problem->tensor_count; tensor++) {
        tensor_residency residency = problem->tensors[tensor].residency;
        schedule->last_uses[tensor] = NONE;
        schedule->resident[tensor] = residency == RESIDENCY_DEVICE || residency == RESIDENCY_EITHER;
    }
    schedule_add(schedule, problem->opening_op);
}

void schedule_add(run_schedule *schedule, int32_t op)
{
    const op_facts *facts = &schedule->problem->ops[op];
    schedule->failed =
        schedule->failed || !RESERVE(schedule->runs, schedule->run_capacity, schedule->run_count + 1) ||
        !RESERVE(schedule->uses, schedule->use_capacity, schedule->use_count + facts->operand_count);
    if (schedule->failed) {
        return;
    }
    int32_t run = schedule->run_count++;
    schedule->runs[run] = (scheduled_run){op, schedule->use_count};
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        int32_t index = schedule->use_count++;
        int32_t last = schedule->last_uses[used.tensor];
        int32_t previous = used.needs == NONE ? NONE : last;
        schedule->uses[index] =
            (tensor_use){used.tensor, run, last, previous, NONE, used.needs != used.leaves, false};
        schedule->last_uses[used.tensor] = index;
        if (previous != NONE) {
            schedule->uses[previous].next = index;
        }
    }
}

static void swap_both_ends(run_schedule *schedule, int32_t opening_use)
{
    const tensor_use *use = &schedule->uses[opening_use];
    if (use->next != NONE) {
        schedule->uses[use->next].swapped = true;
    }
    if (schedule->problem->tensors[use->tensor].is_state) {
        schedule->uses[schedule->last_uses[use->tensor]].swapped = true;
    }
}

void schedule_close(run_schedule *schedule)
{
    schedule_add(schedule, schedule->problem->closing_op);
    for (int32_t use = 0; !schedule->failed && use < schedule_uses_end(schedule, 0); use++) {
        if (!schedule->resident[schedule->uses[use].tensor]) {
            swap_both_ends(schedule, use);
        }
    }
}

void schedule_offload_state(run_schedule *schedule, int32_t tensor)
{
    int32_t use = schedule->last_uses[tensor];
    while (schedule->uses[use].previous != NONE) {
        use = schedule->uses[use].previous;
    }
    schedule->resident[tensor] = false;
    swap_both_ends(schedule, use);
}

void schedule_in_order(run_schedule *schedule, const planning_problem *problem, const int32_t *order)
{
    schedule_open(schedule, problem);
    for (int32_t i = 0; i < problem->op_count; i++) {
        schedule_add(schedule, order ? order[i] : i);
    }
    schedule_close(schedule);
}

void schedule_copy(run_schedule *to, const run_schedule *from)
{
    schedule_open(to, from->problem);
    to->failed = to->failed || from->failed || !RESERVE(to->runs, to->run_capacity, from->run_count) ||
                 !RESERVE(to->uses, to->use_capacity, from->use_count + 1);
    if (to->failed) {
        return;
    }
    size_t tensor_count = (size_t)from->problem->tensor_count;
    to->run_count = from->run_count;
    to->use_count = from->use_count;
    memcpy(to->runs, from->runs, (size_t)from->run_count * sizeof *from->runs);
    for (int32_t use = 0; use < from->use_count; use++) {
        to->uses[use] = from->uses[use];
    }
    memcpy(to->last_uses, from->last_uses, tensor_count * sizeof *from->last_uses);
    memcpy(to->resident, from->resident, tensor_count * sizeof *from->resident);
}

void schedule_release(run_schedule *schedule)
{
    memory_free(schedule->runs);
    memory_free(schedule->uses);
    memory_free(schedule->last_uses);
    memory_free(schedule->resident);
    *schedule = (run_schedule){0};
}

int32_t schedule_donor(const run_schedule *schedule, int32_t use)
{
    int32_t run = schedule->uses[use].run;
    int32_t first = schedule->runs[run].first_use;
    const tensor_access *operands = schedule_op(schedule, run)->operands;
    for (int32_t i = operands[use - first].partner; i != NONE; i = operands[i].partner) {
        if (schedule->uses[first + i].next == NONE &&
            schedule_bytes(schedule, first + i) == schedule_bytes(schedule, use)) {
            return first + i;
        }
    }
    return NONE;
}

int64_t schedule_levels(const run_schedule *schedule, int64_t *levels)
{
    int64_t level = 0;
    int64_t peak = 0;
    for (int32_t run = 0; run < schedule->run_count; run++) {
        int64_t passing = schedule_op(schedule, run)->workspace_bytes;
        int64_t freed = 0;
        for (int32_t use = schedule->runs[run].first_use; use < schedule_uses_end(schedule, run); use++) {
            int64_t bytes = schedule_on_device(schedule, use) ? schedule_bytes(schedule, use) : 0;
            bool creates = schedule->uses[use].previous == NONE;
            level += creates || schedule->uses[use].swapped ? bytes : 0;
            passing -= creates && schedule_donor(schedule, use) != NONE ? bytes : 0;
            freed += schedule_leaves_after(schedule, use) ? bytes : 0;
        }
        if (levels) {
            levels[run] = level + passing;
        }
        peak = size_max(peak, level + passing);
        level -= freed;
    }
    return peak;
}
