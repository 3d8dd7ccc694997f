/* Each queue remembers which of its tasks last wrote, and last touched, each byte. Vector clocks then drop
 * the waits that others imply. */
#include "runtime/execute/waits.h"

#include "base/memory.h"
#include "base/range_map.h"

struct wait_tracker {
    range_map written[TIER_COUNT][QUEUE_COUNT];
    range_map touched[TIER_COUNT][QUEUE_COUNT];
    /* A vector clock has, for each queue, the last task that has surely ended. */
    task_per_queue queue_clocks[QUEUE_COUNT]; /* once the latest task of each queue has ended */
    task_per_queue *task_clocks;              /* once each task has ended */
};

wait_tracker *waits_create(int32_t task_count)
{
    wait_tracker *tracker = NEW(wait_tracker);
    task_per_queue *task_clocks = NEW_ARRAY(task_per_queue, task_count);
    if (tracker == NULL || task_clocks == NULL) {
        memory_free(tracker);
        memory_free(task_clocks);
        return NULL;
    }
    tracker->task_clocks = task_clocks;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        tracker->queue_clocks[queue] = no_tasks();
    }
    return tracker;
}

void waits_destroy(wait_tracker *tracker)
{
    if (tracker == NULL) {
        return;
    }
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            memory_free(tracker->written[tier][queue].ranges);
            memory_free(tracker->touched[tier][queue].ranges);
        }
    }
    memory_free(tracker->task_clocks);
    memory_free(tracker);
}

static int32_t later(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static int32_t last_owner(const range_map *map, const memory_access *access)
{
    int32_t last = NO_TASK;
    int64_t end = access->at + access->bytes;
    for (int32_t i = range_map_find(map, access->at); i < map->count && map->ranges[i].start < end; i++) {
        last = later(last, map->ranges[i].owner);
    }
    return last;
}

static task_per_queue find_conflicts(const wait_tracker *tracker, const memory_access *accesses,
                                     int32_t count)
{
    task_per_queue needed = no_tasks();
    for (int32_t i = 0; i < count; i++) {
        const memory_access *access = &accesses[i];
        const range_map *maps =
            access->writes ? tracker->touched[access->tier] : tracker->written[access->tier];
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            needed.on[queue] = later(needed.on[queue], last_owner(&maps[queue], access));
        }
    }
    return needed;
}

/* The queue of the latest needed task that the clock does not cover, or -1. A later task's end can imply an
 * earlier one's but never the reverse, so waiting for the latest first leaves the fewest waits. */
static int latest_uncovered(const task_per_queue *needed, const task_per_queue *clock)
{
    int latest = -1;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        if (needed->on[queue] > clock->on[queue] && (latest < 0 || needed->on[queue] > needed->on[latest])) {
            latest = queue;
        }
    }
    return latest;
}

bool waits_add(wait_tracker *tracker, task_list *list, int32_t task, const memory_access *accesses,
               int32_t access_count)
{
    device_task *added = &list->tasks[task];
    task_queue own = task_kind_queue(added->kind);
    task_per_queue needed = find_conflicts(tracker, accesses, access_count);
    task_per_queue *clock = &tracker->queue_clocks[own];
    added->waits = no_tasks();
    for (int queue = latest_uncovered(&needed, clock); queue >= 0; queue = latest_uncovered(&needed, clock)) {
        int32_t awaited = needed.on[queue];
        task_list_add_wait(list, task, awaited);
        for (int other = 0; other < QUEUE_COUNT; other++) {
            clock->on[other] = later(clock->on[other], tracker->task_clocks[awaited].on[other]);
        }
    }
    clock->on[own] = task;
    tracker->task_clocks[task] = *clock;

    for (int32_t i = 0; i < access_count; i++) {
        const memory_access *access = &accesses[i];
        byte_range claim = {access->at, access->at + access->bytes, task};
        if (!range_map_claim(&tracker->touched[access->tier][own], claim) ||
            (access->writes && !range_map_claim(&tracker->written[access->tier][own], claim))) {
            return false;
        }
    }
    return true;
}

bool waits_all_ended_by(const wait_tracker *tracker, const task_per_queue *earlier, int32_t task)
{
    return latest_uncovered(earlier, &tracker->task_clocks[task]) < 0;
}

int32_t waits_last_writer(const wait_tracker *tracker, const memory_access *range)
{
    int32_t last = NO_TASK;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        last = later(last, last_owner(&tracker->written[range->tier][queue], range));
    }
    return last;
}
