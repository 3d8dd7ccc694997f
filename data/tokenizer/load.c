/* Reads a tokenizer.json. The vocabulary and the merges, which are nearly all of it, go straight from the
 * file into their tables; only the rest becomes a tree. */
#include <inttypes.h>

#include "base/text.h"
#include "data/json_stream.h"
#include "data/tokenizer/parts.h"

#define LARGEST_TOKENIZER_BYTES (64 * MIB)
#define LARGEST_TOKEN_COUNT 600000
#define LARGEST_MERGE_COUNT 600000
#define LARGEST_SETTING_COUNT 64
#define LONGEST_ADDED_TOKEN_BYTES 1024

typedef struct {
    tokenizer *words;
    json_stream stream;
    json_t *settings;       /* the file's fields but the model */
    json_t *model_settings; /* the model's fields but the vocabulary and the merges */
    bool has_vocabulary;
    bool has_passed_merges; /* which came before the vocabulary, and need a second pass */
} tokenizer_loader;

static trainrt_status at_line(const json_stream *stream, trainrt_status status, trainrt_error *error)
{
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s:%" PRId64, stream->source->path, stream->line);
    }
    return status;
}

static trainrt_status read_id(const json_t *value, int32_t *token, trainrt_error *error)
{
    json_int_t id = json_integer_value(value);
    if (!json_is_integer(value) || id < 0 || id > INT32_MAX) {
        return FAIL(error, TRAINRT_INVALID, "the id of a token is not a whole number from 0 to %d",
                    INT32_MAX);
    }
    *token = (int32_t)id;
    return TRAINRT_OK;
}

static trainrt_status add_token(vocabulary *table, const json_t *spelling, const json_t *id,
                                trainrt_error *error)
{
    int32_t token;
    TRY(read_id(id, &token, error));
    if (table->count == LARGEST_TOKEN_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "there are more tokens than the limit of %d",
                    LARGEST_TOKEN_COUNT);
    }
    return vocabulary_add(table, span_of_json(spelling), token, error);
}

static trainrt_status visit_token(json_stream *stream, const json_t *key, void *context, trainrt_error *error)
{
    tokenizer_loader *loader = context;
    json_t *id;
    TRY(json_stream_value(stream, &id, error));
    trainrt_status status = add_token(&loader->words->model.tokens, key, id, error);
    json_decref(id);
    return at_line(stream, status, error);
}

static trainrt_status add_merge(bpe_model *model, const json_t *merge, trainrt_error *error)
{
    if (model->merges.count == LARGEST_MERGE_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "there are more merges than the limit of %d",
                    LARGEST_MERGE_COUNT);
    }
    if (json_array_size(merge) == 2) {
        return bpe_add_merge(model, span_of_json(json_array_get(merge, 0)),
                             span_of_json(json_array_get(merge, 1)), error);
    }
    text_span text = span_of_json(merge);
    int64_t space = span_find(text, span_of_text(" "));
    if (space < 0) {
        return FAIL(error, TRAINRT_INVALID, "a merge is neither \"a b\" nor [\"a\", \"b\"]");
    }
    return bpe_add_merge(model, span_between(text, 0, space), span_from(text, space + 1), error);
}

static trainrt_status visit_merge(json_stream *stream, const json_t *key, void *context, trainrt_error *error)
{
    (void)key;
    tokenizer_loader *loader = context;
    json_t *merge;
    TRY(json_stream_value(stream, &merge, error));
    loader->has_passed_merges = !loader->has_vocabulary;
    trainrt_status status =
        loader->has_vocabulary ? add_merge(&loader->words->model, merge, error) : TRAINRT_OK;
    json_decref(merge);
    return at_line(stream, status, error);
}

/* Other lists and objects are not kept, since each may take tens of megabytes. */
static bool is_part(const char *name)
{
    return text_equal(name, "normalizer") || text_equal(name, "pre_tokenizer") ||
           text_equal(name, "post_processor") || text_equal(name, "added_tokens");
}

