/* A started trainer's memory, and how it goes from one plan to another. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/trainer/trainer.h"

/* A new plan must be predicted to save this share of a step, since moving the state is not free. */
#define WORTHWHILE_GAIN 0.005
#define PROBE_BYTES (16 * MIB)

/* ---- Both tiers ---- */

static trainrt_status check_free_memory(const trainrt_trainer *trainer, trainrt_error *error)
{
    const device_facts *facts = &trainer->device->facts;
    if (trainer->arena_bytes <= facts->free_bytes + facts->headroom_bytes / 2) {
        return TRAINRT_OK;
    }
    /* A saved plan has no other budget. Otherwise, the refusal of one byte names a budget that works. */
    trainrt_error refusal = {0};
    trainrt_plan *plan = NULL;
    if (!trainer->plan_is_given) {
        trainer_plan_program(trainer, &trainer->training, 1, &plan, &refusal);
        plan_destroy(plan);
    }
    error_set(error, TRAINRT_DOES_NOT_FIT, "the plan takes %s, but the device %s has only %s free",
              size_format(trainer->arena_bytes).text, facts->name, size_format(facts->free_bytes).text);
    int64_t least_bytes = refusal.working_budget_bytes;
    if (least_bytes > 0 && least_bytes <= facts->free_bytes) {
        text_append(error->message, sizeof error->message,
                    "; give a budget within that. The smallest found that works is %s (%" PRId64 " bytes)",
                    size_format(least_bytes).text, least_bytes);
        error->working_budget_bytes = least_bytes;
    } else if (least_bytes > 0) {
        text_append(error->message, sizeof error->message, ", and no plan was found in less than %s",
                    size_format(least_bytes).text);
    }
    return TRAINRT_DOES_NOT_FIT;
}

static trainrt_status resize_host(trainrt_trainer *trainer, int64_t bytes, trainrt_error *error)
{
    TRY(trainer->device->methods->resize_host(trainer->device, bytes, trainer->input_bytes, error));
    trainer->host_bytes = bytes;
    return TRAINRT_OK;
}

static trainrt_status grow_host(trainrt_trainer *trainer, int64_t bytes, trainrt_error *error)
{
    return bytes > trainer->host_bytes ? resize_host(trainer, bytes, error) : TRAINRT_OK;
}

static double *allocate_timings(const trainrt_plan *plan)
{
    return NEW_ARRAY(double, (int64_t)PROFILED_STEPS * plan->task_count);
}

/* Raises `*host_bytes` to what the program needs, so that no program can fail for want of room later. */
static trainrt_status create_executor(device *target, trainer_program *program, int64_t *host_bytes,
                                      trainrt_error *error)
{
    if (program->plan != NULL) {
        TRY(executor_create(target, &program->compiled, program->plan, &program->executor, error));
        *host_bytes = size_max(*host_bytes, program->executor->host_bytes);
    }
    return TRAINRT_OK;
}

