/* Every layer's gradient against finite differences, whole and in slices, on every device. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/program.h"
#include "runtime/check/conformance/layer_rows.h"
#include "tests/runtime/support.h"

/* Each layer alone is a row of layer_rows.c. The cases here add what a row cannot say: layers in combination,
 * and tensors that are used twice. Each returns a loss, and all that has a gradient is a parameter. */

static trainrt_value rows(trainrt_graph *g)
{
    return parameter(g, SHAPE(3, 2, 7), 1);
}

static trainrt_value images(trainrt_graph *g)
{
    return parameter(g, SHAPE(3, 5, 4, 3), 1);
}

static trainrt_value add_case(trainrt_graph *g)
{
    trainrt_value a = rows(g);
    trainrt_value twice = APPLY(g, "add", VALUES(a, a), NO_SETTINGS);
    return classify(g, APPLY(g, "add", VALUES(twice, rows(g)), NO_SETTINGS));
}

static trainrt_value concat_case(trainrt_graph *g)
{
    trainrt_value a = rows(g);
    return classify(g, APPLY(g, "concat", VALUES(a, parameter(g, SHAPE(3, 2, 3), 1), a), NO_SETTINGS));
}

static trainrt_value linear_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value weight = parameter(g, SHAPE(7, 7), 0.4);
    trainrt_value bias = parameter(g, SHAPE(7), 1);
    trainrt_value hidden = APPLY(g, "linear", VALUES(x, weight, bias, x), NO_SETTINGS);
    return classify(g, APPLY(g, "linear", VALUES(hidden, weight, bias), NO_SETTINGS));
}

static trainrt_value computed_weight_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value stored = trainrt_graph_reshape(g, parameter(g, SHAPE(7, 5), 1), SHAPE(5, 7));
    trainrt_value weight = APPLY(g, "gelu", VALUES(stored), NO_SETTINGS);
    return classify(g, APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS));
}

static trainrt_value shared_conv2d_case(trainrt_graph *g)
{
    trainrt_value x = images(g);
    trainrt_value weight = parameter(g, SHAPE(3, 3, 3, 3), 0.2);
    trainrt_value y = APPLY(g, "conv2d", VALUES(x, weight), SETTINGS({"padding", 1}));
    y = APPLY(g, "conv2d", VALUES(y, weight), SETTINGS({"padding", 1}));
    return classify(g, APPLY(g, "add", VALUES(y, x), NO_SETTINGS));
}

static trainrt_value layer_norm_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value scale = parameter(g, SHAPE(7), 1);
    trainrt_value y = APPLY(g, "layer_norm", VALUES(x, scale, parameter(g, SHAPE(7), 1)), NO_SETTINGS);
    return classify(g, APPLY(g, "add", VALUES(x, y), NO_SETTINGS));
}

static trainrt_value batch_norm_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    return classify(g, batch_norm(g, x, x, false));
}

static trainrt_value batch_norm_relu_case(trainrt_graph *g)
{
    return classify(g, batch_norm(g, images(g), 0, true));
}

static trainrt_value batch_norm_residual_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    return classify(g, batch_norm(g, x, rows(g), true));
}

static trainrt_value embedding_case(trainrt_graph *g)
{
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(3, 4));
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, parameter(g, SHAPE(9, 5), 1)), NO_SETTINGS);
    trainrt_value positions = APPLY(g, "positions", VALUES(ids), NO_SETTINGS);
    return classify(g,
                    APPLY(g, "embedding", VALUES(positions, parameter(g, SHAPE(6, 5), 1), x), NO_SETTINGS));
}

static trainrt_value attention_case(trainrt_graph *g)
{
    return classify(g,
                    APPLY(g, "attention", VALUES(parameter(g, SHAPE(2, 3, 15), 1)), SETTINGS({"heads", 1})));
}

static trainrt_value causal_attention_case(trainrt_graph *g)
{
    trainrt_value qkv = parameter(g, SHAPE(2, 5, 18), 1);
    return classify(
        g, APPLY(g, "attention", VALUES(qkv), SETTINGS({"heads", 2}, {"causal", 1}, {"probability", 0.3})));
}

