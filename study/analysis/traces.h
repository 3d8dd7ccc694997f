/* A trace from a file, with the plan that the options ask for. */
#ifndef STUDY_ANALYSIS_TRACES_H
#define STUDY_ANALYSIS_TRACES_H

#include "job/events/events.h"
#include "job/options/options.h"

typedef struct {
    trainrt_trace *trace;
    trainrt_plan *plan;
} planned_trace;

/* It needs closing even after a failure. */
trainrt_status planned_trace_open(const job_options *options, event_sink *events, planned_trace *self,
                                  trainrt_error *error);
void planned_trace_close(planned_trace *self);

#endif
