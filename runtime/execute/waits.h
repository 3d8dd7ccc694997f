/* Derives the waits between the queues from the bytes that tasks touch. Two tasks conflict if they touch the
 * same bytes and one of them writes. */
#ifndef RUNTIME_EXECUTE_WAITS_H
#define RUNTIME_EXECUTE_WAITS_H

#include "runtime/devices/task.h"

typedef struct {
    memory_tier tier;
    bool writes;
    int64_t at;
    int64_t bytes;
} memory_access;

typedef struct wait_tracker wait_tracker;

/* NULL if memory is short. */
wait_tracker *waits_create(int32_t task_count);
void waits_destroy(wait_tracker *tracker);

/* Takes the list's tasks in order. Sets this one's `waits`, and `awaited` in those that it waits for. Returns
 * false if memory is short. */
bool waits_add(wait_tracker *tracker, task_list *list, int32_t task, const memory_access *accesses,
               int32_t access_count);

/* Whether all of the `earlier` tasks have surely ended once `task` has. */
bool waits_all_ended_by(const wait_tracker *tracker, const task_per_queue *earlier, int32_t task);
/* The last task so far that wrote any of these bytes, or NO_TASK. */
int32_t waits_last_writer(const wait_tracker *tracker, const memory_access *range);

#endif
