/* Adds tokens in transformers' order, and numbers them as it does: a token keeps its id in the vocabulary, or
 * takes the next after it. The ids that the files state only decide the order. */
#include "data/tokenizer/added_read.h"

#include <stdlib.h>

#include "data/files/json_files.h"
#include "data/tokenizer/parts.h"

#define LONGEST_ADDED_TOKEN_BYTES 1024

typedef struct {
    text_span spelling;
    added_token token;
    bool is_normalised;
    bool is_numbered;       /* the settings list it with an id */
    bool is_marked_special; /* by its own field "special" */
    bool is_named_special;  /* by a role, or as an extra special token */
} declared_token;

typedef struct {
    tokenizer *words;
    declared_token *items;
    int32_t count;
    int32_t capacity;
    vocabulary places;    /* in `items`, by spelling */
    int32_t listed_count; /* the first ones, which a role does not change */
    int32_t next_token;
} token_collector;

typedef struct {
    long long id;
    const json_t *token;
} numbered_token;

static declared_token describe(const json_t *entry, bool is_special)
{
    const json_t *normalised = json_object_get(entry, "normalized");
    is_special |= json_is_true(json_object_get(entry, "special"));
    return (declared_token){.spelling = token_spelling(entry),
                            .token = {.strips_before = json_is_true(json_object_get(entry, "lstrip")),
                                      .strips_after = json_is_true(json_object_get(entry, "rstrip")),
                                      .is_single_word = json_is_true(json_object_get(entry, "single_word"))},
                            .is_normalised = normalised ? json_is_true(normalised) : !is_special,
                            .is_marked_special = is_special};
}

static trainrt_status assign_id(token_collector *collector, declared_token *declared, trainrt_error *error)
{
    const vocabulary *tokens = &collector->words->model.tokens;
    declared->token.token = vocabulary_find(tokens, declared->spelling);
    if (declared->token.token != NO_TOKEN) {
        return TRAINRT_OK;
    }
    declared->token.token = collector->next_token++;
    if (vocabulary_spelling(tokens, declared->token.token).bytes > 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the ids of its vocab have gaps, so the added token \"%.64s\" would share the id %d with another",
            declared->spelling.start, declared->token.token);
    }
    return TRAINRT_OK;
}

/* A token that is declared again keeps its id, and takes the new rules. */
static trainrt_status declare(token_collector *collector, declared_token declared, trainrt_error *error)
{
    if (declared.spelling.bytes == 0) {
        return TRAINRT_OK;
    }
    if (declared.spelling.bytes > LONGEST_ADDED_TOKEN_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "an added token is longer than the limit of %d bytes",
                    LONGEST_ADDED_TOKEN_BYTES);
    }
    int32_t place = vocabulary_find(&collector->places, declared.spelling);
    if (place != NO_TOKEN) {
        declared.token.token = collector->items[place].token.token;
        declared.is_marked_special |= collector->items[place].is_marked_special;
    } else {
        if (!RESERVE(collector->items, collector->capacity, collector->count + 1)) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        place = collector->count++;
        TRY(assign_id(collector, &declared, error));
        TRY(vocabulary_add(&collector->places, declared.spelling, place, error));
    }
    collector->items[place] = declared;
    return TRAINRT_OK;
}

static int compare_numbered(const void *left, const void *right)
{
    long long a = ((const numbered_token *)left)->id;
    long long b = ((const numbered_token *)right)->id;
    return (a > b) - (a < b);
}

static trainrt_status declare_numbered(token_collector *collector, const tokenizer_settings *settings,
                                       numbered_token *sorted, trainrt_error *error)
{
    json_t *tokens = settings->added_tokens;
    size_t count = 0;
    for (void *item = json_object_iter(tokens); item; item = json_object_iter_next(tokens, item)) {
        const char *key = json_object_iter_key(item);
        char *end;
        const json_t *token = json_object_iter_value(item);
        sorted[count++] = (numbered_token){strtoll(key, &end, 10), token};
        if (end == key || *end != '\0' || !json_is_string(json_object_get(token, "content"))) {
            return FAIL(error, TRAINRT_INVALID,
                        "the added token \"%.32s\" lacks a whole number as its id, or a content", key);
        }
    }
    qsort(sorted, count, sizeof *sorted, compare_numbered);
    for (size_t i = 0; i < count; i++) {
        declared_token declared = describe(sorted[i].token, false);
        declared.is_numbered = true;
        TRY(declare(collector, declared, error));
    }
    return TRAINRT_OK;
}

