/* The form of an update, which is the size of its groups and its lateness, changes the time and no result. */
#include <math.h>

#include "base/text.h"
#include "tests/runtime/forms.h"

/* These networks have dropout, batch norm, tied and frozen weights, and a loss in chunks. */
static void every_form_gives_the_same_bits(void **state)
{
    (void)state;
    const struct {
        int64_t micro_batches;
        bool clips;
        trainrt_dtype dtype;
        trainrt_dtype state_dtype;
    } cases[] = {
        {4, true, TRAINRT_F32, TRAINRT_F32},  {1, true, TRAINRT_BF16, TRAINRT_F32},
        {6, false, TRAINRT_F32, TRAINRT_F32}, {2, true, TRAINRT_BF16, TRAINRT_BF16},
        {1, true, TRAINRT_F32, TRAINRT_BF16}, {3, false, TRAINRT_BF16, TRAINRT_BF16},
        {1, true, TRAINRT_F32, TRAINRT_F32},
    };
    for (uint64_t seed = 0; seed < COUNT_OF(cases); seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = update_recipe(cases[seed].micro_batches, cases[seed].clips);
        how.device.name = seed % 3 == 0 && TEST_DEVICES[1] != NULL ? TEST_DEVICES[1] : TEST_DEVICES[0];
        how.device.threads = 1;
        how.trainer.dtype = cases[seed].dtype;
        how.trainer.state_dtype = cases[seed].state_dtype;
        check_every_form(g, how, 0.05 + 0.15 * (double)(seed % 3));
        trainrt_graph_destroy(g);
    }
}

enum { WIDTH = 64, BLOCKS = 8 };

/* Residual blocks whose weights are large beside their activations. With `rank`, they are frozen and have
 * low-rank adapters. */
static trainrt_graph *residual_network(int64_t rank)
{
    trainrt_graph *g = new_graph();
    trainrt_state_options options = {
        .size = sizeof options, .distribution = TRAINRT_NORMAL, .scale = 0.1, .frozen = rank > 0};
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(4, WIDTH));
    for (int block = 0; block < BLOCKS; block++) {
        char names[2][8] = {{'u', (char)('0' + block)}, {'d', (char)('0' + block)}};
        trainrt_value up = trainrt_graph_parameter(g, names[0], SHAPE(2 * WIDTH, WIDTH), &options);
        trainrt_value down = trainrt_graph_parameter(g, names[1], SHAPE(WIDTH, 2 * WIDTH), &options);
        trainrt_value hidden = APPLY(g, "linear", VALUES(x, up), NO_SETTINGS);
        if (rank > 0) {
            trainrt_value low =
                APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(rank, WIDTH), 0.1)), NO_SETTINGS);
            hidden = APPLY(g, "linear", VALUES(low, parameter(g, SHAPE(2 * WIDTH, rank), 0.1), 0, hidden),
                           NO_SETTINGS);
        }
        hidden = APPLY(g, "gelu", VALUES(hidden), NO_SETTINGS);
        x = APPLY(g, "linear", VALUES(hidden, down, 0, x), NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static recipe residual_recipe(int64_t micro_batches, bool clips)
{
    recipe how = update_recipe(micro_batches, clips);
    how.trainer.slice_limit_bytes = 0;
    return how;
}

static void adapters_and_narrow_moments_give_the_same_bits(void **state)
{
    (void)state;
    for (int adapts = 0; adapts <= 1; adapts++) {
        trainrt_graph *g = residual_network(adapts ? 2 : 0);
        recipe how = residual_recipe(2, true);
        how.trainer.optimizer = adapts ? "sgd" : "adamw-8bit";
        how.trainer.dtype = TRAINRT_BF16;
        check_every_form(g, how, 0.2);
        trainrt_graph_destroy(g);
    }
}

/* Two layers move the same running statistics, which must see one micro-batch after another. */
static void shared_statistics_keep_their_order(void **state)
{
    (void)state;
    trainrt_graph *g = new_graph();
    trainrt_value mean = trainrt_graph_buffer(g, "mean", SHAPE(WIDTH), NULL);
    trainrt_value variance = trainrt_graph_buffer(g, "variance", SHAPE(WIDTH), NULL);
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(4, WIDTH));
    for (int i = 0; i < 4; i++) {
        x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(WIDTH, WIDTH), 0.1)), NO_SETTINGS);
        x = APPLY(g, "batch_norm",
                  VALUES(x, parameter(g, SHAPE(WIDTH), 1), parameter(g, SHAPE(WIDTH), 1), mean, variance),
                  NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    check_every_form(g, residual_recipe(2, false), 0.05);
    trainrt_graph_destroy(g);
}

static int64_t count_nodes(const trainer_program *program, const char *op)
{
    int64_t count = 0;
    for (int32_t i = 0; i < program->compiled.graph->node_count; i++) {
        count += text_equal(program->compiled.graph->nodes[i]->op->name, op);
    }
    return count;
}

