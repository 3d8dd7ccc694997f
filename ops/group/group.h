/* Turns the sliced graph of one micro-batch and its update into one of the programs of a whole update.
 *
 * A program runs a group of micro-batches. The graph is cut into stages, and each stage runs for all of them
 * in turn, so that its weights are fetched once. Every micro-batch computes what it would compute alone, and
 * adds its gradient to the sums in the same order, so no result depends on the group's size or its stages.
 *
 * With clipping no weight can change before the last gradient is known. A late update therefore runs in the
 * next update's first group, each slice just before it is needed, where compute hides its copies. */
#ifndef OPS_GROUP_GROUP_H
#define OPS_GROUP_GROUP_H

#include "ops/compile/options.h"

/* The tensors through which a trainer feeds a group and reads it. The graph's own controls, share, named
 * inputs and outputs are those of the last micro-batch. */
typedef struct group_tensors {
    int32_t size;
    int32_t input_count; /* of one micro-batch, with its controls and its share */
    int32_t *inputs;     /* `input_count` for each micro-batch in turn */
    int32_t *losses;     /* by micro-batch */
    /* NO_TENSOR unless the update is late: */
    int32_t late_controls; /* an input: the controls of the last micro-batch of the update that waits */
    int32_t late_norm;     /* an input: its squared norm */
    int32_t squared_norm;  /* an output, in a program that may end an update */
} group_tensors;

/* Rewrites `g`, which has sums of gradients, in place. Its lists live in `scratch`. Ops and tensors have the
 * same names in each micro-batch. */
void group_graph(step_graph *g, const program_options *options, step_graph *scratch);

#endif
