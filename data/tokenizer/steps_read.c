/* Turns the normalizer and the pre-tokenizer of a tokenizer.json into steps. */
#include <utf8proc.h>

#include "base/text.h"
#include "data/files/json_files.h"
#include "data/tokenizer/steps.h"

/* GPT-2's, which a ByteLevel pre-tokenizer implies and the file does not hold. */
#define BYTE_LEVEL_PATTERN                                                                                   \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef struct {
    const char *type;
    trainrt_status (*read)(step_list *steps, const json_t *settings, trainrt_error *error);
} step_reader;

static trainrt_status add_step(step_list *steps, text_step step, trainrt_error *error)
{
    if (steps->count == LARGEST_STEP_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "more than %d steps are not implemented", LARGEST_STEP_COUNT);
    }
    steps->items[steps->count++] = step;
    return TRAINRT_OK;
}

static trainrt_status add_rewrite(step_list *steps, text_step step, const char *sought, const char *inserted,
                                  trainrt_error *error)
{
    if (strlen(sought) > LONGEST_STEP_TEXT_BYTES || strlen(inserted) > LONGEST_STEP_TEXT_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "replacing or prepending more than %d bytes is not implemented",
                    LONGEST_STEP_TEXT_BYTES);
    }
    text_append(step.sought, sizeof step.sought, "%s", sought);
    text_append(step.inserted, sizeof step.inserted, "%s", inserted);
    return add_step(steps, step, error);
}

static trainrt_status add_split(step_list *steps, text_step step, text_span source, bool is_literal,
                                trainrt_error *error)
{
    step.kind = STEP_SPLIT;
    TRY(add_step(steps, step, error));
    return pattern_create(source, is_literal, &steps->items[steps->count - 1].splitter, error);
}

