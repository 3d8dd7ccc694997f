/* Carrying a job's batches through its trainer: one update, or one pass over the test split. */
#ifndef JOB_BATCHES_H
#define JOB_BATCHES_H

#include "base/size.h"
#include "cli/output/progress.h"
#include "job/job.h"

/* A whole batch could be larger than all that the process may use beyond the budget. */
#define BATCH_PIECE_ELEMENTS (MIB / DATA_ELEMENT_BYTES)

typedef struct {
    int64_t step;    /* the updates before it */
    int64_t targets; /* 0 if there has been no test */
    double loss;
    double accuracy;
} test_result;

/* Takes the update of that index, from 0, in all its parts. */
trainrt_status batches_update(job *work, int64_t index, trainrt_step_report *step, trainrt_error *error);
/* Sets all of the result but its step. An interrupt ends the test and sets nothing. */
trainrt_status batches_test(job *work, test_result *result, trainrt_error *error);
/* A hash of all that a test feeds to the model; 0 if the job has no test. It needs no trainer. */
trainrt_status batches_hash_test(const job *work, uint64_t *hash, trainrt_error *error);
/* Whether the present weights give a finite loss on a batch of the update of that index. */
trainrt_status batches_has_finite_loss(job *work, int64_t index, bool *is_finite, trainrt_error *error);
/* Whether both are of one step and found exactly the same. */
bool batches_is_same_test(const test_result *a, const test_result *b);
/* For steps of `rows` samples. */
progress batches_progress(const job *work, const char *label, int64_t steps, int64_t rows);

#endif
