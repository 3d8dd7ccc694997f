/* Measured times become the trace's, and a new plan takes over without changing a result. The times here are
 * made up, so that no test depends on a clock. */
#include <math.h>

#include "tests/runtime/support.h"

static const recipe TIGHT = {.planning = {.budget_share = 0.6},
                             .trainer = {.evaluates = 1, .slice_limit_bytes = 2048}};

static void times_reach_the_trace(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g,
                       classify(g, APPLY(g, "gelu", VALUES(parameter(g, SHAPE(256, 256), 1)), NO_SETTINGS)));
    trainrt_trainer *trainer =
        new_trainer(g, (recipe){.planning = {.budget_share = 0.5}, .trainer = {.slice_limit_bytes = 65536}});
    assert_ok(trainrt_trainer_start(trainer, &error));
    make_up_times(trainer, 0.25, 1e6);
    bool link_measured = false;
    compiled_program *program = &trainer->training.compiled;
    assert_ok(profiler_apply(program, trainer->training.plan, trainer->task_seconds, &link_measured, &error));
    assert_true(link_measured);
    for (int32_t i = 0; i < program->trace->op_count; i++) {
        assert_true(program->trace->ops[i].seconds == 0.25);
    }
    assert_true(fabs(link_seconds(&program->trace->link, TASK_OUT, 65536) / 0.065536 - 1) < 0.01);
    assert_true(fabs(link_seconds(&program->trace->link, TASK_IN, 65536) / 0.065536 - 1) < 0.01);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

/* First copies are dear and ops free, and then the reverse. */
static void new_plans_change_no_result(void **state)
{
    (void)state;
    int changes = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        trainrt_graph *g = random_network(seed);
        trainrt_trainer *steady = new_trainer(g, (recipe){.trainer = TIGHT.trainer});
        trainrt_trainer *changing = new_trainer(g, TIGHT);
        for (int round = 0; round < 3; round++) {
            outcome expected = train_briefly(steady);
            outcome got = train_briefly(changing);
            assert_true(outcomes_equal(&got, &expected));

            changes += replan_as_if(changing, round % 2 == 0);
            const trainrt_plan *plan = changing->training.plan;
            assert_true(plan->bound_seconds > 0 && plan->bound_seconds <= plan->cost.seconds * (1 + 1e-9));
            float loss; /* the last step's outputs are still there */
            assert_ok(trainrt_trainer_read(changing, "loss", 0, &loss, sizeof loss, &error));
            assert_true(loss == got.losses[OUTCOME_STEPS - 1]);
        }
        trainrt_trainer_destroy(steady);
        trainrt_trainer_destroy(changing);
        trainrt_graph_destroy(g);
    }
    assert_true(changes >= 4);
}

static void a_saved_plan_runs_as_it_is(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(1);
    trainrt_trainer *first = new_trainer(g, TIGHT);
    test_path path = scratch_path("plan.json");
    assert_ok(trainrt_plan_save(trainrt_trainer_plan(first), path.text, &error));
    plan_cost saved = first->training.plan->cost;

    recipe how = {.trainer = TIGHT.trainer};
    how.trainer.plan_path = path.text;
    trainrt_trainer *second = new_trainer(g, how);
    outcome expected = train_briefly(first);
    outcome got = train_briefly(second);
    assert_true(outcomes_equal(&got, &expected));
    assert_int_equal(second->training.plan->cost.copied_bytes[TASK_OUT], saved.copied_bytes[TASK_OUT]);
    assert_int_equal(second->training.plan->cost.replays, saved.replays);
    trainrt_trainer_destroy(first);
    trainrt_trainer_destroy(second);

    how.planning.budget_bytes = saved.peak_bytes[TIER_DEVICE] - 1;
    assert_fails(try_trainer(g, how, &second, &error), TRAINRT_DOES_NOT_FIT, "over its budget");
    how.trainer.optimizer = "sgd";
    assert_fails(try_trainer(g, how, &second, &error), TRAINRT_INVALID, "plan.json");
    trainrt_graph_destroy(g);
}

static int steps_until_alarm(drift_watch *watch, double step_seconds)
{
    for (int steps = 1; steps <= 1000; steps++) {
        if (drift_observe(watch, step_seconds, 10, 0.1)) {
            return steps;
        }
    }
    return 0;
}

static void only_lasting_drift_raises_an_alarm(void **state)
{
    (void)state;
    drift_watch watch = {0};
    assert_int_equal(steps_until_alarm(&watch, 11), 0);
    for (int i = 0; i < 100; i++) {
        assert_false(drift_observe(&watch, i % 3 == 0 ? 10 : 20, 10, 0.1));
    }
    assert_int_equal(steps_until_alarm(&watch, 20), 4);
    assert_int_equal(steps_until_alarm(&watch, 5), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_reach_the_trace),
        cmocka_unit_test(new_plans_change_no_result),
        cmocka_unit_test(a_saved_plan_runs_as_it_is),
        cmocka_unit_test(only_lasting_drift_raises_an_alarm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
