/* Keeps the control tokens in a sorted list. */
#include "data/samples/taught.h"

#include <stdlib.h>

#include "base/text.h"
#include "data/dataset.h"
#include "data/files/folder.h"
#include "data/files/json_files.h"

/* A special token that ends this share of the learnt stretches is what ends an answer. Others end a few by
 * chance, where a row was cut. */
#define STOP_SHARE 0.1

static trainrt_status add(taught_tokens *taught, json_int_t id, control_token token, trainrt_error *error)
{
    if (id < 0 || id > INT32_MAX) {
        return TRAINRT_OK;
    }
    if (!RESERVE(taught->items, taught->capacity, taught->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    token.token = (int32_t)id;
    taught->items[taught->count++] = token;
    return TRAINRT_OK;
}

static json_int_t id_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static trainrt_status add_described(taught_tokens *taught, json_int_t id, const json_t *entry,
                                    trainrt_error *error)
{
    return add(taught, id, (control_token){.is_special = json_is_true(json_object_get(entry, "special"))},
               error);
}

/* The added tokens come before the vocabulary, which is not read. */
static trainrt_status read_tokenizer(taught_tokens *taught, const data_source *file, trainrt_error *error)
{
    json_stream stream;
    source_cursor cursor = {file, 0};
    json_t *added = NULL;
    trainrt_status status = data_json_open(&stream, &cursor, error);
    status = status == TRAINRT_OK ? json_stream_find(&stream, "added_tokens", &added, error) : status;
    json_stream_release(&stream);
    for (size_t i = 0; i < json_array_size(added) && status == TRAINRT_OK; i++) {
        const json_t *entry = json_array_get(added, i);
        status = add_described(taught, id_of(json_object_get(entry, "id")), entry, error);
    }
    json_decref(added);
    return status;
}

/* BERT's vocabulary has a token on each line. */
static trainrt_status read_word_list(taught_tokens *taught, const data_source *file, trainrt_error *error)
{
    static const char *const specials[] = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
    byte_list text = {0};
    trainrt_status status = text_read_file(file->path, DATA_CHUNK_BYTES, &text, error);
    char *rest = text.items;
    for (json_int_t id = 0; rest && status == TRAINRT_OK; id++) {
        char *word = strsep(&rest, "\n");
        word[strcspn(word, "\r")] = '\0';
        for (size_t i = 0; i < COUNT_OF(specials); i++) {
            if (text_equal(word, specials[i])) {
                status = add(taught, id, (control_token){.is_special = true}, error);
            }
        }
    }
    memory_free(text.items);
    return status;
}

static trainrt_status add_settings(taught_tokens *taught, json_t *settings, trainrt_error *error)
{
    const char *id;
    const json_t *entry;
    json_object_foreach(json_object_get(settings, "added_tokens_decoder"), id, entry)
    {
        TRY(add_described(taught, strtoll(id, NULL, 10), entry, error));
    }
    const json_t *ends = json_object_get(settings, "eos_token_id");
    const control_token stop = {.is_special = true, .is_known_stop = true};
    for (size_t i = 0; i < json_array_size(ends); i++) {
        TRY(add(taught, id_of(json_array_get(ends, i)), stop, error));
    }
    TRY(add(taught, id_of(ends), stop, error));
    return add(taught, id_of(json_object_get(settings, "pad_token_id")), (control_token){.is_special = true},
               error);
}

static trainrt_status read_settings(taught_tokens *taught, const data_source *file, trainrt_error *error)
{
    json_stream stream;
    json_t *settings = NULL;
    source_cursor cursor = {file, 0};
    trainrt_status status = data_json_open(&stream, &cursor, error);
    status = status == TRAINRT_OK ? json_stream_value(&stream, &settings, error) : status;
    status = status == TRAINRT_OK ? add_settings(taught, settings, error) : status;
    json_stream_release(&stream);
    json_decref(settings);
    return status;
}

static int compare_tokens(const void *a, const void *b)
{
    int32_t first = ((const control_token *)a)->token;
    int32_t second = ((const control_token *)b)->token;
    return (first > second) - (first < second);
}

static void sort_and_merge(taught_tokens *taught)
{
    if (taught->count == 0) {
        return;
    }
    qsort(taught->items, (size_t)taught->count, sizeof *taught->items, compare_tokens);
    control_token *last = taught->items;
    for (const control_token *each = last + 1; each < taught->items + taught->count; each++) {
        if (each->token != last->token) {
            *++last = *each;
        }
        last->is_special |= each->is_special;
        last->is_known_stop |= each->is_known_stop;
    }
    taught->count = (int32_t)(last + 1 - taught->items);
}

trainrt_status taught_tokens_load(taught_tokens *taught, const char *folder, trainrt_error *error)
{
    static const struct {
        const char *name;
        trainrt_status (*read)(taught_tokens *taught, const data_source *file, trainrt_error *error);
    } files[] = {{"tokenizer.json", read_tokenizer},
                 {"vocab.txt", read_word_list},
                 {"tokenizer_config.json", read_settings},
                 {"config.json", read_settings},
                 {"generation_config.json", read_settings}};
    for (size_t i = 0; i < COUNT_OF(files) && folder; i++) {
        path_text path;
        data_source *file = NULL;
        trainrt_error fault;
        trainrt_status status = folder_has_file(folder, files[i].name, &path)
                                    ? data_source_create(path.text, NULL, &file, &fault)
                                    : TRAINRT_INVALID;
        status = status == TRAINRT_OK ? files[i].read(taught, file, &fault) : status;
        data_source_destroy(file);
        if (status != TRAINRT_OK && status != TRAINRT_INVALID) {
            return FAIL(error, status, "%s", fault.message);
        }
    }
    sort_and_merge(taught);
    return TRAINRT_OK;
}

void taught_tokens_release(taught_tokens *taught)
{
    memory_free(taught->items);
    memory_free(taught->stops.items);
    memory_free(taught->occurring.items);
}

static control_token *find(const taught_tokens *taught, int32_t token)
{
    if (taught->count == 0 || token < taught->items[0].token ||
        token > taught->items[taught->count - 1].token) {
        return NULL;
    }
    return bsearch(&(control_token){.token = token}, taught->items, (size_t)taught->count,
                   sizeof *taught->items, compare_tokens);
}

bool taught_tokens_is_special(const taught_tokens *taught, int32_t token)
{
    const control_token *found = find(taught, token);
    return found && found->is_special;
}

bool taught_tokens_is_known_stop(const taught_tokens *taught, int32_t token)
{
    const control_token *found = find(taught, token);
    return found && found->is_known_stop;
}

void taught_tokens_note(taught_tokens *taught, const int32_t *tokens, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        control_token *found = find(taught, tokens[i]);
        if (found) {
            found->occurs = true;
        }
    }
}

trainrt_status taught_tokens_add_stop(taught_tokens *taught, int32_t token, trainrt_error *error)
{
    for (int32_t i = 0; i < taught->stops.count; i++) {
        if (taught->stops.items[i] == token) {
            return TRAINRT_OK;
        }
    }
    return token_list_append(&taught->stops, token, error);
}

/* A template may put a line break after the token that ends a turn, so the last but one counts too. */
void taught_tokens_note_endings(taught_tokens *taught, const token_list *labels)
{
    const int32_t *label = labels->items;
    for (int32_t i = 1; i < labels->count; i++) {
        if (label[i] == DATA_NO_TARGET || (i + 1 < labels->count && label[i + 1] != DATA_NO_TARGET)) {
            continue;
        }
        control_token *last = find(taught, label[taught_tokens_is_special(taught, label[i]) ? i : i - 1]);
        taught->stretches++;
        if (last && last->is_special) {
            last->endings++;
        }
    }
}

trainrt_status taught_tokens_finish(taught_tokens *taught, trainrt_error *error)
{
    for (int32_t i = 0; i < taught->count; i++) {
        const control_token *each = &taught->items[i];
        if (each->occurs) {
            TRY(token_list_append(&taught->occurring, each->token, error));
        }
        if (each->endings > 0 && (double)each->endings >= STOP_SHARE * (double)taught->stretches) {
            TRY(taught_tokens_add_stop(taught, each->token, error));
        }
    }
    return TRAINRT_OK;
}
