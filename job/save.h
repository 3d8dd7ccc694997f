/* The single files that flags such as --save-plan, --report and --csv name. */
#ifndef JOB_SAVE_H
#define JOB_SAVE_H

#include "job/options.h"
#include "models/models.h"

/* Call before any long work. It changes no file. It refuses one that cannot be written, that would replace an
 * input or a file of the run, or that would be read as an input the next time. */
trainrt_status save_check_paths(const options *given, trainrt_error *error);
/* The same for the inputs that only the opened model knows of. */
trainrt_status save_check_model(const options *given, const model *network, trainrt_error *error);
trainrt_status save_trace_and_plan(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                                   trainrt_error *error);

#endif
