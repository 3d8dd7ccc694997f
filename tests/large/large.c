/* Training through tensors of more than 2^31 elements.
 *
 * No sample of these networks affects another, and only a few have a target: some at the start of the batch,
 * and some on either side of element 2^31. So the loss and all gradients must be those of a small batch of
 * just these samples, which the ref device computes. An index that wrapped would bring in another sample. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "tests/runtime/support.h"

#define BOUNDARY (INT64_C(1) << 31)

enum { FIRST_COUNTED = 2, BEFORE_BOUNDARY = 2, PAST_BOUNDARY = 12, CLASSES = 16, STEPS = 2 };
enum { COUNTED = FIRST_COUNTED + BEFORE_BOUNDARY + PAST_BOUNDARY };

typedef struct {
    /* Declares the input "samples", and returns features [batch, any]. */
    trainrt_value (*build)(trainrt_graph *g, int64_t batch);
    int64_t sample_elements; /* in the largest tensor */
    trainrt_dtype dtype;
    int64_t slice_limit_bytes;
    trainrt_plan_options planning;
} large_case;

static trainrt_value samples(trainrt_graph *g, const trainrt_shape *shape)
{
    return trainrt_graph_input(g, "samples", TRAINRT_F32, shape);
}

static trainrt_value project(trainrt_graph *g, trainrt_value x, int64_t width)
{
    trainrt_shape shape = trainrt_graph_shape(g, x);
    int64_t depth = shape.dims[shape.rank - 1];
    trainrt_value weight = parameter(g, SHAPE(width, depth), 1 / sqrt((double)depth));
    return APPLY(g, "linear", VALUES(x, weight, parameter(g, SHAPE(width), 0.1)), NO_SETTINGS);
}

static trainrt_value dense(trainrt_graph *g, int64_t batch)
{
    return APPLY(g, "relu", VALUES(project(g, samples(g, SHAPE(batch, 16)), 2048)), NO_SETTINGS);
}

static trainrt_value normalised(trainrt_graph *g, int64_t batch)
{
    trainrt_value x = project(g, samples(g, SHAPE(batch, 16)), 2048);
    trainrt_value scale = parameter(g, SHAPE(2048), 1);
    x = APPLY(g, "layer_norm", VALUES(x, scale, parameter(g, SHAPE(2048), 0.1)), NO_SETTINGS);
    return APPLY(g, "gelu", VALUES(x), NO_SETTINGS);
}

static trainrt_value convolved(trainrt_graph *g, int64_t batch)
{
    trainrt_value x = samples(g, SHAPE(batch, 8, 8, 16));
    x = APPLY(g, "conv2d", VALUES(x, parameter(g, SHAPE(512, 1, 1, 16), 0.25)), NO_SETTINGS);
    x = APPLY(g, "relu", VALUES(x), NO_SETTINGS);
    x = APPLY(g, "conv2d", VALUES(x, parameter(g, SHAPE(16, 2, 2, 512), 0.03)), SETTINGS({"stride", 2}));
    return APPLY(g, "global_average_pool", VALUES(x), NO_SETTINGS);
}

static trainrt_value attended(trainrt_graph *g, int64_t batch)
{
    trainrt_value qkv = project(g, samples(g, SHAPE(batch, 32, 16)), 3 * 512);
    trainrt_value y = APPLY(g, "attention", VALUES(qkv), SETTINGS({"heads", 8}, {"causal", 1}));
    return trainrt_graph_reshape(g, y, SHAPE(batch, 32 * 512));
}

/* It trains by SGD, whose momentum is made of the gradients alone. */
static trainrt_trainer *classifier(const large_case *c, int64_t batch, recipe how)
{
    trainrt_graph *g = new_graph();
    trainrt_value logits = project(g, c->build(g, batch), CLASSES);
    trainrt_value targets = trainrt_graph_input(g, "targets", TRAINRT_I32, SHAPE(batch));
    trainrt_graph_loss(g, APPLY(g, "cross_entropy", VALUES(logits, targets), NO_SETTINGS));
    trainrt_graph_output(g, "logits", logits);
    how.trainer.optimizer = "sgd";
    how.trainer.dtype = c->dtype;
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    return trainer;
}

