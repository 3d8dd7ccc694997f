/* Turns tokens back into the bytes that they stand for. */
#include <stdio.h>

#include "base/text.h"
#include "base/unicode.h"
#include "data/files/json_files.h"
#include "data/tokenizer/parts.h"

static void set_replacement(token_decoder *decoder, const char *sought, const char *inserted)
{
    snprintf(decoder->sought, sizeof decoder->sought, "%s", sought);
    snprintf(decoder->inserted, sizeof decoder->inserted, "%s", inserted);
}

void decoder_read(token_decoder *decoder, const json_t *settings)
{
    const char *type = json_text_at(settings, "type");
    decoder->is_byte_level |= text_equal(type, "ByteLevel");
    decoder->has_byte_tokens |= text_equal(type, "ByteFallback");
    if (text_equal(type, "Metaspace")) {
        set_replacement(decoder, json_text_at(settings, "replacement"), " ");
    } else if (text_equal(type, "Replace")) {
        set_replacement(decoder, json_text_at(json_object_get(settings, "pattern"), "String"),
                        json_text_at(settings, "content"));
    }
    const json_t *members = json_object_get(settings, "decoders");
    for (size_t i = 0; i < json_array_size(members); i++) {
        decoder_read(decoder, json_array_get(members, i));
    }
}

static trainrt_status append_byte(byte_list *text, int byte, trainrt_error *error)
{
    return byte_list_append(text, (text_span){&(char){(char)byte}, 1}, error);
}

/* A spelling with a character from outside the alphabet of bytes stands for itself. */
static trainrt_status append_byte_level(byte_list *text, text_span spelling, trainrt_error *error)
{
    int32_t first = text->count;
    for (int64_t offset = 0; offset < spelling.bytes; offset = utf8_character_end(spelling, offset)) {
        int byte = bpe_byte_of_character(utf8_character_at(spelling, offset));
        if (byte < 0) {
            text->count = first;
            return byte_list_append(text, spelling, error);
        }
        TRY(append_byte(text, byte, error));
    }
    return TRAINRT_OK;
}

static int byte_of_token(const bpe_model *model, int32_t token)
{
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        if (model->byte_tokens[byte] == token) {
            return byte;
        }
    }
    return -1;
}

trainrt_status tokenizer_decode(const tokenizer *words, int32_t token, byte_list *text, trainrt_error *error)
{
    text_span spelling = vocabulary_spelling(&words->added_spellings, token);
    if (spelling.bytes > 0) {
        return byte_list_append(text, spelling, error);
    }
    const token_decoder *decoder = &words->decoder;
    spelling = vocabulary_spelling(&words->model.tokens, token);
    if (decoder->is_byte_level) {
        return append_byte_level(text, spelling, error);
    }
    bool may_be_byte = decoder->has_byte_tokens && span_begins_with(spelling, span_of_text("<0x"));
    int byte = may_be_byte ? byte_of_token(&words->model, token) : -1;
    if (byte >= 0) {
        return append_byte(text, byte, error);
    }
    text_span sought = span_of_text(decoder->sought);
    for (int64_t found = span_find(spelling, sought); found >= 0 && sought.bytes > 0;
         found = span_find(spelling, sought)) {
        TRY(byte_list_append(text, span_between(spelling, 0, found), error));
        TRY(byte_list_append(text, span_of_text(decoder->inserted), error));
        spelling = span_from(spelling, found + sought.bytes);
    }
    return byte_list_append(text, spelling, error);
}
