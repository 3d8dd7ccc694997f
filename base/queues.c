/* The tables of tiers, queues and kinds of task. */
#include "base/queues.h"

const char *const tier_names[TIER_COUNT] = {
    [TIER_DEVICE] = "device", [TIER_HOST] = "host", [TIER_DISK] = "disk"};

const char *const queue_names[QUEUE_COUNT] = {
    [QUEUE_COMPUTE] = "compute",
    [QUEUE_OUT] = "out",
    [QUEUE_IN] = "in",
    [QUEUE_DISK] = "disk",
};

const task_kind_traits task_kinds[TASK_KIND_COUNT] = {
    [TASK_RUN] = {"run", ACTION_RUN, QUEUE_COMPUTE, TIER_DEVICE, TIER_DEVICE},
    [TASK_OUT] = {"out", ACTION_COPY, QUEUE_OUT, TIER_DEVICE, TIER_HOST},
    [TASK_IN] = {"in", ACTION_COPY, QUEUE_IN, TIER_HOST, TIER_DEVICE},
    [TASK_WRITE] = {"write", ACTION_COPY, QUEUE_DISK, TIER_HOST, TIER_DISK},
    [TASK_READ] = {"read", ACTION_COPY, QUEUE_DISK, TIER_DISK, TIER_HOST},
};

task_kind task_kind_between(memory_tier from, memory_tier to)
{
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        if (task_kind_copies(kind) && task_kinds[kind].from == from && task_kinds[kind].to == to) {
            return kind;
        }
    }
    return TASK_KIND_COUNT;
}