/* Which sample of the large batch the small one has at this place. */
static int64_t counted_sample(int64_t batch, int64_t place)
{
    return place < FIRST_COUNTED ? place : batch - COUNTED + place;
}

static void write_batches(trainrt_trainer *large, trainrt_trainer *small, int64_t batch)
{
    feed(large, 1);
    floats all = read_floats(large, "samples");
    int64_t sample_floats = all.count / batch;
    int64_t sample_bytes = sample_floats * (int64_t)sizeof(float);
    int32_t *targets = malloc((size_t)batch * sizeof *targets);
    require(targets != NULL, "out of memory");
    memset(targets, -1, (size_t)batch * sizeof *targets);
    for (int32_t place = 0; place < COUNTED; place++) {
        int64_t sample = counted_sample(batch, place);
        targets[sample] = place % CLASSES;
        assert_ok(trainrt_trainer_write(small, "samples", place * sample_bytes,
                                        all.values + sample * sample_floats, sample_bytes, &error));
        assert_ok(trainrt_trainer_write(small, "targets", 4 * place, &targets[sample], 4, &error));
    }
    assert_ok(trainrt_trainer_write(large, "targets", 0, targets, 4 * batch, &error));
    free(targets);
    free(all.values);
}

static void assert_same_logits(trainrt_trainer *large, trainrt_trainer *small, int64_t batch,
                               double tolerance)
{
    floats all = read_floats(large, "logits");
    floats expected = read_floats(small, "logits");
    for (int64_t place = 0; place < COUNTED; place++) {
        double distance =
            relative_distance((floats){all.values + counted_sample(batch, place) * CLASSES, CLASSES},
                              (floats){expected.values + place * CLASSES, CLASSES});
        require(distance < tolerance, "the logits of counted sample %d are off by %g", (int)place, distance);
    }
    free(all.values);
    free(expected.values);
}

static void activations_train_as_in_a_small_batch(void **state)
{
    const large_case *c = *state;
    const double tolerance = c->dtype == TRAINRT_BF16 ? 1e-2 : 1e-4;
    int64_t batch = size_round_up(size_divide_up(BOUNDARY, c->sample_elements) + PAST_BOUNDARY, 2);
    trainrt_trainer *small = classifier(c, COUNTED, (recipe){0});
    trainrt_trainer *large = classifier(c, batch,
                                        (recipe){.device = {.name = "cpu"},
                                                 .planning = c->planning,
                                                 .trainer = {.slice_limit_bytes = c->slice_limit_bytes}});
    if (c->slice_limit_bytes == TRAINRT_UNLIMITED) {
        assert_true(largest_tensor_bytes(large) / dtype_element_bytes(c->dtype) > BOUNDARY);
    } else {
        assert_true(large->training.plan->cost.copied_bytes[TASK_OUT] > BOUNDARY);
    }
    write_batches(large, small, batch);
    for (int i = 0; i < STEPS; i++) {
        assert_true(fabs(step(large) / step(small) - 1) < tolerance);
        assert_same_logits(large, small, batch, tolerance);
        assert_tensors_agree(large, small, tolerance);
    }
    trainrt_trainer_destroy(large);
    trainrt_trainer_destroy(small);
}

/* ---- A table that is larger than the budget ---- */

enum { TABLE_WIDTH = 4096, ROW_BYTES = TABLE_WIDTH * sizeof(float) };

/* The table starts as zeros, but for the counted rows, each of which one token looks up. */
static trainrt_trainer *lookup(int64_t rows, recipe how)
{
    trainrt_graph *g = new_graph();
    trainrt_value ids = trainrt_graph_input(g, "ids", TRAINRT_I32, SHAPE(COUNTED));
    trainrt_value table = trainrt_graph_parameter(g, "table", SHAPE(rows, TABLE_WIDTH), NULL);
    trainrt_graph_loss(g, classify(g, APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS)));
    static const trainrt_setting settings[] = {{"lr", 10}, {"momentum", 0}};
    how.trainer = (trainrt_trainer_options){
        .optimizer = "sgd", .optimizer_settings = settings, .optimizer_setting_count = COUNT_OF(settings)};
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    for (int32_t place = 0; place < COUNTED; place++) {
        int32_t id = (int32_t)counted_sample(rows, place);
        float row[TABLE_WIDTH];
        for (uint64_t column = 0; column < TABLE_WIDTH; column++) {
            row[column] = (float)(random_at((uint64_t)place, column) % 1000) / 1000;
        }
        assert_ok(trainrt_trainer_write(trainer, "table", (int64_t)id * ROW_BYTES, row, ROW_BYTES, &error));
        assert_ok(trainrt_trainer_write(trainer, "ids", 4 * place, &id, 4, &error));
        assert_ok(trainrt_trainer_write(trainer, "t3", 4 * place, &place, 4, &error));
    }
    return trainer;
}

