/* Guessing which name a user meant. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include "trainrt.h"

/* Set `typed` and leave the rest zero. */
typedef struct {
    const char *typed;
    const char *best; /* NULL until a name is near enough */
    size_t edits;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *name);
/* Sets the error for an unknown `noun`, with the guess if there is one, and the command that lists them all.
 */
void suggestion_explain(const suggestion *nearest, const char *noun, const char *listing,
                        trainrt_error *error);

#endif
