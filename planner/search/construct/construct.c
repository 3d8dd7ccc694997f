/* The price is first tried in large steps, in the better of two orders of the ops. Then each number in turn
 * is moved either way, in steps that shrink. */
#include "planner/search/construct/construct.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "planner/lower/disk/spill.h"
#include "planner/search/construct/replays.h"
#include "planner/search/construct/swaps.h"

/* The large steps multiply the price by this, or by more if it would take over so many. Not tuned. */
#define PRICE_STEP 3.0
enum { MOST_PRICE_STEPS = 8, MOST_TRIALS = 128 };
static const int32_t refinement_counts[] = {[EFFORT_LOW] = 3, [EFFORT_NORMAL] = 4, [EFFORT_HIGH] = 6};
/* The first room for copies holds so many of the largest op, but at least this share of the budget and at
 * most half of that. Not tuned. */
#define ROOM_OPS 2.0
#define LEAST_ROOM_SHARE 0.04
#define MOST_ROOM_SHARE 0.6
/* It is then varied by the root of this, and by the fourth root. Not tuned. */
#define ROOM_STEP 4.0
enum { ROOM_REFINEMENTS = 2 };
#define FIRST_KEPT_SHARE 0.5
/* The share of the budget that is first left for the holes of the packing, and how often that is raised. */
#define FIRST_WASTE_SHARE 0.02
static const int32_t packing_counts[] = {[EFFORT_LOW] = 2, [EFFORT_NORMAL] = 4, [EFFORT_HIGH] = 8};
/* Enough for the packer's methods that take n log n time. It stops as soon as the blocks fit. */
enum { PACK_WORK_PER_USE = 3000 };
/* A plan that is slower than its estimate by less than this share is not packed again. Not tuned. */
#define CLOSE_ENOUGH_SHARE 0.003

typedef struct {
    double price;
    double kept_share; /* of the most state that could stay on the device */
    double room_share; /* of the limit */
    bool is_eager;     /* ops that free memory run as early as they can */
} trial_numbers;

typedef struct {
    trial_numbers numbers;
    double compute_seconds;
    spill_estimate estimate; /* its excess includes the device's */
} trial;

