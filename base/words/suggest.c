/* Finds the nearest name by edit distance, in which letter case and leading dashes do not count. */
#include "base/words/suggest.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define LONGEST_NAME 40
#define LETTERS_PER_EDIT 3
#define SHORTEST_PREFIX 3

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and exchanges of neighbours. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t replacing = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            edits[i][j] = least(replacing, least(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
                edits[i][j] = least(edits[i][j], edits[i - 2][j - 2] + 1);
            }
        }
    }
    return edits[a_length][b_length];
}

void suggestion_consider(suggestion *nearest, const char *name)
{
    const char *typed = nearest->typed + strspn(nearest->typed, "-");
    const char *known = name + strspn(name, "-");
    size_t typed_length = strnlen(typed, LONGEST_NAME);
    size_t known_length = strnlen(known, LONGEST_NAME);
    size_t edits = count_edits(typed, typed_length, known, known_length);
    /* As with --batch-size for --batch, or --opt for --optimizer. */
    size_t shorter = least(typed_length, known_length);
    bool is_prefix = shorter >= SHORTEST_PREFIX && strncasecmp(typed, known, shorter) == 0;
    bool is_near = is_prefix || edits * LETTERS_PER_EDIT <= known_length;
    if (is_near && (!nearest->best || edits < nearest->edits)) {
        nearest->best = name;
        nearest->edits = edits;
    }
}

/* `word` ends at a space. */
static bool same_word(const char *typed, const char *word)
{
    for (;; typed++, word++) {
        typed += strspn(typed, "-_");
        word += strspn(word, "-_");
        if (!*typed || !same_letter(*typed, *word)) {
            return !*typed && (!*word || *word == ' ');
        }
    }
}

void suggestion_consider_synonyms(suggestion *nearest, const char *name, const char *other_names)
{
    for (const char *word = other_names; *word; word += strspn(word, " ")) {
        if (same_word(nearest->typed, word)) {
            nearest->best = name;
            nearest->edits = 0;
        }
        word += strcspn(word, " ");
    }
}

void suggestion_explain(const suggestion *nearest, const char *noun, const char *listing,
                        trainrt_error *error)
{
    if (nearest->best) {
        error_set(error, TRAINRT_INVALID, "there is no %s '%s'; did you mean '%s'?", noun, nearest->typed,
                  nearest->best);
    } else {
        error_set(error, TRAINRT_INVALID, "there is no %s '%s'; `%s` lists them", noun, nearest->typed,
                  listing);
    }
}
