/* A round anneals the schedule under a limit on bytes, and then lowers it. Annealing ignores offsets, so the
 * packing shows how far under the budget the limit has to be, and the next round uses the new limit. An
 * attempt is two long rounds and many short ones. High effort makes the same attempt as normal effort, and
 * then longer ones.
 *
 * A constant in this room says "Measured: flat" if halving and doubling it changed the plans' times about
 * as little as a new random seed does, and "Not tuned" if no measurement supports its exact value.
 * docs/planner.md has the experiment. */
#include "planner/search/rounds.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "planner/search/anneal.h"
#include "planner/search/baselines.h"
#include "planner/search/order.h"
#include "planner/search/overrides.h"
#include "planner/search/timeline.h"

/* The work of an attempt at normal effort, for n ops, is LEAST_WORK + WORK_PER_OP_SQUARED n^2, since
 * there are about n runs to move to n places. It stops growing at PLATEAU_WORK, about a second, until
 * WORK_PER_OP n is more. Measured: half the plateau slows the plan for GPT-2 medium by 1%, and twice is
 * flat. The other three are not tuned. */
#define LEAST_WORK 5e6
#define WORK_PER_OP_SQUARED 6e3
#define PLATEAU_WORK 8e8
#define WORK_PER_OP 1.3e5
/* Low effort is for charts, which need dozens of plans. High effort is capped to keep it within a minute
 * on a slow machine. The two factors are not tuned. */
#define LOW_EFFORT_FACTOR 0.1
#define HIGH_EFFORT_FACTOR 40.0
#define MOST_HIGH_WORK 1e10
/* High effort divides its work among this many attempts, if each then gets well over
 * normal effort. Not tuned. */
enum { HIGH_ATTEMPTS = 3 };

/* The shares of an attempt's work for its two long rounds. The first only finds out how much room packing
 * wastes. Not tuned. */
#define FIRST_ROUND_SHARE 0.1
#define MAIN_SHARE 0.3
/* The shares for each short round, and for each packing. Measured: flat. */
#define ROUND_SHARE 0.03
#define PACK_SHARE 0.02
/* The shares for each quick baseline; for more rounds while there is no plan yet; and for one last
 * packing before the search gives up. Not tuned. */
#define BASELINE_SHARE 0.04
#define OVERTIME_SHARE 0.2
#define LAST_PACK_SHARE 20.0
/* Long rounds start at the full temperature, and short ones at this share of it. Measured: flat. */
#define ROUND_HEAT 0.1
/* About twice the short rounds that an attempt's work pays for, so it rarely binds. */
enum { MOST_ROUNDS = 60 };

/* After the first few short rounds, one polishes instead of annealing if compute waits for this share of
 * the time, and the schedule is over the limit by no more than that share. Not tuned. */
#define POLISH_STALL_SHARE 0.005
#define POLISH_EXCESS_SHARE 0.02
enum { ROUNDS_BEFORE_POLISH = 2 };
/* When the schedule has become slower than the best plan by this share, the search goes back to the best.
 * Not tuned. */
#define RESTART_SLOWDOWN 0.05
/* A trace with no more operands than this is small enough to anneal by whole plans too. Not tuned. */
enum { TINY_OPERAND_COUNT = 150 };
/* A move costs a pass over all buckets and over the runs of a few, so the best number of buckets grows
 * with the root of the ops: sqrt(3 n), whose 3 is not tuned. Too few would blur the times of copies, so
 * there is a least number. Measured: flat. */
#define BUCKETS_SQUARED_PER_OP 3.0
#define FEWEST_BUCKETS 128.0

/* How the limits move between rounds, as divisors of the budget unless they say otherwise. None is tuned. */
enum {
    /* Until a packing has fitted, the limit falls by what stuck out, within these bounds. */
    FIRST_CUT_DIVISOR = 500,
    CUT_GROWTH_DIVISOR = 3, /* the least cut grows by this part of itself each round */
    LARGEST_CUT_DIVISOR = 12,
    /* After that it falls by half of what stuck out, within these. */
    SMALLEST_LATE_CUT_DIVISOR = 400,
    LARGEST_LATE_CUT_DIVISOR = 24,
    /* After a packing that fits, it rises by at least this part of its distance from the budget. */
    RISE_DIVISOR = 4,
    /* The host's limit falls by what was over, within these bounds. */
    SMALLEST_HOST_CUT_DIVISOR = 100,
    LARGEST_HOST_CUT_DIVISOR = 8,
};

/* A given schedule is annealed with this share of an attempt's work, from this share of the full
 * temperature. Measured: a heat of 0.1 is as good on the whole. The share is not tuned. */
