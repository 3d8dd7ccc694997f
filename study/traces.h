/* A trace from a file, with the plan that the flags ask for. */
#ifndef STUDY_TRACES_H
#define STUDY_TRACES_H

#include "job/options.h"

typedef struct {
    trainrt_trace *trace;
    trainrt_plan *plan;
} planned_trace;

/* It needs closing even after a failure. */
trainrt_status planned_trace_open(const options *given, planned_trace *self, trainrt_error *error);
void planned_trace_close(planned_trace *self);

#endif
