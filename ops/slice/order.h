/* For the slicer: the order of the nodes of a graph whose samples are cut. */
#ifndef OPS_SLICE_ORDER_H
#define OPS_SLICE_ORDER_H

#include "ops/slice/partition.h"

/* Reorders the sliced graph's nodes, which changes no result. `barriers` are rising indices of nodes, and no
 * node moves past one. */
void order_by_rows(const partition_table *table, const int32_t *barriers, int32_t barrier_count);

#endif
