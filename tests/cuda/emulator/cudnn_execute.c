/* Executes a cuDNN plan: checks the addresses that it is given, and computes the graph that was described. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/cudnn_operations.h"

#define OK CUDNN_STATUS_SUCCESS
#define BAD CUDNN_STATUS_BAD_PARAM
#define MOST_OPERATIONS 48
#define MOST_TENSORS 64

typedef struct {
    record *plan;
    const record *pack; /* only during the call */
    void *workspace;
    graph_operation operations[MOST_OPERATIONS];
    graph_tensor tensors[MOST_TENSORS];
    int operation_count;
    int tensor_count;
} execution;

static bool has_note(const record *plan, cudnnBackendNumericalNote_t note)
{
    return (plan->numerical_notes >> note & 1) != 0;
}

static bool is_set(const record *tensor, cudnnBackendAttributeName_t name)
{
    return record_find(tensor, name) != NULL && RECORDED(bool, tensor, name);
}

static bool is_in_memory(const graph_tensor *tensor)
{
    return !tensor->is_virtual && !tensor->is_by_value;
}

static extent extent_of(const graph_tensor *tensor)
{
    return (extent){tensor->address, (size_t)span_of(tensor) * (tensor->type == CUDNN_DATA_BFLOAT16 ? 2 : 4)};
}

