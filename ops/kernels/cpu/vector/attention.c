/* Attention in blocks of queries and keys that stay in the cache, one head to a thread.
 *
 * Scores are held transposed, a row for each key and a lane for each query. Maxima and sums over keys are
 * then plain vector arithmetic, and keys and values enter every product just as they lie. Forward keeps a
 * running maximum and rescales what it has summed whenever that grows. Backward makes each block of the
 * softmax again from lse. Neither visits keys that a causal block of queries cannot see. */
#include <assert.h>

#include "ops/kernels/cpu/vector/products/matrix.h"
#include "ops/layers/attention.h"

enum { QUERIES, KEYS, VALUES, RESULTS };
enum { BLOCK_QUERIES = TILE_COLUMNS > 32 ? TILE_COLUMNS : 32, BLOCK_KEYS = 96 };

static_assert(BLOCK_QUERIES <= BLOCK_KEYS,
              "each query must see a key of its first block, or it has no maximum");

/* One thread's share of the workspace. Those "by query" have BLOCK_QUERIES columns. */
typedef struct {
    float *keys, *values;    /* the whole head's */
    float *queries_by_query; /* scaled, so that their products are the scores */
    float *scores;           /* by query; later the softmax */
    float *sums;             /* by query: of y, or of the queries' gradient */
    float *rows;             /* a block of rows on its way in or out */
    float *dkeys, *dvalues;  /* the rest only for backward */
    float *dy, *dy_by_query;
    float *dscores;
} buffers;

typedef struct {
    const op_call *call;
    const attention_settings *settings;
    const step_controls *controls;
    int64_t length, width;
    int64_t stride; /* of buffers with a row for each position */
    float scale;
    int64_t sequence, head;
    array qkv;
    buffers buffers;
} head_job;

typedef struct {
    int64_t first, count;
    int64_t first_key, key_count;
    uint32_t key_low[BLOCK_QUERIES], key_high[BLOCK_QUERIES]; /* the halves of each query's dropout key */
    float shift[BLOCK_QUERIES];                               /* the running maximum, or in backward lse */
    float total[BLOCK_QUERIES]; /* the running sum of exponentials, or in backward dy . y */
} query_block;

static bool is_backward(const op_signature *signature)
{
    return signature->output_count == 1;
}

static head_job shape_of(const op_signature *signature)
{
    const tensor_type *qkv =
        &signature->inputs[is_backward(signature) ? ATTENTION_BACKWARD_QKV : ATTENTION_QKV];
    const attention_settings *settings = SETTINGS_OF(attention_settings, signature);
    int64_t width = qkv->dims[2] / (settings->heads + 2 * settings->key_heads);
    return (head_job){.settings = settings,
                      .length = qkv->dims[1],
                      .width = width,
                      .stride = spread_stride(width),
                      .scale = (float)(1 / sqrt((double)width))};
}

static buffers carve_buffers(const head_job *h, bool backward, carver *space)
{
    buffers made = {.keys = carve(space, h->length * h->stride)};
    made.values = carve(space, h->length * h->stride);
    made.queries_by_query = carve(space, h->width * BLOCK_QUERIES);
    made.scores = carve(space, BLOCK_KEYS * BLOCK_QUERIES);
    made.sums = carve(space, h->width * BLOCK_QUERIES);
    made.rows = carve(space, BLOCK_QUERIES * h->stride);
    if (backward) {
        made.dkeys = carve(space, h->length * h->stride);
        made.dvalues = carve(space, h->length * h->stride);
        made.dy = carve(space, BLOCK_QUERIES * h->stride);
        made.dy_by_query = carve(space, h->width * BLOCK_QUERIES);
        made.dscores = carve(space, BLOCK_KEYS * BLOCK_QUERIES);
    }
    return made;
}

static int64_t thread_floats(const op_signature *signature)
{
    head_job h = shape_of(signature);
    carver space = {0};
    carve_buffers(&h, is_backward(signature), &space);
    return space.used;
}

