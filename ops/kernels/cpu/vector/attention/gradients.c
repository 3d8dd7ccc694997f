/* The arithmetic of attention's backward pass, which makes each block of the softmax again from lse. */
#include "ops/kernels/cpu/vector/attention/gradients.h"

/* For each query of a block. */
typedef struct {
    float lse[BLOCK_QUERIES];
    float mean_gradient[BLOCK_QUERIES]; /* of its weights, under the softmax; it equals dy . y */
} query_statistics;

gradient_buffers carve_gradient_buffers(const head_group *g, carver *space)
{
    int64_t keys = size_min(span_length(&g->layout), g->layout.keys);
    gradient_buffers made = {.keys = carve(space, keys * g->stride)};
    made.values = carve(space, keys * g->stride);
    made.dkeys = carve(space, keys * g->stride);
    made.dvalues = carve(space, keys * g->stride);
    made.queries = carve(space, BLOCK_QUERIES * g->stride);
    made.dy = carve(space, BLOCK_QUERIES * g->stride);
    made.rows = carve(space, BLOCK_QUERIES * g->stride);
    made.queries_by_query = carve(space, g->layout.width * BLOCK_QUERIES);
    made.dy_by_query = carve(space, g->layout.width * BLOCK_QUERIES);
    made.dqueries_by_query = carve(space, g->layout.width * BLOCK_QUERIES);
    made.scores = carve(space, size_min(BLOCK_KEYS, keys) * BLOCK_QUERIES);
    made.dscores = carve(space, size_min(BLOCK_KEYS, keys) * BLOCK_QUERIES);
    return made;
}

static query_statistics start_queries(const head_group *g, const gradient_buffers *b, const query_block *q)
{
    const op_call *call = g->call;
    int64_t width = g->layout.width;
    gather_queries(g, q, b->queries, b->queries_by_query);
    gather_by_query(g, q, result_matrix(g, input_array(call, ATTENTION_BACKWARD_DY)), b->dy, b->dy_by_query);
    gather_head_rows(g, result_matrix(g, input_array(call, ATTENTION_BACKWARD_Y)), q->first, q->count,
                     b->rows);
    memset(b->dqueries_by_query, 0, (size_t)width * BLOCK_QUERIES * sizeof(float));
    const float *lse = call->inputs[ATTENTION_BACKWARD_LSE];
    query_statistics statistics = {0};
    for (int64_t query = 0; query < q->count; query++) {
        floats sum = {0};
        for (int64_t at = query * g->stride; at < query * g->stride + width; at += LANES) {
            sum += load_whole(b->rows + at) * load_whole(b->dy + at); /* a gathered row ends in zeros */
        }
        statistics.mean_gradient[query] = sum_of_lanes(sum);
        statistics.lse[query] = lse[q->lse_index[query]];
    }
    return statistics;
}

/* For a vector of queries, turns scores into the weights that the values had, and those weights' gradients
 * into the gradients of the scores before their cap. If `is_plain`, which is a constant, there is neither
 * dropout nor a cap. */
INLINE void differentiate_softmax(const head_group *g, const gradient_buffers *b, const query_block *q,
                                  const query_statistics *statistics, int64_t query, key_block k,
                                  bool is_plain)
{
    float *scores = b->scores + query;
    float *dscores = b->dscores + query;
    floats lse = finite_shift(load_whole(statistics->lse + query));
    floats mean_gradient = load_whole(statistics->mean_gradient + query);
    dropout_lanes dropout = dropout_for(g, q, query, k);
    bool drops = !is_plain && g->controls != NULL;
    bool caps = !is_plain && g->settings->soft_cap != 0;
    float inverse_cap = caps ? (float)(1 / g->settings->soft_cap) : 0;
    for (int64_t key = 0; key < k.count; key++) {
        int64_t at = key * BLOCK_QUERIES;
        floats score = load_whole(scores + at);
        floats softmax = exponential(score - lse);
        floats weight = drops ? softmax * dropout_factors(&dropout, key) : softmax;
        floats gradient = weight * load_whole(dscores + at) - softmax * mean_gradient;
        if (caps) {
            floats ratio = score * inverse_cap;
            gradient *= rectify(1 - ratio * ratio); /* the slope of tanh, or 0 for a hidden key */
        }
        store_whole(scores + at, weight);
        store_whole(dscores + at, gradient);
    }
}

/* sums [keys, width] += weights [keys, queries] times rows [queries, width]. */
static void multiply_over_queries(const head_group *g, const query_block *q, int64_t keys,
                                  const float *weights, const float *rows, float *sums, upcoming *next)
{
    multiply_and_fetch((block_product){.rows = keys,
                                       .columns = size_round_up(g->layout.width, LANES),
                                       .depth = q->count,
                                       .a = weights,
                                       .a_stride = BLOCK_QUERIES,
                                       .a_step = 1,
                                       .b = rows,
                                       .b_stride = g->stride,
                                       .c = sums,
                                       .c_stride = g->stride,
                                       .base = sums},
                       next);
}

