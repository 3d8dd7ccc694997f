/* The files that show a plan: tables of its tensors and ops, its timeline, and the report. */
#ifndef STUDY_REPORT_EXPORTS_H
#define STUDY_REPORT_EXPORTS_H

#include "study/analysis.h"
#include "study/history.h"
#include "study/meter.h"

/* What a real run adds. */
typedef struct {
    const history *steps;
    const energy_meter *meter;
    double step_seconds;
} run_evidence;

bool exports_are_wanted(const options *given);
/* Writes those that the flags ask for, and goes on past a failure. `run` is NULL if nothing was run. */
trainrt_status exports_save(const analysis *self, const run_evidence *run, trainrt_error *error);

data_table tensor_table(const analysis *self);
data_table op_table(const analysis *self);
/* Chrome trace events. Its source is the analysis. */
content_writer timeline_write;
trainrt_status report_save(const analysis *self, const run_evidence *run, const char *path,
                           trainrt_error *error);

#endif
