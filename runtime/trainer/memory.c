/* A started trainer's memory, and how it goes from one plan to another. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "runtime/trainer/trainer.h"

#define DISK_PROBE_BYTES (16 * MIB)

/* ---- Allocating ---- */

static trainrt_status check_free_memory(const trainrt_trainer *trainer, trainrt_error *error)
{
    const device_facts *facts = &trainer->device->facts;
    int64_t free_bytes = facts->tiers[TIER_DEVICE].free_bytes;
    if (trainer->tier_bytes[TIER_DEVICE] <= free_bytes + facts->headroom_bytes / 2) {
        return TRAINRT_OK;
    }
    /* A saved plan has no other budget. Otherwise, the refusal of one byte names a budget that works. */
    trainrt_error refusal = {0};
    trainrt_plan *plan = NULL;
    if (!trainer->plan_is_from_file) {
        trainer_plan_program(trainer, &trainer->training, 1, &plan, &refusal);
        plan_destroy(plan);
    }
    error_set(error, TRAINRT_DOES_NOT_FIT, "the plan takes %s, but the device %s has only %s free",
              size_format(trainer->tier_bytes[TIER_DEVICE]).text, facts->name, size_format(free_bytes).text);
    int64_t least_bytes = refusal.working_budget_bytes;
    if (least_bytes > 0 && least_bytes <= free_bytes) {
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

trainrt_status trainer_resize_tier(trainrt_trainer *trainer, memory_tier tier, int64_t bytes,
                                   trainrt_error *error)
{
    int64_t input_bytes = tier == TIER_HOST ? trainer->input_bytes : 0;
    TRY(trainer->device->methods->resize(trainer->device, tier, bytes, input_bytes, error));
    trainer->tier_bytes[tier] = bytes;
    return TRAINRT_OK;
}

/* Makes each tier but the arena at least this large. */
static trainrt_status grow_tiers(trainrt_trainer *trainer, const int64_t bytes[TIER_COUNT],
                                 trainrt_error *error)
{
    for (memory_tier tier = TIER_DEVICE + 1; tier < TIER_COUNT; tier++) {
        if (bytes[tier] > trainer->tier_bytes[tier]) {
            TRY(trainer_resize_tier(trainer, tier, bytes[tier], error));
        }
    }
    return TRAINRT_OK;
}

/* Raises `needed_bytes` to what the program needs, so that no program can fail for want of room later. */
static trainrt_status create_executor(device *target, trainer_program *program,
                                      int64_t needed_bytes[TIER_COUNT], trainrt_error *error)
{
    if (program->plan == NULL) {
        return TRAINRT_OK;
    }
    TRY(executor_create(target, &program->compiled, program->plan, &program->executor, error));
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        needed_bytes[tier] = size_max(needed_bytes[tier], program->executor->resolved.extent_bytes[tier]);
    }
    return TRAINRT_OK;
}

trainrt_status trainer_allocate(trainrt_trainer *trainer, trainrt_error *error)
{
    device *target = trainer->device;
    TRY(check_free_memory(trainer, error));
    TRY(target->methods->allocate_arena(target, trainer->tier_bytes[TIER_DEVICE], error));
    int64_t needed_bytes[TIER_COUNT] = {0};
    TRY(create_executor(target, &trainer->training, needed_bytes, error));
    TRY(create_executor(target, &trainer->accumulation, needed_bytes, error));
    TRY(create_executor(target, &trainer->finishing, needed_bytes, error));
    TRY(create_executor(target, &trainer->evaluation, needed_bytes, error));
    for (memory_tier tier = TIER_DEVICE + 1; tier < TIER_COUNT; tier++) {
        TRY(trainer_resize_tier(trainer, tier, needed_bytes[tier], error));
    }
    assert(trainer->training.plan != NULL);
    trainer->task_seconds = profiler_allocate_times(trainer->training.plan);
    if (trainer->task_seconds == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(layout_load_files(target, trainer->training.compiled.trace,
                          trainer->training.executor->resolved.locations, trainer->persistent_count, error));
    trainer->current = trainer->training.executor;
    return TRAINRT_OK;
}

/* ---- Timing the disk ---- */

/* The host may have to grow, since the bytes that go to the disk and back are its first. */
trainrt_status trainer_probe_disk(trainrt_trainer *trainer, trace_link *link, trainrt_error *error)
{
    const int64_t *budgets = trainer->planning.request.budget_bytes;
    int64_t alignment = trainer->device->facts.alignment;
    int64_t host_bytes = trainer->tier_bytes[TIER_HOST];
    int64_t disk_at = size_round_up(trainer->tier_bytes[TIER_DISK], alignment);
    int64_t room_bytes = size_min(budgets[TIER_HOST], budgets[TIER_DISK] - disk_at);
    int64_t bytes = size_min(room_bytes, DISK_PROBE_BYTES) / alignment * alignment;
    if (!link_has_disk(link) || bytes <= 0) {
        return TRAINRT_OK;
    }
    trainrt_error cause;
    if (grow_tiers(trainer, (int64_t[TIER_COUNT]){[TIER_HOST] = bytes, [TIER_DISK] = disk_at + bytes},
                   &cause) == TRAINRT_OK) {
        TRY(profiler_probe_disk(trainer->device, disk_at, bytes, link, error));
    } else {
        error_add_context(&cause, "the speed of the disk stays an estimate");
        device_log(&trainer->logging, TRAINRT_WARNING, cause.message);
    }
    TRY(trainer_resize_tier(trainer, TIER_DISK, size_min(disk_at, trainer->tier_bytes[TIER_DISK]), error));
    return host_bytes < trainer->tier_bytes[TIER_HOST]
               ? trainer_resize_tier(trainer, TIER_HOST, host_bytes, error)
               : TRAINRT_OK;
}

/* ---- Changing plans ---- */

trainrt_status trainer_adopt_plan(trainrt_trainer *trainer, trainer_program *program, trainrt_plan **plan,
                                  trainrt_error *error)
{
    executor *next;
    TRY(executor_create(trainer->device, &program->compiled, *plan, &next, error));
    trainrt_status status = grow_tiers(trainer, next->resolved.extent_bytes, error);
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

/* If this fails the old plan stays. It still works, at the cost of moving the state at every switch. */
static void plan_secondary_again(trainrt_trainer *trainer, trainer_program *program)
{
    program->is_stale = false;
    trainrt_plan *plan = NULL;
    if (trainer_plan_secondary(trainer, program, trainer->tier_bytes[TIER_DEVICE], &plan, NULL) ==
        TRAINRT_OK) {
        trainer_adopt_plan(trainer, program, &plan, NULL);
    }
    plan_destroy(plan);
}

trainrt_status trainer_switch_to(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error)
{
    if (program->is_stale) {
        plan_secondary_again(trainer, program);
    }
    const tensor_location *from = trainer->current->resolved.locations;
    const tensor_location *to = program->executor->resolved.locations;
    if (from != to && memcmp(from, to, (size_t)trainer->persistent_count * sizeof *from) != 0) {
        TRY(layout_migrate(trainer->device, program->compiled.trace, from, to, trainer->persistent_count,
                           error));
    }
    trainer->current = program->executor;
    trainer->last_run = NULL;
    executor_destroy(trainer->retired);
    trainer->retired = NULL;
    return TRAINRT_OK;
}
