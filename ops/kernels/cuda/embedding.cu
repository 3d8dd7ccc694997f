/* Looking up rows of a table, and the gradient of that. */
#include "ops/kernels/cuda/stored.cuh"
#include "ops/layers/embedding.h"

/* The ids, and the slice of the vocabulary that the table holds. */
struct lookup {
    const int32_t *ids;
    int64_t id_count;
    int64_t first_class;
    int64_t table_rows;

    /* The row of the table for the id at `position`, or -1. */
    __device__ int64_t table_row(int64_t position) const
    {
        int64_t row = ids[position] - first_class;
        return row >= 0 && row < table_rows ? row : -1;
    }
};

static lookup lookup_of(const op_call *call, int ids_index, const tensor_type &table)
{
    return {input(call, ids_index), type_elements(&call->signature->inputs[ids_index]),
            call->signature->position.first_class, table.dims[0]};
}

template <typename Layout>
KERNEL embedding_kernel(matrix_shape shape, lookup tokens, stored_tensor table, const void *base, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load_or_zero(base, where);
        int64_t row = tokens.table_row(where.row);
        if (row >= 0) {
            values = values + table.load<Layout>(Layout::locate(shape, row, where.column));
        }
        Layout::store(y, where, values);
    }
}

static trainrt_status run_embedding(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    const tensor_type &table = call->signature->inputs[EMBEDDING_TABLE];
    return LAUNCH_ON_PACKS(
        context_of(call), error, embedding_kernel, type.dtype, shape, lookup_of(call, EMBEDDING_IDS, table),
        stored_tensor_of(table, call->inputs[EMBEDDING_TABLE]), input(call, EMBEDDING_BASE), output(call, 0));
}

/* The gradient is gathered: a warp owns part of a row of the table, and adds the positions that have its id
 * in their order. So that it need not search all positions, it is told the first and the last. Integer minima
 * and maxima find those, and are the same in any order. */
struct occurrences {
    long long first;
    long long last;
};

static trainrt_status prepare_embedding_backward(void *, const op_signature *signature, void **,
                                                 int64_t *workspace_bytes, trainrt_error *)
{
    *workspace_bytes = signature->outputs[0].dims[0] * (int64_t)sizeof(occurrences);
    return TRAINRT_OK;
}

KERNEL clear_occurrences_kernel(lookup tokens, occurrences *of_rows)
{
    if (thread_index() < tokens.table_rows) {
        of_rows[thread_index()] = {tokens.id_count, -1};
    }
}

/* The padding's row, which is negative if there is none, is taken not to occur. */
KERNEL find_occurrences_kernel(lookup tokens, int64_t padding_row, occurrences *of_rows)
{
    long long position = thread_index();
    int64_t row = position < tokens.id_count ? tokens.table_row(position) : -1;
    if (row >= 0 && row != padding_row) {
        atomicMin(&of_rows[row].first, position);
        atomicMax(&of_rows[row].last, position);
    }
}

template <typename Layout>
KERNEL embedding_backward_kernel(matrix_shape shape, int64_t row_warps, lookup tokens,
                                 const occurrences *of_rows, const void *dy, const void *base, void *dtable)
{
    int64_t warp = thread_index() / WARP_THREADS;
    int64_t row = warp / row_warps;
    if (row >= shape.rows) {
        return;
    }
    unsigned lane = threadIdx.x % WARP_THREADS;
    int64_t column = ((warp - row * row_warps) * WARP_THREADS + lane) * PACK;
    bool has_columns = column < shape.columns;
    occurrences span = of_rows[row];
    bool is_looked_up = span.first <= span.last;
    if (!is_looked_up && base == dtable) {
        return;
    }
    pack sums = {};
    for (int64_t start = span.first; start <= span.last; start += WARP_THREADS) {
        bool matches = start + lane <= span.last && tokens.table_row(start + lane) == row;
        for (unsigned found = __ballot_sync(WHOLE_WARP, matches); found != 0 && has_columns;
             found &= found - 1) {
            sums = sums + Layout::load(dy, Layout::locate(shape, start + __ffs((int)found) - 1, column));
        }
    }
    if (has_columns) {
        place where = Layout::locate(shape, row, column);
        pack earlier = Layout::f32::load_or_zero(base, where);
        /* Adding zeros would change a -0, which a row that is skipped in place keeps. */
        Layout::f32::store(dtable, where, is_looked_up ? sums + earlier : earlier);
    }
}