static trainrt_status keep_setting(json_stream *stream, json_t *settings, const char *name,
                                   trainrt_error *error)
{
    if (json_object_size(settings) > LARGEST_SETTING_COUNT) {
        return at_line(stream, FAIL(error, TRAINRT_INVALID, "these are not the fields of a tokenizer"),
                       error);
    }
    json_t *value;
    TRY(json_stream_value(stream, &value, error));
    if ((json_is_array(value) || json_is_object(value)) && !is_part(name)) {
        json_decref(value);
        value = json_null();
    }
    return json_object_set_new(settings, name, value) == 0 ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status refuse_model(const json_stream *stream, const char *type, trainrt_error *error)
{
    return FAIL(
        error, TRAINRT_INVALID,
        "%s: the model \"%s\" is not implemented, only BPE; tokenize the data beforehand and give it as "
        "input_ids",
        stream->source->path, type);
}

static trainrt_status read_vocabulary(tokenizer_loader *loader, json_stream *stream, trainrt_error *error)
{
    int next;
    TRY(json_stream_peek(stream, &next, error));
    if (next == '[') {
        return refuse_model(stream, "Unigram", error);
    }
    loader->has_vocabulary = true;
    return json_stream_visit(stream, '{', visit_token, loader, error);
}

static trainrt_status visit_model_field(json_stream *stream, const json_t *key, void *context,
                                        trainrt_error *error)
{
    tokenizer_loader *loader = context;
    const char *name = span_of_json(key).start;
    if (text_equal(name, "vocab")) {
        return read_vocabulary(loader, stream, error);
    }
    if (text_equal(name, "merges")) {
        return json_stream_visit(stream, '[', visit_merge, loader, error);
    }
    TRY(keep_setting(stream, loader->model_settings, name, error));
    /* Older files name no type. */
    if (text_equal(name, "max_input_chars_per_word")) {
        return refuse_model(stream, "WordPiece", error);
    }
    const char *type = json_text_at(loader->model_settings, "type");
    return type[0] == '\0' || text_equal(type, "BPE") ? TRAINRT_OK : refuse_model(stream, type, error);
}

static trainrt_status visit_field(json_stream *stream, const json_t *key, void *context, trainrt_error *error)
{
    tokenizer_loader *loader = context;
    const char *name = span_of_json(key).start;
    if (text_equal(name, "model")) {
        return json_stream_visit(stream, '{', visit_model_field, loader, error);
    }
    return keep_setting(stream, loader->settings, name, error);
}

static trainrt_status keep_piece(text_piece piece, void *context, trainrt_error *error)
{
    (void)error;
    *(text_span *)context = piece.text;
    return TRAINRT_OK;
}

static trainrt_status read_added_token(tokenizer *words, const json_t *entry, trainrt_error *error)
{
    added_token token = {.strips_before = json_is_true(json_object_get(entry, "lstrip")),
                         .strips_after = json_is_true(json_object_get(entry, "rstrip")),
                         .is_single_word = json_is_true(json_object_get(entry, "single_word"))};
    TRY(read_id(json_object_get(entry, "id"), &token.token, error));
    text_span spelling = span_of_json(json_object_get(entry, "content"));
    if (spelling.bytes > LONGEST_ADDED_TOKEN_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "the added token %d is longer than the limit of %d bytes",
                    token.token, LONGEST_ADDED_TOKEN_BYTES);
    }
    TRY(vocabulary_add(&words->added_spellings, spelling, token.token, error));
    added_list *list = &words->raw_tokens;
    if (json_is_true(json_object_get(entry, "normalized"))) {
        list = &words->normalised_tokens;
        TRY(steps_apply(&words->normalizer, (text_piece){spelling, PIECE_FIRST}, keep_piece, &spelling,
                        error));
    }
    return spelling.bytes > 0 ? added_list_add(list, token, spelling, error) : TRAINRT_OK;
}

/* What a template puts after the text is left out: the data's format says where a sample ends. */
static trainrt_status read_template(tokenizer *words, const json_t *settings, trainrt_error *error)
{
    const json_t *items = json_object_get(settings, "single");
    const json_t *special = json_object_get(json_array_get(items, 0), "SpecialToken");
    if (!special) {
        return TRAINRT_OK;
    }
    const json_t *entry =
        json_object_get(json_object_get(settings, "special_tokens"), json_text_at(special, "id"));
    const json_t *ids = json_object_get(entry, "ids");
    if (json_array_size(ids) != 1 || !json_object_get(json_array_get(items, 1), "Sequence")) {
        return FAIL(error, TRAINRT_INVALID,
                    "a post-processor that puts several tokens before the text is not implemented");
    }
    return read_id(json_array_get(ids, 0), &words->leading_token, error);
}

