/* Simulated annealing with a penalty for bytes over the limit. The penalty's price for a byte rises while
 * the schedule is over the limit, and falls while it is not. So the cheapest ways to free memory are
 * taken first, and the search can pass through schedules that do not fit. The work is divided into
 * epochs, between which the price and the temperature change. */
#include <math.h>

#include "planner/search/annealer.h"

/* The first and last temperatures, in typical seconds; they fall geometrically. Measured: flat. */
#define HOTTEST 0.3
#define COLDEST 0.003
/* In typical prices: the range of the price; the most that one call hands on to the next; and the fixed
 * price of bytes over the limit when schedules are compared for keeping. Not tuned. */
#define LEAST_PRICE 0.001
#define MOST_PRICE 1e3
#define MOST_KEPT_PRICE 100.0
#define EXCESS_PRICE 3.0
/* However slow the link is, the price of a byte may reach MOST_PRICE / 30 times the time to copy it, so
 * that a swap can always pay. Not tuned. */
#define COPY_PRICE_DIVISOR 30.0
/* The factors on the price in each epoch, if there are MOST_EPOCHS; with fewer they are stronger. In the
 * closing epochs the price only rises, and faster, to end on a schedule that fits. Not tuned. */
#define PRICE_RISE 1.06
#define PRICE_FALL 0.9
#define CLOSING_RISE 1.3
/* The share of the epochs that are closing ones. Measured: flat. */
#define CLOSING_SHARE 0.12
/* At most this share of the work goes to timing and saving the best schedule so far, most of
 * it late. Not tuned. */
#define KEEPING_SHARE 0.2
/* The share of the room between the limit and the budget that the best schedule may use. Measured: flat. */
#define HEADROOM_SHARE 0.25
/* The chance that a refused move which saves compute is tried as a trade. Measured: flat. */
#define TRADE_CHANCE 0.3
/* The least saving that counts in a trade, in typical seconds, and how many moves may follow to make up
 * for it. Not tuned. */
#define LEAST_GAIN 1e-3
enum { TRADE_TRIES = 8 };
/* An epoch gets at least EPOCH_WORK_PER_USE for each use and for a few more, unless that leaves too few
 * epochs. Not tuned. */
enum { EPOCH_WORK_PER_USE = 100, EPOCH_EXTRA_USES = 20, FEWEST_EPOCHS = 30, MOST_EPOCHS = 400 };
/* Moves make the buckets uneven, so the runs are spread over them afresh this often. Not tuned. */
enum { EPOCHS_PER_RELOAD = 50 };

/* Tries a move. If it saves compute but is refused for its memory or copies, a few more moves try to make
 * up for that, and all are judged together. So one tensor can be traded for another in a single decision. */
static double cost_of_a_trade(annealer *self, double ceiling)
{
    timeline *line = &self->line;
    double compute_seconds = line->compute_seconds;
    double cost = annealer_try_move(self, ceiling);
    bool saves = line->compute_seconds < compute_seconds - LEAST_GAIN * self->typical_seconds;
    if (cost < HUGE_VAL || !saves || line->violations || !draw_chance(&self->moves, TRADE_CHANCE)) {
        return cost;
    }
    cost = estimate_cost(&self->costs, line, HUGE_VAL);
    for (int32_t tries = 0; tries < TRADE_TRIES && cost > ceiling && !line->failed; tries++) {
        int32_t edit_count = line->edit_count;
        self->moves.only_relief = true;
        double next_cost = annealer_try_move(self, cost - LEAST_GAIN * self->typical_seconds);
        self->moves.only_relief = false;
        cost = earlier(cost, next_cost);
        timeline_undo_since(line, next_cost < HUGE_VAL ? line->edit_count : edit_count);
    }
    return cost <= ceiling ? cost : HUGE_VAL;
}

static double adjusted(const annealer *self, double price, double excess_bytes, double exponent, bool closing)
{
    double factor = excess_bytes > 0 ? (closing ? CLOSING_RISE : PRICE_RISE) : (closing ? 1 : PRICE_FALL);
    const planning_problem *problem = self->selector->problem;
    double copy_price = problem->may_swap ? 1 / earlier(problem->trace->link.bytes_per_s[TASK_IN],
                                                        problem->trace->link.bytes_per_s[TASK_OUT])
                                          : 0;
    return earlier(later(price * pow(factor, exponent), LEAST_PRICE * self->typical_price),
                   MOST_PRICE * later(self->typical_price, copy_price / COPY_PRICE_DIVISOR));
}

