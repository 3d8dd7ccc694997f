/* Walks a plan once, following where each tensor was placed last. */
#include "runtime/execute/executor.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "runtime/execute/waits.h"

/* The newest copies of a tensor. */
typedef struct {
    tensor_home place;
    int32_t placed_by;                 /* the task that wrote the one in the arena, or -1 */
    int32_t last_use[TASK_KIND_COUNT]; /* of that one, by queue */
} tensor_copy;

typedef struct {
    int32_t task;
    arena_range range;
} death;

typedef struct {
    executor *made;
    const compiled_program *program;
    const trainrt_plan *plan;
    wait_tracker *waits;
    tensor_copy *copies;
    void **next_pointer;
    memory_access *accesses; /* of the current task */
    int32_t access_count;
    death *deaths;
    int32_t death_count;
} walk;

static int64_t bytes_of(const walk *w, int32_t tensor)
{
    return w->program->trace->tensors[tensor].bytes;
}

static bool writes_over(const walk *w, int32_t task, int64_t at)
{
    const plan_task *step = &w->plan->tasks[task];
    for (int32_t i = 0; step->kind == TASK_RUN && i < step->offset_count; i++) {
        if (w->plan->offsets[step->first_offset + i] == at) {
            return true;
        }
    }
    return false;
}

/* A copy's bytes die with its last use, if all other uses are sure to have ended by then and that use did not
 * put its result there. */
static void bury_copy(walk *w, int32_t tensor)
{
    const tensor_copy *copy = &w->copies[tensor];
    int32_t last = -1;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        last = copy->last_use[queue] > last ? copy->last_use[queue] : last;
    }
    bool dies = last >= 0 && (last == copy->placed_by || !writes_over(w, last, copy->place.arena_at));
    for (int queue = 0; dies && queue < TASK_KIND_COUNT; queue++) {
        dies = waits_ended_by(w->waits, (task_kind)queue, copy->last_use[queue], last);
    }
    if (dies) {
        w->deaths[w->death_count++] = (death){last, {copy->place.arena_at, bytes_of(w, tensor)}};
    }
}

static int64_t use_copy(walk *w, int32_t task, int32_t tensor, bool writes)
{
    tensor_copy *copy = &w->copies[tensor];
    copy->last_use[w->plan->tasks[task].kind] = task;
    w->accesses[w->access_count++] =
        (memory_access){SPACE_ARENA, writes, copy->place.arena_at, bytes_of(w, tensor)};
    return copy->place.arena_at;
}

static int64_t place_copy(walk *w, int32_t task, int32_t tensor, int64_t at)
{
    bury_copy(w, tensor);
    w->copies[tensor] = (tensor_copy){{at, w->copies[tensor].place.host_at}, task, {-1, -1, -1}};
    return use_copy(w, task, tensor, true);
}

static void resolve_run(walk *w, int32_t index, device_task *task)
{
    const plan_task *step = &w->plan->tasks[index];
    const graph_node *node = w->program->graph->nodes[step->index];
    const prepared_kernel *kernel = &w->program->kernels[w->program->kernel_of[step->index]];
    char *arena = w->made->target->arena;
    void **inputs = w->next_pointer;
    void **outputs = inputs + node->signature.input_count;
    w->next_pointer = outputs + node->signature.output_count;

    for (int32_t i = 0; i < node->signature.input_count; i++) {
        if (node->inputs[i] != NO_TENSOR) {
            inputs[i] = arena + use_copy(w, index, node->inputs[i],
                                         op_role(node->op->input_roles, i) == ROLE_UPDATED);
        }
    }
    int32_t offset = step->first_offset;
    for (int32_t i = 0; i < node->signature.output_count; i++) {
        if (node->outputs[i] != NO_TENSOR) {
            outputs[i] = arena + place_copy(w, index, node->outputs[i], w->plan->offsets[offset++]);
        }
    }
    task->name = node->name;
    task->kernel = kernel->kernel;
    task->call = (op_call){.signature = &node->signature,
                           .inputs = inputs,
                           .outputs = outputs,
                           .context = w->made->target->kernel_context,
                           .prepared = kernel->prepared};
    int64_t workspace_bytes = w->program->trace->ops[step->index].workspace_bytes;
    if (workspace_bytes > 0) {
        task->call.workspace = arena + step->at;
        w->accesses[w->access_count++] = (memory_access){SPACE_ARENA, true, step->at, workspace_bytes};
        w->deaths[w->death_count++] = (death){index, {step->at, workspace_bytes}};
    }
}

static void resolve_copy(walk *w, int32_t index, device_task *task)
{
    const plan_task *step = &w->plan->tasks[index];
    bool outward = step->kind == TASK_OUT;
    if (outward) {
        w->copies[step->index].place.host_at = step->at;
    }
    task->name = w->program->graph->tensors[step->index]->name;
    task->arena_at =
        outward ? use_copy(w, index, step->index, false) : place_copy(w, index, step->index, step->at);
    task->host_at = w->copies[step->index].place.host_at;
    task->bytes = bytes_of(w, step->index);
    w->accesses[w->access_count++] = (memory_access){SPACE_HOST, outward, task->host_at, task->bytes};
    w->made->host_bytes = size_max(w->made->host_bytes, task->host_at + task->bytes);
}

static void start_walk(walk *w)
{
    tensor_home *homes = w->made->homes;
    const plan_layout *layout = &w->plan->layout;
    int32_t tensor_count = w->program->trace->tensor_count;
    for (int32_t id = 0; id < tensor_count; id++) {
        homes[id] = (tensor_home){NO_OFFSET, NO_OFFSET};
    }
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        homes[layout->places[TIER_DEVICE][i].tensor].arena_at = layout->places[TIER_DEVICE][i].at;
    }
    for (int32_t i = 0; i < layout->counts[TIER_HOST]; i++) {
        plan_place place = layout->places[TIER_HOST][i];
        homes[place.tensor].host_at = place.at;
        w->made->host_bytes = size_max(w->made->host_bytes, place.at + bytes_of(w, place.tensor));
    }
    for (int32_t id = 0; id < tensor_count; id++) {
        w->copies[id] = (tensor_copy){homes[id], -1, {-1, -1, -1}};
    }
}

