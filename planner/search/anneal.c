/* Annealing with a price on bytes over the limit, which rises while there are any and falls while there are
 * none. So the cheapest ways to free memory are taken first, and the search can trade one tensor for another
 * by way of a schedule that does not fit. */
#include "planner/search/anneal.h"

#include <math.h>

#include "base/memory.h"
#include "base/size.h"
#include "planner/search/estimate.h"
#include "planner/search/moves.h"

/* In the seconds of a typical op. */
#define HOTTEST 0.3
#define COLDEST 0.003
#define COPY_PRICE 0.01
#define POLISH_TEMPERATURE 0.05
#define BLIND_TEMPERATURE 0.5
/* In the step's seconds for each byte of all its tensors. */
#define FIRST_PRICE 0.01
#define LEAST_PRICE 0.001
#define HOLDING_PRICE 0.02
#define POLISH_PRICE 3.0
#define MOST_KEPT_PRICE 100.0
#define PROHIBITIVE_PRICE 1e9
/* The share of a copy's time that it costs even when it is hidden. */
#define TRAFFIC_PRICE 0.002
/* For each of the most epochs. The last epochs close in on a schedule that fits. */
#define PRICE_RISE 1.06
#define PRICE_FALL 0.9
#define CLOSING_RISE 1.3
#define CLOSING_SHARE 0.12
#define DEEPEN_CHANCE 0.85
#define BLIND_DEEPEN_CHANCE 0.3
/* Polishing tries a move that the estimate dislikes by up to this share of the estimate's own error. */
#define HOPE_SHARE 0.5

enum {
    FEWEST_EPOCHS = 30,
    MOST_EPOCHS = 400,
    EPOCHS_PER_RELOAD = 50,
    EPOCH_WORK_PER_USE = 100,
    STORE_WORK_PER_USE = 20,
    PACE_WORK_PER_USE = 20,
    WHOLE_PLAN_PACK_WORK = 30000
};

struct annealer {
    plan_contest *contest;
    timeline line;
    mover moves;
    estimator costs;
    run_schedule scratch;
    schedule_timer timer;
    int32_t bucket_count;
    double cost;
    double typical_seconds;
    double typical_price;
    double best_seconds;
    int64_t limit_bytes;
    array_pool pool;
};

annealer *annealer_create(plan_contest *contest, int32_t bucket_count, uint64_t seed)
{
    const planning_problem *problem = contest->problem;
    annealer *self = NEW(annealer);
    if (!self) {
        return NULL;
    }
    double total_bytes = 1;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        total_bytes += (double)problem->tensors[tensor].bytes;
    }
    double seconds = problem->compute_seconds > 0 ? problem->compute_seconds : 1;
    *self = (annealer){
        .contest = contest,
        .moves = {.line = &self->line, .random = random_start(seed)},
        .bucket_count = bucket_count,
        .typical_seconds = seconds / (problem->op_count + 1),
        .typical_price = seconds / total_bytes,
    };
    self->costs = (estimator){
        .price = FIRST_PRICE * self->typical_price,
        .host_price = self->typical_price,
        .holding_price = HOLDING_PRICE * self->typical_price,
        .traffic_price =
            problem->trace->link.present ? TRAFFIC_PRICE / problem->trace->link.in_bytes_per_s : 0,
        .copy_price = COPY_PRICE * self->typical_seconds,
        .room_bytes = TAKE(&self->pool, double, bucket_count),
    };
    mover_prepare(&self->moves, problem, bucket_count, &self->pool);
    if (self->pool.failed) {
        annealer_destroy(self);
        return NULL;
    }
    return self;
}

void annealer_destroy(annealer *self)
{
    if (self) {
        timeline_release(&self->line);
        schedule_release(&self->scratch);
        timer_release(&self->timer);
        pool_release(&self->pool);
        memory_free(self);
    }
}

static void settle(annealer *self, double cost)
{
    if (cost < HUGE_VAL) {
        self->cost = cost;
        timeline_commit(&self->line);
    } else {
        timeline_undo(&self->line);
    }
}

/* Metropolis's rule, drawn ahead so that an estimate can stop as soon as it is too high. */
static double draw_allowance(annealer *self, double temperature)
{
    return -temperature * log(1 - random_unit(&self->moves.random));
}

/* A replay that does not pay yet may do so once it also replays what it reads. */
static double cost_of_a_move(annealer *self, double ceiling)
{
    mover *moves = &self->moves;
    if (!move_at_random(moves)) {
        return HUGE_VAL;
    }
    double cost = estimate_cost(&self->costs, &self->line, ceiling);
    while (cost == HUGE_VAL && moves->chain.count > 0 && !self->line.faults &&
           self->line.compute_seconds < ceiling && draw_chance(moves, DEEPEN_CHANCE) && move_deepen(moves)) {
        cost = estimate_cost(&self->costs, &self->line, ceiling);
    }
    return cost;
}

