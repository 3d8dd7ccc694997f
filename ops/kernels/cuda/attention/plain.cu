/* Attention without a matrix of scores in memory, after Dao's FlashAttention-2.
 *
 * A block of threads owns 64 rows of one result, and goes through the squares of scores that bear on them in
 * a fixed order. So nothing is summed across blocks, at the price of computing the scores again for each of
 * the three gradients. The blocks decide on the GPU which squares are masked, since ranges are data. */
#include "ops/kernels/cuda/attention/plain.h"

#include "ops/kernels/cuda/attention/square.cuh"
#include "ops/kernels/cuda/dropout.cuh"
#include "ops/kernels/cuda/row_reduce.cuh"

/* A block holds so many squares of its result in registers. A wider head takes several passes. */
constexpr int PASS_SQUARES = 2;
constexpr int PASS_COLUMNS = PASS_SQUARES * SIDE;

/* A block may have all of a multiprocessor's registers, or the compiler would spill some to fit two. */
#define LARGE_KERNEL static __global__ __launch_bounds__(BLOCK_THREADS, 1) void

struct job {
    attention_problem problem;
    attention_call call;
    dropout_rule dropout;
    float scale;
    float soft_cap;

    /* In the workspace. The kernel for dq writes them, and those for dk and dv read them. */
    float *dots; /* dy . y, laid out like lse */
    key_range
        *spans; /* for each sample and each SIDE queries, from the first key that one sees to the last */
};

/* Up to SIDE queries or keys of one head. */
struct stretch {
    int64_t sample;
    int64_t head;
    int64_t first;
    int count;
};

static __host__ __device__ inline int64_t stretch_count(int64_t rows)
{
    return (rows + SIDE - 1) / SIDE;
}

static __device__ inline stretch stretch_from(int64_t sample, int64_t head, int64_t first, int64_t end)
{
    return {sample, head, first, (int)lesser<int64_t>(SIDE, end - first)};
}

static __device__ inline stretch stretch_of_block(int64_t heads, int64_t rows)
{
    unsigned stretches = (unsigned)stretch_count(rows);
    unsigned head = blockIdx.x / stretches;
    return stretch_from(head / (unsigned)heads, head % (unsigned)heads,
                        (int64_t)(blockIdx.x % stretches) * SIDE, rows);
}

static __device__ inline head_rows rows_in(const job &work, const head_view &view, const stretch &rows)
{
    return {view.data, head_view_offset(&view, rows.sample, rows.head, rows.first), view.row_stride,
            work.problem.layout.width, rows.count};
}

/* One of the two queries whose scores a thread holds. One that lies beyond its stretch sees nothing. */
struct own_query {
    bool exists;
    int64_t position;
    int64_t lse_index;
    key_range seen = {0, 0};

    __device__ own_query(const job &work, const stretch &queries, int which)
        : exists(own_row(which) < queries.count), position(queries.first + own_row(which)),
          lse_index(head_view_offset(&work.call.lse, queries.sample, queries.head, position))
    {
        const attention_layout &layout = work.problem.layout;
        const int32_t *ranges = work.call.ranges;
        if (exists) {
            seen = attention_keys_seen(
                &work.problem.settings, position, layout.keys,
                ranges != nullptr ? ranges + 2 * (queries.sample * layout.queries + position) : nullptr);
        }
    }

    __device__ float read(const void *like_lse, float otherwise) const
    {
        return exists && like_lse != nullptr ? static_cast<const float *>(like_lse)[lse_index] : otherwise;
    }

    __device__ void write(void *like_lse, float value) const
    {
        if (exists && own_column() == 0) {
            static_cast<float *>(like_lse)[lse_index] = value;
        }
    }

    /* A bit for each key of this thread's pack that the query sees. */
    __device__ unsigned visible(const stretch &keys) const
    {
        int64_t first = keys.first + own_column();
        return bits_below(seen.end - first) & ~bits_below(seen.first - first);
    }

    /* Those of them that dropout keeps. */
    __device__ unsigned kept(const job &work, const stretch &queries, const stretch &keys) const
    {
        const attention_settings *settings = &work.problem.settings;
        unsigned bits = visible(keys);
        if (work.dropout.controls == nullptr || bits == 0) {
            return bits;
        }
        int64_t sample = work.call.position.first_row + queries.sample;
        return bits & work.dropout.draw(attention_dropout_row(settings, sample, queries.head, position),
                                        settings->first_key + keys.first + own_column());
    }

  private:
    static __device__ unsigned bits_below(int64_t count)
    {
        return count > 0 ? (1U << lesser<int64_t>(count, PACK)) - 1 : 0;
    }
};

/* The keys that the block's queries see. It begins at a multiple of SIDE, so the order in which one query's
 * terms are summed does not depend on what the others see. */
