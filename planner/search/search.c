/* The search behind `auto`, `swap` and `recompute`. Annealing counts bytes against a limit, and packing then
 * shows how far under the budget that limit has to be. An attempt is two long turns of both, and many short
 * ones that adjust the limit and polish. High effort makes the same attempt as normal effort, and then longer
 * ones. */
#include "planner/search/search.h"

#include <math.h>

#include "base/error.h"
#include "base/size.h"
#include "planner/search/anneal.h"
#include "planner/search/baselines.h"
#include "planner/search/order.h"
#include "planner/search/overrides.h"

/* Normal effort grows with the square of the ops up to a plateau, and in proportion once that is more. */
#define LEAST_WORK 5e6
#define WORK_PER_OP_SQUARED 6e3
#define PLATEAU_WORK 8e8
#define WORK_PER_OP 1.3e5
#define LOW_EFFORT_FACTOR 0.1
#define HIGH_EFFORT_FACTOR 40.0
#define MOST_HIGH_WORK 1e10
/* Shares of an attempt's work. */
#define FIRST_ROUND_SHARE 0.1
#define MAIN_SHARE 0.3
#define ROUND_SHARE 0.03
#define PACK_SHARE 0.02
#define BASELINE_SHARE 0.04
#define OVERTIME_SHARE 0.2
#define LAST_PACK_SHARE 20.0
#define MAIN_HEAT 1.0
#define ROUND_HEAT 0.1
/* Polishing pays if stalls are this share of the time, and copes with a limit this much under the peak. */
#define POLISH_STALL_SHARE 0.005
#define POLISH_EXCESS_SHARE 0.02
/* A schedule this much slower than the best plan is given up. */
#define RESTART_SLOWDOWN 0.05
#define FEWEST_BUCKETS 128.0

enum { MOST_ROUNDS = 60, ROUNDS_BEFORE_POLISH = 2, HIGH_ATTEMPTS = 3, TINY_OPERAND_COUNT = 150 };

/* A schedule, and the limits that it was made for. */
typedef struct {
    run_schedule schedule;
    int64_t limit_bytes;
    int64_t host_limit_bytes;
} candidate;

typedef struct {
    plan_selector *selector;
    const planning_problem *problem;
    annealer *annealing;
    candidate current;
    candidate best; /* until one has a plan, the one that packed lowest of those whose bytes fit */
    double best_seconds;
    int64_t least_packed_bytes;

    /* Of this attempt. */
    double work;
    int64_t least_cut_bytes; /* by which to lower the limit; 0 once a packing has fitted */
    double timed_seconds;    /* of the current schedule */
} search;

static int64_t share_of_work(const search *self, double share)
{
    return (int64_t)(share * self->work);
}

static void copy_candidate(search *self, candidate *to, const candidate *from)
{
    schedule_copy(&to->schedule, &from->schedule);
    to->limit_bytes = from->limit_bytes;
    to->host_limit_bytes = from->host_limit_bytes;
    self->selector->out_of_memory |= to->schedule.failed;
}

static lowering_result lower_current(search *self)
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

/* Until a packing fits, the limit falls by what stuck out. After that it keeps feeling its way up, since some
 * schedules pack better than others. */
static int64_t limit_change(search *self, int64_t over_bytes)
{
    int64_t budget_bytes = self->problem->budget_bytes[TIER_DEVICE];
    if (over_bytes <= 0) {
        self->least_cut_bytes = 0;
        return size_max((budget_bytes - self->current.limit_bytes) / 4, -over_bytes / 2);
    }
    if (self->least_cut_bytes == 0) {
        return -size_max(size_min(over_bytes / 2, budget_bytes / 24), budget_bytes / 400 + 1);
    }
    self->least_cut_bytes += self->least_cut_bytes / 3;
    return -size_max(size_min(over_bytes, budget_bytes / 12), self->least_cut_bytes);
}

static void adjust_limits(search *self, lowering_result outcome)
{
    const planning_problem *problem = self->problem;
    candidate *current = &self->current;
    int64_t limit_bytes =
        current->limit_bytes + limit_change(self, outcome.packed_bytes - problem->budget_bytes[TIER_DEVICE]);
    current->limit_bytes = size_max(size_min(limit_bytes, problem->budget_bytes[TIER_DEVICE]),
                                    problem->ops[problem->largest_op].least_bytes);
    int64_t host_over_bytes = outcome.host_bytes - problem->budget_bytes[TIER_HOST];
    if (host_over_bytes > 0) {
        int64_t cut_bytes = size_max(size_min(host_over_bytes, problem->budget_bytes[TIER_HOST] / 8),
                                     problem->budget_bytes[TIER_HOST] / 100);
        current->host_limit_bytes = size_max(current->host_limit_bytes - cut_bytes, 0);
    }
}

static anneal_options options_for(const search *self, double work_share, double heat)
{
    return (anneal_options){self->current.limit_bytes, self->current.host_limit_bytes,
                            share_of_work(self, work_share), heat, false};
}

static void run_round(search *self, double work_share, double heat)
{
    if (!selector_is_satisfied(self->selector)) {
        anneal(self->annealing, &self->current.schedule, options_for(self, work_share, heat));
        adjust_limits(self, lower_current(self));
    }
}

