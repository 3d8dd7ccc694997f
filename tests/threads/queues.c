/* Random lists of tasks on the queues' threads. The tasks share memory that only their waits protect. */
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/size.h"
#include "runtime/devices/queue_threads.h"
#include "runtime/execute/waits.h"
#include "tests/support/testing.h"

enum { TASKS = 120, CELLS = 12, LISTS = 30, RUNS = 6, NO_FAILURE = -1 };

typedef struct {
    device_task tasks[TASKS];
    task_list list;
    int64_t sources[TASKS];
    int64_t destinations[TASKS];
    int32_t failing_task;
    uint64_t cells[CELLS];
    bool has_ended[TASKS];
} workload;

static void draw_tasks(workload *work, random_stream *random)
{
    work->list = (task_list){work->tasks, TASKS};
    wait_tracker *tracker = waits_create(TASKS);
    require(tracker != NULL, "out of memory");
    for (int32_t i = 0; i < TASKS; i++) {
        work->tasks[i] =
            (device_task){.kind = (task_kind)random_below(random, TASK_KIND_COUNT), .name = "mix"};
        work->sources[i] = random_below(random, CELLS);
        work->destinations[i] = random_below(random, CELLS);
        const memory_access accesses[] = {{.at = work->sources[i], .bytes = 1},
                                          {.at = work->destinations[i], .bytes = 1, .writes = true}};
        assert_true(waits_add(tracker, &work->list, i, accesses, COUNT_OF(accesses)));
    }
    waits_destroy(tracker);
}

/* It gives way in the middle, so that tasks overlap even on one core. */
static trainrt_status mix(void *context, const device_task *task, trainrt_error *error)
{
    workload *work = context;
    int64_t index = task - work->tasks;
    uint64_t mixed = random_at(work->cells[work->sources[index]], work->cells[work->destinations[index]]);
    clock_sleep_until(clock_seconds() + 1e-5);
    if (index == work->failing_task) {
        return FAIL(error, TRAINRT_IO_ERROR, "it was told to fail");
    }
    work->cells[work->destinations[index]] = mixed;
    work->has_ended[index] = true;
    return TRAINRT_OK;
}

static void start_afresh(workload *work, int32_t failing_task)
{
    work->failing_task = failing_task;
    memset(work->has_ended, 0, sizeof work->has_ended);
    for (uint64_t cell = 0; cell < CELLS; cell++) {
        work->cells[cell] = cell;
    }
}

/* The cells must be as if the tasks that ended had run in the list's order. */
static void assert_as_if_in_order(const workload *work)
{
    uint64_t cells[CELLS];
    for (uint64_t cell = 0; cell < CELLS; cell++) {
        cells[cell] = cell;
    }
    for (int32_t i = 0; i < TASKS; i++) {
        if (work->has_ended[i]) {
            cells[work->destinations[i]] = random_at(cells[work->sources[i]], cells[work->destinations[i]]);
        }
        for (int queue = 0; queue < QUEUE_COUNT && work->has_ended[i]; queue++) {
            int32_t awaited = work->tasks[i].waits.on[queue];
            assert_true(awaited < 0 || work->has_ended[awaited]);
        }
        assert_true(work->has_ended[i] || work->failing_task != NO_FAILURE);
    }
    assert_memory_equal(cells, work->cells, sizeof cells);
}

static void run_lists(bool some_fail)
{
    workload work;
    double task_seconds[TASKS];
    random_stream random = random_start(some_fail);
    for (int round = 0; round < LISTS; round++) {
        queue_threads *made;
        assert_ok(queue_threads_create(mix, &work, &made, &error));
        /* The first are destroyed at once, while their threads start. */
        for (int run = 0; run < size_min(round / 4, RUNS); run++) {
            draw_tasks(&work, &random);
            double *times = run % 3 == 0 ? task_seconds : NULL;
            if (some_fail && run % 2 == 0) {
                start_afresh(&work, (int32_t)random_below(&random, TASKS));
                assert_fails(queue_threads_execute(made, &work.list, times, &error), TRAINRT_IO_ERROR,
                             "mix: it was");
            } else {
                start_afresh(&work, NO_FAILURE);
                assert_ok(queue_threads_execute(made, &work.list, times, &error));
            }
            assert_as_if_in_order(&work);
        }
        queue_threads_destroy(made);
    }
}

static void overlapping_tasks_give_what_the_list_gives_in_order(void **state)
{
    (void)state;
    run_lists(false);
}

static void a_failure_stops_what_waits_for_it_and_the_next_list_runs(void **state)
{
    (void)state;
    run_lists(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_tasks_give_what_the_list_gives_in_order),
        cmocka_unit_test(a_failure_stops_what_waits_for_it_and_the_next_list_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