static trainrt_value tied_head_case(trainrt_graph *g)
{
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(3, 5));
    trainrt_value table = parameter(g, SHAPE(11, 4), 0.7);
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS);
    return APPLY(g, "linear_cross_entropy", VALUES(x, table, input(g, TRAINRT_I32, SHAPE(3, 5))),
                 NO_SETTINGS);
}

/* In small slices, the first has only rows that are replaced. */
#define REDIRECTS "redirects"
static const float REDIRECTED_ROWS[11] = {3, 1, 2, 6, 0, 0, 5, 0, 0, 0, 4};

static trainrt_value replaced_rows_case(trainrt_graph *g)
{
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(3, 5));
    trainrt_value table = parameter(g, SHAPE(11, 4), 0.7);
    trainrt_value own_rows = parameter(g, SHAPE(6, 4), 0.7);
    trainrt_value redirects = trainrt_graph_buffer(g, REDIRECTS, SHAPE(11), NULL);
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, table, 0, own_rows, redirects), NO_SETTINGS);
    trainrt_value targets = input(g, TRAINRT_I32, SHAPE(3, 5));
    return APPLY(g, "linear_cross_entropy", VALUES(x, table, targets, 0, own_rows, redirects), NO_SETTINGS);
}

/* Here the head is not the loss itself, and its gradient is not 1. */
static trainrt_value summed_losses_case(trainrt_graph *g)
{
    trainrt_value head = APPLY(g, "gelu", VALUES(tied_head_case(g)), NO_SETTINGS);
    return APPLY(g, "add", VALUES(head, classify(g, rows(g))), NO_SETTINGS);
}

static trainrt_value gated_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value gate = APPLY(g, "silu", VALUES(rows(g)), NO_SETTINGS);
    x = APPLY(g, "multiply", VALUES(gate, APPLY(g, "multiply", VALUES(x, x), NO_SETTINGS)), NO_SETTINGS);
    return APPLY(g, "scale", VALUES(classify(g, x)), SETTINGS({"factor", -0.4}));
}

/* A function's result is read again after the product that it gates, and a tensor gates itself. */
static trainrt_value shared_gate_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value gate = APPLY(g, "tanh", VALUES(x), NO_SETTINGS);
    trainrt_value y = APPLY(g, "multiply", VALUES(x, gate), NO_SETTINGS);
    return classify(g, APPLY(g, "add", VALUES(y, gate), NO_SETTINGS));
}

static trainrt_value smooth_case(trainrt_graph *g)
{
    trainrt_value x = APPLY(g, "gelu", VALUES(rows(g)), SETTINGS({"exact", 1}));
    x = APPLY(g, "tanh", VALUES(x), NO_SETTINGS);
    return classify(g, APPLY(g, "sigmoid", VALUES(x), NO_SETTINGS));
}

static trainrt_value slice_case(trainrt_graph *g)
{
    trainrt_value x = rows(g);
    trainrt_value first = APPLY(g, "slice", VALUES(x), SETTINGS({"count", 4}));
    trainrt_value middle = APPLY(g, "slice", VALUES(x), SETTINGS({"start", 2}, {"count", 4}));
    return classify(g, APPLY(g, "multiply", VALUES(first, middle), NO_SETTINGS));
}

static trainrt_value broadcast_case(trainrt_graph *g)
{
    trainrt_value x = APPLY(g, "broadcast", VALUES(parameter(g, SHAPE(4, 7), 1)), SETTINGS({"count", 3}));
    return classify(g, APPLY(g, "broadcast", VALUES(parameter(g, SHAPE(7), 1), x), NO_SETTINGS));
}

static trainrt_value oblong_conv2d_case(trainrt_graph *g)
{
    trainrt_value x = images(g);
    trainrt_value y =
        APPLY(g, "conv2d", VALUES(x, parameter(g, SHAPE(3, 1, 3, 3), 0.3)), SETTINGS({"padding_width", 1}));
    return classify(g, APPLY(g, "add", VALUES(x, y), NO_SETTINGS));
}

static trainrt_value grouped_attention_case(trainrt_graph *g)
{
    trainrt_value qkv =
        APPLY(g, "rotary", VALUES(parameter(g, SHAPE(2, 5, 16), 1)), SETTINGS({"heads", 4}, {"theta", 9}));
    return classify(g, APPLY(g, "attention", VALUES(qkv),
                             SETTINGS({"heads", 2}, {"key_heads", 1}, {"causal", 1}, {"sliding_window", 3})));
}

