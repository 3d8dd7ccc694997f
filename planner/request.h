/* A caller's trainrt_plan_options, checked and copied, so that a trainer can plan again later. */
#ifndef PLANNER_REQUEST_H
#define PLANNER_REQUEST_H

#include "planner/planner.h"

typedef struct {
    planner_request request; /* its budgets are 0 until they are resolved, unless the caller gave them */
    double budget_share;
    planner_override *overrides; /* what `request` points to */
} stored_request;

/* Fills a zeroed `stored`, which needs releasing even after a failure. `options` may be NULL. */
trainrt_status request_read(const trainrt_plan_options *options, stored_request *stored,
                            trainrt_error *error);
void request_release(stored_request *stored);

/* Turns a share into bytes, and puts these defaults in place of budgets that were not given. With NULL, those
 * are unlimited. */
trainrt_status request_resolve(stored_request *stored, const trainrt_trace *trace,
                               const int64_t default_bytes[TIER_COUNT], trainrt_error *error);

#endif
