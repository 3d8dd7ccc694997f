/* Each phase finds the distances from the source, and then fills all the shortest paths to the sink. When
 * none is left, the nodes that can still be reached are the source's side of the cut. */
#include "planner/search/construct/min_cut.h"

#include <math.h>

#include "planner/schedule/work.h"

flow_network network_create(int32_t node_count, int64_t most_edges, array_pool *pool)
{
    return (flow_network){.arcs = TAKE(pool, flow_arc, 2 * most_edges),
                          .first_arcs = TAKE(pool, int32_t, node_count),
                          .current_arcs = TAKE(pool, int32_t, node_count),
                          .distances = TAKE(pool, int32_t, node_count),
                          .scratch = TAKE(pool, int32_t, node_count),
                          .node_count = node_count};
}

void network_clear(flow_network *network)
{
    network->arc_count = 0;
    for (int32_t node = 0; node < network->node_count; node++) {
        network->first_arcs[node] = -1;
    }
}

static void add_arc(flow_network *network, int32_t from, int32_t to, double capacity)
{
    network->arcs[network->arc_count] = (flow_arc){to, network->first_arcs[from], capacity};
    network->first_arcs[from] = network->arc_count++;
}

void network_add_edge(flow_network *network, int32_t from, int32_t to, double capacity)
{
    add_arc(network, from, to, capacity);
    add_arc(network, to, from, 0);
}

/* Returns whether the sink is reached. */
static bool find_distances(flow_network *network)
{
    for (int32_t node = 0; node < network->node_count; node++) {
        network->distances[node] = node == CUT_SOURCE ? 0 : -1;
        network->current_arcs[node] = network->first_arcs[node];
    }
    int32_t *queue = network->scratch;
    int32_t count = 0;
    queue[count++] = CUT_SOURCE;
    for (int32_t i = 0; i < count; i++) {
        for (int32_t arc = network->first_arcs[queue[i]]; queue[i] != CUT_SINK && arc >= 0;
             arc = network->arcs[arc].next) {
            int32_t to = network->arcs[arc].to;
            if (network->arcs[arc].room > 0 && network->distances[to] < 0) {
                network->distances[to] = network->distances[queue[i]] + 1;
                queue[count++] = to;
            }
        }
    }
    return network->distances[CUT_SINK] >= 0;
}

static void fill_path(flow_network *network, const int32_t *path, int32_t length)
{
    double flow = HUGE_VAL;
    for (int32_t i = 0; i < length; i++) {
        flow = fmin(flow, network->arcs[path[i]].room);
    }
    for (int32_t i = 0; i < length; i++) {
        network->arcs[path[i]].room -= flow;
        network->arcs[path[i] ^ 1].room += flow;
    }
}

/* Any path that keeps leading away from the source may end at the sink, not only the shortest. That saves
 * phases, since the paths of different layers have little to do with each other. Returns the steps taken. */
static int64_t fill_paths(flow_network *network)
{
    int32_t *path = network->scratch;
    int32_t length = 0;
    for (int64_t steps = 0;; steps++) {
        int32_t node = length > 0 ? network->arcs[path[length - 1]].to : CUT_SOURCE;
        int32_t *current = &network->current_arcs[node];
        if (node == CUT_SINK) {
            fill_path(network, path, length);
            length = 0;
        } else if (*current < 0 && length == 0) {
            return steps;
        } else if (*current < 0) {
            network->distances[node] = -1;
            length--;
        } else if (network->arcs[*current].room > 0 &&
                   (network->arcs[*current].to == CUT_SINK ||
                    network->distances[network->arcs[*current].to] == network->distances[node] + 1)) {
            path[length++] = *current;
        } else {
            *current = network->arcs[*current].next;
        }
    }
}

int64_t network_cut(flow_network *network, int64_t work_limit)
{
    int64_t work = 0;
    while (find_distances(network) && work < work_limit) {
        work += WORK_CUT_STEP * (fill_paths(network) + network->arc_count + network->node_count);
    }
    return work;
}
