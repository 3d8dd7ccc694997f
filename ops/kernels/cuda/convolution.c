/* Convolutions on cuDNN, with channels last.
 *
 * cuDNN has no engine that takes bf16 operands to an f32 weight gradient. For a 1 x 1 window that gradient is
 * a matrix product, which cuBLAS can give in f32. For other windows the operands are widened in the workspace
 * and multiplied as TF32, which holds every bf16 number exactly. */
#include "base/memory.h"
#include "ops/kernels/cuda/dnn.h"
#include "ops/layers/product.h"

#define ALIGNMENT_BYTES 128

/* Slots of the graph. Each op has its two operands as its first inputs. */
enum { FIRST_OPERAND, SECOND_OPERAND, RESULT, SLOT_COUNT };

static const struct {
    int32_t x;
    int32_t weight;
    int32_t y;
} slots_by_direction[] = {
    [DNN_FORWARD] = {FIRST_OPERAND, SECOND_OPERAND, RESULT},
    [DNN_BACKWARD_INPUT] = {RESULT, SECOND_OPERAND, FIRST_OPERAND},
    [DNN_BACKWARD_WEIGHT] = {SECOND_OPERAND, RESULT, FIRST_OPERAND},
};

typedef struct {
    dnn_graph *graph;
    bool widens;
    int64_t widened_at[RESULT];

    /* In place of the graph. */
    const op_kernel *linear;
    void *linear_prepared;
} convolution;

static const tensor_type *type_at(const op_signature *signature, int32_t slot)
{
    return slot == RESULT ? &signature->outputs[0] : &signature->inputs[slot];
}

/* cuDNN lists the axes as N, C, H, W whatever their order in memory. */
static dnn_tensor describe(const convolution *self, const op_signature *signature, int32_t slot)
{
    const tensor_type *type = type_at(signature, slot);
    int64_t height = type->dims[1];
    int64_t width = type->dims[2];
    int64_t channels = type->dims[3];
    dnn_layout layout = {type->dtype == TRAINRT_BF16 && !self->widens ? CUDNN_DATA_BFLOAT16
                                                                      : CUDNN_DATA_FLOAT,
                         {type->dims[0], channels, height, width},
                         {height * width * channels, 1, width * channels, channels}};
    return dnn_operand(self->graph, slot, layout, ALIGNMENT_BYTES);
}

/* The best engines for f32 copy every operand into their workspace with its channels first, so the limit
 * leaves room for those copies. */
static dnn_wishes wishes_for(const convolution *self, const cuda_context *context,
                             const op_signature *signature)
{
    dnn_wishes wishes = {.allows_tensor_cores =
                             signature->inputs[0].dtype == TRAINRT_BF16 || context->settings.allow_tf32,
                         .workspace_limit_bytes = context->settings.workspace_limit_bytes};
    for (int32_t slot = 0; slot < SLOT_COUNT; slot++) {
        wishes.workspace_limit_bytes += (self->widens ? 2 : 1) * type_bytes(type_at(signature, slot));
    }
    return wishes;
}

static trainrt_status plan(convolution *self, const cuda_context *context, const op_signature *signature,
                           dnn_direction direction, trainrt_error *error)
{
    TRY(dnn_graph_create(context, &self->graph, error));
    const convolution_settings *settings = SETTINGS_OF(convolution_settings, signature);
    dnn_convolution description = {.direction = direction,
                                   .x = describe(self, signature, slots_by_direction[direction].x),
                                   .weight = describe(self, signature, slots_by_direction[direction].weight),
                                   .y = describe(self, signature, slots_by_direction[direction].y),
                                   .stride = settings->stride,
                                   .paddings = {settings->padding, settings->padding_width},
                                   .accumulates = direction != DNN_FORWARD &&
                                                  type_is_present(&signature->inputs[PRODUCT_BACKWARD_BASE])};
    dnn_convolve(self->graph, &description);
    bool found = false;
    TRY(dnn_choose_engine(self->graph, wishes_for(self, context, signature), &found, error));
    if (!found) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "cuDNN %zu has no deterministic engine for this convolution; a lower slice limit or a later "
            "cuDNN may help",
            cudnnGetVersion());
    }
    return TRAINRT_OK;
}

