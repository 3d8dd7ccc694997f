/* The tasks of a plan as devices take them: every offset is resolved, and every wait is named. */
#ifndef RUNTIME_DEVICES_TASK_H
#define RUNTIME_DEVICES_TASK_H

#include "base/queues.h"
#include "ops/kernels/kernel.h"
#include "planner/planner.h"

typedef struct {
    int64_t at;
    int64_t bytes;
} arena_range;

typedef struct {
    task_kind kind;
    /* On each queue, the latest earlier task that must have ended before this one starts. Waits that the
     * queues' own order or other waits imply are left out. */
    task_per_queue waits;
    const char *name; /* of the op or the tensor */

    /* A copy moves `bytes` from its offset in the kind's tier `from` to its offset in the tier `to`. For a
     * run, these give the workspace in TIER_DEVICE. The offsets of other tiers are 0. */
    int64_t at[TIER_COUNT];
    int64_t bytes;

    /* For a run. */
    const op_kernel *kernel;
    op_call call;

    /* Arena bytes that no later task reads before they are written again. A device may poison them. */
    const arena_range *dead;
    int32_t dead_count;
    bool awaited; /* some later task waits for this one */

    task_times timed; /* set by the device, by a clock of its choice, whenever it times the list */
    /* Set with `timed` by a device whose copies use the processors that compute. For a copy, the time that it
     * takes from compute; for a run, the part of its own time that copies took. */
    double taken_seconds;
} device_task;

typedef struct {
    device_task *tasks;
    int32_t task_count;
} task_list;

/* A copy that waits for nothing. */
static inline device_task device_task_copy(task_kind kind, const char *name, int64_t from_at, int64_t to_at,
                                           int64_t bytes)
{
    device_task task = {.kind = kind, .waits = no_tasks(), .name = name, .bytes = bytes};
    task.at[task_kinds[kind].from] = from_at;
    task.at[task_kinds[kind].to] = to_at;
    return task;
}

/* Has a task of the list wait for an earlier one. */
static inline void task_list_add_wait(const task_list *list, int32_t waiting, int32_t awaited)
{
    list->tasks[waiting].waits.on[task_kind_queue(list->tasks[awaited].kind)] = awaited;
    list->tasks[awaited].awaited = true;
}

/* Shares each copy's `taken_seconds` out over the time in which it ran, sets those of the runs, and takes
 * them off the runs' `task_seconds`. */
void task_list_discount_copies(const task_list *list, double *task_seconds);

#endif
