/* The search and the bound against exhaustive search. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "tests/planner/exhaustive.h"
#include "tests/planner/traces.h"

enum { OP_COUNT = 7, TRACE_COUNT = 60 };

/* A weight and an input, a chain of ops that also reach back, and an update of the weight. */
static trainrt_trace *tiny_trace(random_stream *random)
{
    trainrt_trace *trace;
    assert_ok(trace_create("tiny", 1, &trace, &error));
    trace->link = (trace_link){.present = true,
                               .duplex = true,
                               .bytes_per_s = {[TASK_OUT] = 1, [TASK_IN] = 1},
                               .latency_s = (double)random_below(random, 3)};
    for (int32_t tensor = 0; tensor <= OP_COUNT; tensor++) {
        trainrt_kind kind =
            tensor == 0 ? TRAINRT_PARAMETER : (tensor == 1 ? TRAINRT_INPUT : TRAINRT_ACTIVATION);
        assert_ok(trace_add_tensor(
            trace, &(trace_tensor){.name = "t", .bytes = 1 + random_below(random, 4), .kind = kind}, &error));
    }
    for (int32_t index = 0; index < OP_COUNT; index++) {
        bool last = index == OP_COUNT - 1;
        int32_t reads[] = {index + 1 - (index > 0 && !last && random_below(random, 4) == 0),
                           (int32_t)random_below(random, index / 2 + 2)};
        int32_t changed = last ? 0 : index + 2;
        trace_op op = {
            .name = "op",
            .seconds = (double)(1 + random_below(random, 6)),
            .reads = {reads, last ? 1 : 2},
            .writes = {&changed, !last},
            .updates = {&changed, last},
            .once = last,
        };
        assert_ok(trace_add_op(trace, &op, &error));
    }
    return trace;
}

static void find_first_runs(const trainrt_plan *plan, int32_t *order)
{
    bool has_run[OP_COUNT] = {false};
    for (int32_t i = 0; i < plan->task_count; i++) {
        if (plan->tasks[i].kind == TASK_RUN && !has_run[plan->tasks[i].index]) {
            has_run[plan->tasks[i].index] = true;
            *order++ = plan->tasks[i].index;
        }
    }
}

static void plans_are_near_the_optimum_and_bounds_are_under_it(void **state)
{
    (void)state;
    random_stream random = random_start(4);
    double loss_sum = 0;
    int32_t useful_bounds = 0;
    for (int32_t done = 0; done < TRACE_COUNT;) {
        trainrt_trace *trace = tiny_trace(&random);
        trace_needs needs = needs_of(trace);
        int64_t range_bytes = needs.unconstrained_bytes - needs.largest_op_bytes;
        if (range_bytes > 0) {
            int64_t budget_bytes = needs.largest_op_bytes + random_below(&random, range_bytes);
            trainrt_plan *plan = plan_for(trace, request_for("auto", budget_bytes));
            int32_t order[OP_COUNT];
            find_first_runs(plan, order);
            double optimum = exhaustive_seconds(trace, budget_bytes, NULL);
            double optimum_in_order = exhaustive_seconds(trace, budget_bytes, order);
            assert_true(optimum <= optimum_in_order && optimum_in_order <= plan->cost.seconds);
            assert_true(plan->bound_seconds <= optimum_in_order);
            useful_bounds += plan->bound_seconds > needs.compute_seconds;
            loss_sum += plan->cost.seconds / optimum - 1;
            done++;
            plan_destroy(plan);
        }
        trace_destroy(trace);
    }
    print_message("%.2f%% over the optimum on average\n", 100 * loss_sum / TRACE_COUNT);
    assert_true(loss_sum / TRACE_COUNT <= 0.02);
    assert_true(useful_bounds > 0);
}

/* Two of the three results that the last op needs must make way for a large workspace. They cost 1, 2 and 4 s
 * to make again, and are made from nothing. */
static void without_a_link_the_bound_counts_the_cheapest_replays(void **state)
{
    (void)state;
    trainrt_trace *trace;
    int32_t results[] = {0, 1, 2};
    assert_ok(trace_create("knapsack", 1, &trace, &error));
    for (int32_t i = 0; i < 3; i++) {
        assert_ok(trace_add_tensor(
            trace, &(trace_tensor){.name = "t", .bytes = 10, .kind = TRAINRT_ACTIVATION}, &error));
        assert_ok(trace_add_op(
            trace, &(trace_op){.name = "make", .seconds = 1 << i, .writes = {&results[i], 1}}, &error));
    }
    assert_ok(trace_add_op(trace, &(trace_op){.name = "large", .seconds = 8, .workspace_bytes = 20}, &error));
    assert_ok(trace_add_op(trace, &(trace_op){.name = "use", .reads = {results, 3}}, &error));
    planner_request request = request_for("dtr", 30);
    trainrt_plan *plan = plan_for(trace, request);
    assert_true(fabs(plan->bound_seconds - (15 + 1 + 2)) < 1e-6);
    assert_true(plan->cost.seconds >= 18);
    plan_destroy(plan);

    /* The search is free to run the workspace's op first, and the bound is for the order that it chose. */
    request.policy = "auto";
    plan = plan_for(trace, request);
    assert_true(plan->cost.seconds == 15 && plan->bound_seconds <= 15);
    plan_destroy(plan);
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_are_near_the_optimum_and_bounds_are_under_it),
        cmocka_unit_test(without_a_link_the_bound_counts_the_cheapest_replays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
