/* Setting options by name, and the rules on which of them go together. */
#ifndef JOB_OPTIONS_RULES_H
#define JOB_OPTIONS_RULES_H

#include "job/options/table.h"

/* As --out: save nothing. */
#define OUT_NONE "none"

/* `name` lacks the flag's first two dashes. `text` is NULL for a switch, and must outlive the options. A
 * failure changes nothing. */
trainrt_status options_set(job_options *options, job_command command, const char *name, const char *text,
                           trainrt_error *error);
/* Once all are set: refuses an option that the others leave without a meaning. */
trainrt_status options_check(const job_options *options, trainrt_error *error);

/* Whether any --data is not synthetic. */
bool options_have_real_data(const job_options *options);
/* Whether `train` saves the run: in --out, or without that option in a new folder if the data is real. */
bool options_save_run(const job_options *options);

#endif
