/* The operands of embeddings, the loss and the optimizers. */
#include "ops/compile/updates.h"
#include "ops/layers/embedding.h"
#include "runtime/check/conformance/ingredients.h"

/* ---- Embeddings ---- */

/* Some lie before the table's slice of the vocabulary, and some after it. */
static tensor_id token_ids(experiment *e)
{
    int64_t first = e->row->position.first_class;
    return integers(e, DIM(0), first - 1 - DIM(1) / 8, first + DIM(1) + DIM(1) / 8);
}

static void embedding(experiment *e)
{
    tensor_id ids = token_ids(e);
    tensor_id table = noise(e, F32(DIM(1), DIM(2)));
    tensor_id y = result(e, T(DIM(0), DIM(2)), JUDGE_EXACT);
    tensor_id base = base_of(e, y);
    CALL("embedding", INPUTS(ids, table, base), OUTPUTS(y));
}

static void embedding_backward(experiment *e)
{
    tensor_id dy = noise(e, T(DIM(0), DIM(2)));
    tensor_id ids = token_ids(e);
    tensor_id dtable = result(e, F32(DIM(1), DIM(2)), JUDGE_ROUNDED);
    tensor_id base = base_of(e, dtable);
    int64_t padding_id = choose(e) ? e->row->position.first_class + DIM(1) / 2 : -1;
    CALL("embedding_backward", INPUTS(dy, ids, base), OUTPUTS(dtable), WITH(embedding_settings, padding_id));
}

/* The entries lie below 1, among the rows that they name, and beyond them. */
static void redirect_ids(experiment *e)
{
    e->f32_only = true;
    tensor_id ids = integers(e, DIM(0), -2, DIM(1) + 1);
    tensor_id redirects = drawn(e, F32(DIM(1)), CONTENT_UNIFORM, 3, 4);
    tensor_id redirected = result(e, TYPE(TRAINRT_I32, DIM(0)), JUDGE_EXACT);
    CALL("redirect_ids", INPUTS(ids, redirects), OUTPUTS(redirected), WITH(redirect_settings, .count = 5))
        ->first_class = 0;
}

static void positions(experiment *e)
{
    e->f32_only = true;
    tensor_id y = result(e, TYPE(TRAINRT_I32, DIM(0)), JUDGE_EXACT);
    node_position position = {.first_row = choose(e) ? (INT64_C(1) << 33) + 5 : 0};
    *CALL("positions", OUTPUTS(y), WITH(positions_settings, .length = DIM(1))) = position;
}

recipe *const embedding_recipes[] = {embedding, embedding_backward, redirect_ids, positions, NULL};

/* ---- Loss ---- */

typedef struct {
    tensor_id logits, targets, earlier, statistics;
} gathered;

/* About a fifth are not counted. */
static tensor_id random_targets(experiment *e)
{
    int64_t classes = e->row->position.first_class + DIM(1);
    return integers(e, DIM(0), -1 - classes / 4, DIM(2) == 1 ? -1 : classes - 1);
}

/* If the row has a `first_class`, one earlier tile holds all the classes before it. */
static gathered gather_softmax(experiment *e, content kind)
{
    gathered g = {.targets = random_targets(e)};
    int64_t first_class = e->row->position.first_class;
    if (first_class > 0) {
        tensor_id lower = main_input(e, T(DIM(0), first_class), kind);
        g.earlier = result(e, F32(DIM(0), 4), JUDGE_RELATIVE);
        CALL("softmax_statistics", INPUTS(lower, g.targets, ABSENT), OUTPUTS(g.earlier))->first_class = 0;
    }
    g.logits = main_input(e, matrix(e), kind);
    g.statistics = result(e, F32(DIM(0), 4), JUDGE_RELATIVE);
    CALL("softmax_statistics", INPUTS(g.logits, g.targets, g.earlier), OUTPUTS(g.statistics));
    return g;
}

static tensor_id count_of(experiment *e, tensor_id targets)
{
    tensor_id count = result(e, F32(1), JUDGE_EXACT);
    CALL("count_targets", INPUTS(targets, ABSENT), OUTPUTS(count))->first_class = 0;
    return count;
}

static void softmax_statistics(experiment *e)
{
    gathered g = gather_softmax(e, choose(e) ? CONTENT_WHOLE : CONTENT_NORMAL);
    may_replace(e, g.statistics, g.earlier);
}

static tensor_id counter_base(experiment *e, tensor_id output)
{
    return choose(e) ? may_replace(e, output, drawn(e, F32(1), CONTENT_UNIFORM, 50, 40)) : ABSENT;
}

static void count_targets(experiment *e)
{
    e->f32_only = true;
    tensor_id targets = random_targets(e);
    tensor_id count = result(e, F32(1), JUDGE_EXACT);
    tensor_id base = counter_base(e, count);
    CALL("count_targets", INPUTS(targets, base), OUTPUTS(count))->first_class = 0;
}

static void cross_entropy(experiment *e)
{
    e->f32_only = true;
    gathered g = gather_softmax(e, CONTENT_NORMAL);
    tensor_id count = count_of(e, g.targets);
    tensor_id loss = result(e, F32(1), JUDGE_ROUNDED);
    tensor_id correct = result(e, F32(1), JUDGE_EXACT);
    tensor_id loss_base = counter_base(e, loss);
    tensor_id correct_base = counter_base(e, correct);
    CALL("cross_entropy", INPUTS(g.statistics, g.targets, count, loss_base, correct_base),
         OUTPUTS(loss, correct))
        ->first_class = 0;
}

