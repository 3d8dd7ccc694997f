/* The random changes that the search tries on a timeline. */
#ifndef PLANNER_SEARCH_MOVES_H
#define PLANNER_SEARCH_MOVES_H

#include "base/random.h"
#include "planner/search/timeline.h"

/* The most runs that one move replays, and that one shifts. Not tuned. */
enum { LONGEST_CHAIN = 48, LARGEST_GROUP = 24 };
/* The moves that move_at_random draws from. */
enum { MOVE_COUNT = 5 };

/* Replays that lie side by side in the order of the trace, just before `anchor`. */
typedef struct {
    int32_t runs[LONGEST_CHAIN];
    int32_t count;
    int32_t anchor;
} replay_chain;

typedef struct {
    timeline *line;
    random_stream random;
    int32_t *draws; /* tensors, the larger ones more often */
    int32_t draw_count;
    int32_t *tight_buckets; /* those over the limit, or where compute waits; moves aim at them */
    int32_t tight_count;
    double share_sums[MOVE_COUNT];
    bool only_relief;   /* move_at_random then draws only moves that can free memory */
    uint32_t mark;      /* a run with this mark is in the group that is being shifted */
    replay_chain chain; /* of the last move, if that was a replay */
} mover;

/* Its caller sets `line` and `random`, and checks the pool. */
void mover_prepare(mover *self, const planning_problem *problem, int32_t bucket_count, array_pool *pool);

/* Each returns false if it found nothing to do. Whatever it returns, it may have changed the timeline and
 * left violations, so the caller commits or undoes. */
typedef bool move_function(mover *self);

move_function move_at_random; /* any but move_deepen */
move_function move_swap;      /* swaps a gap that was kept, or keeps one that was swapped */
move_function move_residency; /* changes where state lies between steps */
move_function move_replay;    /* drops a tensor in a gap, and makes it again */
move_function move_deepen;    /* after a replay: also drops one of the tensors that it made last longer */
move_function move_unreplay;  /* takes a replay away, and keeps or swaps in its place */
move_function move_shift;     /* moves a run, with those that must go along */

/* Makes a tensor again just before a use, with whatever else has changed since it was first made. */
bool replay_before(mover *self, int32_t tensor, int32_t use);

/* A run of one of the tight buckets, or NONE. */
int32_t draw_tight_run(mover *self);

static inline int32_t draw_below(mover *self, int32_t bound)
{
    return (int32_t)(((random_next(&self->random) >> 32) * (uint64_t)bound) >> 32);
}

static inline bool draw_chance(mover *self, double chance)
{
    return random_unit(&self->random) < chance;
}

#endif
