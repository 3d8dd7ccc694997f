/* What every kernel computes, and the order of its operands. All back ends implement all of these.
 *
 * T is f32 or bf16, the same for all T operands of a call; other operands are f32 unless they say otherwise.
 * Arithmetic is in f32 or better, and a bf16 result is rounded when it is stored. `?` marks an optional
 * operand. A `base` has the type of its output and is added to it. "y may replace x" means that the two can
 * have the same address; an output may always replace its base. Words in `quotes` are op_attributes.
 *
 * A mask is u8 [R, ceil(C / 8)]: bit c % 8 of byte c / 8 is set where the value was above 0, and spare bits
 * are 0. Controls are a step_controls, typed as u8. No dimension is 0. */
#ifndef OPS_KERNELS_CONTRACTS_H
#define OPS_KERNELS_CONTRACTS_H

/* ---- Elementwise ---- */

/* fill: () -> y [R, C] T. Every element is `value`.
 * convert: x [R, C] -> y [R, C], from f32 to bf16 or back.
 * add: a, b [R, C] T -> y. y may replace either.
 * concat: any number of [R, C_i] of any one dtype -> y [R, C], which is columns `start` to `start` + C of the
 *   inputs side by side.
 * relu: x [R, C] T -> y, mask?. y may replace x. NaN stays NaN.
 * relu_backward: dy [R, C] T, mask -> dx. dx may replace dy.
 * gelu: x [R, C] T -> y = x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))). y may replace x.
 * gelu_backward: dy, x [R, C] T -> dx. dx may replace either.
 * dropout: x [R, C] T, controls -> y = x / (1 - `probability`) where it is kept, else 0. Row r draws from
 *   dropout_row_key(controls, `stream`, `first_row` + r). y may replace x. It is its own backward. */
enum { DROPOUT_X, DROPOUT_CONTROLS };

/* multiply: a, b [R, C] T -> y. y may replace either.
 * activation: x [R, C] T -> y, by the `function`. y may replace x.
 * activation_backward: dy, x [R, C] T -> dx. dx may replace either. */
enum {
    FUNCTION_SCALE,      /* x * `value` */
    FUNCTION_EXACT_GELU, /* x/2 (1 + erf(x / sqrt(2))) */
    FUNCTION_SILU,       /* x * sigmoid(x) */
    FUNCTION_SIGMOID,
    FUNCTION_TANH
};

/* ---- Products ---- */

/* linear: x [R, I] T, weight [O, I] T, bias? [O], base? -> y [R, O] T = x weight' + bias.
 * conv2d: x [N, H, W, I] T, weight [O, KH, KW, I] T, bias? [O] -> y [N, OH, OW, O] T, a cross-correlation
 *   with `stride` along both axes, `padding` along H and `padding_width` along W. */
enum { PRODUCT_X, PRODUCT_WEIGHT, PRODUCT_BIAS, PRODUCT_BASE };

/* linear_backward_input, conv2d_backward_input: dy T, weight T, base? -> dx T.
 * linear_backward_weight, conv2d_backward_weight: dy T, x T, base? -> dweight, in f32. */
enum { PRODUCT_BACKWARD_DY, PRODUCT_BACKWARD_OTHER, PRODUCT_BACKWARD_BASE };

/* sum_rows: x [R, C] T, base? -> y [C]. */
enum { REDUCE_X, REDUCE_BASE };

/* ---- Pooling ---- */

/* max_pool: x [N, H, W, C] T -> y [N, OH, OW, C] T, index? u8 of y's shape, with `window` (at most 15),
 *   `stride` and `padding` (at most half the window). The index is row * window + column of the first largest
 *   element in the window; padding never wins, and a NaN does.
 * max_pool_backward: dy T, index -> dx [N, H, W, C] T, with the same attributes.
 * average_pool: x [N, H, W, C] T -> y [N, OH, OW, C] T, with those attributes too: the sum over the window
 *   over `window` squared.
 * average_pool_backward: dy T -> dx [N, H, W, C] T.
 * global_average_pool: x [N, P, C] T -> y [N, C] T.
 * global_average_pool_backward: dy [N, C] T -> dx [N, P, C] T. */

/* ---- Normalisation ---- */

/* layer_norm: x [R, C] T, scale [C], bias? [C] -> y T, statistics [R, 2]: the mean and
 *   1 / sqrt(variance + `epsilon`). y may replace x. If `uncentered`, which makes it RMS norm, the mean is
 *   taken to be 0, here and in layer_norm_backward_input. */
