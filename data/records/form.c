/* The keys that data sets use, and which of them go together. */
#include "data/records/form.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/unicode.h"

#define MESSAGES_KEYS "messages conversations conversation chat"
#define INSTRUCTION_KEYS "instruction question query prompt problem user human"
#define INPUT_KEYS "input inputs context"
#define ANSWER_KEYS "output response answer completion solution assistant target targets"
/* A chat template is given these. */
#define CHAT_KEYS SYSTEM_KEYS " " TEMPLATE_KEYS " chat_template_kwargs"
/* An answer may make no sense without these. */
#define CONTEXT_KEYS                                                                                         \
    "choices options option_a choice_a option1 choice1 passage passages article contexts schema"
#define MEDIA_KEYS "image images audio audios video videos"
/* Beside `text`, these show that it is only a part of the sample. */
#define LABEL_KEYS "label labels summary highlights reply translation sentiment answers code"
#define PREFERENCE_KEYS                                                                                      \
    "chosen rejected chosen_response rejected_response text_chosen text_rejected preferred_output "          \
    "non_preferred_output response_j response_k"
#define GOOD_ANSWER_KEYS "label kto_tag train training trainable"
#define WEIGHT_KEYS "weight sample_weight loss_weight"
/* Beside anything but ids, these have no certain meaning. */
#define MASK_KEYS "labels loss_mask loss_masks mask masks completion_mask assistant_masks"
/* A text with a space in it, of this length, is no name or address. */
#define PROSE_BYTES 40

#define FLAGS_FOR_COLUMNS                                                                                    \
    "name the columns with --instruction-column and --output-column for a question and its answer, "         \
    "--prompt-column and --completion-column for two texts to join, --messages-column, or --text-column"

/* One that is filled, or else one that is there. */
static const char *likeliest_key(const data_record *record, const char *names)
{
    const char *key = record_filled_key(record, names);
    return key ? key : record_key(record, names);
}

static record_form named_form(const data_columns *columns)
{
    if (columns->output) {
        record_form form = {FORM_INSTRUCTION, .given_count = columns->instruction_count,
                            .learnt = columns->output};
        memcpy(form.given, columns->instructions, (size_t)form.given_count * sizeof *form.given);
        return form;
    }
    if (columns->completion) {
        return (record_form){FORM_PAIR, {columns->prompt}, 1, .learnt = columns->completion};
    }
    return (record_form){columns->messages ? FORM_MESSAGES : FORM_TEXT,
                         .learnt = columns->messages ? columns->messages : columns->text};
}

bool form_names_columns(const data_columns *columns)
{
    return columns->output || columns->completion || columns->messages || columns->text;
}

trainrt_status form_check_columns(const data_columns *columns, trainrt_error *error)
{
    if ((columns->instruction_count > 0) != (columns->output != NULL)) {
        return FAIL(error, TRAINRT_INVALID, "--instruction-column and --output-column go together");
    }
    if ((columns->prompt != NULL) != (columns->completion != NULL)) {
        return FAIL(error, TRAINRT_INVALID, "--prompt-column and --completion-column go together");
    }
    if (!!columns->output + !!columns->completion + !!columns->messages + !!columns->text > 1) {
        return FAIL(
            error, TRAINRT_INVALID,
            "give only one of --output-column, --completion-column, --messages-column and --text-column");
    }
    return columns->instruction_count > DATA_LARGEST_COLUMN_COUNT
               ? FAIL(error, TRAINRT_INVALID, "at most %d columns make an instruction",
                      DATA_LARGEST_COLUMN_COUNT)
               : TRAINRT_OK;
}

bool form_knows_column(const data_columns *columns, text_span name)
{
    if (!form_names_columns(columns)) {
        return key_is_among(name, "text input_ids system " MESSAGES_KEYS " " INSTRUCTION_KEYS " " INPUT_KEYS
                                  " " ANSWER_KEYS " " LABEL_KEYS " " PREFERENCE_KEYS);
    }
    record_form form = named_form(columns);
    bool is_known = key_is_same(name, span_of_text(form.learnt));
    for (int32_t i = 0; i < form.given_count; i++) {
        is_known |= key_is_same(name, span_of_text(form.given[i]));
    }
    return is_known;
}

