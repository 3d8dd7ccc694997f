/* Attention's forward pass. It keeps a running maximum for each query, and rescales what it has summed
 * whenever that grows.
 *
 * A thread takes a chunk of a head group's queries. Blocks of the chunk that share keys form a run, which
 * gathers each block of its keys once. So the workspace does not grow with the length of a sample. */
#include <assert.h>

#include "ops/kernels/cpu/vector/attention/blocks.h"

enum { CHUNK_QUERIES = 512, RUN_BLOCKS = CHUNK_QUERIES / BLOCK_QUERIES };

/* One thread's share of the workspace. */
typedef struct {
    float *keys, *values;
    float *scores;         /* by query; later the weights of the values */
    float *rows;           /* a block of rows on its way in or out */
    float *queries, *sums; /* by query, for each block of a run */
} buffers;

/* A block of queries on its way through the keys. */
typedef struct {
    query_block q;
    float *queries, *sums;
    float maximum[BLOCK_QUERIES];
    float total[BLOCK_QUERIES]; /* of the exponentials of the scores less their maximum */
} running_softmax;

static int64_t most_run_blocks(const head_group *g)
{
    return size_min(RUN_BLOCKS, size_divide_up(g->query_rows, BLOCK_QUERIES));
}

static buffers carve_buffers(const head_group *g, carver *space)
{
    int64_t keys = size_min(BLOCK_KEYS, g->layout.keys);
    buffers made = {.keys = carve(space, keys * g->stride)};
    made.values = carve(space, keys * g->stride);
    made.scores = carve(space, keys * BLOCK_QUERIES);
    made.rows = carve(space, BLOCK_QUERIES * g->stride);
    made.queries = carve(space, most_run_blocks(g) * g->layout.width * BLOCK_QUERIES);
    made.sums = carve(space, most_run_blocks(g) * g->layout.width * BLOCK_QUERIES);
    return made;
}

static int64_t thread_floats(const head_group *g)
{
    carver space = {0};
    carve_buffers(g, &space);
    return space.used;
}

static int64_t chunks_per_group(const head_group *g)
{
    return size_divide_up(g->query_rows, CHUNK_QUERIES);
}

static int64_t workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    head_group g = head_group_of(signature);
    int64_t threads = head_group_count(&g) * chunks_per_group(&g) > 1 ? context->threads : 1;
    return threads * thread_floats(&g) * (int64_t)sizeof(float);
}

/* The results over earlier keys count as one key whose score is their lse and whose value is their y. */
static void start_softmax(const head_group *g, const buffers *b, running_softmax *s)
{
    const float *lse = g->call->inputs[ATTENTION_LSE_BASE];
    for (int64_t query = 0; query < BLOCK_QUERIES; query++) {
        s->maximum[query] = lse != NULL && query < s->q.count ? lse[s->q.lse_index[query]] : -INFINITY;
        s->total[query] = s->maximum[query] == -INFINITY ? 0 : 1;
    }
    if (lse != NULL) {
        gather_by_query(g, &s->q, result_matrix(g, input_array(g->call, ATTENTION_Y_BASE)), b->rows, s->sums);
    } else {
        memset(s->sums, 0, (size_t)g->layout.width * BLOCK_QUERIES * sizeof(float));
    }
    gather_queries(g, &s->q, b->rows, s->queries);
}

/* Turns the scores of a vector of queries into weights. */
static void exponentiate_scores(const head_group *g, running_softmax *s, int64_t query, key_block k,
                                float *scores)
{
    floats earlier = finite_shift(load_whole(s->maximum + query));
    floats maximum = earlier;
    for (int64_t key = 0; key < k.count; key++) {
        maximum = larger(load_whole(scores + key * BLOCK_QUERIES), maximum);
    }
    floats shrinkage = exponential(earlier - maximum);
    floats total = load_whole(s->total + query) * shrinkage;
    for (int64_t key = 0; key < k.count; key++) {
        floats weight = exponential(load_whole(scores + key * BLOCK_QUERIES) - maximum);
        store_whole(scores + key * BLOCK_QUERIES, weight);
        total += weight;
    }
    if (g->controls != NULL) {
        dropout_lanes dropout = dropout_for(g, &s->q, query, k);
        for (int64_t key = 0; key < k.count; key++) {
            float *at = scores + key * BLOCK_QUERIES;
            store_whole(at, load_whole(at) * dropout_factors(&dropout, key));
        }
    }
    store_whole(s->maximum + query, maximum);
    store_whole(s->total + query, total);
    scale_by_query(s->sums + query, g->layout.width, shrinkage);
}

