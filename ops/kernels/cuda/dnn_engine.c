/* Choosing a cuDNN engine for a graph by its notes and its workspace, never by timing, and running it. */
#include "base/memory.h"
#include "ops/kernels/cuda/dnn_internal.h"

#define CHOOSING "choose a cuDNN engine"

/* The engine configurations that the heuristics propose, best first. One that has been ruled out is NULL. */
typedef struct {
    cudnnBackendDescriptor_t *configurations;
    int32_t count;
    int32_t capacity;
} proposals;

static cudnnStatus_t get_one(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                             cudnnBackendAttributeType_t type, void *value)
{
    int64_t count = 0;
    return cudnnBackendGetAttribute(descriptor, name, type, 1, &count, value);
}

static trainrt_status fetch_proposals(cudnnBackendDescriptor_t heuristic, proposals *list,
                                      trainrt_error *error)
{
    int64_t count = 0;
    cudnnStatus_t result = cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, NULL);
    if (result != CUDNN_STATUS_SUCCESS || count == 0) {
        return dnn_is_unsupported(result) ? TRAINRT_OK : dnn_check(result, CHOOSING, error);
    }
    int32_t first = list->count;
    if (!RESERVE(list->configurations, list->capacity, first + count)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    while (list->count < first + count) {
        TRY(dnn_check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                   &list->configurations[list->count]),
                      CHOOSING, error));
        list->count++;
    }
    int64_t filled = 0;
    result = cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                      count, &filled, &list->configurations[first]);
    filled = result == CUDNN_STATUS_SUCCESS ? filled : 0;
    while (list->count > first + filled) {
        dnn_release(list->configurations[--list->count]);
    }
    return dnn_is_unsupported(result) ? TRAINRT_OK : dnn_check(result, CHOOSING, error);
}

static trainrt_status ask_heuristic(dnn_graph *graph, cudnnBackendDescriptor_t operations,
                                    cudnnBackendHeurMode_t mode, proposals *list, trainrt_error *error)
{
    const dnn_attribute attributes[] = {
        dnn_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &operations),
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
    };
    graph->unsupported = false; /* one mode may have engines where another has none */
    cudnnBackendDescriptor_t heuristic =
        dnn_add(graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, COUNT_OF(attributes));
    return heuristic != NULL ? fetch_proposals(heuristic, list, error) : TRAINRT_OK;
}

static bool is_forbidden(cudnnBackendNumericalNote_t note, const dnn_wishes *wishes)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return true;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        return !wishes->allows_tensor_cores;
    default:
        return false;
    }
}

static trainrt_status judge_notes(cudnnBackendDescriptor_t configuration, const dnn_wishes *wishes,
                                  bool *acceptable, trainrt_error *error)
{
    cudnnBackendDescriptor_t engine;
    TRY(dnn_check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine), CHOOSING, error));
    cudnnBackendNumericalNote_t notes[2 * CUDNN_NUMERICAL_NOTE_TYPE_COUNT]; /* a later cuDNN may know more */
    int64_t count = 0;
    cudnnStatus_t result =
        get_one(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &engine);
    if (result == CUDNN_STATUS_SUCCESS) {
        result = cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                          COUNT_OF(notes), &count, notes);
    }
    dnn_release(engine);
    TRY(dnn_check(result, CHOOSING, error));
    *acceptable = true;
    for (int64_t i = 0; i < size_min(count, COUNT_OF(notes)); i++) {
        *acceptable = *acceptable && !is_forbidden(notes[i], wishes);
    }
    return TRAINRT_OK;
}

/* Leaves `*plan` NULL if the engine turns the graph down. Any other failure is reported: to pass on to the
 * next engine would let a passing shortage of memory change the results. */
static trainrt_status make_plan(const dnn_graph *graph, cudnnBackendDescriptor_t configuration,
                                cudnnBackendDescriptor_t *plan, trainrt_error *error)
{
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->context->cudnn},
        dnn_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &configuration),
    };
    cudnnStatus_t result =
        dnn_build(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, COUNT_OF(attributes), plan);
    bool declined = dnn_is_unsupported(result) || CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_BAD_PARAM ||
                    result == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    return declined ? TRAINRT_OK : dnn_check(result, "make a cuDNN plan", error);
}

