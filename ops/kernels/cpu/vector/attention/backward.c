/* The order of attention's backward pass, and how threads share it.
 *
 * A query's gradient is a sum over keys and a key's is a sum over queries, so threads cannot simply divide
 * either. Both are cut into spans, and the pairs of spans are taken diagonal by diagonal. No two pairs on a
 * diagonal share a span, so they can be done at once, and each sum still has one order for any number of
 * threads. Where there are enough head groups, each thread takes whole ones instead, in the same order.
 *
 * The sums are kept in the outputs if those are f32, and otherwise in the workspace. */
#include <assert.h>

#include "ops/kernels/cpu/vector/attention/gradients.h"

enum {
    PARTS_PER_THREAD = 4,             /* enough for threads to finish at nearly the same time */
    MOST_OWN_SUM_FLOATS = 256 * 1024, /* that each thread may keep for a group of its own */
};

typedef struct {
    bool by_groups;         /* each thread takes whole groups */
    int64_t groups_at_once; /* that have begun and not ended */
    int64_t threads;        /* that need buffers */
    int64_t thread_floats;
    int64_t sum_floats; /* of a group, in the workspace */
} sharing;

/* Groups that go through the diagonals together. */
typedef struct {
    const op_call *call;
    sharing shares;
    int64_t first_group, groups;
    int64_t first_slot; /* of their sums in the workspace */

    /* The present step has a part for each of these spans in each group. */
    int64_t first_span, spans;
    int64_t diagonal; /* the span of queries less the span of keys */
} wave;

static int64_t rows_of(const head_group *g, int32_t part)
{
    return part == ATTENTION_Q ? g->query_rows : g->layout.keys;
}

static int64_t span_count(int64_t positions)
{
    return size_divide_up(positions, SPAN);
}

static sharing share_work(const cpu_context *context, const op_signature *signature)
{
    head_group g = head_group_of(signature);
    int64_t groups = head_group_count(&g);
    int64_t threads = context->threads;
    carver buffers = {0};
    carve_gradient_buffers(&g, &buffers);
    sharing shares = {.thread_floats = buffers.used};
    if (signature->outputs[0].dtype != TRAINRT_F32) {
        shares.sum_floats = size_round_up((g.query_rows + 2 * g.layout.keys) * g.layout.width, LINE_FLOATS);
    }
    int64_t longest_diagonal = span_count(size_min(g.layout.queries, g.layout.keys));
    bool is_one_pair = g.layout.queries <= SPAN && g.layout.keys <= SPAN;
    shares.by_groups = threads == 1 || is_one_pair ||
                       (groups >= PARTS_PER_THREAD * threads && shares.sum_floats <= MOST_OWN_SUM_FLOATS);
    shares.threads = shares.by_groups && groups == 1 ? 1 : threads;
    if (shares.by_groups) {
        shares.groups_at_once = shares.threads;
    } else if (shares.sum_floats > 0) {
        shares.groups_at_once =
            size_min(groups, size_divide_up(PARTS_PER_THREAD * threads, longest_diagonal));
    } else {
        shares.groups_at_once = groups;
    }
    return shares;
}

static int64_t workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    sharing shares = share_work(context, signature);
    return (shares.threads * shares.thread_floats + shares.groups_at_once * shares.sum_floats) *
           (int64_t)sizeof(float);
}

/* ---- The parts of a step ---- */

typedef struct {
    head_group group;
    gradient_buffers buffers;
    int64_t span;
    matrix outputs[3], sums[3]; /* by ATTENTION_Q, ATTENTION_K and ATTENTION_V */
} span_job;

static span_job start_part(const wave *w, int64_t index, int32_t thread)
{
    int64_t member = index / w->spans;
    span_job job = {.group = head_group_at(w->call, w->first_group + member),
                    .span = w->first_span + index % w->spans};
    const head_group *g = &job.group;
    float *workspace = w->call->workspace;
    assert(workspace != NULL);
    job.buffers = carve_gradient_buffers(g, &(carver){workspace, thread * w->shares.thread_floats});
    int64_t at =
        w->shares.threads * w->shares.thread_floats + (w->first_slot + member) * w->shares.sum_floats;
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        job.outputs[part] = part_matrix(g, output_array(w->call, g->layout.parts[part].operand), part);
        job.sums[part] = w->shares.sum_floats > 0
                             ? ordinary_matrix((array){workspace, false}, at, g->layout.width)
                             : job.outputs[part];
        at += rows_of(g, part) * g->layout.width;
    }
    return job;
}

