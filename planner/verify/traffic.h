/* The bytes that every plan must copy, if it first runs the ops in a given order. */
#ifndef PLANNER_VERIFY_TRAFFIC_H
#define PLANNER_VERIFY_TRAFFIC_H

#include "planner/format/trace.h"

/* Fills in the least bytes of each kind of copy, for a trace with a link. `order` lists each op once. Returns
 * false if memory is short. */
bool least_traffic(const trainrt_trace *trace, const int32_t *order, int64_t device_bytes, int64_t host_bytes,
                   double bytes[TASK_KIND_COUNT]);

#endif
