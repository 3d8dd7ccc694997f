/* Linear layers: each is one product, with the base and the bias added in its epilogue. */
#include "base/memory.h"
#include "ops/kernels/cuda/matmul.h"
#include "ops/layers/product.h"

typedef enum {
    BIAS_ABSENT,
    BIAS_AS_IT_IS,
    BIAS_ROUNDED,    /* the epilogue wants the result's type, so a bf16 copy is made in the workspace */
    BIAS_AFTERWARDS, /* cuBLAS has no epilogue for this shape */
} bias_route;

typedef struct {
    matmul *product;
    bias_route bias;
    int32_t base_index;
    int64_t rounded_bias_at;
} linear;

static matmul_operand dense(const tensor_type *type, bool transposed)
{
    return (matmul_operand){
        .dtype = type->dtype, .transposed = transposed, .row_stride = type_last_dim(type)};
}

/* All three ops multiply their first input by their second. */
static matmul_problem problem_of(const op_signature *signature, bool transposes_left, bool transposes_right,
                                 int32_t base_index)
{
    const tensor_type *left = &signature->inputs[0];
    const tensor_type *result = &signature->outputs[0];
    int64_t rows = type_elements(result) / type_last_dim(result);
    return (matmul_problem){.rows = rows,
                            .columns = type_last_dim(result),
                            .depth = type_elements(left) / rows,
                            .batch = 1,
                            .left = dense(left, transposes_left),
                            .right = dense(&signature->inputs[1], transposes_right),
                            .result = dense(result, false),
                            .has_base = type_is_present(&signature->inputs[base_index]),
                            .alignment_bytes = CUDA_ALIGNMENT_BYTES};
}

static trainrt_status prepare_product(const cuda_context *context, matmul_problem problem, int32_t base_index,
                                      void **prepared, int64_t *workspace_bytes, trainrt_error *error)
{
    linear *self = NEW(linear);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *prepared = self;
    self->base_index = base_index;
    TRY(cuda_begin_preparing(context, error));
    TRY(matmul_create(context, &problem, &self->product, error));
    if (self->product == NULL) {
        self->bias = BIAS_AFTERWARDS;
        problem.has_bias = false;
        TRY(matmul_create(context, &problem, &self->product, error));
    } else if (problem.has_bias) {
        self->bias = problem.result.dtype == TRAINRT_BF16 ? BIAS_ROUNDED : BIAS_AS_IT_IS;
    }
    workspace_take(workspace_bytes, matmul_workspace_bytes(self->product));
    if (self->bias == BIAS_ROUNDED) {
        self->rounded_bias_at =
            workspace_take(workspace_bytes, problem.columns * dtype_element_bytes(TRAINRT_BF16));
    }
    return cuda_end_preparing(context, error);
}

static trainrt_status prepare_forward(void *context, const op_signature *signature, void **prepared,
                                      int64_t *workspace_bytes, trainrt_error *error)
{
    matmul_problem problem = problem_of(signature, false, true, PRODUCT_BASE);
    problem.has_bias = type_is_present(&signature->inputs[PRODUCT_BIAS]);
    return prepare_product(context, problem, PRODUCT_BASE, prepared, workspace_bytes, error);
}

static trainrt_status prepare_backward_input(void *context, const op_signature *signature, void **prepared,
                                             int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare_product(context, problem_of(signature, false, false, PRODUCT_BACKWARD_BASE),
                           PRODUCT_BACKWARD_BASE, prepared, workspace_bytes, error);
}

static trainrt_status prepare_backward_weight(void *context, const op_signature *signature, void **prepared,
                                              int64_t *workspace_bytes, trainrt_error *error)
{
    return prepare_product(context, problem_of(signature, true, false, PRODUCT_BACKWARD_BASE),
                           PRODUCT_BACKWARD_BASE, prepared, workspace_bytes, error);
}

static trainrt_status run(const op_call *call, trainrt_error *error)
{
    const linear *self = call->prepared;
    const op_signature *signature = call->signature;
    matmul_call product = {.scale = 1.0F,
                           .left = call->inputs[0],
                           .right = call->inputs[1],
                           .base = call->inputs[self->base_index],
                           .result = call->outputs[0],
                           .workspace = call->workspace};
    if (self->bias == BIAS_AS_IT_IS) {
        product.bias = call->inputs[PRODUCT_BIAS];
    } else if (self->bias == BIAS_ROUNDED) {
        void *rounded = offset_by(call->workspace, self->rounded_bias_at);
        TRY(cuda_convert(call->context, &signature->inputs[PRODUCT_BIAS], call->inputs[PRODUCT_BIAS], rounded,
                         error));
        product.bias = rounded;
    }
    TRY(matmul_run(call->context, self->product, &product, error));
    if (self->bias == BIAS_AFTERWARDS) {
        return cuda_add_bias(call->context, &signature->outputs[0], call->inputs[PRODUCT_BIAS],
                             call->outputs[0], error);
    }
    return TRAINRT_OK;
}

static void release(void *prepared)
{
    linear *self = prepared;
    matmul_destroy(self->product);
    memory_free(self);
}

const op_kernel cuda_linear_kernels[] = {
    {"linear", prepare_forward, run, release},
    {"linear_backward_input", prepare_backward_input, run, release},
    {"linear_backward_weight", prepare_backward_weight, run, release},
    {.op = NULL},
};
