/* Looking rows up: embeddings, positions, and broadcasting, which looks up the one row of a table. */
#include "ops/layers/embedding.h"

#include <assert.h>

#include "base/size.h"
#include "ops/layers/shared.h"

extern const op_def OP_EMBEDDING, OP_POSITIONS;

/* ---- Replaced rows ----
 *
 * To train a few rows of a frozen table, they are kept in a small table of their own, which counts as the
 * large one's continuation. Their ids are redirected there, so no gradient of the large table is needed. */

enum { MOST_REDIRECTED_ROWS = 1 << 24 }; /* a float holds each of their numbers */

static const op_def REDIRECT = {.name = "redirect_ids", .input_roles = "rs", .output_roles = "r"};

trainrt_status shape_expect_replaced_rows(const shape_query *query, int32_t table_index, int32_t rows_index,
                                          trainrt_error *error)
{
    const tensor_type *table = &query->inputs[table_index];
    const tensor_type *rows = &query->inputs[rows_index];
    const tensor_type *redirects = &query->inputs[rows_index + 1];
    if (type_is_present(rows) != type_is_present(redirects)) {
        return FAIL(error, TRAINRT_INVALID, "it takes the rows and the redirects together, or neither");
    }
    if (type_is_present(rows) && table->dims[0] + rows->dims[0] > MOST_REDIRECTED_ROWS) {
        return FAIL(error, TRAINRT_INVALID, "the table and the rows may have %d rows together",
                    MOST_REDIRECTED_ROWS);
    }
    if (type_is_present(redirects) && query->kinds[rows_index + 1] != TRAINRT_BUFFER) {
        return FAIL(error, TRAINRT_INVALID, "the redirects must be a buffer");
    }
    TRY(shape_expect(rows, "the rows", TYPE(TRAINRT_F32, rows->dims[0], table->dims[1]), error));
    return shape_expect(redirects, "the redirects", TYPE(TRAINRT_F32, table->dims[0]), error);
}

tensor_view layer_redirect_ids(expansion *e, tensor_view ids, int32_t rows_index)
{
    tensor_view redirects = layer_input(e, rows_index + 1);
    if (!is_present(redirects)) {
        return ids;
    }
    int64_t count = e->model->values[e->layer->inputs[rows_index]].type.dims[0];
    return graph_apply(e->graph, &REDIRECT, OP_SETTINGS(redirect_settings, count), INPUTS(ids, redirects),
                       ids.type);
}

/* ---- embedding: each slice of the table adds the rows that it holds ---- */

enum { EMBEDDING_ROWS = EMBEDDING_BASE + 1, EMBEDDING_REDIRECTS };

static const op_def EMBEDDING_BACKWARD = {
    .name = "embedding_backward", .input_roles = "rrb", .output_roles = "+"};

static trainrt_status embedding_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *ids = &query->inputs[EMBEDDING_IDS];
    const tensor_type *table = &query->inputs[EMBEDDING_TABLE];
    TRY(shape_expect_dtype(ids, "the ids", TRAINRT_I32, 0, error));
    TRY(shape_expect_dtype(table, "the table", TRAINRT_F32, 2, error));
    if (ids->rank == TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "the ids must have fewer than %d axes", TRAINRT_MAX_RANK);
    }
    TRY(shape_expect_replaced_rows(query, EMBEDDING_TABLE, EMBEDDING_ROWS, error));
    tensor_type *y = &query->results[0];
    *y = *ids;
    y->dtype = TRAINRT_F32;
    y->dims[y->rank++] = table->dims[1];
    return shape_expect(&query->inputs[EMBEDDING_BASE], "the residual", *y, error);
}

/* Adds to y what the ids find in the table at the input `index`. `*first_class` is the id of that table's
 * first row, and is moved past its last. */
