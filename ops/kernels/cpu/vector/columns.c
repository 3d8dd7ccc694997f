/* Sums down columns, and the op that is nothing more. */
#include "ops/kernels/cpu/vector/columns.h"

#include "ops/compile/primitives.h"

enum {
    FEWEST_PART_ROWS = 32, /* fewer would cost more in partial sums than they hold */
    GROUP_ELEMENTS = 2048, /* a group is walked column by column, so it must stay in the nearest cache */
    FEWEST_GROUP_ROWS = 8,
    MOST_GROUP_ROWS = 32,
};

typedef struct {
    const op_call *call;
    column_worker *work;
    int64_t rows, padded_columns;
    int64_t parts;
} column_job;

static column_job plan_columns(const cpu_context *context, const op_signature *signature)
{
    const int64_t *dims = signature->inputs[0].dims;
    return (column_job){.rows = dims[0],
                        .padded_columns = size_round_up(dims[1], LINE_FLOATS),
                        .parts = cpu_part_count(context, size_divide_up(dims[0], FEWEST_PART_ROWS),
                                                FEWEST_PART_ROWS * dims[1])};
}

int64_t column_workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    column_job job = plan_columns(context, signature);
    return job.parts * 2 * job.padded_columns * (int64_t)sizeof(double);
}

static column_sums sums_of_part(const column_job *job, int64_t part)
{
    double *first = (double *)job->call->workspace + part * 2 * job->padded_columns;
    return (column_sums){first, first + job->padded_columns};
}

static void sum_part(const void *context, int64_t part, int32_t thread)
{
    (void)thread;
    const column_job *job = context;
    column_sums sums = sums_of_part(job, part);
    memset(sums.first, 0, (size_t)(2 * job->padded_columns) * sizeof(double));
    int64_t group =
        size_max(FEWEST_GROUP_ROWS, size_min(GROUP_ELEMENTS / job->padded_columns, MOST_GROUP_ROWS));
    int64_t end = job->rows * (part + 1) / job->parts;
    for (int64_t row = job->rows * part / job->parts; row < end; row += group) {
        job->work(job->call, row, size_min(row + group, end), sums);
    }
}

column_sums sum_columns(const op_call *call, column_worker *work)
{
    column_job job = plan_columns(call->context, call->signature);
    job.call = call;
    job.work = work;
    cpu_for_parts(call->context, job.parts, sum_part, &job);
    column_sums total = sums_of_part(&job, 0);
    for (int64_t part = 1; part < job.parts; part++) {
        const double *partial = sums_of_part(&job, part).first;
        for (int64_t i = 0; i < 2 * job.padded_columns; i++) {
            total.first[i] += partial[i];
        }
    }
    return total;
}

void store_column_sums(const op_call *call, int32_t output, const double *sums, int32_t base_input)
{
    const float *base = call->inputs[base_input];
    float *result = call->outputs[output];
    for (int64_t column = 0; column < call->signature->outputs[output].dims[0]; column++) {
        result[column] = (float)(sums[column] + (base != NULL ? base[column] : 0));
    }
}

static void add_rows(const op_call *call, int64_t first, int64_t end, column_sums sums)
{
    array x = input_array(call, REDUCE_X);
    int64_t columns = call->signature->inputs[REDUCE_X].dims[1];
    for (int64_t column = 0; column < columns; column += LANES) {
        floats sum = {0};
        for (int64_t row = first; row < end; row++) {
            sum += load_in_group(x, columns, first, end, row, column);
        }
        add_to_doubles(sums.first + column, sum);
    }
}

static void sum_rows(const op_call *call)
{
    store_column_sums(call, 0, sum_columns(call, add_rows).first, REDUCE_BASE);
}

const cpu_op PER_VARIANT(column_ops)[] = {CPU_OP("sum_rows", sum_rows, column_workspace_bytes), END_OF_OPS};
