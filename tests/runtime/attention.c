/* Attention with structure, whole and in tiles, against a plain softmax over a full matrix of scores. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "tests/runtime/support.h"

enum { BATCH = 2, HEADS = 4, KEY_HEADS = 2, WIDTH = 2, MOST_ROWS = 16 };
enum { COLUMNS = HEADS * WIDTH, KEY_COLUMNS = KEY_HEADS * WIDTH };
enum { Q, K, V, PARTS };

/* Whole, by samples, in tiles of a few rows, and in tiles of one. */
static const int64_t SLICE_LIMITS[] = {TRAINRT_UNLIMITED, 512, 100, 1};
static const char *const NAMES[PARTS] = {"q", "k", "v"};

typedef struct {
    const char *name;
    int64_t queries, keys;
    bool is_causal, has_documents, is_packed;
    int64_t window, offset; /* an offset of 0 is left to the default */
    double scale, soft_cap, dropout;
} structure;

static const structure STRUCTURES[] = {
    {"full", 7, 12, .scale = 0.3},
    {"causal", 13, 13, .is_causal = true},
    {"packed", 12, 12, .is_causal = true, .is_packed = true},
    {"window", 16, 16, .is_causal = true, .window = 3},
    {"cache", 5, 14, .is_causal = true, .window = 4},
    {"more queries than keys", 14, 5, .is_causal = true},
    {"a window that leaves the keys", 12, 9, .is_causal = true, .window = 2, .offset = 4},
    {"soft cap", 9, 9, .is_causal = true, .scale = 2, .soft_cap = 1.5},
    {"documents", 16, 16, .has_documents = true},
    {"causal documents", 16, 16, .is_causal = true, .has_documents = true, .is_packed = true, .window = 5},
};

/* Where each sample's two documents end. The rest is padding. */
static const int32_t DOCUMENT_ENDS[BATCH][2] = {{5, 16}, {9, 11}};

static int32_t document_of(int64_t sample, int64_t token)
{
    return token < DOCUMENT_ENDS[sample][0] ? 0 : token < DOCUMENT_ENDS[sample][1] ? 1 : -1;
}

static int64_t elements_of(const structure *s, int part)
{
    return BATCH * (part == Q ? s->queries * COLUMNS : s->keys * KEY_COLUMNS);
}

/* ---- The plain reference ---- */

static bool sees(const structure *s, int64_t sample, int64_t query, int64_t key)
{
    int64_t distance = query + (s->offset != 0 ? s->offset : s->keys - s->queries) - key;
    if (s->has_documents &&
        (document_of(sample, query) < 0 || document_of(sample, query) != document_of(sample, key))) {
        return false;
    }
    return !s->is_causal || (distance >= 0 && (s->window == 0 || distance < s->window));
}

static void attend_plainly(const structure *s, const floats *parts, int64_t row, int64_t head, double *y)
{
    int64_t sample = row / s->queries;
    double total = 0;
    double sums[WIDTH] = {0};
    for (int64_t key = 0; key < s->keys; key++) {
        int64_t at = (sample * s->keys + key) * KEY_COLUMNS + head / (HEADS / KEY_HEADS) * WIDTH;
        double score = 0;
        for (int i = 0; i < WIDTH; i++) {
            score += (double)parts[Q].values[row * COLUMNS + head * WIDTH + i] * parts[K].values[at + i];
        }
        score *= s->scale > 0 ? s->scale : 1 / sqrt(WIDTH);
        score = s->soft_cap > 0 ? s->soft_cap * tanh(score / s->soft_cap) : score;
        double weight = sees(s, sample, row % s->queries, key) ? exp(score) : 0;
        total += weight;
        for (int i = 0; i < WIDTH; i++) {
            sums[i] += weight * parts[V].values[at + i];
        }
    }
    for (int i = 0; i < WIDTH; i++) {
        y[head * WIDTH + i] = total > 0 ? sums[i] / total : 0;
    }
}

