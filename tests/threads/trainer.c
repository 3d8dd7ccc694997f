/* Trainers on the cpu device, whose copies overlap their kernels: swapping, new plans, and failures in the
 * midst of a step.
 *
 * They compute on one thread, since ThreadSanitizer cannot see how OpenMP orders its own, and without oneDNN,
 * whose reads and writes it cannot see. */
#include <errno.h>
#include <stdatomic.h>

#include "tests/runtime/support.h"
#include "trainrt_study.h"

/* The transfer of the swap file that brings this to 0 fails. It is relaxed, so that it orders nothing. */
static atomic_long transfers_left;

static bool transfer_fails(void)
{
    return atomic_fetch_sub_explicit(&transfers_left, 1, memory_order_relaxed) == 1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_file_read_at(int descriptor, void *buffer, int64_t bytes, int64_t offset);
int __wrap_file_read_at(int descriptor, void *buffer, int64_t bytes, int64_t offset);
int __real_file_write_at(int descriptor, const void *data, int64_t bytes, int64_t offset);
int __wrap_file_write_at(int descriptor, const void *data, int64_t bytes, int64_t offset);

int __wrap_file_read_at(int descriptor, void *buffer, int64_t bytes, int64_t offset)
{
    return transfer_fails() ? EIO : __real_file_read_at(descriptor, buffer, bytes, offset);
}

int __wrap_file_write_at(int descriptor, const void *data, int64_t bytes, int64_t offset)
{
    return transfer_fails() ? EIO : __real_file_write_at(descriptor, data, bytes, offset);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The slow link keeps each copy open while kernels run, which is when a missing wait is a race. */
static const recipe ROOMY = {.device = {.name = "cpu", .threads = 1, .link_bytes_per_s = 5e7},
                             .trainer = {.evaluates = 1}};

static void assert_same_training(trainrt_trainer *swapping, trainrt_trainer *resident)
{
    assert_true(swapping->training.plan->cost.copied_bytes[TASK_OUT] > 0);
    assert_ok(trainrt_trainer_time_next_step(swapping, &error));
    outcome expected = train_briefly(resident);
    outcome got = train_briefly(swapping);
    assert_true(outcomes_equal(&got, &expected));
}

/* The first plan never prefetches, so that a new one is sure to be faster and to be taken. */
static void swapping_and_new_plans_change_no_bit(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = ROOMY;
        how.trainer.accumulates = seed == 1;
        trainrt_trainer *resident = new_trainer(g, how);
        how.planning = (trainrt_plan_options){.budget_share = 0.5, .policy = "on-demand"};
        trainrt_trainer *swapping = new_trainer(g, how);
        assert_same_training(swapping, resident);

        swapping->planning.request.policy = seed % 2 == 0 ? "swap" : "auto";
        assert_true(replan_as_if(swapping, true));
        swapping->timed_steps = 0; /* as when times drift */
        assert_same_training(swapping, resident);
        trainrt_trainer_destroy(resident);
        trainrt_trainer_destroy(swapping);
        trainrt_graph_destroy(g);
    }
}

static trainrt_status refuse_to_run(const op_call *call, trainrt_error *error)
{
    (void)call;
    return FAIL(error, TRAINRT_IO_ERROR, "the kernel gave up");
}

/* Makes the next step fail at about this share of its way, and returns words of the message. */
static const char *plant_failure(trainrt_trainer *trainer, bool in_kernel, double share)
{
    static const op_kernel REFUSING = {.run = refuse_to_run};
    task_list *list = &trainer->training.executor->resolved.list;
    long copies = 1;
    int32_t last_run = 0;
    for (int32_t i = 0; i < share * list->task_count; i++) {
        copies += list->tasks[i].kind != TASK_RUN && list->tasks[i].at[TIER_HOST] >= trainer->input_bytes;
        last_run = list->tasks[i].kind == TASK_RUN ? i : last_run;
    }
    if (in_kernel) {
        list->tasks[last_run].kernel = &REFUSING;
        return "the kernel gave up";
    }
    atomic_store(&transfers_left, copies);
    return "the swap file";
}

/* The trainer is destroyed at once, so a queue that had not stopped would touch freed memory. */
static void a_failure_in_mid_step_stops_every_queue(void **state)
{
    (void)state;
    enum { TRIALS = 8 };
    trainrt_graph *g = random_network(1);
    recipe how = ROOMY;
    how.trainer.evaluates = 0;
    how.planning = (trainrt_plan_options){.budget_share = 0.5, .policy = "swap"};
    for (int trial = 0; trial < TRIALS; trial++) {
        trainrt_trainer *trainer = new_trainer(g, how);
        feed(trainer, 0);
        step(trainer);
        const char *words = plant_failure(trainer, trial % 2 == 0, (trial + 1.0) / (TRIALS + 1));
        assert_fails(trainrt_trainer_step(trainer, NULL, &error), TRAINRT_IO_ERROR, words);
        trainrt_trainer_destroy(trainer);
    }
    trainrt_graph_destroy(g);
}

int main(void)
{
    setenv("TRAINRT_CPU_PRODUCTS", "own", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(swapping_and_new_plans_change_no_bit),
        cmocka_unit_test(a_failure_in_mid_step_stops_every_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
