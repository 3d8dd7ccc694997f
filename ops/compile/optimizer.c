/* AdamW and SGD as nodes, and clipping by the global norm. */
#include "ops/compile/optimizer.h"

#include "base/text.h"
#include "ops/compile/autodiff.h"

/* A weight's state: its moments, and then the sum of its gradients. */
enum { MOST_MOMENTS = 2, GRADIENT_SUM = MOST_MOMENTS, STATE_COUNT };

struct optimizer_def {
    op_def op;
    const char *moments[MOST_MOMENTS]; /* the suffixes of its state, as PyTorch names it */
};

#define LEARNING_RATE SETTING_NAMED("lr", update_settings, learning_rate, 1e-3, NOT_NEGATIVE)
#define CLIP SETTING(update_settings, clip, 0, NOT_NEGATIVE)

static const optimizer_def ADAMW = {
    .op = {.name = "adamw",
           .settings = SETTINGS_DEF(update_settings, LEARNING_RATE,
                                    SETTING(update_settings, weight_decay, 0.01, NOT_NEGATIVE),
                                    SETTING(update_settings, beta1, 0.9, FROM_ZERO_BELOW_ONE),
                                    SETTING(update_settings, beta2, 0.999, FROM_ZERO_BELOW_ONE),
                                    SETTING(update_settings, epsilon, 1e-8, ABOVE_ZERO), CLIP),
           .input_roles = "sssuuu",
           .output_roles = ""},
    .moments = {"exp_avg", "exp_avg_sq"},
};
static const optimizer_def SGD = {
    .op = {.name = "sgd",
           .settings = SETTINGS_DEF(update_settings, LEARNING_RATE,
                                    SETTING(update_settings, weight_decay, 0, NOT_NEGATIVE),
                                    SETTING(update_settings, momentum, 0.9, FROM_ZERO_BELOW_ONE), CLIP),
           .input_roles = "sssuu",
           .output_roles = ""},
    .moments = {"momentum_buffer"},
};
static const optimizer_def *const OPTIMIZERS[] = {&ADAMW, &SGD};

static const op_def ACCUMULATE = {.name = "accumulate", .input_roles = "ssu", .output_roles = ""};
static const op_def SQUARED_NORM = {.name = "squared_norm", .input_roles = "sb", .output_roles = "+"};

