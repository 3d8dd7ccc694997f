/* What planner.h promises, on seeded random traces. The planner checks each plan
 * itself before returning it. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "tests/planner/traces.h"

static int64_t budget_between(const trainrt_trace *trace, double share)
{
    trace_needs needs = needs_of(trace);
    int64_t range_bytes = size_max(needs.unconstrained_bytes - needs.largest_op_bytes, 0);
    return needs.largest_op_bytes + (int64_t)(share * (double)range_bytes);
}

static void every_budget_that_holds_the_largest_op_has_a_plan(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 120; seed++) {
        trainrt_trace *trace = random_trace(seed, 1 + (int32_t)(seed % 30));
        int64_t budget_bytes = budget_between(trace, (double)(seed % 4) / 4);
        bool swap_only = seed % 3 == 0;
        trainrt_plan *plan = plan_for(trace, request_for(swap_only ? "swap" : "auto", budget_bytes));
        assert_true(plan->cost.peak_bytes[TIER_DEVICE] <= budget_bytes);
        assert_true(plan->bound_seconds <= plan->cost.seconds);
        assert_true(!swap_only || plan->cost.replays == 0);
        plan_destroy(plan);
        trace_destroy(trace);
    }
}

static void a_budget_that_is_too_small_names_the_smallest(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(1, 4);
    trace_needs needs = needs_of(trace);
    planner_request request = request_for("auto", needs.largest_op_bytes - 1);
    trainrt_plan *plan;
    trainrt_error error = {0};
    assert_int_equal(planner_run(trace, &request, &plan, &error), TRAINRT_DOES_NOT_FIT);
    assert_contains(error.message, trace->ops[needs.largest_op].name);
    assert_contains(error.message, "the smallest budget that works is");
    assert_int_equal(error.working_budget_bytes, needs.largest_op_bytes);
    trace_destroy(trace);
}

static void recompute_copies_only_inputs_or_names_a_budget_that_works(void **state)
{
    (void)state;
    int32_t refusals = 0;
    int64_t replays = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        trainrt_trace *trace = seed % 5 ? random_trace(seed, 20) : training_trace(seed, 6);
        planner_request request = request_for("recompute", budget_between(trace, seed % 2 ? 0.1 : 0.6));
        trainrt_plan *plan;
        trainrt_error refusal = {0};
        if (planner_run(trace, &request, &plan, &refusal) != TRAINRT_OK) {
            require(refusal.status == TRAINRT_DOES_NOT_FIT, "%s", refusal.message);
            plan = plan_for(trace, request_for("recompute", refusal.working_budget_bytes));
            refusals++;
        }
        for (int32_t i = 0; i < plan->task_count; i++) {
            assert_true(plan->tasks[i].kind == TASK_RUN ||
                        trace->tensors[plan->tasks[i].index].kind == TRAINRT_INPUT);
        }
        replays += plan->cost.replays;
        plan_destroy(plan);
        trace_destroy(trace);
    }
    assert_true(refusals > 0 && replays > 0);
}

static void without_a_limit_only_inputs_move_and_the_plan_is_tight(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(2, 12);
    trainrt_plan *plan = plan_for(trace, request_for(NULL, TRAINRT_UNLIMITED));
    assert_int_equal(plan->cost.copied_bytes[TASK_OUT], 0);
    assert_int_equal(plan->cost.copied_bytes[TASK_IN], trace->tensors[0].bytes);
    assert_int_equal(plan->cost.replays, 0);
    assert_true((double)plan->budget_bytes[TIER_DEVICE] <=
                1.02 * (double)needs_of(trace).unconstrained_bytes);
    plan_destroy(plan);
    trace_destroy(trace);
}

static void the_host_budget_holds_and_replays_make_up_for_it(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(3, 12);
    planner_request request = request_for("auto", needs_of(trace).unconstrained_bytes / 2);
    trainrt_plan *roomy = plan_for(trace, request);
    request.budget_bytes[TIER_HOST] = roomy->budget_bytes[TIER_HOST] / 3;
    trainrt_plan *plan = plan_for(trace, request);
    assert_true(plan->cost.peak_bytes[TIER_HOST] <= request.budget_bytes[TIER_HOST]);
    assert_true(plan->cost.copied_bytes[TASK_OUT] > 0 && plan->cost.replays > roomy->cost.replays);
    plan_destroy(plan);
    request.policy = "swap";
    assert_fails(planner_run(trace, &request, &plan, &error), TRAINRT_DOES_NOT_FIT, "host budget");
    plan_destroy(roomy);
    trace_destroy(trace);
}

static void a_fast_link_is_used_no_more_than_needed(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(3, 16);
    trace->link.bytes_per_s[TASK_OUT] = trace->link.bytes_per_s[TASK_IN] = 2e10;
    int64_t missing_bytes = needs_of(trace).unconstrained_bytes / 4;
    trainrt_plan *plan = plan_for(trace, request_for("auto", 3 * missing_bytes));
    assert_true(plan->cost.seconds < 1.001 * needs_of(trace).compute_seconds);
    assert_true(plan->cost.copied_bytes[TASK_OUT] < missing_bytes + missing_bytes / 4);
    plan_destroy(plan);
    trace_destroy(trace);
}

static void more_memory_costs_no_time(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(4, 10);
    double least_seconds = HUGE_VAL;
    for (int32_t tenths = 2; tenths < 10; tenths++) {
        trainrt_plan *plan = plan_for(trace, request_for("auto", budget_between(trace, 0.1 * tenths)));
        assert_true(plan->cost.seconds <= 1.01 * least_seconds);
        least_seconds = fmin(least_seconds, plan->cost.seconds);
        plan_destroy(plan);
    }
    trace_destroy(trace);
}

static void give_disk(trainrt_trace *trace, double share_of_link)
{
    trace->link.bytes_per_s[TASK_READ] = share_of_link * trace->link.bytes_per_s[TASK_IN];
    trace->link.bytes_per_s[TASK_WRITE] = share_of_link * trace->link.bytes_per_s[TASK_OUT] / 2;
}

static void no_plan_beats_its_bound_on_three_tiers_or_where_copies_take_compute(void **state)
{
    (void)state;
    int32_t bound_by_disk = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        trainrt_trace *trace = seed % 4 ? random_trace(seed, 25) : training_trace(seed, 5);
        planner_request request = request_for("auto", budget_between(trace, (double)(seed % 3) / 8));
        request.effort = EFFORT_LOW;
        for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
            trace->tensors[tensor].in_file = trace->tensors[tensor].constant && seed % 2;
        }
        if (seed % 5 == 0) {
            trace->link.compute_seconds_per_byte = 0.5 / trace->link.bytes_per_s[TASK_IN];
        } else {
            give_disk(trace, 0.02);
            request.budget_bytes[TIER_HOST] = needs_of(trace).largest_op_bytes;
            request.budget_bytes[TIER_DISK] = TRAINRT_UNLIMITED;
        }
        trainrt_plan *plan;
        if (planner_run(trace, &request, &plan, NULL) == TRAINRT_OK) {
            double bound_seconds = plan->bound_seconds;
            assert_true(bound_seconds <= plan->cost.seconds);
            plan->allowed_bytes[TIER_HOST] = TRAINRT_UNLIMITED;
            assert_ok(planner_refresh_bound(trace, plan, &error));
            bound_by_disk += bound_seconds > plan->bound_seconds;
            plan_destroy(plan);
        }
        trace_destroy(trace);
    }
    assert_true(bound_by_disk >= 5);
}

/* Ten weights of 100 bytes are used in order, and then in the opposite order. The disk reads 1 byte a second
 * and writes half a byte, and all else takes next to no time. */
