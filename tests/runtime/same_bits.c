/* The budget changes the time and never the result: random networks, budgets, policies and queue orders. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "runtime/devices/builtin.h"
#include "runtime/trainer/state/tensors.h"
#include "tests/runtime/support.h"

static const trainrt_setting CLIPPED[] = {{"lr", 0.01}, {"clip", 0.5}};

/* All that may change the bits. */
static recipe random_recipe(random_stream *random, const char *device_name)
{
    recipe how = {.device = {.name = device_name}, .planning = {.budget_bytes = TRAINRT_UNLIMITED}};
    how.trainer.optimizer = random_below(random, 2) == 0 ? "adamw" : "sgd";
    how.trainer.optimizer_settings = CLIPPED;
    how.trainer.optimizer_setting_count = 1 + (int32_t)random_below(random, 2);
    how.trainer.dtype = random_below(random, 4) == 0 ? TRAINRT_BF16 : TRAINRT_F32;
    how.trainer.slice_limit_bytes = random_below(random, 2) == 0 ? 0 : 1500 + random_below(random, 2000);
    how.trainer.evaluates = 1;
    how.trainer.accumulates = random_below(random, 4) == 0;
    return how;
}

typedef struct {
    int64_t swapping;
    int64_t replaying;
    int64_t spilling; /* to a third tier */
} plan_counts;

static const char *random_policy(random_stream *random)
{
    int32_t count = 0;
    while (trainrt_policy_name(count) != NULL) {
        count++;
    }
    require(count > 0, "there are no policies");
    return trainrt_policy_name((int32_t)random_below(random, count));
}

/* Gives the host less than a plan with two tiers took. That may be too little for any plan. */
static void check_spilling(const trainrt_graph *g, recipe how, const outcome *expected, random_stream *random,
                           plan_counts *counts)
{
    how.planning.host_budget_bytes = how.planning.host_budget_bytes * (40 + random_below(random, 50)) / 100;
    how.planning.disk_budget_bytes = 16 * MIB;
    trainrt_trainer *trainer = NULL;
    trainrt_error refusal;
    if (try_trainer(g, how, &trainer, &refusal) != TRAINRT_OK) {
        require(refusal.status == TRAINRT_DOES_NOT_FIT, "%s", refusal.message);
        return;
    }
    ref_device_scramble(trainer->device, random_next(random));
    counts->spilling += trainer->training.plan->cost.copied_bytes[TASK_WRITE] > 0;
    outcome got = train_briefly(trainer);
    require(outcomes_equal(&got, expected), "a network differs with %d bytes of host",
            (int)how.planning.host_budget_bytes);
    assert_true(trainer->tier_bytes[TIER_HOST] <= how.planning.host_budget_bytes);
    trainrt_trainer_destroy(trainer);
}

/* The first trial is `auto` at the smallest budget. A policy that does not fit must name a budget in
 * which it does. */
static void check_network(uint64_t seed, const char *device_name, int trials, plan_counts *counts)
{
    random_stream random = random_start(seed);
    trainrt_graph *g = random_network(seed);
    recipe how = random_recipe(&random, device_name);
    trainrt_trainer *trainer = new_trainer(g, how);
    outcome expected = train_briefly(trainer);
    int64_t least = smallest_budget(g, how);
    int64_t spread = size_max(describe_trace(trainer).unconstrained_bytes - least, 1);
    trainrt_trainer_destroy(trainer);

    for (int trial = 0; trial < trials; trial++) {
        how.planning.budget_bytes = least + (trial == 0 ? 0 : random_below(&random, spread));
        how.planning.policy = trial < 2 ? "auto" : random_policy(&random);
        trainrt_error refusal;
        if (try_trainer(g, how, &trainer, &refusal) != TRAINRT_OK) {
            require(trial >= 2 && refusal.status == TRAINRT_DOES_NOT_FIT, "network %d: %s", (int)seed,
                    refusal.message);
            how.planning.budget_bytes = refusal.working_budget_bytes;
            trainer = new_trainer(g, how);
        }
        if (device_name == TEST_DEVICES[0]) {
            ref_device_scramble(trainer->device, random_next(&random));
        }
        assert_true(trainer->tier_bytes[TIER_DEVICE] <= how.planning.budget_bytes);
        counts->swapping += trainer->training.plan->cost.copied_bytes[TASK_OUT] > 0;
        counts->replaying += trainer->training.plan->cost.replays > 0;
        outcome got = train_briefly(trainer);
        require(outcomes_equal(&got, &expected), "network %d on %s differs under %s in %d bytes", (int)seed,
                device_name, how.planning.policy, (int)how.planning.budget_bytes);
        recipe spilling = how;
        spilling.planning.host_budget_bytes = trainer->tier_bytes[TIER_HOST];
        trainrt_trainer_destroy(trainer);
        if (device_name == TEST_DEVICES[0] && trial == (int)(seed % 2)) {
            check_spilling(g, spilling, &expected, &random, counts);
        }
    }
    trainrt_graph_destroy(g);
}

static void budgets_and_orders_give_the_same_bits(void **state)
{
    (void)state;
    const char *more = getenv("TRAINRT_TEST_NETWORKS");
    uint64_t network_count = more != NULL ? strtoull(more, NULL, 10) : 24;
    for (int device_index = 0; TEST_DEVICES[device_index] != NULL; device_index++) {
        plan_counts counts = {0};
        for (uint64_t seed = 0; seed < network_count / (device_index == 0 ? 1 : 4); seed++) {
            check_network(seed, TEST_DEVICES[device_index], 5, &counts);
        }
        assert_true(counts.swapping > 0 && counts.replaying > 0);
        assert_true(device_index > 0 || 4 * (uint64_t)counts.spilling > network_count);
    }
}

