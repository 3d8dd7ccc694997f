/* Applies normalizers and pre-tokenizers to a piece of text. */
#include "data/tokenizer/steps.h"

#include <utf8proc.h>

#include "base/size.h"
#include "base/unicode.h"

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

/* Appends text as it is, and moves its marks along. */
static trainrt_status append_unchanged(text_step *step, text_piece part, trainrt_error *error)
{
    for (int32_t i = 0; i < part.mark_count; i++) {
        part.marks[i].offset += step->result.count;
    }
    return byte_list_append(&step->result, part.text, error);
}

/* A mark finds its new place by the length that the text before it has, once that is normalised. */
static trainrt_status append_normalised_part(text_step *step, text_piece part, trainrt_error *error)
{
    int32_t start = step->result.count;
    int64_t done = 0;
    for (int32_t i = 0; i < part.mark_count; i++) {
        text_mark *mark = &part.marks[i];
        int64_t bound = mark->is_last ? utf8_character_end(part.text, mark->offset)
                                      : utf8_character_start(part.text, mark->offset);
        TRY(append_normalised(step, span_between(part.text, done, size_max(bound, done)), error));
        done = size_max(bound, done);
        mark->offset = step->result.count + mark->offset - done;
    }
    step->result.count = start;
    TRY(append_normalised(step, part.text, error));
    for (int32_t i = 0; i < part.mark_count; i++) {
        part.marks[i].offset = size_max(size_min(part.marks[i].offset, step->result.count - 1), start);
    }
    return TRAINRT_OK;
}

/* ASCII is the same in every form and never combines with what is before it. So only the other stretches are
 * normalised, each with the one character that it may combine with. */
static trainrt_status normalise(text_step *step, text_piece piece, trainrt_error *error)
{
    for (int64_t offset = 0, end; offset < piece.text.bytes; offset = end) {
        int64_t first = skip_while_ascii_is(piece.text, offset, true);
        end = skip_while_ascii_is(piece.text, first, false);
        first = size_max(first - 1, offset);
        TRY(append_unchanged(step, piece_take(&piece, offset, first), error));
        TRY(append_normalised_part(step, piece_take(&piece, first, end), error));
    }
    return TRAINRT_OK;
}

/* The prefix counts as a part of the first character. */
static trainrt_status prepend(text_step *step, text_piece piece, trainrt_error *error)
{
    text_span prefix = span_of_text(step->inserted);
    bool is_due =
        step->prepends_only_first ? piece.position == PIECE_FIRST : piece.position != PIECE_AFTER_CUT;
    if (is_due && !(step->prepends_once && span_begins_with(piece.text, prefix))) {
        TRY(byte_list_append(&step->result, prefix, error));
    }
    if (piece.mark_count > 0 && piece.marks->offset == 0 && !piece.marks->is_last) {
        piece.marks++;
        piece.mark_count--;
    }
    return append_unchanged(step, piece, error);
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

static trainrt_status replace(text_step *step, text_piece piece, trainrt_error *error)
{
    text_span sought = span_of_text(step->sought);
    text_span inserted = span_of_text(step->inserted);
    int64_t offset = 0;
    for (int64_t found = span_find(piece.text, sought); found >= 0;
         found = span_find(span_from(piece.text, offset), sought)) {
        found += offset;
        TRY(append_unchanged(step, piece_take(&piece, offset, found), error));
        offset = found + sought.bytes;
        text_piece match = piece_take(&piece, found, offset);
        for (int32_t i = 0; i < match.mark_count; i++) {
            match.marks[i].offset = match.marks[i].is_last ? size_max(inserted.bytes - 1, 0) : 0;
        }
        match.text = inserted;
        TRY(append_unchanged(step, match, error));
        TRY(check_growth(step, error));
    }
    return append_unchanged(step, piece_take(&piece, offset, piece.text.bytes), error);
}

static trainrt_status rewrite(text_step *step, text_piece piece, trainrt_error *error)
{
    step->result.count = 0;
    if (step->kind == STEP_UNICODE_FORM) {
        return normalise(step, piece, error);
    }
    return step->kind == STEP_PREPEND ? prepend(step, piece, error) : replace(step, piece, error);
}

static trainrt_status apply_from(const step_run *run, int index, text_piece piece, trainrt_error *error);

/* A split goes through the matches and the gaps between them, and holds one word back, which may yet grow. */
typedef struct {
    const step_run *run;
    int index;
    text_piece piece;
    int64_t first; /* of the word */
    int64_t end;
    bool ends_in_delimiter;
} split_run;

static bool joins(split_behaviour behaviour, bool follows_delimiter, bool is_delimiter)
{
    switch (behaviour) {
    case SPLIT_MERGED_WITH_PREVIOUS:
        return !follows_delimiter && is_delimiter;
    case SPLIT_MERGED_WITH_NEXT:
        return follows_delimiter && !is_delimiter;
    case SPLIT_CONTIGUOUS:
        return follows_delimiter == is_delimiter;
    default:
        return false;
    }
}

static trainrt_status finish_word(split_run *split, trainrt_error *error)
{
    text_piece word = piece_take(&split->piece, split->first, split->end);
    split->first = split->end;
    if (split->ends_in_delimiter && split->run->steps->items[split->index].behaviour == SPLIT_REMOVED) {
        return TRAINRT_OK;
    }
    return apply_from(split->run, split->index + 1, word, error);
}

static trainrt_status advance(split_run *split, int64_t end, bool is_match, trainrt_error *error)
{
    const text_step *step = &split->run->steps->items[split->index];
    bool is_delimiter = is_match != step->inverts;
    if (!joins(step->behaviour, split->ends_in_delimiter, is_delimiter)) {
        TRY(finish_word(split, error));
    }
    split->end = end;
    split->ends_in_delimiter = is_delimiter;
    return TRAINRT_OK;
}

static trainrt_status split_piece(split_run *split, pattern *splitter, trainrt_error *error)
{
    text_span text = split->piece.text;
    for (pattern_match match = {0}; split->end < text.bytes;) {
        TRY(pattern_find_next(splitter, text, &match, error));
        if (match.first > split->end) {
            TRY(advance(split, match.first, false, error));
        }
        if (match.is_found) {
            TRY(advance(split, match.end, true, error));
        }
    }
    return finish_word(split, error);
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
    if (step->kind == STEP_SPLIT) {
        return split_piece(&(split_run){.run = run, .index = index, .piece = piece}, step->splitter, error);
    }
    TRY(rewrite(step, piece, error));
    TRY(check_growth(step, error));
    step->room_bytes -= step->result.count;
    piece.text = span_of_list(&step->result);
    return apply_from(run, index + 1, piece, error);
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