static __device__ inline key_range span_of_block(const own_query (&query)[HALVES], int64_t keys)
{
    key_range span = {keys, 0};
#pragma unroll
    for (int which = 0; which < HALVES; which++) {
        key_range seen = query[which].seen;
        if (seen.first < seen.end) {
            span = {lesser(span.first, seen.first), seen.end > span.end ? seen.end : span.end};
        }
    }
    return {block_reduce(span.first, [](int64_t a, int64_t b) { return a < b ? a : b; }) / SIDE * SIDE,
            block_reduce(span.end, [](int64_t a, int64_t b) { return a > b ? a : b; })};
}

static __device__ inline pack scores_from(const job &work, const pack &dots)
{
    pack scores = dots * repeated(work.scale);
    if (work.soft_cap != 0.0F) {
        for (int i = 0; i < PACK; i++) {
            scores.at[i] = work.soft_cap * tanhf(scores.at[i] / work.soft_cap);
        }
    }
    return scores;
}

/* The derivative of scores_from, given its result. */
static __device__ inline pack slopes_at(const job &work, const pack &scores)
{
    pack tangents = scores * repeated(work.soft_cap != 0.0F ? __frcp_rn(work.soft_cap) : 0.0F);
    return (repeated(1.0F) - tangents * tangents) * repeated(work.scale);
}

/* The columns of one pass, in the block's rows of a result. They begin as the result's base. */
template <typename Layout, int RESULT> struct result_sums {
    square at[PASS_SQUARES];
    int64_t first_column;

    __device__ result_sums(const job &work, const stretch &own, int64_t column) : first_column(column)
    {
        head_rows base = rows_in(work, work.call.bases[RESULT], own);
#pragma unroll
        for (int i = 0; i < PASS_SQUARES * HALVES; i++) {
            int64_t from = first_column + i / HALVES * SIDE;
            at[i / HALVES].of[i % HALVES] = work.problem.result_dtype == TRAINRT_F32
                                                ? base.load<typename Layout::f32>(i % HALVES, from)
                                                : base.load<Layout>(i % HALVES, from);
        }
    }

    __device__ void scale_row(int which, float factor)
    {
#pragma unroll
        for (int i = 0; i < PASS_SQUARES; i++) {
            at[i].of[which] = at[i].of[which] * repeated(factor);
        }
    }

    /* Adds weights times rows. Weights have a row for each query, so for dk and dv they are transposed. */
    __device__ void add(multiplier<Layout> &unit, const stretch &own, const square &weights,
                        const head_rows &rows)
    {
        unit.set_weights(weights);
#pragma unroll
        for (int i = 0; i < PASS_SQUARES; i++) {
            if (first_column + i * SIDE < rows.width) {
                at[i] = at[i] +
                        unit.template mix<RESULT != ATTENTION_Q>(own.count, rows, first_column + i * SIDE);
            }
        }
    }

    __device__ void store(const job &work, const stretch &own) const
    {
        head_rows result = rows_in(work, work.call.results[RESULT], own);
#pragma unroll
        for (int i = 0; i < PASS_SQUARES * HALVES; i++) {
            place where;
            if (!result.find(i % HALVES, first_column + i / HALVES * SIDE, &where)) {
                continue;
            }
            if (work.problem.result_dtype == TRAINRT_F32) {
                Layout::f32::store(result.data, where, at[i / HALVES].of[i % HALVES]);
            } else {
                Layout::store(result.data, where, at[i / HALVES].of[i % HALVES]);
            }
        }
    }
};

/* Takes a row's next scores into its softmax, and turns them into exp(score - maximum). Returns the factor by
 * which earlier sums shrink. The threads of a row share the maximum, and each has a part of the sum. */
static __device__ inline float advance_softmax(running_softmax *softmax, pack *scores, unsigned visible)
{
    for (int i = 0; i < PACK; i++) {
        scores->at[i] = (visible >> i & 1U) != 0 ? scores->at[i] : -INFINITY;
    }
    float maximum =
        fmaxf(softmax->maximum, along_row(largest_of(*scores), [](float a, float b) { return fmaxf(a, b); }));
    float shrinkage = __expf(softmax->maximum - maximum);
    *scores = exponentials(*scores, maximum);
    softmax->maximum = maximum;
    softmax->sum = softmax->sum * shrinkage + sum_of(*scores);
    return shrinkage;
}

