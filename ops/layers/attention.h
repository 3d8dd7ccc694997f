/* The contracts and settings of attention.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_ATTENTION_H
#define OPS_LAYERS_ATTENTION_H

#include "ops/graph/signature.h"

/* attention: qkv [B, S, (H + 2 K) D] T, controls? -> y [B, S, H D] T, lse [B, H, S].
 *   H is `heads` and K is `key_heads`, which divides it. A row of qkv is H heads' queries, then K heads'
 * keys, then their values, and head h uses key head h / (H / K). Scores are q.k / sqrt(D). If `causal`, a
 * query sees no later key, and if `sliding_window` is not 0 as well, only that many, its own included. lse is
 *   the natural logarithm of the sum of a query's exponentials. The workspace does not grow as S x S.
 *
 *   Controls are present if `probability` is not 0. Dropout then applies to the softmax, with the key's
 *   position as the column and ((`first_row` + b) * H + h) * S + query as the row. */
enum { ATTENTION_QKV, ATTENTION_CONTROLS };

/* attention_backward: dy T, qkv T, y T, lse, controls? -> dqkv T. */
enum {
    ATTENTION_BACKWARD_DY,
    ATTENTION_BACKWARD_QKV,
    ATTENTION_BACKWARD_Y,
    ATTENTION_BACKWARD_LSE,
    ATTENTION_BACKWARD_CONTROLS
};

typedef struct {
    int64_t heads;
    int64_t key_heads;
    int64_t causal;
    int64_t sliding_window;
    double probability;
} attention_settings;

#endif
