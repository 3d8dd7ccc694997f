/* Row-major products on column-major cuBLASLt.
 *
 * A row-major matrix, read as column-major, is its own transpose. As (left right)' = right' left', cuBLAS
 * gets `right` as its A and `left` as its B, and its rows are our columns. */
#include "ops/kernels/cuda/matmul.h"

#include "base/memory.h"

/* What NVIDIA recommends for Hopper, which needs the most. */
#define LARGEST_WORKSPACE_BYTES (32 * MIB)

struct matmul {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t left;
    cublasLtMatrixLayout_t right;
    cublasLtMatrixLayout_t result;
    cublasLtMatmulHeuristicResult_t choice;
    bool has_base;
    bool has_bias;
};

trainrt_status cublas_check(cublasStatus_t result, const char *action, trainrt_error *error)
{
    if (result == CUBLAS_STATUS_SUCCESS) {
        return TRAINRT_OK;
    }
    trainrt_status status =
        result == CUBLAS_STATUS_ALLOC_FAILED ? TRAINRT_OUT_OF_MEMORY : TRAINRT_DEVICE_ERROR;
    error_set(error, status, "cannot %s: %s (cuBLAS status %d)", action, cublasLtGetStatusString(result),
              (int)result);
    return status;
}

static trainrt_status described(cublasStatus_t result, trainrt_error *error)
{
    return cublas_check(result, "describe a matrix product", error);
}

/* `rows` and `columns` are the factor's, before any transposition. */
static trainrt_status create_layout(const matmul_operand *operand, int64_t rows, int64_t columns,
                                    int64_t batch, cublasLtMatrixLayout_t *layout, trainrt_error *error)
{
    uint64_t stored_rows = (uint64_t)(operand->transposed ? columns : rows);
    uint64_t stored_columns = (uint64_t)(operand->transposed ? rows : columns);
    cudaDataType type = operand->dtype == TRAINRT_BF16 ? CUDA_R_16BF : CUDA_R_32F;
    TRY(described(cublasLtMatrixLayoutCreate(layout, type, stored_columns, stored_rows, operand->row_stride),
                  error));
    if (batch == 1) {
        return TRAINRT_OK;
    }
    int32_t count = (int32_t)batch;
    TRY(described(
        cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count),
        error));
    return described(cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                      &operand->batch_stride, sizeof operand->batch_stride),
                     error);
}

static trainrt_status set_option(matmul *self, cublasLtMatmulDescAttributes_t name, int32_t value,
                                 trainrt_error *error)
{
    return described(cublasLtMatmulDescSetAttribute(self->operation, name, &value, sizeof value), error);
}

static trainrt_status set_bias(matmul *self, const void *bias, trainrt_error *error)
{
    return described(cublasLtMatmulDescSetAttribute(self->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                                    sizeof bias),
                     error);
}

static trainrt_status describe(matmul *self, const cuda_context *context, const matmul_problem *problem,
                               trainrt_error *error)
{
    bool uses_tf32 = context->settings.allow_tf32 && problem->left.dtype == TRAINRT_F32;
    cublasComputeType_t compute = uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    TRY(described(cublasLtMatmulDescCreate(&self->operation, compute, CUDA_R_32F), error));
    TRY(set_option(self, CUBLASLT_MATMUL_DESC_TRANSA, problem->right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                   error));
    TRY(set_option(self, CUBLASLT_MATMUL_DESC_TRANSB, problem->left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                   error));
    if (problem->has_bias) {
        /* The heuristic does not read the bias, but takes its alignment from the address. */
        static _Alignas(CUDA_ALIGNMENT_BYTES) const char aligned_like_a_bias;
        TRY(set_option(self, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS, error));
        TRY(set_bias(self, &aligned_like_a_bias, error));
    }
    TRY(create_layout(&problem->left, problem->rows, problem->depth, problem->batch, &self->left, error));
    TRY(create_layout(&problem->right, problem->depth, problem->columns, problem->batch, &self->right,
                      error));
    return create_layout(&problem->result, problem->rows, problem->columns, problem->batch, &self->result,
                         error);
}

