/* Judges a device's results against the reference's.
 *
 * An element may be off by a share of its own size, for rounding, and by a share of the whole result's root
 * mean square, because the error of a sum follows the size of its terms and not what is left of them. */
#include <math.h>

#include "base/error.h"
#include "ops/kernels/narrow_state.h"
#include "ops/kernels/ref/tensor.h"
#include "runtime/check/conformance/experiment.h"

#define F32_SHARE 2e-5     /* room for sums of some thousand terms in any order; TF32 is 25 times coarser */
#define BF16_SHARE 0.01    /* one step between bf16 numbers is up to 0.008 of them */
#define MOMENTS_SHARE 1e-4 /* of the deviation for the mean, and of the variance for itself */
#define LEVEL_SHARE 0.13   /* one step between 8-bit moments is up to 0.125 of them */
#define ASTRAY_SHARE 0.01  /* of drawn elements: with draws of its own, a device would differ in a third */

typedef struct {
    double of_element;
    double of_typical;
} tolerance;

static tolerance tolerance_of(const experiment *e, const experiment_tensor *tensor)
{
    /* A tile of attention has f32 results even if its products are in bf16. */
    bool rounded = tensor->type.dtype == TRAINRT_BF16 ||
                   (tensor->judgement == JUDGE_CHAINED && e->dtype == TRAINRT_BF16);
    double share = F32_SHARE * fmax(e->row->slack, 1);
    double of_element = rounded ? BF16_SHARE + share : share;
    switch (tensor->judgement) {
    case JUDGE_ROUNDED:
        return (tolerance){of_element, share};
    case JUDGE_PRODUCT:
        return (tolerance){of_element, of_element};
    case JUDGE_CHAINED:
        return (tolerance){of_element, rounded ? 4 * of_element : share};
    case JUDGE_RELATIVE:
        return (tolerance){of_element, 0};
    default:
        return (tolerance){0, 0};
    }
}

static double root_mean_square(const ref_tensor *tensor)
{
    double sum = 0;
    for (int64_t i = 0; i < tensor->elements; i++) {
        double value = ref_get(tensor, i);
        sum += isfinite(value) ? value * value : 0;
    }
    return sqrt(sum / (double)tensor->elements);
}

/* The element that is furthest out so far. */
typedef struct {
    double share_of_tolerance;
    int64_t at;
    double actual, expected;
} mismatch;

static void weigh(mismatch *worst, int64_t at, double actual, double expected, double allowed)
{
    if (actual == expected || (isnan(actual) && isnan(expected))) {
        return;
    }
    bool measurable = isfinite(actual) && isfinite(expected) && allowed > 0;
    double share = measurable ? fabs(actual - expected) / allowed : INFINITY;
    if (share > worst->share_of_tolerance) {
        *worst = (mismatch){share, at, actual, expected};
    }
}

static mismatch compare_values(const ref_tensor *actual, const ref_tensor *expected, tolerance limit)
{
    mismatch worst = {0};
    double floor = limit.of_typical * root_mean_square(expected);
    for (int64_t i = 0; i < expected->elements; i++) {
        double value = ref_get(expected, i);
        weigh(&worst, i, ref_get(actual, i), value, floor + limit.of_element * fabs(value));
    }
    return worst;
}

static mismatch compare_moments(const ref_tensor *actual, const ref_tensor *expected)
{
    mismatch worst = {0};
    for (int64_t first = 0; first < expected->columns; first++) {
        int64_t second = expected->columns + first;
        double mean = ref_get(expected, first);
        double variance = ref_get(expected, second) - mean * mean;
        double actual_mean = ref_get(actual, first);
        double actual_variance = ref_get(actual, second) - actual_mean * actual_mean;
        double size = fabs(variance) + 1e-8 * mean * mean; /* the subtraction is itself inexact */
        weigh(&worst, first, actual_mean, mean, MOMENTS_SHARE * sqrt(size));
        weigh(&worst, second, actual_variance, variance, MOMENTS_SHARE * size);
    }
    return worst;
}

