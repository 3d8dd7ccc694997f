/* What happens to text before the model sees it. The normalizers and pre-tokenizers of a tokenizer.json all
 * come down to a few kinds of step. */
#ifndef DATA_TOKENIZER_STEPS_H
#define DATA_TOKENIZER_STEPS_H

#include <jansson.h>

#include "data/tokenizer/pattern.h"

#define LARGEST_STEP_COUNT 16
#define LONGEST_STEP_TEXT_BYTES 15

typedef enum { STEP_UNICODE_FORM, STEP_PREPEND, STEP_REPLACE, STEP_SPLIT } step_kind;

typedef struct {
    step_kind kind;
    int form;                                   /* utf8proc's options */
    char sought[LONGEST_STEP_TEXT_BYTES + 1];   /* what is replaced */
    char inserted[LONGEST_STEP_TEXT_BYTES + 1]; /* what replaces it, or is prepended */
    bool prepends_once;                         /* not if the piece already begins so */
    bool prepends_only_first;                   /* not after an added token or a split */
    pattern *splitter;
    bool drops_matches;
    bool drops_gaps;
    byte_list result;
    int64_t room_bytes; /* for the results that are still to come of the present text */
    token_list characters;
} text_step;

/* It starts as zeros. */
typedef struct {
    text_step items[LARGEST_STEP_COUNT];
    int count;
    bool ends_in_bytes; /* there is a ByteLevel pre-tokenizer */
} step_list;

/* Where in the whole text a piece begins. */
typedef enum { PIECE_FIRST, PIECE_LATER, PIECE_AFTER_CUT } piece_position;

typedef struct {
    text_span text;
    piece_position position;
} text_piece;

static inline text_piece piece_between(text_piece piece, int64_t first, int64_t end)
{
    return (text_piece){span_between(piece.text, first, end), first == 0 ? piece.position : PIECE_LATER};
}

/* Both take NULL for none. */
trainrt_status steps_read_normalizer(step_list *steps, const json_t *settings, trainrt_error *error);
trainrt_status steps_read_pre_tokenizer(step_list *steps, const json_t *settings, trainrt_error *error);
void steps_release(step_list *steps);

typedef trainrt_status piece_receiver(text_piece piece, void *context, trainrt_error *error);
/* Hands on the resulting pieces that are not empty. They last until the steps are applied again. */
trainrt_status steps_apply(step_list *steps, text_piece piece, piece_receiver *receive, void *context,
                           trainrt_error *error);

#endif
