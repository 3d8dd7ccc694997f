/* Misuse of the API gets an error that names its cause. */
#include <math.h>

#include "tests/runtime/support.h"

static void expect_graph_error(trainrt_graph *g, const char *words)
{
    assert_fails(trainrt_graph_status(g, &error), TRAINRT_INVALID, words);
    assert_int_equal(input(g, TRAINRT_F32, SHAPE(1)), 0);
    trainrt_trainer *trainer;
    assert_fails(try_trainer(g, (recipe){0}, &trainer, &error), TRAINRT_INVALID, words);
    trainrt_graph_destroy(g);
}

/* `x` is f32 [2, 6], `image` f32 [2, 4, 4, 3] and `ids` i32 [2]. */
#define EXPECT_REFUSED(call, words)                                                                          \
    do {                                                                                                     \
        trainrt_graph *g = new_graph();                                                                      \
        trainrt_value x = input(g, TRAINRT_F32, SHAPE(2, 6));                                                \
        trainrt_value image = input(g, TRAINRT_F32, SHAPE(2, 4, 4, 3));                                      \
        trainrt_value ids = input(g, TRAINRT_I32, SHAPE(2));                                                 \
        assert_true(x != 0 && image != 0 && ids != 0);                                                       \
        call;                                                                                                \
        expect_graph_error(g, words);                                                                        \
    } while (0)

static void a_graph_remembers_its_first_error(void **state)
{
    (void)state;
    trainrt_graph *other = new_graph();
    trainrt_value foreign = input(other, TRAINRT_F32, SHAPE(2, 6));
    EXPECT_REFUSED(APPLY(g, "relu", VALUES(foreign), NO_SETTINGS), "another graph");
    trainrt_graph_destroy(other);

    EXPECT_REFUSED(APPLY(g, "wobble", VALUES(x), NO_SETTINGS), "wobble: there is no such op");
    EXPECT_REFUSED(APPLY(g, NULL, VALUES(x), NO_SETTINGS), "NULL");
    EXPECT_REFUSED(APPLY(g, "add", VALUES(x), NO_SETTINGS), "not 1");
    EXPECT_REFUSED(APPLY(g, "add", VALUES(x, 0), NO_SETTINGS), "missing");
    EXPECT_REFUSED(trainrt_graph_apply(g, "add", "sum", VALUES(x, image), NO_SETTINGS),
                   "add \"sum\": b must be f32 [2, 6], not f32 [2, 4, 4, 3]");
    EXPECT_REFUSED(APPLY(g, "gelu", VALUES(ids), NO_SETTINGS), "must be f32");
    EXPECT_REFUSED(APPLY(g, "relu", VALUES(x), SETTINGS({"slope", 1})), "no setting \"slope\"");
    EXPECT_REFUSED(APPLY(g, "dropout", VALUES(x), SETTINGS({"probability", 1})), "below 1");
    EXPECT_REFUSED(APPLY(g, "max_pool", VALUES(image), NO_SETTINGS), "window must be given");
    EXPECT_REFUSED(APPLY(g, "max_pool", VALUES(image), SETTINGS({"window", 2.5})), "whole number");
    EXPECT_REFUSED(APPLY(g, "max_pool", VALUES(image), SETTINGS({"window", 5})), "too small");
    EXPECT_REFUSED(APPLY(g, "conv2d", VALUES(image, x), NO_SETTINGS), "4 axes");
    EXPECT_REFUSED(APPLY(g, "linear", VALUES(image, x), NO_SETTINGS), "the weight must be f32 [2, 3]");
    EXPECT_REFUSED(APPLY(g, "embedding", VALUES(x, x), NO_SETTINGS), "must be i32");
    EXPECT_REFUSED(APPLY(g, "cross_entropy", VALUES(image, ids), NO_SETTINGS),
                   "targets must be i32 [2, 4, 4]");
    EXPECT_REFUSED(input(g, TRAINRT_F32, SHAPE(3, 0)), "without elements");
    EXPECT_REFUSED(input(g, TRAINRT_F32, SHAPE(INT64_MAX, 4)), "larger than the limit");
    EXPECT_REFUSED(input(g, TRAINRT_F32, &(trainrt_shape){.rank = 9}), "not 9");
    EXPECT_REFUSED(input(g, TRAINRT_U8, SHAPE(1)), "f32 or i32");
    EXPECT_REFUSED(parameter(g, SHAPE(1), NAN), "not finite");
    EXPECT_REFUSED(trainrt_graph_parameter(g, "w", SHAPE(1), &(trainrt_state_options){0}), "set `size`");
    EXPECT_REFUSED(trainrt_graph_input(g, "", TRAINRT_F32, SHAPE(1)), "needs a name");
    EXPECT_REFUSED(trainrt_graph_reshape(g, x, SHAPE(5)), "number of elements");
    EXPECT_REFUSED(trainrt_graph_result(g, x, 0), "no result");
    EXPECT_REFUSED(trainrt_graph_loss(g, x), "must be f32 [1]");
}

static void expect_no_trainer(trainrt_graph *g, recipe how, const char *words)
{
    trainrt_trainer *trainer = NULL;
    assert_fails(try_trainer(g, how, &trainer, &error), TRAINRT_INVALID, words);
    assert_null(trainer);
    assert_int_equal(try_trainer(g, how, &trainer, NULL), TRAINRT_INVALID);
}

