/* The "model" of a tokenizer.json: turns one word into tokens. It starts as zeros. */
#ifndef DATA_TOKENIZER_BPE_H
#define DATA_TOKENIZER_BPE_H

#include <jansson.h>

#include "data/tokenizer/merges.h"
#include "data/tokenizer/vocabulary.h"

/* A stretch of this many symbols with no place that is safe to cut is cut all the same. */
#define LONGEST_MERGED_RUN 131072
#define BPE_JOINT_BITS 65536

typedef struct {
    vocabulary tokens;
    merge_table merges;
    /* A hashed set of the pairs of characters that some merge joins. */
    uint8_t joints[BPE_JOINT_BITS / 8];
    bool is_byte_level; /* the symbols are bytes, which the vocabulary spells with printable characters */
    bool ignores_merges;
    bool falls_back_to_bytes;
    bool fuses_unknowns;
    bool lacks_unknown; /* the settings name a token for unknown symbols, and the vocabulary has none */
    int32_t unknown;
    int32_t byte_tokens[UINT8_MAX + 1];
    byte_list spelling;
} bpe_model;

/* The vocabulary must be complete. */
trainrt_status bpe_add_merge(bpe_model *model, text_span left, text_span right, trainrt_error *error);
/* Takes the model's fields other than its vocabulary and merges, once those are in. */
trainrt_status bpe_configure(bpe_model *model, const json_t *settings, bool is_byte_level,
                             trainrt_error *error);
trainrt_status bpe_encode(bpe_model *model, text_span word, token_list *tokens, trainrt_error *error);
/* How many bytes at the start of `rest`, which is what remains of a word, went into this token of it. */
int64_t bpe_token_bytes(const bpe_model *model, int32_t token, text_span rest);
/* The byte that a character of a byte-level vocabulary stands for, or -1. */
int bpe_byte_of_character(int32_t character);
void bpe_release(bpe_model *model);

#endif
