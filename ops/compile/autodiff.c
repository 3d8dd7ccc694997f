/* Keeps each tensor's running sum of gradients. */
#include "ops/compile/autodiff.h"

#include "ops/compile/emit.h"

static graph_tensor *owner_of(const step_graph *g, tensor_view x)
{
    return g->tensors[g->tensors[x.tensor]->master];
}

bool gradient_wanted(const step_graph *g, tensor_view x)
{
    return is_present(x) && owner_of(g, x)->needs_gradient;
}

tensor_view gradient_of(const step_graph *g, tensor_view x)
{
    if (!is_present(x) || owner_of(g, x)->gradient == NO_TENSOR) {
        return NO_VIEW;
    }
    x.type.dtype = tensor_gradient_dtype(owner_of(g, x));
    return (tensor_view){owner_of(g, x)->gradient, x.type};
}

void gradient_add(step_graph *g, tensor_view x, tensor_view dx)
{
    if (!gradient_wanted(g, x)) {
        return;
    }
    graph_tensor *owner = owner_of(g, x);
    dx = emit_convert(g, viewed_as(dx, x.type), tensor_gradient_dtype(owner));
    dx = emit_add(g, dx, gradient_of(g, x));
    owner->gradient = dx.tensor;

    /* A gradient that is only passed on keeps the name that it got first. */
    graph_tensor *gradient = g->tensors[dx.tensor];
    if (gradient->producer == g->nodes[g->node_count - 1]) {
        gradient->name = graph_text(g, "%s.grad", owner->name);
    }
}

tensor_view gradient_take(step_graph *g, tensor_view x, trainrt_dtype dtype)
{
    tensor_view so_far = gradient_of(g, x);
    if (!is_present(so_far) || so_far.type.dtype != dtype) {
        return NO_VIEW;
    }
    owner_of(g, x)->gradient = NO_TENSOR;
    return so_far;
}

void autodiff_seed(step_graph *g, tensor_view loss)
{
    g->phase = PHASE_BACKWARD;
    tensor_view share = {g->loss_share, TYPE(TRAINRT_F32, 1)};
    gradient_add(g, loss, g->loss_share != NO_TENSOR ? share : emit_fill(g, loss.type, 1));
}

/* A cast weight never has a gradient of its own, so its node is passed over. */
static bool has_output_gradient(const step_graph *g, const graph_node *node)
{
    for (int32_t i = 0; i < node->signature.output_count; i++) {
        if (node->outputs[i] != NO_TENSOR && g->tensors[node->outputs[i]]->gradient != NO_TENSOR) {
            return true;
        }
    }
    return false;
}

void autodiff_node(step_graph *g, graph_node *node)
{
    if (node->phase == PHASE_FORWARD && !node->differentiated && node->op->gradient != NULL &&
        has_output_gradient(g, node)) {
        g->phase = PHASE_BACKWARD;
        g->layer = node->layer;
        g->stream = node->signature.position.stream;
        node->op->gradient(g, node);
    }
    node->differentiated = true;
}

void autodiff_early(step_graph *g, tensor_view loss, int32_t first_node)
{
    int32_t last_node = g->node_count - 1;
    autodiff_seed(g, loss);
    for (int32_t i = last_node; i >= first_node; i--) {
        autodiff_node(g, g->nodes[i]);
    }
    g->phase = PHASE_FORWARD;
}