static tensor_view add_lookups(expansion *e, tensor_view y, tensor_view ids, int32_t index,
                               int64_t *first_class)
{
    view_list tables = layer_stored_slices(e, index);
    tensor_type type = TYPE(e->options->dtype, ids.type.dims[0], tables.items[0].type.dims[1]);
    for (int32_t i = 0; i < tables.count; i++) {
        graph_node *node =
            graph_emit(e->graph, &OP_EMBEDDING, e->settings, INPUTS(ids, tables.items[i], y), OUTPUTS(type));
        node->signature.position.first_class = *first_class;
        *first_class += tables.items[i].type.dims[0];
        y = node_output(node, 0);
    }
    return y;
}

static void embedding_expand(expansion *e)
{
    tensor_view ids = layer_redirect_ids(e, as_vector(layer_input(e, EMBEDDING_IDS)), EMBEDDING_ROWS);
    tensor_view y = as_rows(layer_activation(e, EMBEDDING_BASE));
    int64_t classes = 0;
    y = add_lookups(e, y, ids, EMBEDDING_TABLE, &classes);
    layer_limit_ids(e, EMBEDDING_IDS, classes, true);
    if (e->layer->inputs[EMBEDDING_ROWS] != NO_VALUE) {
        y = add_lookups(e, y, ids, EMBEDDING_ROWS, &classes);
    }
    layer_set_result(e, 0, y);
}

static void embedding_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view table = node_input(node, EMBEDDING_TABLE);
    if (gradient_wanted(g, table)) {
        view_list inputs = INPUTS(dy, node_input(node, EMBEDDING_IDS), gradient_take(g, table, TRAINRT_F32));
        tensor_type dtable = table.type;
        dtable.dtype = TRAINRT_F32;
        graph_node *backward =
            graph_emit(g, &EMBEDDING_BACKWARD, node->signature.settings, inputs, OUTPUTS(dtable));
        backward->signature.position = node->signature.position;
        gradient_add(g, table, node_output(backward, 0));
    }
    gradient_add(g, node_input(node, EMBEDDING_BASE), dy);
}

/* Of its table it reads at most a row for each id. */
static double embedding_read_bytes(const op_signature *signature)
{
    const tensor_type *table = &signature->inputs[EMBEDDING_TABLE];
    int64_t elements = size_min(type_elements(table), type_elements(&signature->outputs[0]));
    return (double)(type_bytes(&signature->inputs[EMBEDDING_IDS]) +
                    dtype_storage_bytes(table->dtype, elements) +
                    type_bytes(&signature->inputs[EMBEDDING_BASE]));
}

const op_def OP_EMBEDDING = {
    .name = "embedding",
    .inputs = "ids, table V x C, [residual], [rows K x C], [redirects V]",
    .summary =
        "Looks rows up. That of `padding_id`, if it is given, gets no gradient. With `rows`, a few rows of a "
        "frozen table can be trained: `redirects` is a buffer with 0 for an id that keeps its own row, and n "
        "for the one id that has the n-th of `rows` in its place. As a `padding_id`, that row is V - 1 + n.",
    .required_inputs = 2,
    .most_inputs = EMBEDDING_REDIRECTS + 1,
    .settings = SETTINGS_DEF(embedding_settings,
                             SETTING(embedding_settings, padding_id, SETTING_UNSET, WHOLE_FROM(0))),
    .shape = embedding_shape,
    .expand = embedding_expand,
    .input_roles = "rsr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(EMBEDDING_BASE),
    .gradient = embedding_gradient,
    .read_bytes = embedding_read_bytes,
    .only_copies = true,
};

/* ---- positions ---- */

static trainrt_status positions_shape(shape_query *query, trainrt_error *error)
{
    query->results[0] = query->inputs[0];
    return shape_expect_dtype(&query->inputs[0], "the ids", TRAINRT_I32, 0, error);
}

