/* Stochastic rounding and 8-bit moments over many steps, on the reference kernels and on the cpu's. */
#include "ops/kernels/narrow_state.h"

#include <math.h>

#include "base/text.h"
#include "ops/kernels/ref/kernels.h"
#include "ops/kernels/ref/tensor.h"
#include "tests/support/testing.h"

#ifdef TRAINRT_WITH_CPU
#include "ops/kernels/cpu/kernels.h"
#endif

enum { COUNT = 2048, BLOCKS = COUNT / MOMENT_BLOCK_ELEMENTS };

typedef struct {
    const op_kernel *(*find)(const char *op);
    void *context;
} kernel_set;

/* A weight with its state, in either dtype. */
typedef struct {
    const kernel_set *kernels;
    const char *op;
    trainrt_dtype dtype;
    update_settings settings;
    node_position position;
    int64_t steps;
    float gradient[COUNT];
    float weight[COUNT], first[COUNT], second[COUNT]; /* room for either dtype */
    moment_block blocks[BLOCKS];
} trained;

static const struct {
    const char *op;
    trainrt_dtype dtype;
} narrow_adamws[] = {{"adamw", TRAINRT_BF16}, {"adamw_8bit", TRAINRT_F32}, {"adamw_8bit", TRAINRT_BF16}};

static ref_tensor view_of(const trained *t, float *data)
{
    return (ref_tensor){.data = data, .dtype = t->dtype, .elements = COUNT};
}

static double element(const trained *t, float *data, int64_t at)
{
    ref_tensor view = view_of(t, data);
    return ref_get(&view, at);
}

static void put(const trained *t, float *data, int64_t at, double value)
{
    ref_tensor view = view_of(t, data);
    ref_put(&view, at, value);
}

static double mean_of(const trained *t, float *data)
{
    double sum = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        sum += element(t, data, i);
    }
    return sum / COUNT;
}

static bool has_blocks(const trained *t)
{
    return text_equal(t->op, "adamw_8bit");
}

static double second_moment(trained *t, int64_t at)
{
    const moment_block *block = &t->blocks[at / MOMENT_BLOCK_ELEMENTS];
    return has_blocks(t) ? second_moment_value(block->second[at % MOMENT_BLOCK_ELEMENTS], block->second_scale)
                         : element(t, t->second, at);
}

/* For free(). Every weight is `weight`. */
static trained *new_trained(const kernel_set *kernels, const char *op, trainrt_dtype dtype, double weight)
{
    trained *t = calloc(1, sizeof *t);
    require(t != NULL, "no memory");
    t->kernels = kernels;
    t->op = op;
    t->dtype = dtype;
    t->settings = (update_settings){.learning_rate = 1e-4, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8};
    for (int64_t i = 0; i < COUNT; i++) {
        put(t, t->weight, i, weight);
    }
    return t;
}

static void set_gradient(trained *t, float value)
{
    for (int64_t i = 0; i < COUNT; i++) {
        t->gradient[i] = value;
    }
}

/* "accumulate" takes the weight as its sum, and "sgd" has no momentum. */
static void step(trained *t)
{
    t->steps++;
    step_controls controls = {.random_key = random_at(7, (uint64_t)t->steps),
                              .learning_rate = (float)t->settings.learning_rate,
                              .first_correction = (float)(1 - pow(t->settings.beta1, (double)t->steps)),
                              .second_correction = (float)(1 - pow(t->settings.beta2, (double)t->steps)),
                              .keeps_sums = 1};
    tensor_type state = TYPE(t->dtype, COUNT);
    tensor_type types[] = {
        TYPE(TRAINRT_F32, COUNT), TYPE(TRAINRT_U8, sizeof controls), {0}, state, state, state};
    void *inputs[] = {t->gradient, &controls, NULL, t->weight, t->first, t->second};
    op_signature signature = {t->op, types, NULL, 5, 0, {&t->settings, sizeof t->settings}, t->position};
    if (text_equal(t->op, "accumulate")) {
        types[ACCUMULATE_SUM] = state;
        inputs[ACCUMULATE_SUM] = t->weight;
        signature.input_count = 3;
    } else if (text_equal(t->op, "adamw")) {
        signature.input_count = 6;
    } else {
        types[UPDATE_FIRST] = has_blocks(t) ? TYPE(TRAINRT_U8, sizeof t->blocks) : (tensor_type){0};
        inputs[UPDATE_FIRST] = has_blocks(t) ? t->blocks : NULL;
    }
    const op_kernel *kernel = t->kernels->find(t->op);
    op_call call = {.signature = &signature, .inputs = inputs, .context = t->kernels->context};
    int64_t workspace_bytes = 0;
    if (kernel->prepare != NULL) {
        assert_ok(kernel->prepare(call.context, &signature, &call.prepared, &workspace_bytes, &error));
    }
    assert_ok(kernel->run(&call, &error));
    if (kernel->release != NULL) {
        kernel->release(call.prepared);
    }
}

