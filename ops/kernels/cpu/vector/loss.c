/* The passes of the cross-entropy loss that touch every logit. */
#include "ops/layers/loss.h"
#include "ops/kernels/cpu/vector/vector.h"

typedef struct {
    array values;
    int64_t start, columns;
} logit_row;

/* Lanes past the end of the row change neither a maximum nor a sum of exponentials. */
INLINE floats load_logits(logit_row row, int64_t column)
{
    int64_t left = row.columns - column;
    floats logits = load(row.values, row.start + column, left);
    return USUALLY(left >= LANES) ? logits : choose(lanes_before(left), logits, splat(-INFINITY));
}

/* It passes over NaNs, which then show in the sum. */
static float largest_logit(logit_row row)
{
    floats lanes = splat(-INFINITY);
    for (int64_t column = 0; column < row.columns; column += LANES) {
        lanes = larger(load_logits(row, column), lanes);
    }
    float largest = lanes[0];
    for (int lane = 1; lane < LANES; lane++) {
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    }
    return largest;
}

static int64_t first_column_with(logit_row row, float logit)
{
    for (int64_t column = 0; column < row.columns; column += LANES) {
        uint32_t equal = condition_bits(load_logits(row, column) == logit);
        if (equal != 0) {
            return column + __builtin_ctz(equal);
        }
    }
    return 0;
}

/* Summing in stretches keeps the many small terms of a large vocabulary from vanishing beside the largest. */
static double sum_of_exponentials(logit_row row, float shift)
{
    enum { STRETCH = 64 * LANES };
    double total = 0;
    for (int64_t first = 0; first < row.columns; first += STRETCH) {
        floats sum = {0};
        for (int64_t column = first; column < size_min(first + STRETCH, row.columns); column += LANES) {
            sum += exponential(load_logits(row, column) - shift);
        }
        total += sum_of_lanes(sum);
    }
    return total;
}

static void gather_rows(const op_call *call, int64_t first, int64_t end)
{
    const int32_t *targets = call->inputs[SOFTMAX_TARGETS];
    const float *earlier = call->inputs[SOFTMAX_EARLIER];
    int64_t columns = call->signature->inputs[SOFTMAX_LOGITS].dims[1];
    int64_t first_class = call->signature->position.first_class;
    for (int64_t index = first; index < end; index++) {
        logit_row row = {input_array(call, SOFTMAX_LOGITS), index * columns, columns};
        float statistics[STATISTIC_COUNT] = {
            [STATISTIC_MAXIMUM] = -INFINITY, [STATISTIC_BEST_CLASS] = (float)first_class};
        if (earlier != NULL) {
            memcpy(statistics, earlier + index * STATISTIC_COUNT, sizeof statistics);
        }
        float earlier_maximum = statistics[STATISTIC_MAXIMUM];
        float largest = largest_logit(row);
        if (largest > earlier_maximum) {
            statistics[STATISTIC_MAXIMUM] = largest;
            statistics[STATISTIC_BEST_CLASS] = (float)(first_class + first_column_with(row, largest));
        }
        float shift = statistics[STATISTIC_MAXIMUM] == -INFINITY ? 0 : statistics[STATISTIC_MAXIMUM];
        statistics[STATISTIC_SUM] = (float)(statistics[STATISTIC_SUM] * expf(earlier_maximum - shift) +
                                            sum_of_exponentials(row, shift));
        int64_t target = targets[index] - first_class;
        if (target >= 0 && target < columns) {
            statistics[STATISTIC_TARGET_LOGIT] = load(row.values, row.start + target, 1)[0];
        }
        memcpy((float *)call->outputs[0] + index * STATISTIC_COUNT, statistics, sizeof statistics);
    }
}

static void softmax_statistics(const op_call *call)
{
    for_rows_of(call, &call->signature->inputs[SOFTMAX_LOGITS], gather_rows);
}

static void backward_rows(const op_call *call, int64_t first, int64_t end)
{
    array logits = input_array(call, LOSS_BACKWARD_LOGITS);
    const int32_t *targets = call->inputs[LOSS_BACKWARD_TARGETS];
    array dlogits = output_array(call, 0);
    int64_t columns = call->signature->outputs[0].dims[1];
    float count = *(const float *)call->inputs[LOSS_BACKWARD_COUNT];
    float factor = *(const float *)call->inputs[LOSS_BACKWARD_DLOSS] / fmaxf(count, 1);
    for (int64_t row = first; row < end; row++) {
        const float *statistics =
            (const float *)call->inputs[LOSS_BACKWARD_STATISTICS] + row * STATISTIC_COUNT;
        float maximum = statistics[STATISTIC_MAXIMUM];
        float share = factor / statistics[STATISTIC_SUM];
        bool counted = targets[row] >= 0;
        int64_t target = targets[row] - call->signature->position.first_class;
        for (int64_t column = 0, at = row * columns; column < columns; column += LANES, at += LANES) {
            int64_t left = columns - column;
            floats gradient = counted ? exponential(load(logits, at, left) - maximum) * share : splat(0);
            if ((uint64_t)(target - column) < LANES) {
                gradient -= keep(lane_numbers() == (int32_t)(target - column), splat(factor));
            }
            store(dlogits, at, left, gradient);
        }
    }
}

static void cross_entropy_backward(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, backward_rows);
}

const cpu_op PER_VARIANT(loss_ops)[] = {
    CPU_OP("softmax_statistics", softmax_statistics),
    CPU_OP("cross_entropy_backward", cross_entropy_backward),
    END_OF_OPS,
};
