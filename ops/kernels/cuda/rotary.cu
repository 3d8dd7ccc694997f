/* Rotary position embeddings: the table of angles, and turning pairs of elements by them. */
#include "ops/kernels/cuda/pack.cuh"
#include "ops/layers/rotary.h"

/* sincos would reduce a large angle through an array in local memory, which sincospi does not need. */
KERNEL table_kernel(int64_t rows, int64_t pairs, rotary_scaling scaling, const int32_t *positions,
                    float *table)
{
    int64_t row = thread_index() / pairs;
    int64_t pair = thread_index() - row * pairs;
    if (row < rows) {
        int64_t position = positions != nullptr ? positions[row] : row;
        double sine;
        double cosine;
        sincospi(rotary_angle(scaling, position, pair, pairs) * M_1_PI, &sine, &cosine);
        table[2 * row * pairs + pair] = (float)cosine;
        table[(2 * row + 1) * pairs + pair] = (float)sine;
    }
}

static trainrt_status run_table(const op_call *call, trainrt_error *error)
{
    matrix_shape table = rows_of(call->signature->outputs[0]);
    int64_t pairs = table.columns / 2;
    return launch(context_of(call), error, table_kernel, thread_for_each(table.rows * pairs), table.rows,
                  pairs, *SETTINGS_OF(rotary_scaling, call->signature), input(call, 0), output(call, 0));
}

struct turning {
    int64_t heads;
    int64_t first_row;
    int64_t positions;
    float direction;
};

/* `shape` has a row for each head and a column for each pair. In memory such a row is two: the pairs' first
 * elements and then their second ones. So is a row of the table. */
template <typename Layout>
KERNEL rotary_kernel(matrix_shape shape, turning turn, const void *x, const void *table, void *y)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    int64_t position = (turn.first_row + where.row / turn.heads) % turn.positions;
    pack cosine = Layout::f32::load(table, Layout::locate(shape, 2 * position, where.column));
    pack sine = Layout::f32::load(table, Layout::locate(shape, 2 * position + 1, where.column)) *
                repeated(turn.direction);
    place of_first = Layout::locate(shape, 2 * where.row, where.column);
    place of_second = Layout::locate(shape, 2 * where.row + 1, where.column);
    pack first = Layout::load(x, of_first);
    pack second = Layout::load(x, of_second);
    Layout::store(y, of_first, first * cosine - second * sine);
    Layout::store(y, of_second, second * cosine + first * sine);
}

static trainrt_status run_rotary(const op_call *call, trainrt_error *error)
{
    const rotation_settings *settings = SETTINGS_OF(rotation_settings, call->signature);
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape table = rows_of(call->signature->inputs[ROTARY_TABLE]);
    matrix_shape shape = shape_of(type_elements(&type) / table.columns, table.columns / 2);
    turning turn = {type_last_dim(&type) / table.columns, rotary_first_table_row(call->signature), table.rows,
                    (float)settings->direction};
    return LAUNCH_ON_PACKS(context_of(call), error, rotary_kernel, type.dtype, shape, turn,
                           input(call, ROTARY_X), input(call, ROTARY_TABLE), output(call, 0));
}

extern "C" const op_kernel cuda_rotary_kernels[] = {
    {"rotary_table", nullptr, run_table, nullptr},
    {"rotary", nullptr, run_rotary, nullptr},
    {},
};
