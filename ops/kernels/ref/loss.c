/* Reference kernels for the cross-entropy loss, -log(softmax(logits)[target]).
 *
 * That is log(sum of exp(logit)) - target logit. The sum is kept relative to the largest logit so far, so no
 * exponential overflows; when a later tile brings a larger one, the sum is scaled down to match. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/layers/loss.h"

static void gather_row(const ref_tensor *logits, int64_t row, int64_t first_class, double *statistics)
{
    double earlier_maximum = statistics[STATISTIC_MAXIMUM];
    for (int64_t column = 0; column < logits->columns; column++) {
        double logit = ref_get(logits, row * logits->columns + column);
        if (logit > statistics[STATISTIC_MAXIMUM]) {
            statistics[STATISTIC_MAXIMUM] = logit;
            statistics[STATISTIC_BEST_CLASS] = (double)(first_class + column);
        }
    }
    /* While every logit is minus infinity the sum is 0, and subtracting the maximum would make it NaN. */
    double shift = statistics[STATISTIC_MAXIMUM] == -INFINITY ? 0 : statistics[STATISTIC_MAXIMUM];
    statistics[STATISTIC_SUM] *= exp(earlier_maximum - shift);
    for (int64_t column = 0; column < logits->columns; column++) {
        statistics[STATISTIC_SUM] += exp(ref_get(logits, row * logits->columns + column) - shift);
    }
}

REF_KERNEL(softmax_statistics)
{
    ref_tensor logits = ref_input(call, SOFTMAX_LOGITS);
    const int32_t *targets = call->inputs[SOFTMAX_TARGETS];
    ref_tensor earlier = ref_input(call, SOFTMAX_EARLIER);
    ref_tensor output = ref_output(call, 0);
    int64_t first_class = call->signature->position.first_class;
    for (int64_t row = 0; row < logits.rows; row++) {
        double statistics[STATISTIC_COUNT] = {
            [STATISTIC_MAXIMUM] = -INFINITY, [STATISTIC_BEST_CLASS] = (double)first_class};
        if (earlier.data != NULL) {
            ref_get_span(&earlier, row * STATISTIC_COUNT, statistics, STATISTIC_COUNT);
        }
        gather_row(&logits, row, first_class, statistics);
        int64_t column = targets[row] - first_class;
        if (column >= 0 && column < logits.columns) {
            statistics[STATISTIC_TARGET_LOGIT] = ref_get(&logits, row * logits.columns + column);
        }
        ref_put_span(&output, row * STATISTIC_COUNT, statistics, STATISTIC_COUNT);
    }
}

REF_KERNEL(count_targets)
{
    ref_tensor targets = ref_input(call, REDUCE_X);
    ref_tensor base = ref_input(call, REDUCE_BASE);
    ref_tensor count = ref_output(call, 0);
    double sum = ref_get(&base, 0);
    for (int64_t row = 0; row < targets.elements; row++) {
        sum += ref_get(&targets, row) >= 0;
    }
    ref_put(&count, 0, sum);
}

REF_KERNEL(cross_entropy)
{
    ref_tensor statistics = ref_input(call, LOSS_STATISTICS);
    const int32_t *targets = call->inputs[LOSS_TARGETS];
    const float *count = call->inputs[LOSS_COUNT];
    ref_tensor loss_base = ref_input(call, LOSS_BASE);
    ref_tensor correct_base = ref_input(call, LOSS_CORRECT_BASE);
    ref_tensor loss = ref_output(call, 0);
    ref_tensor correct = ref_output(call, 1);
    double loss_sum = 0;
    double correct_sum = 0;
    for (int64_t row = 0; row < statistics.rows; row++) {
        double of_row[STATISTIC_COUNT];
        ref_get_span(&statistics, row * STATISTIC_COUNT, of_row, STATISTIC_COUNT);
        if (targets[row] >= 0) {
            loss_sum +=
                of_row[STATISTIC_MAXIMUM] + log(of_row[STATISTIC_SUM]) - of_row[STATISTIC_TARGET_LOGIT];
            correct_sum += of_row[STATISTIC_BEST_CLASS] == targets[row];
        }
    }
    ref_put(&loss, 0, ref_get(&loss_base, 0) + loss_sum / fmaxf(*count, 1));
    ref_put(&correct, 0, ref_get(&correct_base, 0) + correct_sum);
}

/* The slope of the logarithm of the sum is the softmax, and that of the target's own term is -1. */
REF_KERNEL(cross_entropy_backward)
{
    ref_tensor logits = ref_input(call, LOSS_BACKWARD_LOGITS);
    const int32_t *targets = call->inputs[LOSS_BACKWARD_TARGETS];
    ref_tensor statistics = ref_input(call, LOSS_BACKWARD_STATISTICS);
    const float *count = call->inputs[LOSS_BACKWARD_COUNT];
    const float *dloss = call->inputs[LOSS_BACKWARD_DLOSS];
    ref_tensor dlogits = ref_output(call, 0);
    double factor = (double)*dloss / fmaxf(*count, 1);
    for (int64_t row = 0; row < logits.rows; row++) {
        double maximum = ref_get(&statistics, row * STATISTIC_COUNT + STATISTIC_MAXIMUM);
        double sum = ref_get(&statistics, row * STATISTIC_COUNT + STATISTIC_SUM);
        int64_t target_column = targets[row] - call->signature->position.first_class;
        for (int64_t column = 0; column < logits.columns; column++) {
            int64_t at = row * logits.columns + column;
            double softmax = exp(ref_get(&logits, at) - maximum) / sum;
            ref_put(&dlogits, at, targets[row] >= 0 ? (softmax - (column == target_column)) * factor : 0);
        }
    }
}

const op_kernel ref_loss_kernels[] = {
    {.op = "softmax_statistics", .run = run_softmax_statistics},
    {.op = "count_targets", .run = run_count_targets},
    {.op = "cross_entropy", .run = run_cross_entropy},
    {.op = "cross_entropy_backward", .run = run_cross_entropy_backward},
    {.op = NULL},
};