static int64_t head_count(const op_signature *signature)
{
    return signature->inputs[0].dims[0] * SETTINGS_OF(attention_settings, signature)->heads;
}

static int64_t workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    int64_t threads = head_count(signature) > 1 ? context->threads : 1;
    return threads * thread_floats(signature) * (int64_t)sizeof(float);
}

/* ---- What forward and backward share ---- */

/* How many heads of queries share one of keys and values. */
static int64_t group_size(const attention_settings *settings)
{
    return settings->heads / settings->key_heads;
}

/* This head's columns of a tensor like qkv or, for RESULTS, like y. */
static matrix head_matrix(const head_job *h, array values, int part)
{
    const attention_settings *a = h->settings;
    int64_t columns = (part == RESULTS ? a->heads : a->heads + 2 * a->key_heads) * h->width;
    bool shared = part == KEYS || part == VALUES;
    int64_t head = shared ? a->heads + (part - KEYS) * a->key_heads + h->head / group_size(a) : h->head;
    return ordinary_matrix(values, h->sequence * h->length * columns + head * h->width, columns);
}

static void gather_rows(const head_job *h, matrix from, int64_t first, int64_t count, float *to)
{
    gather_block(&from, (rectangle){first, count, 0, h->width}, to, h->stride);
}

static void scatter_rows(const head_job *h, const float *from, matrix to, int64_t first, int64_t count)
{
    scatter_block(from, h->stride, (array){0}, &to, (rectangle){first, count, 0, h->width});
}

static head_job start_head(const op_call *call, int64_t index, int32_t thread, bool backward)
{
    assert(call->workspace != NULL);
    head_job h = shape_of(call->signature);
    carver space = {call->workspace, thread * thread_floats(call->signature)};
    h.call = call;
    h.controls = call->inputs[backward ? ATTENTION_BACKWARD_CONTROLS : ATTENTION_CONTROLS];
    h.sequence = index / h.settings->heads;
    h.head = index % h.settings->heads;
    h.qkv = input_array(call, backward ? ATTENTION_BACKWARD_QKV : ATTENTION_QKV);
    h.buffers = carve_buffers(&h, backward, &space);
    gather_rows(&h, head_matrix(&h, h.qkv, KEYS), 0, h.length, h.buffers.keys);
    gather_rows(&h, head_matrix(&h, h.qkv, VALUES), 0, h.length, h.buffers.values);
    return h;
}

/* Leaves the scaled queries in `rows` too. */
static void start_queries(const head_job *h, int64_t first, query_block *q)
{
    *q = (query_block){.first = first, .count = size_min(BLOCK_QUERIES, h->length - first)};
    if (h->settings->sliding_window > 0) {
        q->first_key = size_max(first + 1 - h->settings->sliding_window, 0);
    }
    float *rows = h->buffers.rows;
    gather_rows(h, head_matrix(h, h->qkv, QUERIES), first, q->count, rows);
    for (int64_t query = 0; query < q->count; query++) {
        for (float *at = rows + query * h->stride; at < rows + query * h->stride + h->width; at += LANES) {
            store_whole(at, load_whole(at) * h->scale);
        }
    }
    transpose_floats(rows, h->stride, q->count, h->width, h->buffers.queries_by_query, BLOCK_QUERIES);
    memset(h->buffers.sums, 0, (size_t)h->width * BLOCK_QUERIES * sizeof(float));
    const node_position *position = &h->call->signature->position;
    int64_t head = (position->first_row + h->sequence) * h->settings->heads + h->head;
    for (int64_t query = 0; h->controls != NULL && query < q->count; query++) {
        uint64_t key = dropout_row_key(h->controls, position->stream, head * h->length + first + query);
        q->key_low[query] = (uint32_t)key;
        q->key_high[query] = (uint32_t)(key >> 32);
    }
}

