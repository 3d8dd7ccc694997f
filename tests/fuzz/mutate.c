/* Mutates JSON by its tokens. Jansson refuses most other changes before our code sees them. */
#include <ctype.h>

#include "base/random.h"
#include "tests/fuzz/targets.h"

#define LONGEST_COPY_BYTES 512

static const char *const odd_values[] = {
    "0",          "1",           "2",          "3",       "4",       "7",
    "-1",         "-100",        "0.5",        "255",     "65536",   "1048576",
    "1073741824", "2147483647",  "4294967296", "1e-300",  "1e9",     "281474976710656",
    "1e300",      "1e-40",       "null",       "true",    "false",   "9223372036854775807",
    "[]",         "{}",          "[0]",        "[1,1]",   "\"\"",    "\"\\u0000\"",
    "\" \"",      "\"\\u00e9\"", "\"a\"",      "\"\\n\"", "[[0,0]]", "-9223372036854775808",
};

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '.' || byte == '-' || byte == '+';
}

/* Of the string, word, list or object that begins at `at`. */
static int64_t value_end(text_span text, int64_t at)
{
    int64_t depth = 0;
    bool is_in_string = false;
    do {
        char byte = text.start[at++];
        at += is_in_string && byte == '\\' && at < text.bytes;
        is_in_string ^= byte == '"';
        depth += is_in_string ? 0 : (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    } while (at < text.bytes &&
             (is_in_string || depth > 0 || (is_in_word(text.start[at - 1]) && is_in_word(text.start[at]))));
    return at;
}

/* A value that follows one of `marks`, from a random place on. It is empty if there is none. */
static text_span find_value(text_span text, const char *marks, random_stream *random)
{
    int64_t at = random_below(random, text.bytes);
    while (at < text.bytes && !strchr(marks, text.start[at])) {
        at++;
    }
    do {
        at++;
    } while (at < text.bytes && isspace((unsigned char)text.start[at]));
    return at < text.bytes ? span_between(text, at, value_end(text, at)) : span_between(text, 0, 0);
}

/* An item of a list, or a key with its value, and the comma after it. It is empty if no comma follows. */
static text_span find_member(text_span text, random_stream *random)
{
    text_span first = find_value(text, "[{,", random);
    int64_t start = first.start - text.start;
    int64_t end = start + first.bytes;
    if (end + 2 < text.bytes && text.start[end] == ':') {
        end = value_end(text, end + 1 + (text.start[end + 1] == ' '));
    }
    return span_between(text, start, end < text.bytes && text.start[end] == ',' ? end + 1 : start);
}

size_t mutate_json(uint8_t *input, size_t bytes, size_t capacity, uint64_t seed)
{
    enum { ODD_VALUE, OTHER_VALUE, DROP_MEMBER, COPY_MEMBER, KIND_COUNT };
    text_span text = {(const char *)input, (int64_t)bytes};
    random_stream random = random_start(seed);
    int64_t kind = random_below(&random, KIND_COUNT);
    text_span removed = kind < DROP_MEMBER ? find_value(text, ":[,", &random) : find_member(text, &random);
    text_span inserted = span_of_text("");
    if (kind == ODD_VALUE) {
        inserted = span_of_text(odd_values[random_below(&random, COUNT_OF(odd_values))]);
    } else if (kind == OTHER_VALUE) {
        inserted = find_value(text, ":[,", &random);
    } else if (kind == COPY_MEMBER) {
        inserted = random_below(&random, 2) ? removed : find_member(text, &random);
        removed.bytes = 0;
    }
    size_t changed_bytes = bytes - (size_t)removed.bytes + (size_t)inserted.bytes;
    if (inserted.bytes > LONGEST_COPY_BYTES || changed_bytes > capacity) {
        return bytes;
    }
    char copy[LONGEST_COPY_BYTES];
    int64_t start = removed.start - text.start;
    memcpy(copy, inserted.start, (size_t)inserted.bytes);
    memmove(input + start + inserted.bytes, input + start + removed.bytes,
            (size_t)(text.bytes - start - removed.bytes));
    memcpy(input + start, copy, (size_t)inserted.bytes);
    return changed_bytes;
}
