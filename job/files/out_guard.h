/* Refusing an --out in which a run would harm its own inputs. */
#ifndef JOB_FILES_OUT_GUARD_H
#define JOB_FILES_OUT_GUARD_H

#include "job/options/options.h"
#include "models/models.h"

/* Fails if the run would replace or remove a file that the options lead to, or if its folder lies inside the
 * data. It changes nothing, and the folder need not exist. */
trainrt_status out_guard_named(const job_options *options, trainrt_error *error);
/* The same for the inputs that only the opened model knows of. */
trainrt_status out_guard_model(const job_options *options, const model *network, trainrt_error *error);

#endif
