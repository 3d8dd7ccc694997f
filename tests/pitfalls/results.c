/* Ways in which replays, views, offloading and bf16 could change a result while the loss goes on falling.
 * Each test makes sure that its plan does the risky thing, and compares all state after every step. */
#include <math.h>

#include "base/size.h"
#include "base/text.h"
#include "ops/kernels/numerics.h"
#include "tests/runtime/support.h"

enum { STEPS = 4, BATCH = 16, TOKENS = 8, WIDTH = 32, LAYERS = 3 };

static trainrt_value project(trainrt_graph *g, trainrt_value x, int64_t width)
{
    return APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(width, WIDTH), 0.2)), NO_SETTINGS);
}

/* The input, "t0", goes straight into the first layer. */
static trainrt_graph *stack_of(trainrt_value (*layer)(trainrt_graph *g, trainrt_value x))
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(BATCH, TOKENS, WIDTH));
    for (int i = 0; i < LAYERS; i++) {
        x = project(g, layer(g, x), WIDTH);
    }
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static trainrt_trainer *replaying_trainer(const trainrt_graph *g, recipe how, const char *pattern)
{
    const trainrt_override overrides[] = {{pattern, TRAINRT_RECOMPUTE}, {"*.grad*", TRAINRT_KEEP}};
    how.planning = (trainrt_plan_options){.overrides = overrides, .override_count = COUNT_OF(overrides)};
    return new_trainer(g, how);
}

/* How often a step runs this kernel, beyond once for each of its nodes. */
static int32_t replays_of(const trainrt_trainer *trainer, const char *kernel)
{
    const step_graph *g = trainer->training.compiled.graph;
    const trainrt_plan *plan = trainer->training.plan;
    int32_t count = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        count +=
            plan->tasks[i].kind == TASK_RUN && text_equal(g->nodes[plan->tasks[i].index]->op->name, kernel);
    }
    for (int32_t i = 0; i < g->node_count; i++) {
        count -= text_equal(g->nodes[i]->op->name, kernel);
    }
    return count;
}

static void assert_same_step(trainrt_trainer *trainer, trainrt_trainer *reference, uint64_t seed)
{
    feed(trainer, seed);
    feed(reference, seed);
    assert_true(step(trainer) == step(reference));
    assert_tensors_agree(trainer, reference, 0);
}

static trainrt_value dropping_layer(trainrt_graph *g, trainrt_value x)
{
    x = APPLY(g, "attention", VALUES(project(g, x, 3 * WIDTH)), SETTINGS({"heads", 2}, {"probability", 0.3}));
    return APPLY(g, "dropout", VALUES(x), SETTINGS({"probability", 0.5}));
}

static void a_replay_draws_the_same_dropout_masks(void **state)
{
    trainrt_graph *g = stack_of(dropping_layer);
    recipe how = {.device = {.name = *state, .threads = 2}};
    trainrt_trainer *plain = new_trainer(g, how);
    trainrt_trainer *replaying = replaying_trainer(g, how, "[ad]*");
    for (uint64_t i = 0; i < STEPS; i++) {
        assert_true(replays_of(replaying, "dropout") > 0 && replays_of(replaying, "attention") > 0);
        assert_same_step(replaying, plain, i);
    }
    assert_int_equal(plain->training.plan->cost.replays, 0);
    trainrt_trainer_destroy(plain);
    trainrt_trainer_destroy(replaying);
    trainrt_graph_destroy(g);
}

static trainrt_value normalising_layer(trainrt_graph *g, trainrt_value x)
{
    return batch_norm(g, x, 0, true);
}

/* The first layer's running mean is "t3". With one batch, n updates take it 1 - 0.9^n of the way. */
static void assert_mean_moved(trainrt_trainer *trainer, int updates)
{
    floats x = read_floats(trainer, "t0");
    float expected[WIDTH] = {0};
    for (int64_t i = 0; i < x.count; i++) {
        expected[i % WIDTH] += x.values[i] / (BATCH * TOKENS) * (float)(1 - pow(0.9, updates));
    }
    floats mean = read_floats(trainer, "t3");
    assert_true(relative_distance(mean, (floats){expected, WIDTH}) < 1e-4);
    free(x.values);
    free(mean.values);
}

