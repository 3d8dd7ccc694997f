/* Takes text through the parts of a tokenizer, and finds where a long text may be cut. */
#include "base/size.h"
#include "base/unicode.h"
#include "data/tokenizer/parts.h"

/* A cut is tried on this much text to either side, which is more than any token or pattern looks at. */
#define CUT_CONTEXT_BYTES 256
#define CUT_TRIALS 64

typedef struct {
    tokenizer *words;
    token_list *tokens;
    text_mark *marks; /* the first that has no bound yet */
} encoding;

/* Marks before `end` that are still open were in text that a step dropped, so they lie between two tokens. */
static void close_marks(encoding *run, const text_mark *end, int32_t bound)
{
    for (; run->marks != end; run->marks++) {
        run->marks->bound = bound;
    }
}

/* The tokens from `first` on were made of this piece. */
static void locate_marks(encoding *run, text_piece piece, int32_t first, bool is_added)
{
    close_marks(run, piece.marks, first);
    int32_t place = first;
    int64_t offset = 0;
    for (; run->marks < piece.marks + piece.mark_count; run->marks++) {
        for (; !is_added && place + 1 < run->tokens->count; place++) {
            int64_t bytes =
                bpe_token_bytes(&run->words->model, run->tokens->items[place], span_from(piece.text, offset));
            if (offset + bytes > run->marks->offset) {
                break;
            }
            offset += bytes;
        }
        run->marks->bound = place + (run->marks->is_last && place < run->tokens->count);
    }
}

static trainrt_status encode_word(text_piece word, void *context, trainrt_error *error)
{
    encoding *run = context;
    int32_t first = run->tokens->count;
    TRY(bpe_encode(&run->words->model, word.text, run->tokens, error));
    locate_marks(run, word, first, false);
    return TRAINRT_OK;
}

/* Emits the added tokens in a piece, and puts what lies between them through `steps`. */
static trainrt_status encode_around(encoding *run, text_piece piece, const added_list *added,
                                    step_list *steps, piece_receiver *receive, trainrt_error *error)
{
    for (added_match match = {0}; match.spelling_end < piece.text.bytes;) {
        int64_t offset = match.end;
        match = added_list_search(added, piece.text, match);
        TRY(steps_apply(steps, piece_take(&piece, offset, size_max(match.first, offset)), receive, run,
                        error));
        if (match.token != NO_TOKEN) {
            TRY(token_list_append(run->tokens, match.token, error));
            locate_marks(run, piece_take(&piece, match.first, match.end), run->tokens->count - 1, true);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status encode_normalised(text_piece piece, void *context, trainrt_error *error)
{
    encoding *run = context;
    return encode_around(run, piece, &run->words->normalised_tokens, &run->words->pre_tokenizer, encode_word,
                         error);
}

trainrt_status tokenizer_encode_marked(tokenizer *words, text_span text, text_position position,
                                       text_mark *marks, int32_t mark_count, token_list *tokens,
                                       trainrt_error *error)
{
    encoding run = {words, tokens, marks};
    text_piece piece = {text, position == TEXT_BEGINS ? PIECE_FIRST : PIECE_AFTER_CUT, mark_count, marks};
    TRY(encode_around(&run, piece, &words->raw_tokens, &words->normalizer, encode_normalised, error));
    close_marks(&run, marks + mark_count, tokens->count);
    return TRAINRT_OK;
}

trainrt_status tokenizer_encode(tokenizer *words, text_span text, text_position position, token_list *tokens,
                                trainrt_error *error)
{
    return tokenizer_encode_marked(words, text, position, &(text_mark){0}, 0, tokens, error);
}

/* Encodes the text around `cut` whole and in two parts, and compares. */
static trainrt_status try_cut(tokenizer *words, text_span text, int64_t cut, bool *is_safe,
                              trainrt_error *error)
{
    int64_t first = utf8_character_start(text, cut - CUT_CONTEXT_BYTES);
    int64_t end = utf8_character_start(text, cut + CUT_CONTEXT_BYTES);
    token_list *trial = &words->trial;
    trial->count = 0;
    TRY(tokenizer_encode(words, span_between(text, first, end), TEXT_CONTINUES, trial, error));
    int32_t count = trial->count;
    TRY(tokenizer_encode(words, span_between(text, first, cut), TEXT_CONTINUES, trial, error));
    TRY(tokenizer_encode(words, span_between(text, cut, end), TEXT_CONTINUES, trial, error));
    *is_safe = count > 0 && trial->count == 2 * count &&
               memcmp(trial->items, trial->items + count, (size_t)count * sizeof(int32_t)) == 0;
    return TRAINRT_OK;
}

static bool ends_word(text_span text, int64_t offset)
{
    return unicode_is_word_character(utf8_character_at(text, offset - 1)) &&
           !unicode_is_word_character(utf8_character_at(text, offset));
}

/* The ends of words are tried first: a pattern starts afresh there, however far back the word began. */
trainrt_status tokenizer_find_cut(tokenizer *words, text_span text, int64_t *cut, trainrt_error *error)
{
    for (int round = 0; round < 2; round++) {
        int trials = 0;
        for (*cut = text.bytes - CUT_CONTEXT_BYTES - 1; *cut > CUT_CONTEXT_BYTES && trials < CUT_TRIALS;
             --*cut) {
            if (utf8_is_continuation(text.start[*cut]) || (round == 0 && !ends_word(text, *cut))) {
                continue;
            }
            bool is_safe;
            TRY(try_cut(words, text, *cut, &is_safe, error));
            if (is_safe) {
                return TRAINRT_OK;
            }
            trials++;
        }
    }
    *cut = text.bytes;
    return TRAINRT_OK;
}
