/* The search for the largest batch or sequence that stays within a slowdown. */
#ifndef STUDY_ANALYSIS_LARGEST_H
#define STUDY_ANALYSIS_LARGEST_H

#include "job/events/events.h"
#include "job/options/options.h"

typedef struct {
    int64_t value;
    char account[512]; /* for people: what was found, and why it is no larger */
} largest_result;

/* Sets the batch or the sequence in the options. A value that they already have is the most that is tried.
 * After a stop the result means nothing. */
trainrt_status largest_find(job_options *options, event_sink *events, largest_result *result,
                            trainrt_error *error);

#endif
