/* Spells a word in the vocabulary's smallest symbols, bytes or characters, and has them merged. */
#include "data/tokenizer/bpe.h"

#include <stdio.h>
#include <utf8proc.h>

#include "base/random.h"
#include "base/unicode.h"
#include "data/files/json_files.h"

#define SOFT_HYPHEN 0xad

/* GPT-2's alphabet: a byte that is printable in Latin-1 stands for itself, and the others, in their order,
 * are the characters from 256 on. */
static int byte_character(unsigned char byte)
{
    if (byte <= ' ') {
        return 256 + byte;
    }
    if (byte >= 0x7f && byte <= 0xa0) {
        return 256 + ' ' + 1 + byte - 0x7f;
    }
    return byte == SOFT_HYPHEN ? byte_character(0xa0) + 1 : byte;
}

int bpe_byte_of_character(int32_t character)
{
    int32_t shifted = character - 256;
    int32_t byte = shifted < 0 ? character : shifted <= ' ' ? shifted : shifted - (' ' + 1) + 0x7f;
    byte = character == byte_character(SOFT_HYPHEN) ? SOFT_HYPHEN : byte;
    return byte >= 0 && byte <= UINT8_MAX && byte_character((unsigned char)byte) == character ? byte : -1;
}

/* Returns how many bytes of UTF-8 it wrote. */
static int spell_byte(unsigned char byte, char spelling[2])
{
    return (int)utf8proc_encode_char(byte_character(byte), (utf8proc_uint8_t *)spelling);
}

static uint64_t joint_bit(text_span left, text_span right)
{
    uint64_t before = (uint64_t)utf8_character_at(left, left.bytes - 1);
    return random_at(before << 32, (uint64_t)utf8_character_at(right, 0)) % BPE_JOINT_BITS;
}

static bool may_join(const bpe_model *model, text_span left, text_span right)
{
    uint64_t bit = joint_bit(left, right);
    return model->joints[bit / 8] >> bit % 8 & 1;
}

trainrt_status bpe_add_merge(bpe_model *model, text_span left, text_span right, trainrt_error *error)
{
    model->spelling.count = 0;
    TRY(byte_list_append(&model->spelling, left, error));
    TRY(byte_list_append(&model->spelling, right, error));
    const text_span spellings[] = {left, right, span_of_list(&model->spelling)};
    int32_t tokens[COUNT_OF(spellings)];
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        tokens[i] = vocabulary_find(&model->tokens, spellings[i]);
        if (tokens[i] == NO_TOKEN) {
            return FAIL(error, TRAINRT_INVALID, "a merge needs the token \"%.*s\", which the vocab lacks",
                        (int)spellings[i].bytes, spellings[i].start);
        }
    }
    uint64_t bit = joint_bit(left, right);
    model->joints[bit / 8] |= (uint8_t)(1U << bit % 8);
    return merges_add(&model->merges, tokens[0], tokens[1], tokens[2], error);
}

static trainrt_status check_settings(const json_t *settings, trainrt_error *error)
{
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++) {
        if (json_text_at(settings, affixes[i])[0] != '\0') {
            return FAIL(error, TRAINRT_INVALID, "the model's %s is not implemented", affixes[i]);
        }
    }
    if (json_number_value(json_object_get(settings, "dropout")) != 0) {
        return FAIL(error, TRAINRT_INVALID, "the model's dropout is not implemented");
    }
    return TRAINRT_OK;
}

trainrt_status bpe_configure(bpe_model *model, const json_t *settings, bool is_byte_level,
                             trainrt_error *error)
{
    TRY(check_settings(settings, error));
    model->is_byte_level = is_byte_level;
    model->ignores_merges = json_is_true(json_object_get(settings, "ignore_merges"));
    model->falls_back_to_bytes = json_is_true(json_object_get(settings, "byte_fallback"));
    model->fuses_unknowns = json_is_true(json_object_get(settings, "fuse_unk"));
    model->unknown = vocabulary_find(&model->tokens, span_of_json(json_object_get(settings, "unk_token")));
    model->lacks_unknown = model->unknown == NO_TOKEN && json_value_at(settings, "unk_token");
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        char spelling[8];
        int bytes = is_byte_level ? spell_byte((unsigned char)byte, spelling)
                                  : snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        model->byte_tokens[byte] = vocabulary_find(&model->tokens, (text_span){spelling, bytes});
    }
    return TRAINRT_OK;
}

/* Without a token for unknown symbols they are dropped. */
static trainrt_status append_unknown(const bpe_model *model, token_list *tokens, int32_t first,
                                     trainrt_error *error)
{
    if (model->lacks_unknown) {
        return FAIL(error, TRAINRT_INVALID,
                    "the text needs the tokenizer's unk_token, which its vocab lacks");
    }
    bool follows_unknown = tokens->count > first && tokens->items[tokens->count - 1] == model->unknown;
    if (model->unknown == NO_TOKEN || (follows_unknown && model->fuses_unknowns)) {
        return TRAINRT_OK;
    }
    return token_list_append(tokens, model->unknown, error);
}

