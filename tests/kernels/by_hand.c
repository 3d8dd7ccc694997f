/* The reference kernels against values small enough to work out on paper. */
#include <math.h>

#include "ops/compile/updates.h"
#include "ops/kernels/numerics.h"
#include "ops/kernels/ref/kernels.h"
#include "ops/layers/attention.h"
#include "ops/layers/loss.h"
#include "ops/layers/norm.h"
#include "ops/layers/pool.h"
#include "ops/layers/product.h"
#include "tests/support/testing.h"

enum { MOST_OPERANDS = 9, MOST_VALUES = 16 };

typedef struct {
    tensor_type type;
    void *data;
} tensor;

#define FLOATS(shape, ...) ((tensor){shape, (float[MOST_VALUES]){__VA_ARGS__}})
#define INTEGERS(count, ...) ((tensor){TYPE(TRAINRT_I32, count), (int32_t[]){__VA_ARGS__}})
#define SHAPE(...) TYPE(TRAINRT_F32, __VA_ARGS__)
#define NONE ((tensor){.data = NULL})
#define LIST(...) (tensor[]){__VA_ARGS__}, (int32_t)COUNT_OF(((tensor[]){__VA_ARGS__}))
#define assert_values(found, ...)                                                                            \
    check_values(found, (double[]){__VA_ARGS__}, (int64_t)COUNT_OF(((double[]){__VA_ARGS__})))

static void check_values(tensor found, const double *expected, int64_t count)
{
    require(type_elements(&found.type) == count, "the counts differ");
    for (int64_t i = 0; i < count; i++) {
        double value = ((const float *)found.data)[i];
        require(fabs(value - expected[i]) < 1e-5, "element %d is %g, not %g", (int)i, value, expected[i]);
    }
}

static void run_at(const char *op, op_settings settings, node_position position, const tensor *inputs,
                   int32_t input_count, const tensor *outputs, int32_t output_count)
{
    tensor_type types[MOST_OPERANDS];
    void *data[MOST_OPERANDS];
    for (int32_t i = 0; i < input_count + output_count; i++) {
        const tensor *operand = i < input_count ? &inputs[i] : &outputs[i - input_count];
        types[i] = operand->type;
        data[i] = operand->data;
    }
    op_signature signature = {op, types, types + input_count, input_count, output_count, settings, position};
    double workspace[MOST_VALUES];
    op_call call = {
        .signature = &signature, .inputs = data, .outputs = data + input_count, .workspace = workspace};
    assert_ok(ref_find_kernel(op)->run(&call, &error));
}

static void run(const char *op, op_settings settings, const tensor *inputs, int32_t input_count,
                const tensor *outputs, int32_t output_count)
{
    run_at(op, settings, (node_position){0}, inputs, input_count, outputs, output_count);
}

static const op_settings plain = {0};

static void linear_and_its_gradients(void **state)
{
    (void)state;
    tensor x = FLOATS(SHAPE(1, 3), 1, 2, 3);
    tensor weight = FLOATS(SHAPE(2, 3), 1, 0, -1, 2, 1, 0);
    tensor y = FLOATS(SHAPE(1, 2), 0);
    run("linear", plain, LIST(x, weight, FLOATS(SHAPE(2), 10, 20), FLOATS(SHAPE(1, 2), 100, 200)), LIST(y));
    assert_values(y, 108, 224);

    tensor dy = FLOATS(SHAPE(1, 2), 1, 10);
    tensor dx = FLOATS(SHAPE(1, 3), 0);
    tensor dweight = FLOATS(SHAPE(2, 3), 0);
    run("linear_backward_input", plain, LIST(dy, weight, NONE), LIST(dx));
    run("linear_backward_weight", plain, LIST(dy, x, NONE), LIST(dweight));
    assert_values(dx, 21, 10, -1);
    assert_values(dweight, 1, 2, 3, 10, 20, 30);
}

