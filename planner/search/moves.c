/* Drawing tensors and moves at random. */
#include "planner/search/moves.h"

#include <math.h>

/* How often a shift is tried, against 1 each for a swap, a replay and the removal of
 * a replay. Measured: flat. */
#define SHIFT_SHARE 1.0
/* Likewise a change of residency, and a swap when only inputs may be copied. Not tuned. */
#define RESIDENCY_SHARE 0.15
#define INPUT_SWAP_SHARE 0.02
/* The table of draws has about this many entries for each tensor, besides one for each. Not tuned. */
enum { DRAWS_PER_TENSOR = 4 };
/* The moves that can free memory, which come first in the table. */
enum { RELIEF_MOVE_COUNT = 3 };

static move_function *const move_table[MOVE_COUNT] = {move_swap, move_residency, move_replay, move_unreplay,
                                                      move_shift};

/* A tensor is drawn in proportion to the root of its size, and at least once. */
static void fill_draws(mover *self, const planning_problem *problem)
{
    double total = 1;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        total += sqrt((double)problem->tensors[tensor].bytes);
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        double share = sqrt((double)problem->tensors[tensor].bytes) / total;
        for (int32_t i = (int32_t)(share * DRAWS_PER_TENSOR * problem->tensor_count); i >= 0; i--) {
            self->draws[self->draw_count++] = tensor;
        }
    }
}

void mover_prepare(mover *self, const planning_problem *problem, int32_t bucket_count, array_pool *pool)
{
    self->draws = TAKE(pool, int32_t, (DRAWS_PER_TENSOR + 1) * (int64_t)problem->tensor_count);
    self->tight_buckets = TAKE(pool, int32_t, bucket_count);
    if (pool->failed) {
        return;
    }
    fill_draws(self, problem);
    double swaps = problem->may_swap ? 1 : INPUT_SWAP_SHARE * problem->trace->link.present;
    double shares[MOVE_COUNT] = {swaps, RESIDENCY_SHARE * problem->may_swap, problem->may_replay,
                                 problem->may_replay, SHIFT_SHARE};
    double total = 0;
    for (int32_t i = 0; i < MOVE_COUNT; i++) {
        total += self->draw_count > 0 || move_table[i] == move_shift ? shares[i] : 0;
        self->share_sums[i] = total;
    }
}

bool move_at_random(mover *self)
{
    double draw = random_unit(&self->random) *
                  self->share_sums[self->only_relief ? RELIEF_MOVE_COUNT - 1 : MOVE_COUNT - 1];
    int32_t kind = 0;
    while (kind < MOVE_COUNT - 1 && draw >= self->share_sums[kind]) {
        kind++;
    }
    self->chain.count = 0;
    self->line->work += WORK_MOVE;
    return move_table[kind](self) && !self->line->failed;
}

int32_t draw_tight_run(mover *self)
{
    timeline *line = self->line;
    if (self->tight_count == 0) {
        return NONE;
    }
    int32_t bucket = self->tight_buckets[draw_below(self, self->tight_count)];
    int32_t run = line->runs[bucket].after;
    for (int32_t hops = draw_below(self, (int32_t)line->traffic[bucket].run_count); hops > 0; hops--) {
        run = line->runs[run].after;
        line->work += WORK_HOP;
    }
    return line->runs[run].op == NONE ? NONE : run;
}