static trainrt_value recurrent_case(trainrt_graph *g, const char *op, int64_t gates)
{
    trainrt_value x = parameter(g, SHAPE(2, 4, 5), 1);
    trainrt_value input_weight = parameter(g, SHAPE(3 * gates, 5), 0.5);
    trainrt_value hidden_weight = parameter(g, SHAPE(3 * gates, 3), 1);
    trainrt_value bias = parameter(g, SHAPE(3 * gates), 0.5);
    return classify(g, APPLY(g, op, VALUES(x, input_weight, hidden_weight, bias, bias), NO_SETTINGS));
}

static trainrt_value rnn_case(trainrt_graph *g)
{
    return recurrent_case(g, "rnn", 1);
}

static trainrt_value lstm_case(trainrt_graph *g)
{
    return recurrent_case(g, "lstm", 4);
}

static trainrt_value gru_case(trainrt_graph *g)
{
    return recurrent_case(g, "gru", 3);
}

#define CASE(build)                                                                                          \
    {                                                                                                        \
#build, build                                                                                        \
    }

static const struct {
    const char *name;
    trainrt_value (*build)(trainrt_graph *g);
} CASES[] = {
    CASE(add_case),
    CASE(concat_case),
    CASE(linear_case),
    CASE(computed_weight_case),
    CASE(shared_conv2d_case),
    CASE(layer_norm_case),
    CASE(batch_norm_case),
    CASE(batch_norm_relu_case),
    CASE(batch_norm_residual_case),
    CASE(embedding_case),
    CASE(attention_case),
    CASE(causal_attention_case),
    CASE(tied_head_case),
    CASE(replaced_rows_case),
    CASE(summed_losses_case),
    CASE(gated_case),
    CASE(shared_gate_case),
    CASE(smooth_case),
    CASE(slice_case),
    CASE(broadcast_case),
    CASE(oblong_conv2d_case),
    CASE(grouped_attention_case),
    CASE(rnn_case),
    CASE(lstm_case),
    CASE(gru_case),
};

enum { SMALL_SLICE_BYTES = 64 };

/* The rows of layers are numbered on from the cases. */
static const layer_row *row_of(size_t index)
{
    return index < COUNT_OF(CASES) ? NULL : layer_row_at((int32_t)(index - COUNT_OF(CASES)));
}

static const char *name_of(size_t index)
{
    return row_of(index) != NULL ? row_of(index)->op : CASES[index].name;
}

/* After one step at a rate of 0, the weights are as they were and SGD's momentum is the gradient. */
static trainrt_trainer *differentiate(size_t index, const char *device_name, trainrt_dtype dtype,
                                      int64_t slice_bytes)
{
    trainrt_graph *g = new_graph();
    const layer_row *row = row_of(index);
    trainrt_graph_loss(g, row != NULL ? layer_row_build(row, (layer_sizes){3, 7}, g) : CASES[index].build(g));
    trainrt_trainer *trainer =
        new_trainer(g, (recipe){.device = {.name = device_name},
                                .trainer = {.optimizer = "sgd",
                                            .optimizer_settings = &(trainrt_setting){"lr", 0},
                                            .optimizer_setting_count = 1,
                                            .dtype = dtype,
                                            .slice_limit_bytes = slice_bytes}});
    trainrt_graph_destroy(g);
    if (row == NULL && CASES[index].build == replaced_rows_case) {
        assert_ok(
            trainrt_trainer_write(trainer, REDIRECTS, 0, REDIRECTED_ROWS, sizeof REDIRECTED_ROWS, &error));
    }
    feed(trainer, 1);
    step(trainer);
    return trainer;
}

static floats read_gradient(trainrt_trainer *trainer, const char *parameter_name)
{
    char name[64];
    snprintf(name, sizeof name, "%s.momentum_buffer", parameter_name);
    return read_floats(trainer, name);
}

static double loss_with(trainrt_trainer *trainer, const char *name, int64_t element, float value)
{
    assert_ok(
        trainrt_trainer_write(trainer, name, element * (int64_t)sizeof value, &value, sizeof value, &error));
    trainer->steps = 0; /* the same dropout masks again */
    return step(trainer);
}

