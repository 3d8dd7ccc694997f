/* One point of a sweep: planning it or running it, and its figures. */
#ifndef STUDY_SWEEP_POINT_H
#define STUDY_SWEEP_POINT_H

#include "job/events/events.h"
#include "job/options/options.h"

/* It borrows nothing. A figure that is not known is NaN. */
typedef struct {
    /* TRAINRT_OK, or else TRAINRT_DOES_NOT_FIT or TRAINRT_INVALID with only the next two. */
    trainrt_status status;
    char *message; /* for memory_free */
    int64_t working_budget_bytes;

    const char *basis; /* "estimated", "trace" or "measured" */
    const char *limit;
    const char *meter_note; /* why a run has no joules, or NULL */
    trainrt_plan_report plan;
    int64_t parameters;
    int64_t unconstrained_bytes;
    double compute_seconds;
    double predicted_seconds;
    double step_seconds; /* this and the figures below are measured or predicted, as `basis` says */
    double slowdown;
    double samples;
    double tokens;
    double flops;
    double flop_utilization;
    double joules;
} point;

/* `peak_flops_per_s` counts where there is no --machine. A point that is refused is no failure. */
trainrt_status point_evaluate(const job_options *options, event_sink *events, double peak_flops_per_s,
                              point *self, trainrt_error *error);
void point_add_fields(const point *self, trainrt_fields *made);

#endif
