/* Reference kernels for attention, one query at a time.
 *
 * A query's output is a mean of the values, weighted by p = softmax(scores). Since p = exp(score - lse),
 * saving the one number lse lets backward make each p again, and nothing of size S x S is ever kept. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/layers/attention.h"

/* One head of one sample. */
typedef struct {
    const attention_settings *settings;
    const node_position *position;
    const step_controls *controls;
    const int32_t *ranges;
    attention_layout layout;
    ref_tensor parts[3];
    int64_t sample, head;
} attention_head;

static attention_head head_at(const op_call *call, int64_t index)
{
    const attention_settings *settings = SETTINGS_OF(attention_settings, call->signature);
    attention_head h = {.settings = settings,
                        .position = &call->signature->position,
                        .controls = ref_input(call, ATTENTION_CONTROLS).data,
                        .ranges = ref_input(call, ATTENTION_RANGES).data,
                        .layout = attention_layout_of(call->signature),
                        .sample = index / settings->heads,
                        .head = index % settings->heads};
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        h.parts[part] = ref_input(call, h.layout.parts[part].operand);
    }
    return h;
}

/* How many heads of queries share one of keys and values. */
static int64_t group_size(const attention_head *h)
{
    return h->settings->heads / h->settings->key_heads;
}

static int64_t rows_of(const attention_head *h, int32_t part)
{
    return part == ATTENTION_Q ? h->layout.queries : h->layout.keys;
}

static int64_t part_at(const attention_head *h, int32_t part, int64_t row)
{
    const attention_part *place = &h->layout.parts[part];
    int64_t head = part == ATTENTION_Q ? h->head : h->head / group_size(h);
    return (h->sample * rows_of(h, part) + row) * place->row_stride + place->first_column +
           head * h->layout.width;
}

static int64_t y_at(const attention_head *h, int64_t query)
{
    return ((h->sample * h->layout.queries + query) * h->settings->heads + h->head) * h->layout.width;
}

static void add_row(double *sums, double factor, const attention_head *h, int32_t part, int64_t row)
{
    ref_add_scaled(sums, factor, &h->parts[part], part_at(h, part, row), h->layout.width);
}

static key_range keys_seen(const attention_head *h, int64_t query)
{
    const int32_t *range = h->ranges != NULL ? h->ranges + 2 * (h->sample * h->layout.queries + query) : NULL;
    return attention_keys_seen(h->settings, query, h->layout.keys, range);
}

static double score_of(const attention_head *h, int64_t query, int64_t key)
{
    double score =
        h->settings->scale * ref_dot(&h->parts[ATTENTION_Q], part_at(h, ATTENTION_Q, query),
                                     &h->parts[ATTENTION_K], part_at(h, ATTENTION_K, key), h->layout.width);
    double cap = h->settings->soft_cap;
    return cap > 0 ? cap * tanh(score / cap) : score;
}

/* The derivative of a score by its q.k. */
static double slope_of(const attention_head *h, double score)
{
    double cap = h->settings->soft_cap;
    return h->settings->scale * (cap > 0 ? 1 - (score / cap) * (score / cap) : 1);
}

static double dropout_of(const attention_head *h, int64_t query, int64_t key)
{
    if (h->controls == NULL) {
        return 1;
    }
    int64_t row = attention_dropout_row(h->settings, h->position->first_row + h->sample, h->head, query);
    uint64_t row_key = dropout_row_key(h->controls, h->position->stream, row);
    return ref_dropout_factor(row_key, h->settings->first_key + key, h->settings->probability);
}

/* Of the scores and one more. Taking the largest out first keeps every exponential at most 1. */
static double log_sum_exp(const double *scores, key_range seen, double more)
{
    if (seen.first == seen.end) {
        return more;
    }
    double largest = more;
    for (int64_t key = seen.first; key < seen.end; key++) {
        largest = fmax(largest, scores[key]);
    }
    double sum = exp(more - largest);
    for (int64_t key = seen.first; key < seen.end; key++) {
        sum += exp(scores[key] - largest);
    }
    return largest + log(sum);
}

static trainrt_status prepare_attention(void *context, const op_signature *signature, void **prepared,
                                        int64_t *workspace_bytes, trainrt_error *error)
{
    (void)context, (void)prepared, (void)error;
    attention_layout layout = attention_layout_of(signature);
    *workspace_bytes = (layout.keys + layout.width) * (int64_t)sizeof(double);
    return TRAINRT_OK;
}

/* The earlier tiles count as one more key, whose score is their lse and whose value is their y. */
static double attend(const op_call *call, const attention_head *h, int64_t query, double earlier_lse)
{
    ref_tensor y = ref_output(call, 0);
    ref_tensor earlier_y = ref_input(call, ATTENTION_Y_BASE);
    double *scores = call->workspace;
    double *sums = scores + h->layout.keys;
    key_range seen = keys_seen(h, query);
    for (int64_t key = seen.first; key < seen.end; key++) {
        scores[key] = score_of(h, query, key);
    }
    double lse = log_sum_exp(scores, seen, earlier_lse);
    memset(sums, 0, (size_t)h->layout.width * sizeof *sums);
    if (earlier_lse != -INFINITY) {
        ref_add_scaled(sums, exp(earlier_lse - lse), &earlier_y, y_at(h, query), h->layout.width);
    }
    for (int64_t key = seen.first; key < seen.end; key++) {
        add_row(sums, exp(scores[key] - lse) * dropout_of(h, query, key), h, ATTENTION_V, key);
    }
    ref_put_span(&y, y_at(h, query), sums, h->layout.width);
    return lse;
}