enum { LAYER_NORM_X, LAYER_NORM_SCALE, LAYER_NORM_BIAS };

/* layer_norm_backward_input: dy T, x T, statistics, scale, base? -> dx T. dx may replace dy. */
enum { LAYER_INPUT_DY, LAYER_INPUT_X, LAYER_INPUT_STATISTICS, LAYER_INPUT_SCALE, LAYER_INPUT_BASE };

/* layer_norm_backward_weights: dy T, x T, statistics, base?, base? -> dscale [C], dbias [C]. */
enum {
    LAYER_WEIGHTS_DY,
    LAYER_WEIGHTS_X,
    LAYER_WEIGHTS_STATISTICS,
    LAYER_WEIGHTS_SCALE_BASE,
    LAYER_WEIGHTS_BIAS_BASE
};

/* Batch norm is several nodes, so that it can be sliced and replayed. `count` is the number of rows of the
 * logical tensor. Moments are f64 [2, C]: the means of x and of x^2. From them, mean = m[0],
 * variance = max(m[1] - m[0]^2, 0) and normal = (x - mean) / sqrt(variance + `epsilon`).
 *
 * batch_moments: x [R, C] T, base? -> moments: the sums over these rows, over `count`. The sums must survive
 *   a mean that is a thousand times the deviation.
 * running_moments: mean [C], variance [C] -> moments.
 * batch_norm: x [R, C] T, moments, scale [C], bias [C], residual? T -> y T, mask?.
 *   y = normal * scale + bias + residual, and then ReLU if `relu`. y may replace x or the residual. */
enum { BATCH_NORM_X, BATCH_NORM_MOMENTS, BATCH_NORM_SCALE, BATCH_NORM_BIAS, BATCH_NORM_RESIDUAL };

/* batch_norm_update: moments, running mean, running variance -> (). Moves both in place by `momentum` of the
 *   way to the batch's mean and to its variance * count / max(count - 1, 1). */
enum { BATCH_UPDATE_MOMENTS, BATCH_UPDATE_MEAN, BATCH_UPDATE_VARIANCE };

/* In both of these, g is dy where the mask is set or absent, and 0 elsewhere.
 * batch_norm_backward_weights: dy T, x T, moments, mask?, base?, base? -> dscale = sum of g * normal,
 *   dbias = sum of g.
 * batch_norm_backward_input: dy T, x T, moments, mask?, dscale, dbias, scale -> dx T =
 *   (g - (dbias + normal * dscale) / count) * scale / sqrt(variance + epsilon). dx may replace dy or x. */
enum {
    BATCH_BACKWARD_DY,
    BATCH_BACKWARD_X,
    BATCH_BACKWARD_MOMENTS,
    BATCH_BACKWARD_MASK,
    BATCH_BACKWARD_DSCALE, /* or its base */
    BATCH_BACKWARD_DBIAS,  /* likewise */
    BATCH_BACKWARD_SCALE
};

/* ---- Sequences ---- */

/* embedding: ids i32 [R], table [V, C], base? -> y [R, C] T: row id - `first_class` of the table, or 0 if
 *   there is no such row. */
enum { EMBEDDING_IDS, EMBEDDING_TABLE, EMBEDDING_BASE };

/* embedding_backward: dy [R, C] T, ids, base? -> dtable [V, C]. If `has_padding_id`, the positions that hold
 *   `padding_id` add nothing.
 * positions: () -> i32 [R] = (`first_row` + r) % `count`. */
enum { EMBEDDING_BACKWARD_DY, EMBEDDING_BACKWARD_IDS, EMBEDDING_BACKWARD_BASE };

/* redirect_ids: ids i32 [R], redirects [V] -> i32 [R]. An id in [0, V) whose entry is from 1 to `count`
 *   becomes V - 1 + the entry, rounded down. Every other id stays. */
enum { REDIRECT_IDS, REDIRECT_TABLE };

/* rotary_table: () -> [S, D]: for each position, the cosines and then the sines of rotary_angle(`rotary`,
 *   position, pair, D / 2).
 * rotary: x [R, H D] T, table [S, D] -> y T. Row r has the position (`first_row` + r) % S. In each head,
 * elements i and i + D / 2 are a point that turns by the angle times `value`, which is 1, or -1 for backward.
 * y may replace x. */
