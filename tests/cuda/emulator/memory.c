/* Device memory that the host cannot touch, pinned memory, and copies between them. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/size.h"
#include "tests/cuda/emulator/internal.h"

#define DEVICE_ALIGNMENT 256
#define PAGE_MULTIPLE (64 * KIB)   /* of every page size */
#define GARBAGE_BYTES (8 * MIB)    /* so much of new memory holds NaN; more would only cost time */
#define BYTES_PER_CONTEXT_BYTE 256 /* the share of a card that its context holds */

typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t bytes;
    char *mapping; /* of device memory, whose last pages stay closed as a guard */
    size_t open_bytes;
} allocation;

static allocation *on_device;
static allocation *pinned;

static bool lies_in(const allocation *list, extent range)
{
    uintptr_t start = (uintptr_t)range.start;
    for (; list != NULL; list = list->next) {
        if (start >= (uintptr_t)list->start && start + range.bytes <= (uintptr_t)list->start + list->bytes) {
            return true;
        }
    }
    return false;
}

bool is_on_device(extent range)
{
    return lies_in(on_device, range);
}

bool extents_overlap(extent a, extent b)
{
    uintptr_t first = (uintptr_t)a.start;
    uintptr_t second = (uintptr_t)b.start;
    return a.bytes > 0 && b.bytes > 0 && first < second + b.bytes && second < first + a.bytes;
}

static void protect(const allocation *memory, bool open)
{
    if (mprotect(memory->mapping, memory->open_bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
        violation("the host cannot back %zu bytes of device memory", memory->bytes);
        abort();
    }
}

void set_device_memory_open(bool open)
{
    for (const allocation *memory = on_device; memory != NULL; memory = memory->next) {
        protect(memory, open);
    }
}

static void remember(allocation **list, allocation memory, int64_t *total_bytes)
{
    memset(memory.start, 0xff, (size_t)size_min((int64_t)memory.bytes, GARBAGE_BYTES));
    memory.next = *list;
    *list = object_create(sizeof memory);
    **list = memory;
    *total_bytes += (int64_t)memory.bytes;
    emulator()->report.allocations++;
}

static cudaError_t forget(allocation **list, const void *start, allocation *forgotten, int64_t *total_bytes)
{
    DEMAND(emulator()->report.pending_work == 0, cudaErrorInvalidValue,
           "memory is freed while streams have work");
    while (*list != NULL && (*list)->start != start) {
        list = &(*list)->next;
    }
    allocation *found = *list;
    DEMAND(found != NULL, cudaErrorInvalidValue, "what is freed was not allocated that way");
    *forgotten = *found;
    *list = found->next;
    *total_bytes -= (int64_t)found->bytes;
    object_destroy(found);
    return cudaSuccess;
}

static int64_t free_device_bytes(void)
{
    const emulator_state *state = emulator();
    int64_t memory_bytes = state->settings.memory_bytes;
    return memory_bytes - memory_bytes / BYTES_PER_CONTEXT_BYTE - state->report.device_bytes -
           (state->has_launched ? state->settings.bytes_taken_by_first_launch : 0);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    *free = (size_t)size_max(free_device_bytes(), 0);
    *total = (size_t)emulator()->settings.memory_bytes;
    return emulator()->ruin;
}

/* The allocation ends as near to the guard as its alignment allows. */
cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    FAIL_IF_WANTED(cudaErrorMemoryAllocation);
    if ((int64_t)size > free_device_bytes()) {
        return cudaErrorMemoryAllocation;
    }
    size_t aligned_bytes = (size_t)size_round_up((int64_t)size, DEVICE_ALIGNMENT);
    allocation memory = {.bytes = size, .open_bytes = (size_t)size_round_up((int64_t)size, PAGE_MULTIPLE)};
    memory.mapping = mmap(NULL, memory.open_bytes + PAGE_MULTIPLE, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory.mapping == MAP_FAILED) {
        return cudaErrorMemoryAllocation;
    }
    (void)madvise(memory.mapping, memory.open_bytes, MADV_HUGEPAGE); /* fewer pages to open and close */
    memory.start = memory.mapping + memory.open_bytes - aligned_bytes;
    protect(&memory, true);
    remember(&on_device, memory, &emulator()->report.device_bytes);
    protect(&memory, false);
    ASAN_POISON_MEMORY_REGION(memory.mapping, memory.open_bytes - aligned_bytes);
    ASAN_POISON_MEMORY_REGION(memory.start + size, aligned_bytes - size);
    *devPtr = memory.start;
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    allocation memory;
    cudaError_t result = forget(&on_device, devPtr, &memory, &emulator()->report.device_bytes);
    if (result == cudaSuccess) {
        size_t front_bytes = (size_t)(memory.start - memory.mapping);
        ASAN_UNPOISON_MEMORY_REGION(memory.mapping, front_bytes);
        ASAN_UNPOISON_MEMORY_REGION(memory.mapping + memory.open_bytes - DEVICE_ALIGNMENT, DEVICE_ALIGNMENT);
        munmap(memory.mapping, memory.open_bytes + PAGE_MULTIPLE);
    }
    FAIL_IF_WANTED(cudaErrorUnknown);
    return result;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags)
{
    FAIL_IF_WANTED(cudaErrorMemoryAllocation);
    DEMAND(flags == cudaHostAllocDefault && size > 0, cudaErrorInvalidValue,
           "pinned memory is empty or has flags");
    allocation memory = {.start = malloc(size), .bytes = size};
    if (memory.start == NULL) {
        return cudaErrorMemoryAllocation;
    }
    remember(&pinned, memory, &emulator()->report.pinned_bytes);
    *pHost = memory.start;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr)
{
    allocation memory;
    cudaError_t result = forget(&pinned, ptr, &memory, &emulator()->report.pinned_bytes);
    if (result == cudaSuccess) {
        free(memory.start);
    }
    FAIL_IF_WANTED(cudaErrorUnknown);
    return result;
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static void run_copy(void *argument)
{
    const copy *job = argument;
    memcpy(job->to, job->from, job->bytes);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost, cudaErrorInvalidValue,
           "copies of kind %d are not emulated", (int)kind);
    extent device_side = {kind == cudaMemcpyHostToDevice ? dst : src, count};
    extent host_side = {kind == cudaMemcpyHostToDevice ? src : dst, count};
    DEMAND(is_on_device(device_side), cudaErrorInvalidValue,
           "a copy's device side is not within one allocation");
    DEMAND(lies_in(pinned, host_side), cudaErrorInvalidValue,
           "an asynchronous copy's host side is not within one pinned allocation");
    copy *job = must_allocate(1, sizeof *job);
    *job = (copy){dst, src, count};
    return enqueue(stream,
                   (device_work){run_copy, free, job, LAUNCH_SECONDS + (double)count * COPIED_BYTE_SECONDS});
}