static trainrt_status state_preferences(cublasLtMatmulPreference_t preference, const cuda_context *context,
                                        const matmul_problem *problem, trainrt_error *error)
{
    uint64_t workspace_bytes =
        (uint64_t)size_min(LARGEST_WORKSPACE_BYTES, context->settings.workspace_limit_bytes);
    TRY(described(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                       &workspace_bytes, sizeof workspace_bytes),
                  error));
    /* The other schemes round the partial sums of a split product to the result's type. */
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } limits[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem->alignment_bytes},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem->alignment_bytes},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem->alignment_bytes},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem->alignment_bytes},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        TRY(described(cublasLtMatmulPreferenceSetAttribute(preference, limits[i].name, &limits[i].value,
                                                           sizeof limits[i].value),
                      error));
    }
    return TRAINRT_OK;
}

static trainrt_status ask_heuristic(matmul *self, const cuda_context *context,
                                    cublasLtMatmulPreference_t preference, bool *found, trainrt_error *error)
{
    int count = 0;
    cublasStatus_t result =
        cublasLtMatmulAlgoGetHeuristic(context->cublas, self->operation, self->right, self->left,
                                       self->result, self->result, preference, 1, &self->choice, &count);
    *found = result == CUBLAS_STATUS_SUCCESS && count > 0 && self->choice.state == CUBLAS_STATUS_SUCCESS;
    return result == CUBLAS_STATUS_NOT_SUPPORTED
               ? TRAINRT_OK
               : cublas_check(result, "choose an algorithm for a matrix product", error);
}

static trainrt_status choose(matmul *self, const cuda_context *context, const matmul_problem *problem,
                             bool *found, trainrt_error *error)
{
    TRY(describe(self, context, problem, error));
    cublasLtMatmulPreference_t preference;
    TRY(described(cublasLtMatmulPreferenceCreate(&preference), error));
    trainrt_status status = state_preferences(preference, context, problem, error);
    if (status == TRAINRT_OK) {
        status = ask_heuristic(self, context, preference, found, error);
    }
    (void)cublasLtMatmulPreferenceDestroy(preference);
    if (status == TRAINRT_OK && !*found && !problem->has_bias) {
        return FAIL(error, TRAINRT_DEVICE_ERROR,
                    "cuBLAS has no algorithm for a product of %lld x %lld by %lld x %lld",
                    (long long)problem->rows, (long long)problem->depth, (long long)problem->depth,
                    (long long)problem->columns);
    }
    return status;
}

trainrt_status matmul_create(const cuda_context *context, const matmul_problem *problem, matmul **product,
                             trainrt_error *error)
{
    *product = NULL;
    matmul *self = NEW(matmul);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *self = (matmul){.has_base = problem->has_base, .has_bias = problem->has_bias};
    bool found = false;
    trainrt_status status = choose(self, context, problem, &found, error);
    if (status == TRAINRT_OK && found) {
        *product = self;
    } else {
        matmul_destroy(self);
    }
    return status;
}

void matmul_destroy(matmul *product)
{
    if (product == NULL) {
        return;
    }
    cublasLtMatrixLayout_t layouts[] = {product->left, product->right, product->result};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i] != NULL) {
            (void)cublasLtMatrixLayoutDestroy(layouts[i]);
        }
    }
    if (product->operation != NULL) {
        (void)cublasLtMatmulDescDestroy(product->operation);
    }
    memory_free(product);
}

int64_t matmul_workspace_bytes(const matmul *product)
{
    return (int64_t)product->choice.workspaceSize;
}

trainrt_status matmul_run(const cuda_context *context, matmul *product, const matmul_call *call,
                          trainrt_error *error)
{
    if (product->has_bias) {
        TRY(set_bias(product, call->bias, error));
    }
    /* With a weight of 0 the base is not read, so whatever the result held does no harm. */
    float base_weight = product->has_base ? 1.0F : 0.0F;
    const void *base = product->has_base ? call->base : call->result;
    size_t workspace_bytes = product->choice.workspaceSize;
    cublasStatus_t result =
        cublasLtMatmul(context->cublas, product->operation, &call->scale, call->right, product->right,
                       call->left, product->left, &base_weight, base, product->result, call->result,
                       product->result, &product->choice.algo, workspace_bytes > 0 ? call->workspace : NULL,
                       workspace_bytes, context->settings.stream);
    return cublas_check(result, "multiply matrices", error);
}
