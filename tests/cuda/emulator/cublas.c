/* cuBLASLt, from its definition: D = alpha op(A) op(B) + beta C + bias, where element (i, j) of a matrix lies
 * at i + j * ld, and the bias has an element for each row of D. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "tests/cuda/emulator/internal.h"

#define WORKSPACE_ALIGNMENT 256
#define SPLIT_DEPTH 64 /* a deeper product asks for a workspace, as one that is split would */
#define INVALID CUBLAS_STATUS_INVALID_VALUE

typedef struct {
    int64_t type;
    int64_t rows;
    int64_t columns;
    int64_t leading;
    int64_t batch_count;
    int64_t batch_stride;
} layout;

typedef struct {
    cublasComputeType_t compute;
    int32_t transposes_a;
    int32_t transposes_b;
    int32_t epilogue;
    const void *bias;
} operation;

enum { A, B, C, D, MATRIX_COUNT };

typedef struct {
    uint64_t workspace_bytes;
    uint32_t reduction_schemes;
    uint32_t alignments[MATRIX_COUNT];
} preference;

/* What the heuristic hides in its answer, to which a product is held. */
typedef struct {
    uint64_t fingerprint;
    uint64_t workspace_bytes;
    uint32_t alignments[MATRIX_COUNT];
} algorithm;

typedef struct {
    operation op;
    layout layouts[MATRIX_COUNT];
    const void *data[MATRIX_COUNT];
    void *result;
    void *workspace;
    size_t workspace_bytes;
    float alpha;
    float beta;
} product;

static cublasStatus_t destroy(void *object, const char *call)
{
    DEMAND(object != NULL, INVALID, "%s is given NULL", call);
    object_destroy(object);
    return call_fails(call) ? CUBLAS_STATUS_INTERNAL_ERROR : CUBLAS_STATUS_SUCCESS;
}

static void *create(const void *contents, size_t bytes)
{
    return memcpy(object_create(bytes), contents, bytes);
}

static cublasStatus_t set_field(void *field, size_t field_bytes, const void *value, size_t value_bytes)
{
    DEMAND(field_bytes == value_bytes, INVALID, "a cuBLAS attribute of %zu bytes is given %zu", field_bytes,
           value_bytes);
    memcpy(field, value, value_bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set_field(&(field), sizeof(field), buf, sizeInBytes)

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_ALLOC_FAILED ? "the resource allocation failed" : "emulated failure";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_ALLOC_FAILED);
    int gpu = current_gpu();
    *lightHandle = create(&gpu, sizeof gpu);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    return destroy(lightHandle, __func__);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_ALLOC_FAILED);
    *matLayout = create(&(layout){type, (int64_t)rows, (int64_t)cols, ld, 1, 0}, sizeof(layout));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout)
{
    return destroy(matLayout, __func__);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr, const void *buf,
                                                size_t sizeInBytes)
{
    FAIL_IF_WANTED(INVALID);
    layout *self = (layout *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) {
        int32_t count = 0;
        cublasStatus_t result = SET(count);
        self->batch_count = count;
        return result;
    }
    DEMAND(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, INVALID,
           "layout attribute %d is not emulated", (int)attr);
    return SET(self->batch_stride);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_ALLOC_FAILED);
    DEMAND(scaleType == CUDA_R_32F &&
               (computeType == CUBLAS_COMPUTE_32F || computeType == CUBLAS_COMPUTE_32F_FAST_TF32),
           INVALID, "only products in f32 and TF32, with float scales, are emulated");
    operation defaults = {computeType, CUBLAS_OP_N, CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT, NULL};
    *matmulDesc = create(&defaults, sizeof defaults);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc)
{
    return destroy(matmulDesc, __func__);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    FAIL_IF_WANTED(INVALID);
    operation *self = (operation *)matmulDesc;
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return SET(self->transposes_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return SET(self->transposes_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return SET(self->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return SET(self->bias);
    default:
        violation("product attribute %d is not emulated", (int)attr);
        return INVALID;
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_ALLOC_FAILED);
    *pref =
        create(&(preference){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}}, sizeof(preference));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref)
{
    return destroy(pref, __func__);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    FAIL_IF_WANTED(INVALID);
    preference *self = (preference *)pref;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
        return SET(self->workspace_bytes);
    }
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
        return SET(self->reduction_schemes);
    }
    int matrix = (int)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    DEMAND(matrix >= A && matrix <= D, INVALID, "preference %d is not emulated", (int)attr);
    return SET(self->alignments[matrix]);
}

static bool has_bias(const product *job)
{
    return job->op.epilogue == CUBLASLT_EPILOGUE_BIAS;
}

static int64_t depth_of(const product *job)
{
    return job->op.transposes_a == CUBLAS_OP_T ? job->layouts[A].rows : job->layouts[A].columns;
}

