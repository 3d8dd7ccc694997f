/* Weights in narrow dtypes within whole steps: their results, their bits, and the nodes that they get. */
#include <math.h>

#include "base/nf4.h"
#include "base/text.h"
#include "tests/runtime/support.h"

/* Rows are no multiple of an nf4 block, and the table ends in a partial one. */
enum { TOKENS = 12, CLASSES = 75, WIDTH = 24, INNER = 52, RANK = 2, SMALL_SLICE_BYTES = 800 };

static const trainrt_dtype NARROW_DTYPES[] = {TRAINRT_BF16, TRAINRT_F16, TRAINRT_NF4};
static const char *const FROZEN_NAMES[] = {"table", "gain", "up", "bias", "down", "window"};

static trainrt_value weight(trainrt_graph *g, const char *name, const trainrt_shape *shape,
                            trainrt_state_options options)
{
    options.size = sizeof options;
    options.distribution = TRAINRT_NORMAL;
    options.scale = 0.3;
    return trainrt_graph_parameter(g, name, shape, &options);
}

/* An adapted block between a tied table and head. It reads a weight in each way that a layer can: as a table,
 * as a vector, in a linear layer, under another shape, and in a convolution. */
static trainrt_graph *network(trainrt_state_options base)
{
    trainrt_graph *g = new_graph();
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(1, TOKENS));
    trainrt_value targets = input(g, TRAINRT_I32, SHAPE(1, TOKENS));
    trainrt_value table = weight(g, "table", SHAPE(CLASSES, WIDTH), base);
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS);
    trainrt_value a = weight(g, "a", SHAPE(RANK, WIDTH), (trainrt_state_options){0});
    trainrt_value b = weight(g, "b", SHAPE(WIDTH, RANK), (trainrt_state_options){0});
    x = APPLY(g, "linear", VALUES(APPLY(g, "linear", VALUES(x, a), NO_SETTINGS), b, 0, x), NO_SETTINGS);
    x = APPLY(g, "rms_norm", VALUES(x, weight(g, "gain", SHAPE(WIDTH), base)), NO_SETTINGS);
    trainrt_value up = weight(g, "up", SHAPE(INNER, WIDTH), base);
    trainrt_value y = APPLY(g, "linear", VALUES(x, up, weight(g, "bias", SHAPE(INNER), base)), NO_SETTINGS);
    trainrt_value down = weight(g, "down", SHAPE(WIDTH * INNER), base);
    x = APPLY(g, "linear", VALUES(y, trainrt_graph_reshape(g, down, SHAPE(WIDTH, INNER)), 0, x), NO_SETTINGS);
    x = trainrt_graph_reshape(g, x, SHAPE(1, TOKENS, 1, WIDTH));
    x = APPLY(g, "conv2d", VALUES(x, weight(g, "window", SHAPE(WIDTH, 1, 1, WIDTH), base)), NO_SETTINGS);
    x = trainrt_graph_reshape(g, x, SHAPE(1, TOKENS, WIDTH));
    trainrt_graph_loss(g, APPLY(g, "linear_cross_entropy", VALUES(x, table, targets), NO_SETTINGS));
    return g;
}

static trainrt_graph *frozen_network(trainrt_dtype stored)
{
    return network((trainrt_state_options){.frozen = 1, .dtype = stored});
}

static floats read_widened(trainrt_trainer *trainer, const char *name)
{
    trainrt_tensor_report report = {.size = sizeof report};
    assert_ok(trainrt_trainer_find(trainer, name, &report, &error));
    int64_t count = 1;
    for (int32_t axis = 0; axis < report.shape.rank; axis++) {
        count *= report.shape.dims[axis];
    }
    void *stored = malloc((size_t)report.bytes);
    floats widened = {malloc((size_t)count * sizeof(float)), count};
    require(stored != NULL && widened.values != NULL, "out of memory");
    assert_ok(trainrt_trainer_read(trainer, name, 0, stored, report.bytes, &error));
    if (report.dtype == TRAINRT_NF4) {
        nf4_dequantize(stored, nf4_scales(stored, count), count, widened.values);
    } else {
        dtype_of(report.dtype)->to_f32(stored, widened.values, count);
    }
    free(stored);
    return widened;
}

static void copy_widened(trainrt_trainer *from, trainrt_trainer *to, const char *name)
{
    floats widened = read_widened(from, name);
    assert_ok(trainrt_trainer_write(to, name, 0, widened.values, widened.count * 4, &error));
    free(widened.values);
}

