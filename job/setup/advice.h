/* The options that would make a refused job fit its budgets. */
#ifndef JOB_SETUP_ADVICE_H
#define JOB_SETUP_ADVICE_H

#include "job/setup/job.h"

/* Adds them to the message of a refusal for lack of memory, the least lossy first. It names only those for
 * which it has found a plan, and may name none. The job's data is open. */
void advice_append(const job_state *job, trainrt_error *refusal);

#endif
