/* Bad definitions of custom ops, and callbacks that fail or misbehave, get an error that names the cause. */
#include <math.h>
#include <string.h>

#include "tests/library/sample_ops.h"

typedef enum {
    NO_FAULT,
    SHAPE_FAILS,
    SHAPE_IS_UNSET,
    SHAPE_IS_OF_IDS,
    SHAPE_LOSES_ROWS,
    GRADIENT_FAILS,
    GRADIENT_HAS_ANOTHER_SHAPE,
    GRADIENT_IS_FOREIGN,
    GRADIENT_APPLIES_NO_OP,
    GRADIENT_DECLARES_STATE,
    GRADIENT_CHANGES_THE_MODEL,
    WORKSPACE_FAILS,
    WORKSPACE_IS_NEGATIVE,
    KERNEL_FAILS,
    KERNEL_FAILS_ODDLY,
    KERNEL_STEPS,
} fault;

typedef struct {
    fault chosen;
    trainrt_graph *model;
    trainrt_value x;
    trainrt_trainer *trainer;
} scene;

static trainrt_status fail_if(const trainrt_op_call *call, fault wanted, trainrt_error *error)
{
    return ((scene *)call->context)->chosen == wanted ? FAIL(error, TRAINRT_CALLBACK_ERROR, "as planned")
                                                      : TRAINRT_OK;
}

static trainrt_status shape(const trainrt_op_call *call, trainrt_operand *results, trainrt_error *error)
{
    fault chosen = ((scene *)call->context)->chosen;
    if (chosen != SHAPE_IS_UNSET) {
        results[0].shape = chosen == SHAPE_LOSES_ROWS ? *SHAPE(6) : call->inputs[0].shape;
        results[0].dtype = chosen == SHAPE_IS_OF_IDS ? TRAINRT_I32 : TRAINRT_F32;
    }
    return fail_if(call, SHAPE_FAILS, error);
}

static trainrt_status gradient(const trainrt_op_call *call, trainrt_graph *g,
                               const trainrt_gradient_values *values, trainrt_error *error)
{
    const scene *s = call->context;
    trainrt_value dy = values->result_gradients[0];
    values->input_gradients[0] =
        s->chosen == GRADIENT_HAS_ANOTHER_SHAPE   ? trainrt_graph_reshape(g, dy, SHAPE(6))
        : s->chosen == GRADIENT_IS_FOREIGN        ? s->x
        : s->chosen == GRADIENT_APPLIES_NO_OP     ? APPLY(g, "wobble", VALUES(dy), NO_SETTINGS)
        : s->chosen == GRADIENT_DECLARES_STATE    ? parameter(g, SHAPE(2, 3), 1)
        : s->chosen == GRADIENT_CHANGES_THE_MODEL ? APPLY(s->model, "relu", VALUES(s->x), NO_SETTINGS)
                                                  : dy;
    return fail_if(call, GRADIENT_FAILS, error);
}

static trainrt_status workspace(const trainrt_op_call *call, int64_t *bytes, trainrt_error *error)
{
    *bytes = ((scene *)call->context)->chosen == WORKSPACE_IS_NEGATIVE ? -1 : 0;
    return fail_if(call, WORKSPACE_FAILS, error);
}

static trainrt_status kernel(const trainrt_op_call *call, trainrt_error *error)
{
    const scene *s = call->context;
    memcpy(call->results[0].data, call->inputs[0].data,
           (size_t)operand_elements(&call->inputs[0]) * sizeof(float));
    return s->chosen == KERNEL_STEPS         ? trainrt_trainer_step(s->trainer, NULL, error)
           : s->chosen == KERNEL_FAILS_ODDLY ? (trainrt_status)-1
                                             : fail_if(call, KERNEL_FAILS, error);
}

static trainrt_op_definition identity(scene *s)
{
    return (trainrt_op_definition){.size = sizeof(trainrt_op_definition),
                                   .name = "same",
                                   .context = s,
                                   .shape = shape,
                                   .gradient = gradient,
                                   .workspace = workspace,
                                   .host_kernel = kernel,
                                   .row_inputs = 1};
}

/* Builds, compiles and steps, as far as it gets. */
static trainrt_status attempt(scene *s, const trainrt_op_definition *definition, const char *device_name,
                              trainrt_error *error)
{
    trainrt_graph *g = s->model = new_graph();
    trainrt_graph_define(g, definition);
    s->x = parameter(g, SHAPE(2, 3), 1);
    trainrt_graph_loss(g, classify(g, trainrt_graph_apply(g, "same", "layer", VALUES(s->x), NO_SETTINGS)));
    s->trainer = NULL;
    trainrt_status status = try_trainer(g, (recipe){.device = {.name = device_name}}, &s->trainer, error);
    trainrt_graph_destroy(g);
    if (status == TRAINRT_OK) {
        feed(s->trainer, 0);
        status = trainrt_trainer_step(s->trainer, NULL, error);
    }
    if (status != TRAINRT_OK && s->trainer != NULL) {
        trainrt_error again;
        assert_int_equal(trainrt_trainer_step(s->trainer, NULL, &again), status);
        assert_contains(again.message, "failed earlier");
    }
    trainrt_trainer_destroy(s->trainer);
    return status;
}

