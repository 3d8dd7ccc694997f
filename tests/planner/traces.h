/* Seeded traces for the planner's tests. */
#ifndef TESTS_PLANNER_TRACES_H
#define TESTS_PLANNER_TRACES_H

#include "planner/planner.h"
#include "tests/support/testing.h"

/* Any graph at all: every kind of tensor, empty ones, updates, workspaces, inplace pairs,
 * ops that run once. */
trainrt_trace *random_trace(uint64_t seed, int32_t op_count);

/* A training step of layers of convolution, normalisation and ReLU, with a skip over every
 * two, running statistics, and all the updates at the end. Copying an activation takes about
 * as long as its convolution. */
trainrt_trace *training_trace(uint64_t seed, int32_t layer_count);

trace_needs needs_of(const trainrt_trace *trace);
planner_request request_for(const char *policy, int64_t budget_bytes);
/* Fails the test if there is none. */
trainrt_plan *plan_for(const trainrt_trace *trace, planner_request request);

#endif
