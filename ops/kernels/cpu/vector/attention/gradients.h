/* What one span of a head group's queries and one span of its keys add to attention's gradients. */
#ifndef OPS_KERNELS_CPU_VECTOR_ATTENTION_GRADIENTS_H
#define OPS_KERNELS_CPU_VECTOR_ATTENTION_GRADIENTS_H

#include "ops/kernels/cpu/vector/attention/blocks.h"

#define carve_gradient_buffers PER_VARIANT(carve_gradient_buffers)
#define add_span_gradients PER_VARIANT(add_span_gradients)

/* Positions in a span. Each pair of spans gathers its rows again, which costs less if spans are long, but
 * shorter ones are more to share among threads. */
INLINE int64_t span_length(const attention_layout *layout)
{
    return layout->queries >= 2048 ? 1024 : 512;
}

/* One thread's share of the workspace. */
typedef struct {
    float *keys, *values, *dkeys, *dvalues; /* of a span */
    float *queries, *dy, *rows; /* a block of rows each; `rows` is for any on their way in or out */
    float *queries_by_query, *dy_by_query, *dqueries_by_query;
    float *scores, *dscores; /* by query */
} gradient_buffers;

gradient_buffers carve_gradient_buffers(const head_group *g, carver *space);

/* Where the sums go. Each array is by ATTENTION_Q, ATTENTION_K and ATTENTION_V. */
typedef struct {
    matrix sums[3];
    array bases[3]; /* what the sums begin from: absent, or laid out like them */
} gradient_targets;

/* Touches only the rows of the two spans. The pair that `begins` the sums writes all of those rows, and one
 * of its spans may lie past the end. Later pairs add to the sums, and do not read the bases. */
void add_span_gradients(const head_group *g, const gradient_buffers *b, int64_t query_span, int64_t key_span,
                        const gradient_targets *to, bool begins);

#endif
