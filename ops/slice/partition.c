/* Finds a tensor's slices, and regroups them by copying. */
#include "ops/slice/partition.h"

#include "base/size.h"
#include "ops/compile/emit.h"

void partition_add(partition_table *table, int32_t tensor, slice_list slices)
{
    partition *added = GRAPH_ARRAY(table->whole, partition, 1);
    *added = (partition){slices, table->newest[tensor]};
    table->newest[tensor] = added;
}

slice_list partition_as_produced(const partition_table *table, int32_t tensor)
{
    const partition *oldest = table->newest[tensor];
    while (oldest->older != NULL) {
        oldest = oldest->older;
    }
    return oldest->slices;
}

static int32_t slice_holding(slice_list slices, int64_t element)
{
    int32_t low = 0;
    int32_t high = slices.count - 1;
    while (low < high) {
        int32_t middle = (low + high + 1) / 2;
        if (slices.items[middle].first <= element) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

static slice_list slices_touching(slice_list slices, int64_t first, int64_t elements)
{
    int32_t begin = slice_holding(slices, first);
    return (slice_list){slices.items + begin, slice_holding(slices, first + elements - 1) - begin + 1};
}

/* A tensor of the sliced graph that holds just these elements. */
static tensor_slice gather(partition_table *table, int32_t tensor, int64_t first, int64_t elements)
{
    slice_list sources = slices_touching(partition_as_produced(table, tensor), first, elements);
    if (sources.items[0].first == first && sources.items[0].elements == elements) {
        return sources.items[0];
    }
    const graph_tensor *logical = table->whole->tensors[tensor];
    view_list inputs = {GRAPH_ARRAY(table->whole, tensor_view, sources.count), sources.count};
    for (int32_t i = 0; i < sources.count; i++) {
        inputs.items[i] =
            (tensor_view){sources.items[i].tensor, TYPE(logical->dtype, 1, sources.items[i].elements)};
    }
    step_graph *g = table->sliced;
    int64_t start = first - sources.items[0].first;
    int32_t copy = emit_window(g, inputs, start, TYPE(logical->dtype, 1, elements)).tensor;
    g->tensors[copy]->name = graph_text(g, "%s.regrouped", logical->name);
    g->tensors[copy]->kind = logical->kind == TRAINRT_GRADIENT ? TRAINRT_GRADIENT : TRAINRT_ACTIVATION;
    return (tensor_slice){copy, first, elements};
}

static bool follows_cuts(slice_list slices, row_cuts cuts, int64_t row_elements)
{
    bool follows = slices.count == cuts.count;
    for (int32_t i = 0; follows && i < cuts.count; i++) {
        follows = slices.items[i].first == cuts.bounds[i] * row_elements;
    }
    return follows;
}

slice_list partition_get(partition_table *table, int32_t tensor, row_cuts cuts)
{
    int64_t row_elements = table->whole->tensors[tensor]->elements / cuts.bounds[cuts.count];
    for (const partition *known = table->newest[tensor]; known != NULL; known = known->older) {
        if (follows_cuts(known->slices, cuts, row_elements)) {
            return known->slices;
        }
    }
    slice_list slices = {GRAPH_ARRAY(table->whole, tensor_slice, cuts.count), cuts.count};
    for (int32_t i = 0; i < cuts.count; i++) {
        int64_t rows = cuts.bounds[i + 1] - cuts.bounds[i];
        slices.items[i] = gather(table, tensor, cuts.bounds[i] * row_elements, rows * row_elements);
    }
    partition_add(table, tensor, slices);
    return slices;
}

int32_t partition_get_whole(partition_table *table, int32_t tensor)
{
    return partition_get(table, tensor, (row_cuts){(int64_t[]){0, 1}, 1}).items[0].tensor;
}

slice_list partition_window(partition_table *table, int32_t tensor, int64_t first, int64_t elements)
{
    slice_list sources = slices_touching(partition_as_produced(table, tensor), first, elements);
    slice_list window = {GRAPH_ARRAY(table->whole, tensor_slice, sources.count), sources.count};
    for (int32_t i = 0; i < sources.count; i++) {
        int64_t begin = size_max(sources.items[i].first, first);
        int64_t end = size_min(sources.items[i].first + sources.items[i].elements, first + elements);
        window.items[i] = gather(table, tensor, begin, end - begin);
        window.items[i].first -= first;
    }
    return window;
}