/* After one step of SGD, the momentum is the gradient. */
static void assert_gradients_agree(trainrt_trainer *narrow, trainrt_trainer *wide, const char *name,
                                   double tolerance)
{
    char momentum[32] = "";
    text_append(momentum, sizeof momentum, "%s.momentum_buffer", name);
    floats found = read_widened(narrow, momentum);
    floats expected = read_widened(wide, momentum);
    double distance = relative_distance(found, expected);
    require(distance <= tolerance, "the gradients of %s are %g apart", name, distance);
    free(found.values);
    free(expected.values);
}

static void step_both(trainrt_trainer *narrow, trainrt_trainer *wide, double tolerance)
{
    feed(narrow, 1);
    feed(wide, 1);
    double found = step(narrow);
    double expected = step(wide);
    require(fabs(found - expected) <= tolerance * expected, "the loss is %g and not %g", found, expected);
}

/* Runs a test on each device, in both dtypes, whole and in slices. */
static void for_each_recipe(void (*test)(recipe how))
{
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        for (int variant = 0; variant < 4; variant++) {
            test((recipe){.trainer = {.optimizer = "sgd",
                                      .dtype = variant % 2 == 0 ? TRAINRT_F32 : TRAINRT_BF16,
                                      .slice_limit_bytes = variant < 2 ? 0 : SMALL_SLICE_BYTES},
                          .device = {.name = *name, .threads = 1}});
        }
    }
}

static void compare_frozen_with_widened(recipe how)
{
    double tolerance = how.trainer.dtype == TRAINRT_F32 ? 1e-5 : 0.02;
    trainrt_graph *wide_graph = frozen_network(TRAINRT_F32);
    for (size_t i = 0; i < COUNT_OF(NARROW_DTYPES); i++) {
        trainrt_graph *narrow_graph = frozen_network(NARROW_DTYPES[i]);
        trainrt_trainer *narrow = new_trainer(narrow_graph, how);
        trainrt_trainer *wide = new_trainer(wide_graph, how);
        for (size_t j = 0; j < COUNT_OF(FROZEN_NAMES); j++) {
            copy_widened(narrow, wide, FROZEN_NAMES[j]);
        }
        step_both(narrow, wide, tolerance);
        assert_gradients_agree(narrow, wide, "a", tolerance);
        assert_gradients_agree(narrow, wide, "b", tolerance);
        trainrt_trainer_destroy(narrow);
        trainrt_trainer_destroy(wide);
        trainrt_graph_destroy(narrow_graph);
    }
    trainrt_graph_destroy(wide_graph);
}

static void a_frozen_weight_acts_as_its_widening(void **state)
{
    (void)state;
    for_each_recipe(compare_frozen_with_widened);
}

/* The momentum is bf16 too, which the tolerance allows for. */
static void compare_trained_with_widened(recipe how)
{
    trainrt_graph *g = network((trainrt_state_options){0});
    trainrt_trainer *wide = new_trainer(g, how);
    how.trainer.state_dtype = TRAINRT_BF16;
    trainrt_trainer *narrow = new_trainer(g, how);
    copy_widened(narrow, wide, "a");
    copy_widened(narrow, wide, "b");
    for (size_t i = 0; i < COUNT_OF(FROZEN_NAMES); i++) {
        copy_widened(narrow, wide, FROZEN_NAMES[i]);
    }
    step_both(narrow, wide, how.trainer.dtype == TRAINRT_F32 ? 1e-5 : 0.02);
    for (size_t i = 0; i < COUNT_OF(FROZEN_NAMES); i++) {
        assert_gradients_agree(narrow, wide, FROZEN_NAMES[i], 0.02);
    }
    trainrt_trainer_destroy(narrow);
    trainrt_trainer_destroy(wide);
    trainrt_graph_destroy(g);
}

static void a_trained_bf16_weight_gets_its_widenings_gradient(void **state)
{
    (void)state;
    for_each_recipe(compare_trained_with_widened);
}

static outcome outcome_of(const trainrt_graph *g, recipe how)
{
    trainrt_trainer *trainer = new_trainer(g, how);
    outcome trained = train_briefly(trainer);
    trainrt_trainer_destroy(trainer);
    return trained;
}

