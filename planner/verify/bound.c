/* A lower bound on a plan's time. Cut the training step where an op first starts. Of the tensors that
 * exist then and that a later op needs, those that do not fit are off the device, and must be copied in
 * or recomputed after the cut. If x bytes are copied in,
 *
 *     time >= max(compute before with its waits for inputs, time to copy out what had no host copy)
 *           + max(compute after + cheapest replays of the other bytes, time to copy x in).
 *
 * What the host cannot hold of the x bytes must also be written before the cut, unless it was there from the
 * start, and read after it. The cheapest replays are a fractional knapsack. The sum is convex in x, so a
 * ternary search finds its least value. The bound is the greatest such value over the cuts, or the time that
 * the busiest queue needs for the least traffic of the whole step, if that is more. */
#include "planner/verify/bound.h"

#include <math.h>

#include "base/ranking.h"
#include "base/size.h"
#include "planner/verify/traffic.h"

/* Each cut is a pass over all tensors, so a trace gets only so many cuts, and only so many visits to a tensor
 * in all. Fewer could only loosen the bound. Not tuned. */
enum { MOST_CUTS = 192, MOST_VISITS = 1 << 23 };
/* Each leaves two thirds of the interval, and 80 leave 1e-14 of it. */
enum { TERNARY_SEARCH_ITERATIONS = 80 };
/* Sums in another order round differently, and must not lift the bound over a plan that meets it. */
#define ROUNDING_MARGIN 1e-10

typedef struct {
    int32_t first; /* the position of the op that creates it; -1 if it is given */
    int32_t last;  /* of the last op to use it; -1 if none does */
} lifetime;

typedef struct {
    double before_seconds;
    double after_seconds;
    double excess_bytes; /* live at the cut, over the budget */
    double given_bytes;  /* that may have been on the host from the start */
} step_cut;

typedef struct {
    const planning_problem *problem;
    int32_t *order;
    lifetime *lifetimes;
    step_cut *cuts;      /* by position */
    ranked *by_price;    /* replayable tensors by seconds per byte */
    int32_t *operand_of; /* by tensor: one more than the last position at which it was marked as an operand */
    double *sum_bytes;   /* of the cheapest replays across the current cut */
    double *sum_seconds;
    double out_bytes_per_s; /* of all copies from the device together */
    double in_bytes_per_s;
    int64_t host_bytes;
    int32_t price_count;
    int32_t sum_count;
} bounder;

static double raw_bytes(const bounder *self, int32_t tensor)
{
    return (double)self->problem->trace->tensors[tensor].bytes;
}

static void find_lifetimes(bounder *self, const trainrt_plan *plan, bool *has_run)
{
    const planning_problem *problem = self->problem;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        self->lifetimes[tensor] = (lifetime){-1, -1};
    }
    for (int32_t i = 0, position = 0; i < plan->task_count; i++) {
        int32_t op = plan->tasks[i].index;
        if (task_kind_copies(plan->tasks[i].kind) || has_run[op]) {
            continue;
        }
        has_run[op] = true;
        for (int32_t k = 0; k < problem->ops[op].operand_count; k++) {
            tensor_access used = problem->ops[op].operands[k];
            self->lifetimes[used.tensor].first =
                used.needs == NONE ? position : self->lifetimes[used.tensor].first;
            self->lifetimes[used.tensor].last = position;
        }
        self->order[position++] = op;
    }
    for (int32_t tensor = 0; !problem->trace->link.present && tensor < problem->tensor_count; tensor++) {
        if (problem->tensors[tensor].is_state) {
            self->lifetimes[tensor].last = problem->op_count - 1;
        }
    }
}

static void find_excesses(bounder *self, int64_t budget_bytes)
{
    const planning_problem *problem = self->problem;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        lifetime life = self->lifetimes[tensor];
        self->cuts[life.first < 0 ? 0 : life.first].excess_bytes += raw_bytes(self, tensor);
        self->cuts[life.last + 1].excess_bytes -= raw_bytes(self, tensor);
    }
    double live_bytes = 0;
    for (int32_t position = 0; position < problem->op_count; position++) {
        const trace_op *op = &problem->trace->ops[self->order[position]];
        live_bytes += self->cuts[position].excess_bytes;
        self->cuts[position].excess_bytes = live_bytes + (double)op->workspace_bytes - (double)budget_bytes;
        /* An operand that is needed again and written over must come back too, but that is left out. */
        for (int32_t i = 0; i < op->inplace_count; i++) {
            int32_t written = op->inplace[i].written;
            self->cuts[position].excess_bytes -= self->operand_of[written] ? 0 : raw_bytes(self, written);
            self->operand_of[written] = NONE;
        }
    }
}

