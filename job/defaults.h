/* The defaults that depend on the job: its learning rate, and whether it is saved. */
#ifndef JOB_DEFAULTS_H
#define JOB_DEFAULTS_H

#include "job/options.h"
#include "models/models.h"

/* As --out: save nothing. */
#define OUT_NONE "none"

typedef struct {
    double value;
    const char *suits; /* completes "the default for" */
} default_rate;

default_rate defaults_learning_rate(const model *network);

/* Whether any --data is not synthetic. */
bool defaults_has_real_data(const options *given);
/* Whether `train` keeps the run: in --out, or without that flag in a new folder if the data is real. */
bool defaults_saves_run(const options *given);
/* Synthetic data is the default only for random weights, since it would ruin or misjudge trained ones. */
trainrt_status defaults_require_data(const options *given, const model *network, trainrt_error *error);

#endif