struct constructor {
    const planning_problem *problem;
    plan_selector *selector;
    replay_chooser chooser;
    state_ranking state;
    run_schedule replayed; /* without swaps, for `replayed_for` */
    run_schedule schedule;
    trial_numbers replayed_for;
    growing_timer timer;
    int64_t limit_bytes;
    int64_t lowered_limit_bytes;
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
    self->state = rank_state_for_device(problem, &self->pool);
    self->replayed_for.price = -1;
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

static void make_schedule(constructor *self, trial_numbers numbers, int64_t limit_bytes)
{
    const planning_problem *problem = self->problem;
    if (numbers.price != self->replayed_for.price || numbers.is_eager != self->replayed_for.is_eager) {
        schedule_with_replays(&self->chooser, numbers.price, numbers.is_eager, &self->replayed,
                              &self->selector->work);
        self->replayed_for = numbers;
    }
    schedule_copy(&self->schedule, &self->replayed);
    if (problem->may_swap) {
        int64_t filled_bytes = (int64_t)((1 - numbers.room_share) * (double)limit_bytes);
        int64_t most_bytes =
            size_min(self->state.bytes, filled_bytes - problem->ops[problem->largest_op].least_bytes);
        choose_swaps(&self->schedule, &self->state, (int64_t)(numbers.kept_share * (double)most_bytes),
                     filled_bytes);
    }
    self->selector->work += WORK_CONSTRUCT_USE * (int64_t)self->schedule.use_count;
}

static void judge(constructor *self, trial *tried)
{
    make_schedule(self, tried->numbers, self->limit_bytes);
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

static bool are_equal(trial_numbers a, trial_numbers b)
{
    return a.price == b.price && a.kept_share == b.kept_share && a.room_share == b.room_share &&
           a.is_eager == b.is_eager;
}

/* Judges a trial, unless it was judged before, and makes it the best if it is. */
static const trial *try_numbers(constructor *self, trial_numbers numbers)
{
    trial *tried = self->trials;
    while (tried < self->trials + self->trial_count && !are_equal(tried->numbers, numbers)) {
        tried++;
    }
    if (tried == self->trials + MOST_TRIALS) {
        return self->best;
    }
    if (tried == self->trials + self->trial_count) {
        *tried = (trial){.numbers = numbers};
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

static double price_step(const replay_chooser *chooser)
{
    return chooser->least_price == 0
               ? 1
               : fmax(PRICE_STEP, pow(chooser->most_price / chooser->least_price, 1.0 / MOST_PRICE_STEPS));
}

static void scan_prices(constructor *self, trial_numbers numbers)
{
    const replay_chooser *chooser = &self->chooser;
    const trial *tried = try_numbers(self, numbers);
    for (int32_t i = 0;
         i <= MOST_PRICE_STEPS && numbers.price < chooser->most_price && !replays_too_much(self, tried);
         i++) {
        numbers.price = chooser->least_price * pow(price_step(chooser), i);
        tried = try_numbers(self, numbers);
    }
}

/* Each of these changes one number by a step of -1 to 1. */
typedef void number_move(const constructor *self, trial_numbers *numbers, double step);

static void move_price(const constructor *self, trial_numbers *numbers, double step)
{
    numbers->price *= pow(price_step(&self->chooser), step);
}

static void move_kept_share(const constructor *self, trial_numbers *numbers, double step)
{
    numbers->kept_share =
        self->state.count > 0 ? fmin(fmax(numbers->kept_share + step, 0), 1) : numbers->kept_share;
}

static void move_room(const constructor *self, trial_numbers *numbers, double step)
{
    numbers->room_share = self->problem->may_swap
                              ? fmin(numbers->room_share * pow(ROOM_STEP, step), MOST_ROOM_SHARE)
                              : numbers->room_share;
}

/* Goes on in whichever direction gains, for as long as it does. */
static void refine(constructor *self, number_move *move, double step)
{
    const trial *first = self->best;
    for (int32_t sign = -1; sign <= 1 && self->best == first; sign += 2) {
        for (const trial *from = NULL; from != self->best;) {
            from = self->best;
            trial_numbers numbers = from->numbers;
            move(self, &numbers, sign * step);
            try_numbers(self, numbers);
        }
    }
}

/* The limit falls by what stuck out of the packing, until the plan is as fast as it was timed to be. */
static void lower_best(constructor *self)
{
    int64_t budget_bytes = self->problem->budget_bytes[TIER_DEVICE];
    int64_t limit_bytes = self->limit_bytes;
    for (int32_t i = 0; i < packing_counts[self->selector->effort] && !self->selector->out_of_memory; i++) {
        make_schedule(self, self->best->numbers, limit_bytes);
        self->lowered_limit_bytes = limit_bytes;
        lowering_options options = {.limit_bytes = limit_bytes,
                                    .pack_work = PACK_WORK_PER_USE * (int64_t)self->schedule.use_count};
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
    /* A prescribed layout has made the choice of state already, if its own plan keeps it throughout. */
    trial_numbers first = {.kept_share = problem->request->state_layout ? 1 : FIRST_KEPT_SHARE,
                           .room_share =
                               fmin(fmax(ROOM_OPS * op_share, LEAST_ROOM_SHARE), MOST_ROOM_SHARE / 2)};
    scan_prices(self, first);
    trial_numbers eager = self->best->numbers;
    eager.is_eager = first.is_eager = true;
    if (try_numbers(self, eager) == self->best) {
        scan_prices(self, first);
    }
    for (int32_t i = 1; i <= refinement_counts[selector->effort]; i++) {
        double step = ldexp(1, -i);
        refine(self, move_price, step);
        refine(self, move_kept_share, step);
        if (i <= ROOM_REFINEMENTS) {
            refine(self, move_room, step);
        }
    }
    if (self->best != self->lowered) {
        lower_best(self);
        self->lowered = self->best;
    }
}

const run_schedule *constructed_schedule(const constructor *self, int64_t *limit_bytes)
{
    *limit_bytes = self->lowered_limit_bytes;
    return &self->schedule;
}