static void convolution_pads_strides_and_does_not_flip(void **state)
{
    (void)state;
    op_settings settings = OP_SETTINGS(convolution_settings, .stride = 2, .padding = 1, .padding_width = 1);
    tensor x = FLOATS(SHAPE(1, 3, 3, 1), 1, 2, 3, 4, 5, 6, 7, 8, 9);
    tensor weight = FLOATS(SHAPE(1, 2, 2, 1), 1000, 100, 10, 1);
    tensor y = FLOATS(SHAPE(1, 2, 2, 1), 0);
    run("conv2d", settings, LIST(x, weight, NONE), LIST(y));
    assert_values(y, 1, 23, 407, 5689);

    tensor dy = FLOATS(SHAPE(1, 2, 2, 1), 1, 2, 3, 4);
    tensor dx = FLOATS(SHAPE(1, 3, 3, 1), 0);
    tensor dweight = FLOATS(SHAPE(1, 2, 2, 1), 0);
    run("conv2d_backward_input", settings, LIST(dy, weight, NONE), LIST(dx));
    run("conv2d_backward_weight", settings, LIST(dy, x, NONE), LIST(dweight));
    assert_values(dx, 1, 20, 2, 300, 4000, 400, 3, 40, 4);
    assert_values(dweight, 20, 36, 36, 64);
}

static void max_pool_takes_the_first_of_equals_and_no_padding(void **state)
{
    (void)state;
    op_settings settings = OP_SETTINGS(pool_settings, .window = 2, .stride = 2, .padding = 1);
    tensor y = FLOATS(SHAPE(1, 2, 2, 1), 0);
    uint8_t index[4];
    run("max_pool", settings, LIST(FLOATS(SHAPE(1, 3, 3, 1), -1, -3, -2, -4, -9, -5, -4, -5, -6)),
        LIST(y, {TYPE(TRAINRT_U8, 1, 2, 2, 1), index}));
    assert_values(y, -1, -2, -4, -5);
    assert_memory_equal(index, ((uint8_t[]){3, 3, 1, 1}), sizeof index);
}

static void activations(void **state)
{
    (void)state;
    tensor y = FLOATS(SHAPE(1, 3), 0);
    run("gelu", plain, LIST(FLOATS(SHAPE(1, 3), -1, 0, 1)), LIST(y));
    assert_values(y, -0.158808, 0, 0.841192);

    uint8_t mask = 0xff;
    run("relu", plain, LIST(FLOATS(SHAPE(1, 3), -1, 0, 2)), LIST(y, {TYPE(TRAINRT_U8, 1, 1), &mask}));
    assert_values(y, 0, 0, 2);
    assert_int_equal(mask, 4);
}

static void norms(void **state)
{
    (void)state;
    tensor y = FLOATS(SHAPE(1, 2), 0);
    tensor statistics = FLOATS(SHAPE(1, 2), 0);
    run("layer_norm", OP_SETTINGS(layer_norm_settings, .epsilon = 16),
        LIST(FLOATS(SHAPE(1, 2), 1, 7), FLOATS(SHAPE(2), 10, 20), FLOATS(SHAPE(2), 1, 2)),
        LIST(y, statistics));
    assert_values(statistics, 4, 0.2);
    assert_values(y, -5, 14);

    op_settings settings =
        OP_SETTINGS(batch_norm_settings, .count = 2, .epsilon = 16, .momentum = 0.5, .relu = 1);
    tensor x = FLOATS(SHAPE(2, 1), 1, 7);
    tensor moments = {TYPE(TRAINRT_F64, 2, 1), (double[2]){0}};
    run("batch_moments", settings, LIST(x, NONE), LIST(moments));
    run("batch_norm", settings, LIST(x, moments, FLOATS(SHAPE(1), 10), FLOATS(SHAPE(1), 1), NONE),
        LIST(x, NONE));
    assert_values(x, 0, 7);

    tensor mean = FLOATS(SHAPE(1), 0);
    tensor variance = FLOATS(SHAPE(1), 1);
    run("batch_norm_update", settings, LIST(moments, mean, variance), NULL, 0);
    assert_values(mean, 2);
    assert_values(variance, 9.5);
}