/* Adds to the buffers' gradients of the `gathered` keys and values, and leaves that of the block's queries in
 * `rows`, on its way to `dqueries`. */
static void differentiate_block(const head_group *g, const gradient_buffers *b, const query_block *q,
                                key_block gathered, matrix dqueries)
{
    query_statistics statistics = start_queries(g, b, q);
    bool is_plain = g->controls == NULL && g->settings->soft_cap == 0;
    int64_t next = q->first + q->count;
    upcoming next_queries = upcoming_block(g, input_matrix(g, ATTENTION_Q), next);
    upcoming next_dy = upcoming_block(g, result_matrix(g, input_array(g->call, ATTENTION_BACKWARD_DY)), next);
    upcoming next_y = upcoming_block(g, result_matrix(g, input_array(g->call, ATTENTION_BACKWARD_Y)), next);
    upcoming results = upcoming_block(g, dqueries, q->first);
    for (int64_t key = q->seen_by_some.first; key < q->seen_by_some.end; key += BLOCK_KEYS) {
        key_block k =
            keys_within(g, gathered, (key_range){key, size_min(key + BLOCK_KEYS, q->seen_by_some.end)});
        compute_scores(g, q, k, b->queries_by_query, b->scores, &results);
        multiply_over_width(g, q, k.count, k.values, b->dy_by_query, b->dscores, &next_queries);
        for (int64_t query = 0; query < q->count; query += LANES) {
            if (is_plain) {
                differentiate_softmax(g, b, q, &statistics, query, k, true);
            } else {
                differentiate_softmax(g, b, q, &statistics, query, k, false);
            }
        }
        int64_t at = (key - gathered.first) * g->stride;
        multiply_over_queries(g, q, k.count, b->scores, b->dy, b->dvalues + at, &next_dy);
        multiply_over_queries(g, q, k.count, b->dscores, b->queries, b->dkeys + at, &next_y);
        multiply_over_keys(g, q, k.count, k.keys, b->dscores, b->dqueries_by_query, NULL);
    }
    for (int64_t query = 0; query < q->count; query += LANES) {
        scale_by_query(b->dqueries_by_query + query, g->layout.width, splat((float)g->settings->scale));
    }
    transpose_floats(b->dqueries_by_query, BLOCK_QUERIES, g->layout.width, size_round_up(q->count, LANES),
                     b->rows, g->stride);
}

static void write_sums(const head_group *g, const gradient_targets *to, bool begins, int32_t part,
                       const float *rows, int64_t first, int64_t count)
{
    scatter_head_rows(g, rows, begins ? to->bases[part] : to->sums[part].values, to->sums[part], first,
                      count);
}

void add_span_gradients(const head_group *g, const gradient_buffers *b, int64_t query_span, int64_t key_span,
                        const gradient_targets *to, bool begins)
{
    int64_t length = span_length(&g->layout);
    int64_t first = query_span * length;
    int64_t end = size_min(first + length, g->layout.queries);
    key_range span = {key_span * length, size_min((key_span + 1) * length, g->layout.keys)};
    key_range keys = begins ? span : keys_seen_by(g, first, end, span);
    if (!begins && is_empty(keys)) {
        return;
    }
    key_block k = {keys.first, size_max(keys.end - keys.first, 0), b->keys, b->values};
    for (int64_t key = 0; key < k.count; key += BLOCK_KEYS) {
        gather_keys(g, k.first + key, size_min(BLOCK_KEYS, k.count - key), b->keys + key * g->stride,
                    b->values + key * g->stride);
    }
    memset(b->dkeys, 0, (size_t)(k.count * g->stride) * sizeof(float));
    memset(b->dvalues, 0, (size_t)(k.count * g->stride) * sizeof(float));
    query_block q;
    for (int64_t row = first * g->heads; row < end * g->heads; row += q.count) {
        cut_query_block(g, row, end * g->heads, keys, &q);
        if (!is_empty(q.seen_by_some)) {
            differentiate_block(g, b, &q, k, to->sums[ATTENTION_Q]);
        } else if (begins) {
            memset(b->rows, 0, (size_t)(q.count * g->stride) * sizeof(float));
        } else {
            continue;
        }
        write_sums(g, to, begins, ATTENTION_Q, b->rows, q.first, q.count);
    }
    for (int64_t key = 0; key < k.count; key += BLOCK_KEYS) {
        int64_t count = size_min(BLOCK_KEYS, k.count - key);
        prefetch_keys(g, to->sums[ATTENTION_K], k.first + key, count);
        prefetch_keys(g, to->sums[ATTENTION_V], k.first + key, count);
        write_sums(g, to, begins, ATTENTION_K, b->dkeys + key * g->stride, k.first + key, count);
        write_sums(g, to, begins, ATTENTION_V, b->dvalues + key * g->stride, k.first + key, count);
    }
}