static trainrt_trace *two_passes(bool are_trained)
{
    trainrt_trace *trace;
    assert_ok(trace_create("two passes", 1, &trace, &error));
    trace->link =
        (trace_link){.present = true, .duplex = true, .bytes_per_s = {[TASK_OUT] = 1e6, [TASK_IN] = 1e6}};
    give_disk(trace, 1e-6);
    for (int32_t i = 0; i < 10; i++) {
        trace_tensor weight = {.name = "w", .bytes = 100, .constant = !are_trained, .in_file = !are_trained};
        assert_ok(trace_add_tensor(trace, &weight, &error));
    }
    assert_ok(trace_add_tensor(trace, &(trace_tensor){.name = "order", .kind = TRAINRT_BUFFER}, &error));
    for (int32_t i = 0; i < 20; i++) {
        int32_t used[] = {10, i < 10 ? i : 19 - i};
        bool changes = are_trained && i >= 10;
        trace_op op = {.name = "op",
                       .seconds = 1e-3,
                       .reads = {used + 1, !changes},
                       .updates = {used, 1 + changes},
                       .once = true};
        assert_ok(trace_add_op(trace, &op, &error));
    }
    return trace;
}

/* The device and the host hold four weights, so each pass reads six, and six that are trained are written. */
static void the_bound_and_the_reasons_know_what_fits_in_no_memory(void **state)
{
    (void)state;
    for (int are_trained = 0; are_trained < 2; are_trained++) {
        trainrt_trace *trace = two_passes(are_trained);
        planner_request request = {.budget_bytes = {200, 200, TRAINRT_UNLIMITED}, .effort = EFFORT_LOW};
        trainrt_plan *plan = plan_for(trace, request);
        assert_true(fabs(plan->bound_seconds - (are_trained ? 2400 : 1200)) < 1e-3);
        assert_true(plan->bound_seconds <= plan->cost.seconds);
        int64_t explained_bytes = 0;
        for (int32_t i = 0; i < plan->choice_count; i++) {
            const char *reason = plan_choice_reason(plan, i);
            if (strstr(reason, are_trained ? "on the disk" : "in its own file")) {
                assert_contains(reason, "s of the disk; the host has no room for it");
                explained_bytes += 100;
            }
        }
        assert_true(explained_bytes >= 1000 && explained_bytes <= plan->cost.copied_bytes[TASK_READ]);
        plan_destroy(plan);
        trace_destroy(trace);
    }
}

