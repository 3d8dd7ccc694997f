/* As much of the CUDA language as our kernels use, for a host compiler. The build includes it before
 * each .cu file. */
#ifndef TESTS_CUDA_EMULATOR_PRELUDE_HPP
#define TESTS_CUDA_EMULATOR_PRELUDE_HPP

#include <math.h>
#include <string.h>

#include "tests/cuda/emulator/tensor_cores.hpp"
#include "tests/cuda/emulator/threads.h"

/* One block runs at a time, so it can have the only copy. */
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

static inline void __syncthreads(int line = __builtin_LINE())
{
    emulate_block_barrier(line);
}

template <typename Value>
static inline Value __shfl_xor_sync(unsigned mask, Value value, int lane_mask, int line = __builtin_LINE())
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    const uint64_t *of_lanes = emulate_warp_exchange(mask, bits, line);
    memcpy(&value, &of_lanes[emulated_lane() ^ (unsigned)lane_mask], sizeof value);
    return value;
}

static inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE())
{
    const uint64_t *of_lanes = emulate_warp_exchange(mask, predicate != 0, line);
    unsigned votes = 0;
    for (int lane = 0; lane < EMULATED_WARP_LANES; lane++) {
        votes |= (unsigned)of_lanes[lane] << lane;
    }
    return votes;
}

/* There are no floating-point atomics here, so a kernel that has one does not compile. */
static inline long long atomicMin(long long *address, long long value)
{
    long long old = *address;
    *address = value < old ? value : old;
    return old;
}

static inline long long atomicMax(long long *address, long long value)
{
    long long old = *address;
    *address = value > old ? value : old;
    return old;
}

static inline float __uint_as_float(unsigned bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The fast functions keep the flaws that the programming guide gives them: the exponential rounds its
 * argument on the way to base 2, and the division gives 0 for a huge divisor. */
static inline float fast_exponential(float x)
{
    return exp2f(x * 1.44269504F);
}
#define __expf fast_exponential

static inline float __fdividef(float x, float y)
{
    return fabsf(y) > 0x1p126F ? x * 0.0F : x / y;
}

static inline float __frcp_rn(float x)
{
    return 1.0F / x;
}

static inline float reciprocal_root(float x)
{
    return 1.0F / sqrtf(x);
}
#define rsqrtf reciprocal_root

static inline void sincospi(double half_turns, double *sine, double *cosine)
{
    sincos(half_turns * M_PI, sine, cosine);
}

static inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

/* A kernel's arguments, copied from the array of their addresses as the runtime does it. */
template <typename... Parameters> struct argument_list {
    void copy_from(void **)
    {
    }

    void clear_padded()
    {
    }

    template <typename Kernel, typename... Earlier> void call(Kernel kernel, const Earlier &...earlier) const
    {
        kernel(earlier...);
    }
};

template <typename First, typename... Rest> struct argument_list<First, Rest...> {
    First first;
    argument_list<Rest...> rest;

    void copy_from(void **addresses)
    {
        first = *static_cast<First *>(addresses[0]);
        rest.copy_from(addresses + 1);
    }

    /* Zeroes each argument that may have padding. */
    void clear_padded()
    {
        if (!__has_unique_object_representations(First)) {
            __builtin_memset(static_cast<void *>(&first), 0, sizeof first);
        }
        rest.clear_padded();
    }

    template <typename Kernel, typename... Earlier> void call(Kernel kernel, const Earlier &...earlier) const
    {
        rest.call(kernel, earlier..., first);
    }
};

template <typename... Parameters>
static cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **addresses,
                                    size_t shared_bytes, cudaStream_t stream)
{
    argument_list<Parameters...> arguments{};
    arguments.copy_from(addresses);
    /* Padding holds leftovers of the stack, which can look like host addresses. A compiler that cannot clear
     * it leaves the structs that may have some unsearched. */
    argument_list<Parameters...> searched;
    __builtin_memset(static_cast<void *>(&searched), 0, sizeof searched);
    searched.copy_from(addresses);
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&searched);
#else
    searched.clear_padded();
#endif
    auto run_thread = [](void (*erased)(), const void *bytes) {
        static_cast<const argument_list<Parameters...> *>(bytes)->call(
            reinterpret_cast<decltype(kernel)>(erased));
    };
    emulated_launch launch = {
        run_thread, reinterpret_cast<void (*)()>(kernel), &arguments, &searched, sizeof arguments, grid,
        block};
    return emulate_launch(&launch, shared_bytes, stream);
}

#endif
