/* Reading a weight in whichever dtype stores it, a pack at a time. */
#ifndef OPS_KERNELS_CUDA_STORED_CUH
#define OPS_KERNELS_CUDA_STORED_CUH

#include "base/nf4.h"
#include "ops/kernels/cuda/pack.cuh"

/* The threads of a warp look up different levels. Global memory's cache serves those at once, where constant
 * memory would serve them in turn. */
static __device__ const float device_nf4_levels[NF4_LEVEL_COUNT] = {NF4_LEVELS};

struct stored_tensor {
    const void *data;
    int64_t elements;
    trainrt_dtype dtype;

    /* `Layout` says only whether rows are whole packs. Columns that do not exist are 0. */
    template <typename Layout> __device__ pack load(place where) const
    {
        if (dtype == TRAINRT_F32) {
            return Layout::f32::load(data, where);
        }
        if (dtype == TRAINRT_BF16) {
            return Layout::f32::other::load(data, where);
        }
        if constexpr (Layout::whole) {
            return dtype == TRAINRT_F16 ? load_f16(where.offset) : load_nf4(where.offset);
        } else {
            pack values;
            for (int i = 0; i < PACK; i++) {
                values.at[i] = i < where.count ? load_one(where.offset + i) : 0.0F;
            }
            return values;
        }
    }

  private:
    __device__ float scale_at(int64_t offset) const
    {
        return nf4_scales(data, elements)[offset / NF4_BLOCK_ELEMENTS];
    }

    __device__ float load_one(int64_t offset) const
    {
        if (dtype == TRAINRT_F16) {
            return f16_to_float(static_cast<const uint16_t *>(data)[offset]);
        }
        return device_nf4_levels[nf4_code(static_cast<const uint8_t *>(data), offset)] * scale_at(offset);
    }

    __device__ pack load_f16(int64_t offset) const
    {
        uint4 loaded = static_cast<const uint4 *>(data)[offset / PACK];
        const uint32_t pairs[] = {loaded.x, loaded.y, loaded.z, loaded.w};
        pack values;
        for (int i = 0; i < PACK; i++) {
            values.at[i] = f16_to_float((uint16_t)(pairs[i / 2] >> i % 2 * 16));
        }
        return values;
    }

    /* A whole pack is four bytes of one block. */
    __device__ pack load_nf4(int64_t offset) const
    {
        uint32_t codes = static_cast<const uint32_t *>(data)[offset / PACK];
        float scale = scale_at(offset);
        pack values;
        for (int i = 0; i < PACK; i++) {
            values.at[i] = device_nf4_levels[codes >> (i ^ 1) * 4 & 0xfU] * scale;
        }
        return values;
    }
};

static inline stored_tensor stored_tensor_of(const tensor_type &type, const void *data)
{
    return {data, type_elements(&type), type.dtype};
}

#endif
