/* Converting between dtypes, which includes widening and dequantising a stored weight. */
#include "ops/kernels/cuda/stored.cuh"

template <typename Layout> KERNEL convert_kernel(matrix_shape shape, stored_tensor x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, x.load<Layout>(where));
    }
}

static trainrt_status convert(const cuda_context *context, stored_tensor from, trainrt_dtype dtype, void *to,
                              trainrt_error *error)
{
    matrix_shape shape = shape_of(1, from.elements);
    return LAUNCH_ON_PACKS(context, error, convert_kernel, dtype, shape, from, to);
}

trainrt_status cuda_convert(const cuda_context *context, const tensor_type *from_type, const void *from,
                            void *to, trainrt_error *error)
{
    trainrt_dtype other = from_type->dtype == TRAINRT_F32 ? TRAINRT_BF16 : TRAINRT_F32;
    return convert(context, stored_tensor_of(*from_type, from), other, to, error);
}

static trainrt_status run_convert(const op_call *call, trainrt_error *error)
{
    return convert(context_of(call), stored_tensor_of(call->signature->inputs[0], call->inputs[0]),
                   call->signature->outputs[0].dtype, output(call, 0), error);
}

extern "C" const op_kernel cuda_convert_kernels[] = {
    {"convert", nullptr, run_convert, nullptr},
    {},
};
