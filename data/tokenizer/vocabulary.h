/* A tokenizer's table from spellings to ids, and back. It starts as zeros. */
#ifndef DATA_TOKENIZER_VOCABULARY_H
#define DATA_TOKENIZER_VOCABULARY_H

#include "data/tokenizer/tokenizer.h"

typedef struct {
    int32_t offset; /* in `spellings` */
    int32_t bytes;  /* 0 in a free slot */
    int32_t token;
} vocabulary_slot;

typedef struct {
    byte_list spellings;
    vocabulary_slot *slots;
    int64_t slot_count; /* a power of two */
    int64_t count;
    int64_t longest_bytes;
    int32_t *slots_by_token; /* a second hash table, of slot numbers from 1 */
} vocabulary;

trainrt_status vocabulary_add(vocabulary *table, text_span spelling, int32_t token, trainrt_error *error);
/* Gives NO_TOKEN for an unknown spelling. */
int32_t vocabulary_find(const vocabulary *table, text_span spelling);
/* Comes after the last token is added, and before any spelling is asked for. */
trainrt_status vocabulary_index(vocabulary *table, trainrt_error *error);
/* Is empty for an unknown id. */
text_span vocabulary_spelling(const vocabulary *table, int32_t token);
void vocabulary_release(vocabulary *table);

#endif
