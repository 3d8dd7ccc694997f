/* Plans with a disk, with tensors in their own files, and for the programs of an update. planner_run checks
 * every plan that it makes, so any plan here is a valid one. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "tests/planner/traces.h"

static trainrt_trace *with_disk(trainrt_trace *trace, double speed_share)
{
    trace->link.bytes_per_s[TASK_READ] = speed_share * trace->link.bytes_per_s[TASK_IN];
    trace->link.bytes_per_s[TASK_WRITE] = speed_share * trace->link.bytes_per_s[TASK_OUT];
    return trace;
}

static void put_constants_in_files(trainrt_trace *trace)
{
    for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
        trace->tensors[tensor].in_file = trace->tensors[tensor].constant;
    }
}

static planner_request request_with(const char *policy, int64_t device_bytes, int64_t host_bytes,
                                    int64_t disk_bytes)
{
    planner_request request = request_for(policy, device_bytes);
    request.budget_bytes[TIER_HOST] = host_bytes;
    request.budget_bytes[TIER_DISK] = disk_bytes;
    request.effort = EFFORT_LOW;
    return request;
}

/* The figure in parentheses at the end of a refusal. */
static int64_t last_named_bytes(const trainrt_error *refusal)
{
    const char *figure = strrchr(refusal->message, '(');
    require(refusal->status == TRAINRT_DOES_NOT_FIT && figure != NULL, "%s", refusal->message);
    return strtoll(figure + 1, NULL, 10);
}

static void assert_within(const trainrt_plan *plan, planner_request request)
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        assert_true(plan->cost.peak_bytes[tier] <= request.budget_bytes[tier]);
    }
    assert_true(plan->bound_seconds <= plan->cost.seconds * (1 + 1e-9));
}

static void any_graph_plans_from_the_least_host_that_a_refusal_names(void **state)
{
    (void)state;
    static const char *const policies[] = {"auto", "swap", "on-demand", "vdnn-all"};
    int32_t spilled_count = 0;
    for (uint64_t seed = 0; seed < 80; seed++) {
        trainrt_trace *trace =
            with_disk(seed % 20 ? random_trace(seed, (int32_t)(seed % 50)) : training_trace(seed, 6), 0.3);
        if (seed % 3 == 0) {
            put_constants_in_files(trace);
        }
        planner_request request =
            request_with(policies[seed % 4], needs_of(trace).largest_op_bytes, 0, TRAINRT_UNLIMITED);
        for (int32_t doublings = 0; doublings < 3; doublings++) {
            request.budget_bytes[TIER_HOST] *= 2;
            trainrt_plan *plan;
            trainrt_error refusal;
            if (planner_run(trace, &request, &plan, &refusal) != TRAINRT_OK) {
                request.budget_bytes[TIER_HOST] = last_named_bytes(&refusal);
                plan = plan_for(trace, request);
            }
            assert_within(plan, request);
            spilled_count += plan->cost.copied_bytes[TASK_WRITE] > 0;
            plan_destroy(plan);
        }
        trace_destroy(trace);
    }
    assert_true(spilled_count > 60);
}

static void the_disk_is_used_only_when_needed_and_then_works_ahead(void **state)
{
    (void)state;
    trainrt_trace *trace = with_disk(training_trace(2, 40), 2);
    int64_t device_bytes = needs_of(trace).unconstrained_bytes / 3;
    trainrt_plan *roomy =
        plan_for(trace, request_with("swap", device_bytes, TRAINRT_UNLIMITED, TRAINRT_UNLIMITED));
    assert_false(plan_uses_disk(roomy));
    planner_request request =
        request_with("swap", device_bytes, roomy->cost.peak_bytes[TIER_HOST] / 3, TRAINRT_UNLIMITED);
    trainrt_plan *spilled = plan_for(trace, request);
    assert_within(spilled, request);
    double disk_seconds = link_seconds(&trace->link, TASK_WRITE, spilled->cost.copied_bytes[TASK_WRITE]) +
                          link_seconds(&trace->link, TASK_READ, spilled->cost.copied_bytes[TASK_READ]);
    assert_true(disk_seconds > 0.2 * roomy->cost.seconds);
    assert_true(spilled->cost.seconds < roomy->cost.seconds + 0.25 * disk_seconds);
    plan_destroy(roomy);
    plan_destroy(spilled);
    trace_destroy(trace);
}

