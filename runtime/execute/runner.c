/* Resolves a plan into tasks for memory and kernels that are the caller's. */
#include <unistd.h>

#include "base/callback.h"
#include "base/error.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/queues.h"
#include "base/size.h"
#include "base/text.h"
#include "planner/planner.h"
#include "runtime/devices/queues.h"
#include "runtime/execute/waits.h"

_Static_assert((int)TRAINRT_RUN == TASK_RUN && (int)TRAINRT_COPY_OUT == TASK_OUT &&
                   (int)TRAINRT_COPY_IN == TASK_IN,
               "the public kinds of task are the plan's kinds of step");

struct trainrt_runner {
    trainrt_runner_report report;
    trainrt_task *tasks;
    task_list queued; /* the same tasks, with only what the queues need */
    trainrt_place *places;
    trainrt_home *homes;
    int32_t tensor_count;

    queues *queues;                           /* NULL until copies first overlap */
    pid_t queues_process;                     /* in which their threads run */
    const trainrt_execute_options *executing; /* NULL between steps */
};

/* Where a tensor was placed last. */
typedef struct {
    int64_t arena_at;
    int64_t host_at;
    int32_t written_by; /* the last task to write the copy in the arena */
} newest_copy;

typedef struct {
    trainrt_runner *made;
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    wait_tracker *waits;
    newest_copy *copies;
    bool *has_run; /* by op */
    trainrt_place *next_place;
    memory_access *accesses; /* of the current task */
    int32_t access_count;
} resolution;

static void make_room(trainrt_runner *made, memory_space space, int64_t at, int64_t bytes)
{
    int64_t *extent = space == SPACE_ARENA ? &made->report.arena_bytes : &made->report.host_bytes;
    *extent = bytes > 0 ? size_max(*extent, at + bytes) : *extent;
}

static void touch(resolution *r, memory_space space, bool writes, int64_t at, int64_t bytes)
{
    make_room(r->made, space, at, bytes);
    if (bytes > 0) {
        r->accesses[r->access_count++] = (memory_access){space, writes, at, bytes};
    }
}

static int64_t touch_tensor(resolution *r, const trainrt_task *task, int32_t tensor, bool writes)
{
    newest_copy *copy = &r->copies[tensor];
    copy->written_by = writes ? task->number : copy->written_by;
    touch(r, SPACE_ARENA, writes, copy->arena_at, r->trace->tensors[tensor].bytes);
    return copy->arena_at;
}

static const trainrt_place *list_places(resolution *r, const trainrt_task *task, tensor_list list,
                                        bool writes)
{
    const trainrt_place *first = r->next_place;
    for (int32_t i = 0; i < list.count; i++) {
        *r->next_place++ = (trainrt_place){list.ids[i], touch_tensor(r, task, list.ids[i], writes)};
    }
    return first;
}

static void fill_run(resolution *r, const plan_task *step, trainrt_task *task)
{
    const trace_op *op = &r->trace->ops[step->index];
    for (int32_t i = 0; i < op->writes.count; i++) {
        r->copies[op->writes.ids[i]].arena_at = r->plan->offsets[step->first_offset + i];
    }
    task->name = text_duplicate(op->name);
    task->reads = list_places(r, task, op->reads, false);
    task->writes = list_places(r, task, op->writes, true);
    task->updates = list_places(r, task, op->updates, true);
    task->read_count = op->reads.count;
    task->write_count = op->writes.count;
    task->update_count = op->updates.count;
    task->arena_at = op->workspace_bytes > 0 ? step->at : 0;
    task->bytes = op->workspace_bytes;
    touch(r, SPACE_ARENA, true, task->arena_at, task->bytes);
    task->is_replay = r->has_run[step->index];
    r->has_run[step->index] = true;
}

static void fill_copy(resolution *r, const plan_task *step, trainrt_task *task)
{
    const trace_tensor *tensor = &r->trace->tensors[step->index];
    newest_copy *copy = &r->copies[step->index];
    bool outward = step->kind == TASK_OUT;
    *(outward ? &copy->host_at : &copy->arena_at) = step->at;
    task->name = text_duplicate(tensor->name);
    task->arena_at = touch_tensor(r, task, step->index, !outward);
    task->host_at = copy->host_at;
    task->bytes = tensor->bytes;
    touch(r, SPACE_HOST, outward, task->host_at, task->bytes);
}

