/* The folder of a run that has no --out: trainrt-runs/MODEL-N, with N counting up. */
#ifndef JOB_FILES_OUT_NAME_H
#define JOB_FILES_OUT_NAME_H

#include "base/path.h"
#include "job/options/options.h"

/* Makes a new, empty folder, which no other run can have taken. With --resume it first looks for the model's
 * latest folder that has a checkpoint. `made_count` says how many folders it made. */
trainrt_status out_name_choose(const job_options *options, path_text *path, int32_t *made_count,
                               trainrt_error *error);

#endif
