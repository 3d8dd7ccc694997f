/* A kernel such as a user would bring. It lives in the emulated module, since that is where the GPU is. */
#ifndef TESTS_CUDA_FOREIGN_H
#define TESTS_CUDA_FOREIGN_H

#include "trainrt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Multiplies two inputs of one shape into the workspace, and then copies that to the result. */
TRAINRT_API trainrt_kernel launch_product;

#ifdef __cplusplus
}
#endif

#endif