static bool add_task(resolution *r, int32_t number)
{
    const plan_task *step = &r->plan->tasks[number];
    trainrt_task *task = &r->made->tasks[number];
    *task = (trainrt_task){
        .size = sizeof *task, .kind = (trainrt_task_kind)step->kind, .index = step->index, .number = number};
    r->access_count = 0;
    if (step->kind == TASK_RUN) {
        fill_run(r, step, task);
    } else {
        fill_copy(r, step, task);
    }
    device_task *queued = &r->made->queued.tasks[number];
    *queued = (device_task){.kind = step->kind, .name = task->name};
    if (task->name == NULL || !waits_add(r->waits, &r->made->queued, number, r->accesses, r->access_count)) {
        return false;
    }
    task->waits = queued->waits;
    task->queue_count = QUEUE_COUNT;
    task->queue = (int32_t)task_kind_queue((task_kind)task->kind);
    return true;
}

static void find_first_homes(resolution *r)
{
    trainrt_home *homes = r->made->homes;
    const plan_layout *layout = &r->plan->layout;
    for (int32_t id = 0; id < r->trace->tensor_count; id++) {
        homes[id] = (trainrt_home){.arena_at = NO_OFFSET, .host_at = NO_OFFSET};
    }
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE] + layout->counts[TIER_HOST]; i++) {
        bool resident = i < layout->counts[TIER_DEVICE];
        plan_place place = resident ? layout->places[TIER_DEVICE][i]
                                    : layout->places[TIER_HOST][i - layout->counts[TIER_DEVICE]];
        *(resident ? &homes[place.tensor].arena_at : &homes[place.tensor].host_at) = place.at;
        make_room(r->made, resident ? SPACE_ARENA : SPACE_HOST, place.at,
                  r->trace->tensors[place.tensor].bytes);
    }
    for (int32_t id = 0; id < r->trace->tensor_count; id++) {
        r->copies[id] = (newest_copy){homes[id].arena_at, homes[id].host_at, -1};
    }
}

/* An output is in the arena unless something was written over it there, and then it was copied out. */
static void find_output_homes(resolution *r)
{
    for (int32_t id = 0; id < r->trace->tensor_count; id++) {
        const newest_copy *copy = &r->copies[id];
        memory_access range = {SPACE_ARENA, false, copy->arena_at, r->trace->tensors[id].bytes};
        if (r->trace->tensors[id].kind != TRAINRT_OUTPUT) {
            continue;
        }
        if (range.bytes == 0 || waits_last_writer(r->waits, &range) == copy->written_by) {
            r->made->homes[id].arena_at = copy->arena_at;
        } else {
            r->made->homes[id].host_at = copy->host_at;
        }
    }
}

static bool allocate(resolution *r)
{
    int32_t task_count = r->plan->task_count;
    int64_t place_count = 0;
    int64_t most_places = 0;
    for (int32_t i = 0; i < task_count; i++) {
        if (r->plan->tasks[i].kind == TASK_RUN) {
            const trace_op *op = &r->trace->ops[r->plan->tasks[i].index];
            int64_t count = (int64_t)op->reads.count + op->writes.count + op->updates.count;
            place_count += count;
            most_places = size_max(most_places, count);
        }
    }
    trainrt_runner *made = r->made;
    made->report.task_count = task_count;
    made->tensor_count = r->trace->tensor_count;
    made->tasks = NEW_ARRAY(trainrt_task, task_count);
    made->queued = (task_list){NEW_ARRAY(device_task, task_count), task_count};
    made->places = r->next_place = NEW_ARRAY(trainrt_place, place_count);
    made->homes = NEW_ARRAY(trainrt_home, made->tensor_count);
    r->waits = waits_create(task_count);
    r->copies = NEW_ARRAY(newest_copy, made->tensor_count);
    r->has_run = NEW_ARRAY(bool, r->trace->op_count);
    r->accesses = NEW_ARRAY(memory_access, most_places + 2);
    return made->tasks != NULL && made->queued.tasks != NULL && made->places != NULL && made->homes != NULL &&
           r->waits != NULL && r->copies != NULL && r->has_run != NULL && r->accesses != NULL;
}

