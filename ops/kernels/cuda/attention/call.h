/* A call of attention, forward or backward, as the plain and the fused path see it. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_CALL_H
#define OPS_KERNELS_CUDA_ATTENTION_CALL_H

#include "ops/graph/controls.h"
#include "ops/kernels/cuda/context.h"
#include "ops/layers/attention.h"

/* The queries, the keys and the values. */
enum { ATTENTION_PARTS = ATTENTION_V + 1 };

/* All that is known before the addresses are. */
typedef struct {
    attention_settings settings;
    attention_layout layout;
    trainrt_dtype dtype;
    trainrt_dtype result_dtype;
    bool has_ranges;
    bool has_bases;
    bool backward;
} attention_problem;

/* So many neighbouring heads have the same keys and values. */
SHARED_INLINE int64_t attention_sharing(const attention_problem *problem)
{
    return problem->settings.heads / problem->settings.key_heads;
}

/* A tensor as [samples, heads, rows, columns], whose columns are neighbours. Strides are in elements. */
typedef struct {
    void *data; /* NULL if the tensor is absent */
    trainrt_dtype dtype;
    int32_t
        unused; /* 0, in place of padding: GCC 12 cannot clear that in arrays for the emulated GPU's checks */
    int64_t sample_stride;
    int64_t head_stride;
    int64_t row_stride;
} head_view;

SHARED_INLINE int64_t head_view_offset(const head_view *view, int64_t sample, int64_t head, int64_t row)
{
    return sample * view->sample_stride + head * view->head_stride + row * view->row_stride;
}

typedef struct {
    head_view parts[ATTENTION_PARTS];
    head_view results[ATTENTION_PARTS]; /* y alone, or dq, dk and dv */
    head_view bases[ATTENTION_PARTS];   /* of the results */
    head_view lse;                      /* with one column; forward writes it */
    head_view lse_base;
    head_view y; /* this and dy are backward's inputs */
    head_view dy;
    const int32_t *ranges;
    const step_controls *controls;
    void *workspace;
    node_position position;
} attention_call;

/* A dense [samples, rows, heads * width]. */
static inline head_view heads_side_by_side(void *data, trainrt_dtype dtype, int64_t rows, int64_t heads,
                                           int64_t width)
{
    head_view view = {data, dtype, 0, rows * heads * width, width, heads * width};
    return view;
}

/* A dense [samples, heads, rows] in f32. */
static inline head_view number_for_each_row(void *data, int64_t rows, int64_t heads)
{
    head_view view = {data, TRAINRT_F32, 0, heads * rows, rows, 1};
    return view;
}

/* `inputs` and `outputs` are in the order of ops/layers/attention.h. The workspace and position stay zero. */
attention_call attention_call_of(const attention_problem *problem, void *const *inputs, void *const *outputs);

#endif
