/* A seeded step for the planner alone, and memory and kernels of our own that carry out its plans. */
#ifndef TESTS_LIBRARY_TOY_STEP_H
#define TESTS_LIBRARY_TOY_STEP_H

#include "tests/support/testing.h"

/* A chain of layers with constant and empty tensors, workspaces, in-place pairs and an early output. */
trainrt_status toy_trace(uint64_t seed, trainrt_trace **trace, trainrt_error *error);

typedef struct {
    const trainrt_trace *trace;
    trainrt_runner *runner;
    uint8_t *arena;
    uint8_t *host;
    int64_t replays;
} toy_memory;

/* With state and inputs at their homes. */
toy_memory toy_memory_create(const trainrt_trace *trace, trainrt_runner *runner);
void toy_memory_release(toy_memory *memory);
/* Each op fills what it writes or updates from a hash of all that it reads or updates. */
trainrt_task_handler toy_handler;
/* Of state and outputs. */
uint64_t toy_hash(const toy_memory *memory);

#endif
