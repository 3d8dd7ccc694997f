/* Files of tokens: llm.c's, nanoGPT's, and .npy arrays with one stream or with a row for each sample. */
#include <inttypes.h>

#include "data/files/folder.h"
#include "data/text/corpus.h"

#define LLMC_HEADER_BYTES 1024
enum { LLMC_MAGIC, LLMC_VERSION, LLMC_COUNT, LLMC_FIELD_COUNT };

static const struct {
    int32_t magic;
    int32_t version;
    int token_bytes;
} llmc_kinds[] = {{20240520, 1, 2}, {20240801, 7, 4}};

/* Read as 16 bits, the 32-bit tokens of a small vocabulary would each be followed by a token 0. */
static bool looks_like_32_bits(const data_origin *origin)
{
    bool has_only_low_halves = origin->file->bytes % 4 == 0 && origin->head.bytes >= 16;
    for (int64_t i = 2; i < origin->head.bytes; i += 4) {
        has_only_low_halves =
            has_only_low_halves && origin->head.start[i] == 0 && origin->head.start[i + 1] == 0;
    }
    return has_only_low_halves;
}

static trainrt_status describe_headerless(const data_origin *origin, data_array *tokens, trainrt_error *error)
{
    const dataset_options *options = origin->context->options;
    int bits = options->token_bits ? (int)options->token_bits : 16;
    if (origin->file->bytes % (bits / 8) != 0 || path_has_extension(origin->path, ".txt") ||
        path_has_extension(origin->path, ".csv") || path_has_extension(origin->path, ".tsv")) {
        return FAIL(
            error, TRAINRT_INVALID,
            "%s is not text, as it holds zero or control bytes, and by its size or name it is no file of "
            "%d-bit tokens; if it is text, save it as UTF-8",
            origin->path, bits);
    }
    /* Only the user can tell tokens from UTF-16 text without a mark. Release 0.1 took any name. */
    if (!path_has_extension(origin->path, ".bin") && !options->token_bits && !options->is_of_first_release) {
        return FAIL(
            error, TRAINRT_INVALID,
            "%s holds zero bytes, so it is not UTF-8 text; if it is text, save it as UTF-8, and if it "
            "holds tokens, name it .bin or give --token-bits 16 or 32",
            origin->path);
    }
    if (!options->token_bits && (options->layout.vocabulary > UINT16_MAX + 1 || looks_like_32_bits(origin))) {
        return FAIL(
            error, TRAINRT_INVALID,
            "%s has no header, and its tokens may be of 32 bits, as %s; say which with --token-bits 16 or 32",
            origin->path,
            looks_like_32_bits(origin) ? "every other 16 are zero" : "16 do not hold the model's vocab");
    }
    tokens->type.bytes = bits / 8;
    tokens->dims[0] = origin->file->bytes / tokens->type.bytes;
    return TRAINRT_OK;
}

static trainrt_status describe(const data_origin *origin, data_array *tokens, trainrt_error *error)
{
    if (npy_is_marked(origin->head)) {
        return npy_read_header(tokens, error);
    }
    int32_t fields[LLMC_FIELD_COUNT] = {0};
    data_array header = {.source = origin->file, .type = {.kind = ELEMENT_SIGNED, .bytes = sizeof *fields}};
    TRY(array_read_integers(&header, 0, size_min(LLMC_FIELD_COUNT, origin->head.bytes / 4), fields, error));
    for (size_t i = 0; i < COUNT_OF(llmc_kinds); i++) {
        if (fields[LLMC_MAGIC] != llmc_kinds[i].magic) {
            continue;
        }
        if (origin->file->bytes < LLMC_HEADER_BYTES) {
            return FAIL(error, TRAINRT_INVALID, "%s is cut off in its llm.c header", origin->path);
        }
        if (fields[LLMC_VERSION] != llmc_kinds[i].version) {
            return FAIL(error, TRAINRT_INVALID, "%s has version %d of llm.c's format, and %d is known",
                        origin->path, fields[LLMC_VERSION], llmc_kinds[i].version);
        }
        tokens->offset = LLMC_HEADER_BYTES;
        tokens->type.bytes = llmc_kinds[i].token_bytes;
        tokens->dims[0] = (uint32_t)fields[LLMC_COUNT];
        return array_lay_out(tokens, false, error);
    }
    return describe_headerless(origin, tokens, error);
}

static trainrt_status add_rows(const data_array *tokens, row_store *store, token_row *row,
                               trainrt_error *error)
{
    int64_t length = tokens->dims[1];
    if (!RESERVE(row->tokens.items, row->tokens.capacity, length)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int64_t index = 0; index < tokens->dims[0]; index++) {
        row->tokens.count = (int32_t)length;
        TRY(array_read_integers(tokens, index * length, length, row->tokens.items, error));
        TRY(token_row_label(row, 0, length, error));
        row->is_given = true;
        trainrt_status status = row_store_add(store, row, tokens->source->path, index + 1, error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s: row %" PRId64, tokens->source->path, index + 1);
            return status;
        }
    }
    return TRAINRT_OK;
}

static trainrt_status open_rows(text_corpus *corpus, data_origin *origin, data_array tokens,
                                trainrt_error *error)
{
    trainrt_status status = array_pack(&tokens, origin->context->options->scratch_folder, error);
    origin->file = tokens.source;
    TRY(status);
    row_store *store;
    TRY(corpus_rows(corpus, &store, error));
    token_row row = {0};
    status = add_rows(&tokens, store, &row, error);
    token_row_release(&row);
    return status;
}

trainrt_status corpus_add_tokens(text_corpus *corpus, data_origin *origin, trainrt_error *error)
{
    data_array tokens = {.source = origin->file, .rank = 1};
    TRY(describe(origin, &tokens, error));
    if (tokens.rank > 2 || tokens.type.kind == ELEMENT_FLOAT) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s does not hold tokens, which are integers with one or two axes", origin->path);
    }
    if (tokens.rank == 2) {
        return open_rows(corpus, origin, tokens, error);
    }
    corpus->has_token_files = true;
    if (!corpus->has_several_files) {
        return corpus_adopt_stream(corpus, origin, tokens, error);
    }
    token_stream *stream;
    TRY(corpus_stream(corpus, &stream, error));
    return token_stream_append_array(stream, &tokens, error);
}
