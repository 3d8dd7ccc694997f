/* The tiers of memory, the queues, and the kinds of task that a plan lists, as tables for the planner and the
 * runtime alike. Code indexes its arrays by these and loops up to their counts, so a new tier or queue is a
 * new enumerator here and a new row in queues.c. */
#ifndef BASE_QUEUES_H
#define BASE_QUEUES_H

#include <stdbool.h>
#include <stdint.h>

/* A tier is a memory with a budget and offsets of its own. They are listed from the fastest to the slowest.
 * Ops run in TIER_DEVICE, whose memory is the arena. TIER_HOST is what the device swaps to: pinned RAM for a
 * GPU, and a file for the CPU. TIER_DISK is a file that the host spills to, which the CPU lacks. */
typedef enum { TIER_DEVICE, TIER_HOST, TIER_DISK, TIER_COUNT } memory_tier;

/* A queue does its tasks one at a time, in the plan's order. Different queues work at the same time. */
typedef enum { QUEUE_COMPUTE, QUEUE_OUT, QUEUE_IN, QUEUE_DISK, QUEUE_COUNT } task_queue;

typedef enum { ACTION_RUN, ACTION_COPY } task_action;

/* Indexes `task_kinds`. The reads and writes of the disk share a queue, and so take turns. */
typedef enum { TASK_RUN, TASK_OUT, TASK_IN, TASK_WRITE, TASK_READ, TASK_KIND_COUNT } task_kind;

typedef struct {
    const char *name; /* in plan files: "run", "out", "in", "write" or "read" */
    task_action action;
    task_queue queue;
    memory_tier from; /* the tier that it reads; a run reads and writes the device's */
    memory_tier to;   /* the tier that it writes */
} task_kind_traits;

extern const task_kind_traits task_kinds[TASK_KIND_COUNT];
extern const char *const tier_names[TIER_COUNT];
extern const char *const queue_names[QUEUE_COUNT];

static inline task_queue task_kind_queue(task_kind kind)
{
    return task_kinds[kind].queue;
}

static inline bool task_kind_copies(task_kind kind)
{
    return task_kinds[kind].action == ACTION_COPY;
}

/* The kind that copies from one tier straight to another, or TASK_KIND_COUNT if there is none. */
task_kind task_kind_between(memory_tier from, memory_tier to);

#define NO_TASK (-1)

/* One task of each queue, by its index in the plan, or NO_TASK: what a task waits for, or a vector clock. */
typedef struct {
    int32_t on[QUEUE_COUNT];
} task_per_queue;

static inline task_per_queue no_tasks(void)
{
    task_per_queue none;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        none.on[queue] = NO_TASK;
    }
    return none;
}

#define NO_OFFSET INT64_C(-1)

/* Where a tensor lies: its offset in each tier that holds a copy of it, and NO_OFFSET in the others. */
typedef struct {
    int64_t at[TIER_COUNT];
} tensor_location;

static inline tensor_location location_nowhere(void)
{
    tensor_location nowhere;
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        nowhere.at[tier] = NO_OFFSET;
    }
    return nowhere;
}

/* The slowest tier that holds a copy, or TIER_DEVICE if none does. */
static inline memory_tier location_slowest_tier(const tensor_location *location)
{
    memory_tier tier = TIER_COUNT - 1;
    while (tier > TIER_DEVICE && location->at[tier] == NO_OFFSET) {
        tier--;
    }
    return tier;
}

/* A location in one tier only. */
static inline tensor_location location_in(memory_tier tier, int64_t at)
{
    tensor_location location = location_nowhere();
    location.at[tier] = at;
    return location;
}

#endif
