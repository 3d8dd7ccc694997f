/* What a step does to the state, against the formulas worked out here in double precision. */
#include <math.h>

#include "tests/runtime/support.h"

enum { ROWS = 6, CLASSES = 5, COUNT = ROWS * CLASSES };

/* The logits are the parameter "t0", so the gradient has a closed form. The targets are "t1". */
static trainrt_trainer *bare_logits(recipe how)
{
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g, classify(g, parameter(g, SHAPE(ROWS, CLASSES), 1)));
    how.trainer.slice_limit_bytes = 48; /* the norm must span slices */
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    const int32_t targets[ROWS] = {0, 1, 2, 3, 4, 0};
    assert_ok(trainrt_trainer_write(trainer, "t1", 0, targets, sizeof targets, &error));
    return trainer;
}

static void clipped_gradient(const double *logits, double clip, double *gradient)
{
    double squared_norm = 0;
    for (int i = 0; i < COUNT; i++) {
        int row = i / CLASSES;
        double sum = 0;
        for (int column = 0; column < CLASSES; column++) {
            sum += exp(logits[row * CLASSES + column]);
        }
        gradient[i] = (exp(logits[i]) / sum - (i % CLASSES == row % CLASSES)) / ROWS;
        squared_norm += gradient[i] * gradient[i];
    }
    for (int i = 0; i < COUNT && clip > 0; i++) {
        gradient[i] *= fmin(1, clip / (sqrt(squared_norm) + 1e-6));
    }
}

typedef struct {
    double weights[COUNT];
    double first[COUNT];
    double second[COUNT];
} oracle;

static void oracle_step(oracle *o, bool adamw, int step_number, double rate, double clip)
{
    const double decay = 0.1;
    double gradient[COUNT];
    clipped_gradient(o->weights, clip, gradient);
    for (int i = 0; i < COUNT; i++) {
        if (adamw) {
            o->first[i] = 0.9 * o->first[i] + 0.1 * gradient[i];
            o->second[i] = 0.999 * o->second[i] + 0.001 * gradient[i] * gradient[i];
            double direction = o->first[i] / (1 - pow(0.9, step_number)) /
                               (sqrt(o->second[i] / (1 - pow(0.999, step_number))) + 1e-8);
            o->weights[i] -= rate * (decay * o->weights[i] + direction);
        } else {
            o->first[i] = 0.9 * o->first[i] + gradient[i] + decay * o->weights[i];
            o->weights[i] -= rate * o->first[i];
        }
    }
}

static void expect_values(trainrt_trainer *trainer, const char *name, const double *expected, int64_t count)
{
    floats got = read_floats(trainer, name);
    assert_int_equal(got.count, count);
    for (int i = 0; i < count; i++) {
        require(fabs(got.values[i] - expected[i]) <= 1e-6 + 1e-4 * fabs(expected[i]), "%s[%d] is %g, not %g",
                name, i, got.values[i], expected[i]);
    }
    free(got.values);
}

static void check_optimizer(const char *device_name, bool adamw, double clip)
{
    /* Two steps of warm-up, and then a cosine over three. */
    const double shares[] = {0.5, 1, 1, 0.75, 0.25};
    const trainrt_setting settings[] = {{"lr", 0.2}, {"weight_decay", 0.1}, {"clip", clip}};
    trainrt_trainer *trainer = bare_logits((recipe){.device = {.name = device_name},
                                                    .trainer = {.optimizer = adamw ? "adamw" : "sgd",
                                                                .optimizer_settings = settings,
                                                                .optimizer_setting_count = COUNT_OF(settings),
                                                                .schedule = "cosine",
                                                                .warmup_steps = 2,
                                                                .total_steps = COUNT_OF(shares)}});
    oracle o = {0};
    floats first = read_floats(trainer, "t0");
    for (int i = 0; i < COUNT; i++) {
        o.weights[i] = first.values[i];
    }
    free(first.values);
    for (int i = 0; i < (int)COUNT_OF(shares); i++) {
        step(trainer);
        oracle_step(&o, adamw, i + 1, 0.2 * shares[i], clip);
        expect_values(trainer, "t0", o.weights, COUNT);
        expect_values(trainer, adamw ? "t0.exp_avg" : "t0.momentum_buffer", o.first, COUNT);
    }
    trainrt_trainer_destroy(trainer);
}

static void optimizers_follow_their_formulas(void **state)
{
    (void)state;
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (int adamw = 0; adamw <= 1; adamw++) {
            check_optimizer(*device_name, adamw, 0);
            check_optimizer(*device_name, adamw, 0.1);
            check_optimizer(*device_name, adamw, 100);
        }
    }
}

