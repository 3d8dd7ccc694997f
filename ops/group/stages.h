/* Cuts the nodes of a micro-batch into stages, each of which a whole group passes before the next begins. */
#ifndef OPS_GROUP_STAGES_H
#define OPS_GROUP_STAGES_H

#include "ops/group/source.h"

/* For each node, and for the end of the graph, whether a stage begins there. `stage_bytes` is as much of
 * weights and sums as a stage should use. */
bool *stages_cut(const group_source *source, int64_t stage_bytes);

#endif