static trainrt_status declare_special(token_collector *collector, const tokenizer_class *class,
                                      const json_t *entry, bool has_role, trainrt_error *error)
{
    text_span spelling = token_spelling(entry);
    if (spelling.bytes == 0) {
        return TRAINRT_OK;
    }
    int32_t place = vocabulary_find(&collector->places, spelling);
    if (class->resets_special_tokens) {
        TRY(declare(collector, (declared_token){.spelling = spelling, .is_marked_special = true}, error));
    } else if (place == NO_TOKEN || place >= collector->listed_count) {
        TRY(declare(collector, describe(entry, true), error));
    }
    declared_token *declared = &collector->items[vocabulary_find(&collector->places, spelling)];
    declared->is_named_special = true;
    declared->is_marked_special |= has_role && declared->is_numbered;
    return TRAINRT_OK;
}

static trainrt_status collect(token_collector *collector, const json_t *listed,
                              const tokenizer_settings *settings, trainrt_error *error)
{
    for (size_t i = 0; i < json_array_size(listed); i++) {
        TRY(declare(collector, describe(json_array_get(listed, i), false), error));
    }
    numbered_token *sorted = NEW_ARRAY(numbered_token, (int64_t)json_object_size(settings->added_tokens));
    trainrt_status status =
        sorted ? declare_numbered(collector, settings, sorted, error) : FAIL_OUT_OF_MEMORY(error);
    memory_free(sorted);
    TRY(status);
    collector->listed_count = collector->count;
    json_t *named = settings->is_of_first_release ? NULL : settings->named_tokens;
    for (void *item = json_object_iter(named); item; item = json_object_iter_next(named, item)) {
        TRY(declare_special(collector, settings->class, json_object_iter_value(item), true, error));
    }
    for (size_t i = 0; i < json_array_size(settings->extra_tokens); i++) {
        TRY(declare_special(collector, settings->class, json_array_get(settings->extra_tokens, i), false,
                            error));
    }
    return TRAINRT_OK;
}

static trainrt_status keep_piece(text_piece piece, void *context, trainrt_error *error)
{
    (void)error;
    *(text_span *)context = piece.text;
    return TRAINRT_OK;
}

static trainrt_status install(tokenizer *words, declared_token declared, bool splits_special,
                              trainrt_error *error)
{
    text_span spelling = declared.spelling;
    TRY(vocabulary_add(&words->added_spellings, spelling, declared.token.token, error));
    TRY(token_list_append(&words->added_ids, declared.token.token, error));
    if (declared.is_marked_special || declared.is_named_special) {
        TRY(token_list_append(&words->special_ids, declared.token.token, error));
    }
    declared.token.is_left_as_text = splits_special && declared.is_marked_special;
    if (!declared.is_normalised) {
        return added_list_add(&words->raw_tokens, declared.token, spelling, error);
    }
    TRY(steps_apply(&words->normalizer, (text_piece){.text = spelling}, keep_piece, &spelling, error));
    return added_list_add(&words->normalised_tokens, declared.token, spelling, error);
}

static int compare_declared(const void *left, const void *right)
{
    int32_t a = ((const declared_token *)left)->token.token;
    int32_t b = ((const declared_token *)right)->token.token;
    return (a > b) - (a < b);
}

trainrt_status added_tokens_read(tokenizer *words, const json_t *listed, const tokenizer_settings *settings,
                                 trainrt_error *error)
{
    token_collector collector = {.words = words, .next_token = (int32_t)words->model.tokens.count};
    trainrt_status status = RESERVE(collector.items, collector.capacity, 1)
                                ? collect(&collector, listed, settings, error)
                                : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        qsort(collector.items, (size_t)collector.count, sizeof *collector.items, compare_declared);
    }
    bool splits_special = json_is_true(json_object_get(settings->config, "split_special_tokens"));
    for (int32_t i = 0; i < collector.count && status == TRAINRT_OK; i++) {
        status = install(words, collector.items[i], splits_special, error);
    }
    memory_free(collector.items);
    vocabulary_release(&collector.places);
    TRY(status);
    added_list_finish(&words->raw_tokens);
    added_list_finish(&words->normalised_tokens);
    return vocabulary_index(&words->added_spellings, error);
}
