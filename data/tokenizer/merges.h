/* The merge rules of byte-pair encoding, and their application to a run of tokens. It starts as zeros. */
#ifndef DATA_TOKENIZER_MERGES_H
#define DATA_TOKENIZER_MERGES_H

#include "data/tokenizer/tokenizer.h"

typedef struct {
    int32_t left;
    int32_t right;
    int32_t merged;
    int32_t rank; /* from 1, and the lowest goes first; 0 in a free slot */
} merge_rule;

typedef struct merge_symbol merge_symbol;

typedef struct {
    merge_rule *slots;
    int64_t slot_count; /* a power of two */
    int32_t count;
    merge_symbol *symbols; /* this and the heap are room to work in */
    int32_t symbol_capacity;
    uint64_t *heap;
    int32_t heap_capacity;
    int32_t heap_count;
} merge_table;

/* The rule ranks after all earlier ones. */
trainrt_status merges_add(merge_table *table, int32_t left, int32_t right, int32_t merged,
                          trainrt_error *error);
/* Merges the tokens from `first` to the end of the list, in place. */
trainrt_status merges_apply(merge_table *table, token_list *tokens, int32_t first, trainrt_error *error);
void merges_release(merge_table *table);

#endif
