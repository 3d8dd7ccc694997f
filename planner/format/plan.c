/* Building and freeing plans. */
#include "planner/format/plan.h"

#include "base/memory.h"
#include "base/text.h"

const char *const decision_names[DECISION_COUNT] = {"keep", "swap", "recompute"};

void plan_destroy(trainrt_plan *plan)
{
    if (!plan) {
        return;
    }
    for (int32_t i = 0; i < plan->choice_count; i++) {
        memory_free(plan->choices[i].reason);
    }
    memory_free(plan->choices);
    memory_free(plan->layout.resident);
    memory_free(plan->layout.hosted);
    memory_free(plan->steps);
    memory_free(plan->offsets);
    memory_free(plan);
}

bool plan_add_step(trainrt_plan *plan, step_kind kind, int32_t index, int64_t at)
{
    if (!RESERVE(plan->steps, plan->step_capacity, plan->step_count + 1)) {
        return false;
    }
    plan->steps[plan->step_count++] =
        (plan_step){.kind = kind, .index = index, .at = at, .first_offset = plan->offset_count};
    return true;
}

bool plan_add_offset(trainrt_plan *plan, int64_t at)
{
    if (!RESERVE(plan->offsets, plan->offset_capacity, plan->offset_count + 1)) {
        return false;
    }
    plan->offsets[plan->offset_count++] = at;
    plan->steps[plan->step_count - 1].offset_count++;
    return true;
}

bool plan_add_choice(trainrt_plan *plan, int32_t tensor, planner_decision decision, int32_t step,
                     const char *reason)
{
    char *copy = text_duplicate(reason);
    if (!copy || !RESERVE(plan->choices, plan->choice_capacity, plan->choice_count + 1)) {
        memory_free(copy);
        return false;
    }
    plan->choices[plan->choice_count++] = (plan_choice){tensor, decision, step, copy};
    return true;
}
