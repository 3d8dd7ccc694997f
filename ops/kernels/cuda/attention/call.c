/* Finding the heads in the operands of attention. */
#include "ops/kernels/cuda/attention/call.h"

/* A part of `operands`, which are q, k and v, or their gradients, or the bases of those. */
static head_view view_of_part(const attention_layout *layout, int part, void *const *operands,
                              trainrt_dtype dtype)
{
    const attention_part *where = &layout->parts[part];
    void *data = operands[where->operand];
    int64_t rows = part == ATTENTION_Q ? layout->queries : layout->keys;
    return (head_view){data != NULL ? offset_by(data, where->first_column * dtype_element_bytes(dtype))
                                    : NULL,
                       dtype,
                       0,
                       rows * where->row_stride,
                       layout->width,
                       where->row_stride};
}

static head_view view_like_y(const attention_problem *problem, void *data, trainrt_dtype dtype)
{
    return heads_side_by_side(data, dtype, problem->layout.queries, problem->settings.heads,
                              problem->layout.width);
}

static head_view view_like_lse(const attention_problem *problem, void *data)
{
    return number_for_each_row(data, problem->layout.queries, problem->settings.heads);
}

attention_call attention_call_of(const attention_problem *problem, void *const *inputs, void *const *outputs)
{
    const attention_layout *layout = &problem->layout;
    attention_call call = {.ranges = inputs[ATTENTION_RANGES], .controls = inputs[ATTENTION_CONTROLS]};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        call.parts[part] = view_of_part(layout, part, inputs, problem->dtype);
    }
    if (!problem->backward) {
        call.results[0] = view_like_y(problem, outputs[0], problem->result_dtype);
        call.bases[0] = view_like_y(problem, inputs[ATTENTION_Y_BASE], problem->result_dtype);
        call.lse = view_like_lse(problem, outputs[1]);
        call.lse_base = view_like_lse(problem, inputs[ATTENTION_LSE_BASE]);
        return call;
    }
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        call.results[part] = view_of_part(layout, part, outputs, problem->result_dtype);
        call.bases[part] =
            view_of_part(layout, part, &inputs[ATTENTION_BACKWARD_DQ_BASE], problem->result_dtype);
    }
    call.y = view_like_y(problem, inputs[ATTENTION_BACKWARD_Y], problem->dtype);
    call.dy = view_like_y(problem, inputs[ATTENTION_BACKWARD_DY], problem->dtype);
    call.lse = view_like_lse(problem, inputs[ATTENTION_BACKWARD_LSE]);
    return call;
}
