/* Applies normalizers and pre-tokenizers to a piece of text. */
#include "data/tokenizer/steps.h"

#include <utf8proc.h>

#include "base/size.h"

/* Replacements multiply, so each step may give only this many times the text that the first was given. NFKC
 * alone can give 11. */
#define LARGEST_GROWTH 16
#define GROWTH_ALLOWANCE_BYTES 256

typedef struct {
    step_list *steps;
    piece_receiver *receive;
    void *context;
} step_run;

static trainrt_status append_normalised(text_step *step, text_span text, trainrt_error *error)
{
    token_list *characters = &step->characters;
    utf8proc_option_t form = (utf8proc_option_t)step->form;
    int64_t count = text.bytes;
    do {
        /* Encoding in place needs room for a final zero. */
        if (!RESERVE(characters->items, characters->capacity, count + 1)) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        count = utf8proc_decompose((const utf8proc_uint8_t *)text.start, text.bytes, characters->items,
                                   characters->capacity, form);
    } while (count >= characters->capacity);
    int64_t bytes = count < 0 ? count : utf8proc_reencode(characters->items, count, form);
    if (bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "the text cannot be normalised: %s", utf8proc_errmsg(bytes));
    }
    return byte_list_append(&step->result, (text_span){(const char *)characters->items, bytes}, error);
}

static int64_t skip_while_ascii_is(text_span text, int64_t offset, bool is_ascii)
{
    while (offset < text.bytes && ((unsigned char)text.start[offset] < 0x80) == is_ascii) {
        offset++;
    }
    return offset;
}

/* ASCII is the same in every form and never combines with what is before it. So only the other stretches are
 * normalised, each with the one character that it may combine with. */
static trainrt_status normalise(text_step *step, text_span text, trainrt_error *error)
{
    while (text.bytes > 0) {
        int64_t first = skip_while_ascii_is(text, 0, true);
        int64_t end = skip_while_ascii_is(text, first, false);
        first = size_max(first - 1, 0);
        TRY(byte_list_append(&step->result, span_between(text, 0, first), error));
        TRY(append_normalised(step, span_between(text, first, end), error));
        text = span_from(text, end);
    }
    return TRAINRT_OK;
}

static trainrt_status prepend(text_step *step, text_piece piece, trainrt_error *error)
{
    text_span prefix = span_of_text(step->inserted);
    bool is_due =
        step->prepends_only_first ? piece.position == PIECE_FIRST : piece.position != PIECE_AFTER_CUT;
    if (is_due && !(step->prepends_once && span_begins_with(piece.text, prefix))) {
        TRY(byte_list_append(&step->result, prefix, error));
    }
    return byte_list_append(&step->result, piece.text, error);
}

static trainrt_status check_growth(const text_step *step, trainrt_error *error)
{
    if (step->result.count > step->room_bytes) {
        return FAIL(error, TRAINRT_INVALID,
                    "the tokenizer's replacements make the text longer by more than the limit of %d times",
                    LARGEST_GROWTH);
    }
    return TRAINRT_OK;
}

static trainrt_status replace(text_step *step, text_span text, trainrt_error *error)
{
    text_span sought = span_of_text(step->sought);
    text_span inserted = span_of_text(step->inserted);
    for (int64_t found = span_find(text, sought); found >= 0; found = span_find(text, sought)) {
        TRY(byte_list_append(&step->result, span_between(text, 0, found), error));
        TRY(byte_list_append(&step->result, inserted, error));
        TRY(check_growth(step, error));
        text = span_from(text, found + sought.bytes);
    }
    return byte_list_append(&step->result, text, error);
}

static trainrt_status rewrite(text_step *step, text_piece piece, trainrt_error *error)
{
    step->result.count = 0;
    if (step->kind == STEP_UNICODE_FORM) {
        return normalise(step, piece.text, error);
    }
    return step->kind == STEP_PREPEND ? prepend(step, piece, error) : replace(step, piece.text, error);
}

static trainrt_status apply_from(const step_run *run, int index, text_piece piece, trainrt_error *error)
{
    if (piece.text.bytes == 0) {
        return TRAINRT_OK;
    }
    if (index == run->steps->count) {
        return run->receive(piece, run->context, error);
    }
    text_step *step = &run->steps->items[index];
    if (step->kind != STEP_SPLIT) {
        TRY(rewrite(step, piece, error));
        TRY(check_growth(step, error));
        step->room_bytes -= step->result.count;
        return apply_from(run, index + 1, (text_piece){span_of_list(&step->result), piece.position}, error);
    }
    for (int64_t offset = 0, first, end; offset < piece.text.bytes; offset = end) {
        TRY(pattern_find(step->splitter, piece.text, offset, &first, &end, error));
        if (first > offset && !step->drops_gaps) {
            TRY(apply_from(run, index + 1, piece_between(piece, offset, first), error));
        }
        if (!step->drops_matches) {
            TRY(apply_from(run, index + 1, piece_between(piece, first, end), error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status steps_apply(step_list *steps, text_piece piece, piece_receiver *receive, void *context,
                           trainrt_error *error)
{
    for (int i = 0; i < steps->count; i++) {
        steps->items[i].room_bytes = LARGEST_GROWTH * piece.text.bytes + GROWTH_ALLOWANCE_BYTES;
    }
    return apply_from(&(step_run){steps, receive, context}, 0, piece, error);
}

void steps_release(step_list *steps)
{
    for (int i = 0; i < steps->count; i++) {
        pattern_destroy(steps->items[i].splitter);
        memory_free(steps->items[i].result.items);
        memory_free(steps->items[i].characters.items);
    }
}