/* An output is read from the arena if its copy there is whole, and else from the host. */
static tensor_home find_output(const walk *w, int32_t tensor)
{
    const tensor_copy *copy = &w->copies[tensor];
    memory_access range = {SPACE_ARENA, false, copy->place.arena_at, bytes_of(w, tensor)};
    bool whole = waits_last_writer(w->waits, &range) == copy->placed_by;
    return whole ? (tensor_home){copy->place.arena_at, NO_OFFSET}
                 : (tensor_home){NO_OFFSET, copy->place.host_at};
}

static trainrt_status end_walk(walk *w, trainrt_error *error)
{
    const trainrt_trace *trace = w->program->trace;
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        tensor_home *home = &w->made->homes[id];
        memory_access on_host = {SPACE_HOST, false, home->host_at, bytes_of(w, id)};
        if (trace->tensors[id].kind == TRAINRT_INPUT && waits_last_writer(w->waits, &on_host) >= 0) {
            return FAIL(error, TRAINRT_INVALID,
                        "the plan writes over the input %s on the host, where it must last",
                        trace->tensors[id].name);
        }
        if (trace->tensors[id].kind == TRAINRT_OUTPUT) {
            *home = find_output(w, id);
        } else if (home->arena_at == NO_OFFSET) {
            bury_copy(w, id);
        }
    }
    return TRAINRT_OK;
}

static int compare_deaths(const void *left, const void *right)
{
    return ((const death *)left)->task - ((const death *)right)->task;
}

static void hand_out_deaths(walk *w)
{
    qsort(w->deaths, (size_t)w->death_count, sizeof *w->deaths, compare_deaths);
    for (int32_t i = 0; i < w->death_count; i++) {
        device_task *task = &w->made->list.tasks[w->deaths[i].task];
        w->made->dead[i] = w->deaths[i].range;
        task->dead = task->dead_count++ == 0 ? &w->made->dead[i] : task->dead;
    }
}

static bool allocate_walk(walk *w)
{
    const trainrt_plan *plan = w->plan;
    int32_t tensor_count = w->program->trace->tensor_count;
    int64_t pointer_count = 0;
    int64_t most_operands = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        if (plan->tasks[i].kind == TASK_RUN) {
            const op_signature *signature = &w->program->graph->nodes[plan->tasks[i].index]->signature;
            pointer_count += signature->input_count + signature->output_count;
            most_operands = size_max(most_operands, signature->input_count + signature->output_count);
        }
    }
    /* Each copy dies at most once, and so does each workspace. */
    int64_t most_deaths = (int64_t)plan->layout.counts[TIER_DEVICE] + plan->offset_count + plan->task_count;
    executor *made = w->made;
    made->list = (task_list){NEW_ARRAY(device_task, plan->task_count), plan->task_count};
    made->homes = NEW_ARRAY(tensor_home, tensor_count);
    made->pointers = w->next_pointer = NEW_ARRAY(void *, pointer_count);
    made->dead = NEW_ARRAY(arena_range, most_deaths);
    w->waits = waits_create(plan->task_count);
    w->copies = NEW_ARRAY(tensor_copy, tensor_count);
    w->accesses = NEW_ARRAY(memory_access, most_operands + 2);
    w->deaths = NEW_ARRAY(death, most_deaths);
    return made->list.tasks != NULL && made->homes != NULL && made->pointers != NULL && made->dead != NULL &&
           w->waits != NULL && w->copies != NULL && w->accesses != NULL && w->deaths != NULL;
}

static trainrt_status walk_plan(walk *w, trainrt_error *error)
{
    if (!allocate_walk(w)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    start_walk(w);
    task_list *list = &w->made->list;
    for (int32_t index = 0; index < list->task_count; index++) {
        device_task *task = &list->tasks[index];
        task->kind = w->plan->tasks[index].kind;
        w->access_count = 0;
        if (task->kind == TASK_RUN) {
            resolve_run(w, index, task);
        } else {
            resolve_copy(w, index, task);
        }
        if (!waits_add(w->waits, list, index, w->accesses, w->access_count)) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    TRY(end_walk(w, error));
    hand_out_deaths(w);
    return w->made->target->methods->load(w->made->target, list, &w->made->loaded, error);
}

trainrt_status executor_create(device *target, const compiled_program *program, const trainrt_plan *plan,
                               executor **made, trainrt_error *error)
{
    walk w = {.made = NEW(executor), .program = program, .plan = plan};
    if (w.made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    w.made->target = target;
    trainrt_status status = walk_plan(&w, error);
    waits_destroy(w.waits);
    memory_free(w.copies);
    memory_free(w.accesses);
    memory_free(w.deaths);
    if (status != TRAINRT_OK) {
        executor_destroy(w.made);
        return status;
    }
    *made = w.made;
    return TRAINRT_OK;
}

void executor_destroy(executor *self)
{
    if (self == NULL) {
        return;
    }
    self->target->methods->unload(self->target, self->loaded);
    memory_free(self->list.tasks);
    memory_free(self->homes);
    memory_free(self->pointers);
    memory_free(self->dead);
    memory_free(self);
}

trainrt_status executor_run(executor *self, double *task_seconds, trainrt_error *error)
{
    return self->target->methods->execute(self->target, self->loaded, task_seconds, error);
}
