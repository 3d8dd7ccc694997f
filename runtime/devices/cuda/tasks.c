/* Runs a list of tasks on a stream for each queue. The host issues the whole list and waits once, at its end.
 *
 * A wait binds to the latest record of its event at the time of the call. Tasks wait only for earlier ones
 * and are issued in order, so that is always this step's record.
 *
 * Every step issues the same calls, so on request they are captured once and replayed as a CUDA graph. Timed
 * steps are always issued call by call, and so is a list's first, which loads its kernels. */
#include <nvtx3/nvToolsExt.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/devices/cuda/cuda_device.h"

/* Events that keep time are slower to wait for, so ordering has its own. */
typedef struct {
    cudaEvent_t done; /* NULL unless the task is awaited */
    cudaEvent_t started;
    cudaEvent_t ended;
} task_events;

typedef struct {
    const task_list *list;
    task_events *events;
    cuda_disk_copy *disk_copies; /* by task, like the events */
    bool has_run;
    cudaGraphExec_t graph;      /* or NULL */
    int64_t graph_resize_count; /* the graph holds addresses of the pinned memory as it was then */
} loaded_list;

static void destroy_event(cudaEvent_t event)
{
    if (event != NULL) {
        (void)cudaEventDestroy(event);
    }
}

static void forget_graph(loaded_list *self)
{
    if (self->graph != NULL) {
        (void)cudaGraphExecDestroy(self->graph);
        self->graph = NULL;
    }
}

void cuda_unload(device *base, void *loaded)
{
    (void)base;
    loaded_list *self = loaded;
    if (self == NULL) {
        return;
    }
    for (int32_t index = 0; self->events != NULL && index < self->list->task_count; index++) {
        destroy_event(self->events[index].done);
        destroy_event(self->events[index].started);
        destroy_event(self->events[index].ended);
    }
    forget_graph(self);
    memory_free(self->events);
    memory_free(self->disk_copies);
    memory_free(self);
}

static trainrt_status create_event(unsigned flags, cudaEvent_t *event, trainrt_error *error)
{
    cudaEvent_t created;
    TRY(cuda_check(cudaEventCreateWithFlags(&created, flags), "create an event", error));
    *event = created;
    return TRAINRT_OK;
}

static trainrt_status prepare_tasks(cuda_device *gpu, loaded_list *self, trainrt_error *error)
{
    self->events = NEW_ARRAY(task_events, self->list->task_count);
    self->disk_copies = NEW_ARRAY(cuda_disk_copy, self->list->task_count);
    if (self->events == NULL || self->disk_copies == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(cuda_device_select(gpu, error));
    for (int32_t index = 0; index < self->list->task_count; index++) {
        self->disk_copies[index] = (cuda_disk_copy){&gpu->disk, &self->list->tasks[index]};
        task_events *events = &self->events[index];
        if (self->list->tasks[index].awaited) {
            TRY(create_event(cudaEventDisableTiming, &events->done, error));
        }
        TRY(create_event(cudaEventDefault, &events->started, error));
        TRY(create_event(cudaEventDefault, &events->ended, error));
    }
    return TRAINRT_OK;
}

trainrt_status cuda_load(device *base, const task_list *list, void **loaded, trainrt_error *error)
{
    loaded_list *self = NEW(loaded_list);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->list = list;
    trainrt_status status = prepare_tasks((cuda_device *)base, self, error);
    if (status != TRAINRT_OK) {
        cuda_unload(base, self);
        return status;
    }
    *loaded = self;
    return TRAINRT_OK;
}

static trainrt_status issue_copy(const cuda_device *gpu, const device_task *task, trainrt_error *error)
{
    const task_kind_traits *traits = &task_kinds[task->kind];
    for (int64_t done = 0; done < task->bytes;) {
        memory_span from =
            cuda_device_span(gpu, traits->from, task->at[traits->from] + done, task->bytes - done);
        memory_span to = cuda_device_span(gpu, traits->to, task->at[traits->to] + done, from.bytes);
        TRY(cuda_check(cuda_device_start_copy(gpu, task->kind, to.address, from.address, to.bytes),
                       "start a copy", error));
        done += to.bytes;
    }
    return TRAINRT_OK;
}

static trainrt_status record(cudaEvent_t event, cudaStream_t stream, trainrt_error *error)
{
    return cuda_check(cudaEventRecord(event, stream), "record an event", error);
}

static trainrt_status await(cudaEvent_t event, cudaStream_t stream, trainrt_error *error)
{
    return cuda_check(cudaStreamWaitEvent(stream, event, cudaEventWaitDefault), "wait for an event", error);
}

static trainrt_status issue(const cuda_device *gpu, const loaded_list *self, int32_t index, bool timed,
                            trainrt_error *error)
{
    const device_task *task = &self->list->tasks[index];
    const task_events *events = &self->events[index];
    cudaStream_t stream = gpu->streams[task_kind_queue(task->kind)];
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        if (task->waits.on[queue] != NO_TASK) {
            TRY(await(self->events[task->waits.on[queue]].done, stream, error));
        }
    }
    if (timed) {
        TRY(record(events->started, stream, error));
    }
    if (task_kind_queue(task->kind) == QUEUE_DISK) {
        TRY(cuda_check(cudaLaunchHostFunc(stream, cuda_disk_run_copy, &self->disk_copies[index]),
                       "queue a copy of the disk", error));
    } else {
        TRY(task_kind_copies(task->kind) ? issue_copy(gpu, task, error)
                                         : task->kernel->run(&task->call, error));
    }
    if (timed) {
        TRY(record(events->ended, stream, error));
    }
    return task->awaited ? record(events->done, stream, error) : TRAINRT_OK;
}

