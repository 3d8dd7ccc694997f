/* Runs a kernel thread by thread, each on a fiber.
 *
 * Blocks run one after another. Within one, a warp runs all the way to the next __syncthreads before another
 * starts, and a lane all the way to the next shuffle. Each launch draws whether blocks, warps and lanes go
 * forwards or backwards, so a result that needs a missing barrier comes out wrong. */
#include "tests/cuda/emulator/threads.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/emulator/fiber.h"
#include "tests/cuda/emulator/internal.h"

#define MOST_BLOCK_THREADS 1024
#define MOST_ARGUMENT_BYTES 4096

uint3 threadIdx;
uint3 blockIdx;
uint3 blockDim;
uint3 gridDim;

typedef enum { AT_END, AT_BLOCK_BARRIER, AT_WARP_EXCHANGE } stop;

typedef struct {
    fiber *stack;
    uint3 index;
    stop stopped;
    int line;
    unsigned mask;
    uint64_t value;
} gpu_thread;

static gpu_thread threads[MOST_BLOCK_THREADS];
static gpu_thread *running;
static const emulated_launch *current;
static uint64_t exchanged[EMULATED_WARP_LANES];

static void stop_at(stop reason, int line)
{
    running->stopped = reason;
    running->line = line;
    fiber_yield();
}

void emulate_block_barrier(int line)
{
    stop_at(AT_BLOCK_BARRIER, line);
}

const uint64_t *emulate_warp_exchange(unsigned mask, uint64_t value, int line)
{
    running->mask = mask;
    running->value = value;
    stop_at(AT_WARP_EXCHANGE, line);
    return exchanged;
}

unsigned emulated_lane(void)
{
    return (unsigned)(running - threads) % EMULATED_WARP_LANES;
}

static void thread_body(void)
{
    for (;;) {
        current->run_thread(current->kernel, current->arguments);
        stop_at(AT_END, 0);
    }
}

typedef struct {
    bool blocks;
    bool warps;
    bool lanes;
} reversals;

static int64_t in_order(int64_t step, int64_t count, bool reversed)
{
    return reversed ? count - 1 - step : step;
}

static bool stopped_together(const gpu_thread *group, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        if (group[i].stopped != group[0].stopped || group[i].line != group[0].line) {
            return false;
        }
    }
    return true;
}

static bool run_warp(gpu_thread *lanes, int64_t count, bool reversed)
{
    for (;;) {
        for (int64_t step = 0; step < count; step++) {
            running = &lanes[in_order(step, count, reversed)];
            threadIdx = running->index;
            fiber_resume(running->stack);
        }
        DEMAND(stopped_together(lanes, count), false,
               "the lanes of a warp do not all reach one shuffle or barrier");
        if (lanes[0].stopped != AT_WARP_EXCHANGE) {
            return true;
        }
        for (int64_t lane = 0; lane < count; lane++) {
            DEMAND(count == EMULATED_WARP_LANES && lanes[lane].mask == UINT32_MAX, false,
                   "a shuffle's mask must name a whole warp, and the warp must be whole");
            exchanged[lane] = lanes[lane].value;
        }
    }
}

static bool run_block(int64_t thread_count, reversals reversed)
{
    int64_t warps = (thread_count + EMULATED_WARP_LANES - 1) / EMULATED_WARP_LANES;
    do {
        for (int64_t step = 0; step < warps; step++) {
            int64_t first = in_order(step, warps, reversed.warps) * EMULATED_WARP_LANES;
            int64_t lanes =
                thread_count - first < EMULATED_WARP_LANES ? thread_count - first : EMULATED_WARP_LANES;
            if (!run_warp(&threads[first], lanes, reversed.lanes)) {
                return false;
            }
        }
        DEMAND(stopped_together(threads, thread_count), false,
               "the threads of a block do not all reach one barrier");
        emulator()->report.barriers += threads[0].stopped == AT_BLOCK_BARRIER;
    } while (threads[0].stopped != AT_END);
    return true;
}