/* to [keys, queries] = the block's rows of `by_key` times `by_query`. */
static void multiply_over_width(const head_job *h, const query_block *q, const float *by_key,
                                const float *by_query, float *to)
{
    multiply_block(&(block_product){.rows = q->key_count,
                                    .columns = size_round_up(q->count, LANES),
                                    .depth = h->width,
                                    .a = by_key + q->first_key * h->stride,
                                    .a_stride = h->stride,
                                    .a_step = 1,
                                    .b = by_query,
                                    .b_stride = BLOCK_QUERIES,
                                    .c = to,
                                    .c_stride = BLOCK_QUERIES});
}

/* sums [width, queries] += the block's rows of `by_key`, transposed, times `weights`. */
static void multiply_over_keys(const head_job *h, const query_block *q, const float *by_key,
                               const float *weights)
{
    multiply_block(&(block_product){.rows = h->width,
                                    .columns = size_round_up(q->count, LANES),
                                    .depth = q->key_count,
                                    .a = by_key + q->first_key * h->stride,
                                    .a_stride = 1,
                                    .a_step = h->stride,
                                    .b = weights,
                                    .b_stride = BLOCK_QUERIES,
                                    .c = h->buffers.sums,
                                    .c_stride = BLOCK_QUERIES,
                                    .base = h->buffers.sums});
}

static void hide_old_keys(const head_job *h, const query_block *q)
{
    for (int64_t key = 0; key < q->key_count; key++) {
        int64_t seeing_queries = q->first_key + key + h->settings->sliding_window - q->first;
        for (int64_t query = seeing_queries / LANES * LANES; query < q->count; query += LANES) {
            float *at = h->buffers.scores + key * BLOCK_QUERIES + query;
            store_whole(at, choose(lanes_before(seeing_queries - query), load_whole(at), splat(-INFINITY)));
        }
    }
}

/* Moves on to the next block of keys, if the queries see any more, and computes its scores. */
static bool score_next_keys(const head_job *h, query_block *q)
{
    q->first_key += q->key_count;
    q->key_count =
        size_min(BLOCK_KEYS, (h->settings->causal ? q->first + q->count : h->length) - q->first_key);
    if (q->key_count == 0) {
        return false;
    }
    multiply_over_width(h, q, h->buffers.keys, h->buffers.queries_by_query, h->buffers.scores);
    for (int64_t key = size_max(q->first - q->first_key, 0); h->settings->causal && key < q->key_count;
         key++) {
        int64_t earlier_queries = q->first_key + key - q->first;
        for (int64_t query = 0; query < earlier_queries; query += LANES) {
            float *at = h->buffers.scores + key * BLOCK_QUERIES + query;
            store_whole(at, choose(lanes_before(earlier_queries - query), splat(-INFINITY), load_whole(at)));
        }
    }
    if (h->settings->sliding_window > 0) {
        hide_old_keys(h, q);
    }
    return true;
}

/* Dropout for a vector of queries. */
typedef struct {
    words key_low, key_high;
    uint32_t threshold;
    float factor;
} dropout_lanes;

static dropout_lanes dropout_for(const head_job *h, const query_block *q, int64_t query)
{
    dropout_lanes d = {.threshold = dropout_threshold(h->settings->probability),
                       .factor = (float)(1 / (1 - h->settings->probability))};
    memcpy(&d.key_low, q->key_low + query, sizeof d.key_low);
    memcpy(&d.key_high, q->key_high + query, sizeof d.key_high);
    return d;
}

INLINE floats dropout_factors(const dropout_lanes *d, int64_t key)
{
    return keep(dropout_keeps(d->key_low, d->key_high, splat_word((uint32_t)key), d->threshold),
                splat(d->factor));
}

static void scale_sums(const head_job *h, int64_t query, floats factor)
{
    float *sums = h->buffers.sums + query;
    for (int64_t i = 0, width = h->width; i < width; i++) {
        store_whole(sums + i * BLOCK_QUERIES, load_whole(sums + i * BLOCK_QUERIES) * factor);
    }
}