static void the_budget_changes_no_bit(void **state)
{
    (void)state;
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        for (size_t i = 0; i < COUNT_OF(NARROW_DTYPES); i++) {
            trainrt_graph *g = frozen_network(NARROW_DTYPES[i]);
            recipe how = {.trainer.slice_limit_bytes = 2 * SMALL_SLICE_BYTES,
                          .device = {.name = *name, .threads = 1}};
            outcome roomy = outcome_of(g, how);
            how.planning.budget_bytes = smallest_budget(g, how);
            outcome tight = outcome_of(g, how);
            assert_true(outcomes_equal(&roomy, &tight));
            trainrt_graph_destroy(g);
        }
    }
}

static step_graph *build(const trainrt_graph *model, program_options options)
{
    step_graph *g = NULL;
    assert_ok(optimizer_choose("sgd", NULL, 0, &options.optimizer, &error));
    assert_ok(program_build(model, &options, &g, &error));
    return g;
}

static int32_t count_casts(const step_graph *g, const char *name)
{
    int32_t count = 0;
    for (int32_t i = 0; i < g->node_count; i++) {
        const graph_node *node = g->nodes[i];
        count += text_equal(node->op->name, "convert") && text_equal(g->tensors[node->inputs[0]]->name, name);
    }
    return count;
}

static int32_t count_slices(const step_graph *g, const char *name)
{
    for (int32_t i = 0; i < g->named_count; i++) {
        if (text_equal(g->named[i]->name, name)) {
            return g->named[i]->slices.count;
        }
    }
    return 0;
}

static void a_weight_is_cast_once_unless_products_widen_it(void **state)
{
    (void)state;
    trainrt_graph *model = frozen_network(TRAINRT_NF4);
    for (int widens = 0; widens <= 1; widens++) {
        step_graph *g = build(model, (program_options){.products_widen = widens, .slice_limit_bytes = MIB});
        assert_int_equal(count_casts(g, "up"), !widens);
        assert_int_equal(count_casts(g, "table"), !widens); /* for the head */
        assert_int_equal(count_casts(g, "window"), 1);
        graph_destroy(g);
    }
    trainrt_graph_destroy(model);
}

static void a_products_weight_stays_whole_if_what_it_reads_fits(void **state)
{
    (void)state;
    trainrt_graph *trained = network((trainrt_state_options){0});
    trainrt_graph *frozen = frozen_network(TRAINRT_BF16);
    const int64_t limit = 2 * CLASSES * WIDTH; /* both weights fit it in bf16, and neither in f32 */
    const struct {
        const trainrt_graph *model;
        program_options options;
        int32_t up_slices, table_slices;
    } cases[] = {
        {trained, {.dtype = TRAINRT_F32, .slice_limit_bytes = limit}, 2, 3},
        {trained, {.dtype = TRAINRT_BF16, .slice_limit_bytes = limit}, 1, 3},
        {frozen, {.dtype = TRAINRT_F32, .slice_limit_bytes = limit}, 2, 3},
        {frozen, {.dtype = TRAINRT_F32, .slice_limit_bytes = limit, .products_widen = true}, 1, 1},
        {frozen, {.dtype = TRAINRT_BF16, .slice_limit_bytes = limit}, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        step_graph *g = build(cases[i].model, cases[i].options);
        assert_int_equal(count_slices(g, "up"), cases[i].up_slices);
        assert_int_equal(count_slices(g, "table"), cases[i].table_slices);
        graph_destroy(g);
    }
    trainrt_graph_destroy(trained);
    trainrt_graph_destroy(frozen);
}

static void only_a_frozen_parameter_chooses_how_it_is_stored(void **state)
{
    (void)state;
    const struct {
        trainrt_state_options options;
        const char *message;
    } cases[] = {
        {{.dtype = TRAINRT_BF16}, "only a frozen parameter"},
        {{.in_file = 1}, "only a frozen parameter"},
        {{.frozen = 1, .dtype = TRAINRT_I32}, "f32, bf16, f16 or nf4"},
        {{.frozen = 1, .dtype = (trainrt_dtype)99}, "f32, bf16, f16 or nf4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trainrt_graph *g = network(cases[i].options);
        assert_fails(trainrt_graph_status(g, &error), TRAINRT_INVALID, cases[i].message);
        trainrt_graph_destroy(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frozen_weight_acts_as_its_widening),
        cmocka_unit_test(a_trained_bf16_weight_gets_its_widenings_gradient),
        cmocka_unit_test(the_budget_changes_no_bit),
        cmocka_unit_test(a_weight_is_cast_once_unless_products_widen_it),
        cmocka_unit_test(a_products_weight_stays_whole_if_what_it_reads_fits),
        cmocka_unit_test(only_a_frozen_parameter_chooses_how_it_is_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