static void expect_near(const char *what, double found, double expected, double allowed)
{
    require(fabs(found - expected) <= allowed, "%s is %.6g, and not %.6g within %.2g", what, found, expected,
            allowed);
}

static void a_sum_rounds_to_a_neighbour_without_bias(void **state)
{
    enum { ROUNDS = 32 };
    const double gap = 0x1p-7; /* above 1 */
    const double shares[] = {0, 1.0 / 512, 0.1, 0.5, 0.9, -0.1, -0.75};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        double share = fabs(shares[i]);
        double sign = shares[i] < 0 ? -1 : 1;
        double rounded_away = 0;
        for (int64_t round = 0; round < ROUNDS; round++) {
            trained *t = new_trained(*state, "accumulate", TRAINRT_BF16, sign);
            t->steps = round;
            set_gradient(t, (float)(shares[i] * gap));
            step(t);
            for (int64_t at = 0; at < COUNT; at++) {
                double gaps = (sign * element(t, t->weight, at) - 1) / gap;
                require(gaps == 0 || gaps == 1, "a sum moved by %g gaps", gaps);
                rounded_away += gaps;
            }
            free(t);
        }
        expect_near("the share that is rounded away", rounded_away / (ROUNDS * COUNT), share,
                    4 * sqrt(share * (1 - share) / (ROUNDS * COUNT)));
    }
}

/* If an element drew alike at each step, it would stall or race, and the spread would be far wider. */
static void small_changes_add_up_with_the_spread_of_independent_draws(void **state)
{
    enum { STEPS = 256 };
    const double share = 1.0 / 16;
    const char *const ops[] = {"accumulate", "sgd"};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        trained *t = new_trained(*state, ops[i], TRAINRT_BF16, 1);
        t->settings.learning_rate = 1;
        set_gradient(t, (float)((i == 0 ? share : -share) * 0x1p-7));
        while (t->steps < STEPS) {
            step(t);
        }
        double squares = 0;
        for (int64_t at = 0; at < COUNT; at++) {
            squares += pow((element(t, t->weight, at) - 1) * 0x1p7 - STEPS * share, 2);
        }
        double variance = STEPS * share * (1 - share);
        expect_near("the mean", (mean_of(t, t->weight) - 1) * 0x1p7, STEPS * share,
                    4 * sqrt(variance / COUNT));
        expect_near("the variance", squares / COUNT, variance, 0.15 * variance);
        free(t);
    }
}

static int64_t count_alike(const kernel_set *kernels, const char *op, node_position position)
{
    trained *pair[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = new_trained(kernels, op, TRAINRT_BF16, 1);
        pair[i]->settings.learning_rate = 0x1p-9; /* half the gap below 1 */
        pair[i]->position = i == 0 ? (node_position){0} : position;
        set_gradient(pair[i], text_equal(op, "accumulate") ? 0x1p-8F : 1);
        step(pair[i]);
    }
    int64_t alike = 0;
    for (int64_t at = 0; at < COUNT / 2; at++) {
        alike += element(pair[0], pair[0]->weight, position.first_row + at) ==
                 element(pair[1], pair[1]->weight, at);
    }
    free(pair[0]);
    free(pair[1]);
    return alike;
}

static void draws_follow_the_tensor_and_its_element(void **state)
{
    const char *const ops[] = {"accumulate", "sgd", "adamw", "adamw_8bit"};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        assert_int_equal(count_alike(*state, ops[i], (node_position){.first_row = 192}), COUNT / 2);
        expect_near("the count that another tensor rounds alike",
                    (double)count_alike(*state, ops[i], (node_position){.stream = 1}), COUNT / 4.0, 64);
    }
}

/* Each step takes a 20th of bf16's gap from a weight, and a 100th of the 8-bit gap from a second moment. */
static void weight_decay_and_the_second_moment_do_not_stall(void **state)
{
    enum { STEPS = 400 };
    for (size_t i = 0; i < COUNT_OF(narrow_adamws); i++) {
        trained *t = new_trained(*state, narrow_adamws[i].op, narrow_adamws[i].dtype, 1);
        t->settings.learning_rate = 0;
        t->settings.beta1 = 0;
        set_gradient(t, 1);
        step(t);
        t->settings.learning_rate = 2e-3;
        t->settings.weight_decay = 0.1;
        set_gradient(t, 0);
        for (int n = 0; n < STEPS; n++) {
            step(t);
        }
        double sum = 0;
        for (int64_t at = 0; at < COUNT; at++) {
            sum += second_moment(t, at);
        }
        expect_near("the weight", mean_of(t, t->weight), pow(1 - 2e-4, STEPS), 0.002);
        expect_near("the second moment", sum / COUNT / 0.001, pow(0.999, STEPS), 0.015);
        free(t);
    }
}