static void finish_softmax(const head_group *g, const buffers *b, const running_softmax *s)
{
    const query_block *q = &s->q;
    for (int64_t query = 0; query < q->count; query += LANES) {
        floats total = load_whole(s->total + query);
        scale_by_query(s->sums + query, g->layout.width, keep(total != 0, 1 / total));
    }
    transpose_floats(s->sums, BLOCK_QUERIES, g->layout.width, size_round_up(q->count, LANES), b->rows,
                     g->stride);
    scatter_head_rows(g, b->rows, (array){0}, result_matrix(g, output_array(g->call, 0)), q->first, q->count);
    float *lse = g->call->outputs[1];
    for (int64_t query = 0; query < q->count; query++) {
        lse[q->lse_index[query]] = s->maximum[query] + logf(s->total[query]);
    }
}

/* A block starts with the first key that it sees and finishes with the last, while it is in the cache. */
static void add_keys(const head_group *g, const buffers *b, running_softmax *s, key_block k)
{
    const query_block *q = &s->q;
    bool is_first = k.first == q->seen_by_some.first;
    bool is_last = k.first + k.count == q->seen_by_some.end;
    upcoming next_queries = {0};
    upcoming results = {0};
    if (is_first) {
        start_softmax(g, b, s);
        next_queries = upcoming_block(g, input_matrix(g, ATTENTION_Q), q->first + q->count);
    }
    if (is_last) {
        results = upcoming_block(g, result_matrix(g, output_array(g->call, 0)), q->first);
    }
    compute_scores(g, q, k, s->queries, b->scores, &next_queries);
    for (int64_t query = 0; query < q->count; query += LANES) {
        exponentiate_scores(g, s, query, k, b->scores + query);
    }
    multiply_over_keys(g, q, k.count, k.values, b->scores, s->sums, &results);
    if (is_last) {
        finish_softmax(g, b, s);
    }
}

/* Computes the run that begins at row `first`, and returns the row after it. Blocks of keys are counted from
 * the run's first key, so a document's bits do not depend on where it lies among others. */
static int64_t attend_run(const head_group *g, const buffers *b, int64_t first, int64_t end)
{
    running_softmax run[RUN_BLOCKS];
    key_range seen = {0};
    int64_t count = 0;
    for (int64_t most = most_run_blocks(g); count < most && first < end; count++) {
        running_softmax *s = &run[count];
        cut_query_block(g, first, end, (key_range){0, g->layout.keys}, &s->q);
        if (count > 0 && is_empty(keys_in_both(seen, s->q.seen_by_some))) {
            break;
        }
        s->queries = b->queries + count * g->layout.width * BLOCK_QUERIES;
        s->sums = b->sums + count * g->layout.width * BLOCK_QUERIES;
        if (is_empty(s->q.seen_by_some)) {
            start_softmax(g, b, s);
            finish_softmax(g, b, s);
        }
        seen = keys_spanning(seen, s->q.seen_by_some);
        first += s->q.count;
    }
    for (int64_t key = seen.first; key < seen.end; key += BLOCK_KEYS) {
        key_block gathered = {key, size_min(BLOCK_KEYS, seen.end - key), b->keys, b->values};
        gather_keys(g, key, gathered.count, b->keys, b->values);
        for (running_softmax *s = run; s < run + count; s++) {
            key_block k = keys_within(g, gathered, s->q.seen_by_some);
            if (k.count > 0) {
                add_keys(g, b, s, k);
            }
        }
    }
    return first;
}

/* A group's last chunks come first. Under a causal mask they take longest, and threads finish together if the
 * short ones are left to the end. */
static void attend_chunk(const void *job, int64_t part, int32_t thread)
{
    const op_call *call = job;
    assert(call->workspace != NULL);
    head_group g = head_group_of(call->signature);
    int64_t chunks = chunks_per_group(&g);
    g = head_group_at(call, part / chunks);
    buffers b = carve_buffers(&g, &(carver){call->workspace, thread * thread_floats(&g)});
    int64_t first = (chunks - 1 - part % chunks) * CHUNK_QUERIES;
    for (int64_t end = size_min(first + CHUNK_QUERIES, g.query_rows); first < end;) {
        first = attend_run(&g, &b, first, end);
    }
}

static void attention(const op_call *call)
{
    head_group g = head_group_of(call->signature);
    cpu_for_parts(call->context, head_group_count(&g) * chunks_per_group(&g), attend_chunk, call);
}

const cpu_op PER_VARIANT(attention_ops)[] = {CPU_OP("attention", attention, workspace_bytes), END_OF_OPS};