static void scatter_sums(const head_job *h, const query_block *q, matrix to)
{
    transpose_floats(h->buffers.sums, BLOCK_QUERIES, h->width, q->count, h->buffers.rows, h->stride);
    scatter_rows(h, h->buffers.rows, to, q->first, q->count);
}

/* ---- Forward ---- */

static void exponentiate_scores(const head_job *h, query_block *q, int64_t query)
{
    float *scores = h->buffers.scores + query;
    int64_t keys = q->key_count;
    floats earlier = load_whole(q->shift + query);
    floats maximum = earlier;
    for (int64_t key = 0; key < keys; key++) {
        maximum = larger(load_whole(scores + key * BLOCK_QUERIES), maximum);
    }
    floats shrinkage = exponential(earlier - maximum);
    floats total = load_whole(q->total + query) * shrinkage;
    for (int64_t key = 0; key < keys; key++) {
        floats weight = exponential(load_whole(scores + key * BLOCK_QUERIES) - maximum);
        store_whole(scores + key * BLOCK_QUERIES, weight);
        total += weight;
    }
    if (h->controls != NULL) {
        dropout_lanes dropout = dropout_for(h, q, query);
        for (int64_t key = 0; key < keys; key++) {
            float *at = scores + key * BLOCK_QUERIES;
            store_whole(at, load_whole(at) * dropout_factors(&dropout, q->first_key + key));
        }
    }
    store_whole(q->shift + query, maximum);
    store_whole(q->total + query, total);
    scale_sums(h, query, shrinkage);
}

static void attend(const void *job, int64_t index, int32_t thread)
{
    head_job h = start_head(job, index, thread, false);
    float *lse = (float *)h.call->outputs[1] + index * h.length;
    for (int64_t first = 0; first < h.length; first += BLOCK_QUERIES) {
        query_block q;
        start_queries(&h, first, &q);
        for (int64_t query = 0; query < BLOCK_QUERIES; query++) {
            q.shift[query] = -INFINITY;
        }
        while (score_next_keys(&h, &q)) {
            for (int64_t query = 0; query < q.count; query += LANES) {
                exponentiate_scores(&h, &q, query);
            }
            multiply_over_keys(&h, &q, h.buffers.values, h.buffers.scores);
        }
        for (int64_t query = 0; query < q.count; query += LANES) {
            scale_sums(&h, query, 1 / load_whole(q.total + query));
        }
        scatter_sums(&h, &q, head_matrix(&h, output_array(h.call, 0), RESULTS));
        for (int64_t query = 0; query < q.count; query++) {
            lse[first + query] = q.shift[query] + logf(q.total[query]);
        }
    }
}

static void attention(const op_call *call)
{
    cpu_for_parts(call->context, head_count(call->signature), attend, call);
}

/* ---- Backward ---- */

static void gather_output_gradient(const head_job *h, query_block *q)
{
    matrix y = head_matrix(h, input_array(h->call, ATTENTION_BACKWARD_Y), RESULTS);
    gather_rows(h, head_matrix(h, input_array(h->call, ATTENTION_BACKWARD_DY), RESULTS), q->first, q->count,
                h->buffers.dy);
    transpose_floats(h->buffers.dy, h->stride, q->count, h->width, h->buffers.dy_by_query, BLOCK_QUERIES);
    for (int64_t query = 0; query < q->count; query++) {
        floats sum = {0};
        for (int64_t i = 0; i < h->width; i += LANES) {
            sum += load(y.values, y.origin + (q->first + query) * y.image_stride + i, h->width - i) *
                   load_floats(h->buffers.dy + query * h->stride + i, h->width - i);
        }
        q->total[query] = sum_of_lanes(sum);
    }
}