static void price_replays(bounder *self)
{
    const trainrt_trace *trace = self->problem->trace;
    for (int32_t index = 0; index < trace->op_count; index++) {
        const trace_op *op = &trace->ops[index];
        double bytes = 0;
        for (int32_t i = 0; i < op->writes.count; i++) {
            bytes += raw_bytes(self, op->writes.ids[i]);
        }
        for (int32_t i = 0; !op->once && bytes > 0 && i < op->writes.count; i++) {
            self->by_price[self->price_count++] = (ranked){op->seconds / bytes, op->writes.ids[i]};
        }
    }
    ranking_sort(self->by_price, self->price_count);
}

static bool may_be_away(const bounder *self, int32_t tensor, int32_t position)
{
    lifetime life = self->lifetimes[tensor];
    return life.first < position && position < life.last && self->operand_of[tensor] != position + 1;
}

static double replay_seconds(const bounder *self, double bytes)
{
    int32_t low = 0;
    for (int32_t high = self->sum_count - 1; low < high;) {
        int32_t middle = (low + high + 1) / 2;
        if (self->sum_bytes[middle] <= bytes) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    if (low == self->sum_count - 1) {
        return self->sum_seconds[low];
    }
    double share = (bytes - self->sum_bytes[low]) / (self->sum_bytes[low + 1] - self->sum_bytes[low]);
    return self->sum_seconds[low] + share * (self->sum_seconds[low + 1] - self->sum_seconds[low]);
}

static double seconds_if_copied(const bounder *self, const step_cut *cut, double bytes)
{
    double compute_seconds = cut->after_seconds + replay_seconds(self, cut->excess_bytes - bytes);
    const trace_link *link = &self->problem->trace->link;
    if (!link->present) {
        return cut->before_seconds + compute_seconds;
    }
    double before_seconds = later(cut->before_seconds, (bytes - cut->given_bytes) / self->out_bytes_per_s);
    double after_seconds = later(compute_seconds, bytes / self->in_bytes_per_s);
    if (link_has_disk(link)) {
        double spilled_bytes = bytes - (double)self->host_bytes;
        before_seconds =
            later(before_seconds, (spilled_bytes - cut->given_bytes) / link->bytes_per_s[TASK_WRITE]);
        after_seconds = later(after_seconds, spilled_bytes / link->bytes_per_s[TASK_READ]);
    }
    return before_seconds + after_seconds;
}

static double bound_at(bounder *self, int32_t position)
{
    const planning_problem *problem = self->problem;
    const op_facts *op = &problem->ops[self->order[position]];
    step_cut cut = self->cuts[position];
    for (int32_t i = 0; i < op->operand_count; i++) {
        self->operand_of[op->operands[i].tensor] = position + 1;
    }
    const op_facts *opening = &problem->ops[problem->opening_op];
    for (int32_t i = 0; i < opening->operand_count; i++) {
        int32_t tensor = opening->operands[i].tensor;
        cut.given_bytes += may_be_away(self, tensor, position) ? raw_bytes(self, tensor) : 0;
    }
    self->sum_count = 1;
    for (int32_t i = 0; i < self->price_count; i++) {
        double bytes = raw_bytes(self, self->by_price[i].id);
        if (bytes > 0 && may_be_away(self, self->by_price[i].id, position)) {
            int32_t last = self->sum_count++;
            self->sum_bytes[last] = self->sum_bytes[last - 1] + bytes;
            self->sum_seconds[last] = self->sum_seconds[last - 1] + bytes * self->by_price[i].key;
        }
    }
    double low = later(0, cut.excess_bytes - self->sum_bytes[self->sum_count - 1]);
    double high = problem->trace->link.present ? cut.excess_bytes : low;
    for (int32_t iteration = 0; iteration < TERNARY_SEARCH_ITERATIONS; iteration++) {
        double third = (high - low) / 3;
        if (seconds_if_copied(self, &cut, low + third) <= seconds_if_copied(self, &cut, high - third)) {
            high -= third;
        } else {
            low += third;
        }
    }
    return seconds_if_copied(self, &cut, low);
}

/* Returns when the last op can end, if nothing but its inputs holds it up. */
static double find_earliest_starts(bounder *self, bool *fetched)
{
    const planning_problem *problem = self->problem;
    double clock = 0;
    double link_clock = 0;
    double after_seconds = problem->compute_seconds;
    for (int32_t position = 0; position < problem->op_count; position++) {
        const op_facts *op = &problem->ops[self->order[position]];
        for (int32_t i = 0; i < op->operand_count; i++) {
            int32_t tensor = op->operands[i].tensor;
            if (problem->trace->tensors[tensor].kind == TRAINRT_INPUT && !fetched[tensor]) {
                fetched[tensor] = true;
                link_clock +=
                    problem_copy_seconds(problem, task_kind_between(TIER_HOST, TIER_DEVICE), tensor);
            }
        }
        clock = later(clock, link_clock);
        self->cuts[position].before_seconds = clock;
        self->cuts[position].after_seconds = after_seconds;
        clock += op->seconds;
        after_seconds -= op->seconds;
    }
    return clock;
}

/* Divides the ops into stretches, and cuts each at the op where most bytes are live. */
static double best_bound(bounder *self, double bound)
{
    int32_t op_count = self->problem->op_count;
    int32_t cut_count = (int32_t)size_min(MOST_CUTS, MOST_VISITS / (self->problem->tensor_count + 1) + 1);
    int32_t stretch = op_count / cut_count + 1;
    for (int32_t start = 0; start < op_count; start += stretch) {
        int32_t fullest = start;
        for (int32_t position = start; position < start + stretch && position < op_count; position++) {
            fullest =
                self->cuts[position].excess_bytes > self->cuts[fullest].excess_bytes ? position : fullest;
        }
        bound = self->cuts[fullest].excess_bytes > 0 ? later(bound, bound_at(self, fullest)) : bound;
    }
    return bound;
}

static bool time_busiest_queue(const bounder *self, int64_t budget_bytes, double *seconds)
{
    const trainrt_trace *trace = self->problem->trace;
    double bytes[TASK_KIND_COUNT] = {0};
    if (trace->link.present && !least_traffic(trace, self->order, budget_bytes, self->host_bytes, bytes)) {
        return false;
    }
    double busy_seconds[QUEUE_COUNT] = {[QUEUE_COMPUTE] = self->problem->compute_seconds +
                                                          (bytes[TASK_OUT] + bytes[TASK_IN]) *
                                                              trace->link.compute_seconds_per_byte};
    *seconds = busy_seconds[QUEUE_COMPUTE];
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        double *busy = &busy_seconds[link_queue(&trace->link, kind)];
        *busy += bytes[kind] > 0 ? bytes[kind] / trace->link.bytes_per_s[kind] : 0;
        *seconds = later(*seconds, *busy);
    }
    return true;
}