REF_KERNEL(attention)
{
    ref_tensor lse = ref_output(call, 1);
    ref_tensor earlier = ref_input(call, ATTENTION_LSE_BASE);
    for (int64_t index = 0; index < lse.rows; index++) {
        attention_head h = head_at(call, index);
        for (int64_t query = 0; query < lse.columns; query++) {
            int64_t at = index * lse.columns + query;
            ref_put(&lse, at,
                    attend(call, &h, query, earlier.data != NULL ? ref_get(&earlier, at) : -INFINITY));
        }
    }
}

static trainrt_status prepare_attention_backward(void *context, const op_signature *signature,
                                                 void **prepared, int64_t *workspace_bytes,
                                                 trainrt_error *error)
{
    (void)context, (void)prepared, (void)error;
    attention_layout layout = attention_layout_of(signature);
    *workspace_bytes = (layout.queries + 2 * layout.keys) * layout.width * (int64_t)sizeof(double);
    return TRAINRT_OK;
}

/* Where the workspace, which is [S + 2 L, D], sums the gradient of a query, key or value. */
static double *gradient_sums(const op_call *call, const attention_head *h, int32_t part, int64_t row)
{
    int64_t rows_before = part == ATTENTION_Q ? 0 : h->layout.queries + (part - ATTENTION_K) * h->layout.keys;
    return (double *)call->workspace + (rows_before + row) * h->layout.width;
}

/* Softmax's gradient is dscore = p * (dp - sum of p * dp). Here dp = dy . value, so that sum is dy . y. */
static void spread_query_gradient(const op_call *call, const attention_head *h, int64_t query, double lse)
{
    ref_tensor dy = ref_input(call, ATTENTION_BACKWARD_DY);
    ref_tensor y = ref_input(call, ATTENTION_BACKWARD_Y);
    int64_t at = y_at(h, query);
    int64_t width = h->layout.width;
    double mean_dp = ref_dot(&dy, at, &y, at, width);
    key_range seen = keys_seen(h, query);
    for (int64_t key = seen.first; key < seen.end; key++) {
        double score = score_of(h, query, key);
        double p = exp(score - lse);
        double dropout = dropout_of(h, query, key);
        double dp = ref_dot(&dy, at, &h->parts[ATTENTION_V], part_at(h, ATTENTION_V, key), width) * dropout;
        double dproduct = p * (dp - mean_dp) * slope_of(h, score);
        add_row(gradient_sums(call, h, ATTENTION_Q, query), dproduct, h, ATTENTION_K, key);
        add_row(gradient_sums(call, h, ATTENTION_K, key), dproduct, h, ATTENTION_Q, query);
        ref_add_scaled(gradient_sums(call, h, ATTENTION_V, key), p * dropout, &dy, at, width);
    }
}

static void begin_sums(const op_call *call, const attention_head *h, int32_t part)
{
    ref_tensor base = ref_input(call, ATTENTION_BACKWARD_DQ_BASE + part);
    for (int64_t row = 0; row < rows_of(h, part); row++) {
        ref_get_span(&base, part_at(h, part, row), gradient_sums(call, h, part, row), h->layout.width);
    }
}

static void write_sums(const op_call *call, const attention_head *h, int32_t part)
{
    ref_tensor gradient = ref_output(call, h->layout.parts[part].operand);
    for (int64_t row = 0; row < rows_of(h, part); row++) {
        ref_put_span(&gradient, part_at(h, part, row), gradient_sums(call, h, part, row), h->layout.width);
    }
}

REF_KERNEL(attention_backward)
{
    ref_tensor lse = ref_input(call, ATTENTION_BACKWARD_LSE);
    for (int64_t index = 0; index < lse.rows; index++) {
        attention_head h = head_at(call, index);
        /* The sums for keys and values run on through a group, so its last head writes them whole. */
        int32_t last_fresh_part = h.head % group_size(&h) == 0 ? ATTENTION_V : ATTENTION_Q;
        for (int32_t part = ATTENTION_Q; part <= last_fresh_part; part++) {
            begin_sums(call, &h, part);
        }
        for (int64_t query = 0; query < lse.columns; query++) {
            spread_query_gradient(call, &h, query, ref_get(&lse, index * lse.columns + query));
        }
        for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
            write_sums(call, &h, part);
        }
    }
}

const op_kernel ref_attention_kernels[] = {
    {.op = "attention", .prepare = prepare_attention, .run = run_attention},
    {.op = "attention_backward", .prepare = prepare_attention_backward, .run = run_attention_backward},
    {.op = NULL},
};