#define GIVEN_SHARE 0.5
#define GIVEN_HEAT 0.5
/* To spare a disk, the annealer first pays this share of the selector's price on writes, so that it stays
 * near the fastest plan. While the limit on writes is not met, it tries again at a higher price. Not tuned.
 */
#define FIRST_WRITE_PRICE_SHARE 0.5
#define WRITE_PRICE_RISE 3.0
#define SPARING_SHARE 0.1
enum { MOST_WRITE_PRICES = 7, SHORT_ROUNDS_PER_WRITE_PRICE = 2 };

/* add_slack times the best schedule as if copies took this much longer. Not tuned. */
static const double slack_factors[] = {1.15, 1.5};

/* A schedule, and the limits that it was made for. */
typedef struct {
    run_schedule schedule;
    int64_t limit_bytes;
    int64_t host_limit_bytes;
} candidate;

struct round_search {
    plan_selector *selector;
    const planning_problem *problem;
    annealer *annealing;
    candidate current;
    candidate best; /* until one has a plan, the one that packed lowest of those whose bytes fit */
    double best_seconds;
    int64_t least_packed_bytes;
    bool spills;        /* the disk takes what the host cannot, so annealing has no limit there */
    double write_price; /* for annealing */

    /* Of this attempt. */
    double work;
    int64_t least_cut_bytes; /* by which to lower the limit; 0 once a packing has fitted */
    double timed_seconds;    /* of the current schedule */
};

static int64_t share_of_work(const round_search *self, double share)
{
    return (int64_t)(share * self->work);
}

static void copy_candidate(round_search *self, candidate *to, const candidate *from)
{
    schedule_copy(&to->schedule, &from->schedule);
    to->limit_bytes = from->limit_bytes;
    to->host_limit_bytes = from->host_limit_bytes;
    self->selector->out_of_memory |= to->schedule.failed;
}

static lowering_result lower_current(round_search *self)
{
    const candidate *current = &self->current;
    lowering_options options = {.limit_bytes = current->limit_bytes,
                                .pack_work = share_of_work(self, PACK_SHARE)};
    lowering_result outcome = lower_packed(self->selector, &current->schedule, options);
    bool comes_closer = self->best_seconds == HUGE_VAL && outcome.packed_bytes < self->least_packed_bytes &&
                        !self->selector->out_of_memory &&
                        schedule_levels(&current->schedule, NULL) <= self->problem->budget_bytes[TIER_DEVICE];
    if (comes_closer || outcome.seconds < self->best_seconds) {
        self->best_seconds = outcome.seconds;
        self->least_packed_bytes = outcome.packed_bytes;
        copy_candidate(self, &self->best, current);
    }
    self->timed_seconds = outcome.timed_seconds;
    return outcome;
}

/* By how much to change the limit after a packing that was `over_bytes` above the budget. After one that
 * fits the limit rises again, since another schedule may pack better. */
static int64_t limit_change(round_search *self, int64_t over_bytes)
{
    int64_t budget_bytes = self->problem->budget_bytes[TIER_DEVICE];
    if (over_bytes <= 0) {
        self->least_cut_bytes = 0;
        return size_max((budget_bytes - self->current.limit_bytes) / RISE_DIVISOR, -over_bytes / 2);
    }
    if (self->least_cut_bytes == 0) {
        return -size_max(size_min(over_bytes / 2, budget_bytes / LARGEST_LATE_CUT_DIVISOR),
                         budget_bytes / SMALLEST_LATE_CUT_DIVISOR + 1);
    }
    self->least_cut_bytes += self->least_cut_bytes / CUT_GROWTH_DIVISOR;
    return -size_max(size_min(over_bytes, budget_bytes / LARGEST_CUT_DIVISOR), self->least_cut_bytes);
}

static void adjust_limits(round_search *self, lowering_result outcome)
{
    const planning_problem *problem = self->problem;
    candidate *current = &self->current;
    int64_t limit_bytes =
        current->limit_bytes + limit_change(self, outcome.packed_bytes - problem->budget_bytes[TIER_DEVICE]);
    current->limit_bytes = size_max(size_min(limit_bytes, problem->budget_bytes[TIER_DEVICE]),
                                    problem->ops[problem->largest_op].least_bytes);
    int64_t host_over_bytes = outcome.host_bytes - problem->budget_bytes[TIER_HOST];
    if (host_over_bytes > 0 && !self->spills) {
        int64_t cut_bytes =
            size_max(size_min(host_over_bytes, problem->budget_bytes[TIER_HOST] / LARGEST_HOST_CUT_DIVISOR),
                     problem->budget_bytes[TIER_HOST] / SMALLEST_HOST_CUT_DIVISOR);
        current->host_limit_bytes = size_max(current->host_limit_bytes - cut_bytes, 0);
    }
}

