/* Characters in UTF-8 text. Except where it is checked, the text must be valid. */
#ifndef BASE_UNICODE_H
#define BASE_UNICODE_H

#include "base/span.h"

/* U+FEFF. A reader never sees it first, but files that were joined have it at the start of each part. */
#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool utf8_is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Where the character that holds the byte at `offset` begins. */
static inline int64_t utf8_character_start(text_span text, int64_t offset)
{
    while (offset > 0 && utf8_is_continuation(text.start[offset])) {
        offset--;
    }
    return offset;
}

/* Where that character ends. */
static inline int64_t utf8_character_end(text_span text, int64_t offset)
{
    do {
        offset++;
    } while (offset < text.bytes && utf8_is_continuation(text.start[offset]));
    return offset;
}

typedef struct {
    int32_t code; /* the code point, or else the byte that is not UTF-8 */
    int32_t bytes;
    bool is_valid;
} utf8_character;

/* The first character of any bytes, of which there is at least one. */
utf8_character utf8_first_character(text_span text);
/* The code point of the character that holds the byte at `offset`. */
int32_t utf8_character_at(text_span text, int64_t offset);
/* How many bytes from the start are whole, valid characters. */
int64_t utf8_valid_bytes(text_span text);

bool unicode_is_space(int32_t character);
/* Whether it could move the cursor of a terminal, end a line or turn the direction of text. */
bool unicode_is_control(int32_t character);
/* As \w is in a regular expression. */
bool unicode_is_word_character(int32_t character);

typedef bool character_test(int32_t character);
text_span span_trim_start(text_span text, character_test *is_dropped);
text_span span_trim_end(text_span text, character_test *is_dropped);

#endif
