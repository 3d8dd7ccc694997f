/* What happens to text before the model sees it. The normalizers and pre-tokenizers of a tokenizer.json all
 * come down to a few kinds of step. */
#ifndef DATA_TOKENIZER_STEPS_H
#define DATA_TOKENIZER_STEPS_H

#include "data/tokenizer/pattern.h"
#include "data/tokenizer/tokenizer.h"

#define LARGEST_STEP_COUNT 16
#define LONGEST_STEP_TEXT_BYTES 15

typedef enum { STEP_UNICODE_FORM, STEP_PREPEND, STEP_REPLACE, STEP_SPLIT } step_kind;

/* What becomes of the delimiters that a split finds. */
typedef enum {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS, /* those that follow one another stay together */
} split_behaviour;

typedef struct {
    step_kind kind;
    int form;                                   /* utf8proc's options */
    char sought[LONGEST_STEP_TEXT_BYTES + 1];   /* what is replaced */
    char inserted[LONGEST_STEP_TEXT_BYTES + 1]; /* what replaces it, or is prepended */
    bool prepends_once;                         /* not if the piece already begins so */
    bool prepends_only_first;                   /* not after an added token or a split */
    pattern *splitter;
    split_behaviour behaviour;
    bool inverts; /* the gaps between the matches are the delimiters */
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
    int32_t mark_count;
    text_mark *marks; /* their offsets count from the start of `text` */
} text_piece;

/* Gives a part of the piece, and moves the marks up to the part's end from the piece to the part. Parts must
 * be taken in order. */
static inline text_piece piece_take(text_piece *piece, int64_t first, int64_t end)
{
    text_piece part = {span_between(piece->text, first, end), first == 0 ? piece->position : PIECE_LATER, 0,
                       piece->marks};
    for (; piece->mark_count > 0 && piece->marks->offset < end; piece->mark_count--, piece->marks++) {
        part.marks[part.mark_count++].offset -= first;
    }
    return part;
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
