/* Reference kernels for attention, one query at a time.
 *
 * A query's output is a mean of the values, weighted by p = softmax(scores). Since p = exp(score - lse),
 * saving the one number lse lets backward make each p again, and nothing of size S x S is ever kept. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/layers/attention.h"

enum { QUERIES, KEYS, VALUES };

/* One head of one sequence. */
typedef struct {
    const attention_settings *settings;
    const node_position *position;
    const step_controls *controls;
    ref_tensor qkv;
    int64_t sequence, head;
    int64_t length, width;
} attention_head;

static int64_t head_width(const tensor_type *qkv, const attention_settings *settings)
{
    return qkv->dims[2] / (settings->heads + 2 * settings->key_heads);
}

static attention_head head_at(const op_call *call, int32_t qkv, int32_t controls, int64_t index)
{
    const op_signature *signature = call->signature;
    return (attention_head){
        .settings = SETTINGS_OF(attention_settings, signature),
        .position = &signature->position,
        .controls = ref_input(call, controls).data,
        .qkv = ref_input(call, qkv),
        .sequence = index / SETTINGS_OF(attention_settings, signature)->heads,
        .head = index % SETTINGS_OF(attention_settings, signature)->heads,
        .length = signature->inputs[qkv].dims[1],
        .width = head_width(&signature->inputs[qkv], SETTINGS_OF(attention_settings, signature))};
}

/* How many heads of queries share one of keys and values. */
static int64_t group_size(const attention_head *h)
{
    return h->settings->heads / h->settings->key_heads;
}

static int64_t qkv_at(const attention_head *h, int part, int64_t position)
{
    const attention_settings *settings = h->settings;
    int64_t head = part == QUERIES
                       ? h->head
                       : settings->heads + (part - KEYS) * settings->key_heads + h->head / group_size(h);
    return (h->sequence * h->length + position) * h->qkv.columns + head * h->width;
}

static int64_t y_at(const attention_head *h, int64_t position)
{
    return ((h->sequence * h->length + position) * h->settings->heads + h->head) * h->width;
}

/* A query sees the keys from the first of these up to the second. */
static int64_t first_key(const attention_head *h, int64_t query)
{
    int64_t window = h->settings->sliding_window;
    return window > 0 && query >= window ? query + 1 - window : 0;
}

static int64_t visible_keys(const attention_head *h, int64_t query)
{
    return h->settings->causal ? query + 1 : h->length;
}

/* The division keeps the scores' variance from growing with the width. */
static double score_of(const attention_head *h, int64_t query, int64_t key)
{
    double product = ref_dot(&h->qkv, qkv_at(h, QUERIES, query), &h->qkv, qkv_at(h, KEYS, key), h->width);
    return product / sqrt((double)h->width);
}

static double dropout_of(const attention_head *h, int64_t query, int64_t key)
{
    const attention_settings *settings = h->settings;
    if (h->controls == NULL) {
        return 1;
    }
    int64_t row = ((h->position->first_row + h->sequence) * settings->heads + h->head) * h->length + query;
    uint64_t row_key = dropout_row_key(h->controls, h->position->stream, row);
    return ref_dropout_factor(row_key, key, settings->probability);
}

/* Taking the largest score out first keeps every exponential at most 1. */
static double log_sum_exp(const double *scores, int64_t count)
{
    double largest = scores[0];
    for (int64_t i = 1; i < count; i++) {
        largest = fmax(largest, scores[i]);
    }
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += exp(scores[i] - largest);
    }
    return largest + log(sum);
}

static trainrt_status prepare_attention(void *context, const op_signature *signature, void **prepared,
                                        int64_t *workspace_bytes, trainrt_error *error)
{
    (void)context, (void)prepared, (void)error;
    const tensor_type *qkv = &signature->inputs[ATTENTION_QKV];
    *workspace_bytes = (qkv->dims[1] + head_width(qkv, SETTINGS_OF(attention_settings, signature))) *
                       (int64_t)sizeof(double);
    return TRAINRT_OK;
}

