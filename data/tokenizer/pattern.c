/* Compiles patterns that were written for Oniguruma with PCRE2, to machine code where the system allows it.
 */
#include "data/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/size.h"

#define HAS_BINARY_PROPERTIES (PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40)

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    bool is_compiled;
};

/* PCRE2's \s also takes U+180E, which Unicode no longer counts as white space. */
static trainrt_status translate(text_span source, byte_list *translated, trainrt_error *error)
{
    while (source.bytes > 0) {
        text_span item = span_between(source, 0, size_min(source.start[0] == '\\' ? 2 : 1, source.bytes));
        source = span_from(source, item.bytes);
        if (HAS_BINARY_PROPERTIES && item.bytes == 2 && (item.start[1] == 's' || item.start[1] == 'S')) {
            item = span_of_text(item.start[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
        }
        TRY(byte_list_append(translated, item, error));
    }
    return TRAINRT_OK;
}

static trainrt_status fail_with_code(int code, const char *what, trainrt_error *error)
{
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(code, cause, sizeof cause);
    return FAIL(error, TRAINRT_INVALID, "the tokenizer's split pattern %s: %s", what, (const char *)cause);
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
    expression->is_compiled = pcre2_jit_compile(expression->code, PCRE2_JIT_COMPLETE) == 0;
    expression->match = pcre2_match_data_create(1, NULL);
    return expression->match ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status pattern_create(text_span source, bool is_literal, pattern **created, trainrt_error *error)
{
    *created = NEW(pattern);
    if (!*created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    byte_list translated = {0};
    trainrt_status status =
        is_literal ? compile(*created, source, PCRE2_LITERAL, error) : translate(source, &translated, error);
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
    pcre2_match_data_free(expression->match);
    pcre2_code_free(expression->code);
    memory_free(expression);
}

trainrt_status pattern_find(pattern *expression, text_span text, int64_t offset, int64_t *first, int64_t *end,
                            trainrt_error *error)
{
    PCRE2_SPTR subject = (PCRE2_SPTR)text.start;
    int code = PCRE2_ERROR_JIT_STACKLIMIT;
    if (expression->is_compiled) {
        code = pcre2_jit_match(expression->code, subject, (size_t)text.bytes, (size_t)offset, PCRE2_NOTEMPTY,
                               expression->match, NULL);
    }
    if (code == PCRE2_ERROR_JIT_STACKLIMIT) {
        code = pcre2_match(expression->code, subject, (size_t)text.bytes, (size_t)offset,
                           PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, expression->match, NULL);
    }
    if (code < 0 && code != PCRE2_ERROR_NOMATCH) {
        return fail_with_code(code, "fails on this text", error);
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(expression->match);
    *first = code < 0 ? text.bytes : (int64_t)bounds[0];
    *end = code < 0 ? text.bytes : (int64_t)bounds[1];
    return TRAINRT_OK;
}
