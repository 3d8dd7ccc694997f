/* Launching our kernels on the context's stream. */
#ifndef OPS_KERNELS_CUDA_LAUNCH_CUH
#define OPS_KERNELS_CUDA_LAUNCH_CUH

#include "ops/kernels/cuda/context.h"

constexpr int WARP_THREADS = 32;
constexpr int BLOCK_THREADS = 256;
constexpr unsigned WHOLE_WARP = 0xffffffffU;

/* Kernels are declared with this, so that the compiler may size its registers for our largest block. */
#define KERNEL static __global__ __launch_bounds__(BLOCK_THREADS) void

struct launch_shape {
    int64_t blocks;
    dim3 block;
    int64_t block_layers = 1; /* the grid's second dimension, at most 65535 */
};

static inline launch_shape thread_for_each(int64_t items)
{
    return {size_divide_up(items, BLOCK_THREADS), dim3(BLOCK_THREADS)};
}

/* The item of this thread under thread_for_each. The last block has threads beyond the last item. */
static __device__ inline int64_t thread_index()
{
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

template <typename Value> static __device__ inline Value lesser(Value a, Value b)
{
    return a < b ? a : b;
}

static inline const cuda_context *context_of(const op_call *call)
{
    return static_cast<const cuda_context *>(call->context);
}

/* An operand's address, which takes on the pointer type of the parameter or field that it is given to. */
struct device_pointer {
    void *address;

    template <typename Element> operator Element *() const
    {
        return static_cast<Element *>(address);
    }
};

static inline device_pointer input(const op_call *call, int index)
{
    return {call->inputs[index]};
}

static inline device_pointer output(const op_call *call, int index)
{
    return {call->outputs[index]};
}

static inline device_pointer workspace(const op_call *call)
{
    return {call->workspace};
}

/* An output with an optional base, which may be at the same address. */
template <typename Element> struct accumulator {
    const Element *base;
    Element *result;

    __device__ void store(int64_t index, double sum) const
    {
        result[index] = (Element)(base != nullptr ? base[index] + sum : sum);
    }
};

/* Keeps an argument out of deduction, so that it is converted to exactly what the kernel takes. */
template <typename Type> struct exactly {
    using type = Type;
};

template <typename... Parameters>
static trainrt_status launch(const cuda_context *context, trainrt_error *error, void (*kernel)(Parameters...),
                             launch_shape shape, typename exactly<Parameters>::type... arguments)
{
    if (shape.blocks > INT32_MAX) {
        return FAIL(error, TRAINRT_INVALID,
                    "a tensor is too large for one GPU kernel; lower the slice limit");
    }
    void *addresses[] = {&arguments...};
    dim3 grid((unsigned)shape.blocks, (unsigned)shape.block_layers);
    return cuda_check(cudaLaunchKernel(kernel, grid, shape.block, addresses, 0, context->settings.stream),
                      "launch a kernel", error);
}

#endif
