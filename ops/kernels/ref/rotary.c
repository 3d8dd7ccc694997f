/* Reference kernels for rotary position embeddings. */
#include "ops/layers/rotary.h"
#include "ops/kernels/ref/family.h"

REF_KERNEL(rotary_table)
{
    ref_tensor table = ref_output(call, 0);
    ref_tensor positions = ref_input(call, 0);
    int64_t pairs = table.columns / 2;
    for (int64_t row = 0; row < table.rows; row++) {
        int64_t position = positions.data != NULL ? (int64_t)ref_get(&positions, row) : row;
        for (int64_t pair = 0; pair < pairs; pair++) {
            double angle = rotary_angle(*SETTINGS_OF(rotary_scaling, call->signature), position, pair, pairs);
            ref_put(&table, row * table.columns + pair, cos(angle));
            ref_put(&table, row * table.columns + pairs + pair, sin(angle));
        }
    }
}

/* When a query and a key are both turned by their positions, their product depends on the distance between
 * those positions, and not on where they lie. */
REF_KERNEL(rotary)
{
    const rotation_settings *settings = SETTINGS_OF(rotation_settings, call->signature);
    ref_tensor x = ref_input(call, ROTARY_X);
    ref_tensor table = ref_input(call, ROTARY_TABLE);
    ref_tensor y = ref_output(call, 0);
    int64_t pairs = table.columns / 2;
    for (int64_t start = 0; start < x.elements; start += table.columns) {
        int64_t table_at =
            (rotary_first_table_row(call->signature) + start / x.columns) % table.rows * table.columns;
        for (int64_t pair = 0; pair < pairs; pair++) {
            double cosine = ref_get(&table, table_at + pair);
            double sine = ref_get(&table, table_at + pairs + pair) * settings->direction;
            double first = ref_get(&x, start + pair);
            double second = ref_get(&x, start + pairs + pair);
            ref_put(&y, start + pair, first * cosine - second * sine);
            ref_put(&y, start + pairs + pair, second * cosine + first * sine);
        }
    }
}

const op_kernel ref_rotary_kernels[] = {
    {.op = "rotary_table", .run = run_rotary_table},
    {.op = "rotary", .run = run_rotary},
    {.op = NULL},
};
