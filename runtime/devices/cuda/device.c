/* The cuda device: an arena in GPU memory, pinned host memory and a file behind it, and a stream for each
 * queue. */
#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "runtime/devices/cuda/card.h"
#include "runtime/devices/cuda/cuda_device.h"
#include "runtime/devices/system.h"

#define STAGING_BYTES (4 * MIB)

/* Left free beside what the driver and the libraries are measured to hold: they load a kernel, and grow the
 * threads' stacks, only when it first runs. */
#define RESERVE_BYTES (512 * MIB)

/* Workspaces and pinned pieces grow with the card: to 128 MiB and 1 GiB on one of 80 GB. */
#define CARD_BYTES_PER_WORKSPACE_BYTE 512
#define WORKSPACES_PER_PINNED_PIECE 8

/* Pinned pages cannot be reclaimed, so a share of the host's free memory is left to the system. */
#define HOST_BYTES_PER_SPARED_BYTE 10

trainrt_status cuda_device_select(const cuda_device *self, trainrt_error *error)
{
    return cuda_check(cudaSetDevice(self->ordinal), "select the GPU", error);
}

trainrt_status cuda_device_measure(cuda_device *self, trainrt_error *error)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    TRY(cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "measure the GPU's free memory", error));
    device_facts *facts = &self->base.facts;
    int64_t held_bytes = (int64_t)(total_bytes - free_bytes) - self->arena_bytes;
    if (self->base.arena == NULL) {
        facts->tiers[TIER_DEVICE].free_bytes = size_max((int64_t)free_bytes - self->reserve_bytes, 0);
        facts->headroom_bytes = (int64_t)total_bytes - facts->tiers[TIER_DEVICE].free_bytes;
    } else {
        facts->headroom_bytes = size_max(facts->headroom_bytes, held_bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status measure_for_kernels(void *owner, trainrt_error *error)
{
    return cuda_device_measure(owner, error);
}

static void destroy(device *base)
{
    cuda_device *self = (cuda_device *)base;
    (void)cuda_device_select(self, NULL);
    cuda_context_destroy(base->kernel_context);
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        if (self->streams[queue] != NULL) {
            (void)cudaStreamDestroy(self->streams[queue]);
        }
    }
    if (self->junction != NULL) {
        (void)cudaEventDestroy(self->junction);
    }
    pinned_free(&self->pinned);
    tier_memory_release(&self->disk.memory);
    if (self->staging != NULL) {
        (void)cudaFreeHost(self->staging);
    }
    if (base->arena != NULL) {
        (void)cudaFree(base->arena);
    }
    memory_free(self);
}

static trainrt_status allocate_arena(device *base, int64_t bytes, trainrt_error *error)
{
    cuda_device *self = (cuda_device *)base;
    TRY(cuda_device_select(self, error));
    TRY(cuda_device_measure(self, error));
    /* An arena that took the whole reserve would be granted, and the first step would then fail. */
    void *arena = NULL;
    bool leaves_room = bytes <= base->facts.tiers[TIER_DEVICE].free_bytes + self->reserve_bytes / 2;
    cudaError_t result =
        leaves_room ? cudaMalloc(&arena, (size_t)size_max(bytes, 1)) : cudaErrorMemoryAllocation;
    trainrt_status status = cuda_check(result, "allocate it", error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "the arena needs %s of GPU memory, and a budget of %s is safe now",
                          size_format(bytes).text,
                          size_format(base->facts.tiers[TIER_DEVICE].free_bytes).text);
        return status;
    }
    base->arena = arena;
    self->arena_bytes = bytes;
    return TRAINRT_OK;
}

static trainrt_status resize(device *base, memory_tier tier, int64_t bytes, int64_t input_bytes,
                             trainrt_error *error)
{
    (void)input_bytes;
    cuda_device *self = (cuda_device *)base;
    if (tier == TIER_DISK) {
        return tier_memory_resize_file(&self->disk.memory, bytes, error);
    }
    /* Beyond a container's limit, pinning is not refused: the process is killed. */
    int64_t free_bytes = system_free_bytes();
    if (bytes - self->pinned.bytes > free_bytes) {
        return FAIL(error, TRAINRT_OUT_OF_MEMORY,
                    "swapping needs %s of pinned memory and the host has %s free; set a lower host budget",
                    size_format(bytes).text, size_format(free_bytes + self->pinned.bytes).text);
    }
    TRY(cuda_device_select(self, error));
    self->resize_count++;
    return pinned_resize(&self->pinned, bytes, error);
}

memory_span cuda_device_span(const cuda_device *self, memory_tier tier, int64_t at, int64_t bytes)
{
    if (tier != TIER_DEVICE) {
        return pinned_first_span(&self->pinned, at, bytes);
    }
    return (memory_span){self->base.arena + at, bytes};
}

cudaError_t cuda_device_start_copy(const cuda_device *self, task_kind kind, void *to, const void *from,
                                   int64_t bytes)
{
    const task_kind_traits *traits = &task_kinds[kind];
    assert(traits->from == TIER_DEVICE || traits->to == TIER_DEVICE);
    enum cudaMemcpyKind direction =
        traits->to == TIER_DEVICE ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    return cudaMemcpyAsync(to, from, (size_t)bytes, direction, self->streams[traits->queue]);
}

static trainrt_status copy_and_wait(cuda_device *self, void *to, const void *from, int64_t bytes,
                                    task_kind kind, trainrt_error *error)
{
    const char *action = task_kinds[kind].to == TIER_DEVICE ? "copy to the GPU" : "copy from the GPU";
    TRY(cuda_check(cuda_device_start_copy(self, kind, to, from, bytes), action, error));
    return cuda_check(cudaStreamSynchronize(self->streams[task_kind_queue(kind)]), action, error);
}

