/* A trainer's first plans, and the size of its arena. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/trainer/trainer.h"

static planner_request request_for(const trainrt_trainer *trainer, const trainer_program *program,
                                   int64_t budget_bytes)
{
    planner_request request = trainer->planning.request;
    request.budget_bytes[TIER_DEVICE] = budget_bytes;
    if (program == &trainer->evaluation) {
        /* Overrides, and the policies that are rules about a backward pass, are for training alone. */
        request.override_count = 0;
        request.policy = text_equal(request.policy, "swap") ? "swap" : "auto";
    }
    return request;
}

trainrt_status trainer_plan_program(const trainrt_trainer *trainer, const trainer_program *program,
                                    int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error)
{
    const trainer_program *all[] = {&trainer->training, &trainer->accumulation, &trainer->evaluation};
    planner_request requests[COUNT_OF(all)];
    planner_companion companions[COUNT_OF(all)];
    planner_request request = request_for(trainer, program, budget_bytes);
    request.companions = companions;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bool is_loaded = all[i] == &trainer->training && trainer->plan_is_from_file;
        if (all[i] != program && all[i]->compiled.trace != NULL && !is_loaded) {
            requests[i] = request_for(trainer, all[i], budget_bytes);
            companions[request.companion_count++] = (planner_companion){all[i]->compiled.trace, &requests[i]};
        }
    }
    return planner_run(program->compiled.trace, &request, plan, error);
}

trainrt_status trainer_plan_secondary(const trainrt_trainer *trainer, const trainer_program *program,
                                      int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error)
{
    if (planner_run_round_layout(program->compiled.trace, &trainer->training.plan->layout,
                                 request_for(trainer, program, budget_bytes), plan, NULL) == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    return trainer_plan_program(trainer, program, budget_bytes, plan, error);
}

static trainrt_status load_plan(trainrt_trainer *trainer, const char *path, trainrt_error *error)
{
    const trainrt_trace *trace = trainer->training.compiled.trace;
    const planner_request *request = &trainer->planning.request;
    if (request->override_count > 0 || !text_equal(request->policy, "auto")) {
        return FAIL(error, TRAINRT_INVALID,
                    "a saved plan is run as it is, so it takes no policy or overrides");
    }
    TRY(trainrt_plan_load(trace, path, &trainer->training.plan, error));
    const trainrt_plan *plan = trainer->training.plan;
    if (!plan->has_host_addresses) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has no host_budget and no host addresses, so it cannot be run", path);
    }
    int64_t default_bytes[TIER_COUNT];
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        default_bytes[tier] =
            tier == TIER_DEVICE ? plan->budget_bytes[tier] : trainer->device->facts.tiers[tier].free_bytes;
    }
    TRY(request_resolve(&trainer->planning, trace, default_bytes, error));
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        int64_t needed_bytes = plan->cost.peak_bytes[tier];
        if (needed_bytes > request->budget_bytes[tier]) {
            return FAIL(error, TRAINRT_DOES_NOT_FIT,
                        "%s takes %s (%" PRId64 " bytes) of the %s, over its budget of %s", path,
                        size_format(needed_bytes).text, needed_bytes, tier_names[tier],
                        size_format(request->budget_bytes[tier]).text);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status plan_training(trainrt_trainer *trainer, trainrt_error *error)
{
    const trainrt_trace *trace = trainer->training.compiled.trace;
    const device_facts *facts = &trainer->device->facts;
    int64_t default_bytes[TIER_COUNT];
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        default_bytes[tier] = size_max(facts->tiers[tier].free_bytes, 1);
    }
    TRY(request_resolve(&trainer->planning, trace, default_bytes, error));
    return trainer_plan_program(trainer, &trainer->training,
                                trainer->planning.request.budget_bytes[TIER_DEVICE], &trainer->training.plan,
                                error);
}

static void count_persistent_tensors(trainrt_trainer *trainer)
{
    const trainrt_trace *trace = trainer->training.compiled.trace;
    for (; trainer->persistent_count < trace->tensor_count; trainer->persistent_count++) {
        const trace_tensor *tensor = &trace->tensors[trainer->persistent_count];
        if (tensor->kind == TRAINRT_INPUT) {
            trainer->input_bytes += tensor->bytes;
        } else if (!kind_is_state(tensor->kind)) {
            break;
        }
    }
}

trainrt_status trainer_make_plans(trainrt_trainer *trainer, const char *plan_path, trainrt_error *error)
{
    count_persistent_tensors(trainer);
    trainer->plan_is_from_file = plan_path != NULL;
    TRY(plan_path != NULL ? load_plan(trainer, plan_path, error) : plan_training(trainer, error));
    const trainrt_plan *plan = trainer->training.plan;
    int64_t budget_bytes = trainer->planning.request.budget_bytes[TIER_DEVICE];
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        trainer->tier_bytes[tier] = plan->cost.peak_bytes[tier];
    }

    /* A job that fits takes only what it needs. Otherwise a later plan may want the whole budget, as far as
     * the device has it. */
    int64_t *arena_bytes = &trainer->tier_bytes[TIER_DEVICE];
    int64_t free_bytes = trainer->device->facts.tiers[TIER_DEVICE].free_bytes;
    trace_needs needs;
    TRY(trace_measure(trainer->training.compiled.trace, &needs, error));
    if (plan_is_constrained(plan) && !trainer->plan_is_from_file &&
        budget_bytes < 2 * needs.unconstrained_bytes) {
        *arena_bytes = size_max(*arena_bytes, size_min(budget_bytes, free_bytes));
    }
    trainer_program *secondary[] = {&trainer->accumulation, &trainer->evaluation};
    for (size_t i = 0; i < COUNT_OF(secondary); i++) {
        if (secondary[i]->compiled.trace != NULL) {
            TRY(trainer_plan_secondary(trainer, secondary[i], budget_bytes, &secondary[i]->plan, error));
            *arena_bytes = size_max(*arena_bytes, secondary[i]->plan->cost.peak_bytes[TIER_DEVICE]);
        }
    }
    return TRAINRT_OK;
}
