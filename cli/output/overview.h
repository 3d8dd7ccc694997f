/* What a step needs, what it has and what its plan does: as a few lines for people, and as JSON fields. */
#ifndef CLI_OUTPUT_OVERVIEW_H
#define CLI_OUTPUT_OVERVIEW_H

#include <stdio.h>

#include "job/job.h"

/* The strings of the reports last only as long as the trace, the plan and the trainer that they describe. */
typedef struct {
    trainrt_trace_report trace;
    trainrt_plan_report plan;
    trainrt_trainer_report trainer; /* all zero for a trace from a file */
    trainrt_machine_report machine; /* all zero without --machine */
    char device[32];                /* a copy that lasts */
    int64_t earlier_parts;          /* of an update. The trace and the plan are those of its last part */
} overview;

trainrt_status overview_of_plan(const trainrt_trace *trace, const trainrt_plan *plan, overview *facts,
                                trainrt_error *error);
trainrt_status overview_of_job(const job *work, overview *facts, trainrt_error *error);

/* Without a limit, what the plan uses. */
int64_t overview_budget_bytes(const overview *facts);
/* Predicted for all the parts of an update. */
double overview_step_seconds(const overview *facts);

/* `work` is NULL for a trace from a file. */
void overview_print(FILE *stream, const job *work, const overview *facts);
/* Only the last lines, which a new plan changes. */
void overview_print_plan(FILE *stream, const overview *facts);
/* Adds fields to an event that has begun. */
void overview_add_fields(const overview *facts);

#endif
