/* Tokens that a model never saw get the same updates as each other, so their rows end up alike, or decay to
 * zero. Rows that are added later start at the mean. So a row counts as untrained if it lies close to another
 * row, to zero or to the mean. */
#include "models/import/untrained.h"

#include "base/memory.h"
#include "models/safetensors/pieces.h"
#include "models/safetensors/reader.h"

/* As a share of the rows' usual distance from their mean. In SmolLM2 and GPT-2, an unused row is within 0.07
 * of its nearest neighbour, and an ordinary one is 0.4 or more from it. */
#define CLOSE_SHARE 0.1
/* Their mean is within 0.03 of the true one, by the same measure. */
#define SAMPLED_ROWS 1024

typedef struct {
    const stored_tensor *table;
    int64_t rows;
    int64_t width;
    int64_t rows_per_piece;
    weight_reader reader;
    float *piece;      /* rows of the table, as they pass */
    float *candidates; /* the rows in question, up to a piece of them */
    float *mean;
    double close_square; /* the square of a distance that counts as close */
} row_search;

static trainrt_status read_rows(row_search *search, int64_t first, int64_t count, float *values,
                                trainrt_error *error)
{
    return weight_reader_read_floats(&search->reader, search->table, first * search->width,
                                     count * search->width, values, error);
}

/* Welford's running mean and sum of squares, over evenly spaced rows. */
static trainrt_status measure_spread(row_search *search, trainrt_error *error)
{
    int64_t count = size_min(search->rows, SAMPLED_ROWS);
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        TRY(read_rows(search, i * search->rows / count, 1, search->piece, error));
        for (int64_t column = 0; column < search->width; column++) {
            float offset = search->piece[column] - search->mean[column];
            search->mean[column] += offset / (float)(i + 1);
            squares += offset * (search->piece[column] - search->mean[column]);
        }
    }
    search->close_square = CLOSE_SHARE * CLOSE_SHARE * squares / (double)count;
    return TRAINRT_OK;
}

/* `other` is NULL for zero. Rows that differ show it within their first few columns. */
static bool is_close(const row_search *search, const float *row, const float *other)
{
    double square = 0;
    for (int64_t column = 0; column < search->width && square <= search->close_square; column++) {
        double difference = row[column] - (other ? other[column] : 0);
        square += difference * difference;
    }
    return square <= search->close_square;
}

/* Goes through the table once, for up to a piece of tokens. */
static trainrt_status judge_tokens(row_search *search, const int32_t *tokens, int64_t count,
                                   bool *is_untrained, trainrt_error *error)
{
    int64_t undecided = count;
    for (int64_t i = 0; i < count; i++) {
        float *candidate = search->candidates + i * search->width;
        TRY(read_rows(search, tokens[i], 1, candidate, error));
        is_untrained[i] = is_close(search, candidate, NULL) || is_close(search, candidate, search->mean);
        undecided -= is_untrained[i];
    }
    for (int64_t first = 0; first < search->rows && undecided > 0; first += search->rows_per_piece) {
        int64_t rows = size_min(search->rows - first, search->rows_per_piece);
        TRY(read_rows(search, first, rows, search->piece, error));
        for (int64_t i = 0; i < count; i++) {
            const float *candidate = search->candidates + i * search->width;
            for (int64_t row = 0; row < rows && !is_untrained[i]; row++) {
                is_untrained[i] = first + row != tokens[i] &&
                                  is_close(search, candidate, search->piece + row * search->width);
                undecided -= is_untrained[i];
            }
        }
    }
    return TRAINRT_OK;
}

static trainrt_status select_tokens(row_search *search, token_list *tokens, bool *is_untrained,
                                    trainrt_error *error)
{
    TRY(measure_spread(search, error));
    for (int64_t first = 0; first < tokens->count; first += search->rows_per_piece) {
        int64_t count = size_min(tokens->count - first, search->rows_per_piece);
        TRY(judge_tokens(search, tokens->items + first, count, is_untrained + first, error));
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < tokens->count; i++) {
        tokens->items[kept] = tokens->items[i];
        kept += is_untrained[i];
    }
    tokens->count = kept;
    return TRAINRT_OK;
}

trainrt_status untrained_select(const stored_tensor *table, token_list *tokens, trainrt_error *error)
{
    if (tokens->count == 0) {
        return TRAINRT_OK;
    }
    row_search search = {table, table->shape.dims[0], table->shape.dims[1],
                         .rows_per_piece = size_max(PIECE_ELEMENTS / table->shape.dims[1], 1)};
    search.piece = NEW_ARRAY(float, search.width *size_min(search.rows_per_piece, search.rows));
    search.candidates = NEW_ARRAY(float, search.width *size_min(search.rows_per_piece, tokens->count));
    search.mean = NEW_ARRAY(float, search.width);
    bool *is_untrained = NEW_ARRAY(bool, tokens->count);
    trainrt_status status = search.piece && search.candidates && search.mean && is_untrained
                                ? select_tokens(&search, tokens, is_untrained, error)
                                : FAIL_OUT_OF_MEMORY(error);
    weight_reader_close(&search.reader);
    memory_free(is_untrained);
    memory_free(search.mean);
    memory_free(search.candidates);
    memory_free(search.piece);
    return status;
}