/* Returns false if memory is short. */
static bool resolve(resolution *r)
{
    if (r->made == NULL || !allocate(r)) {
        return false;
    }
    find_first_homes(r);
    for (int32_t number = 0; number < r->plan->task_count; number++) {
        if (!add_task(r, number)) {
            return false;
        }
    }
    find_output_homes(r);
    return true;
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
    resolution r = {.made = NEW(trainrt_runner), .trace = trace, .plan = plan};
    bool resolved = resolve(&r);
    waits_destroy(r.waits);
    memory_free(r.copies);
    memory_free(r.has_run);
    memory_free(r.accesses);
    if (!resolved) {
        trainrt_runner_destroy(r.made);
        return FAIL_OUT_OF_MEMORY(error);
    }
    *runner = r.made;
    return TRAINRT_OK;
}

/* A forked child has none of the queues' threads, and their lock may be held, so it must not touch them. */
static void forget_inherited_queues(trainrt_runner *runner)
{
    if (runner->queues_process != getpid()) {
        runner->queues = NULL;
        runner->queues_process = getpid();
    }
}

void trainrt_runner_destroy(trainrt_runner *runner)
{
    if (runner == NULL) {
        return;
    }
    forget_inherited_queues(runner);
    queues_destroy(runner->queues);
    for (int64_t i = 0; runner->tasks != NULL && i < runner->report.task_count; i++) {
        memory_free((char *)runner->tasks[i].name);
    }
    memory_free(runner->tasks);
    memory_free(runner->queued.tasks);
    memory_free(runner->places);
    memory_free(runner->homes);
    memory_free(runner);
}

trainrt_status trainrt_runner_describe(const trainrt_runner *runner, trainrt_runner_report *report,
                                       trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    return growable_write(report, &runner->report, sizeof runner->report, "trainrt_runner_report", error);
}

trainrt_status trainrt_runner_home(const trainrt_runner *runner, int32_t tensor, trainrt_home *home,
                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    if (tensor < 0 || tensor >= runner->tensor_count) {
        return FAIL(error, TRAINRT_INVALID, "the trace has no tensor %d", tensor);
    }
    return growable_write(home, &runner->homes[tensor], sizeof *home, "trainrt_home", error);
}

trainrt_status trainrt_runner_task(const trainrt_runner *runner, int64_t number, trainrt_task *task,
                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(runner, error);
    if (number < 0 || number >= runner->report.task_count) {
        return FAIL(error, TRAINRT_INVALID, "the runner has only %d tasks", runner->queued.task_count);
    }
    return growable_write(task, &runner->tasks[number], sizeof *task, "trainrt_task", error);
}

static trainrt_status hand_over(void *context, const device_task *queued, trainrt_error *error)
{
    const trainrt_runner *runner = context;
    const trainrt_execute_options *options = runner->executing;
    trainrt_error theirs = {0};
    trainrt_status status =
        options->handler(options->context, &runner->tasks[queued - runner->queued.tasks], &theirs);
    return callback_conclude(status, &theirs, "the task's handler", error);
}

static trainrt_status execute_in_order(trainrt_runner *runner, trainrt_error *error)
{
    for (int32_t i = 0; i < runner->queued.task_count; i++) {
        trainrt_status status = hand_over(runner, &runner->queued.tasks[i], error);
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
    trainrt_execute_options given;
    TRY(growable_read(options, &given, sizeof given, "trainrt_execute_options", error));
    if (given.handler == NULL) {
        return FAIL(error, TRAINRT_INVALID, "the options or their handler are NULL");
    }
    if (runner->executing != NULL) {
        return FAIL(error, TRAINRT_INVALID, "a callback cannot execute the runner that called it");
    }
    forget_inherited_queues(runner);
    if (given.overlaps != 0 && runner->queues == NULL) {
        TRY(queues_create(hand_over, runner, &runner->queues, error));
    }
    runner->executing = &given;
    trainrt_status status = given.overlaps != 0 ? queues_execute(runner->queues, &runner->queued, NULL, error)
                                                : execute_in_order(runner, error);
    runner->executing = NULL;
    return status;
}
