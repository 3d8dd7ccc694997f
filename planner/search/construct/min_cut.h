/* The minimum cut of a network, by Dinic's algorithm. */
#ifndef PLANNER_SEARCH_CONSTRUCT_MIN_CUT_H
#define PLANNER_SEARCH_CONSTRUCT_MIN_CUT_H

#include "base/pool.h"

enum { CUT_SOURCE, CUT_SINK, FIRST_CUT_NODE };

typedef struct {
    int32_t to;
    int32_t next; /* the next arc from the same node, or -1 */
    double room;  /* the capacity that is left. Arcs come in pairs, each the reverse of the other */
} flow_arc;

typedef struct {
    flow_arc *arcs;
    int32_t *first_arcs;   /* these four are by node */
    int32_t *current_arcs; /* those before it lead nowhere */
    int32_t *distances;    /* from the source, or -1 */
    int32_t *scratch;
    int32_t node_count;
    int32_t arc_count;
} flow_network;

/* Its arrays come from `pool`, and it is unusable if that fails. Clear it before adding edges. */
flow_network network_create(int32_t node_count, int64_t most_edges, array_pool *pool);
void network_clear(flow_network *network);
/* A capacity may be infinite, if no path from the source to the sink is so throughout. */
void network_add_edge(flow_network *network, int32_t from, int32_t to, double capacity);
/* Returns the work done. If that reaches the limit, the cut is not the least. */
int64_t network_cut(flow_network *network, int64_t work_limit);

static inline bool network_is_with_source(const flow_network *network, int32_t node)
{
    return network->distances[node] >= 0;
}

#endif
