/* Kernels in which each output element comes from one element of each input. */
#include "ops/layers/elementwise.h"
#include "ops/compile/primitives.h"
#include "ops/kernels/cpu/vector/vector.h"

/* Defines the op `name` from the function that does a range of its rows. */
#define BY_ROWS(name)                                                                                        \
    static void name(const op_call *call)                                                                    \
    {                                                                                                        \
        for_rows_of(call, call->signature->outputs, name##_rows);                                            \
    }

static void fill_range(const op_call *call, int64_t first, int64_t end)
{
    array y = output_array(call, 0);
    floats value = splat((float)SETTINGS_OF(fill_settings, call->signature)->value);
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, value);
    }
}

static void add_range(const op_call *call, int64_t first, int64_t end)
{
    array a = input_array(call, 0);
    array b = input_array(call, 1);
    array y = output_array(call, 0);
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, load(a, at, end - at) + load(b, at, end - at));
    }
}

static void multiply_range(const op_call *call, int64_t first, int64_t end)
{
    array a = input_array(call, 0);
    array b = input_array(call, 1);
    array y = output_array(call, 0);
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, load(a, at, end - at) * load(b, at, end - at));
    }
}

static void relu_rows(const op_call *call, int64_t first, int64_t end)
{
    array x = input_array(call, 0);
    array y = output_array(call, 0);
    uint8_t *mask = call->outputs[1];
    int64_t columns = call->signature->outputs[0].dims[1];
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t left = columns - column;
            floats values = load(x, row * columns + column, left);
            store(y, row * columns + column, left, rectify(values));
            if (mask != NULL) {
                store_mask(mask + row * mask_row_bytes(columns), column, left, values > 0);
            }
        }
    }
}

static void relu_backward_rows(const op_call *call, int64_t first, int64_t end)
{
    array dy = input_array(call, 0);
    const uint8_t *mask = call->inputs[1];
    array dx = output_array(call, 0);
    int64_t columns = call->signature->outputs[0].dims[1];
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t left = columns - column;
            integers passed = load_mask(mask + row * mask_row_bytes(columns), column, left);
            store(dx, row * columns + column, left, keep(passed, load(dy, row * columns + column, left)));
        }
    }
}

static void dropout_rows(const op_call *call, int64_t first, int64_t end)
{
    const dropout_settings *settings = SETTINGS_OF(dropout_settings, call->signature);
    array x = input_array(call, DROPOUT_X);
    array y = output_array(call, 0);
    int64_t columns = call->signature->outputs[0].dims[1];
    uint32_t threshold = dropout_threshold(settings->probability);
    float factor = (float)(1 / (1 - settings->probability));
    for (int64_t row = first; row < end; row++) {
        uint64_t key = dropout_row_key(call->inputs[DROPOUT_CONTROLS], call->signature->position.stream,
                                       call->signature->position.first_row + row);
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t at = row * columns + column;
            integers kept = dropout_keeps(splat_word((uint32_t)key), splat_word((uint32_t)(key >> 32)),
                                          (words)lane_numbers() + (uint32_t)column, threshold);
            store(y, at, columns - column, keep(kept, load(x, at, columns - column) * factor));
        }
    }
}

BY_ELEMENTS(fill)
BY_ELEMENTS(add)
BY_ELEMENTS(multiply)
BY_ROWS(relu)
BY_ROWS(relu_backward)
BY_ROWS(dropout)

const cpu_op PER_VARIANT(elementwise_ops)[] = {
    CPU_OP("fill", fill),
    CPU_OP("add", add),
    CPU_OP("dropout", dropout),
    CPU_OP("relu", relu),
    CPU_OP("relu_backward", relu_backward),
    CPU_OP("multiply", multiply),
    END_OF_OPS,
};
