/* Tells apart the ways in which a machine can lack a GPU. */
#include "runtime/devices/cuda/driver.h"

#include <cuda_runtime_api.h>

#include "base/error.h"

trainrt_status cuda_find_gpu(int32_t ordinal, int *driver_version, trainrt_error *error)
{
    cudaError_t result = cudaDriverGetVersion(driver_version);
    if (result == cudaSuccess && *driver_version == 0) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "no NVIDIA driver is installed (libcuda.so.1 is missing); install one for CUDA %d, give the "
            "container its GPUs, or use the cpu device",
            MAJOR_OF(CUDART_VERSION));
    }
    int count = 0;
    result = result == cudaSuccess ? cudaGetDeviceCount(&count) : result;
    if (result == cudaErrorInsufficientDriver) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "the NVIDIA driver supports CUDA %d.%d and this build needs %d; update the driver, or build "
            "with an older CUDA Toolkit",
            MAJOR_OF(*driver_version), MINOR_OF(*driver_version), MAJOR_OF(CUDART_VERSION));
    }
    if (result == cudaErrorNoDevice) {
        return FAIL(
            error, TRAINRT_DEVICE_ERROR,
            "the NVIDIA driver sees no GPU; look at nvidia-smi and CUDA_VISIBLE_DEVICES, or use the cpu "
            "device");
    }
    if (result != cudaSuccess) {
        return FAIL(error, TRAINRT_DEVICE_ERROR,
                    "cannot start the NVIDIA driver: %s (CUDA error %d); look at nvidia-smi",
                    cudaGetErrorString(result), (int)result);
    }
    if (ordinal >= count) {
        return FAIL(error, TRAINRT_INVALID, "there is no cuda:%d; the last GPU here is cuda:%d", ordinal,
                    count - 1);
    }
    return TRAINRT_OK;
}
