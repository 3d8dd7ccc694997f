/* Rotary position embeddings, with a vector across a head's pairs. */
#include "ops/layers/rotary.h"
#include "ops/kernels/cpu/vector/vector.h"

static void tabulate_rows(const op_call *call, int64_t first, int64_t end)
{
    const int32_t *positions = call->inputs[0];
    float *table = call->outputs[0];
    int64_t pairs = call->signature->outputs[0].dims[1] / 2;
    for (int64_t pair = 0; pair < pairs; pair++) {
        float frequency = rotary_angle(*SETTINGS_OF(rotary_scaling, call->signature), 1, pair, pairs);
        for (int64_t row = first; row < end; row++) {
            float angle = (float)(positions != NULL ? positions[row] : row) * frequency;
            table[2 * row * pairs + pair] = cosf(angle);
            table[(2 * row + 1) * pairs + pair] = sinf(angle);
        }
    }
}

static void rotate_rows(const op_call *call, int64_t first, int64_t end)
{
    const op_signature *signature = call->signature;
    array x = input_array(call, ROTARY_X);
    array y = output_array(call, 0);
    int64_t columns = signature->outputs[0].dims[1];
    int64_t positions = signature->inputs[ROTARY_TABLE].dims[0];
    int64_t pairs = signature->inputs[ROTARY_TABLE].dims[1] / 2;
    float direction = (float)SETTINGS_OF(rotation_settings, signature)->direction;
    for (int64_t row = first; row < end; row++) {
        int64_t position = (rotary_first_table_row(signature) + row) % positions;
        const float *cosines = (const float *)call->inputs[ROTARY_TABLE] + 2 * position * pairs;
        for (int64_t pair = 0; pair < pairs; pair += LANES) {
            int64_t left = pairs - pair;
            floats cosine = load_floats(cosines + pair, left);
            floats sine = load_floats(cosines + pairs + pair, left) * direction;
            for (int64_t at = row * columns + pair; at < (row + 1) * columns; at += 2 * pairs) {
                floats a = load(x, at, left);
                floats b = load(x, at + pairs, left);
                store(y, at, left, a * cosine - b * sine);
                store(y, at + pairs, left, b * cosine + a * sine);
            }
        }
    }
}

static void rotary_table(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, tabulate_rows);
}

static void rotary(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, rotate_rows);
}

const cpu_op PER_VARIANT(rotary_ops)[] = {CPU_OP("rotary_table", rotary_table), CPU_OP("rotary", rotary),
                                          END_OF_OPS};
