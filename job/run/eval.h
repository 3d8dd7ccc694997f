/* `trainrt eval`: measuring a model's loss and accuracy on data, with no training. */
#ifndef JOB_RUN_EVAL_H
#define JOB_RUN_EVAL_H

#include "job/setup/job.h"

/* The job is planned, and only evaluates. It sends the overview, the progress and the summary. */
trainrt_status eval_run(job_state *job, trainrt_error *error);

#endif
