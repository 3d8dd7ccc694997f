/* Decodes and classifies characters, on utf8proc. */
#include "base/unicode.h"

#include <utf8proc.h>

#define NEXT_LINE 0x85

static int64_t decode(text_span text, int64_t offset, int32_t *character)
{
    return utf8proc_iterate((const utf8proc_uint8_t *)text.start + offset, text.bytes - offset, character);
}

utf8_character utf8_first_character(text_span text)
{
    int32_t code;
    int64_t bytes = decode(text, 0, &code);
    return bytes > 0 ? (utf8_character){code, (int32_t)bytes, true}
                     : (utf8_character){(unsigned char)text.start[0], 1, false};
}

int32_t utf8_character_at(text_span text, int64_t offset)
{
    int32_t character;
    decode(text, utf8_character_start(text, offset), &character);
    return character;
}

int64_t utf8_valid_bytes(text_span text)
{
    int64_t offset = 0;
    while (offset < text.bytes) {
        int32_t character;
        int64_t bytes = (unsigned char)text.start[offset] < 0x80 ? 1 : decode(text, offset, &character);
        if (bytes < 0) {
            break;
        }
        offset += bytes;
    }
    return offset;
}

bool unicode_is_space(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == NEXT_LINE ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_control(int32_t character)
{
    bool directs_text = character == 0x61c || character == 0x200e || character == 0x200f ||
                        (character >= 0x202a && character <= 0x202e) ||
                        (character >= 0x2066 && character <= 0x2069);
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) || character == 0x2028 ||
           character == 0x2029 || directs_text;
}

bool unicode_is_word_character(int32_t character)
{
    /* The letters, marks, digits and letter-like numbers follow one another. */
    utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC;
}

text_span span_trim_start(text_span text, character_test *is_dropped)
{
    while (text.bytes > 0 && is_dropped(utf8_character_at(text, 0))) {
        text = span_from(text, utf8_character_end(text, 0));
    }
    return text;
}

text_span span_trim_end(text_span text, character_test *is_dropped)
{
    while (text.bytes > 0 && is_dropped(utf8_character_at(text, text.bytes - 1))) {
        text.bytes = utf8_character_start(text, text.bytes - 1);
    }
    return text;
}
