/* The blocks of queries and keys in which attention works, forwards and backwards.
 *
 * Scores are held transposed, a row for each key and a lane for each query. Maxima and sums over keys are
 * then plain vector arithmetic, and keys and values enter every product just as they lie. Buffers "by query"
 * are laid out in this way, with BLOCK_QUERIES columns. */
#ifndef OPS_KERNELS_CPU_VECTOR_ATTENTION_BLOCKS_H
#define OPS_KERNELS_CPU_VECTOR_ATTENTION_BLOCKS_H

#include <assert.h>
#include <float.h>

#include "ops/kernels/cpu/vector/products/matrix.h"
#include "ops/layers/attention.h"

#define head_group_of PER_VARIANT(head_group_of)
#define keys_seen_by PER_VARIANT(keys_seen_by)
#define cut_query_block PER_VARIANT(cut_query_block)
#define gather_by_query PER_VARIANT(gather_by_query)
#define gather_queries PER_VARIANT(gather_queries)
#define compute_scores PER_VARIANT(compute_scores)

enum { BLOCK_QUERIES = TILE_COLUMNS > 32 ? TILE_COLUMNS : 32, BLOCK_KEYS = 96 };

/* One sample's key head and the heads of queries that share it. Their queries are the rows of one matrix,
 * position by position, so a block of them spans few positions and wastes little beside a mask's edge. */
typedef struct {
    const op_call *call;
    const attention_settings *settings;
    const step_controls *controls; /* NULL without dropout */
    attention_layout layout;
    int64_t heads;
    int64_t query_rows; /* positions times heads */
    int64_t stride;     /* of buffers with a row for each query or key */
    int64_t sample, key_head;
} head_group;

/* Without the operands, which is enough to size a workspace. */
head_group head_group_of(const op_signature *signature);

INLINE int64_t head_group_count(const head_group *g)
{
    return g->layout.batch * g->settings->key_heads;
}

INLINE head_group head_group_at(const op_call *call, int64_t index)
{
    head_group g = head_group_of(call->signature);
    g.call = call;
    g.controls = call->inputs[ATTENTION_CONTROLS];
    g.sample = index / g.settings->key_heads;
    g.key_head = index % g.settings->key_heads;
    return g;
}

/* The group's rows of a tensor whose first columns are the heads of queries. */
INLINE matrix query_matrix(const head_group *g, array values, int64_t row_stride)
{
    int64_t origin = g->sample * g->layout.queries * row_stride + g->key_head * g->heads * g->layout.width;
    matrix rows = ordinary_matrix(values, origin, row_stride);
    rows.width = g->heads;
    rows.x_stride = g->layout.width;
    return rows;
}

/* Of a tensor like y. */
INLINE matrix result_matrix(const head_group *g, array values)
{
    return query_matrix(g, values, g->settings->heads * g->layout.width);
}

/* Of a tensor like the operand that holds `part`, which is ATTENTION_Q, ATTENTION_K or ATTENTION_V. */
INLINE matrix part_matrix(const head_group *g, array values, int32_t part)
{
    attention_part place = g->layout.parts[part];
    if (part == ATTENTION_Q) {
        return query_matrix(g, values, place.row_stride);
    }
    int64_t column = place.first_column + g->key_head * g->layout.width;
    return ordinary_matrix(values, g->sample * g->layout.keys * place.row_stride + column, place.row_stride);
}

INLINE matrix input_matrix(const head_group *g, int32_t part)
{
    return part_matrix(g, input_array(g->call, g->layout.parts[part].operand), part);
}

/* Asks for the rows of some keys all at once. Copying them would wait for one after another. */
INLINE void prefetch_keys(const head_group *g, matrix rows, int64_t first, int64_t count)
{
    int64_t line = rows.values.bf16 ? 2 * LINE_FLOATS : LINE_FLOATS;
    for (int64_t row = first; row < first + count; row++) {
        for (int64_t column = 0; column < g->layout.width; column += line) {
            prefetch(rows.values, rows.origin + row * rows.image_stride + column);
        }
    }
}

