/* Reference kernels in which each output element comes from one element of each input. */
#include "ops/layers/elementwise.h"
#include "base/size.h"
#include "ops/compile/primitives.h"
#include "ops/kernels/ref/family.h"

REF_KERNEL(fill)
{
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, SETTINGS_OF(fill_settings, call->signature)->value);
    }
}

REF_KERNEL(convert)
{
    ref_tensor x = ref_input(call, 0);
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, ref_get(&x, i));
    }
}

REF_KERNEL(add)
{
    ref_tensor a = ref_input(call, 0);
    ref_tensor b = ref_input(call, 1);
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, ref_get(&a, i) + ref_get(&b, i));
    }
}

REF_KERNEL(multiply)
{
    ref_tensor a = ref_input(call, 0);
    ref_tensor b = ref_input(call, 1);
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, ref_get(&a, i) * ref_get(&b, i));
    }
}

REF_KERNEL(concat)
{
    ref_tensor y = ref_output(call, 0);
    int64_t element_bytes = dtype_element_bytes(y.dtype);
    int64_t place =
        -SETTINGS_OF(concat_settings, call->signature)->start; /* the column of y at which the input begins */
    for (int32_t input = 0; input < call->signature->input_count; input++) {
        ref_tensor x = ref_input(call, input);
        int64_t first = size_max(place, 0);
        int64_t count = size_min(place + x.columns, y.columns) - first;
        for (int64_t row = 0; count > 0 && row < y.rows; row++) {
            memcpy((char *)y.data + (row * y.columns + first) * element_bytes,
                   (const char *)x.data + (row * x.columns + first - place) * element_bytes,
                   (size_t)(count * element_bytes));
        }
        place += x.columns;
    }
}

/* The slope is 0 or 1, so one bit an element is all that backward needs. */
REF_KERNEL(relu)
{
    ref_tensor x = ref_input(call, 0);
    ref_tensor y = ref_output(call, 0);
    ref_tensor mask = ref_output(call, 1);
    for (int64_t row = 0; row < y.rows; row++) {
        for (int64_t column = 0; column < y.columns; column++) {
            double value = ref_get(&x, row * y.columns + column);
            ref_put(&y, row * y.columns + column, value <= 0 ? 0 : value);
            ref_put_bit(&mask, row, column, value > 0);
        }
    }
}

REF_KERNEL(relu_backward)
{
    ref_tensor dy = ref_input(call, 0);
    ref_tensor mask = ref_input(call, 1);
    ref_tensor dx = ref_output(call, 0);
    for (int64_t row = 0; row < dx.rows; row++) {
        for (int64_t column = 0; column < dx.columns; column++) {
            int64_t at = row * dx.columns + column;
            ref_put(&dx, at, ref_get_bit(&mask, row, column) ? ref_get(&dy, at) : 0);
        }
    }
}

/* Scaling what is kept leaves the mean as it was, so evaluation can simply skip the op. */
REF_KERNEL(dropout)
{
    const dropout_settings *settings = SETTINGS_OF(dropout_settings, call->signature);
    ref_tensor x = ref_input(call, DROPOUT_X);
    ref_tensor y = ref_output(call, 0);
    for (int64_t row = 0; row < y.rows; row++) {
        uint64_t key = dropout_row_key(call->inputs[DROPOUT_CONTROLS], call->signature->position.stream,
                                       call->signature->position.first_row + row);
        for (int64_t column = 0; column < y.columns; column++) {
            int64_t at = row * y.columns + column;
            double factor = ref_dropout_factor(key, column, settings->probability);
            ref_put(&y, at, factor > 0 ? ref_get(&x, at) * factor : 0);
        }
    }
}

const op_kernel ref_elementwise_kernels[] = {
    {.op = "fill", .run = run_fill},
    {.op = "convert", .run = run_convert},
    {.op = "add", .run = run_add},
    {.op = "concat", .run = run_concat},
    {.op = "relu", .run = run_relu},
    {.op = "relu_backward", .run = run_relu_backward},
    {.op = "dropout", .run = run_dropout},
    {.op = "multiply", .run = run_multiply},
    {.op = NULL},
};