/* The input "t0" is 1, 2, 3, 6 in both channels: a mean of 3, and an unbiased variance of 14 / 3. */
static void statistics_move_once_a_step_and_serve_evaluation(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_value normalised = batch_norm(g, input(g, TRAINRT_F32, SHAPE(4, 2)), 0, false);
    trainrt_graph_loss(g,
                       classify(g, APPLY(g, "dropout", VALUES(normalised), SETTINGS({"probability", 0.5}))));
    trainrt_graph_output(g, "normalised", normalised);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.evaluates = 1, .slice_limit_bytes = 16}});
    feed(trainer, 0);
    const float x[] = {1, 1, 2, 2, 3, 3, 6, 6};
    assert_ok(trainrt_trainer_write(trainer, "t0", 0, x, sizeof x, &error));
    step(trainer);
    const double mean = 0.1 * 3;
    const double variance = 0.9 + 0.1 * 14 / 3;
    expect_values(trainer, "t3", (double[]){mean, mean}, 2);
    expect_values(trainer, "t4", (double[]){variance, variance}, 2);

    char before[TRAINRT_HASH_TEXT_BYTES];
    char after[TRAINRT_HASH_TEXT_BYTES];
    assert_ok(trainrt_trainer_state_hash(trainer, before, &error));
    assert_ok(trainrt_trainer_evaluate(trainer, &error));
    assert_ok(trainrt_trainer_state_hash(trainer, after, &error));
    assert_string_equal(before, after);
    floats scale = read_floats(trainer, "t1");
    floats bias = read_floats(trainer, "t2");
    double expected[COUNT_OF(x)];
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        expected[i] = (x[i] - mean) / sqrt(variance + 1e-5) * scale.values[i % 2] + bias.values[i % 2];
    }
    expect_values(trainer, "normalised", expected, COUNT_OF(x));
    free(scale.values);
    free(bias.values);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

static void dropout_differs_by_step_and_is_off_in_evaluation(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_value dropped =
        APPLY(g, "dropout", VALUES(parameter(g, SHAPE(40, 100), 1)), SETTINGS({"probability", 0.25}));
    trainrt_graph_loss(g, classify(g, dropped));
    trainrt_graph_output(g, "dropped", dropped);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.evaluates = 1}});
    feed(trainer, 0);
    floats results[3];
    for (int i = 0; i < 3; i++) {
        assert_ok(i < 2 ? trainrt_trainer_step(trainer, NULL, &error)
                        : trainrt_trainer_evaluate(trainer, &error));
        results[i] = read_floats(trainer, "dropped");
    }
    int zero_in_first = 0;
    int zero_in_both = 0;
    for (int i = 0; i < results[0].count; i++) {
        zero_in_first += results[0].values[i] == 0;
        zero_in_both += results[0].values[i] == 0 && results[1].values[i] == 0;
        assert_true(results[2].values[i] != 0);
    }
    assert_in_range(zero_in_first, 900, 1100);
    assert_in_range(zero_in_both, 190, 310);
    for (int i = 0; i < 3; i++) {
        free(results[i].values);
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

static void frozen_weights_stay_and_are_never_copied_out(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_state_options frozen = {
        .size = sizeof frozen, .distribution = TRAINRT_UNIFORM, .scale = 0.2, .frozen = 1};
    const char *const names[] = {"a", "b", "c"};
    trainrt_value x = parameter(g, SHAPE(2, 64), 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        x = APPLY(g, "linear", VALUES(x, trainrt_graph_parameter(g, names[i], SHAPE(64, 64), &frozen)),
                  NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    trainrt_trainer *trainer = new_trainer(g, (recipe){.planning = {.budget_share = 0.5}});
    floats before = read_floats(trainer, "b");
    train_briefly(trainer);
    floats after = read_floats(trainer, "b");
    assert_true(relative_distance(after, before) == 0);
    const plan_cost *cost = &trainer->training.plan->cost;
    assert_true(cost->copied_bytes[TASK_IN] > 64 * 64 * 4 && cost->copied_bytes[TASK_OUT] < 64 * 64 * 4);
    assert_fails(trainrt_trainer_read(trainer, "b.exp_avg", 0, after.values, 4, &error), TRAINRT_INVALID,
                 "no tensor");
    free(before.values);
    free(after.values);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

static void initial_values_have_their_distribution_and_follow_the_seed(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g, classify(g, parameter(g, SHAPE(601, 999), 0.5))); /* more than one buffer */
    floats drawn[2];
    for (uint64_t seed = 0; seed < 2; seed++) {
        trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.seed = seed}});
        drawn[seed] = read_floats(trainer, "t0");
        trainrt_trainer_destroy(trainer);
    }
    double sums[5] = {0};
    for (int64_t i = 0; i < drawn[0].count; i++) {
        double standard = drawn[0].values[i] / 0.5;
        sums[1] += standard / (double)drawn[0].count;
        sums[2] += standard * standard / (double)drawn[0].count;
        sums[4] += pow(standard, 4) / (double)drawn[0].count;
    }
    assert_true(fabs(sums[1]) < 0.01 && fabs(sums[2] - 1) < 0.01 && fabs(sums[4] - 3) < 0.1);
    assert_true(fabs(relative_distance(drawn[0], drawn[1]) - sqrt(2)) < 0.01);
    free(drawn[0].values);
    free(drawn[1].values);
    trainrt_graph_destroy(g);
}