static void a_trainer_refuses_bad_options_and_graphs(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(0);
    expect_no_trainer(NULL, (recipe){0}, "NULL");
    expect_no_trainer(g, (recipe){.device = {.name = "tpu"}}, "no device \"tpu\"");
    expect_no_trainer(g, (recipe){.device = {.name = "cuda:x"}}, "no device");
    expect_no_trainer(g, (recipe){.device = {.threads = -1}}, "threads");
    expect_no_trainer(g, (recipe){.trainer = {.optimizer = "lion"}}, "adamw, sgd");
    expect_no_trainer(g, (recipe){.trainer = {.optimizer_settings = SETTINGS({"lr", -1})}},
                      "adamw: lr must be");
    expect_no_trainer(g, (recipe){.trainer = {.schedule = "cosine"}}, "total number of steps");
    expect_no_trainer(g, (recipe){.trainer = {.dtype = TRAINRT_U8}}, "f32 or bf16");
    expect_no_trainer(g, (recipe){.planning = {.policy = "magic"}}, "no policy \"magic\"");
    expect_no_trainer(g, (recipe){.planning = {.effort = "some"}}, "low, normal or high");
    expect_no_trainer(g, (recipe){.planning = {.budget_bytes = 1, .budget_share = 1}}, "not both");
    trainrt_graph_output(g, "shared", trainrt_graph_reshape(g, input(g, TRAINRT_I32, SHAPE(1)), SHAPE(1)));
    expect_no_trainer(g, (recipe){0}, "two tensors are named \"shared\"");
    trainrt_graph_destroy(g);

    g = new_graph();
    trainrt_value loss = classify(g, input(g, TRAINRT_F32, SHAPE(2, 3)));
    expect_no_trainer(g, (recipe){0}, "no loss");
    trainrt_graph_loss(g, loss);
    expect_no_trainer(g, (recipe){0}, "no parameter");
    trainrt_graph_destroy(g);

    g = new_graph();
    trainrt_value positions = APPLY(g, "positions", VALUES(input(g, TRAINRT_I32, SHAPE(2, 9))), NO_SETTINGS);
    trainrt_graph_loss(
        g, classify(g, APPLY(g, "embedding", VALUES(positions, parameter(g, SHAPE(8, 3), 1)), NO_SETTINGS)));
    expect_no_trainer(g, (recipe){0}, "too few for a sequence of 9");
    trainrt_graph_destroy(g);

    g = new_graph();
    trainrt_graph_loss(g, classify(g, parameter(g, SHAPE(1 << 30, 2), 1)));
    expect_no_trainer(g, (recipe){.trainer = {.slice_limit_bytes = 1}}, "raise the slice limit");
    trainrt_graph_destroy(g);
}

/* After each refusal the trainer still works. */
static void a_trainer_refuses_bad_calls(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_value ids = trainrt_graph_input(g, "ids", TRAINRT_I32, SHAPE(2));
    trainrt_graph_loss(
        g, classify(g, APPLY(g, "embedding", VALUES(ids, parameter(g, SHAPE(8, 3), 1)), NO_SETTINGS)));
    trainrt_trainer *trainer = new_trainer(g, (recipe){0});
    trainrt_graph_destroy(g);
    int32_t data[2] = {0, 8};
    assert_fails(trainrt_trainer_step(trainer, NULL, &error), TRAINRT_INVALID,
                 "\"ids\" has not been written");
    assert_fails(trainrt_trainer_read(trainer, "loss", 0, data, 4, &error), TRAINRT_INVALID,
                 "only after a step");
    assert_fails(trainrt_trainer_write(trainer, "loss", 0, data, 4, &error), TRAINRT_INVALID, "is an output");
    assert_fails(trainrt_trainer_write(trainer, "ids", 0, data, 8, &error), TRAINRT_INVALID,
                 "element 1 of \"ids\" is 8, outside 0 to 7");
    assert_fails(trainrt_trainer_write(trainer, "ids", 4, &(int32_t){-1}, 4, &error), TRAINRT_INVALID,
                 "is -1");
    assert_fails(trainrt_trainer_write(trainer, "ids", 4, data, 8, &error), TRAINRT_INVALID,
                 "not whole elements");
    assert_fails(trainrt_trainer_write(trainer, "ids", 1, data, 4, &error), TRAINRT_INVALID,
                 "not whole elements");
    assert_fails(trainrt_trainer_write(trainer, "ids", 0, NULL, 4, &error), TRAINRT_INVALID, "NULL");
    assert_fails(trainrt_trainer_evaluate(trainer, &error), TRAINRT_INVALID, "`evaluates`");
    assert_fails(trainrt_trainer_step(NULL, NULL, &error), TRAINRT_INVALID, "NULL");
    feed(trainer, 0);
    assert_fails(trainrt_trainer_step(trainer, &(trainrt_step_report){0}, &error), TRAINRT_INVALID,
                 "set `size`");
    assert_int_equal(trainer->steps, 0);
    assert_true(isfinite(step(trainer)));
    trainrt_trainer_destroy(trainer);
}

static void structs_of_other_releases_work(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(0);
    trainrt_device_options older = {
        .size = offsetof(trainrt_device_options, threads), .name = "ref", .threads = -1};
    struct {
        trainrt_trainer_options known;
        int64_t unknown;
    } newer = {.known = {.size = sizeof newer, .device = &older}, .unknown = 1};
    trainrt_trainer *trainer;
    assert_fails(trainrt_trainer_create(g, &newer.known, &trainer, &error), TRAINRT_INVALID, "this release");
    newer.unknown = 0;
    assert_ok(trainrt_trainer_create(g, &newer.known, &trainer, &error));

    trainrt_trainer_report report = {.size = offsetof(trainrt_trainer_report, steps), .steps = 77};
    assert_ok(trainrt_trainer_describe(trainer, &report, &error));
    assert_string_equal(report.device, "ref");
    assert_int_equal(report.steps, 77);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_remembers_its_first_error),
        cmocka_unit_test(a_trainer_refuses_bad_options_and_graphs),
        cmocka_unit_test(a_trainer_refuses_bad_calls),
        cmocka_unit_test(structs_of_other_releases_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