/* The results are logits, and row r's target is r % COLUMNS. */
static double plain_loss(const structure *s, const floats *parts, float *results)
{
    double loss = 0;
    for (int64_t row = 0; row < BATCH * s->queries; row++) {
        double y[COLUMNS];
        for (int64_t head = 0; head < HEADS; head++) {
            attend_plainly(s, parts, row, head, y);
        }
        double total = 0;
        for (int i = 0; i < COLUMNS; i++) {
            total += exp(y[i]);
            results[row * COLUMNS + i] = (float)y[i];
        }
        loss += log(total) - y[row % COLUMNS];
    }
    return loss / (double)(BATCH * s->queries);
}

typedef struct {
    float y[BATCH * MOST_ROWS * COLUMNS];
    float gradients[PARTS][BATCH * MOST_ROWS * COLUMNS];
} results;

/* The gradients are finite differences. */
static results plain_results(const structure *s, const floats *parts)
{
    results made = {0};
    for (int part = Q; part < PARTS; part++) {
        for (int64_t i = 0; i < parts[part].count; i++) {
            float value = parts[part].values[i];
            float above = value + 0x1p-12F;
            float below = value - 0x1p-12F;
            parts[part].values[i] = above;
            double rise = plain_loss(s, parts, made.y);
            parts[part].values[i] = below;
            rise -= plain_loss(s, parts, made.y);
            parts[part].values[i] = value;
            made.gradients[part][i] = (float)(rise / ((double)above - below));
        }
    }
    plain_loss(s, parts, made.y);
    return made;
}

/* ---- The runtime ---- */

static trainrt_value named_parameter(trainrt_graph *g, const char *name, const trainrt_shape *shape)
{
    trainrt_state_options options = {.size = sizeof options, .distribution = TRAINRT_NORMAL, .scale = 1};
    return trainrt_graph_parameter(g, name, shape, &options);
}

static trainrt_graph *attention_graph(const structure *s, bool is_rotated)
{
    trainrt_graph *g = new_graph();
    trainrt_value q = named_parameter(g, "q", SHAPE(BATCH, s->queries, COLUMNS));
    trainrt_value k = named_parameter(g, "k", SHAPE(BATCH, s->keys, KEY_COLUMNS));
    trainrt_value v = named_parameter(g, "v", SHAPE(BATCH, s->keys, KEY_COLUMNS));
    trainrt_value targets = trainrt_graph_input(g, "targets", TRAINRT_I32, SHAPE(BATCH, s->queries));
    trainrt_value ranges =
        s->has_documents ? trainrt_graph_input(g, "ranges", TRAINRT_I32, SHAPE(BATCH, s->queries, 2)) : 0;
    if (is_rotated) {
        trainrt_value positions =
            s->has_documents ? trainrt_graph_input(g, "positions", TRAINRT_I32, SHAPE(BATCH, s->queries)) : 0;
        q = APPLY(g, "rotary", VALUES(q, positions), SETTINGS({"heads", HEADS}));
        k = APPLY(g, "rotary", VALUES(k, positions), SETTINGS({"heads", KEY_HEADS}));
        trainrt_graph_output(g, "rotated", q);
    }
    trainrt_setting settings[8] = {{"heads", HEADS},
                                   {"causal", s->is_causal},
                                   {"sliding_window", (double)s->window},
                                   {"soft_cap", s->soft_cap},
                                   {"probability", s->dropout}};
    int32_t count = 5;
    if (s->offset != 0) {
        settings[count++] = (trainrt_setting){"offset", (double)s->offset};
    }
    if (s->scale > 0) {
        settings[count++] = (trainrt_setting){"scale", s->scale};
    }
    if (s->is_packed) {
        q = APPLY(g, "concat", VALUES(q, k, v), NO_SETTINGS);
        k = v = 0;
        settings[count++] = (trainrt_setting){"key_heads", KEY_HEADS};
    }
    trainrt_value y = trainrt_graph_apply(g, "attention", NULL, VALUES(q, k, v, ranges), settings, count);
    trainrt_graph_output(g, "y", y);
    trainrt_graph_loss(g, APPLY(g, "cross_entropy", VALUES(y, targets), NO_SETTINGS));
    return g;
}