static double adjusted(const annealer *self, double price, double excess_bytes, double pace, bool closing)
{
    double factor = excess_bytes > 0 ? (closing ? CLOSING_RISE : PRICE_RISE) : (closing ? 1 : PRICE_FALL);
    return earlier(later(price * pow(factor, pace), LEAST_PRICE * self->typical_price),
                   PROHIBITIVE_PRICE * self->typical_price);
}

static void adjust_prices(annealer *self, double pace, bool closing)
{
    estimator *costs = &self->costs;
    self->moves.tight_count = 0;
    for (int32_t bucket = 0; bucket < self->bucket_count; bucket++) {
        if (costs->room_bytes[bucket] < 0) {
            self->moves.tight_buckets[self->moves.tight_count++] = bucket;
        }
    }
    costs->price = adjusted(self, costs->price, costs->excess_bytes, pace, closing);
    costs->host_price = adjusted(self, costs->host_price, costs->host_excess_bytes, pace, closing);
    self->cost = estimate_cost(costs, &self->line, HUGE_VAL);
}

static void store(annealer *self, run_schedule *schedule)
{
    timeline_store(&self->line, schedule);
    self->line.work += STORE_WORK_PER_USE * (int64_t)schedule->use_count;
}

static void load(annealer *self, const run_schedule *schedule)
{
    timeline_load(&self->line, schedule, self->bucket_count);
    self->cost = estimate_cost(&self->costs, &self->line, HUGE_VAL);
}

/* Chance leaves swaps that do nothing. They cost a fluid little, but hold up the copies behind them. */
static void drop_idle_swaps(annealer *self)
{
    timeline *line = &self->line;
    for (int32_t tensor = 0; !line->failed && tensor < line->problem->tensor_count; tensor++) {
        const timeline_tensor *used = &line->tensors[tensor];
        for (int32_t use = 1; use < used->count; use++) {
            if (used->uses[use].swapped) {
                timeline_set_swapped(line, tensor, use, false);
                settle(self, estimate_cost(&self->costs, line, self->cost));
            }
        }
        if (!used->resident && line->problem->tensors[tensor].home == HOME_EITHER) {
            timeline_set_resident(line, tensor, true);
            settle(self, estimate_cost(&self->costs, line, self->cost));
        }
    }
}

/* Paces the timeline into `scratch`. NULL if memory is short. */
static const pacing *pace(annealer *self)
{
    store(self, &self->scratch);
    const pacing *paced = timer_pace(&self->timer, &self->scratch, self->limit_bytes);
    self->line.failed |= !paced;
    self->line.work += PACE_WORK_PER_USE * (int64_t)self->scratch.use_count;
    return paced;
}

static void keep(annealer *self, run_schedule *best, double seconds)
{
    if (seconds < self->best_seconds) {
        self->best_seconds = seconds;
        schedule_copy(best, &self->scratch);
    }
}

/* What a schedule costs besides its time. */
static double side_costs(const annealer *self)
{
    return self->cost - self->line.compute_seconds - self->costs.stall_seconds;
}

static void keep_if_best(annealer *self, run_schedule *best)
{
    self->cost = estimate_cost(&self->costs, &self->line, HUGE_VAL);
    if (self->costs.penalty_seconds == 0 && self->cost < self->best_seconds) {
        drop_idle_swaps(self);
        self->cost = estimate_cost(&self->costs, &self->line, HUGE_VAL);
        const pacing *paced = pace(self);
        keep(self, best,
             paced && self->costs.penalty_seconds == 0 ? paced->seconds + side_costs(self) : HUGE_VAL);
    }
}

static void begin(annealer *self, const run_schedule *schedule, anneal_options options)
{
    self->limit_bytes = options.limit_bytes;
    self->costs.limit_bytes = (double)options.limit_bytes;
    self->costs.host_limit_bytes =
        options.host_limit_bytes < LARGEST_TOTAL_BYTES ? (double)options.host_limit_bytes : HUGE_VAL;
    self->best_seconds = HUGE_VAL;
    self->line.work = 0;
    load(self, schedule);
}

static void end(annealer *self, const run_schedule *schedule)
{
    self->contest->work += self->line.work;
    self->contest->out_of_memory |= self->line.failed || self->scratch.failed || schedule->failed;
}

/* Returns the price that held before the closing epochs. */
static double cool(annealer *self, run_schedule *best, anneal_options options)
{
    double affordable = (double)options.work / (EPOCH_WORK_PER_USE * (best->use_count + 20.0));
    int32_t epoch_count = (int32_t)earlier(later(affordable, FEWEST_EPOCHS), MOST_EPOCHS);
    double hottest = later(HOTTEST * options.heat, COLDEST);
    double open_price = self->costs.price;
    for (int32_t epoch = 1; epoch <= epoch_count && !self->line.failed; epoch++) {
        double progress = (double)epoch / epoch_count;
        bool closing = progress > 1 - CLOSING_SHARE;
        keep_if_best(self, best);
        if (epoch % EPOCHS_PER_RELOAD == 0 && !closing) {
            store(self, &self->scratch);
            load(self, &self->scratch);
        }
        adjust_prices(self, sqrt((double)MOST_EPOCHS / epoch_count), closing);
        open_price = closing ? open_price : self->costs.price;
        double temperature = self->typical_seconds * hottest * pow(COLDEST / hottest, progress);
        while ((double)self->line.work < progress * (double)options.work && !self->line.failed) {
            settle(self, cost_of_a_move(self, self->cost + draw_allowance(self, temperature)));
        }
    }
    keep_if_best(self, best);
    return open_price;
}