static void adjust_prices(annealer *self, double exponent, bool closing)
{
    estimator *costs = &self->costs;
    self->moves.tight_count = 0;
    for (int32_t bucket = 0; bucket < self->bucket_count; bucket++) {
        if (costs->room_bytes[bucket] < 0) {
            self->moves.tight_buckets[self->moves.tight_count++] = bucket;
        }
    }
    costs->price = adjusted(self, costs->price, costs->excess_bytes, exponent, closing);
    costs->host_price = adjusted(self, costs->host_price, costs->host_excess_bytes, exponent, closing);
    self->cost = estimate_cost(costs, &self->line, HUGE_VAL);
}

/* Random moves leave swaps that free nothing needed. The estimate charges little for them, but real
 * copies behind them would wait. */
static void drop_idle_swaps(annealer *self)
{
    timeline *line = &self->line;
    for (int32_t tensor = 0; !line->failed && tensor < line->problem->tensor_count; tensor++) {
        const timeline_tensor *used = &line->tensors[tensor];
        for (int32_t use = 1; use < used->count; use++) {
            if (used->uses[use].swapped) {
                timeline_set_swapped(line, tensor, use, false);
                annealer_settle(self, estimate_cost(&self->costs, line, self->cost));
            }
        }
        if (!used->resident && line->problem->tensors[tensor].residency == RESIDENCY_EITHER) {
            timeline_set_resident(line, tensor, true);
            annealer_settle(self, estimate_cost(&self->costs, line, self->cost));
        }
    }
}

/* The limit only leaves room for packing, so a schedule that is a little over it may still be the best. */
static double cost_within_headroom(annealer *self)
{
    const estimator *costs = &self->costs;
    self->cost = estimate_cost(&self->costs, &self->line, HUGE_VAL);
    double leeway_bytes =
        HEADROOM_SHARE * ((double)self->selector->problem->budget_bytes[TIER_DEVICE] - costs->limit_bytes);
    if (self->cost == HUGE_VAL || costs->excess_bytes > leeway_bytes || costs->host_excess_bytes > 0) {
        return HUGE_VAL;
    }
    return self->cost - costs->penalty_seconds + EXCESS_PRICE * self->typical_price * costs->excess_bytes;
}

static void keep_if_best(annealer *self, run_schedule *best)
{
    if (cost_within_headroom(self) < self->best_seconds) {
        drop_idle_swaps(self);
        double cost = cost_within_headroom(self);
        const schedule_timing *timed = annealer_time(self);
        annealer_keep(self, best,
                      timed ? cost + timed->seconds - self->line.compute_seconds - self->costs.stall_seconds
                            : HUGE_VAL);
    }
}

/* Returns the price that held before the closing epochs. */
static double cool(annealer *self, run_schedule *best, anneal_options options)
{
    double affordable =
        (double)options.work / (EPOCH_WORK_PER_USE * (double)(best->use_count + EPOCH_EXTRA_USES));
    int32_t epoch_count = (int32_t)earlier(later(affordable, FEWEST_EPOCHS), MOST_EPOCHS);
    double hottest = later(HOTTEST * options.heat, COLDEST);
    double open_price = self->costs.price;
    int64_t keeping_work = 0;
    for (int32_t epoch = 1; epoch <= epoch_count && !self->line.failed; epoch++) {
        double progress = (double)epoch / epoch_count;
        bool closing = progress > 1 - CLOSING_SHARE;
        int64_t work = self->line.work;
        if ((double)keeping_work <= KEEPING_SHARE * progress * progress * (double)options.work) {
            keep_if_best(self, best);
        }
        keeping_work += self->line.work - work;
        if (epoch % EPOCHS_PER_RELOAD == 0 && !closing) {
            annealer_store(self, &self->scratch);
            annealer_load(self, &self->scratch);
        }
        adjust_prices(self, sqrt((double)MOST_EPOCHS / epoch_count), closing);
        open_price = closing ? open_price : self->costs.price;
        double temperature = self->typical_seconds * hottest * pow(COLDEST / hottest, progress);
        while ((double)self->line.work < progress * (double)options.work && !self->line.failed) {
            annealer_settle(self, cost_of_a_trade(self, self->cost + annealer_allowance(self, temperature)));
        }
    }
    keep_if_best(self, best);
    return open_price;
}

void anneal(annealer *self, run_schedule *schedule, anneal_options options)
{
    annealer_begin(self, schedule, options);
    double price = cool(self, schedule, options);
    if (self->best_seconds == HUGE_VAL) {
        drop_idle_swaps(self);
        annealer_store(self, schedule);
    }
    self->costs.price = self->costs.host_price = earlier(price, MOST_KEPT_PRICE * self->typical_price);
    annealer_end(self, schedule);
}
