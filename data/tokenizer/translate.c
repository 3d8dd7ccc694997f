/* Parses a pattern by recursive descent, and writes each part anew. */
#include "data/tokenizer/translate.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/unicode.h"

#define LARGEST_PATTERN_BYTES (64 * KIB)
#define LARGEST_DEPTH 32
#define LONGEST_QUOTATION_BYTES 12
/* Before 10.40 PCRE2 had no White_Space, and a script's name meant the script without its extensions. */
#define HAS_NEWER_PROPERTIES (PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40)
#define IS_A_SET (-1)
/* Outside a class, Oniguruma's \w also takes the superscripts and fractions of Latin-1. */
#define WORD_MEMBERS "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
#define LONE_WORD_MEMBERS WORD_MEMBERS "\\xb2\\xb3\\xb9\\xbc-\\xbe"
#define WORD "[" LONE_WORD_MEMBERS "]"

typedef struct {
    text_span rest;
    byte_list *result;
    int depth;
    bool ignores_case;
    int32_t last_letter; /* of this alternative, where case is ignored */
    trainrt_error *error;
} translator;

static trainrt_status refuse(const translator *self, text_span place)
{
    int64_t bytes = place.bytes > LONGEST_QUOTATION_BYTES
                        ? utf8_character_start(place, LONGEST_QUOTATION_BYTES)
                        : place.bytes;
    return FAIL(self->error, TRAINRT_INVALID,
                "the tokenizer's split pattern cannot be compiled: the syntax at \"%.*s\" is wrong or not "
                "implemented%s",
                (int)bytes, place.start, self->ignores_case ? " where case is ignored" : "");
}

static bool comes_next(const translator *self, const char *text)
{
    return span_begins_with(self->rest, span_of_text(text));
}

static bool take(translator *self, const char *text)
{
    bool is_next = comes_next(self, text);
    self->rest = span_from(self->rest, is_next ? (int64_t)strlen(text) : 0);
    return is_next;
}

static text_span take_while(translator *self, int (*test)(int), int64_t most_bytes)
{
    text_span taken = {self->rest.start, 0};
    while (taken.bytes < size_min(self->rest.bytes, most_bytes) &&
           test((unsigned char)taken.start[taken.bytes])) {
        taken.bytes++;
    }
    self->rest = span_from(self->rest, taken.bytes);
    return taken;
}

/* Gives -1 without a digit. */
static int32_t take_number(translator *self, int base, int64_t most_digits)
{
    char text[16] = "";
    text_span digits = take_while(self, base == 16 ? isxdigit : isdigit, most_digits);
    memcpy(text, digits.start, (size_t)digits.bytes);
    return digits.bytes > 0 ? (int32_t)strtol(text, NULL, base) : -1;
}

static trainrt_status emit(translator *self, const char *text)
{
    return byte_list_append(self->result, span_of_text(text), self->error);
}

static trainrt_status emit_character(translator *self, int32_t character)
{
    char text[16];
    snprintf(text, sizeof text, "\\x{%x}", (unsigned)character);
    return emit(self, text);
}

/* Encloses all that was written from `first` on. */
static trainrt_status enclose(translator *self, int32_t first, const char *opening, const char *closing)
{
    int32_t count = self->result->count - first;
    TRY(emit(self, opening));
    char *start = self->result->items + first;
    memmove(start + strlen(opening), start, (size_t)count);
    memcpy(start, opening, (size_t)(self->result->count - first - count));
    return emit(self, closing);
}

/* A general category, or a script. PCRE2 refuses a name that is neither. */
static trainrt_status translate_property(translator *self, text_span place, bool is_negated)
{
    is_negated ^= take(self, "^");
    text_span name = take_while(self, isalpha, 32);
    if (name.bytes == 0 || !take(self, "}") || self->ignores_case) {
        return refuse(self, place);
    }
    bool is_category = name.bytes <= 2 && strchr("CLMNPSZ", name.start[0]);
    TRY(emit(self, is_negated ? "\\P{" : "\\p{"));
    TRY(emit(self, is_category || !HAS_NEWER_PROPERTIES ? "" : "sc:"));
    TRY(byte_list_append(self->result, name, self->error));
    return emit(self, "}");
}