/* Runs one step without one wait, under a few orders. */
static bool shows_without_wait(trainrt_trainer *trainer, device_task *task, int queue,
                               const char *expected_hash, double expected_loss)
{
    int32_t wait = task->waits.on[queue];
    task->waits.on[queue] = NO_TASK;
    bool shows = false;
    for (uint64_t order = 0; order < 12 && !shows; order++) {
        /* The next write and the step then initialize every tensor again. */
        memset(trainer->records, 0, (size_t)trainrt_trainer_tensor_count(trainer) * sizeof(tensor_record));
        trainer->steps = 0;
        trainer->timed_steps = 0; /* so that the plan stays */
        ref_device_scramble(trainer->device, order);
        feed(trainer, 0);
        double loss = step(trainer);
        char hash[TRAINRT_HASH_TEXT_BYTES];
        assert_ok(trainrt_trainer_state_hash(trainer, hash, &error));
        shows = loss != expected_loss || strcmp(hash, expected_hash) != 0;
    }
    task->waits.on[queue] = wait;
    return shows;
}

/* Shows that the test of scrambled orders can fail. Not every dropped wait shows, since a few guard bytes
 * that hold the same value either way. */
static void a_missing_wait_changes_the_bits(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(3);
    recipe how = {.planning = {.policy = "swap"}, .trainer = {.slice_limit_bytes = 2048}};
    how.planning.budget_bytes = 2 * smallest_budget(g, how);
    trainrt_trainer *trainer = new_trainer(g, how);
    feed(trainer, 0);
    double loss = step(trainer);
    char hash[TRAINRT_HASH_TEXT_BYTES];
    assert_ok(trainrt_trainer_state_hash(trainer, hash, &error));

    int tried[TASK_KIND_COUNT][QUEUE_COUNT] = {{0}};
    int shown[TASK_KIND_COUNT][QUEUE_COUNT] = {{0}};
    task_list *list = &trainer->training.executor->resolved.list;
    for (int32_t i = 0; i < list->task_count; i++) {
        device_task *task = &list->tasks[i];
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            if (task->waits.on[queue] >= 0 && tried[task->kind][queue] < 10) {
                tried[task->kind][queue]++;
                shown[task->kind][queue] += shows_without_wait(trainer, task, queue, hash, loss);
            }
        }
    }
    assert_false(shows_without_wait(trainer, &list->tasks[0], QUEUE_COMPUTE, hash, loss));
    assert_true(tried[TASK_RUN][QUEUE_IN] > 0 && tried[TASK_OUT][QUEUE_COMPUTE] > 0 &&
                tried[TASK_IN][QUEUE_OUT] > 0);
    for (int kind = 0; kind < TASK_KIND_COUNT; kind++) {
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            require(2 * shown[kind][queue] >= tried[kind][queue],
                    "only %d of %d waits of queue %d for queue %d showed", shown[kind][queue],
                    tried[kind][queue], kind, queue);
        }
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

/* Slices change only rounding: initial values, dropout masks and batch statistics are the logical tensor's.
 * So do devices. */
static void slices_and_devices_agree_within_rounding(void **state)
{
    (void)state;
    const int64_t limit_bytes = 3200; /* one sample's queries, keys and values */
    int shrunk = 0;
    for (uint64_t seed = 0; seed < 16; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = {.trainer = {.optimizer = "sgd",
                                  .optimizer_settings = CLIPPED,
                                  .optimizer_setting_count = 2,
                                  .evaluates = 1}};
        trainrt_trainer *whole = new_trainer(g, how);
        how.trainer.slice_limit_bytes = seed % 2 == 0 ? limit_bytes : 100 + 30 * (int64_t)seed;
        how.device.name = TEST_DEVICES[seed % 4 < 2 || TEST_DEVICES[1] == NULL ? 0 : 1];
        trainrt_trainer *sliced = new_trainer(g, how);
        outcome expected = train_briefly(whole);
        outcome got = train_briefly(sliced);
        assert_true(fabs(got.losses[OUTCOME_STEPS - 1] - expected.losses[OUTCOME_STEPS - 1]) < 1e-4);
        assert_true(fabsf(got.evaluated_losses[1] / expected.evaluated_losses[1] - 1) < 1e-4F);
        for (int32_t i = 0; i < trainrt_trainer_tensor_count(whole); i++) {
            trainrt_tensor_report tensor = tensor_at(whole, i);
            if (tensor.kind != TRAINRT_INPUT && tensor.kind != TRAINRT_OPTIMIZER) {
                floats a = read_floats(sliced, tensor.name);
                floats b = read_floats(whole, tensor.name);
                require(relative_distance(a, b) < 1e-4, "network %d differs in %s", (int)seed, tensor.name);
                free(a.values);
                free(b.values);
            }
        }
        if (seed % 2 == 0 && largest_tensor_bytes(whole) > limit_bytes) {
            assert_true(largest_tensor_bytes(sliced) <= limit_bytes);
            shrunk++;
        }
        trainrt_trainer_destroy(whole);
        trainrt_trainer_destroy(sliced);
        trainrt_graph_destroy(g);
    }
    assert_true(shrunk > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(budgets_and_orders_give_the_same_bits),
        cmocka_unit_test(a_missing_wait_changes_the_bits),
        cmocka_unit_test(slices_and_devices_agree_within_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
