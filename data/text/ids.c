/* A token is learnt only if its label and every mask say so. What an attention mask hides is padding, and is
 * left out. */
#include "data/text/ids.h"

enum { IDS, LABELS, POSITIONS, ATTENTION, FIRST_LOSS_MASK };
static const char *const keys[] = {[IDS] = "input_ids",
                                   [LABELS] = "labels",
                                   [POSITIONS] = "position_ids",
                                   [ATTENTION] = "attention_mask",
                                   [FIRST_LOSS_MASK] = "completion_mask",
                                   "assistant_masks",
                                   "assistant_mask",
                                   "loss_mask",
                                   "loss_masks",
                                   "labels_mask"};

/* The caller frees the list, which is NULL if the record has none. A table's list is JSON in a cell. */
static trainrt_status take_list(const data_record *record, const char *key, json_t **list,
                                trainrt_error *error)
{
    json_t *value = json_object_get(record->fields, record_key(record, key) ? record_key(record, key) : key);
    if (record->has_only_text && json_string_length(value) > 0) {
        trainrt_status status = data_json_parse(span_of_json(value), list, error);
        TRY(status == TRAINRT_INVALID ? TRAINRT_OK : status);
    } else if (!value || json_is_null(value) || record->has_only_text) {
        return TRAINRT_OK;
    } else {
        *list = json_incref(value);
    }
    return json_is_array(*list) ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "its %s is not a list", key);
}

static trainrt_status read_number(json_t *const *lists, size_t which, size_t index, int32_t *number,
                                  trainrt_error *error)
{
    const json_t *item = json_array_get(lists[which], index);
    double value = json_is_boolean(item) ? json_is_true(item) : json_number_value(item);
    bool is_number = json_is_number(item) || (json_is_boolean(item) && which >= ATTENTION);
    if (!is_number || value < INT32_MIN || value > INT32_MAX || value != (int32_t)value) {
        return FAIL(error, TRAINRT_INVALID, "item %zu of its %s is not a whole number of 32 bits", index + 1,
                    keys[which]);
    }
    if (which >= FIRST_LOSS_MASK && value != 0 && value != 1) {
        return FAIL(error, TRAINRT_INVALID, "item %zu of its %s is neither 0 nor 1", index + 1, keys[which]);
    }
    *number = (int32_t)value;
    return TRAINRT_OK;
}

static trainrt_status refuse_packing(const char *key, trainrt_error *error)
{
    return FAIL(
        error, TRAINRT_INVALID,
        "its %s shows that it is several samples packed into one row, where they would attend to each "
        "other; give each a record of its own",
        key);
}

static trainrt_status read_lists(json_t *const *lists, token_row *row, trainrt_error *error)
{
    int32_t last_position = -1;
    for (size_t index = 0; index < json_array_size(lists[IDS]); index++) {
        int32_t numbers[COUNT_OF(keys)] = {[ATTENTION] = 1};
        bool is_learnt = true;
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            TRY(lists[i] ? read_number(lists, i, index, &numbers[i], error) : TRAINRT_OK);
            is_learnt &= !lists[i] || i < FIRST_LOSS_MASK || numbers[i] != 0;
        }
        if (numbers[ATTENTION] == 0) {
            continue;
        }
        if (numbers[ATTENTION] != 1 || (lists[POSITIONS] && numbers[POSITIONS] <= last_position)) {
            return refuse_packing(keys[numbers[ATTENTION] != 1 ? ATTENTION : POSITIONS], error);
        }
        last_position = numbers[POSITIONS];
        int32_t label = numbers[lists[LABELS] ? LABELS : IDS];
        TRY(token_list_append(&row->tokens, numbers[IDS], error));
        TRY(token_list_append(&row->labels, is_learnt && label != DATA_IGNORED_LABEL ? label : DATA_NO_TARGET,
                              error));
    }
    return TRAINRT_OK;
}

static trainrt_status take_lists(const data_record *record, json_t **lists, trainrt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        TRY(take_list(record, keys[i], &lists[i], error));
        if (lists[i] && json_array_size(lists[i]) != json_array_size(lists[IDS])) {
            return FAIL(error, TRAINRT_INVALID, "it has %zu input_ids but %zu %s",
                        json_array_size(lists[IDS]), json_array_size(lists[i]), keys[i]);
        }
    }
    return TRAINRT_OK;
}

trainrt_status ids_read(const data_record *record, token_row *row, trainrt_error *error)
{
    if (json_array_size(record_value(record, "seq_lengths")) > 1) {
        return refuse_packing("seq_lengths", error);
    }
    json_t *lists[COUNT_OF(keys)] = {0};
    trainrt_status status = take_lists(record, lists, error);
    status = status == TRAINRT_OK ? read_lists(lists, row, error) : status;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_decref(lists[i]);
    }
    row->is_given = true;
    return status;
}
