/* What a tokenizer is made of, in the order in which text goes through it. */
#ifndef DATA_TOKENIZER_PARTS_H
#define DATA_TOKENIZER_PARTS_H

#include "data/tokenizer/added.h"
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/decode.h"
#include "data/tokenizer/steps.h"

struct tokenizer {
    added_list raw_tokens;
    step_list normalizer;
    added_list normalised_tokens;
    step_list pre_tokenizer;
    bpe_model model;
    int32_t leading_token;
    int32_t end_token;
    token_decoder decoder;

    vocabulary added_spellings; /* of both lists, as the files have them */
    token_list added_ids;       /* sorted, as the next is */
    token_list special_ids;
    json_t *special_tokens;
    token_list trial; /* room for trying a cut */
};

#endif
