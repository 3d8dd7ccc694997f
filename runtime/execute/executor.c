/* Gives each run of a resolved plan its kernel, and pointers into the arena for its operands. */
#include "runtime/execute/executor.h"

#include "base/memory.h"

static int64_t count_pointers(const step_graph *graph, const trainrt_plan *plan)
{
    int64_t count = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        if (!task_kind_copies(plan->tasks[i].kind)) {
            const op_signature *signature = &graph->nodes[plan->tasks[i].index]->signature;
            count += signature->input_count + signature->output_count;
        }
    }
    return count;
}

/* A node lists its operands in the order of its kernel, with gaps for those that it lacks. Returns the end of
 * the pointers that it has filled in. */
static void **list_pointers(void **pointers, const int32_t *tensors, int32_t count, void *const *addresses)
{
    for (int32_t i = 0; i < count; i++) {
        pointers[i] = tensors[i] != NO_TENSOR ? addresses[tensors[i]] : NULL;
    }
    return pointers + count;
}

/* `addresses` has room for a pointer to each tensor. */
static void bind_runs(executor *self, const compiled_program *program, const trainrt_plan *plan,
                      void **addresses)
{
    char *arena = self->target->arena;
    const trainrt_place *place = self->resolved.operands;
    void **next_pointer = self->pointers;
    for (int32_t i = 0; i < plan->task_count; i++) {
        device_task *task = &self->resolved.list.tasks[i];
        if (task_kind_copies(task->kind)) {
            continue;
        }
        int32_t op = plan->tasks[i].index;
        for (int64_t left = op_operand_count(&program->trace->ops[op]); left > 0; left--, place++) {
            addresses[place->tensor] = arena + place->at;
        }
        const graph_node *node = program->graph->nodes[op];
        const prepared_kernel *kernel = &program->kernels[program->kernel_of[op]];
        void **inputs = next_pointer;
        void **outputs = list_pointers(inputs, node->inputs, node->signature.input_count, addresses);
        next_pointer = list_pointers(outputs, node->outputs, node->signature.output_count, addresses);
        task->kernel = kernel->kernel;
        task->call = (op_call){.signature = &node->signature,
                               .inputs = inputs,
                               .outputs = outputs,
                               .workspace = task->bytes > 0 ? arena + task->at[TIER_DEVICE] : NULL,
                               .context = self->target->kernel_context,
                               .prepared = kernel->prepared};
    }
}

static trainrt_status set_up(executor *self, const compiled_program *program, const trainrt_plan *plan,
                             trainrt_error *error)
{
    resolved_plan *resolved = &self->resolved;
    TRY(plan_resolve(program->trace, plan, FILES_IN_PLACE, resolved, error));
    /* A trainer's input keeps its value until it is written again. */
    if (resolved->overwritten_input >= 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "the plan writes over the input %s on the host, where it must last",
                    program->trace->tensors[resolved->overwritten_input].name);
    }
    self->pointers = NEW_ARRAY(void *, count_pointers(program->graph, plan));
    void **addresses = NEW_ARRAY(void *, program->trace->tensor_count);
    if (self->pointers == NULL || addresses == NULL) {
        memory_free(addresses);
        return FAIL_OUT_OF_MEMORY(error);
    }
    bind_runs(self, program, plan, addresses);
    memory_free(addresses);
    memory_free(resolved->operands);
    resolved->operands = NULL;
    return self->target->methods->load(self->target, &resolved->list, &self->loaded, error);
}

trainrt_status executor_create(device *target, const compiled_program *program, const trainrt_plan *plan,
                               executor **made, trainrt_error *error)
{
    executor *self = NEW(executor);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->target = target;
    trainrt_status status = set_up(self, program, plan, error);
    if (status != TRAINRT_OK) {
        executor_destroy(self);
        return status;
    }
    *made = self;
    return TRAINRT_OK;
}

void executor_destroy(executor *self)
{
    if (self == NULL) {
        return;
    }
    self->target->methods->unload(self->target, self->loaded);
    resolved_plan_release(&self->resolved);
    memory_free(self->pointers);
    memory_free(self);
}

trainrt_status executor_run(executor *self, double *task_seconds, trainrt_error *error)
{
    TRY(self->target->methods->execute(self->target, self->loaded, task_seconds, error));
    return file_tensors_check(self->target->files, error);
}
