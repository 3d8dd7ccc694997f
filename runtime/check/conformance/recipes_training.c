/* The operands of sequence ops, the loss and the optimizers. */
#include "runtime/check/conformance/ingredients.h"

/* ---- Sequences ---- */

/* Some lie before the table's slice of the vocabulary, and some after it. */
static operand token_ids(experiment *e)
{
    int64_t first = e->setting->attributes.first_class;
    return integers(e, DIM(0), first - 1 - DIM(1) / 8, first + DIM(1) + DIM(1) / 8);
}

static void embedding(experiment *e)
{
    operand ids = token_ids(e);
    operand table = noise(e, F32(DIM(1), DIM(2)));
    operand y = result(e, T(DIM(0), DIM(2)), JUDGE_EXACT);
    operand base = base_of(e, y);
    CALL("embedding", INPUTS(ids, table, base), OUTPUTS(y));
}

static void embedding_backward(experiment *e)
{
    operand dy = noise(e, T(DIM(0), DIM(2)));
    operand ids = token_ids(e);
    operand dtable = result(e, F32(DIM(1), DIM(2)), JUDGE_ROUNDED);
    operand base = base_of(e, dtable);
    op_attributes *attributes = CALL("embedding_backward", INPUTS(dy, ids, base), OUTPUTS(dtable));
    attributes->has_padding_id = choose(e);
    attributes->padding_id = attributes->first_class + DIM(1) / 2;
}

/* The entries lie below 1, among the rows that they name, and beyond them. */
static void redirect_ids(experiment *e)
{
    e->f32_only = true;
    operand ids = integers(e, DIM(0), -2, DIM(1) + 1);
    operand redirects = drawn(e, F32(DIM(1)), CONTENT_UNIFORM, 3, 4);
    operand redirected = result(e, TYPE(TRAINRT_I32, DIM(0)), JUDGE_EXACT);
    *CALL("redirect_ids", INPUTS(ids, redirects), OUTPUTS(redirected)) = (op_attributes){.count = 5};
}

static void positions(experiment *e)
{
    e->f32_only = true;
    operand y = result(e, TYPE(TRAINRT_I32, DIM(0)), JUDGE_EXACT);
    op_attributes *attributes = CALL("positions", OUTPUTS(y));
    *attributes = (op_attributes){.count = DIM(1), .first_row = choose(e) ? (INT64_C(1) << 33) + 5 : 0};
}

recipe *const embedding_recipes[] = {embedding, embedding_backward, redirect_ids, positions, NULL};

static operand tabulate_angles(experiment *e)
{
    operand table = result(e, F32(DIM(3), DIM(2)), JUDGE_ROUNDED);
    CALL("rotary_table", OUTPUTS(table));
    return table;
}

static void rotary_table(experiment *e)
{
    e->f32_only = true;
    tabulate_angles(e);
}

static void rotary(experiment *e)
{
    operand table = tabulate_angles(e);
    operand y = result(e, T(DIM(0), DIM(1) * DIM(2)), JUDGE_ROUNDED);
    operand x = may_replace(e, y, noise(e, e->tensors[y].type));
    CALL("rotary", INPUTS(x, table), OUTPUTS(y))->value = choose(e) ? -1 : 1;
}

recipe *const rotary_recipes[] = {rotary_table, rotary, NULL};

static void attention(experiment *e)
{
    const op_attributes *attributes = &e->setting->attributes;
    int64_t all_heads = attributes->heads + 2 * attributes->key_heads;
    operand qkv = main_input(e, T(DIM(0), DIM(1), all_heads * DIM(2)), CONTENT_NORMAL);
    operand step = attributes->probability > 0 ? controls(e) : ABSENT;
    operand y = result(e, T(DIM(0), DIM(1), attributes->heads * DIM(2)), JUDGE_CHAINED);
    operand lse = result(e, F32(DIM(0), attributes->heads, DIM(1)), JUDGE_ROUNDED);
    CALL("attention", INPUTS(qkv, step), OUTPUTS(y, lse));
}

static void attention_backward(experiment *e)
{
    attention(e);
    const experiment_call *forward = experiment_subject(e);
    operand qkv = forward->inputs[0];
    operand y = forward->outputs[0];
    operand dy = noise(e, e->tensors[y].type);
    operand dqkv = result(e, e->tensors[qkv].type, JUDGE_CHAINED);
    CALL("attention_backward", INPUTS(dy, qkv, y, forward->outputs[1], forward->inputs[1]), OUTPUTS(dqkv));
}

recipe *const attention_recipes[] = {attention, attention_backward, NULL};

/* ---- Loss ---- */

typedef struct {
    operand logits, targets, earlier, statistics;
} gathered;

/* About a fifth are not counted. */
static operand random_targets(experiment *e)
{
    int64_t classes = e->setting->attributes.first_class + DIM(1);
    return integers(e, DIM(0), -1 - classes / 4, DIM(2) == 1 ? -1 : classes - 1);
}

