/* A custom op on the emulated GPU. Its kernel enqueues on the stream that it is handed, so it gives the
 * built-in op's bits under every budget and order of the streams. */
#include "tests/cuda/foreign.h"
#include "tests/cuda/support.h"
#include "tests/runtime/support.h"

enum { BATCH = 16, WIDTH = 32 };

static trainrt_status workspace(const trainrt_op_call *call, int64_t *bytes, trainrt_error *error)
{
    (void)error;
    *bytes = call->inputs[0].shape.dims[0] * WIDTH * (int64_t)sizeof(float);
    return TRAINRT_OK;
}

static trainrt_status gradient(const trainrt_op_call *call, trainrt_graph *g,
                               const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call, (void)error;
    trainrt_value dy = values->result_gradients[0];
    values->input_gradients[0] = APPLY(g, "product", VALUES(dy, values->inputs[1]), NO_SETTINGS);
    values->input_gradients[1] = APPLY(g, "multiply", VALUES(dy, values->inputs[0]), NO_SETTINGS);
    return TRAINRT_OK;
}

static trainrt_graph *network(const char *op, bool runs_on_gpus)
{
    trainrt_graph *g = new_graph();
    trainrt_graph_define(g, &(trainrt_op_definition){.size = sizeof(trainrt_op_definition),
                                                     .name = "product",
                                                     .input_count = 2,
                                                     .gradient = gradient,
                                                     .workspace = workspace,
                                                     .host_kernel = runs_on_gpus ? NULL : launch_product,
                                                     .cuda_kernel = runs_on_gpus ? launch_product : NULL,
                                                     .row_inputs = 3});
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(BATCH, WIDTH));
    for (int block = 0; block < 3; block++) {
        x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(WIDTH, WIDTH), 0.3)), NO_SETTINGS);
        x = APPLY(g, op, VALUES(x, APPLY(g, "sigmoid", VALUES(x), NO_SETTINGS)), NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static outcome train(const char *op, double share, uint64_t order_seed)
{
    use_emulator_with_seed(order_seed);
    trainrt_graph *g = network(op, true);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.device = {.name = "cuda"},
                                                       .planning = {.budget_share = share},
                                                       .trainer = {.optimizer = "sgd", .evaluates = 1}});
    trainrt_graph_destroy(g);
    assert_int_equal(plan_is_constrained(trainer->training.plan), share > 0);
    outcome result = train_briefly(trainer);
    trainrt_trainer_destroy(trainer);
    assert_emulator_clean();
    return result;
}

static void a_kernel_runs_on_the_stream(void **state)
{
    (void)state;
    outcome expected = train("multiply", 0, 0);
    const double shares[] = {0, 0.7, 0.5};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        outcome got = train("product", shares[i], i + 1);
        require(outcomes_equal(&got, &expected), "the bits differ with a share of %g", shares[i]);
    }
}

static void an_op_for_the_host_keeps_a_model_off_the_gpu(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    trainrt_graph *g = network("product", false);
    trainrt_trainer *trainer;
    assert_fails(try_trainer(g, (recipe){.device = {.name = "cuda"}}, &trainer, &error), TRAINRT_INVALID,
                 "no `cuda_kernel`, which the device cuda:0 needs");
#ifdef TRAINRT_WITH_CPU
    trainer = new_trainer(g, (recipe){.device = {.name = "auto"}});
    assert_string_equal(trainer->device->facts.name, "cpu");
    trainrt_trainer_destroy(trainer);
#endif
    trainrt_graph_destroy(g);
    assert_emulator_clean();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_runs_on_the_stream),
        cmocka_unit_test(an_op_for_the_host_keeps_a_model_off_the_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
