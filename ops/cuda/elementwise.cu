/* Ops that treat each element by itself, and the sum over rows that undoes a broadcast. */
#include "ops/cuda/column_sums.cuh"
#include "ops/cuda/dropout.cuh"

template <typename Layout> KERNEL fill_kernel(matrix_shape shape, float value, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, repeated(value));
    }
}

static trainrt_status run_fill(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, fill_kernel, type.dtype, shape,
                           (float)call->signature->attributes.value, output(call, 0));
}

template <typename Layout> KERNEL convert_kernel(matrix_shape shape, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::other::store(y, where, Layout::load(x, where));
    }
}

trainrt_status cuda_convert(const cuda_context *context, const tensor_type *from_type, const void *from,
                            void *to, trainrt_error *error)
{
    matrix_shape shape = flattened(*from_type);
    return LAUNCH_ON_PACKS(context, error, convert_kernel, from_type->dtype, shape, from, to);
}

static trainrt_status run_convert(const op_call *call, trainrt_error *error)
{
    return cuda_convert(context_of(call), &call->signature->inputs[0], input(call, 0), output(call, 0),
                        error);
}

template <typename Layout> KERNEL add_kernel(matrix_shape shape, const void *a, const void *b, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, Layout::load(a, where) + Layout::load(b, where));
    }
}

static trainrt_status run_add(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, add_kernel, type.dtype, shape, input(call, 0),
                           input(call, 1), output(call, 0));
}

template <typename Layout> KERNEL add_bias_kernel(matrix_shape shape, const void *bias, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, Layout::load(y, where) + Layout::f32::load(bias, in_vector(where)));
    }
}

trainrt_status cuda_add_bias(const cuda_context *context, const tensor_type *type, const void *bias, void *y,
                             trainrt_error *error)
{
    matrix_shape shape = rows_of(*type);
    return LAUNCH_ON_PACKS(context, error, add_bias_kernel, type->dtype, shape, bias, y);
}

template <typename Layout> KERNEL relu_kernel(matrix_shape shape, const void *x, void *y, uint8_t *mask)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load(x, where);
        uint8_t bits = rectify(&values);
        Layout::store(y, where, values);
        if (mask != nullptr) {
            mask[thread_index()] = bits;
        }
    }
}

static trainrt_status run_relu(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, relu_kernel, type.dtype, shape, input(call, 0),
                           output(call, 0), output(call, 1));
}

template <typename Layout>
KERNEL relu_backward_kernel(matrix_shape shape, const void *dy, const uint8_t *mask, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(dx, where, masked(Layout::load(dy, where), mask[thread_index()]));
    }
}

static trainrt_status run_relu_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, relu_backward_kernel, type.dtype, shape, input(call, 0),
                           input(call, 1), output(call, 0));
}

/* (1 + tanh(u)) / 2 is the logistic function of 2u, which takes one fast exponential and one fast division.
 */
constexpr float GELU_LINEAR = 1.5957691216057308F; /* 2 sqrt(2 / pi) */
constexpr float GELU_CUBIC = GELU_LINEAR * 0.044715F;

static __device__ inline float gelu_gate(float x)
{
    return __fdividef(1.0F, 1.0F + __expf(-x * (GELU_LINEAR + GELU_CUBIC * x * x)));
}

template <typename Layout> KERNEL gelu_kernel(matrix_shape shape, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load(x, where);
        for (int i = 0; i < PACK; i++) {
            values.at[i] *= gelu_gate(values.at[i]);
        }
        Layout::store(y, where, values);
    }
}

static trainrt_status run_gelu(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, gelu_kernel, type.dtype, shape, input(call, 0),
                           output(call, 0));
}

static __device__ inline float gelu_slope(float x)
{
    float gate = gelu_gate(x);
    float gate_slope = gate * (1.0F - gate);
    /* Where the gate is flat, x^2 may have overflowed. */
    return gate_slope == 0.0F ? gate : gate + gate_slope * x * (GELU_LINEAR + 3.0F * GELU_CUBIC * x * x);
}

template <typename Layout>
KERNEL gelu_backward_kernel(matrix_shape shape, const void *dy, const void *x, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack gradient = Layout::load(dy, where);
        pack values = Layout::load(x, where);
        for (int i = 0; i < PACK; i++) {
            gradient.at[i] *= gelu_slope(values.at[i]);
        }
        Layout::store(dx, where, gradient);
    }
}

static trainrt_status run_gelu_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, gelu_backward_kernel, type.dtype, shape, input(call, 0),
                           input(call, 1), output(call, 0));
}

template <typename Layout>
KERNEL dropout_kernel(matrix_shape shape, dropout_rule rule, int64_t first_row, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load(x, where);
        Layout::store(y, where, rule.apply(values, rule.draw(first_row + where.row, where.column)));
    }
}

static trainrt_status run_dropout(const op_call *call, trainrt_error *error)
{
    const op_attributes &attributes = call->signature->attributes;
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, dropout_kernel, type.dtype, shape,
                           dropout_rule_of(attributes, input(call, DROPOUT_CONTROLS)), attributes.first_row,
                           input(call, DROPOUT_X), output(call, 0));
}

struct row_terms {
    static constexpr int COUNT = 1;
    const void *x;
    accumulator<float> y;

    template <typename Layout> __device__ void add(const matrix_shape &, place where, pack *sums) const
    {
        sums[0] = sums[0] + Layout::load(x, where);
    }

    __device__ void finish(const matrix_shape &, int64_t column, const double *sums) const
    {
        y.store(column, sums[0]);
    }
};

static trainrt_status run_sum_rows(const op_call *call, trainrt_error *error)
{
    row_terms terms = {input(call, REDUCE_X), {input(call, REDUCE_BASE), output(call, 0)}};
    return column_sums<row_terms>::run(call, terms, error);
}

const op_kernel cuda_elementwise_kernels[] = {
    {"fill", nullptr, run_fill, nullptr},
    {"convert", nullptr, run_convert, nullptr},
    {"add", nullptr, run_add, nullptr},
    {"relu", nullptr, run_relu, nullptr},
    {"relu_backward", nullptr, run_relu_backward, nullptr},
    {"gelu", nullptr, run_gelu, nullptr},
    {"gelu_backward", nullptr, run_gelu_backward, nullptr},
    {"dropout", nullptr, run_dropout, nullptr},
    {"sum_rows", column_sums<row_terms>::prepare, run_sum_rows, nullptr},
    {},
};
