/* The planner alone: a trace that is built in memory, and plans that are issued by hand or executed. */
#include "base/queues.h"
#include "base/random.h"
#include "tests/library/toy_step.h"

typedef enum { IN_ORDER, OVERLAPPED, BY_HAND, MANNER_COUNT } manner;

static trainrt_trace *new_trace(uint64_t seed)
{
    trainrt_trace *trace;
    assert_ok(toy_trace(seed, &trace, &error));
    return trace;
}

static trainrt_plan *new_plan(const trainrt_trace *trace, double share)
{
    trainrt_plan *plan;
    trainrt_plan_options options = {.size = sizeof options, .budget_share = share};
    assert_ok(trainrt_plan_create(trace, &options, &plan, &error));
    return plan;
}

static trainrt_runner *new_runner(const trainrt_trace *trace, double share)
{
    trainrt_plan *plan = new_plan(trace, share);
    trainrt_runner *runner;
    assert_ok(trainrt_runner_create(trace, plan, &runner, &error));
    trainrt_plan_report planned = {.size = sizeof planned};
    trainrt_runner_report report = {.size = sizeof report};
    assert_ok(trainrt_plan_describe(plan, &planned, &error));
    assert_ok(trainrt_runner_describe(runner, &report, &error));
    assert_true(report.arena_bytes <= planned.budget_bytes);
    trainrt_plan_destroy(plan);
    return runner;
}

/* The first task on that queue from `number` on. Past the end, its number is the largest. */
static trainrt_task next_task(const trainrt_runner *runner, int32_t number, int32_t queue)
{
    trainrt_task task = {.size = sizeof task};
    for (; trainrt_runner_task(runner, number, &task, NULL) == TRAINRT_OK; number++) {
        assert_true(task.queue == (int32_t)task.kind && task.queue_count == QUEUE_COUNT);
        if (task.queue == queue) {
            return task;
        }
    }
    return (trainrt_task){.number = INT32_MAX};
}

/* `heads` holds the next task of each queue. */
static bool is_ready(const trainrt_task *task, const trainrt_task *heads)
{
    bool ready = task->number < INT32_MAX;
    for (int32_t queue = 0; queue < task->queue_count; queue++) {
        ready = ready && task->waits[queue] < heads[queue].number;
    }
    return ready;
}

/* Takes the queues in a random order, as far as the waits allow. */
static void issue_by_hand(toy_memory *memory, random_stream *random)
{
    trainrt_task heads[QUEUE_COUNT];
    for (int32_t queue = 0; queue < QUEUE_COUNT; queue++) {
        heads[queue] = next_task(memory->runner, 0, queue);
    }
    trainrt_runner_report report = {.size = sizeof report};
    assert_ok(trainrt_runner_describe(memory->runner, &report, &error));
    for (int64_t done = 0; done < report.task_count;) {
        int32_t queue = (int32_t)random_below(random, QUEUE_COUNT);
        for (; is_ready(&heads[queue], heads); done++) {
            assert_ok(toy_handler(memory, &heads[queue], &error));
            heads[queue] = next_task(memory->runner, heads[queue].number + 1, queue);
        }
    }
}

static uint64_t take_steps(const trainrt_trace *trace, trainrt_runner *runner, manner how, int64_t *replays)
{
    random_stream random = random_start((uint64_t)*replays);
    toy_memory memory = toy_memory_create(trace, runner);
    trainrt_execute_options options = {sizeof options, toy_handler, &memory, how == OVERLAPPED};
    for (int step = 0; step < 3; step++) {
        if (how == BY_HAND) {
            issue_by_hand(&memory, &random);
        } else {
            assert_ok(trainrt_runner_execute(runner, &options, &error));
        }
    }
    uint64_t hash = toy_hash(&memory);
    *replays += memory.replays;
    toy_memory_release(&memory);
    return hash;
}

static void every_budget_and_manner_gives_the_same_bytes(void **state)
{
    (void)state;
    const double shares[] = {0, 0.7, 0.35};
    int64_t replays = 0;
    int swapping_plans = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        trainrt_trace *trace = new_trace(seed);
        uint64_t expected = 0;
        for (size_t i = 0; i < COUNT_OF(shares); i++) {
            trainrt_runner *runner = new_runner(trace, shares[i]);
            swapping_plans += next_task(runner, 0, QUEUE_OUT).number < INT32_MAX;
            for (manner how = IN_ORDER; how < MANNER_COUNT; how++) {
                uint64_t hash = take_steps(trace, runner, how, &replays);
                expected = i == 0 && how == IN_ORDER ? hash : expected;
                assert_int_equal(hash, expected);
            }
            trainrt_runner_destroy(runner);
        }
        trainrt_trace_destroy(trace);
    }
    assert_true(replays > 0 && swapping_plans > 0);
}

static void a_built_trace_survives_its_file(void **state)
{
    (void)state;
    trainrt_trace *built = new_trace(0);
    trainrt_trace *loaded;
    assert_ok(trainrt_trace_save(built, scratch_path("toy.json").text, &error));
    assert_ok(trainrt_trace_load(scratch_path("toy.json").text, &loaded, &error));
    trainrt_tensor_entry tensor = {.size = sizeof tensor};
    assert_ok(trainrt_trace_tensor(loaded, 3, &tensor, &error));
    assert_true(tensor.kind == TRAINRT_PARAMETER && tensor.constant != 0);
    assert_fails(trainrt_trace_tensor(loaded, 1000, &tensor, &error), TRAINRT_INVALID, "has only");
    trainrt_op_report op = {.size = sizeof op};
    assert_ok(trainrt_trace_op(loaded, 0, &op, &error));
    assert_string_equal(op.phase, "forward");
    trainrt_trace_destroy(built);
    trainrt_trace_destroy(loaded);
}

