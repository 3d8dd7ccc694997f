/* W += scale * B A, for the rows of W in one piece. A and B are read in blocks, since either may be larger
 * than a piece. The trained rows of tokens simply take the place of a table's. */
#include "models/export/merge.h"

#include "base/size.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/state.h"

/* A loop of a fixed length is one that the compiler turns into vector instructions. */
#define LANES 8

static void add_multiple(float *restrict sum, const float *restrict term, float factor, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (int64_t lane = 0; lane < LANES; lane++) {
            sum[i + lane] += factor * term[i + lane];
        }
    }
    for (; i < count; i++) {
        sum[i] += factor * term[i];
    }
}

/* Some rows of A or B. */
typedef struct {
    tensor_name name;
    int64_t columns;
    float *values;
    int64_t first_row;
    int64_t rows;
} factor_block;

static trainrt_status read_block(trainrt_trainer *trainer, factor_block *block, int64_t first_row,
                                 int64_t end_row, trainrt_error *error)
{
    block->first_row = first_row;
    block->rows = size_min(end_row - first_row, PIECE_ELEMENTS / block->columns);
    return state_read_floats(trainer, block->name.text, first_row * block->columns,
                             block->rows * block->columns, block->values, error);
}

static void add_product(float *rows, const factor_block *up, const factor_block *down, float scale)
{
    for (int64_t row = 0; row < up->rows; row++) {
        const float *factors = up->values + row * up->columns + down->first_row;
        for (int64_t k = 0; k < down->rows; k++) {
            add_multiple(rows + row * down->columns, down->values + k * down->columns, scale * factors[k],
                         down->columns);
        }
    }
}

trainrt_status merge_adapter(const model *self, trainrt_trainer *trainer, const model_tensor *weight,
                             piece part, float *values, float *spare, trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    int64_t inputs = weight->form.columns;
    if (inputs > PIECE_ELEMENTS) {
        return FAIL(error, TRAINRT_INVALID, "%s has too many inputs to merge its adapter", weight->name.text);
    }
    factor_block down = {name_replace(weight->name, ".weight", ".lora_A.weight"), inputs, .values = spare};
    factor_block up = {name_replace(weight->name, ".weight", ".lora_B.weight"), opened->lora_rank,
                       .values = spare + PIECE_ELEMENTS};
    int64_t first_row = part.first / inputs;
    int64_t end_row = first_row + part.count / inputs;
    for (int64_t row = first_row; row < end_row; row += up.rows) {
        TRY(read_block(trainer, &up, row, end_row, error));
        for (int64_t k = 0; k < opened->lora_rank; k += down.rows) {
            TRY(read_block(trainer, &down, k, opened->lora_rank, error));
            add_product(values + (row - first_row) * inputs, &up, &down, (float)opened->lora_scale);
        }
    }
    return TRAINRT_OK;
}

trainrt_status merge_token_rows(const model *self, trainrt_trainer *trainer, const model_tensor *table,
                                piece part, float *values, trainrt_error *error)
{
    const token_list *tokens = &opened_of(self)->token_rows[token_table_of(self, table->name.text)].tokens;
    tensor_name rows = name_replace(table->name, "weight", TOKEN_ROWS_NAME);
    int64_t width = table->form.columns;
    for (int32_t i = 0; i < tokens->count; i++) {
        int64_t place = tokens->items[i] * width - part.first;
        if (place >= 0 && place < part.count) {
            TRY(state_read_floats(trainer, rows.text, i * width, width, values + place, error));
        }
    }
    return TRAINRT_OK;
}