/* Oniguruma reads \xHH from 0x80 on as a byte, and not as a character. */
static int32_t take_escaped_character(translator *self)
{
    static const char *const controls[][2] = {{"t", "\t"}, {"n", "\n"}, {"r", "\r"},  {"f", "\f"},
                                              {"v", "\v"}, {"a", "\a"}, {"e", "\x1b"}};
    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        if (take(self, controls[i][0])) {
            return controls[i][1][0];
        }
    }
    const char *start = self->rest.start;
    if (take(self, "x{")) {
        int32_t character = take_number(self, 16, 6);
        return take(self, "}") ? character : -1;
    }
    if (take(self, "x")) {
        int32_t character = take_number(self, 16, 2);
        return character < 0x80 ? character : -1;
    }
    if (take(self, "u")) {
        int32_t character = take_number(self, 16, 4);
        return self->rest.start - start == 5 ? character : -1;
    }
    if (self->rest.bytes == 0 || isalnum((unsigned char)start[0])) {
        return -1;
    }
    int32_t character = utf8_character_at(self->rest, 0);
    self->rest = span_from(self->rest, utf8_character_end(self->rest, 0));
    return character;
}

/* Takes one character and gives it, or translates a set such as \s and gives IS_A_SET. PCRE2's own \s also
 * takes U+180E, which Unicode no longer counts as white space. */
static trainrt_status take_member(translator *self, int32_t *character)
{
    static const char *const sets[][2] = {{"\\s", HAS_NEWER_PROPERTIES ? "\\p{White_Space}" : "\\s"},
                                          {"\\S", HAS_NEWER_PROPERTIES ? "\\P{White_Space}" : "\\S"},
                                          {"\\d", "\\d"},
                                          {"\\D", "\\D"},
                                          {"\\w", WORD_MEMBERS}};
    text_span place = self->rest;
    *character = IS_A_SET;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (take(self, sets[i][0])) {
            return emit(self, sets[i][1]);
        }
    }
    if (take(self, "\\p{") || take(self, "\\P{")) {
        return translate_property(self, place, place.start[1] == 'P');
    }
    if (take(self, "\\")) {
        *character = take_escaped_character(self);
    } else if (place.bytes > 0) {
        *character = utf8_character_at(place, 0);
        self->rest = span_from(place, utf8_character_end(place, 0));
    }
    return *character < 0 || (self->ignores_case && *character >= 0x80) ? refuse(self, place) : TRAINRT_OK;
}

static trainrt_status translate_range(translator *self)
{
    text_span place = self->rest;
    int32_t first;
    TRY(take_member(self, &first));
    if (first == IS_A_SET) {
        return self->ignores_case ? refuse(self, place) : TRAINRT_OK;
    }
    TRY(emit_character(self, first));
    if (comes_next(self, "-]") || !take(self, "-")) {
        return TRAINRT_OK;
    }
    int32_t last = IS_A_SET;
    TRY(comes_next(self, "[") || comes_next(self, "&&") ? TRAINRT_OK : take_member(self, &last));
    if (last < first) {
        return refuse(self, place);
    }
    TRY(emit(self, "-"));
    return emit_character(self, last);
}

/* Characters, ranges and sets, up to anything else. A hyphen may only be the first of them or the last. */
static trainrt_status translate_members(translator *self, bool may_begin_with_hyphen)
{
    TRY(emit(self, "["));
    for (; !comes_next(self, "]") && !comes_next(self, "[") && !comes_next(self, "&&");
         may_begin_with_hyphen = false) {
        if (comes_next(self, "-") && !comes_next(self, "-]") && !may_begin_with_hyphen) {
            return refuse(self, self->rest);
        }
        TRY(translate_range(self));
    }
    return emit(self, "]");
}

