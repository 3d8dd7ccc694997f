/* Custom ops are differentiated, sliced, timed, swapped around and replayed as built-in ones are. */
#include <math.h>

#include "base/text.h"
#include "tests/library/sample_ops.h"

static floats first_gradient(trainrt_graph *g, recipe how)
{
    how.trainer.accumulates = 1;
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    feed(trainer, 1);
    assert_ok(trainrt_trainer_accumulate(trainer, 1, &error));
    floats gradient = read_floats(trainer, "w0.grad_sum");
    trainrt_trainer_destroy(trainer);
    return gradient;
}

static void expect_near(floats got, floats expected, double tolerance)
{
    double distance = relative_distance(got, expected);
    require(distance < tolerance, "the gradients are %g apart", distance);
    free(got.values);
}

static void gradients_are_those_of_the_built_in_ops(void **state)
{
    (void)state;
    op_counters counters = {0};
    floats expected = first_gradient(gated_network(NULL, false), (recipe){0});
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        recipe how = {.device = {.name = *name}};
        expect_near(first_gradient(gated_network(&counters, false), how), expected, 1e-5);
        how.trainer.dtype = TRAINRT_BF16;
        expect_near(first_gradient(gated_network(&counters, false), how), expected, 0.1);
    }
    assert_int_equal(counters.latest_first_row, 0);
    recipe sliced = {.trainer = {.slice_limit_bytes = 2048}};
    expect_near(first_gradient(gated_network(&counters, false), sliced), expected, 1e-5);
    assert_int_equal(counters.latest_first_row, 24);
    free(expected.values);
}

static void random_numbers_follow_the_seed_and_not_the_slices(void **state)
{
    (void)state;
    op_counters counters = {0};
    floats whole = first_gradient(gated_network(&counters, true), (recipe){0});
    recipe sliced = {.trainer = {.slice_limit_bytes = 2048}};
    expect_near(first_gradient(gated_network(&counters, true), sliced), whole, 1e-5);
    floats quiet = first_gradient(gated_network(&counters, false), (recipe){0});
    assert_true(relative_distance(quiet, whole) > 0.05);
    free(quiet.values);
    free(whole.values);
}

static void budgets_give_the_same_bits(void **state)
{
    (void)state;
    const trainrt_plan_options plannings[] = {{.policy = "swap", .budget_share = 0.35},
                                              {.policy = "recompute", .budget_share = 0.85},
                                              {.budget_share = 0.35}};
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        op_counters counters = {0};
        trainrt_graph *g = gated_network(&counters, true);
        recipe how = {.device = {.name = *name}, .trainer = {.evaluates = 1, .optimizer = "sgd"}};
        trainrt_trainer *trainer = new_trainer(g, how);
        outcome expected = train_briefly(trainer);
        trainrt_trainer_destroy(trainer);
        for (size_t i = 0; i < COUNT_OF(plannings); i++) {
            how.planning = plannings[i];
            trainer = new_trainer(g, how);
            assert_true(plan_is_constrained(trainer->training.plan));
            outcome got = train_briefly(trainer);
            require(outcomes_equal(&got, &expected), "planning %zu differs on %s", i, *name);
            trainrt_trainer_destroy(trainer);
        }
        trainrt_graph_destroy(g);
    }
}

static op_counters runs_in_a_step(const trainrt_override *override)
{
    op_counters counters = {0};
    trainrt_graph *g = gated_network(&counters, false);
    trainrt_trainer *trainer =
        new_trainer(g, (recipe){.planning = {.overrides = override, .override_count = override != NULL}});
    trainrt_graph_destroy(g);
    feed(trainer, 1);
    step(trainer);
    trainrt_trainer_destroy(trainer);
    return counters;
}

static void only_needed_gradients_run_and_a_kernel_is_replayed(void **state)
{
    (void)state;
    /* Each of four blocks runs once forward and once for each of two gradients, except that nothing needs the
     * gradient of the network's input. */
    assert_int_equal(runs_in_a_step(NULL).product_runs, 11);
    assert_int_equal(runs_in_a_step(NULL).gate_runs, 4);
    assert_true(runs_in_a_step(&(trainrt_override){"gate.gate", TRAINRT_RECOMPUTE}).gate_runs > 4);
}

static double seconds_of(const trainrt_trainer *trainer, const char *name)
{
    trainrt_op_report op = {.size = sizeof op};
    for (int64_t i = 0; trainrt_trace_op(trainrt_trainer_trace(trainer), i, &op, NULL) == TRAINRT_OK; i++) {
        if (text_equal(op.name, name)) {
            return op.seconds;
        }
    }
    require(false, "the trace has no op %s", name);
    return 0;
}

static void measurements_replace_the_estimate(void **state)
{
    (void)state;
    op_counters counters = {0};
    trainrt_graph *g = gated_network(&counters, false);
    trainrt_trainer *trainer = new_trainer(g, (recipe){0});
    double estimate = seconds_of(trainer, "project.project");
    train_briefly(trainer);
    assert_true(seconds_of(trainer, "project.project") != estimate);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_are_those_of_the_built_in_ops),
        cmocka_unit_test(random_numbers_follow_the_seed_and_not_the_slices),
        cmocka_unit_test(budgets_give_the_same_bits),
        cmocka_unit_test(only_needed_gradients_run_and_a_kernel_is_replayed),
        cmocka_unit_test(measurements_replace_the_estimate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
