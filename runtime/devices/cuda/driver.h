/* Whether there is a driver, and a GPU behind it. It needs only the CUDA runtime. */
#ifndef RUNTIME_DEVICES_CUDA_DRIVER_H
#define RUNTIME_DEVICES_CUDA_DRIVER_H

#include "trainrt.h"

/* Of a CUDA version, such as 13000. */
#define MAJOR_OF(version) ((version) / 1000)
#define MINOR_OF(version) ((version) % 1000 / 10)

/* If there is no such GPU, the message says what is missing and the cure. */
trainrt_status cuda_find_gpu(int32_t ordinal, int *driver_version, trainrt_error *error);

#endif
