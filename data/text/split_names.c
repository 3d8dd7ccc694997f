/* Looks for the words of splits in each part of a path. */
#include "data/text/split_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

#include "base/text.h"

#define FILLERS "?(set|data|split)"

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* A word ends before anything but a letter, and before a capital that follows a small letter. */
static size_t word_bytes(const char *text)
{
    size_t bytes = 0;
    while (isalpha((unsigned char)text[bytes]) &&
           !(bytes > 0 && isupper((unsigned char)text[bytes]) && islower((unsigned char)text[bytes - 1]))) {
        bytes++;
    }
    return bytes;
}

static split_naming name_part(char *part)
{
    static const char *const words[] = {[SHARD_TRAINING] = "train?(ing)" FILLERS,
                                        [SHARD_VALIDATION] = "@(val?(id?(ation))|dev|eval?(uation))" FILLERS,
                                        [SHARD_TEST] = "test?(ing)" FILLERS};
    split_naming found = {SHARD_UNNAMED, .is_plain = true};
    /* On the hub, a shard's number and a hash follow the split's name. */
    char *of = strstr(part, "-of-");
    if (of && of > part && isdigit((unsigned char)of[-1])) {
        found.shard_count = strtol(of + strlen("-of-"), NULL, 10);
        while (of > part && isdigit((unsigned char)of[-1])) {
            of--;
        }
        *of = '\0';
        found.subset_bytes = of - part;
    }
    for (const char *rest = part; *rest; rest += word_bytes(rest) ? word_bytes(rest) : 1) {
        char word[NAME_MAX + 1] = "";
        text_append(word, sizeof word, "%.*s", (int)word_bytes(rest), rest);
        shard_name name = SHARD_TEST;
        while (name != SHARD_UNNAMED && !matches(words[name], word)) {
            name--;
        }
        found.name = found.name == SHARD_UNNAMED ? name : found.name;
        found.is_plain &= name != SHARD_UNNAMED || matches(FILLERS, word);
    }
    return found;
}

split_naming split_named_by(text_span path)
{
    split_naming found = {.name = SHARD_UNNAMED};
    for (int64_t first = 0; first < path.bytes;) {
        int64_t slash = span_find(span_from(path, first), span_of_text("/"));
        int64_t bytes = slash < 0 ? path.bytes - first : slash;
        char part[NAME_MAX + 1] = "";
        text_append(part, sizeof part, "%.*s", (int)bytes, path.start + first);
        split_naming own = name_part(part);
        if (found.name == SHARD_UNNAMED || (!found.is_plain && own.name != SHARD_UNNAMED)) {
            found = own;
            found.subset_bytes += first;
        }
        found.shard_count = own.shard_count;
        first += bytes + 1;
    }
    return found;
}
