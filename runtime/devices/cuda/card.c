/* Asks the CUDA runtime about a GPU. */
#include "runtime/devices/cuda/card.h"

#include <cudnn_graph.h>
#include <math.h>
#include <stdio.h>

#include "ops/kernels/cuda/context.h"
#include "runtime/devices/cuda/driver.h"

/* Guesses for the first plan, which measurements then replace. */
#define SHARE_OF_PEAK 0.6
#define LAUNCH_SECONDS 4e-6
#define LINK_LATENCY_SECONDS 1e-5
#define SLOWEST_MEMORY_BYTES_PER_S 1e11 /* for a GPU that shares the host's memory and reports no bus */
#define PCIE_4_BYTES_PER_S 25e9

/* From the floating-point operations of one multiprocessor in one cycle. */
static void estimate_speeds(const struct cudaDeviceProp *gpu, int clock_khz, int memory_clock_khz,
                            bool allow_tf32, device_facts *facts)
{
    bool is_for_data_centres = gpu->minor == 0 && gpu->major < 12;
    double f32_per_cycle = gpu->major == 8 && gpu->minor == 0 ? 128 : 256;
    double bf16_per_cycle = !is_for_data_centres ? 512 : gpu->major == 8 ? 2048 : 4096;
    double cycles_per_s = SHARE_OF_PEAK * gpu->multiProcessorCount * clock_khz * 1e3;
    facts->f32_flops_per_s = cycles_per_s * (allow_tf32 ? bf16_per_cycle / 2 : f32_per_cycle);
    facts->bf16_flops_per_s = cycles_per_s * bf16_per_cycle;
    double bus_bytes_per_s = 2.0 * memory_clock_khz * 1e3 * gpu->memoryBusWidth / 8.0;
    facts->memory_bytes_per_s = SHARE_OF_PEAK * fmax(bus_bytes_per_s, SLOWEST_MEMORY_BYTES_PER_S);
    facts->launch_seconds = LAUNCH_SECONDS;
    double link_bytes_per_s = gpu->major == 8 ? PCIE_4_BYTES_PER_S : 2 * PCIE_4_BYTES_PER_S;
    facts->link = (trace_link){.present = true,
                               .duplex = gpu->asyncEngineCount >= 2,
                               .bytes_per_s[TASK_OUT] = link_bytes_per_s,
                               .bytes_per_s[TASK_IN] = link_bytes_per_s,
                               .latency_s = LINK_LATENCY_SECONDS};
}

trainrt_status cuda_card_select(int32_t ordinal, bool allow_tf32, cuda_card *card, device_facts *facts,
                                trainrt_error *error)
{
    int driver_version = 0;
    TRY(cuda_find_gpu(ordinal, &driver_version, error));
    const char *action = "ask about the GPU";
    struct cudaDeviceProp gpu;
    int clock_khz = 0;
    int memory_clock_khz = 0;
    TRY(cuda_check(cudaGetDeviceProperties(&gpu, ordinal), action, error));
    TRY(cuda_check(cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, ordinal), action, error));
    TRY(cuda_check(cudaDeviceGetAttribute(&memory_clock_khz, cudaDevAttrMemoryClockRate, ordinal), action,
                   error));
    if (gpu.major * 10 + gpu.minor < OLDEST_CAPABILITY) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "the %s has compute capability %d.%d and this build needs %d.%d or more; use another GPU or "
            "the cpu device",
            gpu.name, gpu.major, gpu.minor, OLDEST_CAPABILITY / 10, OLDEST_CAPABILITY % 10);
    }
    TRY(cuda_check(cudaSetDevice(ordinal), "select the GPU", error));

    *card =
        (cuda_card){.multiprocessors = gpu.multiProcessorCount, .memory_bytes = (int64_t)gpu.totalGlobalMem};
    snprintf(facts->name, sizeof facts->name, "cuda:%d", (int16_t)ordinal);
    snprintf(facts->description, sizeof facts->description,
             "%.60s, sm_%d%d, %s, driver for CUDA %d.%d, cuDNN %zu%s", gpu.name, gpu.major, gpu.minor,
             size_format(card->memory_bytes).text, MAJOR_OF(driver_version), MINOR_OF(driver_version),
             cudnnGetVersion(), allow_tf32 ? ", TF32" : "");
    facts->alignment = CUDA_ALIGNMENT_BYTES;
    estimate_speeds(&gpu, clock_khz, memory_clock_khz, allow_tf32, facts);
    return TRAINRT_OK;
}
