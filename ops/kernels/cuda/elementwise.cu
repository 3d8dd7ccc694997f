/* Ops that treat each element by itself, and the sum over rows that undoes a broadcast. */
#include "ops/compile/primitives.h"
#include "ops/kernels/cuda/column_sums.cuh"
#include "ops/kernels/cuda/dropout.cuh"
#include "ops/layers/elementwise.h"

template <typename Layout> KERNEL fill_kernel(matrix_shape shape, float value, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, repeated(value));
    }
}

trainrt_status cuda_fill(const cuda_context *context, trainrt_dtype dtype, int64_t elements, float value,
                         void *y, trainrt_error *error)
{
    matrix_shape shape = shape_of(1, elements);
    return LAUNCH_ON_PACKS(context, error, fill_kernel, dtype, shape, value, y);
}

static trainrt_status run_fill(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    return cuda_fill(context_of(call), type.dtype, type_elements(&type),
                     (float)SETTINGS_OF(fill_settings, call->signature)->value, output(call, 0), error);
}

template <typename Layout>
KERNEL binary_kernel(matrix_shape shape, bool multiplies, const void *a, const void *b, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack first = Layout::load(a, where);
        pack second = Layout::load(b, where);
        Layout::store(y, where, multiplies ? first * second : first + second);
    }
}

template <bool MULTIPLIES> static trainrt_status run_binary(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, binary_kernel, type.dtype, shape, MULTIPLIES,
                           input(call, 0), input(call, 1), output(call, 0));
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
    double probability = SETTINGS_OF(dropout_settings, call->signature)->probability;
    const node_position &position = call->signature->position;
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, dropout_kernel, type.dtype, shape,
                           dropout_rule_of(probability, position.stream, input(call, DROPOUT_CONTROLS)),
                           position.first_row, input(call, DROPOUT_X), output(call, 0));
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

extern "C" const op_kernel cuda_elementwise_kernels[] = {
    {"fill", nullptr, run_fill, nullptr},
    {"add", nullptr, run_binary<false>, nullptr},
    {"multiply", nullptr, run_binary<true>, nullptr},
    {"relu", nullptr, run_relu, nullptr},
    {"relu_backward", nullptr, run_relu_backward, nullptr},
    {"dropout", nullptr, run_dropout, nullptr},
    {"sum_rows", column_sums<row_terms>::prepare, run_sum_rows, nullptr},
    {},
};