static cublasStatus_t check_shapes(const product *job)
{
    const layout *a = &job->layouts[A];
    const layout *b = &job->layouts[B];
    const layout *d = &job->layouts[D];
    for (int matrix = A; matrix <= D; matrix++) {
        const layout *m = &job->layouts[matrix];
        DEMAND(m->rows > 0 && m->columns > 0 && m->leading >= m->rows, INVALID,
               "matrix %c is empty or has more rows than its leading dimension", 'A' + matrix);
        DEMAND(m->batch_count == d->batch_count && m->batch_count > 0, INVALID, "the batch counts differ");
    }
    DEMAND(a->type == b->type && (a->type == CUDA_R_32F || a->type == CUDA_R_16BF) &&
               (d->type == CUDA_R_32F || d->type == a->type),
           CUBLAS_STATUS_NOT_SUPPORTED, "cuBLAS has no product of these types");
    DEMAND(job->op.compute == CUBLAS_COMPUTE_32F || a->type == CUDA_R_32F, CUBLAS_STATUS_NOT_SUPPORTED,
           "TF32 is only for f32 operands");
    DEMAND(memcmp(&job->layouts[C], d, sizeof *d) == 0, INVALID, "C and D have different layouts");
    bool a_turned = job->op.transposes_a == CUBLAS_OP_T;
    bool b_turned = job->op.transposes_b == CUBLAS_OP_T;
    DEMAND((a_turned ? a->columns : a->rows) == d->rows && (b_turned ? b->rows : b->columns) == d->columns &&
               (b_turned ? b->columns : b->rows) == depth_of(job),
           INVALID, "the shapes of op(A), op(B) and D do not make a product");
    DEMAND(d->batch_count == 1 || d->batch_stride >= (d->columns - 1) * d->leading + d->rows, INVALID,
           "the results of a batch overlap");
    DEMAND(has_bias(job) ? job->op.bias != NULL : job->op.epilogue == CUBLASLT_EPILOGUE_DEFAULT, INVALID,
           "the epilogue is not emulated, or lacks its bias");
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t gather(cublasLtHandle_t handle, cublasLtMatmulDesc_t op,
                             const cublasLtMatrixLayout_t *layouts, product *job)
{
    DEMAND(*(const int *)handle == current_gpu(), INVALID, "a cuBLAS handle's GPU is not the current one");
    job->op = *(const operation *)op;
    for (int matrix = A; matrix <= D; matrix++) {
        job->layouts[matrix] = *(const layout *)layouts[matrix];
    }
    return check_shapes(job);
}

static uint64_t fingerprint_of(const product *job)
{
    uint64_t hash = random_at((uint64_t)job->op.epilogue,
                              2 * (uint64_t)job->op.transposes_a + (uint64_t)job->op.transposes_b);
    for (int matrix = A; matrix <= D; matrix++) {
        const layout *m = &job->layouts[matrix];
        hash = random_at(random_at(random_at(hash, (uint64_t)m->rows), (uint64_t)m->columns),
                         (uint64_t)m->leading);
    }
    return hash;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t pref, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_INTERNAL_ERROR);
    const preference *wishes = (const preference *)pref;
    product job = {0};
    cublasStatus_t result =
        gather(lightHandle, operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &job);
    if (result != CUBLAS_STATUS_SUCCESS) {
        return result;
    }
    DEMAND(requestedAlgoCount > 0, INVALID, "no algorithm is asked for");
    DEMAND((wishes->reduction_schemes & ~(uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0, INVALID,
           "a split product could round its partial sums");
    const emulator_settings *settings = &emulator()->settings;
    if (settings->lacks_engines || (has_bias(&job) && settings->lacks_bias_epilogue)) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    int64_t split_bytes =
        depth_of(&job) > SPLIT_DEPTH ? job.layouts[D].rows * job.layouts[D].columns * 4 + 3 : 0;
    algorithm chosen = {
        fingerprint_of(&job), (uint64_t)size_min(split_bytes, (int64_t)wishes->workspace_bytes), {0}};
    memcpy(chosen.alignments, wishes->alignments, sizeof chosen.alignments);
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = chosen.workspace_bytes};
    memcpy(&heuristicResultsArray[0].algo, &chosen, sizeof chosen);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static size_t element_bytes(const layout *m)
{
    return m->type == CUDA_R_16BF ? 2 : 4;
}

static extent extent_of(const product *job, int matrix)
{
    const layout *m = &job->layouts[matrix];
    int64_t elements = (m->batch_count - 1) * m->batch_stride + (m->columns - 1) * m->leading + m->rows;
    return (extent){job->data[matrix], (size_t)elements * element_bytes(m)};
}

static cublasStatus_t check_addresses(const product *job, const algorithm *chosen)
{
    DEMAND(chosen->fingerprint == fingerprint_of(job), INVALID,
           "the algorithm was chosen for another product");
    extent workspace = {job->workspace, job->workspace_bytes};
    DEMAND(workspace.bytes >= chosen->workspace_bytes && (workspace.bytes == 0 || is_on_device(workspace)) &&
               (uintptr_t)workspace.start % WORKSPACE_ALIGNMENT == 0,
           INVALID, "the cuBLAS workspace is too small, misaligned or not on the device");
    for (int matrix = A; matrix <= D; matrix++) {
        extent range = extent_of(job, matrix);
        DEMAND(is_on_device(range) && (uintptr_t)range.start % chosen->alignments[matrix] == 0, INVALID,
               "matrix %c is not on the device, or less aligned than was promised", 'A' + matrix);
        bool is_result = matrix >= C && range.start == job->result;
        DEMAND(!extents_overlap(range, workspace) &&
                   (is_result || !extents_overlap(range, extent_of(job, D))),
               INVALID, "matrix %c overlaps the workspace or the result", 'A' + matrix);
    }
    /* The bias has the type of D. */
    extent bias = {job->op.bias, (size_t)job->layouts[D].rows * element_bytes(&job->layouts[D])};
    DEMAND(!has_bias(job) ||
               (is_on_device(bias) && (uintptr_t)bias.start % 16 == 0 && !extents_overlap(bias, workspace)),
           INVALID, "the bias is misaligned, not on the device or in the workspace");
    return CUBLAS_STATUS_SUCCESS;
}

static int64_t index_in(const layout *m, int64_t batch, int64_t i, int64_t j)
{
    return batch * m->batch_stride + i + j * m->leading;
}

/* op(matrix) [rows, columns], dense and by rows. */
static float *read_factor(const product *job, int matrix, int64_t batch, int64_t rows, int64_t columns)
{
    const layout *m = &job->layouts[matrix];
    bool turned = (matrix == A ? job->op.transposes_a : job->op.transposes_b) == CUBLAS_OP_T;
    float *values = must_allocate((size_t)(rows * columns), sizeof *values);
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            int64_t index = turned ? index_in(m, batch, j, i) : index_in(m, batch, i, j);
            float value = load_number(job->data[matrix], index, m->type == CUDA_R_16BF);
            values[i * columns + j] =
                job->op.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? round_mantissa(value, TF32_BITS) : value;
        }
    }
    return values;
}

