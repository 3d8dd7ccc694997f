/* Each queue remembers which of its tasks last wrote, and last touched, each byte. Vector clocks then drop
 * the waits that others imply. */
#include "runtime/execute/waits.h"

#include "base/memory.h"
#include "base/range_map.h"

enum { SPACE_COUNT = 2 };

/* By queue, the last task that has surely ended. */
typedef struct {
    int32_t ended[TASK_KIND_COUNT];
} vector_clock;

struct wait_tracker {
    range_map written[SPACE_COUNT][TASK_KIND_COUNT];
    range_map touched[SPACE_COUNT][TASK_KIND_COUNT];
    vector_clock queue_clocks[TASK_KIND_COUNT];
    vector_clock *task_clocks; /* as each task ends */
};

wait_tracker *waits_create(int32_t task_count)
{
    wait_tracker *tracker = NEW(wait_tracker);
    vector_clock *task_clocks = NEW_ARRAY(vector_clock, task_count);
    if (tracker == NULL || task_clocks == NULL) {
        memory_free(tracker);
        memory_free(task_clocks);
        return NULL;
    }
    tracker->task_clocks = task_clocks;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        tracker->queue_clocks[queue] = (vector_clock){{-1, -1, -1}};
    }
    return tracker;
}

void waits_destroy(wait_tracker *tracker)
{
    if (tracker == NULL) {
        return;
    }
    for (int space = 0; space < SPACE_COUNT; space++) {
        for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
            memory_free(tracker->written[space][queue].ranges);
            memory_free(tracker->touched[space][queue].ranges);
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
    int32_t last = -1;
    int64_t end = access->at + access->bytes;
    for (int32_t i = range_map_find(map, access->at); i < map->count && map->ranges[i].start < end; i++) {
        last = later(last, map->ranges[i].owner);
    }
    return last;
}

static vector_clock find_conflicts(const wait_tracker *tracker, const memory_access *accesses, int32_t count)
{
    vector_clock needed = {{-1, -1, -1}};
    for (int32_t i = 0; i < count; i++) {
        const memory_access *access = &accesses[i];
        const range_map *maps =
            access->writes ? tracker->touched[access->space] : tracker->written[access->space];
        for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
            needed.ended[queue] = later(needed.ended[queue], last_owner(&maps[queue], access));
        }
    }
    return needed;
}

/* The queue of the latest needed task that the clock does not cover, or -1. A later task's end can imply an
 * earlier one's but never the reverse, so waiting for the latest first leaves the fewest waits. */
static int latest_uncovered(const vector_clock *needed, const vector_clock *clock)
{
    int latest = -1;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        if (needed->ended[queue] > clock->ended[queue] &&
            (latest < 0 || needed->ended[queue] > needed->ended[latest])) {
            latest = queue;
        }
    }
    return latest;
}

bool waits_add(wait_tracker *tracker, task_list *list, int32_t task, const memory_access *accesses,
               int32_t access_count)
{
    device_task *added = &list->tasks[task];
    vector_clock needed = find_conflicts(tracker, accesses, access_count);
    vector_clock *clock = &tracker->queue_clocks[added->kind];
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        added->waits[queue] = -1;
    }
    for (int queue = latest_uncovered(&needed, clock); queue >= 0; queue = latest_uncovered(&needed, clock)) {
        int32_t awaited = needed.ended[queue];
        added->waits[queue] = awaited;
        list->tasks[awaited].awaited = true;
        for (int other = 0; other < TASK_KIND_COUNT; other++) {
            clock->ended[other] = later(clock->ended[other], tracker->task_clocks[awaited].ended[other]);
        }
    }
    clock->ended[added->kind] = task;
    tracker->task_clocks[task] = *clock;

    for (int32_t i = 0; i < access_count; i++) {
        const memory_access *access = &accesses[i];
        byte_range claim = {access->at, access->at + access->bytes, task};
        if (!range_map_claim(&tracker->touched[access->space][added->kind], claim) ||
            (access->writes && !range_map_claim(&tracker->written[access->space][added->kind], claim))) {
            return false;
        }
    }
    return true;
}

bool waits_ended_by(const wait_tracker *tracker, task_kind kind, int32_t earlier, int32_t task)
{
    return earlier <= tracker->task_clocks[task].ended[kind];
}

int32_t waits_last_writer(const wait_tracker *tracker, const memory_access *range)
{
    int32_t last = -1;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        last = later(last, last_owner(&tracker->written[range->space][queue], range));
    }
    return last;
}
