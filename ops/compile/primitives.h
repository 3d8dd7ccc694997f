/* The contracts and settings of the primitives: the ops that the passes themselves append.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_COMPILE_PRIMITIVES_H
#define OPS_COMPILE_PRIMITIVES_H

#include "ops/graph/signature.h"

/* fill: () -> y [R, C] T. Every element is `value`. */
typedef struct {
    double value;
} fill_settings;

/* convert: x [R, C] W -> y [R, C] T.
 * add: a, b [R, C] T -> y. y may replace either. */

/* concat: any number of [R, C_i] of any one dtype -> y [R, C], which is columns `start` to `start` + C of the
 *   inputs side by side. */
typedef struct {
    int64_t start;
} concat_settings;

/* sum_rows: x [R, C] T, base? -> y [C]. Other ops that reduce one input have the same operands. */
enum { REDUCE_X, REDUCE_BASE };

#endif