static void positions_expand(expansion *e)
{
    tensor_view ids = layer_input(e, 0);
    op_settings settings = OP_SETTINGS(positions_settings, type_last_dim(&ids.type));
    layer_set_result(e, 0,
                     graph_apply(e->graph, &OP_POSITIONS, settings, (view_list){0}, as_vector(ids).type));
}

const op_def OP_POSITIONS = {
    .name = "positions",
    .inputs = "ids",
    .summary = "0, 1, 2... along the last axis of the ids.",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = positions_shape,
    .expand = positions_expand,
    .input_roles = "",
    .output_roles = "r",
};

/* ---- broadcast ---- */

typedef struct {
    int64_t count;
} broadcast_settings;

static void broadcast_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view row = as_vector(node_input(node, EMBEDDING_TABLE));
    if (gradient_wanted(g, row)) {
        tensor_view base = gradient_take(g, row, TRAINRT_F32);
        gradient_add(g, row, emit_sum_rows(g, dy, base));
    }
    gradient_add(g, node_input(node, EMBEDDING_BASE), dy);
}

static const op_def REPEATED_ROW = {.name = "embedding",
                                    .input_roles = "rsr",
                                    .output_roles = "r",
                                    .replaceable = INPUT_BIT(EMBEDDING_BASE),
                                    .gradient = broadcast_gradient,
                                    .only_copies = true};

tensor_view emit_broadcast(step_graph *g, tensor_view x, tensor_view base, tensor_type rows)
{
    tensor_view table = viewed_as(emit_convert(g, x, TRAINRT_F32), TYPE(TRAINRT_F32, 1, rows.dims[1]));
    tensor_view zeros = graph_apply(g, &OP_POSITIONS, OP_SETTINGS(positions_settings, .length = 1),
                                    (view_list){0}, TYPE(TRAINRT_I32, rows.dims[0]));
    return graph_apply(g, &REPEATED_ROW, OP_SETTINGS(embedding_settings, .padding_id = SETTING_UNSET),
                       INPUTS(zeros, table, viewed_as(base, rows)), rows);
}

static trainrt_status broadcast_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[0];
    const tensor_type *residual = &query->inputs[1];
    int64_t count = ((const broadcast_settings *)query->settings)->count;
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 0, error));
    TRY(shape_expect_dtype(residual, "the residual", TRAINRT_F32, 0, error));
    if (type_is_present(residual)) {
        int64_t repeats = type_elements(residual) / type_elements(x);
        if (repeats * type_elements(x) != type_elements(residual) ||
            (count != SETTING_UNSET && count != repeats)) {
            return FAIL(error, TRAINRT_INVALID, "that many of %s do not fill the residual, which is %s",
                        type_format(x).text, type_format(residual).text);
        }
        query->results[0] = *residual;
        return TRAINRT_OK;
    }
    if (count == SETTING_UNSET || x->rank == TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID,
                    "without a residual it needs a count, and room for one more axis");
    }
    tensor_type *y = &query->results[0];
    *y = TYPE(TRAINRT_F32, count);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        y->dims[y->rank++] = x->dims[axis];
    }
    return TRAINRT_OK;
}

static void broadcast_expand(expansion *e)
{
    tensor_view x = layer_input(e, 0);
    tensor_view residual = layer_activation(e, 1);
    tensor_type y = layer_result_type(e);
    int64_t columns = type_elements(&x.type);
    assert(columns > 0);
    layer_set_result(
        e, 0, emit_broadcast(e->graph, x, residual, TYPE(y.dtype, type_elements(&y) / columns, columns)));
}

const op_def OP_BROADCAST = {
    .name = "broadcast",
    .inputs = "x, [residual]",
    .summary = "Repeats all of x, either `count` times along a new first axis or to fill the residual.",
    .required_inputs = 1,
    .most_inputs = 2,
    .settings =
        SETTINGS_DEF(broadcast_settings, SETTING(broadcast_settings, count, SETTING_UNSET, WHOLE_FROM(1))),
    .shape = broadcast_shape,
    .expand = broadcast_expand,
};
