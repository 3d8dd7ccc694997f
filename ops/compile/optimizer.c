/* The optimizers' records, their state, and one node of each op that applies a gradient. */
#include "ops/compile/optimizer.h"

#include "base/size.h"
#include "base/text.h"

/* Smaller tensors, such as biases, keep wide moments, since narrowing them would save next to nothing. */
enum { FEWEST_BLOCKED_ELEMENTS = 4096 };

struct optimizer_def {
    const char *name;
    const op_def *op;
    const char *moments[MOST_MOMENTS]; /* the suffixes of its state, as PyTorch names it */
    const op_def *blocked_op;          /* if not NULL, it updates large tensors, from moment_blocks */
};

#define LEARNING_RATE SETTING_NAMED("lr", update_settings, learning_rate, 1e-3, NOT_NEGATIVE)
#define CLIP SETTING(update_settings, clip, 0, NOT_NEGATIVE)

static const op_def ADAMW = {.name = "adamw",
                             .settings =
                                 SETTINGS_DEF(update_settings, LEARNING_RATE,
                                              SETTING(update_settings, weight_decay, 0.01, NOT_NEGATIVE),
                                              SETTING(update_settings, beta1, 0.9, FROM_ZERO_BELOW_ONE),
                                              SETTING(update_settings, beta2, 0.999, FROM_ZERO_BELOW_ONE),
                                              SETTING(update_settings, epsilon, 1e-8, ABOVE_ZERO), CLIP),
                             .input_roles = "sssuuu",
                             .output_roles = ""};
static const op_def ADAMW_8BIT = {.name = "adamw_8bit", .input_roles = "sssuu", .output_roles = ""};
static const op_def SGD = {
    .name = "sgd",
    .settings =
        SETTINGS_DEF(update_settings, LEARNING_RATE, SETTING(update_settings, weight_decay, 0, NOT_NEGATIVE),
                     SETTING(update_settings, momentum, 0.9, FROM_ZERO_BELOW_ONE), CLIP),
    .input_roles = "sssuu",
    .output_roles = ""};

/* The sum is written and not read. */
static double one_pass_bytes(const op_signature *signature)
{
    return (double)type_bytes(&signature->inputs[CLEAR_SUM]);
}

const op_def OP_CLEAR_SUM = {.name = "clear_sum",
                             .input_roles = "su",
                             .output_roles = "",
                             .only_copies = true,
                             .read_bytes = one_pass_bytes};
const op_def OP_ACCUMULATE = {.name = "accumulate", .input_roles = "ssu", .output_roles = ""};
const op_def OP_SQUARED_NORM = {.name = "squared_norm", .input_roles = "sb", .output_roles = "+"};

static const optimizer_def OPTIMIZERS[] = {
    {"adamw", &ADAMW, {"exp_avg", "exp_avg_sq"}, NULL},
    {"sgd", &SGD, {"momentum_buffer"}, NULL},
    {"adamw-8bit", &ADAMW, {"exp_avg", "exp_avg_sq"}, &ADAMW_8BIT},
};