REF_KERNEL(attention)
{
    ref_tensor y = ref_output(call, 0);
    ref_tensor lse = ref_output(call, 1);
    for (int64_t index = 0; index < lse.rows; index++) {
        attention_head h = head_at(call, ATTENTION_QKV, ATTENTION_CONTROLS, index);
        double *scores = call->workspace;
        double *sums = scores + h.length;
        for (int64_t query = 0; query < h.length; query++) {
            int64_t first = first_key(&h, query);
            int64_t keys = visible_keys(&h, query);
            for (int64_t key = first; key < keys; key++) {
                scores[key] = score_of(&h, query, key);
            }
            double logarithm = log_sum_exp(scores + first, keys - first);
            memset(sums, 0, (size_t)h.width * sizeof *sums);
            for (int64_t key = first; key < keys; key++) {
                double weight = exp(scores[key] - logarithm) * dropout_of(&h, query, key);
                ref_add_scaled(sums, weight, &h.qkv, qkv_at(&h, VALUES, key), h.width);
            }
            ref_put_span(&y, y_at(&h, query), sums, h.width);
            ref_put(&lse, index * h.length + query, logarithm);
        }
    }
}

static trainrt_status prepare_attention_backward(void *context, const op_signature *signature,
                                                 void **prepared, int64_t *workspace_bytes,
                                                 trainrt_error *error)
{
    (void)context, (void)prepared, (void)error;
    const tensor_type *qkv = &signature->inputs[ATTENTION_BACKWARD_QKV];
    *workspace_bytes = 3 * qkv->dims[1] * head_width(qkv, SETTINGS_OF(attention_settings, signature)) *
                       (int64_t)sizeof(double);
    return TRAINRT_OK;
}

/* Where the workspace, which is [3, S, D], sums the gradient of a query, key or value. */
static double *gradient_sums(const op_call *call, const attention_head *h, int part, int64_t position)
{
    return (double *)call->workspace + (part * h->length + position) * h->width;
}

/* Softmax's gradient is dscore = p * (dp - sum of p * dp). Here dp = dy . value, so that sum is dy . y. */
static void spread_query_gradient(const op_call *call, const attention_head *h, int64_t query, double lse)
{
    ref_tensor dy = ref_input(call, ATTENTION_BACKWARD_DY);
    ref_tensor y = ref_input(call, ATTENTION_BACKWARD_Y);
    int64_t at = y_at(h, query);
    double mean_dp = ref_dot(&dy, at, &y, at, h->width);
    for (int64_t key = first_key(h, query); key < visible_keys(h, query); key++) {
        double p = exp(score_of(h, query, key) - lse);
        double dropout = dropout_of(h, query, key);
        double dp = ref_dot(&dy, at, &h->qkv, qkv_at(h, VALUES, key), h->width) * dropout;
        double dproduct = p * (dp - mean_dp) / sqrt((double)h->width);
        ref_add_scaled(gradient_sums(call, h, QUERIES, query), dproduct, &h->qkv, qkv_at(h, KEYS, key),
                       h->width);
        ref_add_scaled(gradient_sums(call, h, KEYS, key), dproduct, &h->qkv, qkv_at(h, QUERIES, query),
                       h->width);
        ref_add_scaled(gradient_sums(call, h, VALUES, key), p * dropout, &dy, at, h->width);
    }
}

REF_KERNEL(attention_backward)
{
    ref_tensor lse = ref_input(call, ATTENTION_BACKWARD_LSE);
    ref_tensor dqkv = ref_output(call, 0);
    for (int64_t index = 0; index < lse.rows; index++) {
        attention_head h = head_at(call, ATTENTION_BACKWARD_QKV, ATTENTION_BACKWARD_CONTROLS, index);
        /* The sums for keys and values run on through a group, so its last head writes them whole. */
        int64_t fresh_parts = h.head % group_size(&h) == 0 ? 3 : 1;
        memset(call->workspace, 0, (size_t)(fresh_parts * h.length * h.width) * sizeof(double));
        for (int64_t query = 0; query < h.length; query++) {
            spread_query_gradient(call, &h, query, ref_get(&lse, index * h.length + query));
        }
        for (int64_t position = 0; position < h.length; position++) {
            for (int part = QUERIES; part <= VALUES; part++) {
                ref_put_span(&dqkv, qkv_at(&h, part, position), gradient_sums(call, &h, part, position),
                             h.width);
            }
        }
    }
}

const op_kernel ref_attention_kernels[] = {
    {.op = "attention", .prepare = prepare_attention, .run = run_attention},
    {.op = "attention_backward", .prepare = prepare_attention_backward, .run = run_attention_backward},
    {.op = NULL},
};
