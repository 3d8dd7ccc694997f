/* The "decoder" of a tokenizer.json, as far as it applies to one token. It starts as zeros. */
#ifndef DATA_TOKENIZER_DECODE_H
#define DATA_TOKENIZER_DECODE_H

#include "data/tokenizer/steps.h"

typedef struct {
    bool is_byte_level;
    bool has_byte_tokens;                       /* such as <0x0A> */
    char sought[LONGEST_STEP_TEXT_BYTES + 1];   /* "▁", or empty */
    char inserted[LONGEST_STEP_TEXT_BYTES + 1]; /* what replaces it */
} token_decoder;

/* A decoder changes no id, so one that is not implemented is no error: it leaves tokens as spelled. */
void decoder_read(token_decoder *decoder, const json_t *settings);

#endif