static trainrt_status append_bytes(bpe_model *model, text_span text, token_list *tokens, int32_t *first,
                                   trainrt_error *error)
{
    for (int64_t i = 0; i < text.bytes; i++) {
        if (tokens->count - *first >= LONGEST_MERGED_RUN) {
            TRY(merges_apply(&model->merges, tokens, *first, error));
            *first = tokens->count;
        }
        int32_t token = model->byte_tokens[(unsigned char)text.start[i]];
        TRY(token == NO_TOKEN ? append_unknown(model, tokens, *first, error)
                              : token_list_append(tokens, token, error));
    }
    return TRAINRT_OK;
}

static bool has_byte_tokens(const bpe_model *model, text_span character)
{
    bool has_all = model->falls_back_to_bytes;
    for (int64_t i = 0; i < character.bytes; i++) {
        has_all &= model->byte_tokens[(unsigned char)character.start[i]] != NO_TOKEN;
    }
    return has_all;
}

/* Without a pre-tokenizer a word is a whole text. No token can span two characters that no merge joins, so
 * the word is merged in short runs between such places. */
static trainrt_status append_characters(bpe_model *model, text_span word, token_list *tokens, int32_t *first,
                                        trainrt_error *error)
{
    text_span known = {0}; /* the character before, if it is a token */
    for (int64_t offset = 0; offset < word.bytes;) {
        text_span character = span_between(word, offset, utf8_character_end(word, offset));
        offset += character.bytes;
        int32_t token = vocabulary_find(&model->tokens, character);
        if (token == NO_TOKEN) {
            TRY(has_byte_tokens(model, character) ? append_bytes(model, character, tokens, first, error)
                                                  : append_unknown(model, tokens, *first, error));
            known.bytes = 0;
            continue;
        }
        if (tokens->count - *first >= LONGEST_MERGED_RUN ||
            (known.bytes > 0 && !may_join(model, known, character))) {
            TRY(merges_apply(&model->merges, tokens, *first, error));
            *first = tokens->count;
        }
        TRY(token_list_append(tokens, token, error));
        known = character;
    }
    return TRAINRT_OK;
}

static trainrt_status find_whole_word(bpe_model *model, text_span word, int32_t *token, trainrt_error *error)
{
    byte_list *spelling = &model->spelling;
    if (model->is_byte_level) {
        if (!RESERVE(spelling->items, spelling->capacity, 2 * word.bytes)) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        spelling->count = 0;
        for (int64_t i = 0; i < word.bytes; i++) {
            spelling->count += spell_byte((unsigned char)word.start[i], spelling->items + spelling->count);
        }
        word = span_of_list(spelling);
    }
    *token = vocabulary_find(&model->tokens, word);
    return TRAINRT_OK;
}

trainrt_status bpe_encode(bpe_model *model, text_span word, token_list *tokens, trainrt_error *error)
{
    if (model->ignores_merges && word.bytes <= model->tokens.longest_bytes) {
        int32_t token;
        TRY(find_whole_word(model, word, &token, error));
        if (token != NO_TOKEN) {
            return token_list_append(tokens, token, error);
        }
    }
    int32_t first = tokens->count;
    TRY(model->is_byte_level ? append_bytes(model, word, tokens, &first, error)
                             : append_characters(model, word, tokens, &first, error));
    return merges_apply(&model->merges, tokens, first, error);
}

/* The bytes of the symbol that `text` begins with, if that symbol is unknown, or else 0. */
static int64_t unknown_bytes(const bpe_model *model, text_span text)
{
    if (text.bytes == 0 || model->is_byte_level) {
        return text.bytes > 0 && model->byte_tokens[(unsigned char)text.start[0]] == NO_TOKEN;
    }
    text_span character = span_between(text, 0, utf8_character_end(text, 0));
    bool is_known =
        vocabulary_find(&model->tokens, character) != NO_TOKEN || has_byte_tokens(model, character);
    return is_known ? 0 : character.bytes;
}

int64_t bpe_token_bytes(const bpe_model *model, int32_t token, text_span rest)
{
    int64_t bytes = token == model->unknown ? unknown_bytes(model, rest) : 0;
    for (int64_t more = bytes; more > 0 && model->fuses_unknowns; bytes += more) {
        more = unknown_bytes(model, span_from(rest, bytes));
    }
    if (bytes > 0 || rest.bytes == 0) {
        return bytes;
    }
    if (token == model->byte_tokens[(unsigned char)rest.start[0]]) {
        return 1;
    }
    text_span spelling = vocabulary_spelling(&model->tokens, token);
    for (int64_t i = 0; i < spelling.bytes; i++) {
        bytes += !model->is_byte_level || !utf8_is_continuation(spelling.start[i]);
    }
    return size_min(bytes, rest.bytes);
}

void bpe_release(bpe_model *model)
{
    vocabulary_release(&model->tokens);
    merges_release(&model->merges);
    memory_free(model->spelling.items);
}
