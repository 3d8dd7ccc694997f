/* Runs the passes that build a step graph. A failure in any of them jumps back to here. */
#include "ops/program.h"

#include "base/memory.h"
#include "ops/compile/autodiff.h"
#include "ops/compile/expand.h"
#include "ops/compile/update_pass.h"
#include "ops/group/group.h"
#include "ops/slice/slice.h"

/* Walks the forward nodes backwards. A weight's gradient is whole once its first reader has been passed. */
static void differentiate(step_graph *g, tensor_view loss, optimizer_pass *updates)
{
    if (!gradient_wanted(g, loss)) {
        graph_fail(g, TRAINRT_INVALID, "the loss depends on no parameter that can be trained");
    }
    int32_t last_forward = g->node_count - 1;
    g->layer = "loss";
    autodiff_seed(g, loss);
    for (int32_t index = last_forward; index >= 0; index--) {
        graph_node *node = g->nodes[index];
        autodiff_node(g, node);
        for (int32_t i = 0; i < node->signature.input_count; i++) {
            if (node->inputs[i] != NO_TENSOR && g->tensors[node->inputs[i]]->first_reader == node) {
                optimizer_take_gradient(updates, node_input(node, i));
            }
        }
    }
    optimizer_finish(updates);
}

static void run_passes(const trainrt_graph *model, const program_options *options, step_graph *whole,
                       step_graph *sliced)
{
    whole->successor = sliced;
    expansion *layers = expansion_begin(whole, model, options);
    optimizer_pass *updates = optimizer_begin(whole, &options->optimizer, options->accumulates);
    tensor_view loss = expansion_run(layers);
    if (program_trains(options)) {
        differentiate(whole, loss, updates);
    }
    slice_graph(whole, options->slice_limit_bytes, sliced);
    if (options->accumulates) {
        group_graph(sliced, options, whole);
    }
}

static bool try_passes(const trainrt_graph *model, const program_options *options, step_graph *whole,
                       step_graph *sliced, trainrt_error *error)
{
    jmp_buf escape;
    whole->escape = sliced->escape = &escape;
    whole->error = sliced->error = error;
    bool succeeded = false;
    if (setjmp(escape) == 0) {
        run_passes(model, options, whole, sliced);
        succeeded = true;
    }
    whole->escape = sliced->escape = NULL;
    whole->error = sliced->error = NULL;
    return succeeded;
}

trainrt_status program_build(const trainrt_graph *model, const program_options *options, step_graph **built,
                             trainrt_error *error)
{
    TRY(trainrt_graph_status(model, error));
    if (model->loss == NO_VALUE) {
        return FAIL(error, TRAINRT_INVALID, "the graph has no loss; name one with trainrt_graph_loss");
    }
    step_graph *whole = NEW(step_graph);
    step_graph *sliced = NEW(step_graph);
    trainrt_error failure = {0};
    if (whole == NULL || sliced == NULL) {
        error_set(&failure, TRAINRT_OUT_OF_MEMORY, "out of host memory");
    } else if (try_passes(model, options, whole, sliced, &failure)) {
        graph_destroy(whole);
        *built = sliced;
        return TRAINRT_OK;
    }
    graph_destroy(whole);
    graph_destroy(sliced);
    return FAIL(error, failure.status, "%s", failure.message);
}