static trainrt_status read_unicode_form(step_list *steps, const json_t *settings, trainrt_error *error)
{
    const char *name = json_text_at(settings, "type");
    int form = UTF8PROC_STABLE | (strchr(name, 'K') ? UTF8PROC_COMPAT : 0) |
               (strchr(name, 'C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    return add_step(steps, (text_step){.kind = STEP_UNICODE_FORM, .form = form}, error);
}

static trainrt_status read_prepend(step_list *steps, const json_t *settings, trainrt_error *error)
{
    return add_rewrite(steps, (text_step){.kind = STEP_PREPEND}, "", json_text_at(settings, "prepend"),
                       error);
}

static trainrt_status read_replace(step_list *steps, const json_t *settings, trainrt_error *error)
{
    const char *sought = json_text_at(json_object_get(settings, "pattern"), "String");
    if (sought[0] == '\0') {
        return FAIL(error, TRAINRT_INVALID, "the normalizer Replace with a Regex is not implemented");
    }
    return add_rewrite(steps, (text_step){.kind = STEP_REPLACE}, sought, json_text_at(settings, "content"),
                       error);
}

static trainrt_status read_split(step_list *steps, const json_t *settings, trainrt_error *error)
{
    static const char *const behaviours[] = {[SPLIT_ISOLATED] = "Isolated",
                                             [SPLIT_REMOVED] = "Removed",
                                             [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
                                             [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
                                             [SPLIT_CONTIGUOUS] = "Contiguous"};
    const char *behaviour = json_text_at(settings, "behavior");
    const json_t *source = json_object_get(settings, "pattern");
    bool is_literal = json_value_at(source, "String") != NULL;
    if (!json_is_string(json_object_get(source, is_literal ? "String" : "Regex"))) {
        return FAIL(error, TRAINRT_INVALID, "the pre-tokenizer Split has no pattern");
    }
    for (size_t i = 0; i < COUNT_OF(behaviours); i++) {
        if (text_equal(behaviour, behaviours[i])) {
            text_step step = {.behaviour = (split_behaviour)i,
                              .inverts = json_is_true(json_object_get(settings, "invert"))};
            return add_split(steps, step,
                             span_of_json(json_object_get(source, is_literal ? "String" : "Regex")),
                             is_literal, error);
        }
    }
    return FAIL(error, TRAINRT_INVALID, "the pre-tokenizer Split with the behavior \"%s\" is not implemented",
                behaviour);
}

static trainrt_status read_digits(step_list *steps, const json_t *settings, trainrt_error *error)
{
    bool is_individual = json_is_true(json_object_get(settings, "individual_digits"));
    return add_split(steps, (text_step){0}, span_of_text(is_individual ? "\\p{N}" : "\\p{N}+"), false, error);
}

static trainrt_status read_byte_level(step_list *steps, const json_t *settings, trainrt_error *error)
{
    steps->ends_in_bytes = true;
    if (json_is_true(json_object_get(settings, "add_prefix_space"))) {
        TRY(add_rewrite(steps, (text_step){.kind = STEP_PREPEND, .prepends_once = true}, "", " ", error));
    }
    if (json_is_false(json_object_get(settings, "use_regex"))) {
        return TRAINRT_OK;
    }
    return add_split(steps, (text_step){0}, span_of_text(BYTE_LEVEL_PATTERN), false, error);
}

/* Older files have add_prefix_space in place of prepend_scheme, and always split. */
static trainrt_status read_metaspace(step_list *steps, const json_t *settings, trainrt_error *error)
{
    const char *mark = json_text_at(settings, "replacement");
    const char *scheme = json_text_at(settings, "prepend_scheme");
    TRY(add_rewrite(steps, (text_step){.kind = STEP_REPLACE}, " ", mark, error));
    if (!text_equal(scheme, "never") && !json_is_false(json_object_get(settings, "add_prefix_space"))) {
        text_step step = {
            .kind = STEP_PREPEND, .prepends_once = true, .prepends_only_first = text_equal(scheme, "first")};
        TRY(add_rewrite(steps, step, "", mark, error));
    }
    if (json_is_false(json_object_get(settings, "split"))) {
        return TRAINRT_OK;
    }
    return add_split(steps, (text_step){.behaviour = SPLIT_MERGED_WITH_NEXT}, span_of_text(mark), true,
                     error);
}

static const step_reader normalizers[] = {
    {"NFC", read_unicode_form},
    {"NFD", read_unicode_form},
    {"NFKC", read_unicode_form},
    {"NFKD", read_unicode_form},
    {"Prepend", read_prepend},
    {"Replace", read_replace},
    {NULL, NULL},
};

static const step_reader pre_tokenizers[] = {
    {"Split", read_split},
    {"Digits", read_digits},
    {"ByteLevel", read_byte_level},
    {"Metaspace", read_metaspace},
    {NULL, NULL},
};

typedef struct {
    const char *name;
    const char *sequence_key;
    const step_reader *readers;
} step_family;

static trainrt_status read_steps(step_list *steps, const json_t *settings, const step_family *family,
                                 trainrt_error *error)
{
    if (!settings) {
        return TRAINRT_OK;
    }
    const char *type = json_text_at(settings, "type");
    if (text_equal(type, "Sequence")) {
        const json_t *members = json_object_get(settings, family->sequence_key);
        for (size_t i = 0; i < json_array_size(members); i++) {
            TRY(read_steps(steps, json_array_get(members, i), family, error));
        }
        return TRAINRT_OK;
    }
    for (const step_reader *reader = family->readers; reader->type && !steps->ends_in_bytes; reader++) {
        if (text_equal(type, reader->type)) {
            return reader->read(steps, settings, error);
        }
    }
    return FAIL(error, TRAINRT_INVALID, "the %s \"%s\"%s is not implemented", family->name, type,
                steps->ends_in_bytes ? " after ByteLevel" : "");
}

trainrt_status steps_read_normalizer(step_list *steps, const json_t *settings, trainrt_error *error)
{
    return read_steps(steps, settings, &(step_family){"normalizer", "normalizers", normalizers}, error);
}

trainrt_status steps_read_pre_tokenizer(step_list *steps, const json_t *settings, trainrt_error *error)
{
    return read_steps(steps, settings, &(step_family){"pre-tokenizer", "pretokenizers", pre_tokenizers},
                      error);
}
