/* An annealer's state, and what anneal.c and polish.c both do with it. */
#include "planner/search/annealer.h"

#include <math.h>

#include "base/memory.h"
#include "base/size.h"

/* In typical prices: the first price of a byte over the limit, and the price of each byte in use on
 * average. Measured: flat. */
#define FIRST_PRICE 0.01
#define HOLDING_PRICE 0.02
/* What a copy costs even when compute hides it: so many typical seconds, plus a share of its own time.
 * Measured: flat. */
#define COPY_PRICE 0.01
#define TRAFFIC_PRICE 0.002
/* That share when the search only reduces traffic. Not tuned. */
#define HIGH_TRAFFIC_PRICE 0.02
/* The chance of extending a replay that does not pay yet by one more of its sources; that makes about six
 * in a row. Not tuned. */
#define DEEPEN_CHANCE 0.85

annealer *annealer_create(plan_selector *selector, int32_t bucket_count, uint64_t seed)
{
    const planning_problem *problem = selector->problem;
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
        .selector = selector,
        .moves = {.line = &self->line, .random = random_start(seed)},
        .bucket_count = bucket_count,
        .typical_seconds = seconds / (problem->op_count + 1),
        .typical_price = seconds / total_bytes,
    };
    self->costs = (estimator){
        .price = FIRST_PRICE * self->typical_price,
        .host_price = self->typical_price,
        .holding_price = HOLDING_PRICE * self->typical_price,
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
        growing_timer_release(&self->timer);
        pool_release(&self->pool);
        memory_free(self);
    }
}

void annealer_settle(annealer *self, double cost)
{
    if (cost < HUGE_VAL) {
        self->cost = cost;
        timeline_commit(&self->line);
    } else {
        timeline_undo(&self->line);
    }
}

double annealer_allowance(annealer *self, double temperature)
{
    return -temperature * log(1 - random_unit(&self->moves.random));
}

/* A replay that does not pay yet may do so once it also replays what it reads. */
double annealer_try_move(annealer *self, double ceiling)
{
    mover *moves = &self->moves;
    if (!move_at_random(moves)) {
        return HUGE_VAL;
    }
    double cost = estimate_cost(&self->costs, &self->line, ceiling);
    while (cost == HUGE_VAL && moves->chain.count > 0 && !self->line.violations &&
           self->line.compute_seconds < ceiling && draw_chance(moves, DEEPEN_CHANCE) && move_deepen(moves)) {
        cost = estimate_cost(&self->costs, &self->line, ceiling);
    }
    return cost;
}

void annealer_store(annealer *self, run_schedule *schedule)
{
    timeline_store(&self->line, schedule);
    self->line.work += WORK_STORE_USE * (int64_t)schedule->use_count;
}

void annealer_load(annealer *self, const run_schedule *schedule)
{
    timeline_load(&self->line, schedule, self->bucket_count);
    self->cost = estimate_cost(&self->costs, &self->line, HUGE_VAL);
}

const schedule_timing *annealer_time(annealer *self)
{
    annealer_store(self, &self->scratch);
    const schedule_timing *timed = growing_timer_time(&self->timer, &self->scratch, self->limit_bytes);
    self->line.failed |= !timed;
    self->line.work += WORK_TIME_USE * (int64_t)self->scratch.use_count;
    return timed;
}

void annealer_keep(annealer *self, run_schedule *best, double seconds)
{
    if (seconds < self->best_seconds) {
        self->best_seconds = seconds;
        schedule_copy(best, &self->scratch);
    }
}

void annealer_begin(annealer *self, const run_schedule *schedule, anneal_options options)
{
    const trace_link *link = &self->selector->problem->trace->link;
    self->costs.traffic_price =
        link->present
            ? (options.minimizes_traffic ? HIGH_TRAFFIC_PRICE : TRAFFIC_PRICE) / link->bytes_per_s[TASK_IN]
            : 0;
    self->costs.write_price = options.write_price;
    self->limit_bytes = options.limit_bytes;
    self->costs.limit_bytes = (double)options.limit_bytes;
    self->costs.host_limit_bytes =
        options.host_limit_bytes < LARGEST_TOTAL_BYTES ? (double)options.host_limit_bytes : HUGE_VAL;
    self->best_seconds = HUGE_VAL;
    self->line.work = 0;
    annealer_load(self, schedule);
}

void annealer_end(annealer *self, const run_schedule *schedule)
{
    self->selector->work += self->line.work;
    self->selector->out_of_memory |= self->line.failed || self->scratch.failed || schedule->failed;
}
