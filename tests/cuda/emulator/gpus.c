/* The runtime's calls about the driver, the GPUs and errors. */
#include <stdio.h>

#include "tests/cuda/emulator/internal.h"

static _Thread_local int selected_gpu;

int current_gpu(void)
{
    return selected_gpu;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    *driverVersion = emulator()->settings.driver_version;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    const emulator_settings *settings = &emulator()->settings;
    if (settings->driver_version / 1000 < CUDART_VERSION / 1000) {
        return cudaErrorInsufficientDriver;
    }
    if (settings->gpu_count == 0) {
        return cudaErrorNoDevice;
    }
    *count = settings->gpu_count;
    return cudaSuccess;
}

static cudaError_t check_ordinal(int device)
{
    DEMAND(device >= 0 && device < emulator()->settings.gpu_count, cudaErrorInvalidDevice,
           "there is no GPU %d", device);
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    FAIL_IF_WANTED(cudaErrorDevicesUnavailable);
    selected_gpu = device;
    return check_ordinal(device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    const emulator_settings *settings = &emulator()->settings;
    *prop = (struct cudaDeviceProp){.totalGlobalMem = (size_t)settings->memory_bytes,
                                    .major = settings->capability / 10,
                                    .minor = settings->capability % 10,
                                    .multiProcessorCount = 132,
                                    .asyncEngineCount = 3,
                                    .memoryBusWidth = 5120};
    snprintf(prop->name, sizeof prop->name, "emulated H100 (not a GPU)");
    return check_ordinal(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    FAIL_IF_WANTED(cudaErrorUnknown);
    DEMAND(attr == cudaDevAttrClockRate || attr == cudaDevAttrMemoryClockRate, cudaErrorInvalidValue,
           "device attribute %d is not emulated", (int)attr);
    *value = attr == cudaDevAttrClockRate ? 1980000 : 2619000;
    return check_ordinal(device);
}

cudaError_t cudaGetLastError(void)
{
    return emulator()->ruin;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "emulated failure";
}
