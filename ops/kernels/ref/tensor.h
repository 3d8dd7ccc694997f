/* How the reference kernels see an operand: as an array of doubles, whatever its dtype. An absent operand
 * reads as zeros and ignores writes, so an optional base or bias needs no case of its own. */
#ifndef OPS_KERNELS_REF_TENSOR_H
#define OPS_KERNELS_REF_TENSOR_H

#include "base/nf4.h"
#include "ops/kernels/kernel.h"
#include "ops/kernels/numerics.h"

typedef struct {
    void *data; /* NULL if absent */
    trainrt_dtype dtype;
    const int64_t *dims;
    int64_t elements;
    int64_t columns; /* the last axis */
    int64_t rows;    /* all other axes together */
} ref_tensor;

ref_tensor ref_view(const tensor_type *type, void *data);
ref_tensor ref_input(const op_call *call, int32_t index);
ref_tensor ref_output(const op_call *call, int32_t index);

static inline double ref_get(const ref_tensor *tensor, int64_t at)
{
    if (tensor->data == NULL) {
        return 0;
    }
    switch (tensor->dtype) {
    case TRAINRT_F32:
        return ((const float *)tensor->data)[at];
    case TRAINRT_BF16:
        return bf16_to_float(((const uint16_t *)tensor->data)[at]);
    case TRAINRT_F16:
        return f16_to_float(((const uint16_t *)tensor->data)[at]);
    case TRAINRT_NF4:
        return (float)(nf4_levels[nf4_code(tensor->data, at)] *
                       nf4_scales(tensor->data, tensor->elements)[at / NF4_BLOCK_ELEMENTS]);
    case TRAINRT_I32:
        return ((const int32_t *)tensor->data)[at];
    case TRAINRT_U8:
        return ((const uint8_t *)tensor->data)[at];
    default:
        return ((const double *)tensor->data)[at];
    }
}

/* It cannot write nf4. */
void ref_put(const ref_tensor *tensor, int64_t at, double value);

/* An absent mask has every bit set. A row's bits must be put in order, from column 0. */
bool ref_get_bit(const ref_tensor *mask, int64_t row, int64_t column);
void ref_put_bit(const ref_tensor *mask, int64_t row, int64_t column, bool set);

/* The two inner loops of every product, over `count` elements of f32 or bf16 tensors that are present. */
double ref_dot(const ref_tensor *a, int64_t a_at, const ref_tensor *b, int64_t b_at, int64_t count);
void ref_add_scaled(double *sums, double factor, const ref_tensor *tensor, int64_t at, int64_t count);

/* Move `count` elements between a tensor and an array. */
void ref_get_span(const ref_tensor *tensor, int64_t at, double *values, int64_t count);
void ref_put_span(const ref_tensor *tensor, int64_t at, const double *values, int64_t count);

/* What dropout multiplies an element by: 1 / (1 - probability) or 0. */
double ref_dropout_factor(uint64_t row_key, int64_t column, double probability);

/* A `prepare` that asks for one double for each column of the first output. */
trainrt_status ref_prepare_row_of_sums(void *context, const op_signature *signature, void **prepared,
                                       int64_t *workspace_bytes, trainrt_error *error);

#endif