trainrt_status optimizer_choose(const char *name, const trainrt_setting *settings, int32_t setting_count,
                                optimizer *chosen, trainrt_error *error)
{
    char names[64] = "";
    for (size_t i = 0; i < COUNT_OF(OPTIMIZERS); i++) {
        const op_def *op = &OPTIMIZERS[i]->op;
        if (name == NULL || text_equal(name, op->name)) {
            *chosen = (optimizer){.def = OPTIMIZERS[i]};
            trainrt_status status =
                settings_read(&op->settings, settings, setting_count, &chosen->settings, error);
            if (status != TRAINRT_OK) {
                error_add_context(error, "%s", op->name);
            }
            return status;
        }
        text_append_item(names, sizeof names, op->name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no optimizer \"%s\"; the optimizers are %s", name, names);
}

/* One slice of a trained parameter. */
typedef struct {
    tensor_view weight;
    tensor_view state[STATE_COUNT];
    tensor_view gradient;
} trained_slice;

struct optimizer_pass {
    step_graph *graph;
    const optimizer *optimizer;
    bool accumulates;
    bool updates;
    /* By tensor id, up to `slice_count`. The weight is absent where a tensor is not trained. */
    trained_slice *slices;
    int32_t slice_count;
    trained_slice **waiting; /* their updates wait for the global norm */
    int32_t waiting_count;
    tensor_view squared_norm;
};

/* Declares one moment of a parameter, or its sum of gradients. The planner keeps that sum as state, but users
 * see it as a gradient, since it means nothing between steps and is not saved. */
static void declare_optimizer_state(optimizer_pass *pass, const named_tensor *parameter, int32_t index)
{
    step_graph *g = pass->graph;
    const char *suffix = index == GRADIENT_SUM ? "grad_sum" : pass->optimizer->def->moments[index];
    int32_t count = parameter->slices.count;
    named_tensor named = {.name = graph_text(g, "%s.%s", parameter->name, suffix),
                          .kind = index == GRADIENT_SUM ? TRAINRT_GRADIENT : TRAINRT_OPTIMIZER,
                          .type = parameter->type,
                          .slices = {GRAPH_ARRAY(g, tensor_slice, count), count}};
    for (int32_t i = 0; i < count; i++) {
        tensor_slice slice = parameter->slices.items[i];
        const char *name = count == 1 ? named.name : graph_text(g, "%s#%d", named.name, i);
        tensor_view state =
            graph_add_tensor(g, name, TRAINRT_OPTIMIZER, TYPE(named.type.dtype, slice.elements));
        pass->slices[slice.tensor].state[index] = state;
        named.slices.items[i] = (tensor_slice){state.tensor, slice.first, slice.elements};
    }
    graph_add_named(g, &named);
}

static void declare_state(optimizer_pass *pass, const named_tensor *parameter)
{
    for (int32_t i = 0; i < parameter->slices.count; i++) {
        tensor_slice slice = parameter->slices.items[i];
        pass->slices[slice.tensor].weight =
            (tensor_view){slice.tensor, TYPE(parameter->type.dtype, slice.elements)};
    }
    const optimizer *chosen = pass->optimizer;
    bool stateless = chosen->def == &SGD && chosen->settings.momentum == 0;
    for (int32_t moment = 0; !stateless && moment < MOST_MOMENTS && chosen->def->moments[moment] != NULL;
         moment++) {
        declare_optimizer_state(pass, parameter, moment);
    }
    if (pass->accumulates) {
        declare_optimizer_state(pass, parameter, GRADIENT_SUM);
    }
}

optimizer_pass *optimizer_begin(step_graph *g, const optimizer *chosen, bool accumulates, bool updates)
{
    optimizer_pass *pass = GRAPH_ARRAY(g, optimizer_pass, 1);
    *pass = (optimizer_pass){.graph = g,
                             .optimizer = chosen,
                             .accumulates = accumulates,
                             .updates = updates,
                             .slice_count = g->tensor_count};
    pass->slices = GRAPH_ARRAY(g, trained_slice, g->tensor_count);
    pass->waiting = GRAPH_ARRAY(g, trained_slice *, g->tensor_count);
    int32_t named_count = g->named_count;
    for (int32_t i = 0; i < named_count; i++) {
        if (g->named[i]->kind == TRAINRT_PARAMETER &&
            !g->tensors[g->named[i]->slices.items[0].tensor]->constant) {
            declare_state(pass, g->named[i]);
        }
    }
    return pass;
}

static void begin_nodes_for(step_graph *g, const trained_slice *slice)
{
    g->phase = PHASE_UPDATE;
    g->layer = g->tensors[slice->weight.tensor]->name;
}

static void emit_update(const optimizer_pass *pass, const trained_slice *slice)
{
    step_graph *g = pass->graph;
    const optimizer *chosen = pass->optimizer;
    view_list inputs = INPUTS(slice->gradient, graph_controls(g), pass->squared_norm, slice->weight,
                              slice->state[0], slice->state[1]);
    inputs.count -= chosen->def->moments[1] == NULL ? 1 : 0;
    graph_emit(g, &chosen->def->op, (op_settings){&chosen->settings, sizeof chosen->settings}, inputs,
               (type_list){0});
}

void optimizer_take_gradient(optimizer_pass *pass, tensor_view x)
{
    step_graph *g = pass->graph;
    if (x.tensor >= pass->slice_count) {
        return;
    }
    trained_slice *slice = &pass->slices[x.tensor];
    if (is_present(slice->gradient) || !is_present(gradient_of(g, slice->weight))) {
        return;
    }
    slice->gradient = gradient_of(g, slice->weight);
    begin_nodes_for(g, slice);
    if (pass->accumulates) {
        tensor_view sum = slice->state[GRADIENT_SUM];
        graph_emit(g, &ACCUMULATE, NO_OP_SETTINGS, INPUTS(slice->gradient, graph_controls(g), sum),
                   (type_list){0});
        slice->gradient = sum;
    }
    if (!pass->updates) {
        return;
    }
    if (pass->optimizer->settings.clip == 0) {
        emit_update(pass, slice);
        return;
    }
    pass->squared_norm = graph_apply(g, &SQUARED_NORM, NO_OP_SETTINGS,
                                     INPUTS(slice->gradient, pass->squared_norm), TYPE(TRAINRT_F64, 1));
    pass->waiting[pass->waiting_count++] = slice;
}

/* The newest gradients go first, since they are the likeliest to be still on the device. */
void optimizer_finish(optimizer_pass *pass)
{
    while (pass->waiting_count > 0) {
        const trained_slice *slice = pass->waiting[--pass->waiting_count];
        begin_nodes_for(pass->graph, slice);
        emit_update(pass, slice);
    }
}