/* If the row has a `first_class`, one earlier tile holds all the classes before it. */
static gathered gather_softmax(experiment *e, content kind)
{
    gathered g = {.targets = random_targets(e)};
    int64_t first_class = e->setting->attributes.first_class;
    if (first_class > 0) {
        operand lower = main_input(e, T(DIM(0), first_class), kind);
        g.earlier = result(e, F32(DIM(0), 4), JUDGE_RELATIVE);
        CALL("softmax_statistics", INPUTS(lower, g.targets, ABSENT), OUTPUTS(g.earlier))->first_class = 0;
    }
    g.logits = main_input(e, matrix(e), kind);
    g.statistics = result(e, F32(DIM(0), 4), JUDGE_RELATIVE);
    CALL("softmax_statistics", INPUTS(g.logits, g.targets, g.earlier), OUTPUTS(g.statistics));
    return g;
}

static operand count_of(experiment *e, operand targets)
{
    operand count = result(e, F32(1), JUDGE_EXACT);
    CALL("count_targets", INPUTS(targets, ABSENT), OUTPUTS(count))->first_class = 0;
    return count;
}

static void softmax_statistics(experiment *e)
{
    gathered g = gather_softmax(e, choose(e) ? CONTENT_WHOLE : CONTENT_NORMAL);
    may_replace(e, g.statistics, g.earlier);
}

static operand counter_base(experiment *e, operand output)
{
    return choose(e) ? may_replace(e, output, drawn(e, F32(1), CONTENT_UNIFORM, 50, 40)) : ABSENT;
}

static void count_targets(experiment *e)
{
    e->f32_only = true;
    operand targets = random_targets(e);
    operand count = result(e, F32(1), JUDGE_EXACT);
    operand base = counter_base(e, count);
    CALL("count_targets", INPUTS(targets, base), OUTPUTS(count))->first_class = 0;
}

static void cross_entropy(experiment *e)
{
    e->f32_only = true;
    gathered g = gather_softmax(e, CONTENT_NORMAL);
    operand count = count_of(e, g.targets);
    operand loss = result(e, F32(1), JUDGE_ROUNDED);
    operand correct = result(e, F32(1), JUDGE_EXACT);
    operand loss_base = counter_base(e, loss);
    operand correct_base = counter_base(e, correct);
    CALL("cross_entropy", INPUTS(g.statistics, g.targets, count, loss_base, correct_base),
         OUTPUTS(loss, correct))
        ->first_class = 0;
}

static void cross_entropy_backward(experiment *e)
{
    gathered g = gather_softmax(e, CONTENT_NORMAL);
    operand count = count_of(e, g.targets);
    operand dloss = drawn(e, F32(1), CONTENT_NORMAL, 2, 0.25);
    operand dlogits = result(e, matrix(e), JUDGE_ROUNDED);
    may_replace(e, dlogits, g.logits);
    CALL("cross_entropy_backward", INPUTS(g.logits, g.targets, g.statistics, count, dloss), OUTPUTS(dlogits));
}

recipe *const loss_recipes[] = {softmax_statistics, count_targets, cross_entropy, cross_entropy_backward,
                                NULL};

/* ---- Optimizers ---- */

/* A sum that is not kept may hold anything. */
static void accumulate(experiment *e)
{
    e->f32_only = true;
    bool keeps = choose(e);
    operand gradient = noise(e, F32(DIM(0)));
    operand step = controls(e);
    e->tensors[step].mean = keeps;
    operand sum = updated(e, drawn(e, F32(DIM(0)), keeps ? CONTENT_NORMAL : CONTENT_AWKWARD, 0, 1));
    CALL("accumulate", INPUTS(gradient, step, sum));
}

static void squared_norm(experiment *e)
{
    e->f32_only = true;
    operand gradient = main_input(e, F32(DIM(0)), CONTENT_NORMAL);
    operand norm = result(e, TYPE(TRAINRT_F64, 1), JUDGE_ROUNDED);
    operand base = choose(e) ? drawn(e, TYPE(TRAINRT_F64, 1), CONTENT_POSITIVE, (double)DIM(0), 1) : ABSENT;
    may_replace(e, norm, base);
    CALL("squared_norm", INPUTS(gradient, base), OUTPUTS(norm));
}

/* The norm is about 3, so the row's `clip` decides whether it bites. */
static experiment_call update_of(experiment *e, const char *op)
{
    e->f32_only = true;
    operand gradient = main_input(e, F32(DIM(0)), CONTENT_NORMAL);
    operand step = controls(e);
    operand norm = optional(e, drawn(e, TYPE(TRAINRT_F64, 1), CONTENT_NORMAL, 9, 0.5));
    operand weight = updated(e, noise(e, F32(DIM(0))));
    operand first = updated(e, main_input(e, F32(DIM(0)), CONTENT_NORMAL));
    return (experiment_call){op, INPUTS(gradient, step, norm, weight, first)};
}

static void adamw(experiment *e)
{
    experiment_call call = update_of(e, "adamw");
    double deviation = e->tensors[call.inputs[0]].deviation;
    double square = deviation * deviation;
    call.inputs[call.input_count++] = updated(e, drawn(e, F32(DIM(0)), CONTENT_POSITIVE, square, square / 4));
    op_attributes *attributes = add_call(e, call);
    attributes->beta1 = 0.9;
    attributes->beta2 = 0.95;
    attributes->epsilon = 1e-8;
}

static void sgd(experiment *e)
{
    experiment_call call = update_of(e, "sgd");
    operand *momentum = &call.inputs[call.input_count - 1];
    *momentum = optional(e, *momentum);
    add_call(e, call)->momentum = *momentum != ABSENT ? 0.9 : 0;
}

recipe *const optimizer_recipes[] = {accumulate, squared_norm, adamw, sgd, NULL};