/* Copies the span's rows of one of the three gradients. If `from` has no data, it writes zeros. */
static void copy_span(const span_job *job, int32_t part, matrix from, matrix to)
{
    const head_group *g = &job->group;
    int64_t span_rows = part == ATTENTION_Q ? SPAN * g->heads : SPAN;
    int64_t end = size_min((job->span + 1) * span_rows, rows_of(g, part));
    memset(job->buffers.rows, 0, (size_t)g->stride * BLOCK_QUERIES * sizeof(float));
    for (int64_t row = job->span * span_rows; row < end; row += BLOCK_QUERIES) {
        int64_t count = size_min(BLOCK_QUERIES, end - row);
        if (from.values.data != NULL) {
            gather_head_rows(g, from, row, count, job->buffers.rows);
        }
        scatter_head_rows(g, job->buffers.rows, (array){0}, to, row, count);
    }
}

static void start_sums(const void *w, int64_t index, int32_t thread)
{
    span_job job = start_part(w, index, thread);
    const head_group *g = &job.group;
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        array base = input_array(g->call, ATTENTION_BACKWARD_DQ_BASE + g->layout.parts[part].operand);
        if (base.data != job.sums[part].values.data) {
            copy_span(&job, part, part_matrix(g, base, part), job.sums[part]);
        }
    }
}

static void add_pair(const void *w, int64_t index, int32_t thread)
{
    span_job job = start_part(w, index, thread);
    add_span_gradients(&job.group, &job.buffers, job.span, job.span - ((const wave *)w)->diagonal, job.sums);
}

static void round_sums(const void *w, int64_t index, int32_t thread)
{
    span_job job = start_part(w, index, thread);
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        copy_span(&job, part, job.sums[part], job.outputs[part]);
    }
}

/* ---- The steps of a wave ---- */

/* A wave of one thread's own has that thread's slot. */
static void run_step(wave *w, part_worker *work, int64_t first_span, int64_t end_span)
{
    w->first_span = first_span;
    w->spans = end_span - first_span;
    if (!w->shares.by_groups) {
        cpu_for_parts(w->call->context, w->groups * w->spans, work, w);
        return;
    }
    for (int64_t index = 0; index < w->spans; index++) {
        work(w, index, (int32_t)w->first_slot);
    }
}

/* From the first diagonal on which some query of the wave sees a key, up to the one after the last. */
static key_range diagonals_seen(const wave *w)
{
    head_group g = head_group_at(w->call, w->first_group);
    int64_t last_sample = (w->first_group + w->groups - 1) / g.settings->key_heads;
    key_range diagonals = {0};
    for (; g.sample <= last_sample; g.sample++) {
        for (int64_t span = 0; span < span_count(g.layout.queries); span++) {
            key_range seen = keys_seen_by(&g, span * SPAN, size_min((span + 1) * SPAN, g.layout.queries),
                                          (key_range){0, g.layout.keys});
            if (!is_empty(seen)) {
                key_range own = {span - (seen.end - 1) / SPAN, span - seen.first / SPAN + 1};
                diagonals = keys_spanning(diagonals, own);
            }
        }
    }
    return diagonals;
}

static void run_wave(wave w)
{
    attention_layout layout = attention_layout_of(w.call->signature);
    int64_t query_spans = span_count(layout.queries);
    int64_t key_spans = span_count(layout.keys);
    run_step(&w, start_sums, 0, size_max(query_spans, key_spans));
    key_range diagonals = diagonals_seen(&w);
    for (w.diagonal = diagonals.first; w.diagonal < diagonals.end; w.diagonal++) {
        run_step(&w, add_pair, size_max(w.diagonal, 0), size_min(query_spans, key_spans + w.diagonal));
    }
    if (w.shares.sum_floats > 0) {
        run_step(&w, round_sums, 0, size_max(query_spans, key_spans));
    }
}

static void run_own_wave(const void *job, int64_t group, int32_t thread)
{
    wave w = *(const wave *)job;
    w.first_group = group;
    w.groups = 1;
    w.first_slot = thread;
    run_wave(w);
}

static void attention_backward(const op_call *call)
{
    head_group g = head_group_of(call->signature);
    int64_t groups = head_group_count(&g);
    wave w = {.call = call, .shares = share_work(call->context, call->signature)};
    if (w.shares.by_groups) {
        cpu_for_parts(call->context, groups, run_own_wave, &w);
        return;
    }
    for (; w.first_group < groups; w.first_group += w.groups) {
        w.groups = size_min(w.shares.groups_at_once, groups - w.first_group);
        run_wave(w);
    }
}

const cpu_op PER_VARIANT(attention_backward_ops)[] = {
    CPU_OP("attention_backward", attention_backward, workspace_bytes), END_OF_OPS};
