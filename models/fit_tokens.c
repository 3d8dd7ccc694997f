/* Fits a language model to the tokens that its data teaches. A frozen head cannot tell a token from others
 * that have the same row, so it could never predict it. Such rows are trained beside an adapter. */
#include <stdlib.h>

#include "base/memory.h"
#include "models/family.h"
#include "models/graph/builder.h"
#include "models/import/untrained.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/pieces.h"

/* Adds those that are in the vocabulary and in neither list. */
static trainrt_status add_new_tokens(const model *self, token_list *list, const token_list *known,
                                     const int32_t *tokens, int32_t count, trainrt_error *error)
{
    for (int32_t i = 0; i < count; i++) {
        int32_t token = tokens[i];
        if (token >= 0 && token < self->settings.vocabulary && token_list_find(list, token) < 0 &&
            token_list_find(known, token) < 0) {
            TRY(token_list_append(list, token, error));
        }
    }
    return TRAINRT_OK;
}

static int compare_tokens(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

/* The state of a run must not depend on the order in which its tokens were named. */
static void sort_tokens(token_list *list)
{
    if (list->count > 0) {
        qsort(list->items, (size_t)list->count, sizeof *list->items, compare_tokens);
    }
}

/* NULL if the files have no such table, which model_build then reports. */
static const stored_tensor *find_table(const model *self, token_table_kind kind)
{
    const stored_tensor *table = find_stored(self, token_table_name(self, kind));
    trainrt_shape expected = matrix(self->settings.vocabulary, self->settings.width);
    return table && table->type->stores_weights && shape_equal(&table->shape, &expected) ? table : NULL;
}

static trainrt_status refuse_frozen_stop(const model *self, const stored_tensor *table, int32_t token,
                                         trainrt_error *error)
{
    return FAIL(error, TRAINRT_INVALID,
                "the data ends its answers with the token %d, whose row in %s of %s was never trained; while "
                "that tensor is frozen the model cannot learn to stop, so do not freeze it",
                token, table->name, self->name);
}

/* `untrained` starts empty. */
static trainrt_status fit_table(model *self, token_table_kind kind, const model_taught_tokens *taught,
                                token_list *untrained, trainrt_error *error)
{
    const char *name = token_table_name(self, kind);
    const stored_tensor *table = find_table(self, kind);
    token_list *rows = &self->opened->token_rows[kind].tokens;
    bool is_head = kind == TABLE_HEAD || !self->settings.has_own_head;
    bool is_frozen = is_frozen_by_pattern(self, name);
    /* Where a configuration ties the two, PEFT would put the embedding's rows into the head as well. */
    bool is_left_alone = !is_head && (is_frozen || self->opened->is_tied_by_config);
    if (!table || is_left_alone || is_trained(self, name, ROLE_WEIGHT)) {
        return TRAINRT_OK;
    }
    TRY(add_new_tokens(self, untrained, rows, taught->stop_tokens, taught->stop_token_count, error));
    if (!is_frozen) {
        TRY(add_new_tokens(self, untrained, rows, taught->special_tokens, taught->special_token_count,
                           error));
    }
    sort_tokens(untrained);
    TRY(untrained_select(table, untrained, error));
    if (untrained->count == 0) {
        return TRAINRT_OK;
    }
    if (is_frozen) {
        return refuse_frozen_stop(self, table, untrained->items[0], error);
    }
    model_say(
        self, TRAINRT_NOTE,
        "%s was never trained for %d of the data's tokens, such as %d, so the adapter has rows for them",
        table->name, untrained->count, untrained->items[0]);
    for (int32_t i = 0; i < untrained->count; i++) {
        TRY(token_list_append(rows, untrained->items[i], error));
    }
    return TRAINRT_OK;
}

trainrt_status model_fit_tokens(model *self, const model_taught_tokens *taught, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->opened, error);
    opened_model *opened = self->opened;
    opened->freezes_saved_modules = taught->trains_no_token_rows;
    if (self->family->task != MODEL_NEXT_TOKEN) {
        return TRAINRT_OK;
    }
    token_list *stops = &opened->stop_tokens;
    TRY(add_new_tokens(self, stops, stops, taught->stop_tokens, taught->stop_token_count, error));
    sort_tokens(stops);
    if (taught->trains_no_token_rows || !opened->weights || !self->family->naming.embedding) {
        return TRAINRT_OK;
    }
    token_table_kind last = self->settings.has_own_head ? TABLE_HEAD : TABLE_EMBEDDING;
    for (token_table_kind kind = TABLE_EMBEDDING; kind <= last; kind++) {
        token_list untrained = {0};
        trainrt_status status = fit_table(self, kind, taught, &untrained, error);
        memory_free(untrained.items);
        TRY(status);
    }
    return TRAINRT_OK;
}