bool bound_plan(const planning_problem *problem, const trainrt_plan *plan, int64_t budget_bytes,
                double *seconds)
{
    array_pool pool = {0};
    bounder self = {
        .problem = problem,
        .out_bytes_per_s = link_speed_out_of(&problem->trace->link, TIER_DEVICE),
        .in_bytes_per_s = link_speed_into(&problem->trace->link, TIER_DEVICE),
        .host_bytes = plan->allowed_bytes[TIER_HOST] > 0 ? plan->allowed_bytes[TIER_HOST] : TRAINRT_UNLIMITED,
        .order = TAKE(&pool, int32_t, problem->op_count),
        .lifetimes = TAKE(&pool, lifetime, problem->tensor_count),
        .cuts = TAKE(&pool, step_cut, problem->op_count + 1),
        .by_price = TAKE(&pool, ranked, problem->tensor_count),
        .operand_of = TAKE(&pool, int32_t, problem->tensor_count),
        .sum_bytes = TAKE(&pool, double, problem->tensor_count + 1),
        .sum_seconds = TAKE(&pool, double, problem->tensor_count + 1),
    };
    bool *has_run = TAKE(&pool, bool, problem->op_count);
    bool *fetched = TAKE(&pool, bool, problem->tensor_count);
    bool ready = !pool.failed;
    if (ready) {
        find_lifetimes(&self, plan, has_run);
        find_excesses(&self, budget_bytes);
        price_replays(&self);
        double queue_seconds = 0;
        ready = time_busiest_queue(&self, budget_bytes, &queue_seconds);
        double bound = later(queue_seconds, find_earliest_starts(&self, fetched));
        *seconds = best_bound(&self, bound) * (1 - ROUNDING_MARGIN);
    }
    pool_release(&pool);
    return ready;
}
