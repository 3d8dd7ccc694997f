/* Runs patterns with PCRE2, as machine code where the system allows it, and bounds their work. */
#include "data/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/size.h"
#include "base/unicode.h"
#include "data/tokenizer/translate.h"

/* A pattern can backtrack without end, and PCRE2 limits only the steps from one place in the text. So a
 * search first has few steps for each place, which ordinary text never needs more than. Any more are paid
 * from savings, which each byte of text adds to. */
#define STEPS_PER_BYTE 1024
#define MOST_SAVED_STEPS (16 * MIB)
#define LARGEST_HEAP_KIB (64 * KIB)

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    bool is_compiled;
    int64_t saved_steps;
};

static trainrt_status fail_with_code(int code, const char *what, trainrt_error *error)
{
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(code, cause, sizeof cause);
    return FAIL(error, TRAINRT_INVALID, "the tokenizer's split pattern %s: %s", what, (const char *)cause);
}

/* PCRE2's machine code counts no steps for a choice between alternatives, so a row of such groups could run
 * for years. It is safe if each group is optional or ends its branch, as in the usual patterns. */
static bool suits_machine_code(text_span source)
{
    for (int64_t i = 0; i + 1 < source.bytes; i++) {
        if (source.start[i] == ')' && source.start[i + 1] != '|' && source.start[i + 1] != '?') {
            return false;
        }
    }
    return true;
}

static trainrt_status compile(pattern *expression, text_span source, uint32_t options, trainrt_error *error)
{
    int code;
    PCRE2_SIZE offset;
    expression->code = pcre2_compile((PCRE2_SPTR)source.start, (size_t)source.bytes, PCRE2_UTF | options,
                                     &code, &offset, NULL);
    if (!expression->code) {
        return fail_with_code(code, "cannot be compiled", error);
    }
    expression->is_compiled =
        suits_machine_code(source) && pcre2_jit_compile(expression->code, PCRE2_JIT_COMPLETE) == 0;
    expression->match = pcre2_match_data_create(1, NULL);
    expression->limits = pcre2_match_context_create(NULL);
    if (!expression->match || !expression->limits) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    pcre2_set_heap_limit(expression->limits, LARGEST_HEAP_KIB);
    expression->saved_steps = MOST_SAVED_STEPS;
    return TRAINRT_OK;
}

trainrt_status pattern_create(text_span source, bool is_literal, pattern **created, trainrt_error *error)
{
    *created = NEW(pattern);
    if (!*created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    byte_list translated = {0};
    trainrt_status status = is_literal ? compile(*created, source, PCRE2_LITERAL, error)
                                       : pattern_translate(source, &translated, error);
    if (status == TRAINRT_OK && !is_literal) {
        status = compile(*created, span_of_list(&translated), PCRE2_UCP | PCRE2_MULTILINE, error);
    }
    memory_free(translated.items);
    if (status != TRAINRT_OK) {
        pattern_destroy(*created);
        *created = NULL;
    }
    return status;
}

void pattern_destroy(pattern *expression)
{
    if (!expression) {
        return;
    }
    pcre2_match_context_free(expression->limits);
    pcre2_match_data_free(expression->match);
    pcre2_code_free(expression->code);
    memory_free(expression);
}

static void save_steps(pattern *expression, int64_t bytes)
{
    expression->saved_steps = size_min(expression->saved_steps + STEPS_PER_BYTE * bytes, MOST_SAVED_STEPS);
}

static int interpret(pattern *expression, text_span text, int64_t offset, uint32_t options)
{
    return pcre2_match(expression->code, (PCRE2_SPTR)text.start, (size_t)text.bytes, (size_t)offset,
                       PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT | options, expression->match, expression->limits);
}

static int search_quickly(pattern *expression, text_span text, int64_t offset)
{
    pcre2_set_match_limit(expression->limits, STEPS_PER_BYTE);
    if (!expression->is_compiled) {
        return interpret(expression, text, offset, 0);
    }
    return pcre2_jit_match(expression->code, (PCRE2_SPTR)text.start, (size_t)text.bytes, (size_t)offset, 0,
                           expression->match, expression->limits);
}

/* Tries one place at a time, with ever more steps. */
static int search_from_savings(pattern *expression, text_span text, int64_t offset)
{
    int code = PCRE2_ERROR_NOMATCH;
    for (; code == PCRE2_ERROR_NOMATCH && offset < text.bytes; offset = utf8_character_end(text, offset)) {
        save_steps(expression, 1);
        code = PCRE2_ERROR_MATCHLIMIT;
        for (int64_t steps = STEPS_PER_BYTE / 4;
             code == PCRE2_ERROR_MATCHLIMIT && steps <= expression->saved_steps; steps *= 4) {
            expression->saved_steps -= steps;
            pcre2_set_match_limit(expression->limits, (uint32_t)steps);
            code = interpret(expression, text, offset, PCRE2_ANCHORED);
        }
    }
    return code;
}

static trainrt_status find_from(pattern *expression, text_span text, int64_t offset, pattern_match *match,
                                trainrt_error *error)
{
    int code = search_quickly(expression, text, offset);
    if (code == PCRE2_ERROR_MATCHLIMIT || code == PCRE2_ERROR_JIT_STACKLIMIT) {
        code = search_from_savings(expression, text, offset);
    }
    if (code == PCRE2_ERROR_MATCHLIMIT) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the tokenizer's split pattern backtracks past the limit of %d steps for each byte of text; "
            "tokenize the data beforehand and give it as input_ids",
            STEPS_PER_BYTE);
    }
    if (code < 0 && code != PCRE2_ERROR_NOMATCH) {
        return fail_with_code(code, "fails on this text", error);
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(expression->match);
    *match = code < 0 ? (pattern_match){false, text.bytes, text.bytes}
                      : (pattern_match){true, (int64_t)bounds[0], (int64_t)bounds[1]};
    save_steps(expression, match->end - offset);
    return TRAINRT_OK;
}

trainrt_status pattern_find_next(pattern *expression, text_span text, pattern_match *match,
                                 trainrt_error *error)
{
    pattern_match previous = *match;
    TRY(find_from(expression, text, previous.end, match, error));
    if (previous.is_found && match->end == previous.end && match->end < text.bytes) {
        return find_from(expression, text, utf8_character_end(text, previous.end), match, error);
    }
    return TRAINRT_OK;
}
