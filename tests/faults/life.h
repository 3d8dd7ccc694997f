/* The whole life of a trainer that swaps, in stages: building, planning, profiling, accumulating, stepping,
 * evaluating, reading and writing tensors, saving and loading. It can be taken up again after a failure. */
#ifndef TESTS_FAULTS_LIFE_H
#define TESTS_FAULTS_LIFE_H

#include "tests/runtime/support.h"

typedef struct {
    double losses[5];
    float evaluated_loss;
    char hash[TRAINRT_HASH_TEXT_BYTES];
} life_result;

typedef struct {
    const char *device;
    int64_t host_budget_bytes; /* small enough that a device with a third tier uses it */
    test_path folder;          /* for the swap file and the checkpoint */
    test_path checkpoint;
    size_t stage; /* the next */
    trainrt_graph *graph;
    trainrt_trainer *trainer;
    bool has_replanned;
    bool has_spilled; /* to the third tier */
    life_result result;
} life;

/* The stages that follow the making of the trainer, and the saving. */
enum { FIRST_WORK = 2, AFTER_SAVE = 9 };

life life_begin(const char *device_name);
/* To the end, or to a stage that fails. */
trainrt_status life_run(life *self, trainrt_error *error);
trainrt_status life_run_to(life *self, size_t stage, trainrt_error *error);

/* After a failure: whether the trainer says that its state is lost. Asserts that it then refuses all work. */
bool life_is_broken(life *self);
void life_destroy_trainer(life *self);
/* Once nothing fails any more. It tries the stage again if the trainer is sound, and else a new trainer goes
 * on from the checkpoint. */
void life_finish_after_failure(life *self);

/* Asserts that the checkpoint is all that is left in the folder, and removes it. */
void life_end(life *self);
bool life_results_equal(const life_result *a, const life_result *b);

#endif