trainrt_status trainer_allocate(trainrt_trainer *trainer, trainrt_error *error)
{
    device *target = trainer->device;
    TRY(check_free_memory(trainer, error));
    TRY(target->methods->allocate_arena(target, trainer->arena_bytes, error));
    int64_t host_bytes = 0;
    TRY(create_executor(target, &trainer->training, &host_bytes, error));
    TRY(create_executor(target, &trainer->accumulation, &host_bytes, error));
    TRY(create_executor(target, &trainer->evaluation, &host_bytes, error));
    TRY(resize_host(trainer, host_bytes, error));
    assert(trainer->training.plan != NULL);
    trainer->task_seconds = allocate_timings(trainer->training.plan);
    if (trainer->task_seconds == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainer->current = trainer->training.executor;
    return TRAINRT_OK;
}

/* ---- Changing plans ---- */

static void note_old_plan_stays(const trainrt_trainer *trainer, const trainrt_error *cause)
{
    char message[sizeof cause->message + 64];
    snprintf(message, sizeof message, "keeping the plan, since a new one failed: %s", cause->message);
    device_log(&trainer->logging, TRAINRT_NOTE, message);
}

/* Makes `*plan` the program's, and hands back the one that it had. The state stays where it is, and the
 * outputs readable, until the next switch. A failure changes nothing. */
static trainrt_status adopt(trainrt_trainer *trainer, trainer_program *program, trainrt_plan **plan,
                            trainrt_error *error)
{
    executor *next;
    TRY(executor_create(trainer->device, &program->compiled, *plan, &next, error));
    trainrt_status status = grow_host(trainer, next->host_bytes, error);
    if (status != TRAINRT_OK) {
        executor_destroy(next);
        return status;
    }
    if (program->executor == trainer->current) {
        trainer->retired = program->executor;
    } else {
        executor_destroy(program->executor);
    }
    program->executor = next;
    trainrt_plan *old = program->plan;
    program->plan = *plan;
    *plan = old;
    return TRAINRT_OK;
}

/* The old plan still works, at the cost of moving the state at every switch. */
static void refresh_follower(trainrt_trainer *trainer, trainer_program *program)
{
    program->is_stale = false;
    trainrt_plan *plan = NULL;
    if (trainer_plan_follower(trainer, program, trainer->arena_bytes, &plan, NULL) == TRAINRT_OK) {
        adopt(trainer, program, &plan, NULL);
    }
    plan_destroy(plan);
}

trainrt_status trainer_switch_to(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error)
{
    if (program->is_stale) {
        refresh_follower(trainer, program);
    }
    const tensor_home *from = trainer->current->homes;
    const tensor_home *to = program->executor->homes;
    if (from != to && memcmp(from, to, (size_t)trainer->lasting_count * sizeof *from) != 0) {
        TRY(layout_migrate(trainer->device, program->compiled.trace, from, to, trainer->lasting_count,
                           error));
    }
    trainer->current = program->executor;
    trainer->last_run = NULL;
    executor_destroy(trainer->retired);
    trainer->retired = NULL;
    return TRAINRT_OK;
}

/* ---- Planning from measurements ---- */

/* Where there is no room to probe in, the estimate stays. */
static trainrt_status probe_link(trainrt_trainer *trainer, trainrt_error *error)
{
    int64_t alignment = trainer->device->facts.alignment;
    int64_t host_at = size_round_up(trainer->host_bytes, alignment);
    int64_t room_bytes = trainer->planning.request.budget_bytes[TIER_HOST] - host_at;
    int64_t bytes = size_min(size_min(trainer->arena_bytes, PROBE_BYTES), room_bytes) / alignment * alignment;
    if (bytes <= 0) {
        return TRAINRT_OK;
    }
    trainrt_error cause;
    if (grow_host(trainer, host_at + bytes, &cause) != TRAINRT_OK) {
        error_add_context(&cause, "the speed of swapping stays an estimate");
        device_log(&trainer->logging, TRAINRT_WARNING, cause.message);
        return TRAINRT_OK;
    }
    TRY(profiler_probe_link(trainer->device, host_at, bytes, &trainer->training.compiled.trace->link, error));
    return resize_host(trainer, host_at, error);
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
    return trainer->plan_is_given ? TRAINRT_OK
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

static void inform_followers(trainrt_trainer *trainer, bool replanned)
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
    if (plan->cost.peak_bytes[TIER_DEVICE] <= trainer->arena_bytes &&
        plan->cost.seconds < program->plan->cost.seconds * (1 - WORTHWHILE_GAIN)) {
        double *timings = allocate_timings(plan);
        status = timings != NULL ? adopt(trainer, program, &plan, error) : FAIL_OUT_OF_MEMORY(error);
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
    if (status == TRAINRT_OK && !trainer->plan_is_given && plan_is_constrained(trainer->training.plan)) {
        status = try_new_plan(trainer, replanned, error);
    }
    if (status != TRAINRT_OK) {
        note_old_plan_stays(trainer, error);
    }
    inform_followers(trainer, *replanned);
    trainer->planning_seconds = clock_seconds() - start_seconds;
    return TRAINRT_OK;
}