static void write_ids(trainrt_trainer *trainer, const char *name, const int32_t *ids, int64_t count)
{
    assert_ok(trainrt_trainer_write(trainer, name, 0, ids, count * (int64_t)sizeof *ids, &error));
}

/* At a rate of 0 the weights stay as they are, and after one step SGD's momentum is the gradient. */
static trainrt_trainer *ready_trainer(const structure *s, bool is_rotated, const char *device_name,
                                      trainrt_dtype dtype, int64_t slice_bytes)
{
    trainrt_graph *g = attention_graph(s, is_rotated);
    trainrt_trainer *trainer =
        new_trainer(g, (recipe){.device = {.name = device_name},
                                .trainer = {.optimizer = "sgd",
                                            .optimizer_settings = &(trainrt_setting){"lr", 0},
                                            .optimizer_setting_count = 1,
                                            .dtype = dtype,
                                            .slice_limit_bytes = slice_bytes}});
    trainrt_graph_destroy(g);
    int32_t targets[BATCH * MOST_ROWS];
    int32_t positions[BATCH * MOST_ROWS];
    int32_t ranges[BATCH * MOST_ROWS][2];
    int64_t rows = BATCH * s->queries;
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *ends = DOCUMENT_ENDS[row / s->queries];
        int32_t document = document_of(row / s->queries, row % s->queries);
        targets[row] = (int32_t)(row % COLUMNS);
        ranges[row][0] = document == 1 ? ends[0] : 0;
        ranges[row][1] = document < 0 ? 0 : ends[document];
        positions[row] = (int32_t)(row % s->queries) - ranges[row][0];
    }
    write_ids(trainer, "targets", targets, rows);
    if (s->has_documents) {
        write_ids(trainer, "ranges", &ranges[0][0], 2 * rows);
    }
    if (s->has_documents && is_rotated) {
        write_ids(trainer, "positions", positions, rows);
    }
    return trainer;
}

static void copy_out(trainrt_trainer *trainer, const char *name, float *values)
{
    floats read = read_floats(trainer, name);
    memcpy(values, read.values, (size_t)read.count * sizeof *values);
    free(read.values);
}

/* It destroys the trainer. */
static results step_once(trainrt_trainer *trainer)
{
    results made = {0};
    step(trainer);
    copy_out(trainer, "y", made.y);
    for (int part = Q; part < PARTS; part++) {
        char name[32];
        snprintf(name, sizeof name, "%s.momentum_buffer", NAMES[part]);
        copy_out(trainer, name, made.gradients[part]);
    }
    trainrt_trainer_destroy(trainer);
    return made;
}

static double distance_between(const structure *s, results *found, results *expected)
{
    double distance =
        relative_distance((floats){found->y, elements_of(s, Q)}, (floats){expected->y, elements_of(s, Q)});
    for (int part = Q; part < PARTS; part++) {
        int64_t count = elements_of(s, part);
        distance += relative_distance((floats){found->gradients[part], count},
                                      (floats){expected->gradients[part], count});
    }
    return distance;
}

static void check_everywhere(const structure *s, bool is_rotated, results *expected)
{
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (size_t i = 0; i < 2 * COUNT_OF(SLICE_LIMITS); i++) {
            trainrt_dtype dtype = i % 2 == 0 ? TRAINRT_F32 : TRAINRT_BF16;
            results found = step_once(ready_trainer(s, is_rotated, *device_name, dtype, SLICE_LIMITS[i / 2]));
            double distance = distance_between(s, &found, expected);
            require(distance < (dtype == TRAINRT_F32 ? 2e-5 : 0.06),
                    "%s on %s, dtype %d, slices of %lld: off by %g", s->name, *device_name, dtype,
                    (long long)SLICE_LIMITS[i / 2], distance);
        }
    }
}

