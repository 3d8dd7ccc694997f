/* The search behind `auto`, `swap` and `recompute`. It constructs a plan, anneals for a better one unless the
 * trace is large, and last looks for one that writes less to a disk. */
#include "planner/search/search.h"

#include "base/error.h"
#include "planner/search/construct/construct.h"
#include "planner/search/rounds.h"

/* A trace of up to the first many ops is always annealed. One of up to the second is at normal effort too,
 * unless its constructed plan uses the disk, which annealing ignores, or loses less than this share. */
enum { SMALL_OP_COUNT = 8000, MOST_ANNEALED_OPS = 60000 };
#define TOLERATED_LOSS 0.02

/* Whether the state alone is more than device and host hold, and there is a disk for the rest. */
static bool must_spill(const planning_problem *problem)
{
    int64_t bytes = 0;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        bytes += problem->tensors[tensor].is_state ? problem->tensors[tensor].bytes : 0;
    }
    return link_has_disk(&problem->trace->link) &&
           bytes - problem->budget_bytes[TIER_DEVICE] > problem->budget_bytes[TIER_HOST];
}

static bool is_worth_annealing(const plan_selector *selector, const trainrt_plan *constructed)
{
    const planning_problem *problem = selector->problem;
    if (constructed == NULL || problem->op_count <= SMALL_OP_COUNT || selector->effort == EFFORT_HIGH) {
        return true;
    }
    return selector->effort == EFFORT_NORMAL && problem->op_count <= MOST_ANNEALED_OPS &&
           !plan_uses_disk(constructed) &&
           constructed->cost.seconds > (1 + TOLERATED_LOSS) * problem->compute_seconds;
}

/* The constructed schedule is a second start, since it is regular as a random one seldom becomes. Overrides
 * allow no construction, and `construction` is then NULL. Returns NULL if memory is short. */
static round_search *anneal_rounds(plan_selector *selector, const constructor *construction,
                                   const trainrt_plan *constructed)
{
    const planning_problem *problem = selector->problem;
    bool spills = construction ? constructed && plan_uses_disk(constructed) : must_spill(problem);
    round_search *rounds = rounds_create(selector, spills);
    if (rounds == NULL) {
        return NULL;
    }
    rounds_find_fastest(rounds);
    if (constructed && selector->effort != EFFORT_LOW && problem->op_count <= SMALL_OP_COUNT) {
        int64_t limit_bytes;
        const run_schedule *schedule = constructed_schedule(construction, &limit_bytes);
        rounds_start_from(rounds, schedule, limit_bytes);
    }
    return rounds;
}

static void search_once(plan_selector *selector)
{
    const planning_problem *problem = selector->problem;
    /* Construction has a selector of its own, so that annealing goes the same way with it as without. */
    plan_selector constructed = selector_start(problem, selector->effort);
    constructor *construction = NULL;
    if (problem->request->override_count == 0) {
        construction = constructor_create(problem);
        constructed.out_of_memory = construction == NULL;
    }
    if (construction != NULL) {
        construct_plan(construction, &constructed);
    }
    round_search *rounds = is_worth_annealing(selector, constructed.best)
                               ? anneal_rounds(selector, construction, constructed.best)
                               : NULL;
    selector_merge(selector, &constructed);
    if (problem->may_replay && selector_spare_disk(selector)) {
        if (construction != NULL) {
            construct_plan(construction, selector);
        }
        if (rounds != NULL) {
            rounds_spare_disk(rounds);
        }
    }
    constructor_destroy(construction);
    rounds_destroy(rounds);
}

/* Searches again with no copies out of activations, nor of state unless `stores_state`. */
static void search_without_stores(plan_selector *selector, bool stores_state)
{
    const planning_problem *whole = selector->problem;
    planning_problem problem;
    selector->out_of_memory |=
        problem_prepare(&problem, whole->trace, whole->request, ALLOW_BOTH, NULL) != TRAINRT_OK;
    problem_set_budgets(&problem, whole->budget_bytes);
    for (int32_t tensor = 0; !selector->out_of_memory && tensor < problem.tensor_count; tensor++) {
        tensor_facts *facts = &problem.tensors[tensor];
        if (!facts->has_host_copy && facts->residency != RESIDENCY_HOST &&
            !(facts->is_state && stores_state)) {
            facts->may_swap = false;
            facts->residency = facts->is_state ? RESIDENCY_DEVICE : facts->residency;
        }
    }
    plan_selector own = selector_start(&problem, selector->effort);
    if (!selector->out_of_memory && problem_least_budget(&problem) <= problem.budget_bytes[TIER_DEVICE]) {
        search_once(&own);
    }
    selector_merge(selector, &own);
    problem_release(&problem);
}

/* A price on writes leaves a few that are hard to get rid of. So a limit that is still unmet is tried by
 * force. */
static void policy_search(plan_selector *selector)
{
    const planning_problem *problem = selector->problem;
    search_once(selector);
    bool may_force = problem->may_swap && problem->may_replay && problem->request->override_count == 0;
    if (may_force && !selector_obeys_write_limit(selector)) {
        search_without_stores(selector, false);
    }
    if (may_force && !selector_obeys_write_limit(selector)) {
        search_without_stores(selector, true);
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
