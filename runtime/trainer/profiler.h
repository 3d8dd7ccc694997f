/* Turns the times of steps that were really run into a trace's times, and notices when they no longer hold.
 */
#ifndef RUNTIME_TRAINER_PROFILER_H
#define RUNTIME_TRAINER_PROFILER_H

#include "runtime/execute/compile.h"

enum { PROFILED_STEPS = 2 };

/* `task_seconds` has a time for each step of the plan, PROFILED_STEPS times over. `*link_measured` says
 * whether the plan copied enough each way to time the link. */
trainrt_status profiler_apply(compiled_program *program, const trainrt_plan *plan, const double *task_seconds,
                              bool *link_measured, trainrt_error *error);

/* Times the link by copying the arena's first `bytes` to free room on the host and back. */
trainrt_status profiler_probe_link(device *target, int64_t host_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error);

/* Zero at first. */
typedef struct {
    int64_t steps; /* in a row that were far from the prediction */
    double seconds;
    int32_t alarms;
} drift_watch;

/* Returns true when it is worth profiling again. Each alarm doubles its patience, so a prediction that is
 * always off costs little. */
bool drift_observe(drift_watch *watch, double step_seconds, double predicted_seconds,
                   double planning_seconds);

#endif
