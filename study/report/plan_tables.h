/* The tables that describe a plan and a run, for CSV files and for the report. Each borrows its source. */
#ifndef STUDY_REPORT_PLAN_TABLES_H
#define STUDY_REPORT_PLAN_TABLES_H

#include "job/run/history.h"
#include "study/analysis/analysis.h"
#include "study/report/table.h"

data_table tensor_table(const analysis *self);
data_table op_table(const analysis *self);
data_table span_table(const analysis *self);
data_table block_table(const analysis *self);
/* Means over neighbouring steps. With NULL it is empty. */
data_table history_table(const history *self);

#endif
