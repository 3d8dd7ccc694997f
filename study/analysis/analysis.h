/* A plan with its study, and the conclusions from them: what limits the step, and what it costs. */
#ifndef STUDY_ANALYSIS_ANALYSIS_H
#define STUDY_ANALYSIS_ANALYSIS_H

#include "base/size.h"
#include "job/setup/overview.h"

/* It borrows all but the study. A figure that is not known is NaN. */
typedef struct {
    const job_options *options;
    event_sink *events;
    const job_state *job; /* NULL for a trace from a file */
    const trainrt_trace *trace;
    overview facts;
    trainrt_study *study; /* it and `totals` are of the program that updates the weights, as `trace` is */
    trainrt_study_report totals;
    trainrt_study_report update;    /* the sums of the FLOPs and predicted times over a whole update */
    trainrt_machine_report machine; /* all zero without a machine's figures */

    const char *basis; /* of the times: "estimated", "profiled" or "trace" */
    const char *limit; /* "compute", "replays", "link", "disk", "copying" or "stalls" */
    char verdict[320]; /* the same for people */
    double slowdown;
    double samples;          /* of an update */
    double tokens;           /* of an update, with their padding */
    double flops;            /* of an update */
    double peak_flops_per_s; /* of the machine */
    double estimated_joules; /* of an update */
} analysis;

/* Both need analysis_release, even after a failure. */
trainrt_status analysis_of_job(const job_state *job, analysis *self, trainrt_error *error);
trainrt_status analysis_of_plan(const job_options *options, event_sink *events, const trainrt_trace *trace,
                                const trainrt_plan *plan, analysis *self, trainrt_error *error);
void analysis_release(analysis *self);

/* Sends the lines that follow the overview. */
void analysis_tell(const analysis *self);
/* Adds what the summary event has beyond the overview's fields. */
void analysis_add_fields(const analysis *self, trainrt_fields *made);

/* Sends the layers that hold most at the peak without a budget, with the largest tensor of each: as a table,
 * and as the events "need" and "peak_layer". */
trainrt_status analysis_tell_peak(const analysis *self, trainrt_error *error);

extern const char *const kind_keys[TRAINRT_OUTPUT + 1];
extern const char *const action_keys[TRAINRT_RECOMPUTE + 1];

static inline bool is_live_at_peak(const analysis *self, const trainrt_tensor_story *tensor)
{
    return tensor->first_op <= self->totals.peak_op && self->totals.peak_op <= tensor->last_op;
}

#endif
