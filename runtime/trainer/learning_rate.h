/* The learning rate of each step. */
#ifndef RUNTIME_TRAINER_LEARNING_RATE_H
#define RUNTIME_TRAINER_LEARNING_RATE_H

#include <stdbool.h>

#include "trainrt.h"

typedef struct {
    bool cosine;
    int64_t warmup_steps;
    int64_t total_steps;
} learning_rate_schedule;

trainrt_status learning_rate_read(const trainrt_trainer_options *options, learning_rate_schedule *schedule,
                                  trainrt_error *error);

/* The share of the full learning rate at a step, counted from 1. Up to `total_steps` it is never 0, so no
 * step is wasted. */
double learning_rate_share(const learning_rate_schedule *schedule, int64_t step);

#endif
