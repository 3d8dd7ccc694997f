/* Parsers for the values of flags. Each fills a field of `options`, of the type that its comment names. */
#ifndef CLI_FLAGS_VALUES_H
#define CLI_FLAGS_VALUES_H

#include "trainrt.h"

/* The caller adds the flag's name to the error. */
typedef trainrt_status value_parser(const char *text, void *field, trainrt_error *error);

value_parser parse_switch;       /* bool; there is no text */
value_parser parse_text;         /* const char * */
value_parser parse_text_item;    /* text_list */
value_parser parse_count;        /* int64_t, from 1 to the largest of 32 bits */
value_parser parse_whole_number; /* int64_t, from 0 */
value_parser parse_number;       /* optional_number, from 0 */
value_parser parse_dtype;        /* trainrt_dtype */
value_parser parse_limit;        /* int64_t: a size above 0, or "none" */
value_parser parse_host_limit;   /* the same, but it may be 0 */
value_parser parse_budget;       /* budget_choice: a limit or a percentage */
value_parser parse_validation;   /* validation_choice: a path or a percentage */
value_parser parse_speed;        /* double, in bytes a second */
value_parser parse_clock;        /* clock_choice: a frequency or a percentage */
value_parser parse_slowdown;     /* double, from 1: a factor, or a percentage more */
value_parser parse_policies;     /* policy_set: a list, "all" or "none" */
value_parser parse_keep;         /* override_list, in all three */
value_parser parse_swap;
value_parser parse_recompute;

#endif
