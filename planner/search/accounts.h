/* The timeline's bookkeeping: what each use adds to its run and its bucket. */
#ifndef PLANNER_SEARCH_ACCOUNTS_H
#define PLANNER_SEARCH_ACCOUNTS_H

#include "planner/search/timeline.h"

enum { BUCKET_UNTOUCHED, BUCKET_STALE, BUCKET_REFRESHED };

void account_touch(timeline *line, int32_t bucket);
/* Counts again the uses around `index`, after a change there. */
void account_around(timeline *line, int32_t tensor, int32_t index);
/* Takes a use out of the sums, before it is removed. */
void account_forget(timeline *line, int32_t tensor, int32_t index);
/* Counts again what a run does in place. */
void account_passing(timeline *line, int32_t run);

#endif
