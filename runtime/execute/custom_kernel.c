/* Turns the executor's call into the public one, and passes it to the caller's kernel. */
#include "runtime/execute/custom_kernel.h"

#include <inttypes.h>

#include "base/callback.h"
#include "base/memory.h"
#include "base/size.h"
#include "ops/graph/controls.h"
#include "ops/graph/custom.h"

typedef struct {
    trainrt_kernel *kernel;
    trainrt_op_call call;       /* without what differs from run to run */
    trainrt_operand operands[]; /* the inputs, then the results */
} prepared_call;

static trainrt_status run(const op_call *ours, trainrt_error *error)
{
    prepared_call *prepared = ours->prepared;
    trainrt_op_call call = prepared->call;
    for (int32_t i = 0; i < call.input_count; i++) {
        prepared->operands[i].data = ours->inputs[i];
    }
    for (int32_t i = 0; i < call.result_count; i++) {
        prepared->operands[call.input_count + i].data = ours->outputs[i];
    }
    call.workspace = ours->workspace;
    call.first_row = ours->signature->position.first_row;
    call.random_stream = ours->signature->position.stream;
    if (ours->signature->input_count > call.input_count) {
        call.random_key = &((const step_controls *)ours->inputs[call.input_count])->random_key;
    }
    trainrt_error theirs = {0};
    return callback_conclude(prepared->kernel(&call, &theirs), &theirs, "the custom op's kernel", error);
}

static const op_kernel CUSTOM_KERNEL = {.op = "custom", .run = run, .release = memory_free};

static trainrt_status ask_workspace_rule(trainrt_workspace_rule *rule, trainrt_op_call *call,
                                         trainrt_error *error)
{
    int64_t bytes = 0;
    trainrt_error theirs = {0};
    TRY(callback_conclude(rule(call, &bytes, &theirs), &theirs, "the workspace rule", error));
    if (bytes < 0 || bytes > LARGEST_TENSOR_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "the workspace rule asks for %" PRId64 " bytes", bytes);
    }
    call->workspace_bytes = bytes;
    return TRAINRT_OK;
}

static trainrt_status prepare(const device *target, const graph_node *node, prepared_kernel *entry,
                              trainrt_error *error)
{
    const trainrt_op_definition *definition = &node->op->custom->definition;
    bool on_gpu = target->stream != NULL;
    trainrt_kernel *kernel = on_gpu ? definition->cuda_kernel : definition->host_kernel;
    if (kernel == NULL && target->facts.machine == NULL) { /* nothing runs on a machine that is not here */
        return FAIL(error, TRAINRT_INVALID, "the op has no `%s`, which the device %s needs",
                    on_gpu ? "cuda_kernel" : "host_kernel", target->facts.name);
    }
    int32_t input_count = definition->input_count;
    int32_t count = input_count + definition->result_count;
    prepared_call *prepared = memory_allocate(1, sizeof *prepared + (size_t)count * sizeof(trainrt_operand));
    if (prepared == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *entry = (prepared_kernel){.kernel = &CUSTOM_KERNEL, .prepared = prepared};
    for (int32_t i = 0; i < count; i++) {
        const tensor_type *type =
            i < input_count ? &node->signature.inputs[i] : &node->signature.outputs[i - input_count];
        prepared->operands[i] = (trainrt_operand){.dtype = type->dtype, .shape = type_shape(type)};
    }
    prepared->kernel = kernel;
    prepared->call = custom_call(node->op->custom, prepared->operands, prepared->operands + input_count);
    prepared->call.gpu = on_gpu ? target->gpu : -1;
    if (definition->workspace != NULL) {
        TRY(ask_workspace_rule(definition->workspace, &prepared->call, error));
    }
    prepared->call.stream = target->stream;
    entry->workspace_bytes = prepared->call.workspace_bytes;
    return TRAINRT_OK;
}

trainrt_status custom_kernel_prepare(const device *target, const graph_node *node, prepared_kernel *entry,
                                     trainrt_error *error)
{
    trainrt_status status = prepare(target, node, entry, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", node->name);
    }
    return status;
}