/* Makes the configuration the graph's if it is acceptable and needs less workspace than the one it has. */
static trainrt_status consider(dnn_graph *graph, const dnn_wishes *wishes,
                               cudnnBackendDescriptor_t *configuration, trainrt_error *error)
{
    bool acceptable = false;
    TRY(judge_notes(*configuration, wishes, &acceptable, error));
    cudnnBackendDescriptor_t plan = NULL;
    if (acceptable) {
        TRY(make_plan(graph, *configuration, &plan, error));
    }
    if (plan == NULL) {
        return TRAINRT_OK;
    }
    int64_t workspace_bytes = 0;
    cudnnStatus_t result =
        get_one(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace_bytes);
    if (result != CUDNN_STATUS_SUCCESS ||
        (graph->plan != NULL && workspace_bytes >= graph->workspace_bytes)) {
        dnn_release(plan);
        return dnn_check(result, CHOOSING, error);
    }
    dnn_release(graph->plan);
    dnn_release(graph->configuration);
    graph->plan = plan;
    graph->configuration = *configuration;
    graph->workspace_bytes = workspace_bytes;
    *configuration = NULL;
    return TRAINRT_OK;
}

static bool is_settled(const dnn_graph *graph, const dnn_wishes *wishes)
{
    return graph->plan != NULL && graph->workspace_bytes <= wishes->workspace_limit_bytes;
}

static trainrt_status search(dnn_graph *graph, cudnnBackendDescriptor_t operations, const dnn_wishes *wishes,
                             proposals *list, trainrt_error *error)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    int32_t next = 0;
    for (size_t mode = 0; mode < COUNT_OF(modes) && !is_settled(graph, wishes); mode++) {
        TRY(ask_heuristic(graph, operations, modes[mode], list, error));
        for (; next < list->count && !is_settled(graph, wishes); next++) {
            TRY(consider(graph, wishes, &list->configurations[next], error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status dnn_choose_engine(dnn_graph *graph, dnn_wishes wishes, bool *found, trainrt_error *error)
{
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->context->cudnn},
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph->operation_count,
         graph->operations},
    };
    cudnnBackendDescriptor_t operations =
        dnn_add(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes, COUNT_OF(attributes));
    proposals list = {0};
    trainrt_status status =
        operations != NULL ? search(graph, operations, &wishes, &list, error) : TRAINRT_OK;
    for (int32_t i = 0; i < list.count; i++) {
        dnn_release(list.configurations[i]);
    }
    memory_free(list.configurations);

    *found = graph->plan != NULL;
    if (graph->failure.status != TRAINRT_OK) {
        return FAIL(error, graph->failure.status, "%s", graph->failure.message);
    }
    return status;
}

int64_t dnn_workspace_bytes(const dnn_graph *graph)
{
    return graph->workspace_bytes;
}

/* cuDNN takes addresses only in a descriptor that cannot be changed, so each run makes one on the host. */
trainrt_status dnn_run(const dnn_graph *graph, void *const *addresses, void *workspace, trainrt_error *error)
{
    int64_t ids[DNN_MOST_OPERANDS + DNN_MOST_CONSTANTS];
    const void *pointers[COUNT_OF(ids)];
    int64_t count = 0;
    for (int32_t slot = 0; slot < graph->operand_count; slot++, count++) {
        ids[count] = DNN_FIRST_OPERAND_ID + slot;
        pointers[count] = addresses[slot];
    }
    for (int32_t index = 0; index < graph->constant_count; index++, count++) {
        ids[count] = DNN_FIRST_CONSTANT_ID + index;
        pointers[count] = &graph->constants[index];
    }
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
    };
    cudnnBackendDescriptor_t pack;
    cudnnStatus_t result =
        dnn_build(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, COUNT_OF(attributes), &pack);
    if (result == CUDNN_STATUS_SUCCESS) {
        result = cudnnBackendExecute(graph->context->cudnn, graph->plan, pack);
    }
    trainrt_status status = dnn_check(result, "run a cuDNN plan", error);
    dnn_release(pack);
    return status;
}