static trainrt_status respell(const data_record *record, const char **name, trainrt_error *error)
{
    const char *key = record_key_named(record, span_of_text(*name));
    if (!key) {
        return FAIL(error, TRAINRT_INVALID, "it has no column %s, but %s", *name,
                    record_list_keys(record).text);
    }
    *name = key;
    return TRAINRT_OK;
}

static trainrt_status find_named_form(const data_record *record, const data_columns *columns,
                                      record_form *form, trainrt_error *error)
{
    *form = named_form(columns);
    for (int32_t i = 0; i < form->given_count; i++) {
        TRY(respell(record, &form->given[i], error));
    }
    return respell(record, &form->learnt, error);
}

static trainrt_status refuse_beside(const char *key, const char *stranger, trainrt_error *error)
{
    return stranger
               ? FAIL(error, TRAINRT_INVALID,
                      "it has %s beside %s, so it is not clear what should be learnt; " FLAGS_FOR_COLUMNS,
                      stranger, key)
               : TRAINRT_OK;
}

static bool is_list(const json_t *value)
{
    return json_is_array(value) ||
           span_begins_with(span_trim_start(span_of_json(value), unicode_is_space), span_of_text("["));
}

/* `text` may stand beside an instruction if it is the whole sample once more, as in Stanford's Alpaca. */
static trainrt_status check_instruction(const data_record *record, const record_form *form,
                                        trainrt_error *error)
{
    const char *last_given = form->given[form->given_count - 1];
    const char *text = record_filled_key(record, "text");
    text_span answer = span_trim_end(span_of_json(record_value_at(record, form->learnt)), unicode_is_space);
    bool repeats = span_find(span_of_json(record_value_at(record, text)), answer) >= 0 &&
                   span_find(span_of_json(record_value_at(record, text)),
                             span_of_json(record_value_at(record, form->given[0]))) >= 0;
    TRY(refuse_beside(form->learnt, repeats ? NULL : text, error));
    TRY(refuse_beside(form->learnt, record_find_key(record, ANSWER_KEYS, true, form->learnt), error));
    TRY(refuse_beside(form->given[0], record_find_key(record, INSTRUCTION_KEYS, true, form->given[0]),
                      error));
    TRY(refuse_beside(last_given, record_find_key(record, INPUT_KEYS, true, last_given), error));
    TRY(refuse_beside(form->given[0], record_key(record, "b") ? record_filled_key(record, "a") : NULL,
                      error));
    return refuse_beside(form->given[0], record_filled_key(record, CONTEXT_KEYS), error);
}

/* Leaves `learnt` NULL if the record is no pair of either kind. */
static trainrt_status find_pair(const data_record *record, record_form *form, trainrt_error *error)
{
    const char *prompt = record_key(record, "prompt");
    const char *completion = record_key(record, "completion");
    if (prompt && completion && record_filled_key(record, "prompt completion")) {
        *form = (record_form){FORM_PAIR, {prompt}, 1, .learnt = completion};
        bool is_chat = record_has_messages_at(record, prompt) || record_has_messages_at(record, completion);
        TRY(refuse_beside(prompt, is_chat ? NULL : record_filled_key(record, CHAT_KEYS), error));
        return refuse_beside(prompt, record_filled_key(record, "instruction " INPUT_KEYS " " CONTEXT_KEYS),
                             error);
    }
    *form = (record_form){.kind = FORM_INSTRUCTION};
    const char *const parts[] = {likeliest_key(record, INSTRUCTION_KEYS), likeliest_key(record, INPUT_KEYS)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        form->given[form->given_count] = parts[i];
        form->given_count += parts[i] != NULL;
    }
    bool is_only_text = record_filled_key(record, "text") &&
                        !record_filled_key(record, INSTRUCTION_KEYS " " INPUT_KEYS " " ANSWER_KEYS);
    form->learnt = form->given_count > 0 && !is_only_text ? likeliest_key(record, ANSWER_KEYS) : NULL;
    return form->learnt ? check_instruction(record, form, error) : TRAINRT_OK;
}

static bool ends_with_answer(const json_t *messages)
{
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const char *role = json_text_at(last, json_object_get(last, "role") ? "role" : "from");
    return !key_is_among(span_of_text(role), "user human") && role[0];
}

