/* Keeps a stream of tokens on disk, in as few bytes as the vocabulary allows, and cuts samples from it. */
#include "data/text/stream.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/text.h"

#define CHUNK_TOKENS (DATA_CHUNK_BYTES / DATA_ELEMENT_BYTES)

static trainrt_status read_stream(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const token_stream *stream = state;
    int32_t *tokens = elements;
    int64_t first = part.sample * stream->layout->sequence + part.first + (part.field == DATA_TARGETS);
    int64_t present = size_max(size_min(part.count, stream->tokens.dims[0] - first), 0);
    for (int64_t i = present; i < part.count; i++) {
        tokens[i] = DATA_NO_TARGET;
    }
    return array_read_integers(&stream->tokens, first, present, tokens, error);
}

static void release_stream(void *state)
{
    data_source_destroy(((token_stream *)state)->tokens.source);
}

static trainrt_status attach(const data_context *context, sample_set *set, token_stream **stream,
                             trainrt_error *error)
{
    *stream = NEW(token_stream);
    if (!*stream) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*stream)->layout = &context->report->layout;
    (*stream)->set = set;
    *set =
        (sample_set){.is_continuous = true, .state = *stream, .read = read_stream, .release = release_stream};
    return TRAINRT_OK;
}

trainrt_status token_stream_adopt(data_origin *origin, data_array tokens, sample_set *set,
                                  token_stream **stream, trainrt_error *error)
{
    TRY(attach(origin->context, set, stream, error));
    (*stream)->tokens = tokens;
    origin->file = NULL;
    return TRAINRT_OK;
}

trainrt_status token_stream_create(const data_context *context, const char *name, int64_t vocabulary,
                                   sample_set *set, token_stream **stream, trainrt_error *error)
{
    TRY(attach(context, set, stream, error));
    data_array *tokens = &(*stream)->tokens;
    tokens->type.bytes = vocabulary <= UINT8_MAX + 1 ? 1 : vocabulary <= UINT16_MAX + 1 ? 2 : 4;
    return data_source_create_scratch(name, context->options->scratch_folder, &tokens->source, error);
}

trainrt_status token_stream_append(token_stream *stream, token_list *tokens, trainrt_error *error)
{
    /* Narrowed in place: a token overwrites only those before it. */
    unsigned char *narrow = (unsigned char *)tokens->items;
    int64_t bytes = 0;
    for (int32_t i = 0; i < tokens->count; i++) {
        uint32_t token = (uint32_t)tokens->items[i];
        for (int byte = 0; byte < stream->tokens.type.bytes; byte++) {
            narrow[bytes++] = (unsigned char)(token >> 8 * byte);
        }
    }
    stream->tokens.dims[0] += tokens->count;
    tokens->count = 0;
    return data_source_append(stream->tokens.source, narrow, bytes, error);
}

/* Reads the tokens from `first` on, as many as the chunk holds. */
static trainrt_status read_checked(const data_array *tokens, int64_t vocabulary, int64_t first,
                                   token_list *chunk, trainrt_error *error)
{
    chunk->count = (int32_t)size_min(tokens->dims[0] - first, chunk->capacity);
    TRY(array_read_integers(tokens, first, chunk->count, chunk->items, error));
    for (int32_t i = 0; i < chunk->count; i++) {
        if (chunk->items[i] < 0 || chunk->items[i] >= vocabulary) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s: token %" PRId64 " is %d, which is beyond the model's vocab of %" PRId64
                        "; is the file made of %d-bit tokens for this model?",
                        tokens->source->path, first + i + 1, chunk->items[i], vocabulary,
                        8 * tokens->type.bytes);
        }
    }
    return TRAINRT_OK;
}

trainrt_status token_stream_append_array(token_stream *stream, const data_array *tokens, trainrt_error *error)
{
    token_list chunk = {(int32_t[CHUNK_TOKENS]){0}, .capacity = CHUNK_TOKENS};
    for (int64_t first = 0; first < tokens->dims[0]; first += CHUNK_TOKENS) {
        TRY(read_checked(tokens, stream->layout->vocabulary, first, &chunk, error));
        TRY(token_stream_append(stream, &chunk, error));
    }
    return TRAINRT_OK;
}

static trainrt_status check_and_hash(const token_stream *stream, taught_tokens *taught, trainrt_error *error)
{
    uint64_t *hash = &stream->set->fingerprint;
    token_list chunk = {(int32_t[CHUNK_TOKENS]){0}, .capacity = CHUNK_TOKENS};
    for (int64_t first = 0; first < stream->tokens.dims[0]; first += CHUNK_TOKENS) {
        TRY(read_checked(&stream->tokens, stream->layout->vocabulary, first, &chunk, error));
        *hash = XXH3_64bits_withSeed(chunk.items, (size_t)chunk.count * sizeof *chunk.items, *hash);
        if (taught) {
            taught_tokens_note(taught, chunk.items, chunk.count);
        }
    }
    return TRAINRT_OK;
}

trainrt_status token_stream_finish(token_stream *stream, stream_purpose purpose, trainrt_error *error)
{
    int64_t tokens = stream->tokens.dims[0];
    if (tokens == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s is empty, so there is nothing to predict", purpose.name);
    }
    if (tokens == 1) {
        return FAIL(error, TRAINRT_INVALID, "%s has only one %s, so there is nothing to predict",
                    purpose.name, purpose.unit);
    }
    TRY(data_source_flush(stream->tokens.source, error));
    TRY(check_and_hash(stream, purpose.taught, error));
    /* A model that predicts masked tokens would attend to the padding of a last, short sample. */
    bool is_masked = stream->layout->target == TARGET_MASKED_TOKENS;
    int64_t positions = is_masked ? tokens : tokens - 1;
    sample_set *set = stream->set;
    set->sequence = size_min(stream->layout->sequence, positions);
    set->count = purpose.is_for_testing && !is_masked ? size_divide_up(positions, set->sequence)
                                                      : positions / set->sequence;
    text_append(set->description, sizeof set->description, "sequence%s from %" PRId64 " %ss",
                set->count == 1 ? "" : "s", tokens, purpose.unit);
    stream->set = NULL;
    return TRAINRT_OK;
}