static void callbacks_that_go_wrong_are_reported(void **state)
{
    (void)state;
    static const struct {
        fault chosen;
        trainrt_status status;
        const char *words;
    } CASES[] = {
        {NO_FAULT, TRAINRT_OK, ""},
        {SHAPE_FAILS, TRAINRT_CALLBACK_ERROR, "same \"layer\": the shape rule failed: as planned"},
        {SHAPE_IS_UNSET, TRAINRT_INVALID, "result 0 of the shape rule: a shape has 1 to 6 axes"},
        {SHAPE_IS_OF_IDS, TRAINRT_INVALID, "must be f32 or u8"},
        {SHAPE_LOSES_ROWS, TRAINRT_INVALID, "has 2 rows and result 0 has 6"},
        {GRADIENT_FAILS, TRAINRT_CALLBACK_ERROR, "the gradient rule failed: as planned"},
        {GRADIENT_HAS_ANOTHER_SHAPE, TRAINRT_INVALID,
         "the gradient of input 0: it must be f32 [2, 3], not f32 [6]"},
        {GRADIENT_IS_FOREIGN, TRAINRT_INVALID, "another graph"},
        {GRADIENT_APPLIES_NO_OP, TRAINRT_INVALID, "the gradient rule failed: wobble: there is no such op"},
        {GRADIENT_DECLARES_STATE, TRAINRT_INVALID, "cannot declare inputs or state"},
        {GRADIENT_CHANGES_THE_MODEL, TRAINRT_INVALID, "changed the graph that called it"},
        {WORKSPACE_FAILS, TRAINRT_CALLBACK_ERROR, "layer.same: the workspace rule failed: as planned"},
        {WORKSPACE_IS_NEGATIVE, TRAINRT_INVALID, "asks for -1 bytes"},
        {KERNEL_FAILS, TRAINRT_CALLBACK_ERROR, "kernel failed: as planned"},
        {KERNEL_FAILS_ODDLY, TRAINRT_CALLBACK_ERROR, "kernel failed without a message"},
        {KERNEL_STEPS, TRAINRT_INVALID, "a callback cannot use the trainer that called it"},
    };
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        for (size_t i = 0; i < COUNT_OF(CASES); i++) {
            scene s = {.chosen = CASES[i].chosen};
            trainrt_op_definition definition = identity(&s);
            assert_fails(attempt(&s, &definition, *name, &error), CASES[i].status, CASES[i].words);
            assert_int_equal(attempt(&s, &definition, *name, NULL), CASES[i].status);
        }
    }
}

#define EXPECT_REFUSED(change, words)                                                                        \
    do {                                                                                                     \
        scene s = {0};                                                                                       \
        trainrt_op_definition d = identity(&s);                                                              \
        change;                                                                                              \
        assert_fails(attempt(&s, &d, "ref", &error), TRAINRT_INVALID, words);                                \
    } while (0)

static void bad_definitions_are_refused(void **state)
{
    (void)state;
    const trainrt_setting required = {"slope", NAN};
    EXPECT_REFUSED(d.size = 0, "set `size`");
    EXPECT_REFUSED(d.name = NULL, "needs a name");
    EXPECT_REFUSED(d.name = "relu", "the definition of \"relu\": there already is an op");
    EXPECT_REFUSED(d.input_count = 32, "cannot have 32 inputs");
    EXPECT_REFUSED(d.input_count = 2, "takes 2 to 2 inputs, not 1");
    EXPECT_REFUSED(d.result_count = -1, "cannot have -1 results");
    EXPECT_REFUSED(d.setting_count = 1, "setting 0 has no name");
    EXPECT_REFUSED((d.settings = &required, d.setting_count = 1), "slope must be given");
    EXPECT_REFUSED(d.host_kernel = NULL, "needs a kernel");
    EXPECT_REFUSED((d.host_kernel = NULL, d.cuda_kernel = kernel),
                   "no `host_kernel`, which the device ref needs");
    EXPECT_REFUSED(d.replaceable_inputs = 2, "names an input that it lacks");
    EXPECT_REFUSED(d.gradient = NULL, "the op same, which has no gradient rule");
    assert_fails(attempt(&(scene){0}, NULL, "ref", &error), TRAINRT_INVALID, "is NULL");
    trainrt_graph_define(NULL, NULL);
}

static void bytes_are_only_for_custom_ops(void **state)
{
    (void)state;
    static const char *const OPS[] = {"relu",  "add",       "concat",    "linear",
                                      "slice", "broadcast", "positions", NULL};
    for (size_t i = 0; i < COUNT_OF(OPS); i++) {
        trainrt_graph *g = new_graph();
        define_sample_ops(g, NULL);
        trainrt_value x = input(g, TRAINRT_F32, SHAPE(2, 3));
        trainrt_value mask = trainrt_graph_result(g, APPLY(g, "gate", VALUES(x), NO_SETTINGS), 1);
        if (OPS[i] == NULL) {
            trainrt_graph_output(g, "mask", mask);
        } else {
            bool is_pair = i >= 1 && i <= 3;
            bool is_counted = i == 4 || i == 5;
            trainrt_graph_apply(g, OPS[i], NULL, (trainrt_value[]){mask, mask}, 1 + is_pair,
                                &(trainrt_setting){"count", 1}, is_counted);
        }
        assert_fails(trainrt_graph_status(g, &error), TRAINRT_INVALID, "u8");
        trainrt_graph_destroy(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callbacks_that_go_wrong_are_reported),
        cmocka_unit_test(bad_definitions_are_refused),
        cmocka_unit_test(bytes_are_only_for_custom_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
