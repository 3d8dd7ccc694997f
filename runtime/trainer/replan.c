/* Puts the times of the profiled steps in the traces, and changes to better plans if there are any. */
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/trainer/trainer.h"

/* A new plan must be predicted to save this share of a step, since moving the state is not free. */
#define WORTHWHILE_GAIN 0.005
#define PROBE_BYTES (16 * MIB)

static void note_old_plan_stays(const trainrt_trainer *trainer, const trainrt_error *cause)
{
    char message[sizeof cause->message + 64];
    snprintf(message, sizeof message, "keeping the plan, since a new one failed: %s", cause->message);
    device_log(&trainer->logging, TRAINRT_NOTE, message);
}

/* Times the link with a copy to spare room on the host. If there is none, the estimate stays. */
static trainrt_status probe_link(trainrt_trainer *trainer, trainrt_error *error)
{
    int64_t alignment = trainer->device->facts.alignment;
    int64_t host_at = size_round_up(trainer->tier_bytes[TIER_HOST], alignment);
    int64_t room_bytes = trainer->planning.request.budget_bytes[TIER_HOST] - host_at;
    int64_t bytes =
        size_min(size_min(trainer->tier_bytes[TIER_DEVICE], PROBE_BYTES), room_bytes) / alignment * alignment;
    if (bytes <= 0) {
        return TRAINRT_OK;
    }
    trainrt_error cause;
    if (trainer_resize_tier(trainer, TIER_HOST, host_at + bytes, &cause) != TRAINRT_OK) {
        error_add_context(&cause, "the speed of swapping stays an estimate");
        device_log(&trainer->logging, TRAINRT_WARNING, cause.message);
        return TRAINRT_OK;
    }
    TRY(profiler_probe_link(trainer->device, host_at, bytes, &trainer->training.compiled.trace->link, error));
    return trainer_resize_tier(trainer, TIER_HOST, host_at, error);
}

static trainrt_status take_measurements(trainrt_trainer *trainer, trainrt_error *error)
{
    trainer_program *program = &trainer->training;
    bool link_measured;
    TRY(profiler_apply(&program->compiled, program->plan, trainer->task_seconds, &link_measured, error));
    /* A plan that replays in place of swapping may do so only because the link was misjudged. */
    bool might_swap =
        program->plan->cost.replays > 0 && !text_equal(trainer->planning.request.policy, "recompute");
    if (!link_measured && (trainer->measures_link || might_swap)) {
        TRY(probe_link(trainer, error));
    }
    trace_link *link = &program->compiled.trace->link;
    if (trainer->measures_link && program->plan->cost.copied_bytes[TASK_WRITE] == 0) {
        TRY(trainer_probe_disk(trainer, link, error));
    }
    profiler_measure_copies(program->compiled.trace, program->plan, &program->executor->resolved.list,
                            trainer->task_seconds);
    trainer->profiled = true;
    TRY(plan_simulate(program->compiled.trace, program->plan, &program->plan->cost, error));
    return trainer->plan_is_from_file ? TRAINRT_OK
                                      : planner_refresh_bound(program->compiled.trace, program->plan, error);
}

/* For each of a program's kernels, a node that uses it. NULL if memory is short. */
static int32_t *list_kernel_nodes(const compiled_program *program)
{
    int32_t *nodes = NEW_ARRAY(int32_t, program->kernel_count);
    for (int32_t node = 0; nodes != NULL && node < program->graph->node_count; node++) {
        nodes[program->kernel_of[node]] = node;
    }
    return nodes;
}

/* Gives each op the time of the measured ops with its signature, if there are any. The kernels of both
 * programs are sorted by their signatures. */
