/* The attention ops: fused where that is possible and has passed its check, and plain elsewhere. */
#include "ops/kernels/cuda/attention.h"

#include "base/memory.h"

/* Exactly one is set. */
typedef struct {
    plain_attention *plain;
    fused_attention *fused;
} attention;

static attention_shape shape_of(const op_signature *signature, bool backward)
{
    const tensor_type *qkv = &signature->inputs[backward ? ATTENTION_BACKWARD_QKV : ATTENTION_QKV];
    const attention_settings *settings = SETTINGS_OF(attention_settings, signature);
    return (attention_shape){.dtype = qkv->dtype,
                             .batch = qkv->dims[0],
                             .sequence = qkv->dims[1],
                             .heads = settings->heads,
                             .sharing = settings->heads / settings->key_heads,
                             .head_size = qkv->dims[2] / (settings->heads + 2 * settings->key_heads),
                             .window = settings->sliding_window < qkv->dims[1] ? settings->sliding_window : 0,
                             .causal = settings->causal != 0,
                             .backward = backward};
}

/* A cuDNN that cannot compile or run these graphs does not stop training, so long as the GPU still works. A
 * shortage of memory does, as it would make the results depend on what else is running. */
static trainrt_status try_fused(attention *self, cuda_context *context, const attention_shape *shape,
                                trainrt_error *error)
{
    trainrt_error failure;
    bool trusted = false;
    trainrt_status status = fused_attention_verify(context, shape, &trusted, &failure);
    if (status == TRAINRT_OK && trusted) {
        status = fused_attention_create(context, shape, &self->fused, &failure);
    }
    if (status == TRAINRT_DEVICE_ERROR && cudaStreamSynchronize(context->settings.stream) == cudaSuccess) {
        cuda_log(context, TRAINRT_WARNING,
                 "fused attention fails, so the plain path runs, which is slower: %s", failure.message);
        return TRAINRT_OK;
    }
    return status == TRAINRT_OK ? TRAINRT_OK : FAIL(error, status, "%s", failure.message);
}

static trainrt_status prepare(cuda_context *context, const op_signature *signature, bool backward,
                              void **prepared, int64_t *workspace_bytes, trainrt_error *error)
{
    attention *self = NEW(attention);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *prepared = self;
    TRY(cuda_begin_preparing(context, error));
    attention_shape shape = shape_of(signature, backward);
    /* cuDNN's dropout draws other random numbers than ours. */
    if (SETTINGS_OF(attention_settings, signature)->probability == 0.0 &&
        fused_attention_suits(context, &shape)) {
        TRY(try_fused(self, context, &shape, error));
    }
    if (self->fused != NULL) {
        *workspace_bytes = fused_attention_workspace_bytes(self->fused);
    } else {
        TRY(plain_attention_create(context, &shape, &self->plain, error));
        *workspace_bytes = plain_attention_workspace_bytes(self->plain);
    }
    return cuda_end_preparing(context, error);
}

static trainrt_status prepare_forward(void *context, const op_signature *signature, void **prepared,
                                      int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare(context, signature, false, prepared, workspace_bytes, error);
}

static trainrt_status prepare_backward(void *context, const op_signature *signature, void **prepared,
                                       int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare(context, signature, true, prepared, workspace_bytes, error);
}

static trainrt_status run(const op_call *call, attention_call tensors, trainrt_error *error)
{
    const attention *self = call->prepared;
    tensors.workspace = call->workspace;
    tensors.probability = SETTINGS_OF(attention_settings, call->signature)->probability;
    tensors.position = call->signature->position;
    return self->fused != NULL ? fused_attention_run(self->fused, &tensors, error)
                               : plain_attention_run(self->plain, &tensors, error);
}

static trainrt_status run_forward(const op_call *call, trainrt_error *error)
{
    attention_call tensors = {.qkv = call->inputs[ATTENTION_QKV],
                              .controls = call->inputs[ATTENTION_CONTROLS],
                              .y = call->outputs[0],
                              .lse = call->outputs[1]};
    return run(call, tensors, error);
}

static trainrt_status run_backward(const op_call *call, trainrt_error *error)
{
    attention_call tensors = {.dy = call->inputs[ATTENTION_BACKWARD_DY],
                              .qkv = call->inputs[ATTENTION_BACKWARD_QKV],
                              .y = call->inputs[ATTENTION_BACKWARD_Y],
                              .lse = call->inputs[ATTENTION_BACKWARD_LSE],
                              .controls = call->inputs[ATTENTION_BACKWARD_CONTROLS],
                              .dqkv = call->outputs[0]};
    return run(call, tensors, error);
}

static void release(void *prepared)
{
    attention *self = prepared;
    plain_attention_destroy(self->plain);
    fused_attention_destroy(self->fused);
    memory_free(self);
}

const op_kernel cuda_attention_kernels[] = {
    {"attention", prepare_forward, run_forward, release},
    {"attention_backward", prepare_backward, run_backward, release},
    {.op = NULL},
};