static mismatch compare_signs(const ref_tensor *mask, const ref_tensor *values)
{
    mismatch worst = {0};
    for (int64_t row = 0; row < mask->rows; row++) {
        for (int64_t column = 0; column < 8 * mask->columns; column++) {
            bool positive = column < values->columns && ref_get(values, row * values->columns + column) > 0;
            weigh(&worst, row * mask->columns + column / 8, ref_get_bit(mask, row, column), positive, 0);
        }
    }
    return worst;
}

/* Element `at` of bf16 state, or of the moments in u8 blocks: a block's first ones, then its second ones. */
static double drawn_value(const ref_tensor *state, int64_t at)
{
    if (state->dtype != TRAINRT_U8) {
        return ref_get(state, at);
    }
    const moment_block *block = (const moment_block *)state->data + at / MOMENT_BLOCK_ELEMENTS / 2;
    int64_t i = at % MOMENT_BLOCK_ELEMENTS;
    return at / MOMENT_BLOCK_ELEMENTS % 2 == 0 ? first_moment_value(block->first[i], block->first_scale)
                                               : second_moment_value(block->second[i], block->second_scale);
}

/* The last bit of f32 arithmetic now and then decides which way a draw rounds. A value that is the small
 * difference of two large ones is judged by its size before the call. */
static mismatch compare_drawn(const ref_tensor *actual, const ref_tensor *expected, const ref_tensor *before)
{
    bool in_blocks = expected->dtype == TRAINRT_U8;
    int64_t count = in_blocks ? expected->rows * 2 * MOMENT_BLOCK_ELEMENTS : expected->elements;
    mismatch worst = {0};
    int64_t astray = 0;
    for (int64_t i = 0; i < count; i++) {
        double found = drawn_value(actual, i);
        double value = drawn_value(expected, i);
        astray += found != value;
        double allowed =
            (in_blocks ? LEVEL_SHARE : BF16_SHARE) * fabs(value) + F32_SHARE * fabs(drawn_value(before, i));
        weigh(&worst, i, found, value, (double)astray <= 1 + ASTRAY_SHARE * (double)count ? allowed : 0);
    }
    return worst;
}

static mismatch compare_tensor(const experiment *e, const experiment_data *data, void *const *actual,
                               tensor_id index)
{
    const experiment_tensor *tensor = &e->tensors[index];
    ref_tensor found = ref_view(&tensor->type, actual[index]);
    ref_tensor expected = ref_view(&tensor->type, data->expected[index]);
    if (tensor->judgement == JUDGE_MOMENTS) {
        return compare_moments(&found, &expected);
    }
    if (tensor->judgement == JUDGE_DRAWN) {
        ref_tensor before = ref_view(&tensor->type, data->before[index]);
        return compare_drawn(&found, &expected, &before);
    }
    if (tensor->judgement == JUDGE_SIGNS) {
        tensor_id first = experiment_subject(e)->outputs[0];
        ref_tensor values = ref_view(&e->tensors[first].type, actual[first]);
        return compare_signs(&found, &values);
    }
    return compare_values(&found, &expected, tolerance_of(e, tensor));
}

trainrt_status experiment_compare(const experiment *e, const experiment_data *data, void *const *actual,
                                  double *worst_error, trainrt_error *error)
{
    int32_t result = 0;
    for (tensor_id i = 1; i < e->tensor_count; i++) {
        if (actual[i] == NULL) {
            continue;
        }
        mismatch worst = compare_tensor(e, data, actual, i);
        *worst_error = fmax(*worst_error, worst.share_of_tolerance);
        if (worst.share_of_tolerance > 1) {
            return FAIL(error, TRAINRT_DEVICE_ERROR,
                        "element %lld of result %d is %.9g and should be %.9g, %.3g times the tolerance away",
                        (long long)worst.at, result, worst.actual, worst.expected, worst.share_of_tolerance);
        }
        result++;
    }
    return TRAINRT_OK;
}