static void cross_entropy_backward(experiment *e)
{
    gathered g = gather_softmax(e, CONTENT_NORMAL);
    tensor_id count = count_of(e, g.targets);
    tensor_id dloss = drawn(e, F32(1), CONTENT_NORMAL, 2, 0.25);
    tensor_id dlogits = result(e, matrix(e), JUDGE_ROUNDED);
    may_replace(e, dlogits, g.logits);
    CALL("cross_entropy_backward", INPUTS(g.logits, g.targets, g.statistics, count, dloss), OUTPUTS(dlogits));
}

recipe *const loss_recipes[] = {softmax_statistics, count_targets, cross_entropy, cross_entropy_backward,
                                NULL};

/* ---- Optimizers ---- */

/* Here T is the dtype of the state. A gradient has that too, or is f32. */
static tensor_id gradient_input(experiment *e, content kind)
{
    return main_input(e, choose(e) ? T(DIM(0)) : F32(DIM(0)), kind);
}

static tensor_id state(experiment *e, tensor_id tensor)
{
    e->tensors[tensor].judgement = e->tensors[tensor].type.dtype == TRAINRT_F32 ? JUDGE_ROUNDED : JUDGE_DRAWN;
    return updated(e, tensor);
}

/* A sum that is not kept may hold anything. One addition has only one right answer. */
static void accumulate(experiment *e)
{
    bool keeps = choose(e);
    tensor_id gradient = gradient_input(e, CONTENT_AWKWARD);
    tensor_id step = controls(e);
    e->tensors[step].mean = keeps;
    tensor_id sum = updated(e, drawn(e, T(DIM(0)), keeps ? CONTENT_NORMAL : CONTENT_AWKWARD, 0, 1));
    e->tensors[sum].judgement = JUDGE_EXACT;
    CALL("accumulate", INPUTS(gradient, step, sum));
}

static void clear_sum(experiment *e)
{
    e->f32_only = true;
    tensor_id step = controls(e);
    e->tensors[step].mean = choose(e);
    tensor_id sum = updated(e, drawn(e, F32(DIM(0)), CONTENT_AWKWARD, 0, 1));
    e->tensors[sum].judgement = JUDGE_EXACT;
    CALL("clear_sum", INPUTS(step, sum));
}

static void squared_norm(experiment *e)
{
    tensor_id gradient = main_input(e, T(DIM(0)), CONTENT_NORMAL);
    tensor_id norm = result(e, TYPE(TRAINRT_F64, 1), JUDGE_ROUNDED);
    tensor_id base = choose(e) ? drawn(e, TYPE(TRAINRT_F64, 1), CONTENT_POSITIVE, (double)DIM(0), 1) : ABSENT;
    may_replace(e, norm, base);
    CALL("squared_norm", INPUTS(gradient, base), OUTPUTS(norm));
}

/* The norm is about 3, so the row's `clip` decides whether it bites. */
static experiment_call update_of(experiment *e, const char *op, tensor_id first)
{
    tensor_id step = controls(e);
    e->tensors[step].deviation = (double)DIM(1);
    tensor_id norm = optional(e, drawn(e, TYPE(TRAINRT_F64, 1), CONTENT_NORMAL, 9, 0.5));
    tensor_id gradient = gradient_input(e, CONTENT_NORMAL);
    tensor_id weight = state(e, noise(e, T(DIM(0))));
    return (experiment_call){op, INPUTS(gradient, step, norm, weight, state(e, first))};
}

static void call_adamw(experiment *e, experiment_call call)
{
    update_settings settings = *SETTINGS_OF(update_settings, e->row);
    settings.beta1 = 0.9;
    settings.beta2 = 0.95;
    settings.epsilon = 1e-8;
    call.settings = (op_settings){&settings, sizeof settings};
    add_call(e, call);
}

static void adamw(experiment *e)
{
    experiment_call call = update_of(e, "adamw", main_input(e, T(DIM(0)), CONTENT_NORMAL));
    double deviation = e->tensors[call.inputs[UPDATE_GRADIENT]].deviation;
    double square = deviation * deviation;
    call.inputs[call.input_count++] = state(e, drawn(e, T(DIM(0)), CONTENT_POSITIVE, square, square / 4));
    call_adamw(e, call);
}

/* An earlier update fills the blocks, from another gradient. That may be mostly 0 and here and there 1,
 * beside which the moments of tiny gradients fall below the lowest codes. */
static void adamw_8bit(experiment *e)
{
    tensor_type type = TYPE(TRAINRT_U8, size_divide_up(DIM(0), MOMENT_BLOCK_ELEMENTS), sizeof(moment_block));
    experiment_call call = update_of(e, "adamw_8bit", drawn(e, type, CONTENT_WHOLE, 0, 0));
    experiment_call earlier = call;
    earlier.inputs[UPDATE_CONTROLS] = controls(e);
    earlier.inputs[UPDATE_WEIGHT] = noise(e, T(DIM(0)));
    earlier.inputs[UPDATE_GRADIENT] = choose(e) ? drawn(e, F32(DIM(0)), CONTENT_WHOLE, 0, 0.25)
                                                : main_input(e, F32(DIM(0)), CONTENT_NORMAL);
    call_adamw(e, earlier);
    call_adamw(e, call);
}

static void sgd(experiment *e)
{
    experiment_call call = update_of(e, "sgd", main_input(e, T(DIM(0)), CONTENT_NORMAL));
    tensor_id *momentum = &call.inputs[call.input_count - 1];
    *momentum = optional(e, *momentum);
    update_settings settings = *SETTINGS_OF(update_settings, e->row);
    settings.momentum = *momentum != ABSENT ? 0.9 : 0;
    call.settings = (op_settings){&settings, sizeof settings};
    add_call(e, call);
}

recipe *const optimizer_recipes[] = {accumulate, clear_sum, squared_norm, adamw, adamw_8bit, sgd, NULL};
