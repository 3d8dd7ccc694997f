/* A plan's timeline: when each task runs, and where each tensor lies at each moment. The API calls it a
 * trainrt_study. The arrays hold the public structs, whose `size` is set only when one is given out. */
#ifndef RUNTIME_ESTIMATE_PLAN_TIMELINE_H
#define RUNTIME_ESTIMATE_PLAN_TIMELINE_H

#include "runtime/devices/task.h"
#include "trainrt_study.h"

struct trainrt_study {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    trainrt_study_report totals;
    trainrt_span *spans;
    trainrt_block *blocks;
    trainrt_tensor_story *tensors;
    trainrt_op_cost *ops;
    /* By tensor: one more than the index of the plan's choice whose reason its story is given out with, or 0.
     */
    int32_t *told_choices;
};

/* Fills a study that has only a trace and a checked plan. It needs destroying even after a failure. */
trainrt_status plan_timeline_fill(trainrt_study *self, trainrt_error *error);
/* Adds the measured start and end of each task, if the list has been timed. */
void plan_timeline_add_measurements(trainrt_study *self, const task_list *list);

#endif