INLINE void gather_head_rows(const head_group *g, matrix from, int64_t first, int64_t count, float *to)
{
    gather_block(&from, (rectangle){first, count, 0, g->layout.width}, to, g->stride);
}

/* `base` is absent, or is laid out like `to` and added. */
INLINE void scatter_head_rows(const head_group *g, const float *from, array base, matrix to, int64_t first,
                              int64_t count)
{
    scatter_block(from, g->stride, base, &to, (rectangle){first, count, 0, g->layout.width});
}

/* ---- Who sees what ---- */

INLINE bool is_empty(key_range keys)
{
    return keys.first >= keys.end;
}

INLINE key_range keys_in_both(key_range a, key_range b)
{
    return (key_range){size_max(a.first, b.first), size_min(a.end, b.end)};
}

/* The least range that holds both. */
INLINE key_range keys_spanning(key_range a, key_range b)
{
    if (is_empty(a) || is_empty(b)) {
        return is_empty(a) ? b : a;
    }
    return (key_range){size_min(a.first, b.first), size_max(a.end, b.end)};
}

/* The least range that holds all that the queries at these positions see of the keys `among`. */
key_range keys_seen_by(const head_group *g, int64_t first_position, int64_t end_position, key_range among);

typedef struct {
    int64_t first, count;   /* rows of the group's queries */
    key_range seen_by_some; /* empty if no query sees a key */
    key_range seen_by_all;
    int32_t first_key[BLOCK_QUERIES], end_key[BLOCK_QUERIES]; /* each query's, from seen_by_some.first */
    int64_t lse_index[BLOCK_QUERIES];
    uint32_t dropout_low[BLOCK_QUERIES], dropout_high[BLOCK_QUERIES]; /* the halves of each query's key */
} query_block;

/* The block from row `first`, with regard to the keys `among`. It stops at row `end`, or before a query that
 * shares no key with the earlier ones. So no block spans two documents, and padding has blocks of its own. */
void cut_query_block(const head_group *g, int64_t first, int64_t end, key_range among, query_block *q);

/* The block's rows of `from` go to `rows`, and transposed to `by_query`. */
void gather_by_query(const head_group *g, const query_block *q, matrix from, float *rows, float *by_query);

/* The same for the queries themselves, which it scales, so that their products with keys are the scores. */
void gather_queries(const head_group *g, const query_block *q, float *rows, float *by_query);

/* Where a block of `rows`, a query_matrix, lies in memory if it begins at row `first`. A head's rows are too
 * short for the processor to fetch ahead by itself, so the products do it. */
INLINE upcoming upcoming_block(const head_group *g, matrix rows, int64_t first)
{
    int64_t bytes = rows.values.bf16 ? 2 : 4;
    int64_t position = first / g->heads;
    int64_t end = size_min(size_divide_up(first + BLOCK_QUERIES, g->heads), g->layout.queries);
    if (position >= end) {
        return (upcoming){0};
    }
    return (upcoming){.first_row = (const char *)rows.values.data +
                                   (rows.origin + position * rows.image_stride) * bytes,
                      .rows = end - position,
                      .row_bytes = g->heads * g->layout.width * bytes,
                      .stride_bytes = rows.image_stride * bytes};
}

/* ---- Products ---- */

/* Each product fetches what is left of `next`. */
INLINE void multiply_and_fetch(block_product product, upcoming *next)
{
    if (next != NULL && next->row < next->rows) {
        assert(product.rows > 0 && product.columns > 0);
        pace_fetching(next, product.rows, product.columns);
        product.next_a = next;
    }
    multiply_block(&product);
}

/* Keys, and where the first of them and its value have been gathered. */
typedef struct {
    int64_t first, count;
    const float *keys, *values;
} key_block;

