/* The table of options. Parsing, defaults, help, sweeps and what a resume compares all follow from it. */
#ifndef JOB_OPTIONS_TABLE_H
#define JOB_OPTIONS_TABLE_H

#include "job/options/commands.h"
#include "job/options/options.h"
#include "job/options/values.h"

typedef struct {
    const char *title;
    const char *excluded_by; /* an option that leaves these without a meaning, or NULL */
    const char *needs;       /* an option without which they have none, or NULL */
} option_section;

/* What a resume does about an option. Whatever changes the trained weights must be compared. */
typedef enum {
    /* It may change. */
    RESUME_FREE,
    /* It must have the stored value. A run from before the option existed counts as having its default. */
    RESUME_COMPARED,
    /* As above, but if it is not set it takes the stored value, whatever the default is now. */
    RESUME_ADOPTED,
    /* What it leads to is compared: the model's settings and weights, or the fingerprint of the samples. */
    RESUME_BY_CONTENT,
} resume_rule;

/* Beside the bits of an option's commands: in a sweep it takes a list of values. */
#define VARIES COMMAND_BIT(COMMAND_COUNT)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is in the order in which rows are written. */
typedef struct {
    const char *name;       /* as a flag: "--budget" */
    const char *value_name; /* NULL for a switch */
    const option_section *section;
    uint32_t commands; /* the bits of those that take it */
    const value_type *type;
    size_t offset; /* of its field in job_options */
    const char *help;
    /* Help shows either of these in parentheses. The first is parsed into the field; the second only
     * describes what a field of zero comes to. */
    const char *default_value;
    const char *default_note;
    resume_rule resume;
    const char *synonyms; /* what other trainers call it, for "did you mean"; separated by spaces */
} option_row;

/* From index 0, section by section; NULL past the last. */
const option_row *option_at(int32_t index);
/* By its name as a flag; NULL if there is none. */
const option_row *option_find(const char *name);

/* With every default value, and nothing set. */
job_options options_defaults(void);
/* Parses `text` into the option's field, which may then point into it. A failure changes nothing. */
trainrt_status options_parse(job_options *options, const option_row *row, const char *text,
                             trainrt_error *error);
/* Whether the option of that name, which must exist, was given a value. */
bool options_is_set(const job_options *options, const char *name);
void options_mark_set(job_options *options, const option_row *row);
/* The value as a run's record stores it. */
value_text options_format(const job_options *options, const option_row *row);

#endif