/* PCRE2 has neither classes within classes nor their intersection, so those become groups that look ahead. */
static trainrt_status translate_class(translator *self)
{
    text_span place = self->rest;
    int32_t start = self->result->count;
    bool is_negated = take(self, "[^") || !take(self, "[");
    bool is_plain = true;
    if (++self->depth > LARGEST_DEPTH || span_begins_with(place, span_of_text("[:"))) {
        return refuse(self, place);
    }
    for (bool goes_on = true; goes_on;) {
        int32_t first = self->result->count;
        int parts = 0;
        for (; !comes_next(self, "]") && !comes_next(self, "&&"); parts++) {
            is_plain &= !comes_next(self, "[");
            TRY(emit(self, parts > 0 ? "|" : ""));
            TRY(comes_next(self, "[") ? translate_class(self)
                                      : translate_members(self, self->result->count == start));
        }
        goes_on = take(self, "&&");
        is_plain &= !goes_on;
        if (parts == 0 || (!is_plain && self->ignores_case)) {
            return refuse(self, place);
        }
        TRY(is_plain ? TRAINRT_OK : enclose(self, first, goes_on ? "(?=" : "(?>", ")"));
    }
    take(self, "]");
    self->depth--;
    if (is_plain) {
        return is_negated ? enclose(self, start + 1, "^", "") : TRAINRT_OK;
    }
    return is_negated ? enclose(self, start, "(?:(?!", ")(?s:.))") : enclose(self, start, "(?:", ")");
}

static trainrt_status translate_alternatives(translator *self, bool *takes_text);

static trainrt_status translate_group(translator *self, bool *takes_text)
{
    static const struct {
        const char *opening;
        bool takes_text;
    } kinds[] = {{"(?:", true},  {"(?i:", true},  {"(?>", true},   {"(?=", false},
                 {"(?!", false}, {"(?<=", false}, {"(?<!", false}, {"(", true}};
    text_span place = self->rest;
    bool ignored_case = self->ignores_case;
    self->ignores_case |= comes_next(self, "(?i:");
    size_t kind = 0;
    while (!take(self, kinds[kind].opening)) {
        kind++;
    }
    if (++self->depth > LARGEST_DEPTH || comes_next(self, "?")) {
        return refuse(self, place);
    }
    TRY(emit(self, kinds[kind].opening));
    TRY(translate_alternatives(self, takes_text));
    *takes_text &= kinds[kind].takes_text;
    self->depth--;
    self->ignores_case = ignored_case;
    return take(self, ")") ? emit(self, ")") : refuse(self, place);
}

/* Where case is ignored, Oniguruma lets these pairs match a ligature or a sharp s, and PCRE2 does not. */
static trainrt_status translate_literal(translator *self)
{
    text_span place = self->rest;
    int32_t character;
    TRY(take_member(self, &character));
    if (character == IS_A_SET) {
        return TRAINRT_OK;
    }
    int32_t letter = self->ignores_case ? tolower(character) : 0;
    const char *followers = self->last_letter == 's' ? "st" : self->last_letter == 'f' ? "fil" : "";
    self->last_letter = letter;
    return letter != 0 && strchr(followers, letter) ? refuse(self, place) : emit_character(self, character);
}

static trainrt_status translate_atom(translator *self, bool *takes_text)
{
    static const struct {
        const char *source;
        const char *translated;
        bool takes_text;
    } fixed[] = {
        {"^", "^", false},
        {"$", "$", false},
        {"\\A", "\\A", false},
        {"\\z", "\\z", false},
        {"\\Z", "\\Z", false},
        {"\\b", "(?(?<=" WORD ")(?!" WORD ")|(?=" WORD "))", false},
        {".", ".", true},
        {"\\w", WORD, true},
        {"\\W", "[^" LONE_WORD_MEMBERS "]", true},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (take(self, fixed[i].source)) {
            *takes_text = fixed[i].takes_text;
            return emit(self, fixed[i].translated);
        }
    }
    *takes_text = true;
    if (comes_next(self, "(")) {
        return translate_group(self, takes_text);
    }
    return comes_next(self, "[") ? translate_class(self) : translate_literal(self);
}