static floats finite_differences(trainrt_trainer *trainer, const char *name)
{
    const float nudge = 0x1p-9F;
    floats slopes = read_floats(trainer, name);
    for (int64_t i = 0; i < slopes.count; i++) {
        float value = slopes.values[i];
        double above = loss_with(trainer, name, i, value + nudge);
        double below = loss_with(trainer, name, i, value - nudge);
        loss_with(trainer, name, i, value);
        slopes.values[i] = (float)((above - below) / (2 * nudge));
    }
    return slopes;
}

static void check_gradient(size_t index, const char *name, floats expected, trainrt_dtype dtype,
                           double tolerance)
{
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (int64_t slice_bytes = 0; slice_bytes <= SMALL_SLICE_BYTES; slice_bytes += SMALL_SLICE_BYTES) {
            trainrt_trainer *trainer = differentiate(index, *device_name, dtype, slice_bytes);
            floats gradient = read_gradient(trainer, name);
            double distance = relative_distance(gradient, expected);
            require(distance < tolerance, "%s on %s, dtype %d, slices of %d: the gradient of %s is off by %g",
                    name_of(index), *device_name, dtype, (int)slice_bytes, name, distance);
            free(gradient.values);
            trainrt_trainer_destroy(trainer);
        }
    }
}

static void gradients_match_finite_differences(void **state)
{
    (void)state;
    for (size_t index = 0; index < COUNT_OF(CASES) + (size_t)layer_row_count(); index++) {
        trainrt_trainer *probe = differentiate(index, "ref", TRAINRT_F32, 0);
        for (int32_t i = 0; i < trainrt_trainer_tensor_count(probe); i++) {
            trainrt_tensor_report tensor = tensor_at(probe, i);
            if (tensor.kind == TRAINRT_PARAMETER) {
                floats expected = finite_differences(probe, tensor.name);
                require(fabsf(expected.values[0]) < 1e3F, "%s has no finite slope", name_of(index));
                check_gradient(index, tensor.name, expected, TRAINRT_F32, 0.01);
                check_gradient(index, tensor.name, expected, TRAINRT_BF16, 0.1);
                free(expected.values);
            }
        }
        trainrt_trainer_destroy(probe);
    }
}

static void every_layer_has_a_row(void **state)
{
    (void)state;
    int32_t count = 0;
    for (; trainrt_builtin_op_name(count) != NULL; count++) {
        bool found = false;
        for (int32_t i = 0; i < layer_row_count(); i++) {
            found = found || text_equal(layer_row_at(i)->op, trainrt_builtin_op_name(count));
        }
        require(found, "%s has no row in layer_rows.c", trainrt_builtin_op_name(count));
    }
    assert_true(count > 0);
}

static void a_function_and_the_product_that_it_gates_are_one_node_each_way(void **state)
{
    (void)state;
    program_options options = {
        .kind = PROGRAM_STEP, .dtype = TRAINRT_F32, .slice_limit_bytes = TRAINRT_UNLIMITED};
    assert_ok(optimizer_choose("sgd", NULL, 0, &options.optimizer, &error));
    int32_t gates = 0;
    for (int32_t index = 0; index < layer_row_count(); index++) {
        const layer_row *row = layer_row_at(index);
        if (row->gating == GATES_NOTHING) {
            continue;
        }
        trainrt_graph *g = new_graph();
        trainrt_graph_loss(g, layer_row_build(row, (layer_sizes){3, 7}, g));
        step_graph *built = NULL;
        assert_ok(program_build(g, &options, &built, &error));
        char ops[256] = "";
        for (int32_t i = 0; i < built->node_count; i++) {
            if (text_equal(built->nodes[i]->layer, SUBJECT_LAYER)) {
                text_append(ops, sizeof ops, " %s", built->nodes[i]->op->name);
            }
        }
        assert_string_equal(ops, " gated gated_backward");
        graph_destroy(built);
        trainrt_graph_destroy(g);
        gates++;
    }
    assert_true(gates > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(a_function_and_the_product_that_it_gates_are_one_node_each_way),
        cmocka_unit_test(every_layer_has_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
