/* The search behind `auto`, `swap` and `recompute`. Annealing counts bytes against a limit, and packing then
 * shows how far under the budget that limit has to be. The two take turns, and the best schedule is polished
 * with exact times. */
#include <math.h>

#include "base/size.h"
#include "planner/overrides.h"
#include "planner/policies/policy.h"
#include "planner/search/anneal.h"
#include "planner/search/order.h"
#include "planner/search/rivals.h"

/* Normal effort grows with the square of the ops up to a plateau, and in proportion once that is more. */
#define LEAST_WORK 5e6
#define WORK_PER_OP_SQUARED 4e3
#define PLATEAU_WORK 8e8
#define WORK_PER_OP 1.3e5
#define HIGH_EFFORT_FACTOR 40.0
#define LEAST_HIGH_WORK 1e8
#define MOST_HIGH_WORK 2e10
/* Shares of an attempt's work. */
#define SCOUT_SHARE 0.12
#define MAIN_SHARE 0.4
#define ROUND_SHARE 0.04
#define PACK_SHARE 0.04
#define POLISH_SHARE 0.2
#define RIVAL_SHARE 0.04
#define LAST_PACK_FACTOR 20.0
#define MAIN_HEAT 1.0
#define ROUND_HEAT 0.1
#define FEWEST_BUCKETS 128.0

enum { MOST_ROUNDS = 14, TINY_USE_COUNT = 150, PACE_WORK_PER_USE = 25, TINY_PACK_WORK = 30000 };

typedef struct {
    plan_contest *contest;
    const planning_problem *problem;
    annealer *annealing;
    run_schedule schedule;
    run_schedule best; /* until one has a plan, the one that packed lowest of those whose bytes fit */
    double best_seconds;
    int64_t least_packed_bytes;
    int64_t best_limit_bytes;
    int64_t limit_bytes;
    int64_t host_limit_bytes;
    int64_t fitting_limit_bytes; /* the highest that has led to a packing within the budget; or 0 */
    int64_t least_step_bytes;
    double work; /* for one attempt */
    pacer *timer;
    int32_t most_runs; /* that `timer` has room for */
    int32_t most_uses;
} search;

static double work_for(const planning_problem *problem, planner_effort effort)
{
    double ops = problem->op_count + 2;
    double normal =
        later(earlier(LEAST_WORK + WORK_PER_OP_SQUARED * ops * ops, PLATEAU_WORK), WORK_PER_OP * ops);
    double high = earlier(later(HIGH_EFFORT_FACTOR * normal, LEAST_HIGH_WORK), MOST_HIGH_WORK);
    return effort == EFFORT_HIGH ? later(high, normal) : normal;
}

static int64_t share_of_work(const search *self, double share)
{
    return (int64_t)(share * self->work);
}

static realize_outcome realize(search *self)
{
    realize_options options = {.limit_bytes = self->limit_bytes,
                               .pack_work = share_of_work(self, PACK_SHARE)};
    realize_outcome outcome = realize_packed(self->contest, &self->schedule, options);
    if (self->best_seconds == HUGE_VAL && outcome.packed_bytes < self->least_packed_bytes &&
        !self->contest->out_of_memory &&
        schedule_levels(&self->schedule, NULL) <= self->problem->budget_bytes) {
        self->least_packed_bytes = outcome.packed_bytes;
        schedule_copy(&self->best, &self->schedule);
    }
    if (outcome.seconds < self->best_seconds) {
        self->best_seconds = outcome.seconds;
        self->best_limit_bytes = self->limit_bytes;
        schedule_copy(&self->best, &self->schedule);
    }
    self->contest->out_of_memory |= self->best.failed;
    return outcome;
}

/* Until a packing fits, the limit falls by what stuck out. After that it feels its way up again, since some
 * schedules pack better than others. */
static void adjust_limits(search *self, realize_outcome outcome)
{
    const planning_problem *problem = self->problem;
    int64_t over_bytes = outcome.packed_bytes - problem->budget_bytes;
    if (over_bytes <= 0) {
        self->fitting_limit_bytes = size_max(self->fitting_limit_bytes, self->limit_bytes);
        self->limit_bytes += size_max((problem->budget_bytes - self->limit_bytes) / 2, -over_bytes);
    } else if (self->fitting_limit_bytes) {
        self->limit_bytes -=
            size_max((self->limit_bytes - self->fitting_limit_bytes) / 2, self->least_step_bytes / 4);
    } else {
        self->limit_bytes -=
            size_max(size_min(over_bytes, problem->budget_bytes / 12), self->least_step_bytes);
        self->least_step_bytes += self->least_step_bytes / 3;
    }
    self->limit_bytes = size_min(self->limit_bytes, problem->budget_bytes);
    self->limit_bytes = size_max(self->limit_bytes, problem->ops[problem->largest_op].least_bytes);
    if (outcome.host_bytes > problem->host_budget_bytes) {
        int64_t step_bytes =
            size_max(outcome.host_bytes - problem->host_budget_bytes, problem->host_budget_bytes / 100);
        self->host_limit_bytes = size_max(self->host_limit_bytes - step_bytes, 0);
    }
}

static anneal_options options_for(const search *self, double work_share, double heat)
{
    return (anneal_options){self->limit_bytes, self->host_limit_bytes, share_of_work(self, work_share), heat};
}