trainrt_status optimizer_choose(const char *name, const trainrt_setting *settings, int32_t setting_count,
                                optimizer *chosen, trainrt_error *error)
{
    char names[64] = "";
    for (size_t i = 0; i < COUNT_OF(OPTIMIZERS); i++) {
        const optimizer_def *def = &OPTIMIZERS[i];
        if (name == NULL || text_equal(name, def->name)) {
            *chosen = (optimizer){.def = def};
            trainrt_status status =
                settings_read(&def->op->settings, settings, setting_count, &chosen->settings, error);
            if (status != TRAINRT_OK) {
                error_add_context(error, "%s", def->name);
            }
            return status;
        }
        text_append_item(names, sizeof names, def->name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no optimizer \"%s\"; the optimizers are %s", name, names);
}

int64_t optimizer_block_elements(const optimizer *chosen, const tensor_type *weight)
{
    bool has_blocks = chosen->def != NULL && chosen->def->blocked_op != NULL;
    return has_blocks && type_elements(weight) >= FEWEST_BLOCKED_ELEMENTS ? MOMENT_BLOCK_ELEMENTS : 1;
}

/* ---- State ---- */

static int64_t bytes_of_blocks(int64_t elements)
{
    return size_divide_up(elements, MOMENT_BLOCK_ELEMENTS) * (int64_t)sizeof(moment_block);
}

/* Declares a tensor that is sliced as its parameter is. It has the parameter's type too, or is u8 with a
 * moment_block in each row. */
static const named_tensor *declare_beside(step_graph *g, const named_tensor *parameter, const char *suffix,
                                          trainrt_kind kind, bool in_blocks)
{
    int32_t count = parameter->slices.count;
    int64_t blocks = size_divide_up(type_elements(&parameter->type), MOMENT_BLOCK_ELEMENTS);
    named_tensor named = {.name = graph_text(g, "%s.%s", parameter->name, suffix),
                          .kind = kind,
                          .type =
                              in_blocks ? TYPE(TRAINRT_U8, blocks, sizeof(moment_block)) : parameter->type,
                          .slices = {GRAPH_ARRAY(g, tensor_slice, count), count}};
    for (int32_t i = 0; i < count; i++) {
        tensor_slice slice = parameter->slices.items[i];
        if (in_blocks && slice.first % MOMENT_BLOCK_ELEMENTS != 0) {
            graph_fail(g, TRAINRT_INVALID,
                       "the slices of %s cut a block of its moments; raise the slice limit", parameter->name);
        }
        if (in_blocks) {
            slice.first = bytes_of_blocks(slice.first);
            slice.elements = bytes_of_blocks(slice.elements);
        }
        const char *name = count == 1 ? named.name : graph_text(g, "%s#%d", named.name, i);
        slice.tensor =
            graph_add_tensor(g, name, TRAINRT_OPTIMIZER, TYPE(named.type.dtype, slice.elements)).tensor;
        named.slices.items[i] = slice;
    }
    return graph_add_named(g, &named);
}

static tensor_view slice_of(const named_tensor *named, int32_t index)
{
    if (named == NULL) {
        return NO_VIEW;
    }
    tensor_slice slice = named->slices.items[index];
    return (tensor_view){slice.tensor, TYPE(named->type.dtype, slice.elements)};
}

/* A parameter's random numbers follow from its name, so they are the same in every program. */
static int64_t stream_named(const char *name)
{
    uint64_t key = 0;
    for (; *name != '\0'; name++) {
        key = random_at(key, (unsigned char)*name);
    }
    return (int64_t)(key >> 1);
}

static void declare_state(step_graph *g, const optimizer *chosen, bool has_sums,
                          const named_tensor *parameter, trained_slice *slices)
{
    const optimizer_def *def = chosen->def;
    bool in_blocks = optimizer_block_elements(chosen, &parameter->type) > 1;
    const named_tensor *moments[MOST_MOMENTS] = {NULL};
    if (in_blocks) {
        moments[0] = declare_beside(g, parameter, "moments", TRAINRT_OPTIMIZER, true);
    } else if (def->op != &SGD || chosen->settings.momentum != 0) {
        for (int32_t i = 0; i < MOST_MOMENTS && def->moments[i] != NULL; i++) {
            moments[i] = declare_beside(g, parameter, def->moments[i], TRAINRT_OPTIMIZER, false);
        }
    }
    /* The planner keeps a sum as state, but users see it as a gradient, since it is not saved. */
    const named_tensor *sum =
        has_sums ? declare_beside(g, parameter, "grad_sum", TRAINRT_GRADIENT, false) : NULL;
    int64_t stream = stream_named(parameter->name);
    for (int32_t i = 0; i < parameter->slices.count; i++) {
        tensor_slice slice = parameter->slices.items[i];
        slices[slice.tensor] = (trained_slice){.weight = slice_of(parameter, i),
                                               .moments = {slice_of(moments[0], i), slice_of(moments[1], i)},
                                               .sum = slice_of(sum, i),
                                               .update = in_blocks ? def->blocked_op : def->op,
                                               .position = {.first_row = slice.first, .stream = stream}};
    }
}

trained_slice *optimizer_declare_state(step_graph *g, const optimizer *chosen, bool has_sums)
{
    trained_slice *slices = GRAPH_ARRAY(g, trained_slice, g->tensor_count);
    int32_t named_count = g->named_count;
    for (int32_t i = 0; i < named_count; i++) {
        if (g->named[i]->kind == TRAINRT_PARAMETER &&
            !g->tensors[g->named[i]->slices.items[0].tensor]->constant) {
            declare_state(g, chosen, has_sums, g->named[i], slices);
        }
    }
    return slices;
}

/* ---- Nodes ---- */

static graph_node *emit_for(step_graph *g, const trained_slice *slice, const op_def *op, op_settings settings,
                            view_list inputs, type_list outputs)
{
    g->phase = PHASE_UPDATE;
    g->layer = g->tensors[slice->weight.tensor]->name;
    graph_node *node = graph_emit(g, op, settings, inputs, outputs);
    node->signature.position = slice->position;
    return node;
}

void optimizer_emit_accumulate(step_graph *g, const trained_slice *slice, tensor_view gradient,
                               tensor_view controls)
{
    emit_for(g, slice, &OP_ACCUMULATE, NO_OP_SETTINGS, INPUTS(gradient, controls, slice->sum),
             (type_list){0});
}

tensor_view optimizer_emit_squared_norm(step_graph *g, const trained_slice *slice, tensor_view gradient,
                                        tensor_view base)
{
    return node_output(emit_for(g, slice, &OP_SQUARED_NORM, NO_OP_SETTINGS, INPUTS(gradient, base),
                                OUTPUTS(TYPE(TRAINRT_F64, 1))),
                       0);
}

void optimizer_emit_update(step_graph *g, const optimizer *chosen, const trained_slice *slice,
                           tensor_view gradient, tensor_view controls, tensor_view squared_norm)
{
    view_list inputs =
        INPUTS(gradient, controls, squared_norm, slice->weight, slice->moments[0], slice->moments[1]);
    inputs.count -= is_present(slice->moments[1]) ? 0 : 1;
    emit_for(g, slice, slice->update, (op_settings){&chosen->settings, sizeof chosen->settings}, inputs,
             (type_list){0});
}
