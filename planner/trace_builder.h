/* The labels of an op, as the public API spells them both when it builds a trace and when it describes one.
 */
#ifndef PLANNER_TRACE_BUILDER_H
#define PLANNER_TRACE_BUILDER_H

#include "planner/format/trace.h"

/* By trace_class and by trace_phase, up to a NULL. */
extern const char *const trace_class_labels[];
extern const char *const trace_phase_labels[];

#endif
