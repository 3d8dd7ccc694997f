/* The records of the arithmetic primitives: fill, convert, add and sum_rows. */
#include "ops/compile/emit.h"

#include "ops/compile/autodiff.h"
#include "ops/compile/expand.h"

/* The rule of a node whose inputs each get the output's gradient as it is. */
static void pass_gradient_on(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        gradient_add(g, node_input(node, i), dy);
    }
}

static const op_def FILL = {.name = "fill", .input_roles = "", .output_roles = "r"};

tensor_view emit_fill(step_graph *g, tensor_type type, double value)
{
    tensor_type rows = as_rows((tensor_view){.type = type}).type;
    return viewed_as(graph_apply(g, &FILL, OP_SETTINGS(fill_settings, value), (view_list){0}, rows), type);
}

static const op_def CONVERT = {
    .name = "convert", .input_roles = "r", .output_roles = "r", .gradient = pass_gradient_on};

tensor_view emit_convert(step_graph *g, tensor_view x, trainrt_dtype dtype)
{
    if (!is_present(x) || x.type.dtype == dtype) {
        return x;
    }
    tensor_type converted = as_rows(x).type;
    converted.dtype = dtype;
    return viewed_as(graph_apply(g, &CONVERT, NO_OP_SETTINGS, INPUTS(as_rows(x)), converted), x.type);
}

/* It is never cut, since products need their weight in one piece and nf4 cannot be cut at every row. */
static const op_def CAST = {.name = "convert", .input_roles = "s", .output_roles = "s"};

tensor_view emit_cast(step_graph *g, tensor_view weight, trainrt_dtype dtype)
{
    tensor_type converted = as_rows(weight).type;
    converted.dtype = dtype;
    return viewed_as(graph_apply(g, &CAST, NO_OP_SETTINGS, INPUTS(as_rows(weight)), converted), weight.type);
}

extern const op_def OP_ADD;

tensor_view emit_add(step_graph *g, tensor_view a, tensor_view b)
{
    if (!is_present(b)) {
        return a;
    }
    tensor_view left = as_rows(a);
    tensor_view right = emit_convert(g, viewed_as(b, left.type), a.type.dtype);
    return viewed_as(graph_apply(g, &OP_ADD, NO_OP_SETTINGS, INPUTS(left, right), left.type), a.type);
}

/* The sum is f32 only if both inputs are, as two losses are. Otherwise it has the narrower dtype. */
static void add_expand(expansion *e)
{
    tensor_view a = layer_input(e, 0);
    tensor_view b = layer_input(e, 1);
    layer_set_result(e, 0, a.type.dtype != TRAINRT_F32 ? emit_add(e->graph, a, b) : emit_add(e->graph, b, a));
}

const op_def OP_ADD = {
    .name = "add",
    .inputs = "a, b",
    .summary = "The sum of two tensors of one shape.",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape = shape_like_both_inputs,
    .expand = add_expand,
    .input_roles = "rr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0) | INPUT_BIT(1),
    .gradient = pass_gradient_on,
};

static const op_def SUM_ROWS = {.name = "sum_rows", .input_roles = "rb", .output_roles = "+"};

tensor_view emit_sum_rows(step_graph *g, tensor_view x, tensor_view base)
{
    x = as_rows(x);
    return graph_apply(g, &SUM_ROWS, NO_OP_SETTINGS, INPUTS(x, base), TYPE(TRAINRT_F32, x.type.dims[1]));
}