/* The inputs are "t0" and "t5". */
static trainrt_trainer *token_model(int64_t tokens, recipe how)
{
    trainrt_graph *g = new_graph();
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(tokens));
    trainrt_value table = parameter(g, SHAPE(9, 6), 1);
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS);
    x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(6, 6), 0.4)), NO_SETTINGS);
    trainrt_graph_loss(g, APPLY(g, "linear_cross_entropy",
                                VALUES(x, table, input(g, TRAINRT_I32, SHAPE(tokens))), NO_SETTINGS));
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    return trainer;
}

static void write_tokens(trainrt_trainer *trainer, const int32_t *ids, const int32_t *targets, int64_t count)
{
    assert_ok(trainrt_trainer_write(trainer, "t0", 0, ids, count * (int64_t)sizeof *ids, &error));
    assert_ok(trainrt_trainer_write(trainer, "t5", 0, targets, count * (int64_t)sizeof *ids, &error));
}

/* The three micro-batches have 1, 0 and 3 counted targets. */
static void parts_of_a_batch_add_up_to_the_whole(void **state)
{
    (void)state;
    const int32_t ids[] = {1, 2, 3, 4, 5, 6, 7, 8, 0};
    const int32_t targets[] = {-1, 4, -1, -1, -1, -1, 2, 0, 7};
    recipe how = {
        .trainer = {.optimizer = "sgd", .optimizer_settings = SETTINGS({"lr", 0.3}, {"clip", 1.5})}};
    trainrt_trainer *whole = token_model(9, how);
    how.trainer.accumulates = 1;
    how.planning.budget_share = 0.6;
    trainrt_trainer *parted = token_model(3, how);
    for (int i = 0; i < 4; i++) {
        write_tokens(whole, ids, targets, 9);
        write_tokens(parted, ids, targets, 3);
        assert_ok(trainrt_trainer_accumulate(parted, 0.25, &error));
        write_tokens(parted, ids + 3, targets + 3, 3);
        assert_fails(trainrt_trainer_accumulate(parted, 0.8, &error), TRAINRT_INVALID, "0.75 that is left");
        assert_ok(trainrt_trainer_accumulate(parted, 0, &error));
        write_tokens(parted, ids + 6, targets + 6, 3);
        assert_true(fabs(step(parted) / step(whole) - 1) < 1e-5);
        assert_tensors_agree(parted, whole, 1e-5);
    }
    assert_fails(trainrt_trainer_accumulate(whole, 0.5, &error), TRAINRT_INVALID, "`accumulates`");
    trainrt_trainer_destroy(whole);
    trainrt_trainer_destroy(parted);
}

static void evaluating_alone_needs_no_optimizer(void **state)
{
    (void)state;
    trainrt_trainer *trainers[] = {token_model(5, (recipe){.trainer = {.evaluates = 1}}),
                                   token_model(5, (recipe){.trainer = {.evaluates_only = 1}})};
    float losses[COUNT_OF(trainers)];
    for (size_t i = 0; i < COUNT_OF(trainers); i++) {
        feed(trainers[i], 0);
        assert_ok(trainrt_trainer_evaluate(trainers[i], &error));
        assert_ok(trainrt_trainer_read(trainers[i], "loss", 0, &losses[i], sizeof(float), &error));
    }
    assert_true(losses[0] == losses[1]);
    assert_int_equal(trainrt_trainer_tensor_count(trainers[0]) - trainrt_trainer_tensor_count(trainers[1]),
                     4);
    assert_fails(trainrt_trainer_step(trainers[1], NULL, &error), TRAINRT_INVALID, "`evaluates_only`");
    trainrt_trainer_destroy(trainers[0]);
    trainrt_trainer_destroy(trainers[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimizers_follow_their_formulas),
        cmocka_unit_test(parts_of_a_batch_add_up_to_the_whole),
        cmocka_unit_test(evaluating_alone_needs_no_optimizer),
        cmocka_unit_test(statistics_move_once_a_step_and_serve_evaluation),
        cmocka_unit_test(dropout_differs_by_step_and_is_off_in_evaluation),
        cmocka_unit_test(frozen_weights_stay_and_are_never_copied_out),
        cmocka_unit_test(initial_values_have_their_distribution_and_follow_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