/* The builder has the parameter 0 and the activation 1. */
static trainrt_status build_with(const trainrt_op_entry *op, trainrt_error *error)
{
    trainrt_trace_builder *builder;
    TRY(trainrt_trace_builder_create(NULL, &builder, error));
    trainrt_trace_builder_tensor(
        builder, &(trainrt_tensor_entry){sizeof(trainrt_tensor_entry), "w", 4, .kind = TRAINRT_PARAMETER});
    trainrt_trace_builder_tensor(
        builder, &(trainrt_tensor_entry){sizeof(trainrt_tensor_entry), "y", 4, .kind = TRAINRT_ACTIVATION});
    trainrt_trace_builder_op(builder, op);
    trainrt_trace *trace = NULL;
    trainrt_status status = trainrt_trace_builder_finish(builder, &trace, error);
    if (status == TRAINRT_OK) {
        assert_int_equal(trainrt_trace_builder_op(builder, op), -1);
        status = trainrt_trace_builder_finish(builder, &trace, error);
    }
    trainrt_trace_destroy(trace);
    trainrt_trace_builder_destroy(builder);
    return status;
}

#define EXPECT_REFUSED(words, ...)                                                                           \
    assert_fails(build_with(&(trainrt_op_entry){.size = sizeof(trainrt_op_entry), __VA_ARGS__}, &error),     \
                 TRAINRT_INVALID, words)

static void a_builder_refuses_bad_entries(void **state)
{
    (void)state;
    EXPECT_REFUSED("op 0: `reads` is NULL", .read_count = 1);
    EXPECT_REFUSED("count of -1", .update_count = -1);
    EXPECT_REFUSED("\"sideways\" is none of other, forward", .phase = "sideways");
    EXPECT_REFUSED("reads tensor 7", .reads = &(int32_t){7}, .read_count = 1);
    EXPECT_REFUSED("(y) before it is written", .reads = &(int32_t){1}, .read_count = 1);
    EXPECT_REFUSED("seconds is -1", .seconds = -1);
    EXPECT_REFUSED("no op writes it", .name = "idle");
    EXPECT_REFUSED("already handed over", .writes = &(int32_t){1}, .write_count = 1);
    assert_fails(build_with(NULL, &error), TRAINRT_INVALID, "`op` is NULL");
    assert_fails(build_with(&(trainrt_op_entry){0}, &error), TRAINRT_INVALID, "set `size`");

    trainrt_trace_builder *builder = NULL;
    trainrt_trace_options one_way = {.size = sizeof one_way, .in_bytes_per_s = 1e9};
    assert_fails(trainrt_trace_builder_create(&one_way, &builder, &error), TRAINRT_INVALID, "both speeds");
    assert_int_equal(trainrt_trace_builder_tensor(NULL, NULL), -1);
    assert_fails(trainrt_trace_builder_finish(NULL, NULL, &error), TRAINRT_INVALID, "NULL");
}

static trainrt_status fail_to_copy(void *context, const trainrt_task *task, trainrt_error *error)
{
    (void)context;
    return task->kind == TRAINRT_COPY_IN ? FAIL(error, TRAINRT_IO_ERROR, "the disk is gone") : TRAINRT_OK;
}

static trainrt_status execute_again(void *context, const trainrt_task *task, trainrt_error *error)
{
    (void)task;
    return trainrt_runner_execute(
        context, &(trainrt_execute_options){.size = sizeof(trainrt_execute_options), .handler = fail_to_copy},
        error);
}

static void a_runner_refuses_bad_calls(void **state)
{
    (void)state;
    trainrt_trace *trace = new_trace(0);
    trainrt_trace *other = new_trace(1);
    trainrt_plan *plan = new_plan(other, 0.5);
    trainrt_runner *runner;
    assert_fails(trainrt_runner_create(trace, plan, &runner, &error), TRAINRT_INVALID, "against this trace");
    assert_fails(trainrt_runner_create(trace, NULL, &runner, &error), TRAINRT_INVALID, "`plan` is NULL");
    trainrt_plan_destroy(plan);
    trainrt_trace_destroy(other);

    runner = new_runner(trace, 0.5);
    trainrt_trace_destroy(trace);
    trainrt_task task = {.size = sizeof task};
    trainrt_home home = {.size = sizeof home};
    assert_fails(trainrt_runner_task(runner, -1, &task, &error), TRAINRT_INVALID, "has only");
    assert_fails(trainrt_runner_task(runner, 0, NULL, &error), TRAINRT_INVALID, "NULL");
    assert_fails(trainrt_runner_home(runner, 1000, &home, &error), TRAINRT_INVALID, "no tensor 1000");
    assert_fails(trainrt_runner_execute(runner, NULL, &error), TRAINRT_INVALID, "NULL");
    for (int32_t overlaps = 0; overlaps < 2; overlaps++) {
        trainrt_execute_options options = {sizeof options, fail_to_copy, runner, overlaps};
        assert_fails(trainrt_runner_execute(runner, &options, &error), TRAINRT_IO_ERROR,
                     "the task's handler failed: the disk is gone");
        options.handler = execute_again;
        assert_fails(trainrt_runner_execute(runner, &options, &error), TRAINRT_INVALID, "that called it");
    }
    trainrt_runner_destroy(runner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_budget_and_manner_gives_the_same_bytes),
        cmocka_unit_test(a_built_trace_survives_its_file),
        cmocka_unit_test(a_builder_refuses_bad_entries),
        cmocka_unit_test(a_runner_refuses_bad_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