/* ---- Tests ---- */

static void results_and_gradients_match_a_plain_softmax(void **state)
{
    (void)state;
    for (const structure *s = STRUCTURES; s < STRUCTURES + COUNT_OF(STRUCTURES); s++) {
        trainrt_trainer *probe = ready_trainer(s, false, "ref", TRAINRT_F32, TRAINRT_UNLIMITED);
        floats parts[PARTS] = {read_floats(probe, "q"), read_floats(probe, "k"), read_floats(probe, "v")};
        results expected = plain_results(s, parts);
        check_everywhere(s, false, &expected);
        for (int part = Q; part < PARTS; part++) {
            free(parts[part].values);
        }
        trainrt_trainer_destroy(probe);
    }
}

static void dropout_and_positions_do_not_depend_on_the_slices(void **state)
{
    (void)state;
    static const structure DROPPING[] = {
        {"dropout", 16, 16, .is_causal = true, .dropout = 0.4},
        {"dropout in documents", 16, 16, .has_documents = true, .is_packed = true, .dropout = 0.4}};
    for (const structure *s = DROPPING; s < DROPPING + COUNT_OF(DROPPING); s++) {
        results expected = step_once(ready_trainer(s, true, "ref", TRAINRT_F32, TRAINRT_UNLIMITED));
        check_everywhere(s, true, &expected);
    }
}

static const structure DOCUMENTS = {"documents", 16, 16, .is_causal = true, .has_documents = true};

/* With heads of one pair, the angle is the position. */
static void rotary_turns_by_the_given_positions(void **state)
{
    (void)state;
    trainrt_trainer *trainer = ready_trainer(&DOCUMENTS, true, "ref", TRAINRT_F32, 100);
    step(trainer);
    floats q = read_floats(trainer, "q");
    floats rotated = read_floats(trainer, "rotated");
    for (int64_t token = 0; token < DOCUMENTS.queries; token++) {
        double angle = (double)(token - (document_of(0, token) == 1 ? DOCUMENT_ENDS[0][0] : 0));
        const float *pair = q.values + token * COLUMNS;
        assert_true(fabs(rotated.values[token * COLUMNS] - (pair[0] * cos(angle) - pair[1] * sin(angle))) <
                    1e-5);
    }
    free(q.values);
    free(rotated.values);
    trainrt_trainer_destroy(trainer);
}

/* Of the first sample's first document, and of everything after it. */
static void compare_documents(const float *a, const float *b, int64_t columns)
{
    int64_t first = DOCUMENT_ENDS[0][0] * columns;
    assert_memory_not_equal(a, b, (size_t)first * sizeof *a);
    for (int64_t i = first; i < BATCH * DOCUMENTS.queries * columns; i++) {
        require(a[i] == b[i], "element %lld changed", (long long)i);
    }
}

static void changing_one_document_changes_no_other(void **state)
{
    (void)state;
    static const float OTHER[] = {30, -20, 10, 50, -40, 60, 7, -9};
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        for (size_t i = 0; i < COUNT_OF(SLICE_LIMITS); i++) {
            results before =
                step_once(ready_trainer(&DOCUMENTS, true, *device_name, TRAINRT_F32, SLICE_LIMITS[i]));
            trainrt_trainer *changed =
                ready_trainer(&DOCUMENTS, true, *device_name, TRAINRT_F32, SLICE_LIMITS[i]);
            for (int part = Q; part < PARTS; part++) {
                assert_ok(
                    trainrt_trainer_write(changed, NAMES[part], sizeof OTHER, OTHER, sizeof OTHER, &error));
            }
            results after = step_once(changed);
            compare_documents(before.y, after.y, COLUMNS);
            for (int part = Q; part < PARTS; part++) {
                compare_documents(before.gradients[part], after.gradients[part],
                                  part == Q ? COLUMNS : KEY_COLUMNS);
            }
        }
    }
}