static trainrt_status share_times(const compiled_program *measured, trainer_program *other,
                                  trainrt_error *error)
{
    if (other->plan == NULL) {
        return TRAINRT_OK;
    }
    const compiled_program *program = &other->compiled;
    int32_t *sources = list_kernel_nodes(measured);
    int32_t *matches = list_kernel_nodes(program); /* each becomes a measured node, or -1 */
    bool has_room = sources != NULL && matches != NULL;
    for (int32_t kernel = 0, source = 0; has_room && kernel < program->kernel_count; kernel++) {
        const op_signature *wanted = &program->graph->nodes[matches[kernel]]->signature;
        int order = -1;
        while (source < measured->kernel_count &&
               (order = signature_compare(&measured->graph->nodes[sources[source]]->signature, wanted)) < 0) {
            source++;
        }
        matches[kernel] = order == 0 ? sources[source] : -1;
    }
    for (int32_t op = 0; has_room && op < program->trace->op_count; op++) {
        int32_t match = matches[program->kernel_of[op]];
        if (match >= 0) {
            program->trace->ops[op].seconds = measured->trace->ops[match].seconds;
        }
    }
    memory_free(sources);
    memory_free(matches);
    program->trace->link = measured->trace->link;
    return has_room ? plan_simulate(program->trace, other->plan, &other->plan->cost, error)
                    : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status update_secondary_programs(trainrt_trainer *trainer, trainrt_error *error)
{
    trainer_program *accumulation = &trainer->accumulation;
    TRY(share_times(&trainer->training.compiled, &trainer->evaluation, error));
    TRY(share_times(&trainer->training.compiled, &trainer->finishing, error));
    TRY(share_times(&trainer->training.compiled, accumulation, error));
    if (accumulation->plan == NULL) {
        return TRAINRT_OK;
    }
    /* Beside a saved plan it is planned again by itself. */
    accumulation->is_stale = trainer->plan_is_from_file && plan_is_constrained(accumulation->plan);
    return planner_refresh_bound(accumulation->compiled.trace, accumulation->plan, error);
}

/* Each plan is handed back in exchange for the one that it replaces. */
static trainrt_status adopt_plans(trainrt_trainer *trainer, trainrt_plan **training,
                                  trainrt_plan **accumulation, trainrt_error *error)
{
    double *timings = profiler_allocate_times(*training);
    trainrt_status status = timings != NULL ? trainer_adopt_plan(trainer, &trainer->training, training, error)
                                            : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        memory_free(timings);
        return status;
    }
    memory_free(trainer->task_seconds);
    trainer->task_seconds = timings;
    trainer->finishing.is_stale = trainer->evaluation.is_stale = true;
    trainer->accumulation.is_stale =
        *accumulation != NULL &&
        trainer_adopt_plan(trainer, &trainer->accumulation, accumulation, NULL) != TRAINRT_OK;
    return TRAINRT_OK;
}

static bool fits_arena(const trainrt_trainer *trainer, const trainrt_plan *plan)
{
    return plan == NULL || plan->cost.peak_bytes[TIER_DEVICE] <= trainer->tier_bytes[TIER_DEVICE];
}

static trainrt_status try_new_plans(trainrt_trainer *trainer, bool *replanned, trainrt_error *error)
{
    trainrt_plan *training;
    trainrt_plan *accumulation;
    TRY(trainer_plan_update(&trainer->program, &trainer->training, &trainer->accumulation,
                            trainer->planning.request, &training, &accumulation, error));
    double old_seconds = trainer_update_seconds(trainer, trainer->training.plan, trainer->accumulation.plan);
    trainrt_status status = TRAINRT_OK;
    if (fits_arena(trainer, training) && fits_arena(trainer, accumulation) &&
        trainer_update_seconds(trainer, training, accumulation) < old_seconds * (1 - WORTHWHILE_GAIN)) {
        status = adopt_plans(trainer, &training, &accumulation, error);
        *replanned = status == TRAINRT_OK;
    }
    plan_destroy(training);
    plan_destroy(accumulation);
    return status;
}

trainrt_status trainer_replan(trainrt_trainer *trainer, bool *replanned, trainrt_error *error)
{
    double start_seconds = clock_seconds();
    trainrt_status status = take_measurements(trainer, error);
    if (status == TRAINRT_IO_ERROR || status == TRAINRT_DEVICE_ERROR) {
        return status; /* the probe may have spoilt the arena */
    }
    status = status == TRAINRT_OK ? update_secondary_programs(trainer, error) : status;
    if (status == TRAINRT_OK && !trainer->plan_is_from_file && update_is_constrained(trainer)) {
        status = try_new_plans(trainer, replanned, error);
    }
    if (status != TRAINRT_OK) {
        note_old_plan_stays(trainer, error);
    }
    trainer->planning_seconds = clock_seconds() - start_seconds;
    return TRAINRT_OK;
}