/* Takes a quantifier and spells it for PCRE2, or leaves `spelling` empty. In Oniguruma a + after braces, and
 * a ? after {n}, is a quantifier of its own, and braces of any other form are plain characters. */
static trainrt_status take_quantifier(translator *self, char spelling[32])
{
    static const char *const signs[] = {"??", "*?", "+?", "?+", "*+", "++", "?", "*", "+"};
    text_span place = self->rest;
    spelling[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (take(self, signs[i])) {
            snprintf(spelling, 32, "%s", signs[i]);
            return TRAINRT_OK;
        }
    }
    if (!take(self, "{")) {
        return TRAINRT_OK;
    }
    int32_t least = take_number(self, 10, 5);
    bool is_range = take(self, ",");
    int32_t most = is_range ? take_number(self, 10, 5) : least;
    if (take_while(self, isdigit, 1).bytes > 0 || (most >= 0 && most < least)) {
        return refuse(self, place);
    }
    if ((least < 0 && most < 0) || !take(self, "}")) {
        self->rest = place;
        return TRAINRT_OK;
    }
    const char *laziness = is_range && take(self, "?") ? "?" : "";
    if (most < 0) {
        snprintf(spelling, 32, "{%d,}%s", least, laziness);
    } else {
        snprintf(spelling, 32, "{%d,%d}%s", least < 0 ? 0 : least, most, laziness);
    }
    return TRAINRT_OK;
}

static bool is_optional(const char *quantifier)
{
    return quantifier[0] == '?' || quantifier[0] == '*' || (quantifier[0] == '{' && quantifier[1] == '0');
}

/* The two libraries differ on repeating what may be empty, so that is refused. Oniguruma also folds two signs
 * in a row into one, in ways of its own, so only braces may be repeated again. */
static trainrt_status translate_repetition(translator *self, bool *takes_text)
{
    text_span place = self->rest;
    int32_t start = self->result->count;
    char quantifier[32];
    char outer[32];
    TRY(take_quantifier(self, quantifier));
    TRY(quantifier[0] == '\0' ? translate_atom(self, takes_text) : refuse(self, place));
    TRY(take_quantifier(self, quantifier));
    TRY(take_quantifier(self, outer));
    bool may_repeat_again = quantifier[0] == '{' && !strchr(quantifier, '?') && !is_optional(quantifier);
    if ((quantifier[0] != '\0' && !*takes_text) || (outer[0] != '\0' && !may_repeat_again)) {
        return refuse(self, place);
    }
    *takes_text &= !is_optional(quantifier) && !is_optional(outer);
    TRY(emit(self, quantifier));
    TRY(outer[0] != '\0' ? enclose(self, start, "(?:", ")") : TRAINRT_OK);
    return emit(self, outer);
}

/* `*takes_text` tells whether every match has at least one character. */
static trainrt_status translate_alternatives(translator *self, bool *takes_text)
{
    *takes_text = true;
    for (;;) {
        bool has_text = false;
        while (self->rest.bytes > 0 && !comes_next(self, ")") && !comes_next(self, "|")) {
            bool part_takes_text = false;
            TRY(translate_repetition(self, &part_takes_text));
            has_text |= part_takes_text;
        }
        *takes_text &= has_text;
        if (!take(self, "|")) {
            return TRAINRT_OK;
        }
        self->last_letter = 0;
        TRY(emit(self, "|"));
    }
}

trainrt_status pattern_translate(text_span source, byte_list *translated, trainrt_error *error)
{
    if (source.bytes > LARGEST_PATTERN_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "the tokenizer's split pattern is longer than the limit of %s",
                    size_format(LARGEST_PATTERN_BYTES).text);
    }
    translator self = {.rest = source, .result = translated, .error = error};
    self.ignores_case = take(&self, "(?i)");
    TRY(emit(&self, self.ignores_case ? "(?i)" : ""));
    bool takes_text;
    TRY(translate_alternatives(&self, &takes_text));
    return self.rest.bytes > 0 ? refuse(&self, self.rest) : TRAINRT_OK;
}
