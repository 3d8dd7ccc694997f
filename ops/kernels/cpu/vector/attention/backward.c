/* The order of attention's backward pass, and how threads share it.
 *
 * A query's gradient is a sum over keys and a key's is a sum over queries, so threads cannot simply divide
 * either. Both are cut into spans, and the pairs of spans are taken diagonal by diagonal. No two pairs on a
 * diagonal share a span, so they can be done at once, and each sum still has one order for any number of
 * threads. Where there are enough head groups, each thread takes whole ones instead, in the same order.
 *
 * The sums are kept in the outputs, unless those are bf16 and would be rounded more than once. Then they are
 * kept in the workspace, for a few groups at a time. */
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

static int64_t query_spans(const attention_layout *layout)
{
    return size_divide_up(layout->queries, span_length(layout));
}

static int64_t key_spans(const attention_layout *layout)
{
    return size_divide_up(layout->keys, span_length(layout));
}

static sharing share_work(const cpu_context *context, const op_signature *signature)
{
    head_group g = head_group_of(signature);
    int64_t groups = head_group_count(&g);
    int64_t threads = context->threads;
    carver buffers = {0};
    carve_gradient_buffers(&g, &buffers);
    sharing shares = {.thread_floats = buffers.used};
    bool is_one_pair = query_spans(&g.layout) == 1 && key_spans(&g.layout) == 1;
    if (signature->outputs[0].dtype != TRAINRT_F32 && !is_one_pair) {
        shares.sum_floats = size_round_up((g.query_rows + 2 * g.layout.keys) * g.layout.width, LINE_FLOATS);
    }
    int64_t longest_diagonal = size_min(query_spans(&g.layout), key_spans(&g.layout));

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

/* Of one of the three gradients of the wave's group `member`: where its f32 sums lie in the workspace. */
static matrix workspace_sums(const wave *w, const head_group *g, int64_t member, int32_t part)
{
    int64_t at =
        w->shares.threads * w->shares.thread_floats + (w->first_slot + member) * w->shares.sum_floats;
    for (int32_t earlier = ATTENTION_Q; earlier < part; earlier++) {
        at += rows_of(g, earlier) * g->layout.width;
    }
    return ordinary_matrix((array){w->call->workspace, false}, at, g->layout.width);
}

static gradient_targets outputs_of(const head_group *g)
{
    gradient_targets outputs;
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        int32_t operand = g->layout.parts[part].operand;
        outputs.sums[part] = part_matrix(g, output_array(g->call, operand), part);
        outputs.bases[part] = input_array(g->call, ATTENTION_BACKWARD_DQ_BASE + operand);
    }
    return outputs;
}

static void add_pair(const void *job, int64_t index, int32_t thread)
{
    const wave *w = job;
    int64_t member = index / w->spans;
    int64_t span = w->first_span + index % w->spans;
    head_group g = head_group_at(w->call, w->first_group + member);
    assert(w->call->workspace != NULL);
    gradient_buffers buffers =
        carve_gradient_buffers(&g, &(carver){w->call->workspace, thread * w->shares.thread_floats});
    gradient_targets to = outputs_of(&g);
    for (int32_t part = ATTENTION_Q; w->shares.sum_floats > 0 && part <= ATTENTION_V; part++) {
        to.sums[part] = workspace_sums(w, &g, member, part);
        to.bases[part] = (array){0};
    }
    add_span_gradients(&g, &buffers, span, span - w->diagonal, &to, w->diagonal == 0);
}

/* Adds the bases to a span's sums in the workspace, and writes them to the outputs. */
static void round_sums(const void *job, int64_t index, int32_t thread)
{
    (void)thread;
    const wave *w = job;
    int64_t member = index / w->spans;
    head_group g = head_group_at(w->call, w->first_group + member);
    gradient_targets to = outputs_of(&g);
    int64_t width = g.layout.width;
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        int64_t span_rows = span_length(&g.layout) * (part == ATTENTION_Q ? g.heads : 1);
        int64_t first = size_min(index % w->spans * span_rows, rows_of(&g, part));
        matrix from = workspace_sums(w, &g, member, part);
        scatter_block((const float *)from.values.data + from.origin + first * width, width, to.bases[part],
                      &to.sums[part],
                      (rectangle){first, size_min(span_rows, rows_of(&g, part) - first), 0, width});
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

/* The least and the greatest diagonal on which some query of the wave sees a key, or else 0. */
static void find_diagonals(const wave *w, int64_t *least, int64_t *greatest)
{
    head_group g = head_group_at(w->call, w->first_group);
    int64_t length = span_length(&g.layout);
    int64_t last_sample = (w->first_group + w->groups - 1) / g.settings->key_heads;
    *least = *greatest = 0;
    for (; g.sample <= last_sample; g.sample++) {
        for (int64_t span = 0; span < query_spans(&g.layout); span++) {
            key_range seen = keys_seen_by(&g, span * length, size_min((span + 1) * length, g.layout.queries),
                                          (key_range){0, g.layout.keys});
            if (!is_empty(seen)) {
                *least = size_min(*least, span - (seen.end - 1) / length);
                *greatest = size_max(*greatest, span - seen.first / length);
            }
        }
    }
}

/* Diagonal 0 comes first and begins all the sums, so it goes on to the last span of either kind. */
static void run_wave(wave w)
{
    attention_layout layout = attention_layout_of(w.call->signature);
    int64_t spans = size_max(query_spans(&layout), key_spans(&layout));
    w.diagonal = 0;
    run_step(&w, add_pair, 0, spans);
    int64_t least;
    int64_t greatest;
    find_diagonals(&w, &least, &greatest);
    for (w.diagonal = least; w.diagonal <= greatest; w.diagonal++) {
        if (w.diagonal != 0) {
            run_step(&w, add_pair, size_max(w.diagonal, 0),
                     size_min(query_spans(&layout), key_spans(&layout) + w.diagonal));
        }
    }
    if (w.shares.sum_floats > 0) {
        run_step(&w, round_sums, 0, spans);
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
