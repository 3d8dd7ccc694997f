/* Streams and events. Work runs as late as it can, when the host waits for it, and in a seeded order that
 * respects only each stream's own order and its waits for events. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/cuda/emulator/streams.h"

struct CUstream_st {
    item *first;
    item *last;
    int gpu;
    uint64_t priority;
    double clock_seconds;
};

struct CUevent_st {
    marker *latest;
    int gpu;
    bool keeps_time;
};

static cudaStream_t streams[MOST_STREAMS];
static int stream_count;
static bool host_has_waited = true;

marker *retain(marker *record)
{
    record->references++;
    return record;
}

static void release(marker *record)
{
    if (record != NULL && --record->references == 0) {
        free(record);
    }
}

static int index_of(cudaStream_t stream)
{
    for (int index = 0; index < stream_count; index++) {
        if (streams[index] == stream) {
            return index;
        }
    }
    return -1;
}

static cudaError_t check_stream(cudaStream_t stream)
{
    DEMAND(index_of(stream) >= 0, cudaErrorInvalidResourceHandle,
           "the default stream, or a dead one, is used");
    DEMAND(stream->gpu == current_gpu(), cudaErrorInvalidResourceHandle,
           "a stream's GPU is not the current one");
    return emulator()->ruin;
}

void discard_item(item *entry)
{
    if (entry->work.discard != NULL) {
        entry->work.discard(entry->work.argument);
    }
    release(entry->records);
    release(entry->awaits);
}

cudaError_t append(cudaStream_t stream, item entry)
{
    cudaError_t result = check_stream(stream);
    if (result != cudaSuccess) {
        discard_item(&entry);
        return result;
    }
    if (current_capture() != 0) {
        return capture_item(stream, entry);
    }
    item *added = must_allocate(1, sizeof *added);
    *added = entry;
    *(stream->first == NULL ? &stream->first : &stream->last->next) = added;
    stream->last = added;
    emulator()->report.pending_work++;
    emulator()->report.bursts += host_has_waited;
    host_has_waited = false;
    return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, device_work work)
{
    return append(stream, (item){.work = work});
}

typedef struct {
    cudaHostFn_t function;
    void *argument;
} host_call;

static void *call_on_own_thread(void *argument)
{
    const host_call *call = argument;
    call->function(call->argument);
    return NULL;
}

/* A host function runs on another thread, reaches no device memory, and may make no call of the runtime's. */
static void run_host_call(void *argument)
{
    int64_t earlier_calls = emulator()->report.calls;
    set_device_memory_open(false);
    pthread_t thread;
    if (pthread_create(&thread, NULL, call_on_own_thread, argument) != 0 || pthread_join(thread, NULL) != 0) {
        violation("there is no thread for a host function");
    }
    set_device_memory_open(true);
    if (emulator()->report.calls != earlier_calls) {
        violation("a host function calls CUDA");
    }
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    host_call *call = must_allocate(1, sizeof *call);
    *call = (host_call){fn, userData};
    return enqueue(stream, (device_work){run_host_call, free, call, HOST_CALL_SECONDS});
}

static void run_first(cudaStream_t stream)
{
    item *entry = stream->first;
    stream->first = entry->next;
    if (entry->work.run != NULL && emulator()->ruin == cudaSuccess) {
        entry->work.run(entry->work.argument);
    }
    stream->clock_seconds += entry->work.seconds;
    if (entry->awaits != NULL && entry->awaits->seconds > stream->clock_seconds) {
        stream->clock_seconds = entry->awaits->seconds;
    }
    if (entry->records != NULL) {
        entry->records->reached = true;
        entry->records->seconds = stream->clock_seconds;
    }
    discard_item(entry);
    free(entry);
    emulator()->report.pending_work--;
}

/* There is always one, since a wait is only ever for something that was issued before it. */
static cudaStream_t most_urgent_stream(void)
{
    cudaStream_t best = NULL;
    for (int index = 0; index < stream_count; index++) {
        const item *entry = streams[index]->first;
        bool is_ready = entry != NULL && (entry->awaits == NULL || entry->awaits->reached);
        if (is_ready && (best == NULL || streams[index]->priority > best->priority)) {
            best = streams[index];
        }
    }
    return best;
}

