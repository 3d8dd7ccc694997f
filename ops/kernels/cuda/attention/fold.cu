/* The kernels that combine partial results of attention. */
#include "ops/kernels/cuda/attention/fold.h"

#include "ops/kernels/cuda/pack.cuh"

/* One of all the rows. Heads count fastest, as they lie side by side in memory. */
struct fold_row {
    int64_t sample;
    int64_t head;
    int64_t row;

    __device__ fold_row(const fold_size &size, int64_t index)
        : sample(index / size.heads / size.rows), head(index % size.heads),
          row(index / size.heads % size.rows)
    {
    }

    __device__ place locate(const head_view &view, int64_t column) const
    {
        return {row, column, head_view_offset(&view, sample, head, row) + column, PACK};
    }

    __device__ pack load(const head_view &view, int64_t column) const
    {
        return view.dtype == TRAINRT_BF16 ? bf16_whole::load_or_zero(view.data, locate(view, column))
                                          : f32_whole::load_or_zero(view.data, locate(view, column));
    }

    __device__ float lse(const head_view &view) const
    {
        return view.data != nullptr ? f32_whole::load_one(view.data, locate(view, 0).offset) : -INFINITY;
    }
};

/* exp(own) / (exp(own) + exp(other)), and 0 for a row that saw nothing. */
static __device__ inline float share_of(float own, float other)
{
    return own == -INFINITY ? 0.0F : 1.0F / (1.0F + expf(other - own));
}

KERNEL fold_kernel(matrix_shape shape, fold_size size, fold_operands values, fold_operands lse)
{
    place where;
    if (!find_pack<f32_whole>(shape, &where)) {
        return;
    }
    fold_row row(size, where.row);
    pack term = row.load(values.term, where.column);
    pack base = row.load(values.base, where.column);
    if (lse.term.data != nullptr) {
        term = term * repeated(share_of(row.lse(lse.term), row.lse(lse.base)));
        base = base * repeated(share_of(row.lse(lse.base), row.lse(lse.term)));
    }
    if (values.result.dtype == TRAINRT_BF16) {
        bf16_whole::store(values.result.data, row.locate(values.result, where.column), base + term);
    } else {
        f32_whole::store(values.result.data, row.locate(values.result, where.column), base + term);
    }
}

trainrt_status attention_fold(const cuda_context *context, fold_size size, const fold_operands *values,
                              const fold_operands *lse, trainrt_error *error)
{
    matrix_shape shape = shape_of(size.samples * size.rows * size.heads, size.columns);
    return launch(context, error, fold_kernel, thread_for_each(shape.packs()), shape, size, *values,
                  lse != nullptr ? *lse : fold_operands{});
}

KERNEL fold_lse_kernel(fold_size size, fold_operands lse)
{
    fold_row row(size, thread_index());
    if (row.sample < size.samples) {
        float term = row.lse(lse.term);
        float base = row.lse(lse.base);
        static_cast<float *>(lse.result.data)[row.locate(lse.result, 0).offset] =
            base == -INFINITY ? term : fmaxf(term, base) + log1pf(expf(-fabsf(term - base)));
    }
}

trainrt_status attention_fold_lse(const cuda_context *context, fold_size size, const fold_operands *lse,
                                  trainrt_error *error)
{
    return launch(context, error, fold_lse_kernel, thread_for_each(size.samples * size.rows * size.heads),
                  size, *lse);
}