static bool wants_polish(const search *self)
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

static void run_short_rounds(search *self, int64_t first_work)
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

static void attempt(search *self, double work)
{
    const planning_problem *problem = self->problem;
    int64_t first_work = self->selector->work;
    self->work = work;
    self->least_cut_bytes = problem->budget_bytes[TIER_DEVICE] / 500 + 3;
    if (problem->request->override_count > 0) {
        schedule_as_overridden(&self->current.schedule, problem);
    } else {
        schedule_eagerly(&self->current.schedule, problem);
    }
    self->selector->out_of_memory |= self->current.schedule.failed;
    run_round(self, FIRST_ROUND_SHARE, 1);
    run_round(self, MAIN_SHARE, MAIN_HEAT);
    run_short_rounds(self, first_work);
    if (problem->operand_count <= TINY_OPERAND_COUNT && !selector_is_satisfied(self->selector)) {
        anneal_options options = options_for(self, 1, 1);
        options.limit_bytes = problem->budget_bytes[TIER_DEVICE];
        anneal_whole_plans(self->annealing,
                           self->best_seconds < HUGE_VAL ? &self->best.schedule : &self->current.schedule,
                           options);
    }
}

static void reduce_traffic(search *self)
{
    anneal_options options = options_for(self, FIRST_ROUND_SHARE, ROUND_HEAT);
    options.limit_bytes = self->current.limit_bytes = self->best.limit_bytes;
    options.minimizes_traffic = true;
    anneal(self->annealing, &self->current.schedule, options);
    lower_current(self);
}

static void search_longer(search *self, double normal_work)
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

static void pack_before_giving_up(search *self)
{
    double most_work = self->selector->effort == EFFORT_HIGH ? MOST_HIGH_WORK : PLATEAU_WORK;
    lowering_options options = {
        .limit_bytes = self->problem->budget_bytes[TIER_DEVICE],
        .pack_work = (int64_t)earlier(LAST_PACK_SHARE * self->work, most_work),
    };
    lower_packed(self->selector, &self->best.schedule, options);
}

/* The same schedule, paced as if the link were slower, holds its blocks longer. If it packs, copies can be
 * late without holding up compute; the contest takes it if it is no slower. */
static void add_slack(search *self)
{
    static const double copy_time_factors[] = {1.15, 1.5};
    for (size_t i = 0; i < sizeof copy_time_factors / sizeof *copy_time_factors; i++) {
        lowering_options options = {
            .limit_bytes = self->best.limit_bytes,
            .copy_time_factor = copy_time_factors[i],
            .pack_work = share_of_work(self, PACK_SHARE),
            .only_if_packed = true,
        };
        lower_packed(self->selector, &self->best.schedule, options);
    }
}

static void policy_search(plan_selector *selector)
{
    const planning_problem *problem = selector->problem;
    double ops = problem->op_count + 3;
    double normal_work =
        later(earlier(LEAST_WORK + WORK_PER_OP_SQUARED * ops * ops, PLATEAU_WORK), WORK_PER_OP * ops);
    normal_work *= selector->effort == EFFORT_LOW ? LOW_EFFORT_FACTOR : 1;
    int32_t bucket_count = (int32_t)earlier(later(sqrt(3 * ops), FEWEST_BUCKETS), ops);
    search self = {
        .selector = selector,
        .problem = problem,
        .annealing = annealer_create(selector, bucket_count, 1),
        .current = {.limit_bytes = problem->budget_bytes[TIER_DEVICE],
                    .host_limit_bytes = problem->budget_bytes[TIER_HOST]},
        .best_seconds = HUGE_VAL,
        .least_packed_bytes = INT64_MAX,
    };
    selector->out_of_memory |= !self.annealing;
    attempt(&self, normal_work);
    if (selector->effort == EFFORT_HIGH) {
        search_longer(&self, normal_work);
    }
    if (problem->may_swap && !selector->out_of_memory && selector_is_satisfied(selector) &&
        selector->best->cost.copied_bytes[TASK_OUT] > 0) {
        reduce_traffic(&self);
    }
    annealer_destroy(self.annealing);
    if (!selector->best && self.least_packed_bytes != INT64_MAX) {
        pack_before_giving_up(&self);
    }
    if (self.best_seconds < HUGE_VAL && problem->may_swap) {
        add_slack(&self);
    }
    schedule_release(&self.current.schedule);
    schedule_release(&self.best.schedule);
    if (problem->request->override_count == 0) {
        run_baselines(selector, (int64_t)(BASELINE_SHARE * normal_work));
    }
}

const planning_policy *policy_at(int32_t index)
{
    static const planning_policy searches[] = {
        {{"auto", "keep, swap or recompute each tensor, whichever is fastest"},
         policy_search,
         ALLOW_BOTH,
         POLICY_SEARCH},
        {{"swap", "as auto, but never replay an op"}, policy_search, ALLOW_SWAP, POLICY_SEARCH},
        {{"recompute", "as auto, but copy only inputs"}, policy_search, ALLOW_REPLAY, POLICY_SEARCH},
    };
    int32_t count = (int32_t)COUNT_OF(searches);
    return index < 0 ? NULL : (index < count ? &searches[index] : baseline_at(index - count));
}
