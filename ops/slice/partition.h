/* For the slicer: the ways in which a tensor of the whole graph exists in the sliced one. */
#ifndef OPS_SLICE_PARTITION_H
#define OPS_SLICE_PARTITION_H

#include "ops/graph/graph.h"

/* Slices that cover a tensor in order. */
typedef struct partition {
    slice_list slices;
    struct partition *older;
} partition;

/* Where a node's rows are cut: piece i has the rows from bounds[i] up to bounds[i + 1]. */
typedef struct {
    int64_t *bounds;
    int32_t count;
} row_cuts;

/* The lists live in `whole`, which is thrown away, and new nodes go to `sliced`. */
typedef struct {
    step_graph *whole;
    step_graph *sliced;
    partition **newest; /* by the whole graph's tensors; the oldest is the one that was produced */
} partition_table;

void partition_add(partition_table *table, int32_t tensor, slice_list slices);
slice_list partition_as_produced(const partition_table *table, int32_t tensor);

/* The tensor cut as asked. If it does not yet exist so, this appends the copies that regroup it. */
slice_list partition_get(partition_table *table, int32_t tensor, row_cuts cuts);
int32_t partition_get_whole(partition_table *table, int32_t tensor);

/* The slices that hold a run of the tensor's elements. Only those at the run's two ends may be copies. */
slice_list partition_window(partition_table *table, int32_t tensor, int64_t first, int64_t elements);

#endif