static void take_turn(search *self, double work_share, double heat)
{
    if (!contest_is_won(self->contest)) {
        anneal(self->annealing, &self->schedule, options_for(self, work_share, heat));
        adjust_limits(self, realize(self));
    }
}

static void attempt(search *self)
{
    int64_t first_work = self->contest->work;
    take_turn(self, SCOUT_SHARE, 1);
    take_turn(self, MAIN_SHARE, MAIN_HEAT);
    for (int32_t round = 0; round < MOST_ROUNDS; round++) {
        double allowed_share =
            self->best_seconds < HUGE_VAL ? 1 - POLISH_SHARE * self->problem->may_swap : 1.2;
        if (self->contest->work - first_work < share_of_work(self, allowed_share)) {
            take_turn(self, ROUND_SHARE, ROUND_HEAT);
        }
    }
}

static double time_by_pacing(void *context, const run_schedule *schedule, double ceiling)
{
    (void)ceiling;
    search *self = context;
    if (schedule->run_count > self->most_runs || schedule->use_count > self->most_uses) {
        return HUGE_VAL;
    }
    const pacing *paced = pace_schedule(self->timer, schedule, self->limit_bytes, 1);
    self->contest->work += PACE_WORK_PER_USE * (int64_t)schedule->use_count;
    return paced->seconds;
}

static double time_in_full(void *context, const run_schedule *schedule, double ceiling)
{
    search *self = context;
    realize_options options = {.limit_bytes = self->problem->budget_bytes, .pack_work = TINY_PACK_WORK};
    self->contest->seconds_to_beat = nextafter(ceiling, HUGE_VAL);
    double seconds = realize_packed(self->contest, schedule, options).seconds;
    self->contest->seconds_to_beat = HUGE_VAL;
    return seconds;
}

/* A tiny trace can afford to make a whole plan for each move. */
static void polish_best(search *self)
{
    bool tiny = self->problem->operand_count <= TINY_USE_COUNT;
    if (contest_is_won(self->contest) ||
        (!tiny && (self->best_seconds == HUGE_VAL || !self->problem->may_swap))) {
        return;
    }
    if (self->best_seconds < HUGE_VAL) {
        schedule_copy(&self->schedule, &self->best);
        self->limit_bytes = self->best_limit_bytes;
    }
    array_pool pool = {0};
    self->most_runs = self->schedule.run_count + self->schedule.run_count / 8;
    self->most_uses = self->schedule.use_count + self->schedule.use_count / 8;
    self->timer = pacer_create(self->problem, self->most_runs, self->most_uses, &pool);
    self->contest->out_of_memory |= pool.failed || self->schedule.failed;
    if (!self->contest->out_of_memory) {
        schedule_judge judge = {tiny ? time_in_full : time_by_pacing, self, tiny};
        polish(self->annealing, &self->schedule, options_for(self, tiny ? 1 : POLISH_SHARE, tiny ? 10 : 1),
               judge);
    }
    pool_release(&pool);
    realize(self);
}

static void pack_before_giving_up(search *self)
{
    if (!self->contest->best && self->least_packed_bytes != INT64_MAX) {
        double work = self->contest->effort == EFFORT_HIGH ? MOST_HIGH_WORK : PLATEAU_WORK;
        realize_options options = {
            .limit_bytes = self->problem->budget_bytes,
            .pack_work = (int64_t)earlier(LAST_PACK_FACTOR * self->work, work),
        };
        realize_packed(self->contest, &self->best, options);
    }
}

/* The same schedule, paced as if the link were slower, holds its blocks longer. If it packs, copies can be
 * late without holding up compute; the contest takes it if it is no slower. */
static void add_slack(search *self)
{
    static const double cautions[] = {1.15, 1.5};
    for (size_t i = 0; i < sizeof cautions / sizeof *cautions; i++) {
        realize_options options = {
            .limit_bytes = self->best_limit_bytes,
            .caution = cautions[i],
            .pack_work = share_of_work(self, PACK_SHARE / 4),
            .only_if_packed = true,
        };
        realize_packed(self->contest, &self->best, options);
    }
}

void policy_search(plan_contest *contest)
{
    const planning_problem *problem = contest->problem;
    int32_t bucket_count =
        (int32_t)earlier(later(sqrt(3.0 * problem->op_count), FEWEST_BUCKETS), problem->op_count + 3);
    search self = {
        .contest = contest,
        .problem = problem,
        .annealing = annealer_create(contest, bucket_count, 1),
        .best_seconds = HUGE_VAL,
        .least_packed_bytes = INT64_MAX,
        .limit_bytes = problem->budget_bytes,
        .host_limit_bytes = problem->host_budget_bytes,
        .least_step_bytes = problem->budget_bytes / 400 + 1,
        .work = work_for(problem, contest->effort),
    };
    bool is_overridden = problem->request->override_count > 0;
    if (is_overridden) {
        schedule_as_overridden(&self.schedule, problem);
    } else {
        schedule_eagerly(&self.schedule, problem);
    }
    contest->out_of_memory |= !self.annealing || self.schedule.failed;
    attempt(&self);
    polish_best(&self);
    pack_before_giving_up(&self);
    if (self.best_seconds < HUGE_VAL && problem->may_swap) {
        add_slack(&self);
    }

    annealer_destroy(self.annealing);
    schedule_release(&self.schedule);
    schedule_release(&self.best);
    if (!is_overridden) {
        enter_rivals(contest, share_of_work(&self, RIVAL_SHARE));
    }
}
