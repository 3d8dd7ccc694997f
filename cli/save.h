/* The files that --save-trace and --save-plan name. */
#ifndef CLI_SAVE_H
#define CLI_SAVE_H

#include "cli/options.h"

/* Call before any long work. It changes no file, and refuses to replace one that the command reads. */
trainrt_status save_check_paths(const options *given, trainrt_error *error);
trainrt_status save_trace_and_plan(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                                   trainrt_error *error);

#endif
