/* The losses and times of a run, for its report, in memory that does not grow with the run. */
#ifndef JOB_RUN_HISTORY_H
#define JOB_RUN_HISTORY_H

#include "trainrt.h"

#define HISTORY_ENTRIES 1024

/* Sums over neighbouring steps. */
typedef struct {
    int64_t last_step;
    int64_t steps;
    double loss;
    double seconds;
    double predicted_seconds;
} history_entry;

/* Zero is empty. */
typedef struct {
    history_entry entries[HISTORY_ENTRIES];
    int32_t count;
    int32_t halvings;
} history;

void history_add(history *self, const trainrt_step_report *step, double predicted_seconds);

#endif
