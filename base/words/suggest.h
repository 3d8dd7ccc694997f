/* Guessing which name a user meant. */
#ifndef BASE_WORDS_SUGGEST_H
#define BASE_WORDS_SUGGEST_H

#include "trainrt.h"

/* Set `typed` and leave the rest zero. */
typedef struct {
    const char *typed;
    const char *best; /* NULL until a name is near enough */
    size_t edits;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *name);
/* Call it after the others: it replaces the guess if what was typed is one of `other_names`, which are
 * separated by spaces. Letter case, dashes and underscores do not count. */
void suggestion_consider_synonyms(suggestion *nearest, const char *name, const char *other_names);
/* Sets the error for an unknown `noun`. It names the guess if there is one, and else `listing`, the command
 * that lists them all. */
void suggestion_explain(const suggestion *nearest, const char *noun, const char *listing,
                        trainrt_error *error);

#endif