enum { LONG_TOKENS = 256, LONG_WIDTH = 16, LONG_SLICE_BYTES = 2048 };

static trainrt_value project(trainrt_graph *g, trainrt_value x)
{
    return APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(LONG_WIDTH, LONG_WIDTH), 0.3)), NO_SETTINGS);
}

/* Two blocks of a decoder, over one sample. */
static trainrt_graph *long_network(int64_t window)
{
    trainrt_graph *g = new_graph();
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(1, LONG_TOKENS));
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, parameter(g, SHAPE(11, LONG_WIDTH), 1)), NO_SETTINGS);
    for (int block = 0; block < 2; block++) {
        trainrt_value q = APPLY(g, "rotary", VALUES(project(g, x)), SETTINGS({"heads", 2}));
        trainrt_value k = APPLY(g, "rotary", VALUES(project(g, x)), SETTINGS({"heads", 2}));
        trainrt_value y = APPLY(
            g, "attention", VALUES(q, k, project(g, x)),
            SETTINGS({"heads", 2}, {"causal", 1}, {"sliding_window", (double)window}, {"probability", 0.1}));
        x = APPLY(g, "add", VALUES(x, project(g, y)), NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static void a_long_sample_trains_to_the_same_bits_in_any_budget(void **state)
{
    (void)state;
    trainrt_graph *g = long_network(0);
    for (int32_t accumulates = 0; accumulates <= 1; accumulates++) {
        recipe how = {
            .device = {.name = TEST_DEVICES[TEST_DEVICES[1] != NULL]},
            .trainer = {.slice_limit_bytes = LONG_SLICE_BYTES, .evaluates = 1, .accumulates = accumulates}};
        trainrt_trainer *roomy = new_trainer(g, how);
        assert_true(largest_tensor_bytes(roomy) <= LONG_SLICE_BYTES);
        outcome expected = train_briefly(roomy);
        how.planning.budget_bytes = smallest_budget(g, how);
        trainrt_trainer *tight = new_trainer(g, how);
        outcome found = train_briefly(tight);
        assert_true(outcomes_equal(&found, &expected));
        trainrt_trainer_destroy(roomy);
        trainrt_trainer_destroy(tight);
    }
    trainrt_graph_destroy(g);
}

typedef struct {
    int32_t nodes;
    double flops;
} attention_work;

static attention_work forward_work(int64_t window, int64_t slice_bytes)
{
    trainrt_graph *g = long_network(window);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.slice_limit_bytes = slice_bytes}});
    const step_graph *built = trainer->training.compiled.graph;
    attention_work work = {0};
    for (int32_t i = 0; i < built->node_count; i++) {
        const graph_node *node = built->nodes[i];
        if (text_equal(node->op->name, "attention")) {
            work.nodes++;
            work.flops += node->op->flops(&node->signature);
        }
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    return work;
}

/* There are 8 blocks of 32 tokens, in each of two layers. */
static void masked_tiles_cost_nothing(void **state)
{
    (void)state;
    assert_int_equal(forward_work(0, LONG_SLICE_BYTES).nodes, 2 * (8 * 9 / 2));
    assert_int_equal(forward_work(16, LONG_SLICE_BYTES).nodes, 2 * (8 + 7));
    const double flops_per_pair = 2 * 2 * 2 * LONG_WIDTH;
    for (int64_t slice_bytes = 0; slice_bytes <= LONG_SLICE_BYTES; slice_bytes += LONG_SLICE_BYTES) {
        assert_true(forward_work(0, slice_bytes).flops == flops_per_pair * LONG_TOKENS * LONG_TOKENS / 2);
        assert_true(forward_work(16, slice_bytes).flops == flops_per_pair * 16 * (LONG_TOKENS - 8));
    }
}

