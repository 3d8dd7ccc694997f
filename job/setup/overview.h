/* What a step needs, what it has and what its plan does: as a few lines for people, and as fields. */
#ifndef JOB_SETUP_OVERVIEW_H
#define JOB_SETUP_OVERVIEW_H

#include "job/setup/job.h"

/* The strings of the reports last only as long as the trace, the plan and the trainer that they describe. */
typedef struct {
    trainrt_trace_report trace; /* these two are of the program that updates the weights */
    trainrt_plan_report plan;
    /* Of all the programs of an update: the greatest of their peaks, and the sums of the rest. */
    trainrt_plan_report update;
    double compute_seconds;
    int64_t need_bytes;             /* the peak without a budget, of one micro-batch */
    trainrt_trainer_report trainer; /* all zero for a trace from a file */
    trainrt_machine_report machine; /* all zero without --machine */
    char device[32];                /* a copy that lasts */
    int64_t micro_batches;          /* of an update */
} overview;

trainrt_status overview_of_plan(const trainrt_trace *trace, const trainrt_plan *plan, overview *facts,
                                trainrt_error *error);
trainrt_status overview_of_job(const job_state *job, overview *facts, trainrt_error *error);

/* Without a limit, what the plan uses. */
int64_t overview_budget_bytes(const overview *facts);
/* What an update writes to a disk, which on the cpu is the host tier. */
int64_t overview_written_bytes(const overview *facts);
/* Whether the step has room as it is, so that only inputs are copied and nothing is replayed. */
bool overview_fits_as_it_is(const overview *facts);
/* Whether overview_tell_plan has a line on the tiers below the device. */
bool overview_tells_tiers(const overview *facts);

/* The peak of the machine's products in the options' dtype. A dtype that the machine lacks runs as f32. */
double overview_peak_flops_per_s(const trainrt_machine_report *machine, const job_options *options);

/* Sends the lines as "info". `job` is NULL for a trace from a file. */
void overview_tell(const job_state *job, const overview *facts, event_sink *events);
/* Only the last lines, which a new plan changes. */
void overview_tell_plan(const overview *facts, event_sink *events);
void overview_add_fields(const overview *facts, trainrt_fields *fields);

#endif
