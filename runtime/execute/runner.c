/* The public runner: a resolved plan in the API's structs, for the caller's own memory and kernels. */
#include <unistd.h>

#include "base/callback.h"
#include "base/error.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/devices/queue_threads.h"
#include "runtime/execute/resolve.h"

_Static_assert((int)TRAINRT_RUN == TASK_RUN && (int)TRAINRT_COPY_OUT == TASK_OUT &&
                   (int)TRAINRT_COPY_IN == TASK_IN && (int)TRAINRT_COPY_WRITE == TASK_WRITE &&
                   (int)TRAINRT_COPY_READ == TASK_READ,
               "the public kinds of task are the rows of task_kinds");
_Static_assert((int)TRAINRT_RUN == QUEUE_COMPUTE && (int)TRAINRT_COPY_OUT == QUEUE_OUT &&
                   (int)TRAINRT_COPY_IN == QUEUE_IN && (int)TRAINRT_COPY_WRITE == QUEUE_DISK,
               "the API promises that these kinds index `waits`");

struct trainrt_runner {
    resolved_plan resolved;
    trainrt_task *tasks; /* they own the names, and point into `resolved` for their arrays */
    int32_t tensor_count;

    queue_threads *threads;                   /* NULL until copies first overlap */
    pid_t threads_process;                    /* in which those run */
    const trainrt_execute_options *executing; /* NULL between steps */
};

/* Returns the end of this run's operands. */
static const trainrt_place *describe_operands(trainrt_task *task, const trace_op *op,
                                              const trainrt_place *operands)
{
    task->reads = operands;
    task->read_count = op->reads.count;
    task->updates = task->reads + task->read_count;
    task->update_count = op->updates.count;
    task->writes = task->updates + task->update_count;
    task->write_count = op->writes.count;
    return task->writes + task->write_count;
}

/* `has_run` has a false for each op. Returns false if memory is short. */
static bool describe_tasks(trainrt_runner *runner, const trainrt_trace *trace, const trainrt_plan *plan,
                           bool *has_run)
{
    const trainrt_place *operands = runner->resolved.operands;
    for (int32_t number = 0; number < plan->task_count; number++) {
        device_task *resolved = &runner->resolved.list.tasks[number];
        trainrt_task *task = &runner->tasks[number];
        resolved->name = text_duplicate(resolved->name); /* the runner outlives the trace */
        if (resolved->name == NULL) {
            return false;
        }
        *task = (trainrt_task){.size = sizeof *task,
                               .kind = (trainrt_task_kind)resolved->kind,
                               .index = plan->tasks[number].index,
                               .name = resolved->name,
                               .arena_at = resolved->at[TIER_DEVICE],
                               .host_at = resolved->at[TIER_HOST],
                               .bytes = resolved->bytes,
                               .waits = resolved->waits.on,
                               .queue_count = QUEUE_COUNT,
                               .queue = (int32_t)task_kind_queue(resolved->kind),
                               .number = number,
                               .disk_at = resolved->at[TIER_DISK]};
        if (!task_kind_copies(resolved->kind)) {
            operands = describe_operands(task, &trace->ops[task->index], operands);
            task->is_replay = has_run[task->index];
            has_run[task->index] = true;
        }
    }
    return true;
}

static trainrt_status set_up(trainrt_runner *runner, const trainrt_trace *trace, const trainrt_plan *plan,
                             trainrt_error *error)
{
    TRY(plan_resolve(trace, plan, FILES_LOADED, &runner->resolved, error));
    runner->tensor_count = trace->tensor_count;
    runner->tasks = NEW_ARRAY(trainrt_task, plan->task_count);
    bool *has_run = NEW_ARRAY(bool, trace->op_count);
    bool is_done = runner->tasks != NULL && has_run != NULL && describe_tasks(runner, trace, plan, has_run);
    memory_free(has_run);
    return is_done ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status trainrt_runner_create(const trainrt_trace *trace, const trainrt_plan *plan,
                                     trainrt_runner **runner, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    REQUIRE_ARGUMENT(plan, error);
    REQUIRE_ARGUMENT(runner, error);
    if (!plan->has_host_addresses) {
        return FAIL(error, TRAINRT_INVALID,
                    "the plan has no host_budget and no host offsets, so it cannot be run");
    }
    trainrt_status status = plan_check(trace, plan, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "checking the plan against this trace");
        return status;
    }
    trainrt_runner *made = NEW(trainrt_runner);
    status = made != NULL ? set_up(made, trace, plan, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        trainrt_runner_destroy(made);
        return status;
    }
    *runner = made;
    return TRAINRT_OK;
}

