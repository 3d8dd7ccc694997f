/* Building and freeing plans. */
#include "planner/format/plan.h"

#include "base/memory.h"
#include "base/text.h"

const char *const decision_names[DECISION_COUNT] = {"keep", "swap", "recompute"};
const char *const layout_keys[TIER_COUNT] = {
    [TIER_DEVICE] = "resident", [TIER_HOST] = "hosted", [TIER_DISK] = "on_disk"};

void plan_destroy(trainrt_plan *plan)
{
    if (!plan) {
        return;
    }
    for (int32_t i = 0; i < plan->choice_count; i++) {
        memory_free(plan->choices[i].sentence);
    }
    memory_free(plan->choices);
    memory_free(plan->names);
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        memory_free(plan->layout.places[tier]);
    }
    memory_free(plan->tasks);
    memory_free(plan->offsets);
    memory_free(plan);
}

bool plan_uses_disk(const trainrt_plan *plan)
{
    bool uses = plan->layout.counts[TIER_DISK] > 0;
    for (int32_t i = 0; !uses && i < plan->task_count; i++) {
        uses = plan->tasks[i].kind == TASK_WRITE || plan->tasks[i].kind == TASK_READ;
    }
    return uses;
}

int64_t plan_written_bytes(const trace_link *link, const plan_cost *cost)
{
    int64_t bytes = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        bytes += link_wears_disk(link, kind) ? cost->copied_bytes[kind] : 0;
    }
    return bytes;
}

bool plan_add_task(trainrt_plan *plan, task_kind kind, int32_t index, int64_t at)
{
    if (!RESERVE(plan->tasks, plan->task_capacity, plan->task_count + 1)) {
        return false;
    }
    plan->tasks[plan->task_count++] =
        (plan_task){.kind = kind, .index = index, .at = at, .first_offset = plan->offset_count};
    return true;
}

bool plan_add_offset(trainrt_plan *plan, int64_t at)
{
    if (!RESERVE(plan->offsets, plan->offset_capacity, plan->offset_count + 1)) {
        return false;
    }
    plan->offsets[plan->offset_count++] = at;
    plan->tasks[plan->task_count - 1].offset_count++;
    return true;
}

bool plan_add_choice(trainrt_plan *plan, plan_choice choice)
{
    if (!RESERVE(plan->choices, plan->choice_capacity, plan->choice_count + 1)) {
        memory_free(choice.sentence);
        return false;
    }
    plan->choices[plan->choice_count++] = choice;
    return true;
}

const char *plan_choice_reason(const trainrt_plan *plan, int32_t index)
{
    plan_choice *choice = &plan->choices[index];
    if (!choice->sentence) {
        choice->sentence = text_duplicate(reason_words(&choice->figures, plan->names).text);
    }
    return choice->sentence;
}