static void compute_one(const product *job, int64_t batch)
{
    const layout *d = &job->layouts[D];
    bool is_bf16 = d->type == CUDA_R_16BF;
    float *a = read_factor(job, A, batch, d->rows, depth_of(job));
    float *b = read_factor(job, B, batch, depth_of(job), d->columns);
    float *sums = must_allocate((size_t)(d->rows * d->columns), sizeof *sums);
    multiply_dense(d->rows, d->columns, depth_of(job), a, b, sums);
    for (int64_t j = 0; j < d->columns; j++) {
        for (int64_t i = 0; i < d->rows; i++) {
            float value = job->alpha * sums[i * d->columns + j];
            if (job->beta != 0.0F) {
                value += job->beta * load_number(job->data[C], index_in(d, batch, i, j), is_bf16);
            }
            if (has_bias(job)) {
                value += load_number(job->op.bias, i, is_bf16);
            }
            store_number(job->result, index_in(d, batch, i, j), is_bf16, value);
        }
    }
    free(a);
    free(b);
    free(sums);
}

static void compute(void *argument)
{
    const product *job = argument;
    if (job->workspace_bytes > 0) {
        memset(job->workspace, 0xff, job->workspace_bytes);
    }
    for (int64_t batch = 0; batch < job->layouts[D].batch_count; batch++) {
        compute_one(job, batch);
    }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc, const void *b,
                              cublasLtMatrixLayout_t Bdesc, const void *beta, const void *c,
                              cublasLtMatrixLayout_t Cdesc, void *d, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream)
{
    FAIL_IF_WANTED(CUBLAS_STATUS_EXECUTION_FAILED);
    DEMAND(algo != NULL, INVALID, "the algorithm is left to be chosen at each call");
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    product job = {.data = {a, b, c, d},
                   .result = d,
                   .workspace = workspace,
                   .workspace_bytes = workspaceSizeInBytes,
                   .alpha = *(const float *)alpha,
                   .beta = *(const float *)beta};
    cublasStatus_t result =
        gather(lightHandle, computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &job);
    result = result == CUBLAS_STATUS_SUCCESS ? check_addresses(&job, &chosen) : result;
    if (result != CUBLAS_STATUS_SUCCESS) {
        return result;
    }
    const layout *m = &job.layouts[D];
    double seconds = LAUNCH_SECONDS +
                     (double)(m->batch_count * m->rows * m->columns * depth_of(&job)) * MULTIPLY_ADD_SECONDS;
    device_work work = {compute, free, memcpy(must_allocate(1, sizeof job), &job, sizeof job), seconds};
    return enqueue(stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