/* The part of `all` that lies in `range`. Its count is not positive if there is none. */
INLINE key_block keys_within(const head_group *g, key_block all, key_range range)
{
    key_range part = keys_in_both((key_range){all.first, all.first + all.count}, range);
    int64_t skipped = is_empty(part) ? 0 : (part.first - all.first) * g->stride;
    return (key_block){part.first, part.end - part.first, all.keys + skipped, all.values + skipped};
}

/* Gathers at most BLOCK_KEYS keys and their values. */
INLINE void gather_keys(const head_group *g, int64_t first, int64_t count, float *keys, float *values)
{
    prefetch_keys(g, input_matrix(g, ATTENTION_K), first, count);
    prefetch_keys(g, input_matrix(g, ATTENTION_V), first, count);
    gather_head_rows(g, input_matrix(g, ATTENTION_K), first, count, keys);
    gather_head_rows(g, input_matrix(g, ATTENTION_V), first, count, values);
}

/* to [keys, queries] = by_key [keys, width] times by_query [width, queries]. */
INLINE void multiply_over_width(const head_group *g, const query_block *q, int64_t keys, const float *by_key,
                                const float *by_query, float *to, upcoming *next)
{
    multiply_and_fetch((block_product){.rows = keys,
                                       .columns = size_round_up(q->count, LANES),
                                       .depth = g->layout.width,
                                       .a = by_key,
                                       .a_stride = g->stride,
                                       .a_step = 1,
                                       .b = by_query,
                                       .b_stride = BLOCK_QUERIES,
                                       .c = to,
                                       .c_stride = BLOCK_QUERIES},
                       next);
}

/* sums [width, queries] += by_key [keys, width], transposed, times weights [keys, queries]. */
INLINE void multiply_over_keys(const head_group *g, const query_block *q, int64_t keys, const float *by_key,
                               const float *weights, float *sums, upcoming *next)
{
    multiply_and_fetch((block_product){.rows = g->layout.width,
                                       .columns = size_round_up(q->count, LANES),
                                       .depth = keys,
                                       .a = by_key,
                                       .a_stride = 1,
                                       .a_step = g->stride,
                                       .b = weights,
                                       .b_stride = BLOCK_QUERIES,
                                       .c = sums,
                                       .c_stride = BLOCK_QUERIES,
                                       .base = sums},
                       next);
}

/* Of at most BLOCK_KEYS keys, by query. They are capped, and -infinity where a query does not see a key. */
void compute_scores(const head_group *g, const query_block *q, key_block k, const float *queries_by_query,
                    float *scores, upcoming *next);

/* What is subtracted from scores is kept finite, so that a hidden key has the weight 0 and not a NaN. */
INLINE floats finite_shift(floats shift)
{
    return larger(splat(-FLT_MAX), shift);
}

/* Multiplies the vector of queries at `sums` in each of `width` rows. */
INLINE void scale_by_query(float *sums, int64_t width, floats factor)
{
    for (float *at = sums; at < sums + width * BLOCK_QUERIES; at += BLOCK_QUERIES) {
        store_whole(at, load_whole(at) * factor);
    }
}

/* ---- Dropout, for a vector of queries ---- */

typedef struct {
    words key_low, key_high;
    uint32_t first_column;
    uint32_t threshold;
    float factor;
} dropout_lanes;

INLINE dropout_lanes dropout_for(const head_group *g, const query_block *q, int64_t query, key_block k)
{
    dropout_lanes d = {.first_column = (uint32_t)(g->settings->first_key + k.first),
                       .threshold = dropout_threshold(g->settings->probability),
                       .factor = (float)(1 / (1 - g->settings->probability))};
    memcpy(&d.key_low, q->dropout_low + query, sizeof d.key_low);
    memcpy(&d.key_high, q->dropout_high + query, sizeof d.key_high);
    return d;
}

/* `key` counts from the start of its block. */
INLINE floats dropout_factors(const dropout_lanes *d, int64_t key)
{
    words column = splat_word(d->first_column + (uint32_t)key);
    return keep(dropout_keeps(d->key_low, d->key_high, column, d->threshold), splat(d->factor));
}

#endif
