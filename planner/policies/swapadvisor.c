/* SwapAdvisor. For a given order of the ops, evict the tensor whose next use is farthest, and prefetch. A
 * genetic search over orders is scored by simulating that. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "planner/policies/policy.h"

/* Keeps the breeding to about a second. */
#define MOST_WORK 6e8

/* The genetic search's settings, none of them tuned. */
enum {
    POPULATION = 12,
    CHILDREN_PER_OP = 4,
    OPS_PER_MUTATION = 32, /* a child has up to one mutation for this many ops */
    LONGEST_SLIDE = 64,    /* of an op in a mutation, except that... */
    FULL_SLIDE_ODDS = 4,   /* ...one in this many goes as far as it can */
};

typedef struct {
    int32_t *ops;
    double seconds;
} chromosome;

typedef struct {
    const planning_problem *problem;
    chromosome population[POPULATION + 1]; /* the last is the child that is being made */
    bool *taken;
    schedule_timer *timer;
    run_schedule schedule;
    random_stream random;
} breeder;

static bool swap_in_order(plan_selector *selector, void *ops, int64_t limit_bytes, run_schedule *schedule)
{
    schedule_in_order(schedule, selector->problem, ops);
    swap_like_a_cache(schedule, limit_bytes, EVICT_FARTHEST_USE, NULL);
    selector->work += WORK_SWAPADVISOR_USE * (int64_t)schedule->use_count;
    return true;
}

static void score(plan_selector *selector, breeder *self, chromosome *scored)
{
    int64_t budget_bytes = self->problem->budget_bytes[TIER_DEVICE];
    swap_in_order(selector, scored->ops, budget_bytes, &self->schedule);
    selector->out_of_memory |= self->schedule.failed;
    scored->seconds = self->schedule.failed
                          ? HUGE_VAL
                          : time_schedule(self->timer, &self->schedule, budget_bytes, 1)->seconds;
}

static bool conflict(const op_facts *a, const op_facts *b)
{
    for (int32_t i = 0; i < a->operand_count; i++) {
        for (int32_t k = 0; k < b->operand_count; k++) {
            tensor_access first = a->operands[i];
            tensor_access second = b->operands[k];
            if (first.tensor == second.tensor &&
                (first.needs != first.leaves || second.needs != second.leaves)) {
                return true;
            }
        }
    }
    return false;
}

/* Slides an op past those that it does not depend on; now and then as far as it can go. */
static void mutate(breeder *self, int32_t *ops)
{
    int32_t count = self->problem->op_count;
    int32_t place = (int32_t)random_below(&self->random, count);
    int32_t direction = random_below(&self->random, 2) ? 1 : -1;
    int64_t hops =
        random_below(&self->random, FULL_SLIDE_ODDS) ? 1 + random_below(&self->random, LONGEST_SLIDE) : count;
    for (int32_t next = place + direction; hops-- > 0 && next >= 0 && next < count; next += direction) {
        int32_t op = ops[place];
        if (conflict(&self->problem->ops[op], &self->problem->ops[ops[next]])) {
            return;
        }
        ops[place] = ops[next];
        ops[next] = op;
        place = next;
    }
}

static const chromosome *pick_parent(breeder *self)
{
    const chromosome *first = &self->population[random_below(&self->random, POPULATION)];
    const chromosome *second = &self->population[random_below(&self->random, POPULATION)];
    return first->seconds <= second->seconds ? first : second;
}

/* The start of one valid order, followed by the rest in another, is valid. */
static void breed(breeder *self, int32_t *child)
{
    int32_t count = self->problem->op_count;
    const int32_t *head = pick_parent(self)->ops;
    const int32_t *tail = pick_parent(self)->ops;
    int32_t length = (int32_t)random_below(&self->random, count);
    memset(self->taken, 0, (size_t)count * sizeof *self->taken);
    for (int32_t i = 0; i < length; i++) {
        child[i] = head[i];
        self->taken[head[i]] = true;
    }
    for (int32_t i = 0; i < count; i++) {
        if (!self->taken[tail[i]]) {
            child[length++] = tail[i];
        }
    }
    for (int64_t left = 1 + random_below(&self->random, count / OPS_PER_MUTATION + 1); left > 0; left--) {
        mutate(self, child);
    }
}

/* Each child replaces the worst of the population, if it is better. Returns the best. */
static const chromosome *evolve(plan_selector *selector, breeder *self)
{
    chromosome *population = self->population;
    for (int32_t i = 0; i < POPULATION; i++) {
        for (int32_t op = 0; op < self->problem->op_count; op++) {
            population[i].ops[op] = op;
        }
    }
    score(selector, self, population);
    for (int32_t i = 1; i < POPULATION; i++) {
        population[i].seconds = population[0].seconds;
    }
    int32_t best = 0;
    int64_t children = CHILDREN_PER_OP * (int64_t)self->problem->op_count;
    for (; children > 0 && (double)selector->work < MOST_WORK && selector_has_work_left(selector);
         children--) {
        chromosome child = population[POPULATION];
        breed(self, child.ops);
        score(selector, self, &child);
        int32_t worst = 0;
        for (int32_t i = 1; i < POPULATION; i++) {
            worst = population[i].seconds >= population[worst].seconds ? i : worst;
        }
        if (child.seconds < population[worst].seconds) {
            best = child.seconds < population[best].seconds ? worst : best;
            population[POPULATION] = population[worst];
            population[worst] = child;
        }
    }
    return &population[best];
}

void policy_swapadvisor(plan_selector *selector)
{
    const planning_problem *problem = selector->problem;
    array_pool pool = {0};
    breeder self = {
        .problem = problem,
        .taken = TAKE(&pool, bool, problem->op_count),
        .timer = schedule_timer_create(problem, problem->op_count + 2, problem->operand_count, &pool),
        .random = random_start(1),
    };
    for (int32_t i = 0; i <= POPULATION; i++) {
        self.population[i].ops = TAKE(&pool, int32_t, problem->op_count);
    }
    selector->out_of_memory |= pool.failed;
    if (!pool.failed) {
        fit_by_tightening(selector, swap_in_order, evolve(selector, &self)->ops);
    }
    schedule_release(&self.schedule);
    pool_release(&pool);
}
