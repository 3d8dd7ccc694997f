/* The names of an op's classes and phases in the public API, for building a trace and for describing one. */
#ifndef PLANNER_TRACE_BUILDER_H
#define PLANNER_TRACE_BUILDER_H

#include "planner/format/trace.h"

/* By trace_class and by trace_phase, up to a NULL. */
extern const char *const trace_class_labels[];
extern const char *const trace_phase_labels[];

#endif
