/* The learning rate of each step. */
#ifndef RUNTIME_TRAINER_LEARNING_RATE_H
#define RUNTIME_TRAINER_LEARNING_RATE_H

#include <stdbool.h>

#include "trainrt.h"

typedef struct {
    bool cosine;
    int64_t warmup_steps;
    int64_t total_steps;
} rate_schedule;

trainrt_status rate_schedule_read(const trainrt_trainer_options *options, rate_schedule *schedule,
                                  trainrt_error *error);

/* The share of the full rate at a step, counted from 1. Within the run it is never 0, so no step is wasted.
 */
double rate_schedule_share(const rate_schedule *schedule, int64_t step);

#endif