static trainrt_status read_post_processor(tokenizer *words, const json_t *settings, trainrt_error *error)
{
    const char *type = json_text_at(settings, "type");
    if (!settings || text_equal(type, "ByteLevel")) {
        return TRAINRT_OK;
    }
    if (text_equal(type, "TemplateProcessing")) {
        return read_template(words, settings, error);
    }
    if (!text_equal(type, "Sequence")) {
        return FAIL(error, TRAINRT_INVALID, "the post-processor \"%s\" is not implemented", type);
    }
    const json_t *members = json_object_get(settings, "processors");
    for (size_t i = 0; i < json_array_size(members); i++) {
        TRY(read_post_processor(words, json_array_get(members, i), error));
    }
    return TRAINRT_OK;
}

static trainrt_status configure(const tokenizer_loader *loader, trainrt_error *error)
{
    tokenizer *words = loader->words;
    if (words->model.tokens.count == 0) {
        return FAIL(error, TRAINRT_INVALID, "it has no model with a vocab");
    }
    if (json_object_size(loader->model_settings) > 0 && words->model.merges.count == 0 &&
        !json_value_at(loader->model_settings, "type")) {
        return FAIL(error, TRAINRT_INVALID, "its model has neither the type BPE nor merges");
    }
    TRY(steps_read_normalizer(&words->normalizer, json_value_at(loader->settings, "normalizer"), error));
    TRY(steps_read_pre_tokenizer(&words->pre_tokenizer, json_value_at(loader->settings, "pre_tokenizer"),
                                 error));
    TRY(bpe_configure(&words->model, loader->model_settings, words->pre_tokenizer.ends_in_bytes, error));
    const json_t *added = json_object_get(loader->settings, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        TRY(read_added_token(words, json_array_get(added, i), error));
    }
    added_list_finish(&words->raw_tokens);
    added_list_finish(&words->normalised_tokens);
    return read_post_processor(words, json_value_at(loader->settings, "post_processor"), error);
}

static trainrt_status read_file(tokenizer_loader *loader, const data_source *source, trainrt_error *error)
{
    json_stream_finish(&loader->stream);
    TRY(json_stream_start(&loader->stream, source, error));
    if (span_begins_with((text_span){loader->stream.chunk, loader->stream.chunk_bytes},
                         span_of_text("version https://git-lfs"))) {
        return FAIL(error, TRAINRT_INVALID, "%s is a Git LFS pointer; fetch the file with `git lfs pull`",
                    source->path);
    }
    return json_stream_visit(&loader->stream, '{', visit_field, loader, error);
}

static trainrt_status load(tokenizer_loader *loader, const data_source *source, trainrt_error *error)
{
    if (!loader->words || !loader->settings || !loader->model_settings) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (source->bytes > LARGEST_TOKENIZER_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "%s is larger than the limit of %s", source->path,
                    size_format(LARGEST_TOKENIZER_BYTES).text);
    }
    loader->words->leading_token = NO_TOKEN;
    TRY(read_file(loader, source, error));
    if (loader->has_passed_merges) {
        TRY(read_file(loader, source, error));
    }
    trainrt_status status = configure(loader, error);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s", source->path);
    }
    return status;
}

trainrt_status tokenizer_create(const char *path, tokenizer **created, trainrt_error *error)
{
    *created = NULL;
    data_source *source;
    TRY(data_source_create(path, NULL, &source, error));
    tokenizer_loader loader = {
        .words = NEW(tokenizer), .settings = json_object(), .model_settings = json_object()};
    trainrt_status status = load(&loader, source, error);
    json_stream_finish(&loader.stream);
    json_decref(loader.settings);
    json_decref(loader.model_settings);
    data_source_destroy(source);
    if (status == TRAINRT_OK) {
        *created = loader.words;
    } else {
        tokenizer_destroy(loader.words);
    }
    return status;
}

void tokenizer_destroy(tokenizer *words)
{
    if (!words) {
        return;
    }
    added_list_release(&words->raw_tokens);
    added_list_release(&words->normalised_tokens);
    steps_release(&words->normalizer);
    steps_release(&words->pre_tokenizer);
    bpe_release(&words->model);
    vocabulary_release(&words->added_spellings);
    memory_free(words->trial.items);
    memory_free(words);
}