static trainrt_status run_embedding_backward(const op_call *call, trainrt_error *error)
{
    const cuda_context *context = context_of(call);
    const tensor_type &table = call->signature->outputs[0];
    lookup tokens = lookup_of(call, EMBEDDING_BACKWARD_IDS, table);
    TRY(launch(context, error, clear_occurrences_kernel, thread_for_each(tokens.table_rows), tokens,
               workspace(call)));
    int64_t padding_id = SETTINGS_OF(embedding_settings, call->signature)->padding_id;
    int64_t padding_row = padding_id >= 0 ? padding_id - call->signature->position.first_class : -1;
    TRY(launch(context, error, find_occurrences_kernel, thread_for_each(tokens.id_count), tokens, padding_row,
               workspace(call)));

    matrix_shape shape = rows_of(table);
    int64_t row_warps = size_divide_up(shape.row_packs, WARP_THREADS);
    trainrt_dtype dtype = call->signature->inputs[EMBEDDING_BACKWARD_DY].dtype;
    return launch(context, error, FOR_LAYOUT(embedding_backward_kernel, dtype, shape),
                  thread_for_each(shape.rows * row_warps * WARP_THREADS), shape, row_warps, tokens,
                  workspace(call), input(call, EMBEDDING_BACKWARD_DY), input(call, EMBEDDING_BACKWARD_BASE),
                  output(call, 0));
}

KERNEL redirect_ids_kernel(lookup tokens, const float *redirects, int64_t count, int32_t *redirected)
{
    int64_t position = thread_index();
    if (position < tokens.id_count) {
        int32_t id = tokens.ids[position];
        float entry = id >= 0 && id < tokens.table_rows ? redirects[id] : 0.0F;
        bool is_redirected = entry >= 1.0F && entry <= (float)count;
        redirected[position] = is_redirected ? (int32_t)(tokens.table_rows - 1 + (int64_t)entry) : id;
    }
}

static trainrt_status run_redirect_ids(const op_call *call, trainrt_error *error)
{
    lookup tokens = lookup_of(call, REDIRECT_IDS, call->signature->inputs[REDIRECT_TABLE]);
    return launch(context_of(call), error, redirect_ids_kernel, thread_for_each(tokens.id_count), tokens,
                  input(call, REDIRECT_TABLE), SETTINGS_OF(redirect_settings, call->signature)->count,
                  output(call, 0));
}

KERNEL positions_kernel(int64_t rows, int64_t first_row, int64_t count, int32_t *positions)
{
    if (thread_index() < rows) {
        positions[thread_index()] = (int32_t)((first_row + thread_index()) % count);
    }
}

static trainrt_status run_positions(const op_call *call, trainrt_error *error)
{
    const positions_settings *settings = SETTINGS_OF(positions_settings, call->signature);
    int64_t rows = type_elements(&call->signature->outputs[0]);
    return launch(context_of(call), error, positions_kernel, thread_for_each(rows), rows,
                  call->signature->position.first_row, settings->length, output(call, 0));
}

extern "C" const op_kernel cuda_embedding_kernels[] = {
    {"embedding", nullptr, run_embedding, nullptr},
    {"embedding_backward", prepare_embedding_backward, run_embedding_backward, nullptr},
    {"redirect_ids", nullptr, run_redirect_ids, nullptr},
    {"positions", nullptr, run_positions, nullptr},
    {},
};