static trainrt_status find_form(const data_record *record, record_form *form, trainrt_error *error)
{
    const char *messages = record_filled_key(record, MESSAGES_KEYS);
    const char *preference = record_filled_key(record, PREFERENCE_KEYS);
    bool is_whole_chat = ends_with_answer(record_value_at(record, messages));
    if (preference && !is_whole_chat) {
        return FAIL(error, TRAINRT_INVALID,
                    "it has %s, so it is preference data, for DPO or a reward model, and trainrt learns from "
                    "examples. To learn the better answers, " FLAGS_FOR_COLUMNS,
                    preference);
    }
    *form = (record_form){FORM_IDS, .learnt = record_filled_key(record, "input_ids")};
    if (form->learnt) {
        return refuse_beside(form->learnt, record_filled_key(record, "label mask"), error);
    }
    if (is_list(record_value_at(record, messages))) {
        *form = (record_form){FORM_MESSAGES, .learnt = messages};
        bool lacks_answer = json_is_array(record_value_at(record, messages)) && !is_whole_chat;
        TRY(refuse_beside(messages, record_filled_key(record, "context contexts " MASK_KEYS), error));
        return refuse_beside(messages, lacks_answer ? record_filled_key(record, ANSWER_KEYS) : NULL, error);
    }
    TRY(find_pair(record, form, error));
    if (form->learnt) {
        return refuse_beside(form->learnt, record_filled_key(record, MASK_KEYS), error);
    }
    *form = (record_form){FORM_TEXT, .learnt = record_key(record, "text")};
    if (form->learnt) {
        return refuse_beside(
            form->learnt,
            record_filled_key(record, "instruction question query prompt input context system " ANSWER_KEYS
                                      " " LABEL_KEYS),
            error);
    }
    const char *ids = record_key(record, "input_ids");
    *form = (record_form){ids ? FORM_IDS : FORM_MESSAGES,
                          .learnt = ids ? ids : record_key(record, MESSAGES_KEYS)};
    return form->learnt
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID,
                      "a record needs text, messages, input_ids, prompt and completion, or instruction "
                      "and output, and this has %s; " FLAGS_FOR_COLUMNS,
                      record_list_keys(record).text);
}

static bool is_false(const json_t *value)
{
    return json_is_false(value) || key_is_among(span_of_json(value), "false falsch faux falso onwaar");
}

/* NaN for what is no number. A table's numbers are text. */
static double number_of(const json_t *value)
{
    if (json_is_boolean(value) || json_is_number(value)) {
        return json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    }
    char *end;
    text_span text = span_of_json(value);
    double number = strtod(text.start, &end);
    return text.bytes > 0 && *end == '\0' ? number : NAN;
}

/* With named columns, a `label` that is a number may be a class, and a `weight` other than 0 a mass. */
static trainrt_status read_marks(const data_record *record, bool has_named_columns, record_form *form,
                                 trainrt_error *error)
{
    const char *label = record_find_key(record, GOOD_ANSWER_KEYS, true, form->learnt);
    const char *weight = record_find_key(record, WEIGHT_KEYS, true, form->learnt);
    const json_t *verdict = record_value_at(record, label);
    bool is_unclear = number_of(verdict) <= 0 || key_is_among(span_of_json(verdict), "no bad");
    if (form->kind != FORM_TEXT && is_false(verdict)) {
        form->reason_to_skip = "their label is false, which marks them as not to be learnt";
    } else if (form->kind != FORM_TEXT && form->kind != FORM_IDS && !has_named_columns && is_unclear) {
        char number[32] = "";
        text_append(number, sizeof number, "%g", number_of(verdict));
        return FAIL(error, TRAINRT_INVALID,
                    "its %s is %s, which may be a class or may mark a bad answer. Write false to have it "
                    "skipped, or to learn all, " FLAGS_FOR_COLUMNS,
                    label, json_is_string(verdict) ? json_string_value(verdict) : number);
    } else if (weight && number_of(record_value_at(record, weight)) == 0) {
        form->reason_to_skip = "their weight is 0";
    } else if (weight && !has_named_columns && number_of(record_value_at(record, weight)) != 1) {
        return FAIL(error, TRAINRT_INVALID,
                    "its %s is neither 0 nor 1, and weighted samples are not implemented. To learn all "
                    "alike, " FLAGS_FOR_COLUMNS,
                    weight);
    }
    return TRAINRT_OK;
}

