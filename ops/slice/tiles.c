/* Cuts attention within a sample, into tiles: a block of queries with a block of keys, for all heads. Blocks
 * are runs of rows, like the slices of the nodes around them. A tile that the mask hides gets no node.
 *
 * Each result is handed from tile to tile in f32: y, lse and dq along the keys, and dk and dv along the
 * queries. It is rounded to the program's dtype once, after its last tile. */
#include "ops/slice/tiles.h"

#include "base/size.h"
#include "ops/compile/emit.h"
#include "ops/layers/attention.h"

/* The number of tiles is the product of these, so blocks outgrow the limit before they grow more numerous. */
enum { MOST_QUERY_BLOCKS = 128, MOST_KEY_BLOCKS = 16 };
enum { MOST_TILE_INPUTS = ATTENTION_BACKWARD_DV_BASE + 1, MOST_TILE_OUTPUTS = 3 };
enum { OUTPUT_LSE = 1 };

/* The queries or the keys of all samples, cut alike in each. */
typedef struct {
    int64_t sample_rows;
    int32_t sample_blocks;
    row_cuts cuts;
} blocks;

typedef struct {
    partition_table *table;
    const graph_node *node;
    const op_def *op; /* of the tiles */
    bool is_backward;
    blocks queries, keys;
    slice_list inputs[MOST_TILE_INPUTS];
    tensor_view *sums[MOST_TILE_OUTPUTS]; /* by block: the results so far */
    slice_list outputs[MOST_TILE_OUTPUTS];
} tiling;

bool tiles_are_needed(cut_rule rule, const graph_node *node)
{
    const tensor_type *inputs = node->signature.inputs;
    return node->op->op_class == OP_CLASS_ATTENTION &&
           size_max(type_bytes(&inputs[ATTENTION_Q]), type_bytes(&inputs[ATTENTION_K])) / inputs->dims[0] >
               rule.limit_bytes;
}

cut_rule tiles_align_tokens(cut_rule rule, const step_graph *whole)
{
    for (int32_t i = 0; rule.tokens == 0 && i < whole->node_count; i++) {
        if (tiles_are_needed(rule, whole->nodes[i])) {
            const tensor_type *q = &whole->nodes[i]->signature.inputs[ATTENTION_Q];
            rule.tokens = q->dims[0] * q->dims[1];
            rule.token_bytes = dtype_storage_bytes(TRAINRT_F32, q->dims[2]);
        }
    }
    for (int32_t i = 0; rule.tokens != 0 && i < whole->node_count; i++) {
        if (whole->nodes[i]->op->input_roles != NULL) {
            cuts_make_room(&rule, whole->nodes[i], MOST_QUERY_BLOCKS);
        }
    }
    return rule;
}

/* ---- Blocks ---- */

static blocks blocks_of(step_graph *g, const tensor_type *type, int64_t block_rows)
{
    blocks made = {type->dims[1], (int32_t)size_divide_up(type->dims[1], block_rows), {0}};
    int64_t count = type->dims[0] * made.sample_blocks;
    if (count > MOST_NODES) {
        graph_fail(g, TRAINRT_INVALID, "attention would have more than %d slices; raise the slice limit",
                   MOST_NODES);
    }
    made.cuts = (row_cuts){GRAPH_ARRAY(g, int64_t, count + 1), (int32_t)count};
    for (int64_t i = 0; i <= count; i++) {
        made.cuts.bounds[i] = i / made.sample_blocks * made.sample_rows + i % made.sample_blocks * block_rows;
    }
    return made;
}

static int64_t rows_in(const blocks *all, int32_t block)
{
    return all->cuts.bounds[block + 1] - all->cuts.bounds[block];
}

/* The most rows whose sums in f32 are within the limit, unless that makes too many blocks. */
static int64_t block_rows(cut_rule rule, const tensor_type *type, int64_t most_blocks)
{
    int64_t rows = cuts_rows_per_piece((cut_rule){.limit_bytes = rule.limit_bytes, .batch = 1}, type->dims[1],
                                       dtype_storage_bytes(TRAINRT_F32, type->dims[2]));
    while (size_divide_up(type->dims[1], rows) > most_blocks) {
        rows *= 2;
    }
    return rows;
}

/* Forward keeps finer cuts that the queries already have, which spares copies here and in the nodes that
 * follow. Backward must have the cuts of forward, since lse exists only in those. */