/* The first block's sum for the first tokens is made before its attention for the later ones. */
static void a_long_sample_goes_through_a_block_piece_by_piece(void **state)
{
    (void)state;
    trainrt_graph *g = long_network(0);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = {.slice_limit_bytes = LONG_SLICE_BYTES}});
    const step_graph *built = trainer->training.compiled.graph;
    int32_t tiles = 0;
    for (int32_t i = 0; !text_equal(built->nodes[i]->op->name, "add"); i++) {
        tiles += text_equal(built->nodes[i]->op->name, "attention") ? 1 : 0;
    }
    assert_int_equal(tiles, 1);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

/* The activations are 8 GiB either way, and are only planned. */
static void only_a_very_long_sample_raises_the_default_slice_limit(void **state)
{
    (void)state;
    for (int64_t samples = 1; samples <= 2; samples++) {
        trainrt_graph *g = new_graph();
        trainrt_value ids = input(g, TRAINRT_I32, SHAPE(samples, (1 << 20) / samples));
        trainrt_graph_loss(
            g, classify(g, APPLY(g, "embedding", VALUES(ids, parameter(g, SHAPE(2, 2048), 1)), NO_SETTINGS)));
        trainrt_trainer *trainer = new_trainer(g, (recipe){.planning = {.budget_bytes = GIB}});
        assert_int_equal(largest_tensor_bytes(trainer), 128 * MIB / samples);
        trainrt_trainer_destroy(trainer);
        trainrt_graph_destroy(g);
    }
}

static void inputs_that_do_not_fit_together_are_refused(void **state)
{
    (void)state;
    const struct {
        int64_t k_columns, v_rows, range_columns;
        trainrt_setting setting;
        const char *words;
    } cases[] = {{4, 0, 2, {"causal", 1}, "k and v together"},
                 {4, 6, 2, {"causal", 1}, "v must be f32 [2, 5, 4]"},
                 {6, 5, 2, {"causal", 1}, "4 heads cannot share 3"},
                 {5, 5, 2, {"causal", 1}, "k must be f32 [2, 5, 4]"},
                 {4, 5, 1, {"causal", 1}, "the ranges must be i32 [2, 3, 2]"},
                 {4, 5, 2, {"offset", 1}, "an offset needs causal"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trainrt_graph *g = new_graph();
        trainrt_value q = parameter(g, SHAPE(2, 3, 8), 1);
        trainrt_value k = parameter(g, SHAPE(2, 5, cases[i].k_columns), 1);
        trainrt_value v = cases[i].v_rows > 0 ? parameter(g, SHAPE(2, cases[i].v_rows, 4), 1) : 0;
        trainrt_value ranges = input(g, TRAINRT_I32, SHAPE(2, 3, cases[i].range_columns));
        APPLY(g, "attention", VALUES(q, k, v, ranges), SETTINGS({"heads", 4}, cases[i].setting));
        assert_fails(trainrt_graph_status(g, &error), TRAINRT_INVALID, cases[i].words);
        trainrt_graph_destroy(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_and_gradients_match_a_plain_softmax),
        cmocka_unit_test(dropout_and_positions_do_not_depend_on_the_slices),
        cmocka_unit_test(rotary_turns_by_the_given_positions),
        cmocka_unit_test(changing_one_document_changes_no_other),
        cmocka_unit_test(a_long_sample_trains_to_the_same_bits_in_any_budget),
        cmocka_unit_test(masked_tiles_cost_nothing),
        cmocka_unit_test(a_long_sample_goes_through_a_block_piece_by_piece),
        cmocka_unit_test(only_a_very_long_sample_raises_the_default_slice_limit),
        cmocka_unit_test(inputs_that_do_not_fit_together_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
