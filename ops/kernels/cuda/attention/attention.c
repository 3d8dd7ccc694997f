/* The attention ops: fused where that is possible and has passed its check, and plain elsewhere. */
#include "base/memory.h"
#include "ops/kernels/cuda/attention/fused.h"
#include "ops/kernels/cuda/attention/plain.h"
#include "ops/kernels/cuda/attention/verify.h"

typedef struct {
    attention_problem problem;
    piece_list pieces;
    fused_attention *fused; /* NULL on the plain path */
} attention;

static attention_problem problem_of(const op_signature *signature, bool backward)
{
    attention_problem problem = {.settings = *SETTINGS_OF(attention_settings, signature),
                                 .layout = attention_layout_of(signature),
                                 .dtype = signature->inputs[ATTENTION_Q].dtype,
                                 .result_dtype = signature->outputs[0].dtype,
                                 .has_ranges = type_is_present(&signature->inputs[ATTENTION_RANGES]),
                                 .backward = backward};
    for (int32_t base = backward ? ATTENTION_BACKWARD_DQ_BASE : ATTENTION_Y_BASE;
         base < signature->input_count; base++) {
        problem.has_bases = problem.has_bases || type_is_present(&signature->inputs[base]);
    }
    return problem;
}

/* Leaves `fused` NULL unless the form of every piece passes its check. */
static trainrt_status fuse(attention *self, cuda_context *context, trainrt_error *error)
{
    TRY(attention_cut(context, &self->problem, &self->pieces, error));
    bool trusted = self->pieces.count > 0;
    for (int32_t i = 0; i < self->pieces.count && trusted; i++) {
        TRY(fused_attention_verify(context, &self->problem, &self->pieces.pieces[i].form, &trusted, error));
    }
    return trusted ? fused_attention_create(context, &self->problem, &self->pieces, &self->fused, error)
                   : TRAINRT_OK;
}

/* A cuDNN that cannot compile or run these graphs does not stop training, so long as the GPU still works. A
 * shortage of memory does, as it would make the results depend on what else is running. */
static trainrt_status try_fused(attention *self, cuda_context *context, trainrt_error *error)
{
    trainrt_error failure;
    trainrt_status status = fuse(self, context, &failure);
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
    self->problem = problem_of(signature, backward);
    TRY(try_fused(self, context, error));
    *workspace_bytes = self->fused != NULL ? fused_attention_workspace_bytes(self->fused)
                                           : plain_attention_workspace_bytes(&self->problem);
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

static trainrt_status run(const op_call *call, trainrt_error *error)
{
    const attention *self = call->prepared;
    attention_call views = attention_call_of(&self->problem, call->inputs, call->outputs);
    views.workspace = call->workspace;
    views.position = call->signature->position;
    return self->fused != NULL ? fused_attention_run(self->fused, &views, error)
                               : plain_attention_run(call->context, &self->problem, &views, error);
}

static void release(void *prepared)
{
    attention *self = prepared;
    fused_attention_destroy(self->fused);
    memory_free(self->pieces.pieces);
    memory_free(self);
}

const op_kernel cuda_attention_kernels[] = {
    {"attention", prepare_forward, run, release},
    {"attention_backward", prepare_backward, run, release},
    {.op = NULL},
};