static void large_tensors_meet_the_disk_on_whole_blocks(void **state)
{
    (void)state;
    enum { BLOCK_BYTES = 4096 };
    trainrt_trace *trace = with_disk(training_trace(2, 12), 1);
    int64_t op_bytes = needs_of(trace).largest_op_bytes;
    trainrt_plan *plan =
        plan_for(trace, request_with("swap", 2 * op_bytes, 3 * op_bytes + 256, TRAINRT_UNLIMITED));
    int32_t large_count = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        const plan_task *task = &plan->tasks[i];
        if (task_kind_queue(task->kind) == QUEUE_DISK && trace->tensors[task->index].bytes >= MIB) {
            assert_int_equal(task->at % BLOCK_BYTES, 0);
            large_count++;
        }
    }
    assert_true(large_count > 10);
    plan_destroy(plan);
    trace_destroy(trace);
}

static void a_refusal_names_a_disk_that_works_or_without_one_a_host(void **state)
{
    (void)state;
    trainrt_trace *trace = with_disk(training_trace(4, 12), 0.3);
    int64_t op_bytes = needs_of(trace).largest_op_bytes;
    planner_request request = request_with("swap", 2 * op_bytes, 2 * op_bytes, trace->alignment);
    trainrt_plan *plan;
    trainrt_error refusal;
    planner_run(trace, &request, &plan, &refusal);
    assert_non_null(strstr(refusal.message, "disk budget"));
    assert_null(strstr(refusal.message, "host budget"));
    request.budget_bytes[TIER_DISK] = last_named_bytes(&refusal);
    plan_destroy(plan_for(trace, request));

    request.budget_bytes[TIER_DISK] = 0;
    planner_run(trace, &request, &plan, &refusal);
    assert_non_null(strstr(refusal.message, "host budget"));
    request.budget_bytes[TIER_HOST] = last_named_bytes(&refusal);
    plan = plan_for(trace, request);
    assert_false(plan_uses_disk(plan));
    plan_destroy(plan);
    trace_destroy(trace);
}

static void tensors_in_their_own_files_take_nothing_of_a_host_that_is_a_disk(void **state)
{
    (void)state;
    int32_t read_count = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        trainrt_trace *trace = random_trace(seed, 30);
        put_constants_in_files(trace);
        planner_request request = request_for("auto", needs_of(trace).largest_op_bytes);
        request.effort = EFFORT_LOW;
        trainrt_plan *plan = plan_for(trace, request);
        for (int32_t i = 0; i < plan->layout.counts[TIER_HOST]; i++) {
            plan_place place = plan->layout.places[TIER_HOST][i];
            assert_true(!trace->tensors[place.tensor].in_file ||
                        place.at >= plan->cost.peak_bytes[TIER_HOST]);
            read_count += trace->tensors[place.tensor].in_file;
        }
        plan_destroy(plan);
        trace_destroy(trace);
    }
    assert_true(read_count > 10);
}

static int64_t written_by(const trainrt_trace *trace, const trainrt_plan *plan)
{
    return plan_written_bytes(&trace->link, &plan->cost);
}

/* Over a fast link, swapping is free, and replaying a light op nearly so. */
static trainrt_trace *trace_with_fast_link(void)
{
    trainrt_trace *trace = training_trace(6, 20);
    trace->link.bytes_per_s[TASK_OUT] *= 20;
    trace->link.bytes_per_s[TASK_IN] *= 20;
    for (int32_t op = 0; op < trace->op_count; op++) {
        trace->ops[op].seconds /= strncmp(trace->ops[op].name, "conv", 4) == 0 ? 1 : 10;
    }
    return trace;
}

static void a_little_speed_is_given_up_to_write_much_less(void **state)
{
    (void)state;
    trainrt_trace *trace = trace_with_fast_link();
    planner_request request = request_for("auto", needs_of(trace).unconstrained_bytes / 2);
    trainrt_plan *fastest = plan_for(trace, request);
    trace->link.host_is_disk = true;
    trainrt_plan *sparing = plan_for(trace, request);
    assert_true(sparing->cost.seconds <= 1.021 * fastest->cost.seconds);
    assert_true(written_by(trace, sparing) < written_by(trace, fastest) / 2);
    plan_destroy(fastest);
    plan_destroy(sparing);
    trace_destroy(trace);
}

