/* Random networks on the emulated GPU give the same bits under every budget and order of the streams. */
#include "tests/cuda/support.h"
#include "tests/runtime/forms.h"

static const trainrt_setting CLIPPED[] = {{"lr", 0.002}, {"clip", 0.5}};

static recipe recipe_for(const char *optimizer_name, trainrt_dtype dtype)
{
    return (recipe){.device = {.name = "cuda"},
                    .planning = {.budget_bytes = TRAINRT_UNLIMITED},
                    .trainer = {.optimizer = optimizer_name,
                                .optimizer_settings = CLIPPED,
                                .optimizer_setting_count = COUNT_OF(CLIPPED),
                                .dtype = dtype,
                                .evaluates = 1}};
}

typedef struct {
    outcome result;
    plan_cost cost;
} run;

/* A budget that is too small is raised to the one that the refusal names. */
static run train(const trainrt_graph *g, recipe how, uint64_t order_seed)
{
    use_emulator_with_seed(order_seed);
    trainrt_trainer *trainer = NULL;
    trainrt_error refusal;
    if (try_trainer(g, how, &trainer, &refusal) != TRAINRT_OK) {
        require(refusal.status == TRAINRT_DOES_NOT_FIT, "%s", refusal.message);
        how.planning = (trainrt_plan_options){.policy = how.planning.policy,
                                              .budget_bytes = refusal.working_budget_bytes};
        trainer = new_trainer(g, how);
    }
    run done = {.cost = trainer->training.plan->cost};
    done.result = train_briefly(trainer);
    trainrt_trainer_destroy(trainer);
    assert_emulator_clean();
    return done;
}

static void budgets_and_stream_orders_give_the_same_bits(void **state)
{
    (void)state;
    const trainrt_plan_options plannings[] = {
        {.policy = "auto", .budget_bytes = 1},
        {.policy = "swap", .budget_share = 0.5},
        {.policy = "recompute", .budget_bytes = 1},
    };
    int64_t out_bytes = 0;
    int64_t replays = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = recipe_for(seed % 3 == 0 ? "sgd" : "adamw", seed % 4 < 2 ? TRAINRT_F32 : TRAINRT_BF16);
        how.trainer.slice_limit_bytes = seed % 3 == 1 ? 3200 : 0;
        run expected = train(g, how, seed);
        for (size_t i = 0; i < COUNT_OF(plannings); i++) {
            how.planning = plannings[i];
            run got = train(g, how, 100 * seed + i);
            require(outcomes_equal(&got.result, &expected.result), "network %d differs under %s", (int)seed,
                    how.planning.policy);
            out_bytes += got.cost.copied_bytes[TASK_OUT];
            replays += got.cost.replays;
        }
        trainrt_graph_destroy(g);
    }
    assert_true(out_bytes > 0 && replays > 0);
}

static void graphs_give_the_same_bits(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = recipe_for("adamw", seed % 2 == 0 ? TRAINRT_F32 : TRAINRT_BF16);
        run expected = train(g, how, seed);
        how.device.cuda_graph = 1;
        how.planning = (trainrt_plan_options){.budget_bytes = 1};
        int64_t earlier_launches = emulator_look().graph_launches;
        run got = train(g, how, seed + 50);
        require(outcomes_equal(&got.result, &expected.result), "network %d differs", (int)seed);
        assert_true(emulator_look().graph_launches > earlier_launches);
        trainrt_graph_destroy(g);
    }
}

/* Each program is launched as a CUDA graph several times, with a late update and without. */
static void groups_and_late_updates_give_the_same_bits(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 3; seed += 2) {
        use_emulator_with_seed(seed);
        trainrt_graph *g = random_network(seed);
        recipe how = update_recipe(2, true);
        how.device = (trainrt_device_options){.name = "cuda", .cuda_graph = 1};
        how.trainer.dtype = TRAINRT_BF16;
        how.trainer.state_dtype = seed == 1 ? TRAINRT_F32 : TRAINRT_BF16;
        check_every_form(g, how, 0.2);
        trainrt_graph_destroy(g);
        assert_emulator_clean();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(budgets_and_stream_orders_give_the_same_bits),
        cmocka_unit_test(graphs_give_the_same_bits),
        cmocka_unit_test(groups_and_late_updates_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
