/* The price is tried in large steps and then bisected round the best, and after that the room is varied. */
#include "planner/search/construct/construct.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "planner/lower/disk/spill.h"
#include "planner/search/construct/replays.h"
#include "planner/search/construct/swaps.h"

/* The large steps multiply the price by this, or by more if it would take over so many. Not tuned. */
#define PRICE_STEP 3.0
enum { MOST_PRICE_STEPS = 8, MOST_TRIALS = 96 };
static const int32_t bisection_counts[] = {[EFFORT_LOW] = 2, [EFFORT_NORMAL] = 4, [EFFORT_HIGH] = 6};
/* The first room for copies holds so many of the largest op, within these shares of the budget. Not tuned. */
#define ROOM_OPS 2.0
#define LEAST_ROOM_SHARE 0.04
#define MOST_ROOM_SHARE 0.3
enum { MOST_ROOM_DOUBLINGS = 3 };
/* The share of the budget that is first left for the holes of the packing, and how often that is raised. */
#define FIRST_WASTE_SHARE 0.02
static const int32_t packing_counts[] = {[EFFORT_LOW] = 2, [EFFORT_NORMAL] = 4, [EFFORT_HIGH] = 8};
/* A plan that is slower than its estimate by less than this share is not packed again. Not tuned. */
#define CLOSE_ENOUGH_SHARE 0.003

typedef struct {
    double price;
    double room_share; /* of the limit */
    double compute_seconds;
    spill_estimate estimate; /* its excess includes the device's */
} trial;

struct constructor {
    const planning_problem *problem;
    plan_selector *selector;
    replay_chooser chooser;
    run_schedule replayed; /* without swaps, for `replayed_price` */
    run_schedule schedule;
    double replayed_price;
    growing_timer timer;
    int64_t limit_bytes;
    trial trials[MOST_TRIALS];
    int32_t trial_count;
    const trial *best;
    const trial *lowered;
    array_pool pool;
};

constructor *constructor_create(const planning_problem *problem)
{
    constructor *self = NEW(constructor);
    if (self == NULL) {
        return NULL;
    }
    self->problem = problem;
    self->chooser = replays_prepare(problem, &self->pool);
    self->replayed_price = -1;
    self->limit_bytes = (int64_t)((1 - FIRST_WASTE_SHARE) * (double)problem->budget_bytes[TIER_DEVICE]);
    if (self->pool.failed) {
        constructor_destroy(self);
        return NULL;
    }
    return self;
}

void constructor_destroy(constructor *self)
{
    if (self != NULL) {
        schedule_release(&self->replayed);
        schedule_release(&self->schedule);
        growing_timer_release(&self->timer);
        pool_release(&self->pool);
        memory_free(self);
    }
}

static void make_schedule(constructor *self, const trial *tried, int64_t limit_bytes)
{
    if (tried->price != self->replayed_price) {
        schedule_with_replays(&self->chooser, tried->price, &self->replayed, &self->selector->work);
        self->replayed_price = tried->price;
    }
    schedule_copy(&self->schedule, &self->replayed);
    if (self->problem->may_swap) {
        swap_longest_gaps(&self->schedule, (int64_t)((1 - tried->room_share) * (double)limit_bytes));
    }
    self->selector->work += WORK_CONSTRUCT_USE * (int64_t)self->schedule.use_count;
}

static void judge(constructor *self, trial *tried)
{
    make_schedule(self, tried, self->limit_bytes);
    const schedule_timing *timed = growing_timer_time(&self->timer, &self->schedule, self->limit_bytes);
    if (timed == NULL || !estimate_spill(&self->schedule, timed, &tried->estimate, &self->selector->work)) {
        self->selector->out_of_memory = true;
        return;
    }
    int64_t spare_bytes = self->problem->budget_bytes[TIER_DEVICE] - self->limit_bytes;
    tried->estimate.excess_bytes += size_max(timed->excess_bytes - spare_bytes, 0);
    for (int32_t run = 0; run < self->schedule.run_count; run++) {
        tried->compute_seconds += schedule_op(&self->schedule, run)->seconds;
    }
}

