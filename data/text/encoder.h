/* Turns text into a model's tokens: by its tokenizer and that tokenizer's settings, or byte by byte. */
#ifndef DATA_TEXT_ENCODER_H
#define DATA_TEXT_ENCODER_H

#include "base/size.h"
#include "data/samples/format.h"
#include "data/tokenizer/tokenizer.h"

/* A long text is encoded in parts of about this size. */
#define ENCODER_PART_BYTES (64 * KIB)

struct text_encoder {
    tokenizer *words; /* NULL if the tokens are bytes */
    char *folder;
    int64_t vocabulary;
    int32_t begin_token; /* goes before each text; may be NO_TOKEN, as the next may */
    int32_t end_token;
    /* As transformers' special_tokens_map; NULL if the tokens are bytes. It belongs to `words`. */
    json_t *special_tokens;
    text_mark *marks; /* room to work in */
    int32_t mark_capacity;
};

/* Of bytes. */
typedef struct {
    int64_t first;
    int64_t end;
} text_range;

/* Gives the context's encoder, which is made on the first call. */
trainrt_status text_encoder_of(data_context *context, text_encoder **encoder, trainrt_error *error);
void text_encoder_destroy(text_encoder *encoder);

/* Appends the tokens of the first part of `*text`, and takes that part off it. With `is_complete` false, more
 * is to follow the text, so a remainder is left for the next call. The text must be UTF-8 unless each byte is
 * a token. */
trainrt_status text_encoder_take(text_encoder *encoder, text_span *text, text_position position,
                                 bool is_complete, token_list *tokens, trainrt_error *error);
/* Appends the tokens of a text, but may stop once the list has more than `enough`. */
trainrt_status text_encoder_append(text_encoder *encoder, text_span text, int64_t enough, token_list *tokens,
                                   trainrt_error *error);
/* Does the same, and makes `labels` as long as `tokens`. A token that holds any byte of a range is its own
 * label, and the others get DATA_NO_TARGET. The ranges are in the order of their first bytes. */
trainrt_status text_encoder_append_marked(text_encoder *encoder, text_span text, const text_range *ranges,
                                          int32_t range_count, int64_t enough, token_list *tokens,
                                          token_list *labels, trainrt_error *error);

/* Puts the BOS before the tokens, unless the text itself began with it. */
trainrt_status text_encoder_begin(const text_encoder *encoder, token_list *tokens, trainrt_error *error);
/* Appends the EOS, unless the text itself ended with it. Bytes end in a new line. */
trainrt_status text_encoder_end(const text_encoder *encoder, token_list *tokens, trainrt_error *error);

#endif
