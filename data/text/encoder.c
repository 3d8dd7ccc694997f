/* Loads a tokenizer with its special tokens, and encodes texts of any length. */
#include "data/text/encoder.h"

#include <inttypes.h>

#include "base/path.h"
#include "base/text.h"
#include "base/unicode.h"

static trainrt_status load(text_encoder *encoder, const dataset_options *options, trainrt_error *error)
{
    const char *folder = options->tokenizer_folder;
    path_text path = path_join(folder, "tokenizer.json");
    if (!path_is_file(path.text)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the folder %s has no tokenizer.json to encode text with; save one there with "
                    "AutoTokenizer's save_pretrained, or give the data as input_ids",
                    folder);
    }
    encoder->folder = text_duplicate(folder);
    if (!encoder->folder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    tokenizer_options how = {options->preprocessor_folder, options->is_of_first_release};
    TRY(tokenizer_create_with(path.text, how, &encoder->words, error));
    encoder->begin_token = tokenizer_leading_token(encoder->words);
    encoder->end_token = tokenizer_end_token(encoder->words);
    encoder->special_tokens = tokenizer_special_tokens(encoder->words);
    return TRAINRT_OK;
}

trainrt_status text_encoder_of(data_context *context, text_encoder **encoder, trainrt_error *error)
{
    *encoder = context->encoder;
    if (*encoder) {
        return TRAINRT_OK;
    }
    *encoder = context->encoder = NEW(text_encoder);
    if (!*encoder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **encoder = (text_encoder){
        .vocabulary = context->options->layout.vocabulary, .begin_token = NO_TOKEN, .end_token = '\n'};
    return context->options->tokenizer_folder ? load(*encoder, context->options, error) : TRAINRT_OK;
}

void text_encoder_destroy(text_encoder *encoder)
{
    if (!encoder) {
        return;
    }
    tokenizer_destroy(encoder->words);
    memory_free(encoder->folder);
    memory_free(encoder->marks);
    memory_free(encoder);
}

static trainrt_status check_token(const text_encoder *encoder, int32_t token, trainrt_error *error)
{
    if (token < encoder->vocabulary) {
        return TRAINRT_OK;
    }
    return FAIL(error, TRAINRT_INVALID,
                "the text holds the %s %d, which is beyond the model's vocab of %" PRId64 "; %s",
                encoder->words ? "token" : "byte", token, encoder->vocabulary,
                encoder->words ? "the tokenizer is not this model's" : "256 holds any text");
}

static trainrt_status encode_part(text_encoder *encoder, text_span text, text_position position,
                                  text_mark *marks, int32_t mark_count, token_list *tokens,
                                  trainrt_error *error)
{
    int32_t first = tokens->count;
    if (encoder->words) {
        TRY(tokenizer_encode_marked(encoder->words, text, position, marks, mark_count, tokens, error));
    } else {
        for (int64_t i = 0; i < text.bytes; i++) {
            TRY(token_list_append(tokens, (unsigned char)text.start[i], error));
        }
        for (int32_t i = 0; i < mark_count; i++) {
            marks[i].bound = first + (int32_t)marks[i].offset + marks[i].is_last;
        }
    }
    for (int32_t i = first; i < tokens->count; i++) {
        TRY(check_token(encoder, tokens->items[i], error));
    }
    return TRAINRT_OK;
}

static trainrt_status take_part(text_encoder *encoder, text_span *text, bool is_complete, text_span *part,
                                trainrt_error *error)
{
    int64_t cut = size_min(text->bytes, ENCODER_PART_BYTES);
    if (encoder->words && (cut < text->bytes || !is_complete)) {
        cut = cut < text->bytes ? utf8_character_start(*text, cut) : cut;
        TRY(tokenizer_find_cut(encoder->words, span_between(*text, 0, cut), &cut, error));
    }
    *part = span_between(*text, 0, cut);
    *text = span_from(*text, cut);
    return TRAINRT_OK;
}

trainrt_status text_encoder_take(text_encoder *encoder, text_span *text, text_position position,
                                 bool is_complete, token_list *tokens, trainrt_error *error)
{
    text_span part;
    TRY(take_part(encoder, text, is_complete, &part, error));
    return encode_part(encoder, part, position, &(text_mark){0}, 0, tokens, error);
}

trainrt_status text_encoder_append(text_encoder *encoder, text_span text, int64_t enough, token_list *tokens,
                                   trainrt_error *error)
{
    for (text_position position = TEXT_BEGINS; text.bytes > 0 && tokens->count <= enough;
         position = TEXT_CONTINUES) {
        TRY(text_encoder_take(encoder, &text, position, true, tokens, error));
    }
    return TRAINRT_OK;
}

/* Gives each range two marks, at its first byte and its last. A mark that is never reached has no bound. */
static trainrt_status mark_ranges(text_encoder *encoder, const text_range *ranges, int32_t range_count,
                                  int32_t *mark_count, trainrt_error *error)
{
    if (!RESERVE(encoder->marks, encoder->mark_capacity, 2 * (int64_t)range_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *mark_count = 0;
    int64_t covered = 0;
    for (int32_t i = 0; i < range_count; i++) {
        int64_t first = size_max(ranges[i].first, covered);
        if (first < ranges[i].end) {
            covered = ranges[i].end;
            encoder->marks[(*mark_count)++] = (text_mark){first, false, INT32_MAX};
            encoder->marks[(*mark_count)++] = (text_mark){covered - 1, true, INT32_MAX};
        }
    }
    return TRAINRT_OK;
}

static trainrt_status label_tokens(const text_mark *marks, int32_t mark_count, const token_list *tokens,
                                   token_list *labels, trainrt_error *error)
{
    for (int32_t place = labels->count, mark = 0; place < tokens->count; place++) {
        while (mark < mark_count && marks[mark + 1].bound <= place) {
            mark += 2;
        }
        bool is_marked = mark < mark_count && marks[mark].bound <= place;
        TRY(token_list_append(labels, is_marked ? tokens->items[place] : DATA_NO_TARGET, error));
    }
    return TRAINRT_OK;
}

trainrt_status text_encoder_append_marked(text_encoder *encoder, text_span text, const text_range *ranges,
                                          int32_t range_count, int64_t enough, token_list *tokens,
                                          token_list *labels, trainrt_error *error)
{
    int32_t mark_count;
    TRY(mark_ranges(encoder, ranges, range_count, &mark_count, error));
    text_mark *marks = encoder->marks;
    int32_t end = 0;
    for (text_span rest = text, part; rest.bytes > 0 && tokens->count <= enough;) {
        int64_t offset = text.bytes - rest.bytes;
        TRY(take_part(encoder, &rest, true, &part, error));
        int32_t first = end;
        for (; end < mark_count && marks[end].offset < offset + part.bytes; end++) {
            marks[end].offset -= offset;
        }
        TRY(encode_part(encoder, part, offset == 0 ? TEXT_BEGINS : TEXT_CONTINUES, marks + first, end - first,
                        tokens, error));
    }
    return label_tokens(marks, mark_count, tokens, labels, error);
}

trainrt_status text_encoder_begin(const text_encoder *encoder, token_list *tokens, trainrt_error *error)
{
    if (encoder->begin_token == NO_TOKEN || (tokens->count > 0 && tokens->items[0] == encoder->begin_token)) {
        return TRAINRT_OK;
    }
    TRY(token_list_append(tokens, 0, error));
    memmove(tokens->items + 1, tokens->items, (size_t)(tokens->count - 1) * sizeof *tokens->items);
    tokens->items[0] = encoder->begin_token;
    return check_token(encoder, encoder->begin_token, error);
}

trainrt_status text_encoder_end(const text_encoder *encoder, token_list *tokens, trainrt_error *error)
{
    if (encoder->end_token == NO_TOKEN ||
        (tokens->count > 0 && tokens->items[tokens->count - 1] == encoder->end_token)) {
        return TRAINRT_OK;
    }
    TRY(check_token(encoder, encoder->end_token, error));
    return token_list_append(tokens, encoder->end_token, error);
}
