/* Anneals schedules and lowers them, round after round, and offers the plans to a selector. */
#ifndef PLANNER_SEARCH_ROUNDS_H
#define PLANNER_SEARCH_ROUNDS_H

#include "planner/lower/lower.h"

/* It remembers its best schedule. */
typedef struct round_search round_search;

/* If the step `spills`, the disk takes what the host cannot, so annealing has no limit there. Returns NULL if
 * memory is short, and tells the selector. */
round_search *rounds_create(plan_selector *selector, bool spills);
void rounds_destroy(round_search *self);

/* Searches for the fastest plan, with the selector's effort, and lets the baselines compete. It comes first.
 */
void rounds_find_fastest(round_search *self);
/* Makes a shorter attempt from a given schedule, which was made for that limit on bytes. */
void rounds_start_from(round_search *self, const run_schedule *schedule, int64_t limit_bytes);
/* Where the host is a disk, anneals the best schedule again with a price on what it writes. */
void rounds_spare_disk(round_search *self);

#endif