double anneal(annealer *self, run_schedule *schedule, anneal_options options)
{
    begin(self, schedule, options);
    double price = cool(self, schedule, options);
    if (self->best_seconds == HUGE_VAL) {
        drop_idle_swaps(self);
        store(self, schedule);
    }
    self->costs.price = self->costs.host_price = earlier(price, MOST_KEPT_PRICE * self->typical_price);
    end(self, schedule);
    return self->best_seconds;
}

/* Points the moves at the buckets where compute waits, the more often the longer it does. */
static void aim_at_stalls(annealer *self, const pacing *paced)
{
    const timeline *line = &self->line;
    mover *moves = &self->moves;
    double step_seconds = (paced->seconds - line->compute_seconds) / self->bucket_count;
    double unspent_seconds = step_seconds * random_unit(&moves->random);
    moves->tight_count = 0;
    for (int32_t run = line->opening_run, index = 0; step_seconds > 0 && index < self->scratch.run_count;
         run = line->runs[run].after) {
        unspent_seconds += line->runs[run].op == NONE ? 0 : paced->stall_seconds[index++];
        for (; unspent_seconds >= step_seconds && moves->tight_count < self->bucket_count;
             unspent_seconds -= step_seconds) {
            moves->tight_buckets[moves->tight_count++] =
                (int32_t)size_max(line->runs[run].bucket - draw_below(moves, 3), 0);
        }
    }
}

void polish(annealer *self, run_schedule *schedule, anneal_options options)
{
    timeline *line = &self->line;
    double price = self->costs.price;
    self->costs.price = later(price, POLISH_PRICE * self->typical_price);
    begin(self, schedule, options);
    double exact_cost = HUGE_VAL;
    double cost = self->cost;
    double allowance = 0;
    while (!line->failed && line->work < options.work) {
        double side_seconds = cost - line->compute_seconds - self->costs.stall_seconds;
        const pacing *paced = cost < HUGE_VAL ? pace(self) : NULL;
        bool accepted = paced && paced->seconds + side_seconds <= exact_cost + allowance;
        if (accepted) {
            exact_cost = paced->seconds + side_seconds;
            keep(self, schedule, exact_cost);
            aim_at_stalls(self, paced);
        }
        settle(self, accepted ? cost : HUGE_VAL);
        double heat = options.heat * (1 - (double)line->work / (double)options.work);
        allowance = draw_allowance(self, POLISH_TEMPERATURE * heat * self->typical_seconds);
        double hope = HOPE_SHARE * later(exact_cost - self->cost, 0) * random_unit(&self->moves.random);
        cost = cost_of_a_move(self, self->cost + allowance + hope);
    }
    timeline_undo(line);
    self->costs.price = price;
    end(self, schedule);
}

/* One or two moves that the estimate has no say in. */
static bool move_blindly(annealer *self)
{
    mover *moves = &self->moves;
    for (int32_t left = 1 + draw_below(moves, 2); left > 0; left--) {
        bool going = move_at_random(moves) && !self->line.faults;
        while (going && moves->chain.count > 0 && draw_chance(moves, BLIND_DEEPEN_CHANCE)) {
            going = move_deepen(moves) && !self->line.faults;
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
    plan_contest *contest = self->contest;
    int64_t last_work = contest->work + options.work;
    realize_options realizing = {.limit_bytes = options.limit_bytes, .pack_work = WHOLE_PLAN_PACK_WORK};
    self->moves.tight_count = 0;
    begin(self, schedule, options);
    double seconds = realize_packed(contest, schedule, realizing).seconds;
    while (!line->failed && !contest_is_won(contest) && contest->work + line->work < last_work) {
        double heat = options.heat * (double)(last_work - contest->work - line->work) / (double)options.work;
        contest->seconds_to_beat =
            seconds * (1 + 1e-12) + draw_allowance(self, BLIND_TEMPERATURE * heat * self->typical_seconds);
        double tried_seconds = HUGE_VAL;
        if (move_blindly(self) && line->compute_seconds < contest->seconds_to_beat) {
            store(self, &self->scratch);
            tried_seconds = realize_packed(contest, &self->scratch, realizing).seconds;
        }
        bool accepted = tried_seconds < contest->seconds_to_beat;
        seconds = accepted ? tried_seconds : seconds;
        settle(self, accepted ? self->cost : HUGE_VAL);
    }
    contest->seconds_to_beat = HUGE_VAL;
    end(self, schedule);
}
