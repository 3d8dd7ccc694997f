/* After its own attempts the search runs the baseline policies, and takes a plan of theirs
 * if it is better. */
#ifndef PLANNER_SEARCH_BASELINES_H
#define PLANNER_SEARCH_BASELINES_H

#include "planner/lower/lower.h"

/* At high effort, and on small traces, every baseline that the problem allows makes the very plan that it
 * makes on its own. Otherwise only the quick ones run, within `work` each, and only while they might win. */
void run_baselines(plan_selector *selector, int64_t work);

#endif