static void a_group_fetches_and_casts_weights_once(void **state)
{
    (void)state;
    trainrt_graph *g = residual_network(0);
    recipe how = residual_recipe(8, false);
    how.trainer.dtype = TRAINRT_BF16;
    trainrt_trainer *single =
        trainer_in_form(g, residual_recipe(1, false), (update_form){.group_size = 1}, 0.1);
    trainrt_trainer *grouped = trainer_in_form(g, how, (update_form){.group_size = 8}, 0.1);
    assert_true(grouped->training.plan->cost.copied_bytes[TASK_IN] <
                2 * single->training.plan->cost.copied_bytes[TASK_IN]);
    const trainrt_trace *trace = trainrt_trainer_trace(grouped);
    int casts = 0;
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        casts += text_equal(trace->tensors[id].name, "u0.cast");
    }
    assert_int_equal(casts, 1);
    assert_int_equal(count_nodes(&grouped->training, "linear_backward_weight"), 2 * BLOCKS * 8);
    assert_int_equal(count_nodes(&grouped->training, "accumulate"), 0);
    assert_int_equal(trainrt_trainer_tensor_count(grouped),
                     trainrt_trainer_tensor_count(single)); /* no sums */
    trainrt_trainer_destroy(single);
    trainrt_trainer_destroy(grouped);
    trainrt_graph_destroy(g);
}

static double sum_program_seconds(const trainrt_trainer *trainer)
{
    double seconds = 0;
    int64_t runs = 0;
    trainrt_program_report program = {.size = sizeof program};
    for (int32_t i = 0; trainrt_trainer_program(trainer, i, &program, NULL) == TRAINRT_OK; i++) {
        seconds += (double)program.runs * program.plan->cost.seconds;
        runs += program.runs;
    }
    assert_int_equal(runs * describe_trainer(trainer).group_size, trainer->update_size);
    return seconds;
}

static void the_trainer_groups_only_where_that_gains(void **state)
{
    (void)state;
    if (TEST_DEVICES[1] == NULL) {
        skip(); /* on ref, compute hides every copy */
    }
    trainrt_graph *g = residual_network(0);
    recipe how = residual_recipe(8, true);
    how.device = (trainrt_device_options){.name = "cpu", .threads = 1, .link_bytes_per_s = 2e8};
    trainrt_trainer *roomy = new_trainer(g, how);
    assert_true(describe_trainer(roomy).group_size == 1 && !describe_trainer(roomy).updates_late);

    how.planning.budget_share = 0.2;
    trainrt_trainer *tight = new_trainer(g, how);
    assert_true(describe_trainer(tight).group_size > 1);
    assert_true(describe_trainer(tight).unconstrained_bytes == describe_trainer(roomy).unconstrained_bytes);
    assert_true(fabs(sum_program_seconds(tight) / describe_trainer(tight).update_seconds - 1) < 1e-12);
    recipe one_by_one = how;
    one_by_one.trainer.micro_batches = 0;
    one_by_one.trainer.accumulates = 1;
    trainrt_trainer *plain = new_trainer(g, one_by_one);
    assert_true(describe_trainer(tight).update_seconds <
                plain->training.plan->cost.seconds + 7 * describe_trainer(plain).accumulation_seconds);

    history expected = plain_history(g, how);
    assert_same_history(tight, 8, &expected);
    how.planning = (trainrt_plan_options){.budget_bytes = 0};
    how.planning.budget_bytes = smallest_budget(g, how);
    assert_ok(try_trainer(g, how, &tight, &error));
    trainrt_trainer_destroy(tight);
    trainrt_trainer_destroy(roomy);
    trainrt_trainer_destroy(plain);
    trainrt_graph_destroy(g);
}

static void a_limit_on_writes_is_met_by_the_whole_update(void **state)
{
    (void)state;
    if (TEST_DEVICES[1] == NULL) {
        skip();
    }
    trainrt_graph *g = residual_network(0);
    recipe how = residual_recipe(8, true);
    how.device = (trainrt_device_options){.name = "cpu", .threads = 1};
    how.planning.budget_share = 0.2;
    trainrt_trainer *trainer = NULL;
    /* Enough to write the weights, the moments and the sums once, but not the sums eight times. */
    how.planning.disk_write_bytes = 5 * (int64_t)sizeof(float) * BLOCKS * 4 * WIDTH * WIDTH;
    assert_ok(try_trainer(g, how, &trainer, &error));
    int64_t written_bytes = 0;
    trainrt_program_report program = {.size = sizeof program};
    for (int32_t i = 0; trainrt_trainer_program(trainer, i, &program, NULL) == TRAINRT_OK; i++) {
        written_bytes += program.runs * program.plan->cost.copied_bytes[TASK_OUT];
    }
    assert_in_range(written_bytes, 1, how.planning.disk_write_bytes);
    trainrt_trainer_destroy(trainer);
    how.planning.disk_write_bytes /= 10;
    assert_fails(try_trainer(g, how, &trainer, &error), TRAINRT_DOES_NOT_FIT, "limit on writes");
    trainrt_graph_destroy(g);
}

