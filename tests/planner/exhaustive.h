/* The best time for a tiny trace, by trying everything. */
#ifndef TESTS_PLANNER_EXHAUSTIVE_H
#define TESTS_PLANNER_EXHAUSTIVE_H

#include "planner/format/trace.h"

/* It tries every order, replay, copy and residency of state, at every moment. It counts bytes and ignores
 * addresses, so no plan is faster, and there may be none as fast.
 *
 * The trace has at most 8 ops and 10 tensors, a duplex link, no outputs, workspaces or inplace pairs, and one
 * update of each tensor at most. Ops and copies take whole seconds, from 1 to 15. If `order` is not NULL, the
 * ops first run in that order. */
double exhaustive_seconds(const trainrt_trace *trace, int64_t budget_bytes, const int32_t *order);

#endif