static void a_replay_does_not_move_batch_statistics_again(void **state)
{
    trainrt_graph *g = stack_of(normalising_layer);
    recipe how = {.device = {.name = *state, .threads = 2}};
    trainrt_trainer *plain = new_trainer(g, how);
    trainrt_trainer *replaying = replaying_trainer(g, how, "batch_norm*");
    for (int i = 1; i <= STEPS; i++) {
        assert_true(replays_of(replaying, "batch_norm") > 0 && replays_of(replaying, "batch_moments") > 0);
        assert_same_step(replaying, plain, 0);
        assert_mean_moved(replaying, i);
    }
    trainrt_trainer_destroy(plain);
    trainrt_trainer_destroy(replaying);
    trainrt_graph_destroy(g);
}

static trainrt_value gated_layer(trainrt_graph *g, trainrt_value x)
{
    return APPLY(g, "multiply", VALUES(x, APPLY(g, "tanh", VALUES(x), NO_SETTINGS)), NO_SETTINGS);
}

/* The same, with every use of a tensor through a view of its own. */
static trainrt_value gated_layer_of_views(trainrt_graph *g, trainrt_value x)
{
    const trainrt_shape *rows = SHAPE(BATCH * TOKENS, WIDTH);
    trainrt_value split = trainrt_graph_reshape(g, x, SHAPE(BATCH, 2, TOKENS / 2, WIDTH));
    trainrt_value gate = trainrt_graph_reshape(g, APPLY(g, "tanh", VALUES(split), NO_SETTINGS), rows);
    trainrt_value y = APPLY(g, "multiply", VALUES(trainrt_graph_reshape(g, x, rows), gate), NO_SETTINGS);
    return trainrt_graph_reshape(g, y, SHAPE(BATCH, TOKENS, WIDTH));
}

static void a_view_is_planned_as_the_storage_that_it_shows(void **state)
{
    trainrt_graph *without = stack_of(gated_layer);
    trainrt_graph *g = stack_of(gated_layer_of_views);
    recipe how = {.device = {.name = *state, .threads = 2}};
    trainrt_trainer *unviewed = new_trainer(without, how);
    trainrt_trainer *plain = new_trainer(g, how);
    assert_int_equal(describe_trace(plain).tensor_count, describe_trace(unviewed).tensor_count);
    assert_int_equal(describe_trace(plain).unconstrained_bytes, describe_trace(unviewed).unconstrained_bytes);

    how.planning = (trainrt_plan_options){.budget_bytes = smallest_budget(without, how), .policy = "swap"};
    trainrt_trainer *swapping = new_trainer(g, how);
    assert_true(swapping->training.plan->cost.copied_bytes[TASK_OUT] > LAYERS * BATCH * TOKENS * WIDTH * 4);
    for (uint64_t i = 0; i < STEPS; i++) {
        assert_same_step(swapping, plain, i);
    }
    trainrt_trainer_destroy(unviewed);
    trainrt_trainer_destroy(plain);
    trainrt_trainer_destroy(swapping);
    trainrt_graph_destroy(without);
    trainrt_graph_destroy(g);
}

/* Destroys the trainer, and returns one that goes on from its checkpoint. */
static trainrt_trainer *resume(trainrt_trainer *trainer, const trainrt_graph *g, recipe how)
{
    test_path path = scratch_path("checkpoint");
    assert_ok(trainrt_trainer_save(trainer, path.text, NULL, &error));
    trainrt_trainer_destroy(trainer);
    trainrt_trainer *resumed = new_trainer(g, how);
    assert_ok(trainrt_trainer_load(resumed, path.text, &error));
    return resumed;
}

static trainrt_value mixed_layer(trainrt_graph *g, trainrt_value x)
{
    return APPLY(g, "dropout", VALUES(normalising_layer(g, x)), SETTINGS({"probability", 0.2}));
}

/* AdamW's first moment begins as a tenth of the gradient. */
static double first_gradient_norm(trainrt_trainer *trainer)
{
    double squares = 0;
    for (int32_t i = 0; i < trainrt_trainer_tensor_count(trainer); i++) {
        const char *name = tensor_at(trainer, i).name;
        floats moment = text_ends_with(name, ".exp_avg") ? read_floats(trainer, name) : (floats){0};
        for (int64_t at = 0; at < moment.count; at++) {
            squares += pow(10.0 * moment.values[at], 2);
        }
        free(moment.values);
    }
    return sqrt(squares);
}

