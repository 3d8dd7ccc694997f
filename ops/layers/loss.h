/* The contracts and settings of cross-entropy.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_LOSS_H
#define OPS_LAYERS_LOSS_H

#include "ops/compile/primitives.h"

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

#endif