/* Turns scores into the weights that the values had, and those weights' gradients into the scores'. */
static void differentiate_softmax(const head_job *h, const query_block *q, int64_t query)
{
    float *scores = h->buffers.scores + query;
    float *dscores = h->buffers.dscores + query;
    floats lse = load_whole(q->shift + query);
    floats mean_gradient = load_whole(q->total + query);
    dropout_lanes dropout = dropout_for(h, q, query);
    bool drops = h->controls != NULL;
    for (int64_t key = 0, keys = q->key_count; key < keys; key++) {
        int64_t at = key * BLOCK_QUERIES;
        floats softmax = exponential(load_whole(scores + at) - lse);
        floats weight = drops ? softmax * dropout_factors(&dropout, q->first_key + key) : softmax;
        store_whole(scores + at, weight);
        store_whole(dscores + at, weight * load_whole(dscores + at) - softmax * mean_gradient);
    }
}

/* The block's rows of `by_key` += `weights` times `rows`. */
static void multiply_over_queries(const head_job *h, const query_block *q, const float *weights,
                                  const float *rows, float *by_key)
{
    float *sums = by_key + q->first_key * h->stride;
    multiply_block(&(block_product){.rows = q->key_count,
                                    .columns = size_round_up(h->width, LANES),
                                    .depth = q->count,
                                    .a = weights,
                                    .a_stride = BLOCK_QUERIES,
                                    .a_step = 1,
                                    .b = rows,
                                    .b_stride = h->stride,
                                    .c = sums,
                                    .c_stride = h->stride,
                                    .base = sums});
}

/* Writes the gradient of the head's queries, and adds to those of its keys and values. */
static void differentiate_head(const head_job *h)
{
    const buffers *b = &h->buffers;
    int64_t index = h->sequence * h->settings->heads + h->head;
    const float *lse = (const float *)h->call->inputs[ATTENTION_BACKWARD_LSE] + index * h->length;
    array dqkv = output_array(h->call, 0);
    for (int64_t first = 0; first < h->length; first += BLOCK_QUERIES) {
        query_block q;
        start_queries(h, first, &q);
        gather_output_gradient(h, &q);
        memcpy(q.shift, lse + first, (size_t)q.count * sizeof(float));
        while (score_next_keys(h, &q)) {
            multiply_over_width(h, &q, b->values, b->dy_by_query, b->dscores);
            for (int64_t query = 0; query < q.count; query += LANES) {
                differentiate_softmax(h, &q, query);
            }
            multiply_over_queries(h, &q, b->scores, b->dy, b->dvalues);
            multiply_over_queries(h, &q, b->dscores, b->rows, b->dkeys);
            multiply_over_keys(h, &q, b->keys, b->dscores);
        }
        for (int64_t query = 0; query < q.count; query += LANES) {
            scale_sums(h, query, splat(h->scale));
        }
        scatter_sums(h, &q, head_matrix(h, dqkv, QUERIES));
    }
}

/* One thread takes all the heads that share keys and values. */
static void attend_backward(const void *job, int64_t group, int32_t thread)
{
    const op_call *call = job;
    int64_t heads = group_size(SETTINGS_OF(attention_settings, call->signature));
    head_job h = start_head(call, group * heads, thread, true);
    const buffers *b = &h.buffers;
    memset(b->dkeys, 0, (size_t)(h.length * h.stride) * sizeof(float));
    memset(b->dvalues, 0, (size_t)(h.length * h.stride) * sizeof(float));
    for (head_job member = h; member.head < h.head + heads; member.head++) {
        differentiate_head(&member);
    }
    scatter_rows(&h, b->dkeys, head_matrix(&h, output_array(call, 0), KEYS), 0, h.length);
    scatter_rows(&h, b->dvalues, head_matrix(&h, output_array(call, 0), VALUES), 0, h.length);
}

static void attention_backward(const op_call *call)
{
    cpu_for_parts(call->context,
                  head_count(call->signature) / group_size(SETTINGS_OF(attention_settings, call->signature)),
                  attend_backward, call);
}

const cpu_op PER_VARIANT(attention_ops)[] = {
    CPU_OP("attention", attention, workspace_bytes),
    CPU_OP("attention_backward", attention_backward, workspace_bytes),
    END_OF_OPS,
};