/* The pinned memory that the next part of a read or a write passes through. */
static memory_span staged_span(const cuda_device *self, memory_tier tier, int64_t at, int64_t bytes)
{
    if (tier != TIER_DEVICE) {
        return cuda_device_span(self, tier, at, bytes);
    }
    assert(at >= 0 && at + bytes <= self->arena_bytes);
    return (memory_span){self->staging, size_min(bytes, STAGING_BYTES)};
}

static trainrt_status write_bytes(device *base, memory_tier tier, int64_t at, const void *data, int64_t bytes,
                                  trainrt_error *error)
{
    cuda_device *self = (cuda_device *)base;
    if (tier == TIER_DISK) {
        return tier_memory_write(&self->disk.memory, at, data, bytes, error);
    }
    TRY(cuda_device_select(self, error));
    for (int64_t done = 0; done < bytes;) {
        memory_span span = staged_span(self, tier, at + done, bytes - done);
        memcpy(span.address, (const char *)data + done, (size_t)span.bytes);
        if (tier == TIER_DEVICE) {
            TRY(copy_and_wait(self, base->arena + at + done, span.address, span.bytes, TASK_IN, error));
        }
        done += span.bytes;
    }
    return TRAINRT_OK;
}

static trainrt_status read_bytes(device *base, memory_tier tier, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error)
{
    cuda_device *self = (cuda_device *)base;
    if (tier == TIER_DISK) {
        return tier_memory_read(&self->disk.memory, at, data, bytes, error);
    }
    TRY(cuda_device_select(self, error));
    for (int64_t done = 0; done < bytes;) {
        memory_span span = staged_span(self, tier, at + done, bytes - done);
        if (tier == TIER_DEVICE) {
            TRY(copy_and_wait(self, span.address, base->arena + at + done, span.bytes, TASK_OUT, error));
        }
        memcpy((char *)data + done, span.address, (size_t)span.bytes);
        done += span.bytes;
    }
    return TRAINRT_OK;
}

static const device_methods methods = {
    .destroy = destroy,
    .find_kernel = cuda_find_kernel,
    .allocate_arena = allocate_arena,
    .resize = resize,
    .write = write_bytes,
    .read = read_bytes,
    .load = cuda_load,
    .unload = cuda_unload,
    .execute = cuda_execute,
};

/* A power of two, so that the few bytes by which drivers differ about a card's memory change no algorithm. */
static int64_t workspace_limit_for(const cuda_card *card)
{
    int64_t limit_bytes = KIB;
    while (2 * limit_bytes * CARD_BYTES_PER_WORKSPACE_BYTE <= card->memory_bytes) {
        limit_bytes *= 2;
    }
    return limit_bytes;
}

static trainrt_status start(cuda_device *self, const trainrt_device_options *options, const cuda_card *card,
                            trainrt_error *error)
{
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        cudaStream_t stream;
        TRY(cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream", error));
        self->streams[queue] = stream;
    }
    if (options->cuda_graph != 0) {
        cudaEvent_t junction;
        TRY(cuda_check(cudaEventCreateWithFlags(&junction, cudaEventDisableTiming), "create an event",
                       error));
        self->junction = junction;
        self->makes_graphs = true;
    }
    self->logging = (trainrt_device_options){.log = options->log, .log_context = options->log_context};
    void *staging;
    TRY(cuda_check(cudaHostAlloc(&staging, STAGING_BYTES, cudaHostAllocDefault), "pin host memory", error));
    self->staging = staging;

    cuda_settings settings = {.ordinal = self->ordinal,
                              .multiprocessors = card->multiprocessors,
                              .stream = self->streams[QUEUE_COMPUTE],
                              .allow_tf32 = options->allow_tf32 != 0,
                              .workspace_limit_bytes = workspace_limit_for(card),
                              .log = options->log,
                              .log_context = options->log_context,
                              .measure_memory = measure_for_kernels,
                              .owner = self};
    cuda_context *context;
    TRY(cuda_context_create(&settings, &context, error));
    self->base.kernel_context = context;
    self->base.stream = self->streams[QUEUE_COMPUTE];
    self->base.gpu = self->ordinal;

    self->pinned.piece_bytes = WORKSPACES_PER_PINNED_PIECE * settings.workspace_limit_bytes;
    self->disk.host = &self->pinned;
    self->disk.files = &self->base.files;
    TRY(tier_memory_choose_disk(&self->disk.memory, options, &self->base.facts, error));
    self->reserve_bytes = size_min(RESERVE_BYTES, card->memory_bytes / 8);
    int64_t host_bytes = system_free_bytes();
    self->base.facts.tiers[TIER_HOST] =
        (tier_facts){.description = "pinned host memory",
                     .free_bytes = host_bytes - host_bytes / HOST_BYTES_PER_SPARED_BYTE};
    return cuda_device_measure(self, error);
}

trainrt_status trainrt_cuda_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                                 trainrt_error *error)
{
    cuda_card card;
    device_facts facts = {0};
    TRY(cuda_card_select(ordinal, options->allow_tf32 != 0, &card, &facts, error));
    cuda_device *self = NEW(cuda_device);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *self = (cuda_device){.base = {.methods = &methods, .facts = facts}, .ordinal = ordinal};
    trainrt_status status = start(self, options, &card, error);
    if (status != TRAINRT_OK) {
        destroy(&self->base);
        return status;
    }
    *opened = &self->base;
    return TRAINRT_OK;
}