static int64_t query_rows(const tiling *t, cut_rule rule)
{
    const graph_node *node = t->node;
    if (t->is_backward) {
        return partition_as_produced(t->table, node->inputs[ATTENTION_BACKWARD_LSE]).items[0].elements /
               SETTINGS_OF(attention_settings, &node->signature)->heads;
    }
    const tensor_type *q = &node->signature.inputs[ATTENTION_Q];
    int64_t rows = block_rows(rule, q, MOST_QUERY_BLOCKS);
    int64_t given = partition_as_produced(t->table, node->inputs[ATTENTION_Q]).items[0].elements / q->dims[2];
    return given < rows && given * MOST_QUERY_BLOCKS >= q->dims[1] ? given : rows;
}

/* ---- Operands ---- */

static bool input_goes_by_keys(int32_t input)
{
    return input == ATTENTION_K || input == ATTENTION_V;
}

static bool output_goes_by_keys(const tiling *t, int32_t output)
{
    return t->is_backward && input_goes_by_keys(output);
}

static const blocks *output_blocks(const tiling *t, int32_t output)
{
    return output_goes_by_keys(t, output) ? &t->keys : &t->queries;
}

static tensor_type block_type(tensor_type whole, int64_t rows, bool is_lse)
{
    whole.dims[0] = 1;
    whole.dims[is_lse ? 2 : 1] = rows;
    return whole;
}

static tensor_type sum_type(const tiling *t, int32_t output, int32_t block)
{
    tensor_type type = t->node->signature.outputs[output];
    type.dtype = TRAINRT_F32;
    return block_type(type, rows_in(output_blocks(t, output), block),
                      !t->is_backward && output == OUTPUT_LSE);
}

/* A slice of lse holds its queries for each head in turn. So it is no run of the whole tensor and must not be
 * regrouped, but only the tiles of backward read it. */
static void fetch_inputs(tiling *t)
{
    const graph_node *node = t->node;
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        if (node->inputs[i] != NO_TENSOR && i != ATTENTION_CONTROLS) {
            t->inputs[i] = partition_get(t->table, node->inputs[i],
                                         input_goes_by_keys(i) ? t->keys.cuts : t->queries.cuts);
        }
    }
}

/* ---- Tiles ---- */

/* False if no query of the tile sees any of its keys. A tile is told only of the masks that cross it and of
 * the positions that it uses, so that most tiles share one prepared kernel. */
static bool place_tile(const tiling *t, int32_t query_block, int32_t key_block, attention_settings *settings)
{
    *settings = *SETTINGS_OF(attention_settings, &t->node->signature);
    int64_t first_query = t->queries.cuts.bounds[query_block] % t->queries.sample_rows;
    int64_t first_key = t->keys.cuts.bounds[key_block] % t->keys.sample_rows;
    int64_t keys = rows_in(&t->keys, key_block);
    settings->offset += first_query - first_key;
    key_range earliest = attention_keys_seen(settings, 0, keys, NULL);
    key_range latest = attention_keys_seen(settings, rows_in(&t->queries, query_block) - 1, keys, NULL);
    if (latest.first == 0) {
        settings->sliding_window = 0;
    }
    if (latest.first == 0 && earliest.end == keys) {
        settings->causal = settings->offset = 0;
    }
    bool has_dropout = settings->probability > 0;
    settings->first_query = has_dropout ? first_query : 0;
    settings->first_key = has_dropout || t->node->inputs[ATTENTION_RANGES] != NO_TENSOR ? first_key : 0;
    return earliest.first < latest.end;
}

static void emit_tile(tiling *t, int32_t query_block, int32_t key_block, const attention_settings *settings)
{
    const op_signature *whole = &t->node->signature;
    step_graph *g = t->table->sliced;
    tensor_view inputs[MOST_TILE_INPUTS] = {0};
    for (int32_t i = 0; i < whole->input_count; i++) {
        int32_t block = input_goes_by_keys(i) ? key_block : query_block;
        if (t->inputs[i].count > 0) {
            int64_t rows = rows_in(input_goes_by_keys(i) ? &t->keys : &t->queries, block);
            inputs[i] = (tensor_view){t->inputs[i].items[block].tensor,
                                      block_type(whole->inputs[i], rows, i == ATTENTION_BACKWARD_LSE)};
        }
    }
    inputs[ATTENTION_CONTROLS] = settings->probability > 0 ? graph_controls(g) : NO_VIEW;
    tensor_type outputs[MOST_TILE_OUTPUTS];
    for (int32_t i = 0; i < whole->output_count; i++) {
        int32_t block = output_goes_by_keys(t, i) ? key_block : query_block;
        inputs[op_base_of(t->op, i)] = t->sums[i][block];
        outputs[i] = sum_type(t, i, block);
    }
    graph_node *tile =
        graph_emit(g, t->op, (op_settings){settings, sizeof *settings},
                   (view_list){inputs, whole->input_count}, (type_list){outputs, whole->output_count});
    tile->name = graph_text(g, "%s#%d.%d", tile->name, query_block, key_block);
    tile->signature.position = whole->position;
    tile->signature.position.first_row += query_block / t->queries.sample_blocks;
    for (int32_t i = 0; i < whole->output_count; i++) {
        t->sums[i][output_goes_by_keys(t, i) ? key_block : query_block] = node_output(tile, i);
        g->tensors[tile->outputs[i]]->name = graph_text(g, "%s:%d", tile->name, i);
    }
}