static const char *find_what_is_missing(const data_record *record, const record_form *form)
{
    static const char *const reasons[][2] = {
        [FORM_TEXT] = {"their text is empty", "their text is null"},
        [FORM_IDS] = {"their input_ids are empty", "their input_ids are null"},
        [FORM_PAIR] = {"their completion is empty", "their completion is null"},
        [FORM_INSTRUCTION] = {"their answer is empty", "their answer is null"},
        [FORM_MESSAGES] = {"their messages are empty", "their messages are null"},
    };
    const json_t *learnt = record_value_at(record, form->learnt);
    bool is_empty = json_is_string(learnt) ? json_string_length(learnt) == 0 : !value_is_filled(learnt);
    if (is_empty) {
        return reasons[form->kind][json_is_null(learnt)];
    }
    bool is_asked = form->given_count == 0;
    for (int32_t i = 0; i < form->given_count; i++) {
        const json_t *given = record_value_at(record, form->given[i]);
        is_asked |= form->kind == FORM_PAIR ? !json_is_null(given) : value_is_filled(given);
    }
    return is_asked ? NULL : form->kind == FORM_PAIR ? "their prompt is null" : "their instruction is empty";
}

/* Release 0.1 read messages, a pair or `text`, whatever stood beside it, as it does now when they are named.
 */
static data_columns columns_of_first_release(const data_record *record)
{
    if (json_value_at(record->fields, "input_ids")) {
        return (data_columns){0};
    }
    if (json_value_at(record->fields, "messages")) {
        return (data_columns){.messages = "messages"};
    }
    return json_value_at(record->fields, "prompt") && json_value_at(record->fields, "completion")
               ? (data_columns){.prompt = "prompt", .completion = "completion"}
               : (data_columns){.text = "text"};
}

trainrt_status form_of_record(const data_record *record, const dataset_options *options, record_form *form,
                              trainrt_error *error)
{
    if (!json_is_object(record->fields)) {
        return FAIL(error, TRAINRT_INVALID, "a record must be an object, such as {\"text\": \"...\"}");
    }
    data_columns columns = options->is_of_first_release ? columns_of_first_release(record) : options->columns;
    bool is_named = form_names_columns(&columns);
    TRY(is_named ? find_named_form(record, &columns, form, error) : find_form(record, form, error));
    const char *media = is_named || form->kind == FORM_TEXT ? NULL : record_filled_key(record, MEDIA_KEYS);
    if (media) {
        return FAIL(error, TRAINRT_INVALID,
                    "it has %s, which a model of text cannot be given. To learn without, " FLAGS_FOR_COLUMNS,
                    media);
    }
    form->reason_to_skip = find_what_is_missing(record, form);
    return read_marks(record, is_named, form, error);
}

static bool is_read(const record_form *form, const char *key)
{
    bool is_used = key == form->learnt || key_is_among(span_of_text(key), GOOD_ANSWER_KEYS " " WEIGHT_KEYS);
    for (int32_t i = 0; i < form->given_count; i++) {
        is_used |= key == form->given[i];
    }
    return is_used || (form->kind != FORM_TEXT && key_is_among(span_of_text(key), CHAT_KEYS));
}

trainrt_status form_check_other_keys(const data_record *record, const record_form *form, key_list *keys,
                                     int32_t *count, trainrt_error *error)
{
    const char *question = form->given_count > 0 ? form->given[0] : form->learnt;
    text_span asked = span_of_json(record_value_at(record, question));
    const char *key;
    const json_t *value;
    *keys = (key_list){""};
    *count = 0;
    json_object_foreach(record->fields, key, value)
    {
        if (form->kind == FORM_IDS || is_read(form, key) || !value_is_filled(value)) {
            continue;
        }
        text_span text = span_of_json(json_is_array(value) ? json_array_get(value, 0) : value);
        bool is_prose = text.bytes >= PROSE_BYTES && span_find(text, span_of_text(" ")) >= 0;
        /* What holds the question once more is the same sample in another form. */
        bool outweighs =
            form->kind != FORM_MESSAGES && text.bytes > asked.bytes && span_find(text, asked) < 0;
        TRY(refuse_beside(question, is_prose && outweighs ? key : NULL, error));
        text_append_item(keys->text, sizeof keys->text, key);
        ++*count;
    }
    return TRAINRT_OK;
}
