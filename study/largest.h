/* The search for the largest batch or sequence that stays within a slowdown. */
#ifndef STUDY_LARGEST_H
#define STUDY_LARGEST_H

#include "job/options.h"

typedef struct {
    int64_t value;
    char account[512]; /* for people: what was found, and why it is no larger */
} largest_result;

/* Sets the batch or the sequence of `wanted`, whose own, if it has one, is the most that is tried. */
trainrt_status largest_find(options *wanted, largest_result *result, trainrt_error *error);

#endif
