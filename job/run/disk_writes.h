/* --disk-writes: what a whole run writes to disk, and planning within the limit on that. */
#ifndef JOB_RUN_DISK_WRITES_H
#define JOB_RUN_DISK_WRITES_H

#include "job/setup/job.h"

/* Whether the options or the end of the data say how long the run is. */
bool disk_writes_knows_length(const job_state *job);

/* In place of job_plan, for a run that has already taken so many steps. A run that would write too much is
 * TRAINRT_DOES_NOT_FIT, with `*is_over_limit` set. That pointer may be NULL. */
trainrt_status disk_writes_plan(job_state *job, int64_t taken_steps, bool *is_over_limit,
                                trainrt_error *error);

/* Sends a line with what the rest of the run writes, if its plan writes at all. With `fields` it adds the
 * figure there too. */
trainrt_status disk_writes_tell(const job_state *job, int64_t taken_steps, trainrt_fields *fields,
                                trainrt_error *error);

#endif
