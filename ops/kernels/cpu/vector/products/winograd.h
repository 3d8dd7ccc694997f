/* 3 x 3 convolutions of stride 1 with a quarter of the multiplications. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_H

#include "ops/kernels/cpu/vector/products/convolution.h"

#define winograd_pays PER_VARIANT(winograd_pays)
#define winograd_workspace_bytes PER_VARIANT(winograd_workspace_bytes)
#define winograd_convolve PER_VARIANT(winograd_convolve)

/* These two need only the shapes. */
bool winograd_pays(const convolution *v);
int64_t winograd_workspace_bytes(const cpu_context *context, const convolution *v);

void winograd_convolve(const cpu_context *context, const convolution *v, void *workspace);

#endif