enum { ROTARY_X, ROTARY_TABLE };

/* attention: qkv [B, S, (H + 2 K) D] T, controls? -> y [B, S, H D] T, lse [B, H, S]. H is `heads` and K is
 *   `key_heads`, which divides it. A row of qkv is H heads' queries, then K heads' keys, then their values,
 * and head h uses key head h / (H / K). Scores are q.k / sqrt(D). If `causal`, a query sees no later key, and
 * if `sliding_window` is not 0 as well, only that many, its own included. lse is the natural logarithm of the
 * sum of a query's exponentials. Controls are present if `probability` is not 0: then dropout applies to the
 *   softmax, with the key's position as the column and ((`first_row` + b) * H + h) * S + query as the row.
 * The workspace does not grow as S x S. */
enum { ATTENTION_QKV, ATTENTION_CONTROLS };

/* attention_backward: dy T, qkv T, y T, lse, controls? -> dqkv T. */
enum {
    ATTENTION_BACKWARD_DY,
    ATTENTION_BACKWARD_QKV,
    ATTENTION_BACKWARD_Y,
    ATTENTION_BACKWARD_LSE,
    ATTENTION_BACKWARD_CONTROLS
};

/* ---- Loss ---- */

/* Logits come in tiles of the classes from `first_class` on, so a row's softmax is gathered tile by tile.
 * Targets are i32 [R], and a negative one is not counted.
 *
 * softmax_statistics: logits [R, V] T, targets, earlier? [R, 4] -> statistics [R, 4], over this tile and the
 *   earlier ones, which hold lower classes. statistics may replace earlier. */
enum { SOFTMAX_LOGITS, SOFTMAX_TARGETS, SOFTMAX_EARLIER };
enum {
    STATISTIC_MAXIMUM,
    STATISTIC_SUM,          /* of exp(logit - maximum) */
    STATISTIC_TARGET_LOGIT, /* 0 until the target's tile comes */
    STATISTIC_BEST_CLASS,   /* the first with the largest logit; below 2^24, so a float holds it */
    STATISTIC_COUNT
};

/* count_targets: targets, base? -> count [1].
 * cross_entropy: statistics, targets, count [1], base?, base? -> loss [1], correct [1]. The loss is the sum
 *   over counted rows of maximum + log(sum) - target logit, over max(count, 1). `correct` counts the rows
 *   whose best class is the target. */
enum { LOSS_STATISTICS, LOSS_TARGETS, LOSS_COUNT, LOSS_BASE, LOSS_CORRECT_BASE };

/* cross_entropy_backward: logits [R, V] T, targets, statistics, count [1], dloss [1] -> dlogits T =
 *   (softmax - 1 at the target) * dloss / max(count, 1), and 0 in rows that are not counted. dlogits may
 *   replace logits. */
enum {
    LOSS_BACKWARD_LOGITS,
    LOSS_BACKWARD_TARGETS,
    LOSS_BACKWARD_STATISTICS,
    LOSS_BACKWARD_COUNT,
    LOSS_BACKWARD_DLOSS
};

/* ---- Optimizers ---- */

/* accumulate: gradient [N], controls, sum [N] -> (). In place, sum = gradient + sum if the controls'
 *   `keeps_sums` is set, and else just the gradient, whatever the sum held. */
enum { ACCUMULATE_GRADIENT, ACCUMULATE_CONTROLS, ACCUMULATE_SUM };

/* squared_norm: gradient [N], base? -> f64 [1].
 *
 * The updates change the weight and their state in place, all [N], and have no outputs. If the squared norm
 * f64 [1] is present, g = gradient * min(1, `clip` / (sqrt(squared norm) + 1e-6)), else g = gradient.
 * adamw: gradient, controls, squared norm?, weight, m, v. With `beta1`, `beta2`, `epsilon`, `weight_decay`:
 *   m = beta1 m + (1 - beta1) g, v = beta2 v + (1 - beta2) g^2, weight = weight (1 - rate * weight_decay)
 *   - rate / first_correction * m / (sqrt(v / second_correction) + epsilon).
 * sgd: gradient, controls, squared norm?, weight, m?. g += `weight_decay` * weight; if m is present,
 *   g = m = `momentum` m + g; weight -= rate * g. */
enum { UPDATE_GRADIENT, UPDATE_CONTROLS, UPDATE_NORM, UPDATE_WEIGHT, UPDATE_FIRST, UPDATE_SECOND };

#endif