static anneal_options options_for(const round_search *self, double work_share, double heat)
{
    return (anneal_options){self->current.limit_bytes,
                            self->current.host_limit_bytes,
                            share_of_work(self, work_share),
                            heat,
                            self->write_price,
                            false};
}

static void run_round(round_search *self, double work_share, double heat)
{
    if (!selector_is_satisfied(self->selector)) {
        anneal(self->annealing, &self->current.schedule, options_for(self, work_share, heat));
        adjust_limits(self, lower_current(self));
    }
}

static bool wants_polish(const round_search *self)
{
    const run_schedule *schedule = &self->current.schedule;
    double stall_seconds = self->timed_seconds;
    for (int32_t run = 0; run < schedule->run_count; run++) {
        stall_seconds -= schedule_op(schedule, run)->seconds;
    }
    return self->problem->may_swap && stall_seconds > POLISH_STALL_SHARE * self->timed_seconds &&
           (double)schedule_levels(schedule, NULL) <=
               (1 + POLISH_EXCESS_SHARE) * (double)self->current.limit_bytes;
}

static void run_short_rounds(round_search *self, int64_t first_work)
{
    for (int32_t round = 0; round < MOST_ROUNDS && !selector_is_satisfied(self->selector); round++) {
        double share = self->best_seconds < HUGE_VAL ? 1 : 1 + OVERTIME_SHARE;
        if (self->selector->work - first_work >= share_of_work(self, share)) {
            return;
        }
        if (self->timed_seconds > self->best_seconds * (1 + RESTART_SLOWDOWN)) {
            copy_candidate(self, &self->current, &self->best);
            self->least_cut_bytes = 0;
            self->timed_seconds = self->best_seconds;
        }
        if (!self->selector->out_of_memory && round >= ROUNDS_BEFORE_POLISH && wants_polish(self)) {
            polish(self->annealing, &self->current.schedule, options_for(self, ROUND_SHARE, 1));
            adjust_limits(self, lower_current(self));
        } else {
            run_round(self, ROUND_SHARE, ROUND_HEAT);
        }
    }
}

static void attempt(round_search *self, double work)
{
    const planning_problem *problem = self->problem;
    int64_t first_work = self->selector->work;
    self->work = work;
    self->least_cut_bytes = problem->budget_bytes[TIER_DEVICE] / FIRST_CUT_DIVISOR + CUT_GROWTH_DIVISOR;
    if (problem->request->override_count > 0) {
        schedule_as_overridden(&self->current.schedule, problem);
    } else {
        schedule_eagerly(&self->current.schedule, problem);
    }
    self->selector->out_of_memory |= self->current.schedule.failed;
    run_round(self, FIRST_ROUND_SHARE, 1);
    run_round(self, MAIN_SHARE, 1);
    run_short_rounds(self, first_work);
    if (problem->operand_count <= TINY_OPERAND_COUNT && !selector_is_satisfied(self->selector)) {
        anneal_options options = options_for(self, 1, 1);
        options.limit_bytes = problem->budget_bytes[TIER_DEVICE];
        anneal_whole_plans(self->annealing,
                           self->best_seconds < HUGE_VAL ? &self->best.schedule : &self->current.schedule,
                           options);
    }
}

/* When no more time can be gained, anneals once more with a higher price on copying. */
static void reduce_traffic(round_search *self)
{
    anneal_options options = options_for(self, FIRST_ROUND_SHARE, ROUND_HEAT);
    options.limit_bytes = self->current.limit_bytes = self->best.limit_bytes;
    options.minimizes_traffic = true;
    anneal(self->annealing, &self->current.schedule, options);
    lower_current(self);
}

static void search_longer(round_search *self, double normal_work)
{
    double work = earlier(HIGH_EFFORT_FACTOR * normal_work, MOST_HIGH_WORK);
    int32_t attempt_count = work < 2 * HIGH_ATTEMPTS * normal_work ? 1 : HIGH_ATTEMPTS;
    for (int32_t i = 0; i < attempt_count; i++) {
        attempt(self, work / (attempt_count + 1));
    }
    if (self->best_seconds < HUGE_VAL) {
        copy_candidate(self, &self->current, &self->best);
        run_short_rounds(self, self->selector->work);
    }
}

static void pack_before_giving_up(round_search *self)
{
    double most_work = self->selector->effort == EFFORT_HIGH ? MOST_HIGH_WORK : PLATEAU_WORK;
    lowering_options options = {
        .limit_bytes = self->problem->budget_bytes[TIER_DEVICE],
        .pack_work = (int64_t)earlier(LAST_PACK_SHARE * self->work, most_work),
    };
    lower_packed(self->selector, &self->best.schedule, options);
}