/* The bases enter the softmax as one more key would, whose score is their lse and whose value is their y. */
template <typename Layout> LARGE_KERNEL forward_kernel(job work)
{
    __shared__ multiplier<Layout> unit;
    const attention_call &call = work.call;
    const attention_layout &layout = work.problem.layout;
    stretch queries = stretch_of_block(work.problem.settings.heads, layout.queries);
    int64_t key_head = queries.head / attention_sharing(&work.problem);
    const own_query query[HALVES] = {{work, queries, 0}, {work, queries, 1}};
    running_softmax of_bases[HALVES];
#pragma unroll
    for (int which = 0; which < HALVES; which++) {
        float lse = query[which].read(call.lse_base.data, -INFINITY);
        of_bases[which].maximum = fmaxf(lse, -FLT_MAX);
        of_bases[which].sum = own_column() == 0 ? __expf(lse - of_bases[which].maximum) : 0.0F;
    }
    key_range span = span_of_block(query, layout.keys);

    for (int64_t column = 0; column < layout.width; column += PASS_COLUMNS) {
        result_sums<Layout, 0> y(work, queries, column);
        running_softmax softmax[HALVES] = {of_bases[0], of_bases[1]};
        for (int64_t first = span.first; first < span.end; first += SIDE) {
            stretch keys = stretch_from(queries.sample, key_head, first, span.end);
            square weights = unit.pair_up(rows_in(work, call.parts[ATTENTION_Q], queries),
                                          rows_in(work, call.parts[ATTENTION_K], keys));
#pragma unroll
            for (int which = 0; which < HALVES; which++) {
                pack scores = scores_from(work, weights.of[which]);
                y.scale_row(which, advance_softmax(&softmax[which], &scores, query[which].visible(keys)));
                weights.of[which] = work.dropout.apply(scores, query[which].kept(work, queries, keys));
            }
            y.add(unit, queries, weights, rows_in(work, call.parts[ATTENTION_V], keys));
        }
#pragma unroll
        for (int which = 0; which < HALVES; which++) {
            float sum = row_sum(softmax[which].sum);
            y.scale_row(which, sum == 0.0F ? 0.0F : __frcp_rn(sum));
            query[which].write(call.lse.data, softmax[which].maximum + logf(sum));
        }
        y.store(work, queries);
    }
}

/* The softmax after dropout. */
template <typename Layout>
static __device__ inline square weights_of(const job &work, multiplier<Layout> &unit, const stretch &queries,
                                           const own_query (&query)[HALVES], const stretch &keys)
{
    const attention_call &call = work.call;
    square weights = unit.pair_up(rows_in(work, call.parts[ATTENTION_Q], queries),
                                  rows_in(work, call.parts[ATTENTION_K], keys));
#pragma unroll
    for (int which = 0; which < HALVES; which++) {
        pack softmax =
            exponentials(scores_from(work, weights.of[which]), query[which].read(call.lse.data, 0.0F));
        weights.of[which] = work.dropout.apply(softmax, query[which].kept(work, queries, keys));
    }
    return weights;
}

/* The gradient of q . k. With p the softmax and g its gradient, that of the scores is p (g - sum of p g). The
 * sum is also dy . y, which is far shorter and covers the keys of other tiles too. */
template <typename Layout>
static __device__ inline square pair_gradient(const job &work, multiplier<Layout> &unit,
                                              const stretch &queries, const own_query (&query)[HALVES],
                                              const stretch &keys)
{
    const attention_call &call = work.call;
    square dots = unit.pair_up(rows_in(work, call.parts[ATTENTION_Q], queries),
                               rows_in(work, call.parts[ATTENTION_K], keys));
    square gradient =
        unit.pair_up(rows_in(work, call.dy, queries), rows_in(work, call.parts[ATTENTION_V], keys));
#pragma unroll
    for (int which = 0; which < HALVES; which++) {
        pack scores = scores_from(work, dots.of[which]);
        pack softmax = exponentials(scores, query[which].read(call.lse.data, 0.0F));
        pack of_softmax = work.dropout.apply(gradient.of[which], query[which].kept(work, queries, keys));
        pack of_scores = softmax * (of_softmax - repeated(query[which].read(work.dots, 0.0F)));
        gradient.of[which] = masked(of_scores * slopes_at(work, scores), query[which].visible(keys));
    }
    return gradient;
}

static __device__ inline key_range *span_in_workspace(const job &work, int64_t sample, int64_t first_query)
{
    return &work.spans[sample * stretch_count(work.problem.layout.queries) + first_query / SIDE];
}