/* Rounds the sums of one block, of keys or of queries. Keys that no query sees have none, and get zeros. */
static void finish_block(tiling *t, bool of_keys, int32_t block, const bool *is_needed)
{
    step_graph *g = t->table->sliced;
    for (int32_t i = 0; i < t->node->signature.output_count; i++) {
        if (output_goes_by_keys(t, i) != of_keys || !is_needed[t->node->outputs[i]]) {
            continue;
        }
        const graph_tensor *logical = t->table->whole->tensors[t->node->outputs[i]];
        tensor_type type = sum_type(t, i, block);
        type.dtype = logical->dtype;
        tensor_view sum = t->sums[i][block];
        int32_t result = (is_present(sum) ? emit_convert(g, sum, type.dtype) : emit_fill(g, type, 0)).tensor;
        g->tensors[result]->name = graph_text(g, "%s#%d", logical->name, block);
        g->tensors[result]->kind = logical->kind;
        const blocks *all = output_blocks(t, i);
        int64_t row_elements = type_elements(&type) / rows_in(all, block);
        t->outputs[i].items[block] =
            (tensor_slice){result, all->cuts.bounds[block] * row_elements, type_elements(&type)};
    }
}

/* Queries that see nothing still get one tile, which says so in their results. */
static void emit_row_of_tiles(tiling *t, int32_t query_block, int32_t first_key_block)
{
    int32_t last_key_block = first_key_block + t->keys.sample_blocks - 1;
    bool has_tile = false;
    for (int32_t key_block = first_key_block; key_block <= last_key_block; key_block++) {
        attention_settings settings;
        if (place_tile(t, query_block, key_block, &settings) || (key_block == last_key_block && !has_tile)) {
            emit_tile(t, query_block, key_block, &settings);
            has_tile = true;
        }
    }
}

/* The node's own record, but nothing of a tile is cut again, and each of its results may replace a base. */
static const op_def *tile_record(step_graph *g, const op_def *whole, bool is_backward)
{
    op_def *op = GRAPH_ARRAY(g, op_def, 1);
    *op = *whole;
    op->input_roles = is_backward ? "ssssssssb" : "sssssb";
    op->output_roles = "+";
    return op;
}

void tiles_emit(partition_table *table, cut_rule rule, const graph_node *node, const bool *is_needed)
{
    step_graph *scratch = table->whole;
    const op_signature *whole = &node->signature;
    tiling t = {.table = table, .node = node, .is_backward = whole->output_count == MOST_TILE_OUTPUTS};
    t.op = tile_record(table->sliced, node->op, t.is_backward);
    t.queries = blocks_of(scratch, &whole->inputs[ATTENTION_Q], query_rows(&t, rule));
    t.keys = blocks_of(scratch, &whole->inputs[ATTENTION_K],
                       block_rows(rule, &whole->inputs[ATTENTION_K], MOST_KEY_BLOCKS));
    fetch_inputs(&t);
    for (int32_t i = 0; i < whole->output_count; i++) {
        int32_t count = output_blocks(&t, i)->cuts.count;
        t.sums[i] = GRAPH_ARRAY(scratch, tensor_view, count);
        t.outputs[i] = (slice_list){GRAPH_ARRAY(scratch, tensor_slice, count), count};
    }
    for (int32_t sample = 0; sample < whole->inputs[ATTENTION_Q].dims[0]; sample++) {
        int32_t first_query_block = sample * t.queries.sample_blocks;
        int32_t first_key_block = sample * t.keys.sample_blocks;
        for (int32_t i = 0; i < t.queries.sample_blocks; i++) {
            emit_row_of_tiles(&t, first_query_block + i, first_key_block);
            finish_block(&t, false, first_query_block + i, is_needed);
        }
        for (int32_t i = 0; i < t.keys.sample_blocks; i++) {
            finish_block(&t, true, first_key_block + i, is_needed);
        }
    }
    for (int32_t i = 0; i < whole->output_count; i++) {
        if (!is_needed[node->outputs[i]]) {
            continue;
        }
        partition_add(table, node->outputs[i], t.outputs[i]);
        /* Blocks of keys are long, and the nodes that follow should not inherit them. */
        if (output_goes_by_keys(&t, i) && t.keys.sample_rows == t.queries.sample_rows) {
            partition_get(table, node->outputs[i], t.queries.cuts);
        }
    }
}
