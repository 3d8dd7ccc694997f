/* Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then. */
#ifndef CLI_OUTPUT_PROGRESS_H
#define CLI_OUTPUT_PROGRESS_H

#include <stdbool.h>

#include "trainrt_job.h"

/* Zero it to start, except for the first field. */
typedef struct {
    bool is_brief; /* it shows only if it takes a while, and leaves no bar behind */
    int64_t updates;
    double mean_seconds; /* of the latest steps */
    double printed_at_seconds;
} progress_bar;

/* Takes the fields of the event "progress". */
void progress_update(progress_bar *bar, const trainrt_fields *fields);

#endif
