/* The operands of the ops that read a weight in the dtype that stores it. */
#include "ops/layers/embedding.h"
#include "runtime/check/conformance/ingredients.h"

static tensor_id stored_weight(experiment *e, content kind)
{
    double deviation = e->row->deviation > 0 ? e->row->deviation : 0.125;
    return drawn(e, TYPE(e->row->stored_dtype, DIM(2), DIM(1)), kind, 0, deviation);
}

static void convert(experiment *e)
{
    tensor_id weight = stored_weight(e, CONTENT_AWKWARD);
    tensor_id y = result(e, T(DIM(2), DIM(1)), JUDGE_EXACT);
    CALL("convert", INPUTS(weight), OUTPUTS(y));
}

static void embedding(experiment *e)
{
    tensor_id ids = integers(e, DIM(0), -1, DIM(2));
    tensor_id table = stored_weight(e, CONTENT_NORMAL);
    tensor_id y = result(e, T(DIM(0), DIM(1)), JUDGE_ROUNDED);
    tensor_id base = base_of(e, y);
    CALL("embedding", INPUTS(ids, table, base), OUTPUTS(y), WITH(embedding_settings, .padding_id = -1));
}

static void linear(experiment *e)
{
    tensor_id x = noise(e, T(DIM(0), DIM(1)));
    e->widened = stored_weight(e, CONTENT_NORMAL);
    tensor_id y = result(e, T(DIM(0), DIM(2)), JUDGE_PRODUCT);
    tensor_id base = base_of(e, y);
    tensor_id bias = base != ABSENT ? noise(e, F32(DIM(2))) : ABSENT;
    CALL("linear", INPUTS(x, e->widened, bias, base), OUTPUTS(y));
}

static void linear_backward_input(experiment *e)
{
    tensor_id dy = noise(e, T(DIM(0), DIM(2)));
    e->widened = stored_weight(e, CONTENT_NORMAL);
    tensor_id dx = result(e, T(DIM(0), DIM(1)), JUDGE_PRODUCT);
    tensor_id base = base_of(e, dx);
    CALL("linear_backward_input", INPUTS(dy, e->widened, base), OUTPUTS(dx));
}

recipe *const stored_recipes[] = {convert, embedding, linear, linear_backward_input, NULL};