static trainrt_status prepare(cuda_context *context, const op_signature *signature, dnn_direction direction,
                              void **prepared, int64_t *workspace_bytes, trainrt_error *error)
{
    convolution *self = NEW(convolution);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *prepared = self;
    self->widens = signature->inputs[0].dtype != signature->outputs[0].dtype;
    if (self->widens && convolution_is_pointwise(signature, &signature->outputs[0])) {
        self->linear = cuda_find_kernel("linear_backward_weight");
        return self->linear->prepare(context, signature, &self->linear_prepared, workspace_bytes, error);
    }
    TRY(cuda_begin_preparing(context, error));
    TRY(plan(self, context, signature, direction, error));
    workspace_take(workspace_bytes, dnn_workspace_bytes(self->graph));
    for (int32_t slot = 0; slot < RESULT && self->widens; slot++) {
        int64_t bytes = type_elements(&signature->inputs[slot]) * dtype_element_bytes(TRAINRT_F32);
        self->widened_at[slot] = workspace_take(workspace_bytes, bytes);
    }
    return cuda_end_preparing(context, error);
}

static trainrt_status prepare_forward(void *context, const op_signature *signature, void **prepared,
                                      int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare(context, signature, DNN_FORWARD, prepared, workspace_bytes, error);
}

static trainrt_status prepare_backward_input(void *context, const op_signature *signature, void **prepared,
                                             int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare(context, signature, DNN_BACKWARD_INPUT, prepared, workspace_bytes, error);
}

static trainrt_status prepare_backward_weight(void *context, const op_signature *signature, void **prepared,
                                              int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare(context, signature, DNN_BACKWARD_WEIGHT, prepared, workspace_bytes, error);
}

static trainrt_status convolve(const op_call *call, trainrt_error *error)
{
    const convolution *self = call->prepared;
    void *addresses[SLOT_COUNT] = {call->inputs[FIRST_OPERAND], call->inputs[SECOND_OPERAND],
                                   call->outputs[0]};
    for (int32_t slot = 0; slot < RESULT && self->widens; slot++) {
        addresses[slot] = offset_by(call->workspace, self->widened_at[slot]);
        TRY(cuda_convert(call->context, &call->signature->inputs[slot], call->inputs[slot], addresses[slot],
                         error));
    }
    return dnn_run(self->graph, addresses, call->workspace, error);
}

static trainrt_status run_forward(const op_call *call, trainrt_error *error)
{
    TRY(convolve(call, error));
    if (call->inputs[PRODUCT_BIAS] == NULL) {
        return TRAINRT_OK;
    }
    return cuda_add_bias(call->context, &call->signature->outputs[0], call->inputs[PRODUCT_BIAS],
                         call->outputs[0], error);
}

static trainrt_status run_backward(const op_call *call, trainrt_error *error)
{
    const convolution *self = call->prepared;
    if (self->linear != NULL) {
        op_call product = *call;
        product.prepared = self->linear_prepared;
        return self->linear->run(&product, error);
    }
    /* cuDNN adds only to what the result already holds. */
    const void *base = call->inputs[PRODUCT_BACKWARD_BASE];
    if (base != NULL && base != call->outputs[0]) {
        TRY(cuda_copy(call->context, base, call->outputs[0], type_bytes(&call->signature->outputs[0]),
                      error));
    }
    return convolve(call, error);
}

static void release(void *prepared)
{
    convolution *self = prepared;
    if (self->linear_prepared != NULL) {
        self->linear->release(self->linear_prepared);
    }
    dnn_graph_destroy(self->graph);
    memory_free(self);
}

const op_kernel cuda_convolution_kernels[] = {
    {"conv2d", prepare_forward, run_forward, release},
    {"conv2d_backward_input", prepare_backward_input, run_backward, release},
    {"conv2d_backward_weight", prepare_backward_weight, run_backward, release},
    {.op = NULL},
};
