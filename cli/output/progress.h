/* Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then. */
#ifndef CLI_OUTPUT_PROGRESS_H
#define CLI_OUTPUT_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *label; /* of a step */
    const char *unit;  /* of the throughput */
    int64_t units_per_step;
    int64_t total_steps;
    bool is_brief; /* it shows only if it takes a while, and leaves no bar behind */
    int64_t updates;
    double pace_seconds; /* a moving mean of the time from step to step */
    double stepped_at_seconds;
    double printed_at_seconds;
} progress;

progress progress_start(const char *label, int64_t total_steps, int64_t units_per_step, const char *unit);
/* `step` counts from 1. */
void progress_update(progress *bar, int64_t step, double loss);
/* The time since the last update went into something other than a step. */
void progress_resume(progress *bar);

#endif