template <typename Layout> LARGE_KERNEL query_gradient_kernel(job work)
{
    __shared__ multiplier<Layout> unit;
    const attention_layout &layout = work.problem.layout;
    stretch queries = stretch_of_block(work.problem.settings.heads, layout.queries);
    int64_t key_head = queries.head / attention_sharing(&work.problem);
    const own_query query[HALVES] = {{work, queries, 0}, {work, queries, 1}};
    head_rows dy = rows_in(work, work.call.dy, queries);
    head_rows y = rows_in(work, work.call.y, queries);
#pragma unroll
    for (int which = 0; which < HALVES; which++) {
        float dot = 0.0F;
        for (int64_t column = 0; column < layout.width; column += SIDE) {
            dot += sum_of(dy.load<Layout>(which, column) * y.load<Layout>(which, column));
        }
        query[which].write(work.dots,
                           row_sum(dot)); /* the barriers below show it to the row's other threads */
    }
    key_range span = span_of_block(query, layout.keys);
    if (queries.head == 0 && threadIdx.x == 0) {
        *span_in_workspace(work, queries.sample, queries.first) = span;
    }

    for (int64_t column = 0; column < layout.width; column += PASS_COLUMNS) {
        result_sums<Layout, ATTENTION_Q> dq(work, queries, column);
        for (int64_t first = span.first; first < span.end; first += SIDE) {
            stretch keys = stretch_from(queries.sample, key_head, first, span.end);
            dq.add(unit, queries, pair_gradient(work, unit, queries, query, keys),
                   rows_in(work, work.call.parts[ATTENTION_K], keys));
        }
        dq.store(work, queries);
    }
}

/* dk or dv, summed over the heads that share the keys. */
template <typename Layout, int PART> LARGE_KERNEL key_gradient_kernel(job work)
{
    __shared__ multiplier<Layout> unit;
    const attention_layout &layout = work.problem.layout;
    stretch keys = stretch_of_block(work.problem.settings.key_heads, layout.keys);
    int64_t sharing = attention_sharing(&work.problem);
    for (int64_t column = 0; column < layout.width; column += PASS_COLUMNS) {
        result_sums<Layout, PART> sums(work, keys, column);
        for (int64_t first = 0; first < layout.queries; first += SIDE) {
            key_range span = *span_in_workspace(work, keys.sample, first);
            if (keys.first < span.first || keys.first >= span.end) {
                continue;
            }
            for (int64_t head = keys.head * sharing; head < (keys.head + 1) * sharing; head++) {
                stretch queries = stretch_from(keys.sample, head, first, layout.queries);
                const own_query query[HALVES] = {{work, queries, 0}, {work, queries, 1}};
                if constexpr (PART == ATTENTION_K) {
                    sums.add(unit, keys, pair_gradient(work, unit, queries, query, keys),
                             rows_in(work, work.call.parts[ATTENTION_Q], queries));
                } else {
                    sums.add(unit, keys, weights_of(work, unit, queries, query, keys),
                             rows_in(work, work.call.dy, queries));
                }
            }
        }
        sums.store(work, keys);
    }
}

/* Returns its size. The dots come first. */
static int64_t lay_out_workspace(const attention_problem *problem, int64_t *spans_at)
{
    const attention_layout &layout = problem->layout;
    int64_t bytes = 0;
    workspace_take(&bytes, layout.batch * problem->settings.heads * layout.queries * (int64_t)sizeof(float));
    *spans_at =
        workspace_take(&bytes, layout.batch * stretch_count(layout.queries) * (int64_t)sizeof(key_range));
    return bytes;
}

int64_t plain_attention_workspace_bytes(const attention_problem *problem)
{
    int64_t spans_at;
    return problem->backward ? lay_out_workspace(problem, &spans_at) : 0;
}

template <typename Layout>
static trainrt_status run(const cuda_context *context, job work, trainrt_error *error)
{
    const attention_layout &layout = work.problem.layout;
    const attention_settings &settings = work.problem.settings;
    launch_shape for_queries = {layout.batch * settings.heads * stretch_count(layout.queries),
                                dim3(BLOCK_THREADS)};
    if (!work.problem.backward) {
        return launch(context, error, forward_kernel<Layout>, for_queries, work);
    }
    int64_t spans_at;
    lay_out_workspace(&work.problem, &spans_at);
    work.dots = static_cast<float *>(work.call.workspace);
    work.spans = static_cast<key_range *>(offset_by(work.call.workspace, spans_at));
    launch_shape for_keys = {layout.batch * settings.key_heads * stretch_count(layout.keys),
                             dim3(BLOCK_THREADS)};
    TRY(launch(context, error, query_gradient_kernel<Layout>, for_queries, work));
    TRY(launch(context, error, key_gradient_kernel<Layout, ATTENTION_K>, for_keys, work));
    return launch(context, error, key_gradient_kernel<Layout, ATTENTION_V>, for_keys, work);
}

trainrt_status plain_attention_run(const cuda_context *context, const attention_problem *problem,
                                   const attention_call *call, trainrt_error *error)
{
    const attention_settings &settings = problem->settings;
    job work = {*problem,
                *call,
                dropout_rule_of(settings.probability, call->position.stream, call->controls),
                (float)settings.scale,
                (float)settings.soft_cap,
                nullptr,
                nullptr};
    return FOR_LAYOUT(run, problem->dtype, shape_of(1, problem->layout.width))(context, work, error);
}