/* With fixed priorities one stream runs as far ahead as it may and another lags as far behind, which is what
 * finds a missing wait. Other runs draw them anew now and then. Streams that the host does not wait for may
 * be left with work. */
static void run_until_empty(cudaStream_t stream)
{
    static const int64_t steps_between_draws[] = {INT64_MAX, INT64_MAX, 16, 1};
    host_has_waited = true;
    if (stream->first == NULL) {
        return;
    }
    random_stream *random = &emulator()->random;
    int64_t period = steps_between_draws[random_below(random, COUNT_OF(steps_between_draws))];
    set_device_memory_open(true);
    for (int64_t step = 0; stream->first != NULL; step++) {
        for (int index = 0; index < stream_count && step % period == 0; index++) {
            streams[index]->priority = random_next(random);
        }
        run_first(most_urgent_stream());
    }
    set_device_memory_open(false);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags)
{
    FAIL_IF_WANTED(cudaErrorMemoryAllocation);
    DEMAND(flags == cudaStreamNonBlocking, cudaErrorInvalidValue,
           "a stream would wait for the default stream");
    DEMAND(stream_count < MOST_STREAMS, cudaErrorMemoryAllocation, "too many streams");
    *pStream = streams[stream_count++] = object_create(sizeof **pStream);
    (*pStream)->gpu = current_gpu();
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    int index = index_of(stream);
    DEMAND(index >= 0, cudaErrorInvalidResourceHandle, "a dead stream is destroyed");
    run_until_empty(stream);
    streams[index] = streams[--stream_count];
    object_destroy(stream);
    FAIL_IF_WANTED(cudaErrorUnknown);
    return cudaSuccess;
}

/* On a GPU this fails because work has faulted, so the work is over even then. */
cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    DEMAND(index_of(stream) >= 0, cudaErrorInvalidResourceHandle,
           "the default stream, or a dead one, is awaited");
    DEMAND(current_capture() == 0, cudaErrorStreamCaptureUnsupported, "the host waits during a capture");
    run_until_empty(stream);
    FAIL_IF_WANTED(cudaErrorLaunchFailure);
    return emulator()->ruin;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    FAIL_IF_WANTED(cudaErrorMemoryAllocation);
    *event = object_create(sizeof **event);
    **event = (struct CUevent_st){.gpu = current_gpu(), .keeps_time = (flags & cudaEventDisableTiming) == 0};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    DEMAND(event != NULL, cudaErrorInvalidResourceHandle, "no event is destroyed");
    release(event->latest);
    object_destroy(event);
    FAIL_IF_WANTED(cudaErrorUnknown);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(event != NULL && event->gpu == current_gpu(), cudaErrorInvalidResourceHandle,
           "no event, or another GPU's, is recorded");
    release(event->latest);
    event->latest = retain(must_allocate(1, sizeof(marker)));
    event->latest->capture = current_capture();
    return append(stream, (item){.records = retain(event->latest)});
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(flags == cudaEventWaitDefault, cudaErrorInvalidValue, "flags of a wait are not emulated");
    DEMAND(event != NULL && event->latest != NULL, cudaErrorInvalidResourceHandle,
           "a wait for an event that was never recorded orders nothing");
    DEMAND(event->latest->capture == current_capture(), cudaErrorStreamCaptureIsolation,
           "a wait crosses the edge of a capture");
    return append(stream, (item){.awaits = retain(event->latest)});
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(start->keeps_time && end->keeps_time && start->latest != NULL && end->latest != NULL,
           cudaErrorInvalidResourceHandle, "an event that is timed keeps no time or was never recorded");
    DEMAND(start->latest->reached && end->latest->reached, cudaErrorNotReady,
           "an event is timed before it is reached");
    *ms = (float)(1e3 * (end->latest->seconds - start->latest->seconds));
    return cudaSuccess;
}
