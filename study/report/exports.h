/* Saving the files that show one plan: the trace, the plan, tables, the timeline and the report. */
#ifndef STUDY_REPORT_EXPORTS_H
#define STUDY_REPORT_EXPORTS_H

#include "job/run/run.h"
#include "study/analysis/analysis.h"

trainrt_status exports_save_trace_and_plan(const job_options *options, const trainrt_trace *trace,
                                           const trainrt_plan *plan, trainrt_error *error);
/* Writes the rest that the options name, and goes on past a failure. `run` is NULL if nothing was run. */
trainrt_status exports_save_views(const analysis *self, const training_run *run, trainrt_error *error);
/* Both, for a run that has ended. */
trainrt_status exports_save_run(const training_run *run, trainrt_error *error);

#endif
