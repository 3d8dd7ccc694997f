/* Reference kernels that look up rows of a table. The table may be a slice of the vocabulary: ids outside it
 * give 0, so the slices' results add up to the whole lookup. */
#include "ops/layers/embedding.h"
#include "ops/kernels/ref/family.h"

/* The row of the table for the id at `position`, or -1. */
static int64_t table_row(const op_call *call, const int32_t *ids, int64_t position, const ref_tensor *table)
{
    int64_t row = ids[position] - call->signature->position.first_class;
    return row >= 0 && row < table->rows ? row : -1;
}

REF_KERNEL(embedding)
{
    ref_tensor table = ref_input(call, EMBEDDING_TABLE);
    ref_tensor base = ref_input(call, EMBEDDING_BASE);
    ref_tensor y = ref_output(call, 0);
    for (int64_t position = 0; position < y.rows; position++) {
        int64_t row = table_row(call, call->inputs[EMBEDDING_IDS], position, &table);
        for (int64_t column = 0; column < y.columns; column++) {
            int64_t at = position * y.columns + column;
            double value = row >= 0 ? ref_get(&table, row * y.columns + column) : 0;
            ref_put(&y, at, value + ref_get(&base, at));
        }
    }
}

/* A row's gradient is the sum over the positions that looked it up. */
REF_KERNEL(embedding_backward)
{
    ref_tensor dy = ref_input(call, EMBEDDING_BACKWARD_DY);
    ref_tensor base = ref_input(call, EMBEDDING_BACKWARD_BASE);
    ref_tensor dtable = ref_output(call, 0);
    const embedding_settings *settings = SETTINGS_OF(embedding_settings, call->signature);
    double *sums = call->workspace;
    for (int64_t row = 0; row < dtable.rows; row++) {
        ref_get_span(&base, row * dy.columns, sums, dy.columns);
        bool is_padding = call->signature->position.first_class + row == settings->padding_id;
        for (int64_t position = 0; position < dy.rows && !is_padding; position++) {
            if (table_row(call, call->inputs[EMBEDDING_BACKWARD_IDS], position, &dtable) == row) {
                ref_add_scaled(sums, 1, &dy, position * dy.columns, dy.columns);
            }
        }
        ref_put_span(&dtable, row * dy.columns, sums, dy.columns);
    }
}

REF_KERNEL(redirect_ids)
{
    const int32_t *ids = call->inputs[REDIRECT_IDS];
    ref_tensor redirects = ref_input(call, REDIRECT_TABLE);
    int32_t *redirected = call->outputs[0];
    for (int64_t position = 0; position < call->signature->outputs[0].dims[0]; position++) {
        int32_t id = ids[position];
        double entry = id >= 0 && id < redirects.elements ? ref_get(&redirects, id) : 0;
        bool is_redirected =
            entry >= 1 && entry <= (double)SETTINGS_OF(redirect_settings, call->signature)->count;
        redirected[position] = is_redirected ? (int32_t)(redirects.elements - 1 + (int64_t)entry) : id;
    }
}

REF_KERNEL(positions)
{
    int64_t length = SETTINGS_OF(positions_settings, call->signature)->length;
    ref_tensor y = ref_output(call, 0);
    for (int64_t row = 0; row < y.elements; row++) {
        ref_put(&y, row, (double)((call->signature->position.first_row + row) % length));
    }
}

const op_kernel ref_embedding_kernels[] = {
    {.op = "embedding", .run = run_embedding},
    {.op = "embedding_backward", .prepare = ref_prepare_row_of_sums, .run = run_embedding_backward},
    {.op = "redirect_ids", .run = run_redirect_ids},
    {.op = "positions", .run = run_positions},
    {.op = NULL},
};