/* With a scale of 1/2, the second query's scores are 0 and log(3), so it weighs the values 1 to 3. */
static void attention_is_scaled_and_causal(void **state)
{
    (void)state;
    float qkv[2][3][4] = {{{5}, {0}, {4, 8}}, {{2}, {logf(3)}, {8, 0, 4}}};
    tensor y = FLOATS(SHAPE(1, 2, 4), 0);
    tensor lse = FLOATS(SHAPE(1, 1, 2), 0);
    run("attention", OP_SETTINGS(attention_settings, .heads = 1, .key_heads = 1, .causal = 1, .scale = 0.5),
        LIST({SHAPE(1, 2, 12), qkv}, NONE, NONE, NONE, NONE, NONE, NONE), LIST(y, lse));
    assert_values(y, 4, 8, 0, 0, 7, 2, 3, 0);
    assert_values(lse, 0, log(4));
}

/* The first row's softmax is 1/8, 2/8 and 5/8, over two tiles. The second row does not count. */
static void cross_entropy_over_tiles(void **state)
{
    (void)state;
    tensor targets = INTEGERS(2, 2, -1);
    tensor last_tile = FLOATS(SHAPE(2, 1), logf(5), 0);
    tensor statistics = FLOATS(SHAPE(2, STATISTIC_COUNT), 0);
    node_position last = {.first_class = 2};
    run("softmax_statistics", plain, LIST(FLOATS(SHAPE(2, 2), 0, logf(2), 0, 0), targets, NONE),
        LIST(statistics));
    run_at("softmax_statistics", plain, last, LIST(last_tile, targets, statistics), LIST(statistics));
    assert_values(statistics, log(5), 1.6, log(5), 2, 0, 3, 0, 0);

    tensor count = FLOATS(SHAPE(1), 0);
    tensor loss = FLOATS(SHAPE(1), 0);
    tensor correct = FLOATS(SHAPE(1), 0);
    run("count_targets", plain, LIST(targets, NONE), LIST(count));
    run("cross_entropy", plain, LIST(statistics, targets, count, NONE, NONE), LIST(loss, correct));
    assert_values(loss, log(1.6));
    assert_values(correct, 1);
    run_at("cross_entropy_backward", plain, last,
           LIST(last_tile, targets, statistics, count, FLOATS(SHAPE(1), 8)), LIST(last_tile));
    assert_values(last_tile, -3, 0);
}

static void optimizers(void **state)
{
    (void)state;
    step_controls step = {.learning_rate = 0.1F, .first_correction = 0.1F, .second_correction = 0.01F};
    tensor controls = {TYPE(TRAINRT_U8, sizeof step), &step};
    tensor gradient = FLOATS(SHAPE(2), 3, -4);
    tensor weight = FLOATS(SHAPE(2), 1, 2);
    tensor first = FLOATS(SHAPE(2), 0);

    /* AdamW's first step is the learning rate against the gradient's sign, after a decay of 5%. */
    op_settings adamw =
        OP_SETTINGS(update_settings, .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8, .weight_decay = 0.5);
    run("adamw", adamw, LIST(gradient, controls, NONE, weight, first, FLOATS(SHAPE(2), 0)), NULL, 0);
    assert_values(weight, 0.85, 2);
    assert_values(first, 0.3, -0.4);

    /* The norm is 5, so clipping leaves (0.6, -0.8). */
    tensor norm = {TYPE(TRAINRT_F64, 1), (double[1]){0}};
    run("squared_norm", plain, LIST(gradient, NONE), LIST(norm));
    run("sgd", OP_SETTINGS(update_settings, .momentum = 0.5, .clip = 1),
        LIST(gradient, controls, norm, weight, first), NULL, 0);
    assert_values(first, 0.75, -1);
    assert_values(weight, 0.775, 2.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_and_its_gradients),
        cmocka_unit_test(convolution_pads_strides_and_does_not_flip),
        cmocka_unit_test(max_pool_takes_the_first_of_equals_and_no_padding),
        cmocka_unit_test(activations),
        cmocka_unit_test(norms),
        cmocka_unit_test(attention_is_scaled_and_causal),
        cmocka_unit_test(cross_entropy_over_tiles),
        cmocka_unit_test(optimizers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
