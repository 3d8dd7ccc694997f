/* A trainer's first plans, and the size of its arena. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/trainer/grouping.h"

static planner_request request_for(const trainrt_trainer *trainer, const trainer_program *program,
                                   int64_t budget_bytes)
{
    planner_request request = trainer->planning.request;
    request.budget_bytes[TIER_DEVICE] = budget_bytes;
    if (program == &trainer->evaluation || program == &trainer->finishing) {
        /* Overrides, and the policies that are rules about a backward pass, are for training alone. */
        request.override_count = 0;
        request.policy = text_equal(request.policy, "swap") ? "swap" : "auto";
        request.most_written_bytes = 0;
    } else if (request.most_written_bytes > 0 && trainer->accumulation.compiled.trace != NULL) {
        /* The limit is for the whole update, so an equal share of it is only a goal. */
        int64_t groups = 1 + program_accumulation_count(&trainer->program);
        request.most_written_bytes = size_max(request.most_written_bytes / groups, 1);
        request.may_exceed_writes = true;
    }
    return request;
}

trainrt_status trainer_plan_program(const trainrt_trainer *trainer, const trainer_program *program,
                                    int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error)
{
    const trainer_program *all[] = {&trainer->training, &trainer->accumulation, &trainer->finishing,
                                    &trainer->evaluation};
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

trainrt_status trainer_plan_update(const program_options *options, const trainer_program *training,
                                   const trainer_program *accumulation, planner_request request,
                                   trainrt_plan **training_plan, trainrt_plan **accumulation_plan,
                                   trainrt_error *error)
{
    planned_program programs[] = {
        {.trace = training->compiled.trace, .runs = 1},
        {.trace = accumulation->compiled.trace, .runs = program_accumulation_count(options)}};
    request.names_no_budgets = true;
    TRY(planner_run_update(programs, programs[1].trace != NULL ? 2 : 1, &request, error));
    *training_plan = programs[0].plan;
    *accumulation_plan = programs[1].plan;
    return TRAINRT_OK;
}

double trainer_update_seconds(const trainrt_trainer *trainer, const trainrt_plan *training,
                              const trainrt_plan *accumulation)
{
    double runs = (double)program_accumulation_count(&trainer->program);
    return training->cost.seconds + (accumulation != NULL ? runs * accumulation->cost.seconds : 0);
}

static trainrt_status load_plan(trainrt_trainer *trainer, const trainrt_graph *graph, const char *path,
                                trainrt_error *error)
{
    const planner_request *request = &trainer->planning.request;
    if (request->override_count > 0 || !text_equal(request->policy, "auto")) {
        return FAIL(error, TRAINRT_INVALID,
                    "a saved plan is run as it is, so it takes no policy or overrides");
    }
    /* A share is of one micro-batch's peak, so it is resolved before another form can take that one's place.
     */
    const int64_t unset_bytes[TIER_COUNT] = {0};
    TRY(request_resolve(&trainer->planning, trainer->training.compiled.trace, unset_bytes, error));
    trainer->planning.budget_share = 0;
    TRY(grouping_load_plan(trainer, graph, path, error));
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
    TRY(request_resolve(&trainer->planning, trainer->training.compiled.trace, default_bytes, error));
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

static trainrt_status resolve_budgets(trainrt_trainer *trainer, trainrt_error *error)
{
    int64_t default_bytes[TIER_COUNT];
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        default_bytes[tier] = size_max(trainer->device->facts.tiers[tier].free_bytes, 1);
    }
    return request_resolve(&trainer->planning, trainer->training.compiled.trace, default_bytes, error);
}

static double written_bytes(const trainer_program *program)
{
    return (double)plan_written_bytes(&program->compiled.trace->link, &program->plan->cost);
}

/* If the two programs find no plans together, each gets its own, or else a refusal that names budgets. */
static trainrt_status plan_with_accumulation(trainrt_trainer *trainer, trainrt_error *error)
{
    trainer_program *training = &trainer->training;
    trainer_program *accumulation = &trainer->accumulation;
    const planner_request *request = &trainer->planning.request;
    trainrt_error refusal;
    trainrt_status status = trainer_plan_update(&trainer->program, training, accumulation, *request,
                                                &training->plan, &accumulation->plan, &refusal);
    if (status == TRAINRT_DOES_NOT_FIT || status == TRAINRT_INVALID) {
        int64_t budget_bytes = request->budget_bytes[TIER_DEVICE];
        TRY(trainer_plan_program(trainer, training, budget_bytes, &training->plan, error));
        TRY(trainer_plan_secondary(trainer, accumulation, budget_bytes, &accumulation->plan, error));
        double runs = (double)program_accumulation_count(&trainer->program);
        double bytes = written_bytes(training) + runs * written_bytes(accumulation);
        status = request->most_written_bytes > 0 && bytes > (double)request->most_written_bytes ? status
                                                                                                : TRAINRT_OK;
    }
    return status != TRAINRT_OK ? FAIL(error, status, "%s", refusal.message) : TRAINRT_OK;
}

static trainrt_status plan_training(trainrt_trainer *trainer, const trainrt_graph *graph,
                                    trainrt_error *error)
{
    TRY(resolve_budgets(trainer, error));
    TRY(grouping_choose(trainer, graph, error));
    if (trainer->training.plan != NULL) {
        return TRAINRT_OK;
    }
    return trainer->accumulation.compiled.trace != NULL
               ? plan_with_accumulation(trainer, error)
               : trainer_plan_program(trainer, &trainer->training,
                                      trainer->planning.request.budget_bytes[TIER_DEVICE],
                                      &trainer->training.plan, error);
}

trainrt_status trainer_find_any_plans(trainrt_trainer *trainer, trainrt_error *error)
{
    TRY(resolve_budgets(trainer, error));
    const trainer_program *all[] = {&trainer->training, &trainer->accumulation, &trainer->evaluation};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        planner_request request =
            request_for(trainer, all[i], trainer->planning.request.budget_bytes[TIER_DEVICE]);
        request.names_no_budgets = true;
        request.takes_any_plan = true;
        request.most_written_bytes = 0;
        trainrt_plan *plan = NULL;
        TRY(all[i]->compiled.trace != NULL ? planner_run(all[i]->compiled.trace, &request, &plan, error)
                                           : TRAINRT_OK);
        plan_destroy(plan);
    }
    return TRAINRT_OK;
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

/* A job that fits takes only what it needs. Otherwise a later plan may want the whole budget, as far as the
 * device has it. */
static void size_tiers(trainrt_trainer *trainer)
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        trainer->tier_bytes[tier] = trainer->training.plan->cost.peak_bytes[tier];
    }
    int64_t *arena_bytes = &trainer->tier_bytes[TIER_DEVICE];
    int64_t budget_bytes = trainer->planning.request.budget_bytes[TIER_DEVICE];
    int64_t free_bytes = trainer->device->facts.tiers[TIER_DEVICE].free_bytes;
    if (update_is_constrained(trainer) && !trainer->plan_is_from_file &&
        budget_bytes < 2 * trainer->needs.unconstrained_bytes) {
        *arena_bytes = size_max(*arena_bytes, size_min(budget_bytes, free_bytes));
    }
    const trainrt_plan *secondary[] = {trainer->accumulation.plan, trainer->finishing.plan,
                                       trainer->evaluation.plan};
    for (size_t i = 0; i < COUNT_OF(secondary); i++) {
        *arena_bytes =
            size_max(*arena_bytes, secondary[i] != NULL ? secondary[i]->cost.peak_bytes[TIER_DEVICE] : 0);
    }
}

