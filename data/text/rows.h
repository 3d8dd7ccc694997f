/* Samples that are each a row of tokens, of which only some may count for the loss. */
#ifndef DATA_TEXT_ROWS_H
#define DATA_TEXT_ROWS_H

#include "data/samples/format.h"

/* A row that is being made. A label is the token to predict at its own place, or DATA_NO_TARGET. */
typedef struct {
    token_list tokens;
    token_list labels;
    token_list stops;     /* the tokens that end its answers */
    bool is_given;        /* as ids, so that those are not known */
    const char *omission; /* NULL, or why it is incomplete or empty */
} token_row;

/* Labels the tokens that have no label yet. Those from `first` to `end` are their own labels, and the others
 * are DATA_NO_TARGET. */
trainrt_status token_row_label(token_row *row, int64_t first, int64_t end, trainrt_error *error);
void token_row_release(token_row *row);

typedef struct row_store row_store;

/* Makes the store the set's state. `name` is for messages, and `taught` may be NULL. */
trainrt_status row_store_create(const data_context *context, const char *name, taught_tokens *taught,
                                sample_set *set, row_store **store, trainrt_error *error);
/* Checks the row, cuts it to the sequence or skips it with a notice, and empties it. */
trainrt_status row_store_add(row_store *store, token_row *row, const char *path, int64_t line,
                             trainrt_error *error);
trainrt_status row_store_finish(row_store *store, trainrt_error *error);

#endif
