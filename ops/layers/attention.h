/* The contracts and settings of attention.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_ATTENTION_H
#define OPS_LAYERS_ATTENTION_H

#include "base/random.h"
#include "ops/graph/signature.h"

/* attention: q [B, S, H D] T, k? [B, L, K D] T, v? likewise, ranges? [B, S, 2] i32, controls?, y base?,
 *     lse base? -> y [B, S, H D] U, lse [B, H, S].
 *   H is `heads` and K is `key_heads`, which divides it; head h uses key head h / (H / K). If k and v are
 *   absent, q is packed: its rows are (H + 2 K) D wide and hold the queries, then the keys, then the values.
 *
 *   A score is q.k * `scale`, and if `soft_cap` is not 0, that becomes soft_cap * tanh(score / soft_cap). A
 *   query sees the keys that attention_keys_seen gives. lse is the natural logarithm of the sum of its
 *   exponentials. One that sees nothing has a y of 0 and an lse of -infinity. Kernels spend no time on blocks
 *   that no query sees, and their workspace does not grow as S x L.
 *
 *   Controls are present if `probability` is not 0. Dropout then applies to the softmax, with the row of
 *   attention_dropout_row and the column `first_key` + key.
 *
 *   A long sample is computed in tiles, each a block of its queries with a block of its keys. U is then f32,
 *   and otherwise it is T. The two bases come together and are the results over the earlier keys. They are
 * not added: the outputs are the results over those keys and these. A packed call has no bases, and its U is
 * T. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_RANGES,
    ATTENTION_CONTROLS,
    ATTENTION_Y_BASE,
    ATTENTION_LSE_BASE
};

/* attention_backward: q, k?, v?, ranges?, controls? as above, dy T, y T, lse, dq base?, dk base?, dv base?
 *     -> dq U, dk? U, dv? U.
 *   The outputs have the shapes of q, k and v, so if q is packed, dq is too and the others are absent. y and
 *   lse are the results over all keys, those of other tiles included. Each base is optional by itself. */
enum {
    ATTENTION_BACKWARD_DY = ATTENTION_CONTROLS + 1,
    ATTENTION_BACKWARD_Y,
    ATTENTION_BACKWARD_LSE,
    ATTENTION_BACKWARD_DQ_BASE,
    ATTENTION_BACKWARD_DK_BASE,
    ATTENTION_BACKWARD_DV_BASE
};

typedef struct {
    int64_t heads;
    int64_t key_heads;
    int64_t causal;         /* a query sees no key after its own */
    int64_t sliding_window; /* 0, or with `causal` the most keys that it sees, its own included */
    int64_t offset;         /* query i's own key is i + offset, which may lie outside the call's keys */
    double scale;
    double soft_cap;
    double probability;

    /* Where the call lies in its sample. Only ranges and dropout depend on these. */
    int64_t first_query;
    int64_t first_key;
    int64_t sample_queries;
} attention_settings;

/* From `first` up to `end`. */
typedef struct {
    int64_t first;
    int64_t end;
} key_range;

/* Among a call's `keys` keys. `range` is the query's two numbers in `ranges`, or NULL: the first key of the
 * sample that it may see and the one after the last. They may be any numbers. The result has
 * 0 <= first <= end <= keys, and without a range, neither falls as the query rises. */
SHARED_INLINE key_range attention_keys_seen(const attention_settings *settings, int64_t query, int64_t keys,
                                            const int32_t *range)
{
    int64_t end = settings->causal != 0 ? query + settings->offset + 1 : keys;
    int64_t first = settings->sliding_window != 0 ? end - settings->sliding_window : 0;
    if (range != NULL) {
        first = range[0] - settings->first_key > first ? range[0] - settings->first_key : first;
        end = range[1] - settings->first_key < end ? range[1] - settings->first_key : end;
    }
    key_range seen;
    seen.first = first < 0 ? 0 : (first > keys ? keys : first);
    seen.end = end < seen.first ? seen.first : (end > keys ? keys : end);
    return seen;
}

/* `sample` is `first_row` + b. */
SHARED_INLINE int64_t attention_dropout_row(const attention_settings *settings, int64_t sample, int64_t head,
                                            int64_t query)
{
    return (sample * settings->heads + head) * settings->sample_queries + settings->first_query + query;
}

/* Where the queries, the keys or the values lie, and their gradient too. */
typedef struct {
    int32_t operand; /* the index of the input, and in backward of the output */
    int32_t
        unused; /* 0, in place of padding: GCC 12 cannot clear that in arrays for the emulated GPU's checks */
    int64_t first_column;
    int64_t row_stride;
} attention_part;

typedef struct {
    int64_t batch;
    int64_t queries;         /* S */
    int64_t keys;            /* L */
    int64_t width;           /* D */
    attention_part parts[3]; /* by ATTENTION_Q, ATTENTION_K and ATTENTION_V */
} attention_layout;

/* Of a forward or a backward call, packed or not. */
static inline attention_layout attention_layout_of(const op_signature *signature)
{
    const attention_settings *settings = SETTINGS_OF(attention_settings, signature);
    const tensor_type *inputs = signature->inputs;
    bool is_packed = !type_is_present(&inputs[ATTENTION_K]);
    attention_layout layout;
    layout.batch = inputs[ATTENTION_Q].dims[0];
    layout.queries = inputs[ATTENTION_Q].dims[1];
    layout.keys = inputs[is_packed ? ATTENTION_Q : ATTENTION_K].dims[1];
    layout.width =
        inputs[ATTENTION_Q].dims[2] / (settings->heads + (is_packed ? 2 * settings->key_heads : 0));
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        int64_t heads_before = part == ATTENTION_Q ? 0 : settings->heads + (part - 1) * settings->key_heads;
        layout.parts[part].operand = is_packed ? 0 : part;
        layout.parts[part].unused = 0;
        layout.parts[part].first_column = is_packed ? heads_before * layout.width : 0;
        layout.parts[part].row_stride = inputs[layout.parts[part].operand].dims[2];
    }
    return layout;
}

#endif