static void assert_zero_rows(trainrt_trainer *trainer, int64_t first_row, int64_t end_row)
{
    enum { ROWS_AT_ONCE = 256 };
    static char found[ROWS_AT_ONCE * ROW_BYTES], zeros[ROWS_AT_ONCE * ROW_BYTES];
    for (int64_t row = first_row; row < end_row; row += ROWS_AT_ONCE) {
        int64_t bytes = size_min(end_row - row, ROWS_AT_ONCE) * ROW_BYTES;
        assert_ok(trainrt_trainer_read(trainer, "table", row * ROW_BYTES, found, bytes, &error));
        require(memcmp(found, zeros, (size_t)bytes) == 0, "a row from %d on has changed", (int)row);
    }
}

static void a_swapped_table_changes_in_the_rows_that_are_looked_up_and_nowhere_else(void **state)
{
    (void)state;
    const int64_t rows = BOUNDARY / TABLE_WIDTH + PAST_BOUNDARY;
    trainrt_trainer *small = lookup(COUNTED, (recipe){0});
    trainrt_trainer *large =
        lookup(rows, (recipe){.device = {.name = "cpu"}, .planning = {.budget_bytes = GIB}});
    for (int i = 0; i < STEPS; i++) {
        assert_true(fabs(step(large) / step(small) - 1) < 1e-5);
    }
    floats expected = read_floats(small, "table");
    for (int64_t place = 0; place < COUNTED; place++) {
        float row[TABLE_WIDTH];
        assert_ok(trainrt_trainer_read(large, "table", counted_sample(rows, place) * ROW_BYTES, row,
                                       ROW_BYTES, &error));
        assert_true(relative_distance((floats){row, TABLE_WIDTH},
                                      (floats){expected.values + place * TABLE_WIDTH, TABLE_WIDTH}) < 1e-5);
    }
    assert_zero_rows(large, FIRST_COUNTED, counted_sample(rows, FIRST_COUNTED));
    free(expected.values);
    trainrt_trainer_destroy(large);
    trainrt_trainer_destroy(small);
}

#define CASE(name, ...)                                                                                      \
    {                                                                                                        \
        name, activations_train_as_in_a_small_batch, NULL, NULL, &(large_case)                               \
        {                                                                                                    \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }

int main(int argument_count, char **arguments)
{
    const trainrt_plan_options in_ram = {.budget_bytes = 11 * GIB, .policy = "recompute"};
    /* The search would take one slice at a time through the whole step, and have nothing to swap. */
    const trainrt_plan_options swapping = {.budget_bytes = GIB, .policy = "on-demand"};
    const struct CMUnitTest tests[] = {
        CASE("whole: linear and ReLU in f32", dense, 2048, TRAINRT_F32, TRAINRT_UNLIMITED, in_ram),
        CASE("whole: convolutions in f32", convolved, 8 * 8 * 512, TRAINRT_F32, TRAINRT_UNLIMITED, in_ram),
        CASE("whole: layer norm and GELU in bf16", normalised, 2048, TRAINRT_BF16, TRAINRT_UNLIMITED, in_ram),
        CASE("whole: attention in bf16", attended, 32 * 3 * 512, TRAINRT_BF16, TRAINRT_UNLIMITED, in_ram),
        CASE("sliced: linear and ReLU in bf16", dense, 2048, TRAINRT_BF16, 0, swapping),
        cmocka_unit_test(a_swapped_table_changes_in_the_rows_that_are_looked_up_and_nowhere_else),
    };
    if (argument_count > 1) {
        cmocka_set_test_filter(arguments[1]);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
