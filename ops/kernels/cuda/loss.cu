/* Cross-entropy over tiles of logits. Each tile is read once forward and once backward. */
#include "ops/kernels/cuda/row_reduce.cuh"
#include "ops/layers/loss.h"

/* A row of the statistics. */
struct alignas(16) softmax_row {
    float maximum;
    float sum;
    float target_logit;
    float best_class;
};

static_assert(STATISTIC_MAXIMUM == 0 && STATISTIC_SUM == 1 && STATISTIC_TARGET_LOGIT == 2 &&
                  STATISTIC_BEST_CLASS == 3 && STATISTIC_COUNT == 4,
              "softmax_row must follow the contract");

static __device__ inline int first_index_of(const pack &values, float wanted)
{
    int index = 0;
    for (int i = PACK - 1; i >= 0; i--) {
        index = values.at[i] == wanted ? i : index;
    }
    return index;
}

static __device__ inline softmax_row merged(softmax_row earlier, softmax_row tile)
{
    float maximum = fmaxf(earlier.maximum, tile.maximum);
    float shift = fmaxf(maximum, -FLT_MAX);
    return {maximum, earlier.sum * expf(earlier.maximum - shift) + tile.sum * expf(tile.maximum - shift),
            earlier.target_logit + tile.target_logit,
            tile.maximum > earlier.maximum ? tile.best_class : earlier.best_class};
}

template <typename Layout>
KERNEL statistics_kernel(matrix_shape shape, int64_t first_class, const void *logits, const int32_t *targets,
                         const softmax_row *earlier, softmax_row *statistics)
{
    int64_t row = blockIdx.x;
    running_softmax softmax;
    int best_column = 0;
    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, row, column);
        pack values = first_of(Layout::load(logits, where), where.count, -INFINITY);
        float maximum_before = softmax.maximum;
        softmax.add(values);
        if (softmax.maximum > maximum_before) {
            best_column = (int)column + first_index_of(values, softmax.maximum);
        }
    }
    float own_maximum = softmax.maximum;
    softmax.gather_from_block();
    best_column = block_reduce(own_maximum == softmax.maximum ? best_column : INT32_MAX,
                               [](int a, int b) { return lesser(a, b); });

    if (threadIdx.x == 0) {
        int64_t target = targets[row] - first_class;
        bool has_target = target >= 0 && target < shape.columns;
        softmax_row tile = {softmax.sum == 0.0F ? -INFINITY : softmax.maximum, softmax.sum,
                            has_target ? Layout::load_one(logits, row * shape.columns + target) : 0.0F,
                            (float)(first_class + best_column)};
        statistics[row] = earlier != nullptr ? merged(earlier[row], tile) : tile;
    }
}

static trainrt_status run_statistics(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[SOFTMAX_LOGITS];
    matrix_shape shape = rows_of(type);
    return launch(context_of(call), error, FOR_LAYOUT(statistics_kernel, type.dtype, shape),
                  block_for_each_row(shape), shape, call->signature->position.first_class,
                  input(call, SOFTMAX_LOGITS), input(call, SOFTMAX_TARGETS), input(call, SOFTMAX_EARLIER),
                  output(call, 0));
}

KERNEL count_targets_kernel(int64_t rows, const int32_t *targets, accumulator<float> count)
{
    long long counted = 0;
    for (int64_t row = threadIdx.x; row < rows; row += BLOCK_THREADS) {
        counted += targets[row] >= 0 ? 1 : 0;
    }
    counted = block_sum(counted);
    if (threadIdx.x == 0) {
        count.store(0, (double)counted);
    }
}

static trainrt_status run_count_targets(const op_call *call, trainrt_error *error)
{
    return launch(context_of(call), error, count_targets_kernel, thread_for_each(BLOCK_THREADS),
                  type_elements(&call->signature->inputs[REDUCE_X]), input(call, REDUCE_X),
                  accumulator<float>{input(call, REDUCE_BASE), output(call, 0)});
}

KERNEL cross_entropy_kernel(int64_t rows, const softmax_row *statistics, const int32_t *targets,
                            const float *count, accumulator<float> loss, accumulator<float> correct)
{
    double loss_sum = 0.0;
    long long hits = 0;
    for (int64_t row = threadIdx.x; row < rows; row += BLOCK_THREADS) {
        softmax_row found = statistics[row];
        if (targets[row] >= 0) {
            loss_sum += (found.maximum - found.target_logit) + logf(found.sum);
            hits += found.best_class == (float)targets[row] ? 1 : 0;
        }
    }
    loss_sum = block_sum(loss_sum);
    hits = block_sum(hits);
    if (threadIdx.x == 0) {
        loss.store(0, loss_sum / fmaxf(*count, 1.0F));
        correct.store(0, (double)hits);
    }
}

static trainrt_status run_cross_entropy(const op_call *call, trainrt_error *error)
{
    return launch(context_of(call), error, cross_entropy_kernel, thread_for_each(BLOCK_THREADS),
                  type_elements(&call->signature->inputs[LOSS_TARGETS]), input(call, LOSS_STATISTICS),
                  input(call, LOSS_TARGETS), input(call, LOSS_COUNT),
                  accumulator<float>{input(call, LOSS_BASE), output(call, 0)},
                  accumulator<float>{input(call, LOSS_CORRECT_BASE), output(call, 1)});
}

template <typename Layout>
KERNEL backward_kernel(matrix_shape shape, int64_t first_class, const void *logits, const int32_t *targets,
                       const softmax_row *statistics, const float *count, const float *dloss, void *dlogits)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    pack values = Layout::load(logits, where);
    softmax_row found = statistics[where.row];
    int32_t target = targets[where.row];
    values = exponentials(values, found.maximum) * repeated(__frcp_rn(found.sum));
    int64_t target_index = target - first_class - where.column;
    for (int i = 0; i < PACK; i++) {
        values.at[i] -= i == target_index ? 1.0F : 0.0F;
    }
    values = values * repeated(*dloss * __frcp_rn(fmaxf(*count, 1.0F)));
    Layout::store(dlogits, where, masked(values, target >= 0 ? 0xffU : 0U));
}

static trainrt_status run_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, backward_kernel, type.dtype, shape,
                           call->signature->position.first_class, input(call, LOSS_BACKWARD_LOGITS),
                           input(call, LOSS_BACKWARD_TARGETS), input(call, LOSS_BACKWARD_STATISTICS),
                           input(call, LOSS_BACKWARD_COUNT), input(call, LOSS_BACKWARD_DLOSS),
                           output(call, 0));
}

extern "C" const op_kernel cuda_loss_kernels[] = {
    {"softmax_statistics", nullptr, run_statistics, nullptr},
    {"count_targets", nullptr, run_count_targets, nullptr},
    {"cross_entropy", nullptr, run_cross_entropy, nullptr},
    {"cross_entropy_backward", nullptr, run_backward, nullptr},
    {},
};
