/* Rewrites the numbers that Python writes beyond JSON. */
#include "base/json/python_numbers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/size.h"

/* The string, number or word that begins the text, or else its first byte. */
static text_span first_token(text_span text)
{
    int64_t end = 1;
    if (text.start[0] == '"') {
        for (; end < text.bytes && text.start[end] != '"'; end++) {
            end += text.start[end] == '\\';
        }
        end++;
    } else {
        end = size_max((int64_t)strcspn(text.start, "\"{}[],: \t\r\n"), 1);
    }
    return span_between(text, 0, size_min(end, text.bytes));
}

static bool is_word(text_span token, const char *word)
{
    return token.bytes == (int64_t)strlen(word) && span_begins_with(token, span_of_text(word));
}

static bool is_long_integer(text_span token)
{
    int64_t sign_bytes = token.start[0] == '-';
    int64_t digits = token.bytes - sign_bytes;
    return digits > JSON_SAFE_DIGITS && (int64_t)strspn(token.start + sign_bytes, "0123456789") == digits;
}

static bool overflows(text_span integer)
{
    errno = 0;
    long long nearest = strtoll(integer.start, NULL, 10);
    return nearest != 0 && errno == ERANGE;
}

/* It is as long as the token, so that the columns in messages stay right. */
static trainrt_status append_blank(byte_list *strict, text_span token, trainrt_error *error)
{
    TRY(byte_list_append(strict, token, error));
    char *blank = strict->items + strict->count - token.bytes;
    memset(blank, ' ', (size_t)token.bytes);
    blank[0] = '{';
    blank[token.bytes - 1] = '}';
    return TRAINRT_OK;
}

static trainrt_status append_kept(byte_list *strict, text_span token, bool is_float, trainrt_error *error)
{
    TRY(byte_list_append(strict, span_of_text(is_float ? "{\"" JSON_SPECIAL_FLOAT_KEY "\":\"" : ""), error));
    TRY(byte_list_append(strict, token, error));
    return byte_list_append(strict, span_of_text(is_float ? "\"}" : ".0"), error);
}

trainrt_status json_replace_python_numbers(text_span text, json_python_numbers treatment, byte_list *strict,
                                           trainrt_error *error)
{
    int64_t copied = 0;
    for (int64_t offset = 0; offset < text.bytes;) {
        text_span token = first_token(span_from(text, offset));
        bool is_float = is_word(token, "NaN") || is_word(token, "Infinity") || is_word(token, "-Infinity");
        bool is_integer = is_long_integer(token) && (treatment == JSON_NUMBERS_KEPT ||
                                                     (treatment == JSON_NUMBERS_BLANKED && overflows(token)));
        if (is_float || is_integer) {
            TRY(byte_list_append(strict, span_between(text, copied, offset), error));
            TRY(treatment == JSON_NUMBERS_KEPT ? append_kept(strict, token, is_float, error)
                                               : append_blank(strict, token, error));
            copied = offset + token.bytes;
        }
        offset += token.bytes;
    }
    return byte_list_append(strict, span_from(text, copied), error);
}