/* Each use of the state comes while an update waits. */
static void a_late_update_comes_before_any_use_of_the_state(void **state)
{
    (void)state;
    trainrt_graph *g = residual_network(0);
    recipe how = residual_recipe(2, true);
    trainrt_trainer *prompt = new_trainer(g, how);
    trainrt_trainer *late = trainer_in_form(g, how, (update_form){.group_size = 1, .is_late = true}, 0.1);
    test_path path = scratch_path("late.ckpt");
    const float weights[WIDTH] = {1};
    enum { READ, WRITE, SAVE, LOAD, USE_COUNT };
    for (int use = 0; use < USE_COUNT; use++) {
        assert_true(take_update(late, 2) == take_update(prompt, 2));
        assert_true(late->late.is_pending);
        if (use == WRITE) {
            assert_ok(trainrt_trainer_write(late, "u0", 0, weights, sizeof weights, &error));
            assert_ok(trainrt_trainer_write(prompt, "u0", 0, weights, sizeof weights, &error));
        } else if (use == SAVE) {
            assert_ok(trainrt_trainer_save(late, path.text, NULL, &error));
            assert_ok(trainrt_trainer_load(prompt, path.text, &error));
        } else if (use == LOAD) {
            assert_ok(trainrt_trainer_load(late, path.text, &error));
            assert_ok(trainrt_trainer_load(prompt, path.text, &error));
        }
        assert_tensors_agree(late, prompt, 0);
    }
    trainrt_trainer_destroy(prompt);
    trainrt_trainer_destroy(late);
    trainrt_graph_destroy(g);
}

/* The first step has no update to apply, so only the second times one. */
static void all_programs_get_the_measured_times(void **state)
{
    (void)state;
    trainrt_graph *g = residual_network(0);
    trainrt_trainer *trainer =
        trainer_in_form(g, residual_recipe(2, true), (update_form){.group_size = 1, .is_late = true}, 0.3);
    for (int i = 0; i < PROFILED_STEPS; i++) {
        take_update(trainer, 2);
    }
    const trainrt_plan *plan = trainer->training.plan;
    int updates = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        const plan_task *task = &plan->tasks[i];
        if (task->kind == TASK_RUN &&
            text_equal(trainer->training.compiled.graph->nodes[task->index]->op->name, "adamw")) {
            assert_true(trainer->task_seconds[i] == trainer->task_seconds[plan->task_count + i]);
            updates++;
        }
    }
    assert_int_equal(updates, 2 * BLOCKS);

    make_up_times(trainer, 0.25, 1e9);
    bool replanned = false;
    assert_ok(trainer_replan(trainer, &replanned, &error));
    const compiled_program *others[] = {&trainer->accumulation.compiled, &trainer->finishing.compiled};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        for (int32_t op = 0; op < others[i]->trace->op_count; op++) {
            bool is_measured =
                others[i]->graph->nodes[op]->op != &OP_SQUARED_NORM; /* the first group has none */
            assert_int_equal(others[i]->trace->ops[op].seconds == 0.25, is_measured);
        }
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

/* The rules hold in the plain form too, so that no budget decides what a caller may do. */
static void calls_out_of_turn_are_refused(void **state)
{
    (void)state;
    trainrt_graph *g = residual_network(0);
    trainrt_trainer *trainer = new_trainer(g, residual_recipe(2, false));
    float value;
    feed(trainer, 0);
    assert_fails(trainrt_trainer_step(trainer, NULL, &error), TRAINRT_INVALID, "only 0 came before");
    assert_ok(trainrt_trainer_accumulate(trainer, 0.5, &error));
    assert_fails(trainrt_trainer_accumulate(trainer, 0.1, &error), TRAINRT_INVALID,
                 "the last of an update's 2");
    assert_fails(trainrt_trainer_evaluate(trainer, &error), TRAINRT_INVALID, "`micro_batches`");
    assert_fails(trainrt_trainer_read(trainer, "u0", 0, &value, sizeof value, &error), TRAINRT_INVALID,
                 "`micro_batches`");
    assert_fails(trainrt_trainer_read(trainer, "loss", 0, &value, sizeof value, &error), TRAINRT_INVALID,
                 "exists only after");
    step(trainer);
    assert_ok(trainrt_trainer_read(trainer, "u0", 0, &value, sizeof value, &error));
    assert_fails(trainrt_trainer_read(trainer, "loss", 0, &value, sizeof value, &error), TRAINRT_INVALID,
                 "exists only after");
    trainrt_trainer_destroy(trainer);
    assert_fails(try_trainer(g, residual_recipe(-1, false), &trainer, &error), TRAINRT_INVALID, "negative");
    trainrt_graph_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_same_bits),
        cmocka_unit_test(adapters_and_narrow_moments_give_the_same_bits),
        cmocka_unit_test(shared_statistics_keep_their_order),
        cmocka_unit_test(a_group_fetches_and_casts_weights_once),
        cmocka_unit_test(the_trainer_groups_only_where_that_gains),
        cmocka_unit_test(a_limit_on_writes_is_met_by_the_whole_update),
        cmocka_unit_test(a_late_update_comes_before_any_use_of_the_state),
        cmocka_unit_test(all_programs_get_the_measured_times),
        cmocka_unit_test(calls_out_of_turn_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
