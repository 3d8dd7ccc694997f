/* The contracts and settings of pooling.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_POOL_H
#define OPS_LAYERS_POOL_H

#include "ops/graph/signature.h"

/* max_pool: x [N, H, W, C] T -> y [N, OH, OW, C] T, index? u8 of y's shape, with `window` (at most 15),
 *   `stride` and `padding` (at most half the window). The index is row * window + column of the first largest
 *   element in the window; padding never wins, and a NaN does.
 * max_pool_backward: dy T, index -> dx [N, H, W, C] T, with the same settings.
 * average_pool: x [N, H, W, C] T -> y [N, OH, OW, C] T, with those settings too: the sum over the window
 *   over `window` squared.
 * average_pool_backward: dy T -> dx [N, H, W, C] T.
 * global_average_pool: x [N, P, C] T -> y [N, C] T.
 * global_average_pool_backward: dy [N, C] T -> dx [N, P, C] T. */

/* Of all but the two global ones. */
typedef struct {
    int64_t window;
    int64_t stride;
    int64_t padding;
} pool_settings;

#endif
