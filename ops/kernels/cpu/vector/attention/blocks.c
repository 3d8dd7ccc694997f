/* Cutting attention's queries into blocks along its mask, and a block's scores. */
#include "ops/kernels/cpu/vector/attention/blocks.h"

head_group head_group_of(const op_signature *signature)
{
    head_group g = {.settings = SETTINGS_OF(attention_settings, signature),
                    .layout = attention_layout_of(signature)};
    g.heads = g.settings->heads / g.settings->key_heads;
    g.query_rows = g.layout.queries * g.heads;
    g.stride = spread_stride(g.layout.width);
    return g;
}

/* ---- Who sees what ---- */

INLINE key_range keys_seen_at(const head_group *g, int64_t position, key_range among)
{
    const int32_t *ranges = g->call->inputs[ATTENTION_RANGES];
    const int32_t *range = ranges != NULL ? ranges + 2 * (g->sample * g->layout.queries + position) : NULL;
    return keys_in_both(attention_keys_seen(g->settings, position, g->layout.keys, range), among);
}

key_range keys_seen_by(const head_group *g, int64_t first_position, int64_t end_position, key_range among)
{
    key_range seen = {0};
    for (int64_t position = first_position; position < end_position; position++) {
        seen = keys_spanning(seen, keys_seen_at(g, position, among));
    }
    return seen;
}

static bool belongs_to_block(const query_block *q, key_range seen)
{
    return is_empty(q->seen_by_some) ? is_empty(seen) : !is_empty(keys_in_both(q->seen_by_some, seen));
}

static void append_query(const head_group *g, query_block *q, int64_t position, int64_t head)
{
    q->lse_index[q->count] = (g->sample * g->settings->heads + head) * g->layout.queries + position;
    if (g->controls != NULL) {
        const node_position *node = &g->call->signature->position;
        int64_t row = attention_dropout_row(g->settings, node->first_row + g->sample, head, position);
        uint64_t key = dropout_row_key(g->controls, node->stream, row);
        q->dropout_low[q->count] = (uint32_t)key;
        q->dropout_high[q->count] = (uint32_t)(key >> 32);
    }
    q->count++;
}

void cut_query_block(const head_group *g, int64_t first, int64_t end, key_range among, query_block *q)
{
    key_range seen_by[BLOCK_QUERIES] = {0};
    int64_t most = size_min(BLOCK_QUERIES, end - first);
    int64_t member = first % g->heads;
    *q = (query_block){.first = first, .seen_by_all = among};
    for (int64_t position = first / g->heads; q->count < most; position++, member = 0) {
        key_range seen = keys_seen_at(g, position, among);
        if (q->count > 0 && !belongs_to_block(q, seen)) {
            break;
        }
        q->seen_by_some = keys_spanning(q->seen_by_some, seen);
        q->seen_by_all = keys_in_both(q->seen_by_all, seen);
        for (; member < g->heads && q->count < most; member++) {
            seen_by[q->count] = seen;
            append_query(g, q, position, g->key_head * g->heads + member);
        }
    }
    for (int64_t query = 0; query < q->count; query++) {
        q->first_key[query] = (int32_t)(seen_by[query].first - q->seen_by_some.first);
        q->end_key[query] = (int32_t)(seen_by[query].end - q->seen_by_some.first);
    }
}

/* ---- Gathering ---- */

/* Transposes whole vectors of queries, which is faster than a ragged end. Their spare lanes are 0. */
static void transpose_queries(const head_group *g, const query_block *q, float *rows, float *by_query)
{
    int64_t padded = size_round_up(q->count, LANES);
    memset(rows + q->count * g->stride, 0, (size_t)((padded - q->count) * g->stride) * sizeof(float));
    transpose_floats(rows, g->stride, padded, g->layout.width, by_query, BLOCK_QUERIES);
}

void gather_by_query(const head_group *g, const query_block *q, matrix from, float *rows, float *by_query)
{
    gather_head_rows(g, from, q->first, q->count, rows);
    transpose_queries(g, q, rows, by_query);
}

void gather_queries(const head_group *g, const query_block *q, float *rows, float *by_query)
{
    gather_head_rows(g, input_matrix(g, ATTENTION_Q), q->first, q->count, rows);
    float scale = (float)g->settings->scale;
    int64_t width = g->layout.width;
    for (int64_t query = 0; query < q->count; query++) {
        float *row = rows + query * g->stride;
        for (int64_t i = 0; i < width; i += LANES) {
            store_whole(row + i, load_whole(row + i) * scale);
        }
    }
    transpose_queries(g, q, rows, by_query);
}

/* ---- Scores ---- */

/* A cap of 50 multiplies this function's error by 50, so the series serves wherever the quotient would cancel
 * digits. */
INLINE floats tanh_of(floats x)
{
    floats square = x * x;
    floats series = ((square * (62.0F / 2835) - 17.0F / 315) * square + 2.0F / 15) * square - 1.0F / 3;
    floats growth = exponential(smaller(splat(40), 2 * x));
    return choose(square < 0.09F, x + x * square * series, (growth - 1) / (growth + 1));
}

static void cap_scores(int64_t queries, int64_t keys, double soft_cap, float *scores)
{
    float cap = (float)soft_cap;
    float inverse = (float)(1 / soft_cap);
    for (float *row = scores; row < scores + keys * BLOCK_QUERIES; row += BLOCK_QUERIES) {
        for (int64_t query = 0; query < queries; query += LANES) {
            store_whole(row + query, cap * tanh_of(load_whole(row + query) * inverse));
        }
    }
}

/* In the rows of `keys`, where row 0 of `scores` is that of the key `first_key`. */
static void hide_unseen(const query_block *q, key_range keys, int64_t first_key, float *scores)
{
    int64_t origin = q->seen_by_some.first;
    for (int64_t query = 0; query < q->count; query += LANES) {
        integers first;
        integers end;
        memcpy(&first, q->first_key + query, sizeof first);
        memcpy(&end, q->end_key + query, sizeof end);
        integers own = (integers)splat_word((uint32_t)(keys.first - origin));
        for (int64_t key = keys.first; key < keys.end; key++, own += 1) {
            float *at = scores + (key - first_key) * BLOCK_QUERIES + query;
            store_whole(at, choose((own >= first) & (own < end), load_whole(at), splat(-INFINITY)));
        }
    }
}

void compute_scores(const head_group *g, const query_block *q, key_block k, const float *queries_by_query,
                    float *scores, upcoming *next)
{
    multiply_over_width(g, q, k.count, k.keys, queries_by_query, scores, next);
    if (g->settings->soft_cap != 0) {
        cap_scores(q->count, k.count, g->settings->soft_cap, scores);
    }
    key_range all = {k.first, k.first + k.count};
    key_range open = keys_in_both(all, q->seen_by_all);
    if (is_empty(open)) {
        hide_unseen(q, all, k.first, scores);
    } else {
        hide_unseen(q, (key_range){all.first, open.first}, k.first, scores);
        hide_unseen(q, (key_range){open.end, all.end}, k.first, scores);
    }
}
