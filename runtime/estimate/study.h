/* The inside of a study. The arrays hold the public structs, without their sizes. */
#ifndef RUNTIME_ESTIMATE_STUDY_H
#define RUNTIME_ESTIMATE_STUDY_H

#include "runtime/devices/device.h"
#include "trainrt_study.h"

struct trainrt_study {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    trainrt_study_report totals;
    trainrt_span *spans;
    trainrt_block *blocks;
    trainrt_tensor_story *tensors;
    trainrt_op_cost *ops;
};

/* Fills a study that has only its trace and its plan, which is right. It needs destroying after a failure. */
trainrt_status study_lay_out(trainrt_study *self, trainrt_error *error);
/* Takes in the moments of the plan's tasks, if they have been timed. */
void study_add_measurements(trainrt_study *self, const task_list *list);

#endif
