/* Carrying a job's batches through its trainer: one update, or one pass over the validation data. */
#ifndef JOB_SETUP_BATCHES_H
#define JOB_SETUP_BATCHES_H

#include "base/size.h"
#include "job/setup/job.h"

/* A batch goes to the trainer in pieces of this size, since a whole one could be larger than all that the
 * process may use beyond the budget. */
#define BATCH_PIECE_ELEMENTS (MIB / DATA_ELEMENT_BYTES)

/* What one pass over the validation data found. */
typedef struct {
    int64_t step;    /* the updates before it */
    int64_t targets; /* 0 if there has been no such pass */
    double loss;
    double accuracy;
} evaluation;

/* Takes the update of that index, from 0, with all its micro-batches. */
trainrt_status batches_update(job_state *job, int64_t index, trainrt_step_report *step, trainrt_error *error);
/* Sets all of the result but its step. If the job is stopped, it ends early and sets nothing. */
trainrt_status batches_evaluate(job_state *job, evaluation *result, trainrt_error *error);
/* A hash of all that an evaluation feeds to the model; 0 if the job has none. It needs no trainer. */
trainrt_status batches_hash_validation(const job_state *job, uint64_t *hash, trainrt_error *error);
/* Whether the present weights give a finite loss on a micro-batch of the update of that index. */
trainrt_status batches_has_finite_loss(job_state *job, int64_t index, bool *is_finite, trainrt_error *error);

typedef struct {
    const char *stage;
    int64_t done;
    int64_t total;
    double loss;
    int64_t samples; /* of the latest step or batch */
    double seconds;  /* that it took */
} batch_progress;

trainrt_status batches_send_progress(const job_state *job, batch_progress progress, trainrt_error *error);

/* Whether both are of one step and found exactly the same. */
bool evaluations_are_equal(const evaluation *a, const evaluation *b);

typedef struct {
    char text[128];
} evaluation_text;

/* "loss 1.2345, accuracy 56.78%", and for a language model the perplexity. */
evaluation_text evaluation_format(const job_state *job, const evaluation *result);
/* Adds the fields of the same names. */
void evaluation_add_fields(const job_state *job, const evaluation *result, trainrt_fields *fields);

#endif