trainrt_status trainer_make_plans(trainrt_trainer *trainer, const trainrt_graph *graph, const char *plan_path,
                                  trainrt_error *error)
{
    TRY(trace_measure(trainer->training.compiled.trace, &trainer->needs, error));
    trainer->plan_is_from_file = plan_path != NULL;
    TRY(plan_path != NULL ? load_plan(trainer, graph, plan_path, error)
                          : plan_training(trainer, graph, error));
    if (trainer->program.form.group_size > 1 || trainer->program.form.is_late) {
        /* All programs have the inputs and the state of the form. */
        bool evaluates = trainer->evaluation.compiled.graph != NULL;
        trainer_release_program(&trainer->evaluation);
        TRY(trainer_compile_programs(trainer, graph, evaluates, error));
    }
    count_persistent_tensors(trainer);
    int64_t budget_bytes = trainer->planning.request.budget_bytes[TIER_DEVICE];
    trainer_program *secondary[] = {&trainer->accumulation, &trainer->finishing, &trainer->evaluation};
    for (size_t i = 0; i < COUNT_OF(secondary); i++) {
        if (secondary[i]->compiled.trace != NULL && secondary[i]->plan == NULL) {
            TRY(trainer_plan_secondary(trainer, secondary[i], budget_bytes, &secondary[i]->plan, error));
        }
    }
    size_tiers(trainer);
    return TRAINRT_OK;
}
