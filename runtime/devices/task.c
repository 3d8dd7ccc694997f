/* Tells the time of runs from that of the copies beside them. */
#include "runtime/devices/task.h"

#include <math.h>

/* Tasks of one queue are listed in the order of their times, so one pass over both queues is enough. */
static void charge_runs(const task_list *list, task_queue queue)
{
    int32_t first_run = 0; /* those before it have ended before the next copy starts */
    for (int32_t index = 0; index < list->task_count; index++) {
        const device_task *copy = &list->tasks[index];
        double seconds = copy->timed.end - copy->timed.start;
        if (task_kind_queue(copy->kind) != queue || !(seconds > 0)) {
            continue;
        }
        for (int32_t i = first_run; i < list->task_count; i++) {
            device_task *run = &list->tasks[i];
            if (task_kind_copies(run->kind)) {
                continue;
            }
            first_run = i;
            double overlap =
                fmin(run->timed.end, copy->timed.end) - fmax(run->timed.start, copy->timed.start);
            run->taken_seconds += copy->taken_seconds * fmax(overlap, 0) / seconds;
            if (run->timed.end >= copy->timed.end) {
                break;
            }
        }
    }
}

void task_list_discount_copies(const task_list *list, double *task_seconds)
{
    for (int32_t i = 0; i < list->task_count; i++) {
        if (!task_kind_copies(list->tasks[i].kind)) {
            list->tasks[i].taken_seconds = 0;
        }
    }
    for (task_queue queue = QUEUE_COMPUTE + 1; queue < QUEUE_COUNT; queue++) {
        charge_runs(list, queue);
    }
    for (int32_t i = 0; i < list->task_count; i++) {
        device_task *task = &list->tasks[i];
        if (!task_kind_copies(task->kind)) {
            /* A copy's work is not spread evenly, so a short run may be charged with more than it lost. */
            task->taken_seconds = fmin(task->taken_seconds, task_seconds[i] / 2);
            task_seconds[i] -= task->taken_seconds;
        }
    }
}
