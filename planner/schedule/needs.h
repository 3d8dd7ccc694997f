/* How much memory a trace needs: with everything kept, and at the least. */
#ifndef PLANNER_SCHEDULE_NEEDS_H
#define PLANNER_SCHEDULE_NEEDS_H

#include "planner/format/trace.h"

typedef struct {
    int64_t unconstrained_bytes; /* the peak of live bytes in the trace's order, all state resident */
    int64_t bytes_at_peak[TRAINRT_OUTPUT + 1]; /* by kind; the rest of the peak is workspace */
    int64_t largest_op_bytes;                  /* the smallest budget that works when swapping is allowed */
    int32_t largest_op;
    int32_t peak_op;
    double compute_seconds; /* the sum over the ops */
} trace_needs;

/* The peak counts bytes as the trace gives them, and both sides of an inplace pair. The largest op counts
 * each tensor rounded up to the alignment, and an inplace pair once. */
trainrt_status trace_measure(const trainrt_trace *trace, trace_needs *needs, trainrt_error *error);

#endif
