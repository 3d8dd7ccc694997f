/* Applies each gradient as soon as it is whole, or with clipping once the global norm is known. */
#include "ops/compile/update_pass.h"

#include "ops/compile/autodiff.h"

struct optimizer_pass {
    step_graph *graph;
    const optimizer *optimizer;
    bool accumulates;
    trained_slice *slices;  /* by tensor id, up to `slice_count` */
    tensor_view *gradients; /* likewise; absent until one is taken */
    int32_t slice_count;
    int32_t *waiting; /* the tensors whose updates wait for the global norm */
    int32_t waiting_count;
    tensor_view squared_norm;
};

optimizer_pass *optimizer_begin(step_graph *g, const optimizer *chosen, bool accumulates)
{
    optimizer_pass *pass = GRAPH_ARRAY(g, optimizer_pass, 1);
    *pass = (optimizer_pass){
        .graph = g, .optimizer = chosen, .accumulates = accumulates, .slice_count = g->tensor_count};
    pass->gradients = GRAPH_ARRAY(g, tensor_view, g->tensor_count);
    pass->waiting = GRAPH_ARRAY(g, int32_t, g->tensor_count);
    pass->slices = optimizer_declare_state(g, chosen, accumulates);
    return pass;
}

static void emit_update(const optimizer_pass *pass, int32_t tensor)
{
    optimizer_emit_update(pass->graph, pass->optimizer, &pass->slices[tensor], pass->gradients[tensor],
                          graph_controls(pass->graph), pass->squared_norm);
}

void optimizer_take_gradient(optimizer_pass *pass, tensor_view x)
{
    step_graph *g = pass->graph;
    if (x.tensor >= pass->slice_count) {
        return;
    }
    const trained_slice *slice = &pass->slices[x.tensor];
    tensor_view *gradient = &pass->gradients[x.tensor];
    if (is_present(*gradient) || !is_present(gradient_of(g, slice->weight))) {
        return;
    }
    *gradient = gradient_of(g, slice->weight);
    if (pass->accumulates) {
        optimizer_emit_accumulate(g, slice, *gradient, graph_controls(g));
        *gradient = slice->sum;
    }
    if (pass->optimizer->settings.clip == 0) {
        emit_update(pass, x.tensor);
        return;
    }
    pass->squared_norm = optimizer_emit_squared_norm(g, slice, *gradient, pass->squared_norm);
    pass->waiting[pass->waiting_count++] = x.tensor;
}

/* The newest gradients go first, since they are the likeliest to be still on the device. */
void optimizer_finish(optimizer_pass *pass)
{
    while (pass->waiting_count > 0) {
        emit_update(pass, pass->waiting[--pass->waiting_count]);
    }
}
