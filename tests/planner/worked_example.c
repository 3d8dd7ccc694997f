/* The figures of docs/planner.md and its picture, against what the planner makes of examples/tiny_step.json.
 * Each test writes a table as the page should have it, and looks for it there. */
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "planner/lower/timing.h"
#include "tests/planner/traces.h"

#define BUDGET_BYTES (16 * MIB)
#define SAY(text, ...) text_append(text, sizeof(text), __VA_ARGS__)

enum { MOST_TASKS = 32, TABLE_BYTES = 2048, PAGE_BYTES = 65536 };

typedef struct {
    trainrt_trace *trace;
    planner_request request;
    planning_problem problem;
    trainrt_plan *plan;
} example;

static void assert_file_says(const char *path, const char *words)
{
    static char page[PAGE_BYTES];
    FILE *file = fopen(path, "r");
    require(file, "cannot open %s", path);
    page[fread(page, 1, sizeof page - 1, file)] = '\0';
    assert_int_equal(fclose(file), 0);
    require(test_contains(page, words), "%s should say:\n%s", path, words);
}

static void assert_page_says(const char *words)
{
    assert_file_says(PROJECT_FOLDER "/docs/planner.md", words);
}

static int plan_the_example(void **state)
{
    static example tiny;
    assert_ok(trace_load(PROJECT_FOLDER "/examples/tiny_step.json", &tiny.trace, &error));
    tiny.request = request_for("auto", BUDGET_BYTES);
    tiny.plan = plan_for(tiny.trace, tiny.request);
    require(tiny.plan->task_count <= MOST_TASKS, "the plan has %d tasks", tiny.plan->task_count);
    assert_ok(problem_prepare(&tiny.problem, tiny.trace, &tiny.request, ALLOW_BOTH, &error));
    *state = &tiny;
    return 0;
}

static int release_the_example(void **state)
{
    example *tiny = *state;
    problem_release(&tiny->problem);
    plan_destroy(tiny->plan);
    trace_destroy(tiny->trace);
    return 0;
}

static void the_table_of_ops_is_the_trace(void **state)
{
    const example *tiny = *state;
    run_schedule schedule = {0};
    int64_t levels[MOST_TASKS];
    char table[TABLE_BYTES] = "";
    schedule_in_order(&schedule, &tiny->problem, NULL);
    int64_t peak_bytes = schedule_levels(&schedule, levels);
    for (int32_t index = 0; index < tiny->trace->op_count; index++) {
        const trace_op *op = &tiny->trace->ops[index];
        const tensor_list lists[] = {op->reads, op->writes, op->updates};
        SAY(table, "| %s | %g |", op->name, 1e3 * op->seconds);
        for (size_t list = 0; list < COUNT_OF(lists); list++) {
            for (int32_t i = 0; i < lists[list].count; i++) {
                SAY(table, " %s", tiny->trace->tensors[lists[list].ids[i]].name);
            }
            SAY(table, " |");
        }
        SAY(table, " %g |\n", (double)levels[index + 1] / MIB);
    }
    SAY(table, "\nThe ops take %g ms.", 1e3 * tiny->problem.compute_seconds);
    assert_page_says(table);
    assert_int_equal(peak_bytes, 25 * MIB);
    schedule_release(&schedule);
}

/* A gap is swapped if the plan copies its tensor in. */
static void recover_schedule(const example *tiny, run_schedule *schedule)
{
    const trainrt_plan *plan = tiny->plan;
    bool fetched[MOST_TASKS] = {0};
    schedule_open(schedule, &tiny->problem);
    for (int32_t i = 0; i < plan->layout.counts[TIER_HOST]; i++) {
        schedule->resident[plan->layout.places[TIER_HOST][i].tensor] = false;
    }
    for (const plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        int32_t use = schedule->use_count;
        fetched[task->index] |= task->kind == TASK_IN;
        if (task->kind == TASK_RUN) {
            schedule_add(schedule, task->index);
        }
        for (; use < schedule->use_count; use++) {
            schedule->uses[use].swapped = fetched[schedule->uses[use].tensor];
            fetched[schedule->uses[use].tensor] = false;
        }
    }
    schedule_close(schedule);
}

