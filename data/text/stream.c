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

static trainrt_status attach(const data_origin *origin, sample_set *set, token_stream **stream,
                             trainrt_error *error)
{
    *stream = NEW(token_stream);
    if (!*stream) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*stream)->layout = &origin->context->report->layout;
    *set =
        (sample_set){.is_continuous = true, .state = *stream, .read = read_stream, .release = release_stream};
    return TRAINRT_OK;
}

trainrt_status token_stream_adopt(data_origin *origin, data_array tokens, sample_set *set,
                                  token_stream **stream, trainrt_error *error)
{
    TRY(attach(origin, set, stream, error));
    (*stream)->tokens = tokens;
    origin->file = NULL;
    return TRAINRT_OK;
}

trainrt_status token_stream_create(const data_origin *origin, sample_set *set, token_stream **stream,
                                   trainrt_error *error)
{
    TRY(attach(origin, set, stream, error));
    const dataset_options *options = origin->context->options;
    data_array *tokens = &(*stream)->tokens;
    tokens->type.bytes = !options->tokenizer_folder                     ? 1
                         : options->layout.vocabulary <= UINT16_MAX + 1 ? 2
                                                                        : 4;
    return data_source_create_scratch(origin->path, options->scratch_folder, &tokens->source, error);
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

static trainrt_status check_and_hash(const token_stream *stream, uint64_t *hash, trainrt_error *error)
{
    int32_t chunk[CHUNK_TOKENS];
    int64_t vocabulary = stream->layout->vocabulary;
    for (int64_t first = 0; first < stream->tokens.dims[0]; first += CHUNK_TOKENS) {
        int64_t count = size_min(stream->tokens.dims[0] - first, CHUNK_TOKENS);
        TRY(array_read_integers(&stream->tokens, first, count, chunk, error));
        for (int64_t i = 0; i < count; i++) {
            if (chunk[i] < 0 || chunk[i] >= vocabulary) {
                return FAIL(error, TRAINRT_INVALID,
                            "%s: token %" PRId64 " is %d, which is beyond the model's vocab of %" PRId64
                            "; is the file made of %d-bit tokens for this model?",
                            stream->tokens.source->path, first + i + 1, chunk[i], vocabulary,
                            8 * stream->tokens.type.bytes);
            }
        }
        *hash = XXH3_64bits_withSeed(chunk, (size_t)count * sizeof *chunk, *hash);
    }
    return TRAINRT_OK;
}

trainrt_status token_stream_finish(token_stream *stream, const data_origin *origin, sample_set *set,
                                   trainrt_error *error)
{
    int64_t tokens = stream->tokens.dims[0];
    const char *unit = origin->is_text && !origin->context->options->tokenizer_folder ? "byte" : "token";
    if (tokens == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s is empty, so there is nothing to predict", origin->path);
    }
    if (tokens == 1) {
        return FAIL(error, TRAINRT_INVALID, "%s has only one %s, so there is nothing to predict",
                    origin->path, unit);
    }
    TRY(data_source_flush(stream->tokens.source, error));
    TRY(check_and_hash(stream, &set->fingerprint, error));
    int64_t positions = stream->layout->target == TARGET_MASKED_TOKENS ? tokens : tokens - 1;
    set->sequence = size_min(stream->layout->sequence, positions);
    set->count =
        origin->is_for_testing ? size_divide_up(positions, set->sequence) : positions / set->sequence;
    text_append(set->description, sizeof set->description, "sequence%s from %" PRId64 " %ss",
                set->count == 1 ? "" : "s", tokens, unit);
    return TRAINRT_OK;
}