static int64_t volume(uint3 size)
{
    return (int64_t)size.x * size.y * size.z;
}

static uint3 index_in(uint3 size, int64_t linear)
{
    return (uint3){(unsigned)(linear % size.x), (unsigned)(linear / size.x % size.y),
                   (unsigned)(linear / size.x / size.y)};
}

/* Threads that were caught in mid-kernel cannot be used again. */
static void abandon_threads(void)
{
    for (int i = 0; i < MOST_BLOCK_THREADS; i++) {
        fiber_destroy(threads[i].stack);
        threads[i].stack = NULL;
    }
}

static void run_grid(void *argument)
{
    current = argument;
    gridDim = current->grid;
    blockDim = current->block;
    for (int64_t i = 0; i < volume(blockDim); i++) {
        threads[i].index = index_in(blockDim, i);
        if (threads[i].stack == NULL) {
            threads[i].stack = fiber_create(thread_body);
        }
    }
    uint64_t bits = random_next(&emulator()->random);
    reversals reversed = {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
    emulator()->has_launched = true;
    for (int64_t step = 0; step < volume(gridDim); step++) {
        blockIdx = index_in(gridDim, in_order(step, volume(gridDim), reversed.blocks));
        if (!run_block(volume(blockDim), reversed)) {
            abandon_threads();
            emulator()->ruin = cudaErrorLaunchFailure;
            return;
        }
    }
}

/* Kernels run on the host, where they could read host memory, so its addresses are looked for among their
 * arguments. No count or size is as large as the addresses of a position-independent program. The
 * smaller numbers are left out also because AddressSanitizer maps them, up to 2^44, for its shadow memory. */
static bool is_host_address(const char *word)
{
    char *address;
    memcpy(&address, word, sizeof address);
    uintptr_t number = (uintptr_t)address;
    if (number >> 45 == 0 || number >> 48 != 0 || is_on_device((extent){address, 0})) {
        return false;
    }
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    unsigned char is_resident;
    return mincore(address - number % page_bytes, 1, &is_resident) == 0;
}

cudaError_t emulate_launch(const emulated_launch *launch, size_t shared_bytes, cudaStream_t stream)
{
    if (call_fails("cudaLaunchKernel")) {
        return cudaErrorMemoryAllocation; /* as when the driver has no room to load the kernel */
    }
    uint3 grid = launch->grid;
    DEMAND(volume(grid) > 0 && grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX,
           cudaErrorInvalidConfiguration, "a grid of %u x %u x %u blocks", grid.x, grid.y, grid.z);
    DEMAND(volume(launch->block) > 0 && volume(launch->block) <= MOST_BLOCK_THREADS && launch->block.z <= 64,
           cudaErrorInvalidConfiguration, "a block of %lld threads", (long long)volume(launch->block));
    DEMAND(shared_bytes == 0, cudaErrorInvalidValue, "dynamic shared memory is not emulated");
    DEMAND(launch->argument_bytes <= MOST_ARGUMENT_BYTES, cudaErrorInvalidValue,
           "a kernel's arguments are too large");
    for (size_t at = 0; at + sizeof(void *) <= launch->argument_bytes; at += sizeof(void *)) {
        DEMAND(!is_host_address((const char *)launch->searched + at), cudaErrorInvalidValue,
               "a kernel is given an address in host memory");
    }

    struct {
        emulated_launch launch;
        _Alignas(max_align_t) char arguments[];
    } *kept = must_allocate(1, sizeof *kept + launch->argument_bytes);
    kept->launch = *launch;
    kept->launch.arguments = memcpy(kept->arguments, launch->arguments, launch->argument_bytes);
    double seconds = LAUNCH_SECONDS + (double)(volume(grid) * volume(launch->block)) * THREAD_SECONDS;
    return enqueue(stream, (device_work){run_grid, free, kept, seconds});
}