/* Once the disk has failed, no more is issued. cuda_execute reports that failure. */
static trainrt_status issue_all(const cuda_device *gpu, const loaded_list *self, bool timed,
                                trainrt_error *error)
{
    for (int32_t index = 0; index < self->list->task_count && !gpu->disk.has_failed; index++) {
        const char *name = self->list->tasks[index].name;
        nvtxRangePushA(name);
        trainrt_status status = issue(gpu, self, index, timed, error);
        nvtxRangePop();
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s", name);
            return status;
        }
    }
    return TRAINRT_OK;
}

/* ---- As a CUDA graph ---- */

static trainrt_status chain(const cuda_device *gpu, task_queue earlier, task_queue later,
                            trainrt_error *error)
{
    TRY(record(gpu->junction, gpu->streams[earlier], error));
    return await(gpu->junction, gpu->streams[later], error);
}

/* A capture begins and ends on one stream, so the other streams fork from it and join it again. */
static trainrt_status issue_for_capture(const cuda_device *gpu, const loaded_list *self, trainrt_error *error)
{
    for (task_queue queue = QUEUE_COMPUTE + 1; queue < QUEUE_COUNT; queue++) {
        TRY(chain(gpu, QUEUE_COMPUTE, queue, error));
    }
    TRY(issue_all(gpu, self, false, error));
    for (task_queue queue = QUEUE_COMPUTE + 1; queue < QUEUE_COUNT; queue++) {
        TRY(chain(gpu, queue, QUEUE_COMPUTE, error));
    }
    return TRAINRT_OK;
}

static trainrt_status capture(const cuda_device *gpu, loaded_list *self, trainrt_error *error)
{
    cudaStream_t origin = gpu->streams[QUEUE_COMPUTE];
    TRY(cuda_check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal), "begin a capture",
                   error));
    trainrt_status status = issue_for_capture(gpu, self, error);
    cudaGraph_t captured = NULL;
    cudaError_t result = cudaStreamEndCapture(origin, &captured);
    if (status == TRAINRT_OK && result == cudaSuccess) {
        cudaGraphExec_t graph = NULL;
        result = cudaGraphInstantiate(&graph, captured, 0);
        self->graph = result == cudaSuccess ? graph : NULL;
        self->graph_resize_count = gpu->resize_count;
    }
    if (captured != NULL) {
        (void)cudaGraphDestroy(captured);
    }
    trainrt_status ended = cuda_check(result, "make a CUDA graph", status == TRAINRT_OK ? error : NULL);
    return status != TRAINRT_OK ? status : ended;
}

/* A capture runs nothing, so after one that fails the step can still be issued. */
static bool has_graph(cuda_device *gpu, loaded_list *self)
{
    if (self->graph_resize_count != gpu->resize_count) {
        forget_graph(self);
    }
    trainrt_error cause;
    if (self->graph == NULL && gpu->makes_graphs && self->has_run &&
        capture(gpu, self, &cause) != TRAINRT_OK) {
        gpu->makes_graphs = false;
        error_add_context(&cause, "steps go on without a CUDA graph");
        device_log(&gpu->logging, TRAINRT_WARNING, cause.message);
    }
    return self->graph != NULL;
}

static trainrt_status issue_step(cuda_device *gpu, loaded_list *self, bool timed, trainrt_error *error)
{
    if (timed || !has_graph(gpu, self)) {
        return issue_all(gpu, self, timed, error);
    }
    return cuda_check(cudaGraphLaunch(self->graph, gpu->streams[QUEUE_COMPUTE]), "launch the step's graph",
                      error);
}

/* ---- A whole step ---- */

/* Waits for every stream, whatever any of them says. */
static trainrt_status finish(const cuda_device *gpu, trainrt_error *error)
{
    cudaError_t first_failure = cudaSuccess;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        cudaError_t result = cudaStreamSynchronize(gpu->streams[queue]);
        first_failure = first_failure != cudaSuccess ? first_failure : result;
    }
    return cuda_check(first_failure, "finish the step on the GPU", error);
}

static trainrt_status read_times(const loaded_list *self, double *task_seconds, trainrt_error *error)
{
    for (int32_t index = 0; index < self->list->task_count; index++) {
        const task_events *events = &self->events[index];
        float milliseconds = 0.0F;
        TRY(cuda_check(cudaEventElapsedTime(&milliseconds, events->started, events->ended), "time a task",
                       error));
        task_seconds[index] = 1e-3 * milliseconds;
        TRY(cuda_check(cudaEventElapsedTime(&milliseconds, self->events[0].started, events->started),
                       "time a task", error));
        double start = 1e-3 * milliseconds;
        self->list->tasks[index].timed = (task_times){start, start + task_seconds[index]};
    }
    return TRAINRT_OK;
}

trainrt_status cuda_execute(device *base, void *loaded, double *task_seconds, trainrt_error *error)
{
    cuda_device *gpu = (cuda_device *)base;
    loaded_list *self = loaded;
    TRY(cuda_device_select(gpu, error));
    nvtxRangePushA("trainrt step");
    trainrt_status issued = issue_step(gpu, self, task_seconds != NULL, error);
    trainrt_status finished = finish(gpu, issued == TRAINRT_OK ? error : NULL);
    nvtxRangePop();
    TRY(cuda_disk_take_failure(&gpu->disk, error));
    TRY(issued);
    TRY(finished);
    if (!self->has_run) {
        self->has_run = true; /* and so has loaded its kernels */
        TRY(cuda_device_measure(gpu, error));
    }
    return task_seconds != NULL ? read_times(self, task_seconds, error) : TRAINRT_OK;
}
