/* The flags, from which both parsing and help are made. */
#ifndef CLI_FLAGS_FLAGS_H
#define CLI_FLAGS_FLAGS_H

#include "cli/flags/values.h"

typedef struct {
    const char *title;
    const char *excluded_by; /* a flag that leaves these without a meaning, or NULL */
    const char *needs;       /* a flag without which they have none, or NULL */
} flag_section;

/* Among a flag's commands: in a sweep it takes a list of values. */
#define VARIES (UINT32_C(1) << 30)

typedef struct {
    const char *name;
    const char *value_name; /* NULL for a switch */
    const flag_section *section;
    uint32_t commands; /* the bits of those that take it */
    value_parser *parse;
    size_t offset; /* in `options` */
    const char *help;
} flag;

/* From index 0, section by section; NULL past the last. */
const flag *flag_at(int32_t index);
/* NULL if there is none of that name. */
const flag *flag_find(const char *name);

#endif
