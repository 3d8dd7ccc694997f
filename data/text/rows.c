/* Keeps rows in two scratch files: one with each row's tokens and targets, and an index into it. */
#include "data/text/rows.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/size.h"
#include "base/text.h"

typedef struct {
    int64_t offset;
    int64_t length; /* of the targets; there is one token more */
} row_entry;

struct row_store {
    data_source *elements;
    data_source *index;
    dataset_report *report;
    taught_tokens *taught;
    sample_set *set;
};

trainrt_status token_row_label(token_row *row, int64_t first, int64_t end, trainrt_error *error)
{
    for (int32_t i = row->labels.count; i < row->tokens.count; i++) {
        TRY(token_list_append(&row->labels, i >= first && i < end ? row->tokens.items[i] : DATA_NO_TARGET,
                              error));
    }
    return TRAINRT_OK;
}

void token_row_release(token_row *row)
{
    memory_free(row->tokens.items);
    memory_free(row->labels.items);
    memory_free(row->stops.items);
}

static trainrt_status read_row(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const row_store *store = state;
    row_entry entry;
    TRY(data_source_read(store->index, &entry, sizeof entry, part.sample * (int64_t)sizeof entry, error));
    int64_t length = entry.length + (part.is_whole && part.field == DATA_INPUTS);
    int64_t present = size_max(size_min(part.count, length - part.first), 0);
    for (int64_t i = present; i < part.count; i++) {
        ((int32_t *)elements)[i] = DATA_NO_TARGET;
    }
    int64_t first = part.first + (part.field == DATA_TARGETS ? entry.length + 1 : 0);
    return data_source_read(store->elements, elements, present * DATA_ELEMENT_BYTES,
                            entry.offset + first * DATA_ELEMENT_BYTES, error);
}

static void release_rows(void *state)
{
    row_store *store = state;
    data_source_destroy(store->elements);
    data_source_destroy(store->index);
}

trainrt_status row_store_create(const data_context *context, const char *name, taught_tokens *taught,
                                sample_set *set, row_store **store, trainrt_error *error)
{
    const dataset_options *options = context->options;
    if (options->layout.target == TARGET_MASKED_TOKENS) {
        return FAIL(error, TRAINRT_INVALID,
                    "a model that predicts masked tokens needs running text or a file of tokens, not rows");
    }
    *store = NEW(row_store);
    if (!*store) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **store = (row_store){.report = context->report, .taught = taught, .set = set};
    *set = (sample_set){.state = *store, .read = read_row, .release = release_rows};
    TRY(data_source_create_scratch(name, options->scratch_folder, &(*store)->elements, error));
    return data_source_create_scratch(name, options->scratch_folder, &(*store)->index, error);
}

static trainrt_status check_ids(const token_list *ids, int32_t least, int64_t vocabulary,
                                trainrt_error *error)
{
    for (int32_t i = 0; i < ids->count; i++) {
        if (ids->items[i] < least || ids->items[i] >= vocabulary) {
            return FAIL(error, TRAINRT_INVALID, "the id %d is beyond the model's vocab of %" PRId64,
                        ids->items[i], vocabulary);
        }
    }
    return TRAINRT_OK;
}

static bool has_target(const token_list *labels, int64_t length)
{
    for (int64_t i = 1; i <= length; i++) {
        if (labels->items[i] != DATA_NO_TARGET) {
            return true;
        }
    }
    return false;
}

static trainrt_status append_row(row_store *store, const token_row *row, int64_t length, trainrt_error *error)
{
    sample_set *set = store->set;
    row_entry entry = {store->elements->bytes, length};
    TRY(data_source_append(store->index, &entry, sizeof entry, error));
    const int32_t *const fields[] = {row->tokens.items, row->labels.items + 1};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        TRY(data_source_append(store->elements, fields[i], (length + (i == 0)) * DATA_ELEMENT_BYTES, error));
        set->fingerprint =
            XXH3_64bits_withSeed(fields[i], (size_t)length * DATA_ELEMENT_BYTES, set->fingerprint);
    }
    set->count++;
    set->sequence = size_max(set->sequence, length);
    return TRAINRT_OK;
}

static trainrt_status note_what_is_taught(taught_tokens *taught, const token_row *row, int64_t length,
                                          trainrt_error *error)
{
    taught_tokens_note(taught, row->tokens.items, length + 1);
    if (row->is_given) {
        taught_tokens_note_endings(taught, &row->labels);
    }
    for (int32_t i = 0; i < row->stops.count; i++) {
        TRY(taught_tokens_add_stop(taught, row->stops.items[i], error));
    }
    return TRAINRT_OK;
}

trainrt_status row_store_add(row_store *store, token_row *row, const char *path, int64_t line,
                             trainrt_error *error)
{
    dataset_report *report = store->report;
    TRY(check_ids(&row->tokens, 0, report->layout.vocabulary, error));
    TRY(check_ids(&row->labels, DATA_NO_TARGET, report->layout.vocabulary, error));
    int64_t length = size_min(row->tokens.count - 1, report->layout.sequence);
    bool is_cut = length < row->tokens.count - 1;
    if (!has_target(&row->labels, length)) {
        notice_skipped(report,
                       is_cut          ? "all that counts for the loss lies beyond the sequence"
                       : row->omission ? row->omission
                                       : "nothing in them counts for the loss",
                       path, line);
    } else {
        if (is_cut) {
            notice_cut(report, "they are longer than the sequence", path, line);
        }
        if (row->omission) {
            notice_incomplete(report, row->omission, path, line);
        }
        TRY(append_row(store, row, length, error));
        TRY(store->taught ? note_what_is_taught(store->taught, row, length, error) : TRAINRT_OK);
    }
    row->tokens.count = row->labels.count = row->stops.count = 0;
    row->is_given = false;
    row->omission = NULL;
    return TRAINRT_OK;
}

trainrt_status row_store_finish(row_store *store, trainrt_error *error)
{
    sample_set *set = store->set;
    text_append(set->description, sizeof set->description, "row%s of up to %" PRId64 " tokens",
                set->count == 1 ? "" : "s", set->sequence + 1);
    TRY(data_source_flush(store->elements, error));
    return data_source_flush(store->index, error);
}
