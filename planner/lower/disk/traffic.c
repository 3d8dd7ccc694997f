/* Lists the copies of a plan or a schedule, and groups them into stays. */
#include "planner/lower/disk/traffic.h"

static host_traffic begin(const planning_problem *problem, int64_t most_copies, array_pool *pool)
{
    host_traffic traffic = {.problem = problem,
                            .copies = TAKE(pool, host_copy, most_copies),
                            .stays = TAKE(pool, pack_block, most_copies),
                            .has_home = TAKE(pool, bool, problem->tensor_count)};
    for (int32_t tensor = 0; !pool->failed && tensor < problem->tensor_count; tensor++) {
        traffic.has_home[tensor] = problem->tensors[tensor].residency != RESIDENCY_TRANSIENT;
    }
    return traffic;
}

static void add_copy(host_traffic *traffic, int32_t tensor, int32_t position, bool is_out)
{
    traffic->copies[traffic->copy_count++] = (host_copy){tensor, position, NONE, is_out, false, true};
    traffic->has_home[tensor] |= traffic->problem->tensors[tensor].has_host_copy;
}

static void mark_resident(host_traffic *traffic, int32_t tensor)
{
    const tensor_facts *facts = &traffic->problem->tensors[tensor];
    traffic->has_home[tensor] = location_slowest_tier(&facts->fixed) != TIER_DEVICE;
}

static void find_stays(host_traffic *traffic, array_pool *pool)
{
    const planning_problem *problem = traffic->problem;
    host_copy **latest = TAKE(pool, host_copy *, problem->tensor_count);
    for (int32_t i = 0; !pool->failed && i < traffic->copy_count; i++) {
        host_copy *copy = &traffic->copies[i];
        host_copy *before = latest[copy->tensor];
        latest[copy->tensor] = copy;
        if (before != NULL) {
            before->is_read_later = !copy->is_out;
            before->is_final = false;
        }
        if (traffic->has_home[copy->tensor]) {
            continue;
        }
        if (copy->is_out || before == NULL) {
            copy->stay = traffic->stay_count++;
            traffic->stays[copy->stay] =
                (pack_block){.start = i, .bytes = problem->tensors[copy->tensor].bytes};
        } else {
            copy->stay = before->stay;
        }
        bool is_output = problem->trace->tensors[copy->tensor].kind == TRAINRT_OUTPUT;
        traffic->stays[copy->stay].end = is_output ? traffic->copy_count : i + 1;
    }
}

host_traffic traffic_of_plan(const planning_problem *problem, const trainrt_plan *plan, array_pool *pool)
{
    host_traffic traffic = begin(problem, plan->task_count, pool);
    if (pool->failed) {
        return traffic;
    }
    for (int32_t i = 0; i < plan->layout.counts[TIER_DEVICE]; i++) {
        mark_resident(&traffic, plan->layout.places[TIER_DEVICE][i].tensor);
    }
    for (int32_t i = 0; i < plan->task_count; i++) {
        if (task_kind_copies(plan->tasks[i].kind)) {
            add_copy(&traffic, plan->tasks[i].index, i, plan->tasks[i].kind == TASK_OUT);
        }
    }
    find_stays(&traffic, pool);
    return traffic;
}

static void add_copies_of_run(host_traffic *traffic, const run_schedule *schedule, int32_t run, bool *dirty)
{
    int32_t first = schedule->runs[run].first_use;
    for (int32_t use = first; use < schedule_uses_end(schedule, run); use++) {
        if (schedule->uses[use].swapped && schedule_on_device(schedule, use)) {
            add_copy(traffic, schedule->uses[use].tensor, run, false);
        }
    }
    for (int32_t use = first; use < schedule_uses_end(schedule, run); use++) {
        const tensor_use *used = &schedule->uses[use];
        dirty[used->tensor] |= used->changes && schedule_on_device(schedule, use) &&
                               !schedule->problem->tensors[used->tensor].has_host_copy;
        if (used->next != NONE && schedule->uses[used->next].swapped && dirty[used->tensor]) {
            add_copy(traffic, used->tensor, run + 1, true);
            dirty[used->tensor] = false;
        }
    }
}

host_traffic traffic_of_schedule(const run_schedule *schedule, array_pool *pool)
{
    const planning_problem *problem = schedule->problem;
    int64_t swapped_count = 0;
    for (int32_t use = 0; use < schedule->use_count; use++) {
        swapped_count += schedule->uses[use].swapped;
    }
    host_traffic traffic = begin(problem, 2 * swapped_count, pool);
    bool *dirty = TAKE(pool, bool, problem->tensor_count);
    if (pool->failed) {
        return traffic;
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (schedule->resident[tensor]) {
            mark_resident(&traffic, tensor);
        }
    }
    for (int32_t run = 0; run < schedule->run_count; run++) {
        add_copies_of_run(&traffic, schedule, run, dirty);
    }
    find_stays(&traffic, pool);
    return traffic;
}

int64_t *traffic_stay_levels(const host_traffic *traffic, array_pool *pool)
{
    int64_t *levels = TAKE(pool, int64_t, traffic->copy_count + 1);
    if (pool->failed) {
        return NULL;
    }
    for (int32_t i = 0; i < traffic->stay_count; i++) {
        levels[traffic->stays[i].start] += traffic->stays[i].bytes;
        levels[traffic->stays[i].end] -= traffic->stays[i].bytes;
    }
    for (int32_t i = 1; i <= traffic->copy_count; i++) {
        levels[i] += levels[i - 1];
    }
    return levels;
}