static void the_table_of_runs_is_the_timed_schedule(void **state)
{
    const example *tiny = *state;
    run_schedule schedule = {0};
    growing_timer timer = {0};
    int64_t levels[MOST_TASKS + 2];
    char table[TABLE_BYTES] = "";
    recover_schedule(tiny, &schedule);
    schedule_levels(&schedule, levels);
    const schedule_timing *timed = growing_timer_time(&timer, &schedule, BUDGET_BYTES);
    require(timed, "out of memory");
    for (int32_t run = 1; run < schedule.run_count - 1; run++) {
        SAY(table, "| %s |", tiny->trace->ops[schedule.runs[run].op].name);
        for (int32_t use = schedule.runs[run].first_use; use < schedule_uses_end(&schedule, run); use++) {
            if (schedule.uses[use].swapped) {
                SAY(table, " %s", tiny->trace->tensors[schedule.uses[use].tensor].name);
            }
        }
        SAY(table, " | %g | %.0f |\n", (double)levels[run] / MIB, 1e3 * timed->stall_seconds[run]);
    }
    assert_page_says(table);
    char time[64] = "";
    char blocks[64] = "";
    SAY(time, "of waits: %g ms.", 1e3 * timed->seconds);
    SAY(blocks, "Timing leaves %d **blocks**", timed->block_count);
    assert_page_says(time);
    assert_page_says(blocks);
    growing_timer_release(&timer);
    schedule_release(&schedule);
}

static void the_table_of_tasks_and_the_picture_are_the_plan(void **state)
{
    const example *tiny = *state;
    const trainrt_plan *plan = tiny->plan;
    task_times times[MOST_TASKS];
    plan_cost cost;
    char table[TABLE_BYTES] = "";
    assert_ok(plan_time_tasks(tiny->trace, plan, times, &cost, &error));
    for (int32_t i = 0; i < plan->task_count; i++) {
        const plan_task *task = &plan->tasks[i];
        const task_kind_traits *kind = &task_kinds[task->kind];
        bool copies = task_kind_copies(task->kind);
        const char *name =
            copies ? tiny->trace->tensors[task->index].name : tiny->trace->ops[task->index].name;
        SAY(table, "| %s %s |", kind->name, name);
        if (copies || task->offset_count > 0) {
            SAY(table, " %s %g", tier_names[kind->to],
                (double)(copies ? task->at : plan->offsets[task->first_offset]) / MIB);
        }
        SAY(table, " | %g | %g |\n", 1e3 * times[i].start, 1e3 * times[i].end);
        char title[64] = "";
        SAY(title, ">%s %s: %g to %g ms<", kind->name, name, 1e3 * times[i].start, 1e3 * times[i].end);
        assert_file_says(PROJECT_FOLDER "/docs/planner.svg", title);
    }
    assert_page_says(table);
    char bound[64] = "";
    SAY(bound, "the wait for `x`: %g ms.", 1e3 * plan->bound_seconds);
    assert_page_says(bound);
}

static void the_policies_take_the_times_of_their_table(void **state)
{
    static const char *const policies[] = {"auto", "swap", "recompute", "capuchin", "on-demand", "vdnn-all"};
    const example *tiny = *state;
    char table[TABLE_BYTES] = "";
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        trainrt_plan *plan = plan_for(tiny->trace, request_for(policies[i], BUDGET_BYTES));
        SAY(table, "| `%s` | %g |\n", policies[i], 1e3 * plan->cost.seconds);
        plan_destroy(plan);
    }
    assert_page_says(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_of_ops_is_the_trace),
        cmocka_unit_test(the_table_of_runs_is_the_timed_schedule),
        cmocka_unit_test(the_table_of_tasks_and_the_picture_are_the_plan),
        cmocka_unit_test(the_policies_take_the_times_of_their_table),
    };
    return cmocka_run_group_tests(tests, plan_the_example, release_the_example);
}
