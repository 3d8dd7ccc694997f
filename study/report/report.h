/* The report: one page of charts about a plan, and about the run if there was one. */
#ifndef STUDY_REPORT_REPORT_H
#define STUDY_REPORT_REPORT_H

#include "job/run/run.h"
#include "study/analysis/analysis.h"

/* `run` has ended, or is NULL if nothing was run. */
trainrt_status report_save(const analysis *self, const training_run *run, const char *path,
                           trainrt_error *error);

#endif
