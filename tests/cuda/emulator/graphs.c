/* Stream capture and graphs. A graph is the list of what was issued. A launch queues it again on the same
 * streams, so its work runs in the same hostile orders, bound only by the waits that were captured. */
#include <stdlib.h>

#include "tests/cuda/emulator/streams.h"

typedef struct node {
    struct node *earlier, *later;
    cudaStream_t stream;
    item entry;
} node;

struct CUgraph_st {
    int references;
    cudaStream_t origin;
    node *first, *last;
};

struct CUgraphExec_st {
    cudaGraph_t graph;
};

static cudaGraph_t open_graph;
static int64_t capture_count;

int64_t current_capture(void)
{
    return open_graph != NULL ? capture_count : 0;
}

static void release_graph(cudaGraph_t graph)
{
    if (--graph->references > 0) {
        return;
    }
    while (graph->first != NULL) {
        node *gone = graph->first;
        graph->first = gone->later;
        discard_item(&gone->entry);
        free(gone);
    }
    object_destroy(graph);
}

static const node *last_node_of(cudaGraph_t graph, cudaStream_t stream)
{
    const node *found = graph->last;
    while (found != NULL && found->stream != stream) {
        found = found->earlier;
    }
    return found;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(open_graph == NULL, cudaErrorIllegalState, "a capture begins within another");
    DEMAND(mode == cudaStreamCaptureModeThreadLocal, cudaErrorInvalidValue,
           "a capture would forbid calls on the application's other threads");
    open_graph = object_create(sizeof *open_graph);
    *open_graph = (struct CUgraph_st){.references = 1, .origin = stream};
    capture_count++;
    return cudaSuccess;
}

/* A stream enters the capture by waiting for an event of it. */
cudaError_t capture_item(cudaStream_t stream, item entry)
{
    if (stream != open_graph->origin && entry.awaits == NULL && last_node_of(open_graph, stream) == NULL) {
        discard_item(&entry);
        violation("work on a stream outside the capture would run once, and not with the graph");
        return cudaErrorStreamCaptureImplicit;
    }
    node *added = must_allocate(1, sizeof *added);
    *added = (node){.earlier = open_graph->last, .stream = stream, .entry = entry};
    *(open_graph->last != NULL ? &open_graph->last->later : &open_graph->first) = added;
    open_graph->last = added;
    return cudaSuccess;
}

/* The origin must wait for the end of every other stream. */
static bool is_joined(cudaGraph_t graph)
{
    for (const node *each = graph->first; each != NULL; each = each->later) {
        if (each->stream != graph->origin && each == last_node_of(graph, each->stream)) {
            const node *join = each->later;
            while (join != NULL && (join->stream != graph->origin || join->entry.awaits == NULL ||
                                    join->entry.awaits != each->entry.records)) {
                join = join->later;
            }
            if (join == NULL) {
                return false;
            }
        }
    }
    return true;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    DEMAND(open_graph != NULL && stream == open_graph->origin, cudaErrorStreamCaptureUnmatched,
           "a capture ends on another stream than it began on");
    cudaGraph_t graph = open_graph;
    open_graph = NULL;
    *pGraph = NULL;
    if (call_fails(__func__) || !is_joined(graph)) {
        release_graph(graph);
        return cudaErrorStreamCaptureUnjoined;
    }
    *pGraph = graph;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags)
{
    FAIL_IF_WANTED(cudaErrorMemoryAllocation);
    DEMAND(flags == 0, cudaErrorInvalidValue, "flags of a graph are not emulated");
    *pGraphExec = object_create(sizeof **pGraphExec);
    (*pGraphExec)->graph = graph;
    graph->references++;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    FAIL_IF_WANTED(cudaErrorLaunchFailure);
    DEMAND(stream == graphExec->graph->origin && emulator()->report.pending_work == 0, cudaErrorInvalidValue,
           "a launch on another stream, or beside other work, is not emulated");
    emulator()->report.graph_launches++;
    for (const node *each = graphExec->graph->first; each != NULL; each = each->later) {
        item copy = each->entry;
        copy.work.discard = NULL; /* the graph keeps the arguments */
        if (copy.records != NULL) {
            retain(copy.records)->reached = false;
        }
        if (copy.awaits != NULL) {
            retain(copy.awaits);
        }
        cudaError_t result = append(each->stream, copy);
        if (result != cudaSuccess) {
            return result;
        }
    }
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    release_graph(graph);
    FAIL_IF_WANTED(cudaErrorUnknown);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    release_graph(graphExec->graph);
    object_destroy(graphExec);
    FAIL_IF_WANTED(cudaErrorUnknown);
    return cudaSuccess;
}
