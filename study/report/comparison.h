/* One trace under several policies and budgets, for the report's chart of slowdowns. */
#ifndef STUDY_REPORT_COMPARISON_H
#define STUDY_REPORT_COMPARISON_H

#include "study/analysis/analysis.h"
#include "study/report/table.h"

#define MOST_COMPARED_POLICIES 32
#define MOST_COMPARED_BUDGETS 16

typedef struct {
    const char *policy;
    trainrt_plan_report plans[MOST_COMPARED_BUDGETS]; /* from the largest budget down, as far as it has one */
    int32_t count;
    bool lacked_memory; /* and so ends early */
} policy_curve;

typedef struct {
    const analysis *subject;
    int64_t budgets_bytes[MOST_COMPARED_BUDGETS];
    int32_t budget_count;
    policy_curve curves[MOST_COMPARED_POLICIES];
    int32_t curve_count;
    _Atomic int32_t next_curve;
} comparison;

/* Plans at low effort, on all cores. A policy that finds no plan just has a shorter curve. */
trainrt_status comparison_make(const analysis *subject, comparison *self, trainrt_error *error);
data_table comparison_table(const comparison *self);

#endif