/* A forked child has none of the queues' threads, and their lock may be held, so it must not touch them. */
static void forget_inherited_threads(trainrt_runner *runner)
{
    if (runner->threads_process != getpid()) {
        runner->threads = NULL;
        runner->threads_process = getpid();
    }
}

void trainrt_runner_destroy(trainrt_runner *runner)
{
    if (runner == NULL) {
        return;
    }
    forget_inherited_threads(runner);
    queue_threads_destroy(runner->threads);
    for (int64_t i = 0; runner->tasks != NULL && i < runner->resolved.list.task_count; i++) {
        memory_free((char *)runner->tasks[i].name);
    }
    memory_free(runner->tasks);
    resolved_plan_release(&runner->resolved);
    memory_free(runner);
}

trainrt_status trainrt_runner_describe(const trainrt_runner *runner, trainrt_runner_report *report,
                                       trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    const resolved_plan *resolved = &runner->resolved;
    trainrt_runner_report full = {.arena_bytes = resolved->extent_bytes[TIER_DEVICE],
                                  .host_bytes = resolved->extent_bytes[TIER_HOST],
                                  .task_count = resolved->list.task_count,
                                  .disk_bytes = resolved->extent_bytes[TIER_DISK]};
    return growable_write(report, &full, sizeof full, "trainrt_runner_report", error);
}

trainrt_status trainrt_runner_home(const trainrt_runner *runner, int32_t tensor, trainrt_home *home,
                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    if (tensor < 0 || tensor >= runner->tensor_count) {
        return FAIL(error, TRAINRT_INVALID, "the trace has no tensor %d", tensor);
    }
    const tensor_location *location = &runner->resolved.locations[tensor];
    trainrt_home full = {.arena_at = location->at[TIER_DEVICE],
                         .host_at = location->at[TIER_HOST],
                         .disk_at = location->at[TIER_DISK]};
    return growable_write(home, &full, sizeof full, "trainrt_home", error);
}

trainrt_status trainrt_runner_task(const trainrt_runner *runner, int64_t number, trainrt_task *task,
                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    if (number < 0 || number >= runner->resolved.list.task_count) {
        return FAIL(error, TRAINRT_INVALID, "the runner has only %d tasks", runner->resolved.list.task_count);
    }
    return growable_write(task, &runner->tasks[number], sizeof *task, "trainrt_task", error);
}

static trainrt_status call_handler(void *context, const device_task *task, trainrt_error *error)
{
    const trainrt_runner *runner = context;
    const trainrt_execute_options *options = runner->executing;
    trainrt_error theirs = {0};
    trainrt_status status =
        options->handler(options->context, &runner->tasks[task - runner->resolved.list.tasks], &theirs);
    return callback_conclude(status, &theirs, "the task's handler", error);
}

static trainrt_status execute_in_order(trainrt_runner *runner, trainrt_error *error)
{
    for (int32_t i = 0; i < runner->resolved.list.task_count; i++) {
        trainrt_status status = call_handler(runner, &runner->resolved.list.tasks[i], error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s", runner->tasks[i].name);
            return status;
        }
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_runner_execute(trainrt_runner *runner, const trainrt_execute_options *options,
                                      trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    trainrt_execute_options whole;
    TRY(growable_read(options, &whole, sizeof whole, "trainrt_execute_options", error));
    if (whole.handler == NULL) {
        return FAIL(error, TRAINRT_INVALID, "the options or their handler are NULL");
    }
    if (runner->executing != NULL) {
        return FAIL(error, TRAINRT_INVALID, "a callback cannot execute the runner that called it");
    }
    forget_inherited_threads(runner);
    if (whole.overlaps != 0 && runner->threads == NULL) {
        TRY(queue_threads_create(call_handler, runner, &runner->threads, error));
    }
    runner->executing = &whole;
    trainrt_status status = whole.overlaps != 0
                                ? queue_threads_execute(runner->threads, &runner->resolved.list, NULL, error)
                                : execute_in_order(runner, error);
    runner->executing = NULL;
    return status;
}