static void *address_in_pack(const record *pack, int64_t id)
{
    const recorded_attribute *ids = record_find(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (int64_t i = 0; i < ids->count; i++) {
        if (((const int64_t *)ids->values)[i] == id) {
            return (&RECORDED(void *, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS))[i];
        }
    }
    return NULL;
}

static cudnnStatus_t bind_address(const execution *job, const record *described, graph_tensor *tensor)
{
    void *address = address_in_pack(job->pack, tensor->id);
    DEMAND((address == NULL) == tensor->is_virtual, BAD,
           "tensor %lld lacks an address, or is virtual and has one", (long long)tensor->id);
    if (tensor->is_by_value) {
        bool is_integer = tensor->type == CUDNN_DATA_INT32;
        DEMAND((is_integer || tensor->type == CUDNN_DATA_FLOAT) && !is_on_device((extent){address, 1}), BAD,
               "a tensor by value must be a float or an integer on the host");
        tensor->constant = is_integer ? (float)*(const int32_t *)address : *(const float *)address;
    } else if (!tensor->is_virtual) {
        tensor->address = address;
        uintptr_t alignment = (uintptr_t)RECORDED(int64_t, described, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
        DEMAND(tensor->type == CUDNN_DATA_FLOAT || tensor->type == CUDNN_DATA_BFLOAT16, BAD,
               "only f32 and bf16 are emulated in memory");
        DEMAND(is_on_device(extent_of(tensor)) && (uintptr_t)address % alignment == 0, BAD,
               "tensor %lld is not on the device, or less aligned than was promised", (long long)tensor->id);
        DEMAND(
            !extents_overlap(extent_of(tensor), (extent){job->workspace, (size_t)job->plan->workspace_bytes}),
            BAD, "tensor %lld overlaps the workspace", (long long)tensor->id);
    }
    return OK;
}

/* Leaves `*found` alone if the operation has no such attribute. */
static cudnnStatus_t find_tensor(execution *job, const record *operation, cudnnBackendAttributeName_t name,
                                 graph_tensor **found)
{
    if (record_find(operation, name) == NULL) {
        return OK;
    }
    const record *described = RECORDED(record *, operation, name);
    int64_t id = RECORDED(int64_t, described, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    for (int i = 0; i < job->tensor_count; i++) {
        if (job->tensors[i].id == id) {
            *found = &job->tensors[i];
            return OK;
        }
    }
    DEMAND(job->tensor_count < MOST_TENSORS &&
               record_find(described, CUDNN_ATTR_TENSOR_DIMENSIONS)->count == RANK,
           BAD, "too many tensors, or one whose rank is not emulated");
    *found = &job->tensors[job->tensor_count++];
    **found = (graph_tensor){.id = id,
                             .type = RECORDED(cudnnDataType_t, described, CUDNN_ATTR_TENSOR_DATA_TYPE),
                             .dims = &RECORDED(int64_t, described, CUDNN_ATTR_TENSOR_DIMENSIONS),
                             .strides = &RECORDED(int64_t, described, CUDNN_ATTR_TENSOR_STRIDES),
                             .is_virtual = is_set(described, CUDNN_ATTR_TENSOR_IS_VIRTUAL),
                             .is_by_value = is_set(described, CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
    return bind_address(job, described, *found);
}

static float scalar_or(const record *operation, cudnnBackendAttributeName_t name, float otherwise)
{
    return record_find(operation, name) != NULL ? RECORDED(float, operation, name) : otherwise;
}

static cudnnStatus_t add_operation(execution *job, const record *described)
{
    const operation_kind *kind = find_operation_kind(described->type);
    DEMAND(kind != NULL && job->operation_count < MOST_OPERATIONS, BAD, "operation %d is not emulated",
           (int)described->type);
    graph_operation *operation = &job->operations[job->operation_count++];
    *operation = (graph_operation){
        .kind = kind,
        .settings = kind->settings != 0 ? RECORDED(record *, described, kind->settings) : NULL,
        .alpha = scalar_or(described, kind->alpha, 1.0F),
        .beta = scalar_or(described, kind->beta, 0.0F),
        .on_tensor_cores = has_note(job->plan, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)};
    cudnnStatus_t result = find_tensor(job, described, kind->output, &operation->output);
    for (int i = 0; i < MOST_OPERATION_INPUTS && result == OK; i++) {
        result = find_tensor(job, described, kind->inputs[i], &operation->inputs[i]);
    }
    if (result == OK && operation->output != NULL) {
        operation->output->is_output = true;
        /* That is the accumulator of the attention engines that use atomics, and no note gives them away. */
        DEMAND(kind->type != CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR || !is_in_memory(operation->output) ||
                   operation->output->type != CUDNN_DATA_FLOAT,
               BAD, "a product gathered in f32 memory is not deterministic");
    }
    return result;
}

static void read_input(graph_tensor *tensor)
{
    tensor->values = must_allocate((size_t)element_count(tensor), sizeof(float));
    cursor at = cursor_in_memory(tensor);
    for (int64_t i = 0, elements = element_count(tensor); i < elements; i++, cursor_advance(&at)) {
        tensor->values[i] = tensor->is_by_value ? tensor->constant
                                                : load_number(tensor->address, at.offset,
                                                              tensor->type == CUDNN_DATA_BFLOAT16);
    }
}

static void write_output(const graph_operation *operation, float spoiling_factor)
{
    graph_tensor *tensor = operation->output;
    bool is_bf16 = tensor->type == CUDNN_DATA_BFLOAT16;
    cursor at = cursor_in_memory(tensor);
    for (int64_t i = 0, elements = element_count(tensor); i < elements; i++, cursor_advance(&at)) {
        float value = spoiling_factor * operation->alpha * tensor->values[i];
        if (operation->beta != 0.0F) {
            value += operation->beta * load_number(tensor->address, at.offset, is_bf16);
        }
        store_number(tensor->address, at.offset, is_bf16, value);
    }
}

static bool is_ready(const graph_operation *operation)
{
    for (int i = 0; i < MOST_OPERATION_INPUTS; i++) {
        if (operation->inputs[i] != NULL && operation->inputs[i]->values == NULL) {
            return false;
        }
    }
    return operation->output->values == NULL;
}

static void run_operation(const graph_operation *operation, emulator_fusion fusion)
{
    graph_tensor *output = operation->output;
    int64_t elements = element_count(output);
    output->values = must_allocate((size_t)elements, sizeof(float));
    operation->kind->compute(operation);
    if (is_in_memory(output)) {
        write_output(operation, fusion == FUSED_WRONG ? 1.1F : 1.0F);
        if (fusion == FUSED_UNSTEADY && emulator()->report.fused_runs % 2 == 0) {
            *(uint8_t *)output->address ^= 1;
        }
    }
    for (int64_t i = 0; i < elements && output->type == CUDNN_DATA_BFLOAT16; i++) {
        output->values[i] = round_mantissa(output->values[i], BF16_BITS);
    }
}

static void run_graph(void *argument)
{
    execution *job = argument;
    bool is_fused = job->operation_count > 1;
    emulator()->report.fused_runs += is_fused;
    if (job->plan->workspace_bytes > 0) {
        memset(job->workspace, 0xff, (size_t)job->plan->workspace_bytes);
    }
    for (int i = 0; i < job->tensor_count; i++) {
        if (!job->tensors[i].is_output) {
            read_input(&job->tensors[i]);
        }
    }
    /* The operations may be listed in any order. */
    for (int round = 0; round < job->operation_count; round++) {
        for (int i = 0; i < job->operation_count; i++) {
            if (is_ready(&job->operations[i])) {
                run_operation(&job->operations[i], is_fused ? emulator()->settings.fusion : FUSED_SOUND);
            }
        }
    }
    /* A CUDA graph runs the same job at every launch. */
    for (int i = 0; i < job->tensor_count; i++) {
        free(job->tensors[i].values);
        job->tensors[i].values = NULL;
    }
}

static void discard(void *argument)
{
    execution *job = argument;
    record_release(job->plan);
    free(job);
}

static cudnnStatus_t bind_graph(execution *job)
{
    const record *plan = job->plan;
    DEMAND(!has_note(plan, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), BAD, "an engine is not deterministic");
    DEMAND(plan->workspace_bytes == 0 ||
               (is_on_device((extent){job->workspace, (size_t)plan->workspace_bytes}) &&
                (uintptr_t)job->workspace % 256 == 0),
           BAD, "the cuDNN workspace is misaligned or not on the device");
    for (int64_t i = 0; i < operation_count(plan->graph); i++) {
        cudnnStatus_t result =
            add_operation(job, (&RECORDED(record *, plan->graph, CUDNN_ATTR_OPERATIONGRAPH_OPS))[i]);
        if (result != OK) {
            return result;
        }
    }
    int64_t bound = 0;
    for (int i = 0; i < job->tensor_count; i++) {
        bound += !job->tensors[i].is_virtual;
    }
    DEMAND(bound == record_find(job->pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->count, BAD,
           "addresses are given for tensors that the graph lacks");
    return OK;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    FAIL_IF_WANTED(CUDNN_STATUS_EXECUTION_FAILED);
    record *plan = executionPlan;
    const record *pack = variantPack;
    DEMAND(plan->is_final && pack->is_final, BAD, "a plan or its addresses are not final");
    execution *job = must_allocate(1, sizeof *job);
    job->plan = record_retain(plan);
    job->pack = pack;
    job->workspace = RECORDED(void *, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    cudnnStatus_t result = bind_graph(job);
    if (result != OK) {
        discard(job);
        return result;
    }
    double seconds = LAUNCH_SECONDS;
    for (int i = 0; i < job->tensor_count; i++) {
        seconds += (double)element_count(&job->tensors[i]) * THREAD_SECONDS;
    }
    cudaError_t enqueued = enqueue(handle->stream, (device_work){run_graph, discard, job, seconds});
    return enqueued == cudaSuccess ? OK : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