static bool is_better(const constructor *self, const trial *a, const trial *b)
{
    if (a->estimate.excess_bytes != b->estimate.excess_bytes) {
        return a->estimate.excess_bytes < b->estimate.excess_bytes;
    }
    return selector_compare(self->selector, (plan_merit){a->estimate.seconds, a->estimate.written_bytes},
                            (plan_merit){b->estimate.seconds, b->estimate.written_bytes}) < 0;
}

/* Judges a trial, unless it was judged before, and makes it the best if it is. */
static const trial *try_numbers(constructor *self, double price, double room_share)
{
    trial *tried = self->trials;
    while (tried < self->trials + self->trial_count &&
           (tried->price != price || tried->room_share != room_share)) {
        tried++;
    }
    if (tried == self->trials + MOST_TRIALS) {
        return self->best;
    }
    if (tried == self->trials + self->trial_count) {
        *tried = (trial){.price = price, .room_share = room_share};
        self->trial_count++;
        judge(self, tried);
    }
    self->best = self->best == NULL || is_better(self, tried, self->best) ? tried : self->best;
    return tried;
}

/* Whether this trial's replays alone rule it out, and so all at higher prices. */
static bool replays_too_much(const constructor *self, const trial *tried)
{
    const spill_estimate *best = &self->best->estimate;
    return best->excess_bytes == 0 &&
           selector_compare(self->selector, (plan_merit){tried->compute_seconds, 0},
                            (plan_merit){best->seconds, best->written_bytes}) >= 0;
}

static void search_price(constructor *self, double room_share)
{
    const replay_chooser *chooser = &self->chooser;
    const trial *tried = try_numbers(self, 0, room_share);
    if (chooser->least_price == 0) {
        return;
    }
    double step = fmax(PRICE_STEP, pow(chooser->most_price / chooser->least_price, 1.0 / MOST_PRICE_STEPS));
    for (int32_t i = 0;
         !replays_too_much(self, tried) && tried->price < chooser->most_price && i <= MOST_PRICE_STEPS; i++) {
        tried = try_numbers(self, chooser->least_price * pow(step, i), room_share);
    }
    for (int32_t i = 0; self->best->price > 0 && i < bisection_counts[self->selector->effort]; i++) {
        const trial *middle = self->best;
        step = sqrt(step);
        try_numbers(self, middle->price / step, room_share);
        if (self->best == middle) {
            try_numbers(self, middle->price * step, room_share);
        }
    }
}

/* Doubles the room while that gains, or else halves it likewise. */
static void search_room(constructor *self)
{
    const trial *first = self->best;
    static const double factors[] = {2, 0.5};
    for (size_t i = 0; self->problem->may_swap && self->best == first && i < COUNT_OF(factors); i++) {
        const trial *tried = first;
        for (int32_t k = 0;
             tried == self->best && k < MOST_ROOM_DOUBLINGS && factors[i] * tried->room_share < 1; k++) {
            tried = try_numbers(self, tried->price, factors[i] * tried->room_share);
        }
    }
}

/* The limit falls by what stuck out of the packing, until the plan is as fast as it was timed to be. */
static void lower_best(constructor *self)
{
    int64_t budget_bytes = self->problem->budget_bytes[TIER_DEVICE];
    int64_t limit_bytes = self->limit_bytes;
    for (int32_t i = 0; i < packing_counts[self->selector->effort] && !self->selector->out_of_memory; i++) {
        make_schedule(self, self->best, limit_bytes);
        lowering_options options = {.limit_bytes = limit_bytes};
        lowering_result outcome = lower_packed(self->selector, &self->schedule, options);
        if (outcome.packed_bytes <= budget_bytes ||
            outcome.seconds <= (1 + CLOSE_ENOUGH_SHARE) * self->best->estimate.seconds) {
            return;
        }
        limit_bytes -= size_min(outcome.packed_bytes - budget_bytes + budget_bytes / 100, budget_bytes / 8);
    }
}

void construct_plan(constructor *self, plan_selector *selector)
{
    const planning_problem *problem = self->problem;
    double op_share =
        (double)problem->ops[problem->largest_op].least_bytes / (double)size_max(self->limit_bytes, 1);
    self->selector = selector;
    self->best = NULL;
    search_price(self, fmin(fmax(ROOM_OPS * op_share, LEAST_ROOM_SHARE), MOST_ROOM_SHARE));
    search_room(self);
    if (self->best != self->lowered) {
        lower_best(self);
        self->lowered = self->best;
    }
}
