/* Puts the measured times of tasks in a trace, and notices when steps drift away from their prediction. */
#ifndef RUNTIME_TRAINER_PROFILER_H
#define RUNTIME_TRAINER_PROFILER_H

#include "runtime/execute/compile.h"

enum { PROFILED_STEPS = 2 };

/* Room for a time for each task of the plan, PROFILED_STEPS times over. NULL if memory is short. */
double *profiler_allocate_times(const trainrt_plan *plan);

/* Sets the times of the program's ops and link from `task_seconds`, which is such an array. `*link_measured`
 * says whether the plan copied enough each way to time the link. */
trainrt_status profiler_apply(compiled_program *program, const trainrt_plan *plan, const double *task_seconds,
                              bool *link_measured, trainrt_error *error);

/* Sets the speeds of the kinds of copy that the plan has, which say more than a probe does, and what they
 * take from compute. `timed` is the plan's list as the device last timed it. */
void profiler_measure_copies(trainrt_trace *trace, const trainrt_plan *plan, const task_list *timed,
                             const double *task_seconds);

/* Times the link by copying the arena's first `bytes` to free room on the host and back. */
trainrt_status profiler_probe_link(device *target, int64_t host_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error);

/* Likewise the disk, with the host's first `bytes`. */
trainrt_status profiler_probe_disk(device *target, int64_t disk_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error);

/* Watches for steps that are far from their predicted time. It begins as all zero. */
typedef struct {
    int64_t steps;  /* how many in a row have been far from it */
    double seconds; /* that those took */
    int32_t alarms;
} drift_watch;

/* Returns true when it is worth profiling again. Each alarm doubles its patience, so a prediction that is
 * always off costs little. */
bool drift_observe(drift_watch *watch, double step_seconds, double predicted_seconds,
                   double planning_seconds);

#endif