static void assert_same_places(const plan_place *a, const plan_place *b, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        assert_true(a[i].tensor == b[i].tensor && a[i].at == b[i].at);
    }
}

/* The two traces share their first tensors, which are the state and the inputs, and nothing else. */
static void a_second_program_follows_the_layout_of_the_first(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        trainrt_trace *first = random_trace(seed, 19);
        trainrt_trace *second = random_trace(seed, 15);
        int64_t budget_bytes = budget_between(first, (double)(seed % 3) / 4);
        trainrt_plan *owner = plan_for(first, request_for("auto", budget_bytes));
        int32_t input_count = 0;
        for (int32_t tensor = 0; tensor < first->tensor_count; tensor++) {
            input_count += first->tensors[tensor].kind == TRAINRT_INPUT;
        }
        plan_layout layout = owner->layout;
        layout.places[TIER_HOST] += input_count;
        layout.counts[TIER_HOST] -= input_count;
        planner_request request = request_for("auto", budget_bytes);
        request.state_layout = &layout;
        trainrt_plan *sharer = plan_for(second, request);
        assert_int_equal(sharer->layout.counts[TIER_DEVICE], owner->layout.counts[TIER_DEVICE]);
        assert_int_equal(sharer->layout.counts[TIER_HOST], owner->layout.counts[TIER_HOST]);
        assert_same_places(sharer->layout.places[TIER_DEVICE], owner->layout.places[TIER_DEVICE],
                           owner->layout.counts[TIER_DEVICE]);
        assert_same_places(sharer->layout.places[TIER_HOST], owner->layout.places[TIER_HOST],
                           owner->layout.counts[TIER_HOST]);
        plan_destroy(sharer);
        plan_destroy(owner);
        trace_destroy(second);
        trace_destroy(first);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_budget_that_holds_the_largest_op_has_a_plan),
        cmocka_unit_test(a_budget_that_is_too_small_names_the_smallest),
        cmocka_unit_test(recompute_copies_only_inputs_or_names_a_budget_that_works),
        cmocka_unit_test(without_a_limit_only_inputs_move_and_the_plan_is_tight),
        cmocka_unit_test(the_host_budget_holds_and_replays_make_up_for_it),
        cmocka_unit_test(a_fast_link_is_used_no_more_than_needed),
        cmocka_unit_test(more_memory_costs_no_time),
        cmocka_unit_test(no_plan_beats_its_bound_on_three_tiers_or_where_copies_take_compute),
        cmocka_unit_test(the_bound_and_the_reasons_know_what_fits_in_no_memory),
        cmocka_unit_test(a_second_program_follows_the_layout_of_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