/* Gradients are noise round a mean of each element's own, and differ in size by 4096 within a block. */
static void train_on_noise(trained *t)
{
    random_stream noise = random_start(1);
    while (t->steps < 300) {
        for (int64_t at = 0; at < COUNT; at++) {
            double mean = (double)(at % 5 - 2) / 8;
            t->gradient[at] = (float)ldexp(mean + 2 * random_unit(&noise) - 1, -(int)(at % 13));
        }
        step(t);
    }
}

static void narrow_updates_follow_those_of_f32(void **state)
{
    const double start = 0x1p-5;
    trained *wide = new_trained(*state, "adamw", TRAINRT_F32, start);
    train_on_noise(wide);
    for (size_t i = 0; i < COUNT_OF(narrow_adamws); i++) {
        trained *t = new_trained(*state, narrow_adamws[i].op, narrow_adamws[i].dtype, start);
        train_on_noise(t);
        double length = 0;
        double along = 0;
        double apart = 0;
        for (int64_t at = 0; at < COUNT; at++) {
            double exact = wide->weight[at] - start;
            double moved = element(t, t->weight, at) - start;
            length += exact * exact;
            along += exact * moved;
            apart += (moved - exact) * (moved - exact);
        }
        expect_near("the progress along f32's path", along / length, 1, 0.02);
        expect_near("the distance from it", sqrt(apart / length), 0, t->dtype == TRAINRT_BF16 ? 0.18 : 0.1);
        free(t);
    }
    free(wide);
}

/* The others' moments lie far below the lowest codes of the outlier's block. */
static void an_outlier_never_lengthens_the_steps_of_its_block(void **state)
{
    for (int exponent = 8; exponent <= 40; exponent += 2) {
        trained *t = new_trained(*state, "adamw_8bit", TRAINRT_F32, 0);
        set_gradient(t, 1);
        t->gradient[3] = ldexpf(1, exponent);
        while (t->steps < 30) {
            float before = t->weight[5];
            step(t);
            set_gradient(t, 0);
            t->gradient[5] = t->steps % 10 == 0 ? 1 : 0;
            expect_near("a step", (before - t->weight[5]) / t->settings.learning_rate, 0.6, 0.6);
            assert_true(second_moment(t, 5) > 0);
        }
        free(t);
    }
}

static void infinity_and_nan_survive(void **state)
{
    const uint32_t bits[] = {0x7f800000, 0xff800000, 0x7fffffff, 0xffffffff, 0x7f800001};
    for (size_t i = 0; i < COUNT_OF(bits); i++) {
        float value;
        memcpy(&value, &bits[i], sizeof value);
        trained *t = new_trained(*state, "accumulate", TRAINRT_BF16, 1);
        set_gradient(t, value);
        step(t);
        for (int64_t at = 0; at < COUNT; at++) {
            assert_true(isnan(value) ? isnan(element(t, t->weight, at)) : element(t, t->weight, at) == value);
        }
        free(t);
        for (size_t kind = 0; kind < COUNT_OF(narrow_adamws); kind++) {
            t = new_trained(*state, narrow_adamws[kind].op, narrow_adamws[kind].dtype, 1);
            t->gradient[70] = value;
            step(t);
            assert_true(isnan(element(t, t->weight, 70)) && element(t, t->weight, 71) == 1);
            assert_true(isnan(value) ? isnan(second_moment(t, 70)) : isinf(second_moment(t, 70)));
            free(t);
        }
    }
}

static int run_on(const char *name, kernel_set *kernels)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_sum_rounds_to_a_neighbour_without_bias, kernels),
        cmocka_unit_test_prestate(small_changes_add_up_with_the_spread_of_independent_draws, kernels),
        cmocka_unit_test_prestate(draws_follow_the_tensor_and_its_element, kernels),
        cmocka_unit_test_prestate(weight_decay_and_the_second_moment_do_not_stall, kernels),
        cmocka_unit_test_prestate(narrow_updates_follow_those_of_f32, kernels),
        cmocka_unit_test_prestate(an_outlier_never_lengthens_the_steps_of_its_block, kernels),
        cmocka_unit_test_prestate(infinity_and_nan_survive, kernels),
    };
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}

int main(void)
{
    int failed = run_on("ref", &(kernel_set){ref_find_kernel, NULL});
#ifdef TRAINRT_WITH_CPU
    cpu_context *context = NULL;
    if (cpu_context_create(1, &context, NULL) != TRAINRT_OK) {
        return 1;
    }
    failed += run_on("cpu", &(kernel_set){cpu_find_kernel, context});
    cpu_context_destroy(context);
#endif
    return failed;
}
