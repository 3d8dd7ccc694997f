/* The types of options' values: how each is read from text, and written back for a run's record. */
#ifndef JOB_OPTIONS_VALUES_H
#define JOB_OPTIONS_VALUES_H

#include <stdbool.h>

#include "trainrt_job.h"

typedef struct {
    char text[128];
} value_text;

typedef struct {
    trainrt_option_kind kind;
    /* Fills a field of job_options. The caller adds the option's name to the error. */
    trainrt_status (*parse)(const char *text, void *field, trainrt_error *error);
    /* What a run's record stores, which is "" for nothing. It is needed only if a resume compares the value.
     * Stored runs hold these texts, so they must never change. */
    value_text (*format)(const void *field);
    bool repeats; /* each value adds to a list */
} value_type;

/* The comments name the type of the field. */
extern const value_type switch_type;       /* bool; there is no text */
extern const value_type text_type;         /* const char * */
extern const value_type output_file_type;  /* const char *: a file to write, which is checked beforehand */
extern const value_type text_list_type;    /* text_list */
extern const value_type pattern_set_type;  /* text_list, in which neither order nor repetition counts */
extern const value_type count_type;        /* int64_t, from 1 to the largest of 32 bits */
extern const value_type whole_number_type; /* int64_t, from 0 */
extern const value_type number_type;       /* double, from 0 */
extern const value_type dtype_type;        /* trainrt_dtype: one that the kernels compute in */
extern const value_type limit_type;        /* int64_t: a size above 0, or "none" */
extern const value_type host_limit_type;   /* int64_t: a size, which may be 0, or "none" */
extern const value_type budget_type;       /* budget_choice: a limit or a percentage */
extern const value_type validation_type;   /* validation_choice: a path or a percentage */
extern const value_type speed_type;        /* double, in bytes a second */
extern const value_type clock_type;        /* clock_choice: a frequency or a percentage */
extern const value_type slowdown_type;     /* double, from 1: a factor, or a percentage more */
extern const value_type policy_set_type;   /* policy_set: a list, "all" or "none" */
extern const value_type keep_type;         /* override_list, as are the next two */
extern const value_type swap_type;
extern const value_type recompute_type;

#endif
