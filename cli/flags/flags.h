/* The flags: the library's options, and the program's own --json and --help. */
#ifndef CLI_FLAGS_FLAGS_H
#define CLI_FLAGS_FLAGS_H

#include "cli/commands/commands.h"

typedef struct {
    char name[64];          /* with its dashes */
    const char *value_name; /* NULL for a switch */
    const char *section;
    char help[256]; /* with the default in parentheses */
    bool varies;    /* in a sweep it takes a list of values */
    bool is_own;    /* the program's, and so no option of a job */
} flag;

/* From index 0, section by section. Both return false if there is no such flag. */
bool flag_at(int32_t index, flag *found);
bool flag_find(const char *name, flag *found);
bool flag_is_of(const flag *self, const command *taker);

#endif
