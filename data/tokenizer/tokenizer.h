/* A byte-pair tokenizer, read from a tokenizer.json and the settings beside it. It gives the ids that
 * transformers' AutoTokenizer gives, and refuses files that ask for something which it does not implement.
 * One thread at a time may encode with it. */
#ifndef DATA_TOKENIZER_TOKENIZER_H
#define DATA_TOKENIZER_TOKENIZER_H

#include <jansson.h>

#include "base/token_list.h"

#define NO_TOKEN (-1)

typedef struct tokenizer tokenizer;

typedef enum {
    TEXT_BEGINS,
    TEXT_CONTINUES, /* after a cut, so it gets no space or "▁" put before it */
} text_position;

/* A byte of a text whose token is sought. */
typedef struct {
    int64_t offset; /* encoding uses it up */
    bool is_last;   /* it is the last byte of a range, and not the first */
    int32_t bound;  /* the result: its token's place in the list, or with `is_last` the place after that */
} text_mark;

typedef struct {
    /* Of the model that the tokenizer will be exported with, or NULL. It matters because some types of model
     * decide the tokenizer's class. */
    const char *model_folder;
    /* For a run that release 0.1 began, which followed tokenizer.json and, of the settings, add_bos_token. */
    bool is_of_first_release;
} tokenizer_options;

/* `path` names the tokenizer.json. Its folder may also hold tokenizer_config.json, special_tokens_map.json,
 * added_tokens.json and the model's config.json. */
trainrt_status tokenizer_create(const char *path, tokenizer **created, trainrt_error *error);
trainrt_status tokenizer_create_with(const char *path, tokenizer_options options, tokenizer **created,
                                     trainrt_error *error);
void tokenizer_destroy(tokenizer *words);

/* The id of a token as the file spells it, or NO_TOKEN. */
int32_t tokenizer_find(const tokenizer *words, text_span token);
/* The token that the post-processor puts before each text, or NO_TOKEN. */
int32_t tokenizer_leading_token(const tokenizer *words);
/* The token that ends a text, or NO_TOKEN. */
int32_t tokenizer_end_token(const tokenizer *words);
/* An object like transformers' special_tokens_map, from "eos_token" and the like to their spellings. It
 * belongs to the tokenizer. */
json_t *tokenizer_special_tokens(const tokenizer *words);

/* Added tokens are found in a text as they are spelled. Every special token is one. */
bool tokenizer_is_added(const tokenizer *words, int32_t token);
bool tokenizer_is_special(const tokenizer *words, int32_t token);
int32_t tokenizer_added_count(const tokenizer *words);
/* The ids of the added tokens rise with `index`. */
int32_t tokenizer_added_token(const tokenizer *words, int32_t index);

/* Appends the tokens of `text`, which must be valid UTF-8, and none of the post-processor's. */
trainrt_status tokenizer_encode(tokenizer *words, text_span text, text_position position, token_list *tokens,
                                trainrt_error *error);
/* As tokenizer_encode, and also finds the tokens of the marks. `marks` is not NULL, and is in the order of
 * the offsets. */
trainrt_status tokenizer_encode_marked(tokenizer *words, text_span text, text_position position,
                                       text_mark *marks, int32_t mark_count, token_list *tokens,
                                       trainrt_error *error);

/* For encoding a long text in parts: finds a place, late in `text`, where a cut changes no token. If there is
 * none, as in one endless word, it gives some place between two characters. */
trainrt_status tokenizer_find_cut(tokenizer *words, text_span text, int64_t *cut, trainrt_error *error);

/* Appends the bytes that a token stands for, which may be part of a character. An id that the tokenizer lacks
 * appends nothing. */
trainrt_status tokenizer_decode(const tokenizer *words, int32_t token, byte_list *text, trainrt_error *error);

/* For a tokenizer whose files were copied beside another config.json, or none: if that would change its
 * class, names the class in the copy's tokenizer_config.json. */
trainrt_status tokenizer_keep_class(const char *source_folder, const char *copy_folder, trainrt_error *error);

#endif