static void clipping_accumulation_and_checkpoints_combine_with_offloading(void **state)
{
    const double clip = 0.01;
    trainrt_graph *g = stack_of(mixed_layer);
    recipe how = {.device = {.name = *state, .threads = 2},
                  .trainer = {.optimizer_settings = SETTINGS({"clip", clip}), .accumulates = 1}};
    trainrt_trainer *plain = new_trainer(g, how);
    how.planning =
        (trainrt_plan_options){.overrides = &(trainrt_override){"t*", TRAINRT_SWAP}, .override_count = 1};
    trainrt_trainer *offloading = new_trainer(g, how);
    for (uint64_t i = 0; i < STEPS; i++) {
        assert_int_equal(offloading->training.plan->layout.counts[TIER_DEVICE], 0);
        trainrt_trainer *both[] = {plain, offloading};
        for (size_t which = 0; which < COUNT_OF(both); which++) {
            feed(both[which], 100 + i);
            assert_ok(trainrt_trainer_accumulate(both[which], 0.5, &error));
        }
        assert_same_step(offloading, plain, i);
        assert_true(i > 0 || fabs(first_gradient_norm(offloading) / clip - 1) < 1e-3);
        offloading = i == 1 ? resume(offloading, g, how) : offloading;
    }
    trainrt_trainer_destroy(plain);
    trainrt_trainer_destroy(offloading);
    trainrt_graph_destroy(g);
}

/* Each update is too small to change a bf16 weight. Their sum must still be what f32 training makes it. */
static void bf16_keeps_small_updates_in_f32_weights_across_a_resume(void **state)
{
    enum { COUNT = WIDTH * WIDTH };
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g, classify(g, project(g, input(g, TRAINRT_F32, SHAPE(BATCH, WIDTH)), WIDTH)));
    recipe how = {.device = {.name = *state, .threads = 2},
                  .trainer = {.optimizer = "sgd", .optimizer_settings = SETTINGS({"lr", 1e-4})}};
    trainrt_trainer *trainers[] = {new_trainer(g, how), NULL, NULL};
    how.trainer.dtype = TRAINRT_BF16;
    trainers[1] = new_trainer(g, how);
    how.planning.budget_bytes = smallest_budget(g, how);
    trainers[2] = new_trainer(g, how);

    float first[COUNT];
    for (int i = 0; i < COUNT; i++) {
        first[i] = i % 3 == 0 ? 0.25F : -0.125F;
    }
    for (size_t which = 0; which < COUNT_OF(trainers); which++) {
        assert_ok(trainrt_trainer_write(trainers[which], "t1", 0, first, sizeof first, &error));
    }
    for (uint64_t i = 0; i < STEPS; i++) {
        feed(trainers[0], i);
        step(trainers[0]);
        assert_same_step(trainers[2], trainers[1], i);
        trainers[2] = i == 1 ? resume(trainers[2], g, how) : trainers[2];
    }
    floats in_f32 = read_floats(trainers[0], "t1");
    floats in_bf16 = read_floats(trainers[2], "t1");
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(bf16_from_float(in_bf16.values[i]), bf16_from_float(first[i]));
        in_f32.values[i] -= first[i];
        in_bf16.values[i] -= first[i];
    }
    assert_true(in_f32.values[0] != 0 && relative_distance(in_bf16, in_f32) < 0.02);
    free(in_f32.values);
    free(in_bf16.values);
    for (size_t which = 0; which < COUNT_OF(trainers); which++) {
        trainrt_trainer_destroy(trainers[which]);
    }
    trainrt_graph_destroy(g);
}

int main(void)
{
    int failures = 0;
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        void *state = (void *)*device_name;
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(a_replay_draws_the_same_dropout_masks, state),
            cmocka_unit_test_prestate(a_replay_does_not_move_batch_statistics_again, state),
            cmocka_unit_test_prestate(a_view_is_planned_as_the_storage_that_it_shows, state),
            cmocka_unit_test_prestate(clipping_accumulation_and_checkpoints_combine_with_offloading, state),
            cmocka_unit_test_prestate(bf16_keeps_small_updates_in_f32_weights_across_a_resume, state),
        };
        failures += cmocka_run_group_tests_name(*device_name, tests, NULL, NULL);
    }
    return failures;
}
