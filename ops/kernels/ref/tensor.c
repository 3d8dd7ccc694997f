/* Reading and writing operands as doubles. */
#include "ops/kernels/ref/tensor.h"

ref_tensor ref_view(const tensor_type *type, void *data)
{
    if (!type_is_present(type)) {
        return (ref_tensor){.dims = type->dims};
    }
    return (ref_tensor){.data = data,
                        .dtype = type->dtype,
                        .dims = type->dims,
                        .elements = type_elements(type),
                        .columns = type_last_dim(type),
                        .rows = type_elements(type) / type_last_dim(type)};
}

static const tensor_type absent = {0};

ref_tensor ref_input(const op_call *call, int32_t index)
{
    bool listed = index < call->signature->input_count;
    return listed ? ref_view(&call->signature->inputs[index], call->inputs[index]) : ref_view(&absent, NULL);
}

ref_tensor ref_output(const op_call *call, int32_t index)
{
    bool listed = index < call->signature->output_count;
    return listed ? ref_view(&call->signature->outputs[index], call->outputs[index])
                  : ref_view(&absent, NULL);
}

void ref_put(const ref_tensor *tensor, int64_t at, double value)
{
    if (tensor->data == NULL) {
        return;
    }
    switch (tensor->dtype) {
    case TRAINRT_F32:
        ((float *)tensor->data)[at] = (float)value;
        break;
    case TRAINRT_BF16:
        ((uint16_t *)tensor->data)[at] = bf16_from_float((float)value);
        break;
    case TRAINRT_F16:
        dtype_of(TRAINRT_F16)->from_f32(&(float){(float)value}, (uint16_t *)tensor->data + at, 1);
        break;
    case TRAINRT_I32:
        ((int32_t *)tensor->data)[at] = (int32_t)value;
        break;
    case TRAINRT_U8:
        ((uint8_t *)tensor->data)[at] = (uint8_t)value;
        break;
    default:
        ((double *)tensor->data)[at] = value;
    }
}

bool ref_get_bit(const ref_tensor *mask, int64_t row, int64_t column)
{
    const uint8_t *bytes = mask->data;
    return bytes == NULL || (bytes[row * mask->columns + column / 8] >> (column % 8) & 1) != 0;
}

void ref_put_bit(const ref_tensor *mask, int64_t row, int64_t column, bool set)
{
    if (mask->data == NULL) {
        return;
    }
    uint8_t *byte = (uint8_t *)mask->data + row * mask->columns + column / 8;
    int earlier = column % 8 == 0 ? 0 : *byte;
    *byte = (uint8_t)(earlier | (set ? 1 << (column % 8) : 0));
}

/* Four sums, because each addition to a single one would wait for the one before. */
static double dot_floats(const float *a, const float *b, int64_t count)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (int lane = 0; lane < 4; lane++) {
            sums[lane] += (double)a[i + lane] * b[i + lane];
        }
    }
    for (; i < count; i++) {
        sums[0] += (double)a[i] * b[i];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

double ref_dot(const ref_tensor *a, int64_t a_at, const ref_tensor *b, int64_t b_at, int64_t count)
{
    if (a->dtype == TRAINRT_F32) {
        return dot_floats((const float *)a->data + a_at, (const float *)b->data + b_at, count);
    }
    const uint16_t *left = (const uint16_t *)a->data + a_at;
    const uint16_t *right = (const uint16_t *)b->data + b_at;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)bf16_to_float(left[i]) * bf16_to_float(right[i]);
    }
    return sum;
}

void ref_add_scaled(double *sums, double factor, const ref_tensor *tensor, int64_t at, int64_t count)
{
    if (tensor->dtype == TRAINRT_F32) {
        const float *values = (const float *)tensor->data + at;
        for (int64_t i = 0; i < count; i++) {
            sums[i] += factor * values[i];
        }
        return;
    }
    const uint16_t *values = (const uint16_t *)tensor->data + at;
    for (int64_t i = 0; i < count; i++) {
        sums[i] += factor * bf16_to_float(values[i]);
    }
}

void ref_get_span(const ref_tensor *tensor, int64_t at, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        values[i] = ref_get(tensor, at + i);
    }
}

void ref_put_span(const ref_tensor *tensor, int64_t at, const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        ref_put(tensor, at + i, values[i]);
    }
}

double ref_dropout_factor(uint64_t row_key, int64_t column, double probability)
{
    bool kept = dropout_bits(row_key, (uint32_t)column) >= dropout_threshold(probability);
    return kept ? 1 / (1 - probability) : 0;
}

trainrt_status ref_prepare_row_of_sums(void *context, const op_signature *signature, void **prepared,
                                       int64_t *workspace_bytes, trainrt_error *error)
{
    (void)context, (void)prepared, (void)error;
    *workspace_bytes = type_last_dim(&signature->outputs[0]) * (int64_t)sizeof(double);
    return TRAINRT_OK;
}
