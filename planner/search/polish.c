/* Annealing by exact times instead of the estimate, which misjudges copies that are large beside the free
 * room. Polishing times each schedule; on tiny traces each becomes a whole plan. */
#include <math.h>

#include "base/size.h"
#include "planner/search/annealer.h"

/* The first temperature of polishing, in typical seconds; it falls evenly to zero. Measured: flat. */
#define POLISH_TEMPERATURE 0.05

/* The other constants of this file are not tuned. */

/* The least price of a byte over the limit while polishing, in typical prices. */
#define POLISH_PRICE 3.0
/* Polishing times a move that the estimate finds worse by up to this share of the estimate's own error. */
#define ERROR_SHARE 0.5
/* Moves aim at the bucket where compute waits, or at one of those just before: this many in all. */
enum { STALL_REACH = 3 };
/* For annealing by whole plans: the first temperature in typical seconds, the chance of extending a
 * replay by a source, and the work for each packing. */
#define BLIND_TEMPERATURE 0.5
#define BLIND_DEEPEN_CHANCE 0.3
enum { WHOLE_PLAN_PACK_WORK = 30000 };
/* Lets a plan of the same time be accepted in spite of rounding. */
#define ROUNDING_MARGIN 1e-12

/* Points the moves at the buckets where compute waits, the more often the longer it does. */
static void aim_at_stalls(annealer *self, const schedule_timing *timed)
{
    const timeline *line = &self->line;
    mover *moves = &self->moves;
    double quantum_seconds = (timed->seconds - line->compute_seconds) / self->bucket_count;
    double unspent_seconds = quantum_seconds * random_unit(&moves->random);
    moves->tight_count = 0;
    for (int32_t run = line->opening_run, index = 0; quantum_seconds > 0 && index < self->scratch.run_count;
         run = line->runs[run].after) {
        unspent_seconds += line->runs[run].op == NONE ? 0 : timed->stall_seconds[index++];
        for (; unspent_seconds >= quantum_seconds && moves->tight_count < self->bucket_count;
             unspent_seconds -= quantum_seconds) {
            moves->tight_buckets[moves->tight_count++] =
                (int32_t)size_max(line->runs[run].bucket - draw_below(moves, STALL_REACH), 0);
        }
    }
}

void polish(annealer *self, run_schedule *schedule, anneal_options options)
{
    timeline *line = &self->line;
    double price = self->costs.price;
    self->costs.price = later(price, POLISH_PRICE * self->typical_price);
    annealer_begin(self, schedule, options);
    double exact_cost = HUGE_VAL;
    double cost = self->cost;
    double allowance = 0;
    while (!line->failed && line->work < options.work) {
        double side_seconds = cost - line->compute_seconds - self->costs.stall_seconds;
        const schedule_timing *timed = cost < HUGE_VAL ? annealer_time(self) : NULL;
        bool accepted = timed && timed->seconds + side_seconds <= exact_cost + allowance;
        if (accepted) {
            exact_cost = timed->seconds + side_seconds;
            annealer_keep(self, schedule, exact_cost);
            aim_at_stalls(self, timed);
        }
        annealer_settle(self, accepted ? cost : HUGE_VAL);
        double heat = options.heat * (1 - (double)line->work / (double)options.work);
        allowance = annealer_allowance(self, POLISH_TEMPERATURE * heat * self->typical_seconds);
        double tolerance = ERROR_SHARE * later(exact_cost - self->cost, 0) * random_unit(&self->moves.random);
        cost = annealer_try_move(self, self->cost + allowance + tolerance);
    }
    timeline_undo(line);
    self->costs.price = price;
    annealer_end(self, schedule);
}

/* Makes one or two random moves without asking the estimate. Returns false if the result is
 * not a valid schedule. */
static bool move_blindly(annealer *self)
{
    mover *moves = &self->moves;
    for (int32_t left = 1 + draw_below(moves, 2); left > 0; left--) {
        bool going = move_at_random(moves) && !self->line.violations;
        while (going && moves->chain.count > 0 && draw_chance(moves, BLIND_DEEPEN_CHANCE)) {
            going = move_deepen(moves) && !self->line.violations;
        }
        if (!going || self->line.failed) {
            return false;
        }
    }
    return true;
}

void anneal_whole_plans(annealer *self, const run_schedule *schedule, anneal_options options)
{
    timeline *line = &self->line;
    plan_selector *selector = self->selector;
    int64_t last_work = selector->work + options.work;
    lowering_options lowering = {.limit_bytes = options.limit_bytes, .pack_work = WHOLE_PLAN_PACK_WORK};
    self->moves.tight_count = 0;
    annealer_begin(self, schedule, options);
    double seconds = lower_packed(selector, schedule, lowering).seconds;
    while (!line->failed && !selector_is_satisfied(selector) && selector->work + line->work < last_work) {
        double heat = options.heat * (double)(last_work - selector->work - line->work) / (double)options.work;
        selector->seconds_to_beat =
            seconds * (1 + ROUNDING_MARGIN) +
            annealer_allowance(self, BLIND_TEMPERATURE * heat * self->typical_seconds);
        double tried_seconds = HUGE_VAL;
        if (move_blindly(self) && line->compute_seconds < selector->seconds_to_beat) {
            annealer_store(self, &self->scratch);
            tried_seconds = lower_packed(selector, &self->scratch, lowering).seconds;
        }
        bool accepted = tried_seconds < selector->seconds_to_beat;
        seconds = accepted ? tried_seconds : seconds;
        annealer_settle(self, accepted ? self->cost : HUGE_VAL);
    }
    selector->seconds_to_beat = HUGE_VAL;
    annealer_end(self, schedule);
}
