/* Trainers with bf16 state and 8-bit moments: what they store, and that nothing but the seed decides the
 * bits. */

#include "base/text.h"
#include "tests/runtime/support.h"

/* Rows are not whole blocks of moments, and neither is the first weight. */
enum { BATCH = 4, FEATURES = 50, HIDDEN = 99, CLASSES = 7, MICRO_BATCHES = 4 };

static const struct {
    const char *optimizer;
    trainrt_dtype state_dtype, dtype;
} narrow_states[] = {
    {.optimizer = "adamw", .state_dtype = TRAINRT_BF16},
    {.optimizer = "sgd", .state_dtype = TRAINRT_BF16, .dtype = TRAINRT_BF16},
    {.optimizer = "adamw-8bit"},
    {.optimizer = "adamw-8bit", .state_dtype = TRAINRT_BF16, .dtype = TRAINRT_BF16},
};

static recipe recipe_of(size_t index, const char *device_name)
{
    return (recipe){.trainer = {.optimizer = narrow_states[index].optimizer,
                                .state_dtype = narrow_states[index].state_dtype,
                                .dtype = narrow_states[index].dtype},
                    .device = {.name = device_name, .threads = 2}};
}

/* The weights are "t1", with 8-bit moments, and "t3", which is too small for them. */
static trainrt_graph *new_perceptron(void)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(BATCH, FEATURES));
    trainrt_value weight = parameter(g, SHAPE(HIDDEN, FEATURES), 0.1);
    x = APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS);
    weight = parameter(g, SHAPE(CLASSES, HIDDEN), 0.1);
    trainrt_graph_loss(g, classify(g, APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS)));
    return g;
}

static int64_t bytes_of(const trainrt_trainer *trainer, const char *name)
{
    for (int32_t i = 0; i < trainrt_trainer_tensor_count(trainer); i++) {
        if (text_equal(tensor_at(trainer, i).name, name)) {
            return tensor_at(trainer, i).bytes;
        }
    }
    return 0;
}

static void state_takes_the_bytes_that_were_asked_for(void **state)
{
    (void)state;
    trainrt_graph *g = new_perceptron();
    trainrt_trainer *trainer = new_trainer(
        g, (recipe){.trainer = {.optimizer = "adamw-8bit", .state_dtype = TRAINRT_BF16, .accumulates = 1}});
    assert_int_equal(bytes_of(trainer, "t1"), 2 * HIDDEN * FEATURES);
    assert_int_equal(bytes_of(trainer, "t1.grad_sum"), 2 * HIDDEN * FEATURES);
    assert_int_equal(bytes_of(trainer, "t1.moments"), (HIDDEN * FEATURES / 64 + 1) * 132);
    assert_int_equal(bytes_of(trainer, "t1.exp_avg"), 0);
    assert_int_equal(bytes_of(trainer, "t3.exp_avg_sq"), 2 * CLASSES * HIDDEN);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

typedef struct {
    char text[TRAINRT_HASH_TEXT_BYTES];
} state_digest;

static void update(trainrt_trainer *trainer, int64_t micro_batches, uint64_t number)
{
    for (int64_t i = 1; i < micro_batches; i++) {
        feed(trainer, number * MICRO_BATCHES + (uint64_t)i);
        assert_ok(trainrt_trainer_accumulate(trainer, 1.0 / (double)micro_batches, &error));
    }
    feed(trainer, number * MICRO_BATCHES);
    step(trainer);
}

/* If `resumed` is not NULL, a trainer of that recipe takes over from a checkpoint halfway. */
static state_digest train(const trainrt_graph *g, recipe how, const recipe *resumed)
{
    trainrt_trainer *trainer = new_trainer(g, how);
    for (uint64_t number = 0; number < 4; number++) {
        if (number == 2 && resumed != NULL) {
            test_path path = scratch_path("narrow.ckpt");
            assert_ok(trainrt_trainer_save(trainer, path.text, NULL, &error));
            trainrt_trainer_destroy(trainer);
            trainer = new_trainer(g, *resumed);
            assert_ok(trainrt_trainer_load(trainer, path.text, &error));
        }
        update(trainer, how.trainer.micro_batches, number);
    }
    state_digest digest;
    assert_ok(trainrt_trainer_state_hash(trainer, digest.text, &error));
    trainrt_trainer_destroy(trainer);
    return digest;
}

static void no_budget_or_resume_changes_a_bit(void **state)
{
    (void)state;
    trainrt_graph *g = new_perceptron();
    const trainrt_setting clip = {"clip", 0.5};
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (size_t i = 0; i < 2 * COUNT_OF(narrow_states); i++) {
            recipe roomy = recipe_of(i / 2, *device_name);
            roomy.trainer.optimizer_settings = &clip;
            roomy.trainer.optimizer_setting_count = 1;
            roomy.trainer.micro_batches = i % 2 == 0 ? 1 : MICRO_BATCHES;
            roomy.trainer.slice_limit_bytes = 4096;
            recipe tight = roomy;
            tight.planning.budget_bytes = smallest_budget(g, roomy);
            recipe halved = roomy;
            halved.planning.budget_bytes = tight.planning.budget_bytes * 3 / 2;
            state_digest expected = train(g, roomy, NULL);
            assert_string_equal(train(g, tight, NULL).text, expected.text);
            assert_string_equal(train(g, halved, &roomy).text, expected.text);
        }
    }
    trainrt_graph_destroy(g);
}

/* The logits are the parameter, so no sum crosses a slice. There are enough of them for several threads. */
static void no_slice_or_thread_count_changes_a_bit(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g, classify(g, parameter(g, SHAPE(701, 50), 1)));
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (size_t i = 0; i < COUNT_OF(narrow_states); i++) {
            recipe whole = recipe_of(i, *device_name);
            whole.trainer.micro_batches = 2;
            recipe sliced = whole;
            sliced.device.threads = 1;
            sliced.trainer.slice_limit_bytes = 10000;
            assert_string_equal(train(g, sliced, &whole).text, train(g, whole, NULL).text);
        }
    }
    trainrt_graph_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(state_takes_the_bytes_that_were_asked_for),
        cmocka_unit_test(no_budget_or_resume_changes_a_bit),
        cmocka_unit_test(no_slice_or_thread_count_changes_a_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
