/* Reads a tokenizer.json. The vocabulary and the merges, which are nearly all of it, go straight from the
 * file into their tables; only the rest becomes a tree. */
#include "data/tokenizer/file.h"

#include <inttypes.h>

#include "base/text.h"
#include "data/files/json_files.h"

#define LARGEST_TOKENIZER_BYTES (64 * MIB)
#define LARGEST_TOKEN_COUNT 600000
#define LARGEST_MERGE_COUNT 600000
#define LARGEST_SETTING_COUNT 64

typedef struct {
    bpe_model *model;
    json_stream stream;
    json_t *settings;       /* the file's fields but the model */
    json_t *model_settings; /* the model's fields but the vocabulary and the merges */
    bool has_vocabulary;
    bool has_merges;
    bool has_passed_merges; /* which came before the vocabulary, and need a second pass */
} tokenizer_loader;

static trainrt_status at_line(const json_stream *stream, trainrt_status status, trainrt_error *error)
{
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s:%" PRId64, stream->path, stream->place.line);
    }
    return status;
}

trainrt_status token_id_read(const json_t *value, int32_t *token, trainrt_error *error)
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
    TRY(token_id_read(id, &token, error));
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
    trainrt_status status = add_token(&loader->model->tokens, key, id, error);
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
    trainrt_status status = loader->has_vocabulary ? add_merge(loader->model, merge, error) : TRAINRT_OK;
    json_decref(merge);
    return at_line(stream, status, error);
}

/* Other lists and objects are not kept, since each may take tens of megabytes. */
static bool is_part(const char *name)
{
    return text_equal(name, "normalizer") || text_equal(name, "pre_tokenizer") ||
           text_equal(name, "post_processor") || text_equal(name, "added_tokens") ||
           text_equal(name, "decoder") || text_equal(name, "padding");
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
        stream->path, type);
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
        loader->has_merges = true;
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

static trainrt_status read_file(tokenizer_loader *loader, const data_source *source, trainrt_error *error)
{
    json_stream_release(&loader->stream);
    source_cursor cursor = {source, 0};
    int next;
    TRY(data_json_open(&loader->stream, &cursor, error));
    TRY(json_stream_peek(&loader->stream, &next, error));
    if (span_begins_with(loader->stream.ahead, span_of_text("version https://git-lfs"))) {
        return FAIL(error, TRAINRT_INVALID, "%s is a Git LFS pointer; fetch the file with `git lfs pull`",
                    source->path);
    }
    return json_stream_visit(&loader->stream, '{', visit_field, loader, error);
}

static trainrt_status read_source(tokenizer_loader *loader, const data_source *source, trainrt_error *error)
{
    if (source->bytes > LARGEST_TOKENIZER_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "%s is larger than the limit of %s", source->path,
                    size_format(LARGEST_TOKENIZER_BYTES).text);
    }
    TRY(read_file(loader, source, error));
    if (loader->has_passed_merges) {
        TRY(read_file(loader, source, error));
    }
    if (loader->model->tokens.count == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s: it has no model with a vocab", source->path);
    }
    if (!loader->has_merges) {
        return FAIL(error, TRAINRT_INVALID, "%s: its model has no merges, so it is not a whole BPE tokenizer",
                    source->path);
    }
    return vocabulary_index(&loader->model->tokens, error);
}

trainrt_status tokenizer_file_read(const char *path, bpe_model *model, json_t **fields, trainrt_error *error)
{
    *fields = json_pack("{s{}}", "model");
    if (!*fields) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    data_source *source;
    TRY(data_source_create(path, NULL, &source, error));
    tokenizer_loader loader = {
        .model = model, .settings = *fields, .model_settings = json_object_get(*fields, "model")};
    trainrt_status status = read_source(&loader, source, error);
    json_stream_release(&loader.stream);
    data_source_destroy(source);
    return status;
}
