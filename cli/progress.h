/* Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdint.h>

typedef struct {
    const char *label; /* of a step */
    const char *unit;  /* of the throughput */
    int64_t units_per_step;
    int64_t total_steps;
    double pace_seconds; /* a moving mean of the time from step to step */
    double stepped_at_seconds;
    double printed_at_seconds;
} progress;

progress progress_start(const char *label, int64_t total_steps, int64_t units_per_step, const char *unit);
/* `step` counts from 1. */
void progress_update(progress *bar, int64_t step, double loss);

#endif
