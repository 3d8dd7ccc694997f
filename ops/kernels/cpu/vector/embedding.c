/* Looking up rows of a table, and the table's gradient. */
#include "ops/layers/embedding.h"
#include "ops/kernels/cpu/vector/stored.h"

static void look_up_rows(const op_call *call, int64_t first, int64_t end)
{
    const int32_t *ids = call->inputs[EMBEDDING_IDS];
    stored_array table = stored_input(call, EMBEDDING_TABLE);
    array base = input_array(call, EMBEDDING_BASE);
    array y = output_array(call, 0);
    const int64_t *dims = call->signature->inputs[EMBEDDING_TABLE].dims;
    int64_t columns = dims[1];
    for (int64_t position = first; position < end; position++) {
        int64_t row = ids[position] - call->signature->position.first_class;
        bool found = row >= 0 && row < dims[0];
        for (int64_t column = 0, at = position * columns; column < columns; column += LANES, at += LANES) {
            int64_t left = columns - column;
            floats values = found ? load_stored(table, row * columns + column, left) : splat(0);
            store(y, at, left, plus(values, base, at, left));
        }
    }
}

static void embedding(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, look_up_rows);
}

/* A thread owns rows of the table and goes through all the ids, so each row is summed in the ids' order. */
static void gather_gradient_rows(const op_call *call, int64_t first, int64_t end)
{
    array dy = input_array(call, EMBEDDING_BACKWARD_DY);
    const int32_t *ids = call->inputs[EMBEDDING_BACKWARD_IDS];
    const float *base = call->inputs[EMBEDDING_BACKWARD_BASE];
    float *dtable = call->outputs[0];
    const int64_t *dims = call->signature->inputs[EMBEDDING_BACKWARD_DY].dims;
    int64_t columns = dims[1];
    size_t bytes = (size_t)((end - first) * columns) * sizeof(float);
    if (base == NULL) {
        memset(dtable + first * columns, 0, bytes);
    } else if (base != dtable) {
        memcpy(dtable + first * columns, base + first * columns, bytes);
    }
    const embedding_settings *settings = SETTINGS_OF(embedding_settings, call->signature);
    for (int64_t position = 0; position < dims[0]; position++) {
        if (ids[position] == settings->padding_id) {
            continue;
        }
        int64_t row = ids[position] - call->signature->position.first_class;
        for (int64_t column = 0; row >= first && row < end && column < columns; column += LANES) {
            int64_t left = columns - column;
            float *sums = dtable + row * columns + column;
            store_floats(sums, left, load_floats(sums, left) + load(dy, position * columns + column, left));
        }
    }
}

static void embedding_backward(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, gather_gradient_rows);
}

const cpu_op PER_VARIANT(embedding_ops)[] = {
    CPU_OP("embedding", embedding),
    CPU_OP("embedding_backward", embedding_backward),
    END_OF_OPS,
};
