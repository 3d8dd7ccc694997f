/* A convolution or one of its gradients, as the algorithms for it see it. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_CONVOLUTION_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_CONVOLUTION_H

#include "ops/kernels/cpu/vector/vector.h"

typedef struct {
    array values;
    int64_t count, height, width, channels;
} image_batch;

/* Which of the three tensors is computed from the other two. */
typedef enum { PASS_FORWARD, PASS_INPUT, PASS_WEIGHT } convolution_pass;

/* A gradient goes by the name of its tensor. The weight is one small image for each output channel. */
typedef struct {
    convolution_pass pass;
    image_batch x, weight, y;
    int64_t stride, padding, padding_width;
    array base;
    const float *bias;
} convolution;

#endif