/* Timed as if the link were slower, the same schedule starts its fetches earlier and holds its blocks
 * longer. If that still packs, real copies can be late without holding up compute. The selector takes the
 * plan if it is no slower. */
static void add_slack(round_search *self)
{
    for (size_t i = 0; i < COUNT_OF(slack_factors); i++) {
        lowering_options options = {
            .limit_bytes = self->best.limit_bytes,
            .copy_time_factor = slack_factors[i],
            .pack_work = share_of_work(self, PACK_SHARE),
            .only_if_packed = true,
        };
        lower_packed(self->selector, &self->best.schedule, options);
    }
}

void rounds_spare_disk(round_search *self)
{
    if (!self->problem->trace->link.host_is_disk || self->best_seconds == HUGE_VAL) {
        return;
    }
    copy_candidate(self, &self->current, &self->best);
    self->write_price = FIRST_WRITE_PRICE_SHARE * self->selector->write_price;
    for (int32_t i = 0; i < MOST_WRITE_PRICES && (i == 0 || !selector_obeys_write_limit(self->selector));
         i++) {
        run_round(self, SPARING_SHARE, 1);
        for (int32_t round = 0; round < SHORT_ROUNDS_PER_WRITE_PRICE; round++) {
            run_round(self, ROUND_SHARE, ROUND_HEAT);
        }
        self->write_price *= WRITE_PRICE_RISE;
    }
}

void rounds_find_fastest(round_search *self)
{
    plan_selector *selector = self->selector;
    const planning_problem *problem = self->problem;
    double ops = problem->op_count + FEWEST_TIMELINE_BUCKETS; /* so that even an empty trace has that many */
    double normal_work =
        later(earlier(LEAST_WORK + WORK_PER_OP_SQUARED * ops * ops, PLATEAU_WORK), WORK_PER_OP * ops);
    normal_work *= selector->effort == EFFORT_LOW ? LOW_EFFORT_FACTOR : 1;
    int32_t bucket_count = (int32_t)earlier(later(sqrt(BUCKETS_SQUARED_PER_OP * ops), FEWEST_BUCKETS), ops);
    self->annealing = annealer_create(selector, bucket_count, 1);
    self->current.limit_bytes = problem->budget_bytes[TIER_DEVICE];
    self->current.host_limit_bytes = self->spills ? UNLIMITED_BYTES : problem->budget_bytes[TIER_HOST];
    selector->out_of_memory |= !self->annealing;
    attempt(self, normal_work);
    if (selector->effort == EFFORT_HIGH) {
        search_longer(self, normal_work);
    }
    if (problem->may_swap && !selector->out_of_memory && selector_is_satisfied(selector) &&
        selector->best->cost.copied_bytes[TASK_OUT] > 0) {
        reduce_traffic(self);
    }
    if (!selector->best && self->least_packed_bytes != INT64_MAX) {
        pack_before_giving_up(self);
    }
    if (self->best_seconds < HUGE_VAL && problem->may_swap) {
        add_slack(self);
    }
    if (problem->request->override_count == 0) {
        run_baselines(selector, (int64_t)(BASELINE_SHARE * normal_work));
    }
}

void rounds_start_from(round_search *self, const run_schedule *schedule, int64_t limit_bytes)
{
    int64_t first_work = self->selector->work;
    round_search other = {
        .selector = self->selector,
        .problem = self->problem,
        .annealing = self->annealing,
        .current = {.limit_bytes = limit_bytes, .host_limit_bytes = self->current.host_limit_bytes},
        .best_seconds = HUGE_VAL,
        .least_packed_bytes = INT64_MAX,
        .spills = self->spills,
        .work = GIVEN_SHARE * self->work};
    schedule_copy(&other.current.schedule, schedule);
    self->selector->out_of_memory |= other.current.schedule.failed;
    run_round(&other, MAIN_SHARE, GIVEN_HEAT);
    run_short_rounds(&other, first_work);
    if (other.best_seconds < self->best_seconds) {
        self->best_seconds = other.best_seconds;
        copy_candidate(self, &self->best, &other.best);
    }
    schedule_release(&other.current.schedule);
    schedule_release(&other.best.schedule);
}

round_search *rounds_create(plan_selector *selector, bool spills)
{
    round_search *self = NEW(round_search);
    selector->out_of_memory |= self == NULL;
    if (self != NULL) {
        *self = (round_search){.selector = selector,
                               .problem = selector->problem,
                               .best_seconds = HUGE_VAL,
                               .least_packed_bytes = INT64_MAX,
                               .spills = spills};
    }
    return self;
}

void rounds_destroy(round_search *self)
{
    if (self != NULL) {
        annealer_destroy(self->annealing);
        schedule_release(&self->current.schedule);
        schedule_release(&self->best.schedule);
        memory_free(self);
    }
}
