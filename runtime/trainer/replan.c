/* Puts the times of the profiled steps in the trace, and changes to a better plan if there is one. */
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
    trainer->profiled = true;
    TRY(plan_simulate(program->compiled.trace, program->plan, &program->plan->cost, error));
    return trainer->plan_is_from_file ? TRAINRT_OK
                                      : planner_refresh_bound(program->compiled.trace, program->plan, error);
}

/* An accumulation's ops are the step's, in the same order, without those of the update. */
static void share_times(const trainrt_trace *step, trainrt_trace *accumulation)
{
    for (int32_t from = 0, to = 0; from < step->op_count && to < accumulation->op_count; from++) {
        if (text_equal(step->ops[from].name, accumulation->ops[to].name)) {
            accumulation->ops[to++].seconds = step->ops[from].seconds;
        }
    }
}

static void update_secondary_programs(trainrt_trainer *trainer, bool replanned)
{
    const trainrt_trace *measured = trainer->training.compiled.trace;
    trainer_program *accumulation = &trainer->accumulation;
    if (accumulation->plan != NULL) {
        accumulation->compiled.trace->link = measured->link;
        share_times(measured, accumulation->compiled.trace);
        plan_simulate(accumulation->compiled.trace, accumulation->plan, &accumulation->plan->cost, NULL);
        accumulation->is_stale =
            accumulation->is_stale || replanned || plan_is_constrained(accumulation->plan);
    }
    if (trainer->evaluation.plan != NULL) {
        trainer->evaluation.compiled.trace->link = measured->link;
        trainer->evaluation.is_stale = trainer->evaluation.is_stale || replanned;
    }
}

static trainrt_status try_new_plan(trainrt_trainer *trainer, bool *replanned, trainrt_error *error)
{
    trainer_program *program = &trainer->training;
    trainrt_plan *plan = NULL;
    planner_request request = trainer->planning.request;
    request.names_no_budgets = true;
    TRY(planner_run(program->compiled.trace, &request, &plan, error));
    trainrt_status status = TRAINRT_OK;
    if (plan->cost.peak_bytes[TIER_DEVICE] <= trainer->tier_bytes[TIER_DEVICE] &&
        plan->cost.seconds < program->plan->cost.seconds * (1 - WORTHWHILE_GAIN)) {
        double *timings = profiler_allocate_times(plan);
        status =
            timings != NULL ? trainer_adopt_plan(trainer, program, &plan, error) : FAIL_OUT_OF_MEMORY(error);
        *replanned = status == TRAINRT_OK;
        memory_free(*replanned ? trainer->task_seconds : timings);
        trainer->task_seconds = *replanned ? timings : trainer->task_seconds;
    }
    plan_destroy(plan);
    return status;
}

trainrt_status trainer_replan(trainrt_trainer *trainer, bool *replanned, trainrt_error *error)
{
    double start_seconds = clock_seconds();
    trainrt_status status = take_measurements(trainer, error);
    if (status == TRAINRT_IO_ERROR || status == TRAINRT_DEVICE_ERROR) {
        return status; /* the probe may have spoilt the arena */
    }
    if (status == TRAINRT_OK && !trainer->plan_is_from_file && plan_is_constrained(trainer->training.plan)) {
        status = try_new_plan(trainer, replanned, error);
    }
    if (status != TRAINRT_OK) {
        note_old_plan_stays(trainer, error);
    }
    update_secondary_programs(trainer, *replanned);
    trainer->planning_seconds = clock_seconds() - start_seconds;
    return TRAINRT_OK;
}