static void a_limit_on_writes_is_obeyed_where_replays_can(void **state)
{
    (void)state;
    trainrt_trace *trace = trace_with_fast_link();
    trace->link.host_is_disk = true;
    planner_request request =
        request_with("auto", needs_of(trace).unconstrained_bytes / 4, TRAINRT_UNLIMITED, 0);
    trainrt_plan *free = plan_for(trace, request);
    request.most_written_bytes = written_by(trace, free) / 2;
    assert_true(request.most_written_bytes > 0);
    trainrt_plan *plan = plan_for(trace, request);
    assert_true(written_by(trace, plan) <= request.most_written_bytes);
    plan_destroy(plan);

    planned_program programs[] = {{trace, 3, NULL}, {trace, 1, NULL}};
    request.most_written_bytes *= 4;
    assert_ok(planner_run_update(programs, 2, &request, &error));
    assert_true(3 * written_by(trace, programs[0].plan) + written_by(trace, programs[1].plan) <=
                request.most_written_bytes);
    plan_destroy(programs[0].plan);
    plan_destroy(programs[1].plan);

    request.budget_bytes[TIER_DEVICE] = needs_of(trace).largest_op_bytes;
    request.most_written_bytes = 1;
    assert_fails(planner_run(trace, &request, &plan, &error), TRAINRT_DOES_NOT_FIT, "limit on writes");
    assert_fails(planner_run_update(programs, 2, &request, &error), TRAINRT_DOES_NOT_FIT, "limit on writes");
    plan_destroy(free);
    trace_destroy(trace);
}

static void what_replays_alone_can_fit_needs_no_writes(void **state)
{
    (void)state;
    int32_t fitted_count = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        trainrt_trace *trace = training_trace(seed, 12);
        trace->link.host_is_disk = true;
        planner_request request =
            request_with("recompute", needs_of(trace).unconstrained_bytes * 2 / 5, TRAINRT_UNLIMITED, 0);
        trainrt_plan *plan;
        if (planner_run(trace, &request, &plan, NULL) == TRAINRT_OK) {
            plan_destroy(plan);
            request.policy = "auto";
            request.most_written_bytes = 1;
            plan_destroy(plan_for(trace, request));
            fitted_count++;
        }
        trace_destroy(trace);
    }
    assert_true(fitted_count > 2);
}

static void copies_that_take_the_processor_are_avoided(void **state)
{
    (void)state;
    trainrt_trace *trace = trace_with_fast_link();
    planner_request request = request_for("auto", needs_of(trace).unconstrained_bytes / 2);
    trainrt_plan *unaware = plan_for(trace, request);
    trace->link.compute_seconds_per_byte = 1 / trace->link.bytes_per_s[TASK_IN];
    trainrt_plan *aware = plan_for(trace, request);
    assert_ok(plan_simulate(trace, unaware, &unaware->cost, &error));
    assert_true(aware->cost.seconds < 0.99 * unaware->cost.seconds);
    plan_destroy(unaware);
    plan_destroy(aware);
    trace_destroy(trace);
}

static void the_programs_of_an_update_share_a_layout_on_all_tiers(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        trainrt_trace *trace = with_disk(random_trace(seed, 30), 0.3);
        if (seed % 2 == 0) {
            put_constants_in_files(trace);
        }
        int64_t op_bytes = needs_of(trace).largest_op_bytes;
        planner_request request = request_with("auto", 3 * op_bytes / 2, 3 * op_bytes, TRAINRT_UNLIMITED);
        planned_program programs[] = {{trace, 1, NULL}, {trace, 2, NULL}};
        assert_ok(planner_run_update(programs, 2, &request, &error));
        const plan_layout *first = &programs[0].plan->layout;
        const plan_layout *second = &programs[1].plan->layout;
        for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
            for (int32_t i = 0; i < second->counts[tier]; i++) {
                plan_place place = second->places[tier][i];
                bool is_shared = trace_is_own_file(trace, place.tensor, tier);
                for (int32_t k = 0; k < first->counts[tier]; k++) {
                    is_shared |= first->places[tier][k].tensor == place.tensor &&
                                 first->places[tier][k].at == place.at;
                }
                assert_true(is_shared);
            }
        }
        assert_within(programs[0].plan, request);
        plan_destroy(programs[0].plan);
        plan_destroy(programs[1].plan);
        trace_destroy(trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_graph_plans_from_the_least_host_that_a_refusal_names),
        cmocka_unit_test(the_disk_is_used_only_when_needed_and_then_works_ahead),
        cmocka_unit_test(large_tensors_meet_the_disk_on_whole_blocks),
        cmocka_unit_test(a_refusal_names_a_disk_that_works_or_without_one_a_host),
        cmocka_unit_test(tensors_in_their_own_files_take_nothing_of_a_host_that_is_a_disk),
        cmocka_unit_test(a_little_speed_is_given_up_to_write_much_less),
        cmocka_unit_test(a_limit_on_writes_is_obeyed_where_replays_can),
        cmocka_unit_test(what_replays_alone_can_fit_needs_no_writes),
        cmocka_unit_test(copies_that_take_the_processor_are_avoided),
        cmocka_unit_test(the_programs_of_an_update_share_a_layout_on_all_tiers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
