/* Finds budgets that work by planning in them. The search for a plan is a heuristic, so a larger budget does
 * not always succeed where a smaller one did, and no figure is named that has not been tried. */
#include "planner/refusal.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

/* Each trial is a whole search, so these limit how long a refusal takes. More would only name a smaller
 * budget. Not tuned. */
enum { MOST_RISING_TRIALS = 3, MOST_BISECTIONS = 4 };
/* A device budget that failed grows by at least 1 part in the first, and a host budget at first by 1 in the
 * second. Not tuned. */
enum { DEVICE_GROWTH_DIVISOR = 8, HOST_GROWTH_DIVISOR = 256 };

typedef struct {
    int64_t device_bytes;
    int64_t host_bytes;
} budget_pair;

typedef struct {
    plan_solver *refused;
    plan_solver *companions;
    int32_t companion_count;
    int64_t disk_bytes; /* the disk's budget in every trial */
    bool out_of_memory;
} budget_search;

/* The figures are those of the first solver that had no plan, and INT64_MAX where it has none to offer. */
typedef struct {
    bool works;
    int64_t least_device_bytes;
    int64_t least_host_bytes;
    int64_t least_disk_bytes;
} trial_result;

static plan_solver *solver_at(const budget_search *search, int32_t index)
{
    return index == 0                         ? search->refused
           : index <= search->companion_count ? &search->companions[index - 1]
                                              : NULL;
}

/* What a user asks for who types the rounded figure of a message. */
static int64_t as_printed(int64_t bytes)
{
    int64_t typed_bytes;
    return size_parse(size_format(bytes).text, &typed_bytes, NULL) == TRAINRT_OK ? typed_bytes : bytes;
}

static trial_result try_budgets(budget_search *search, budget_pair budgets)
{
    plan_solver *solver;
    for (int32_t i = 0; (solver = solver_at(search, i)) != NULL; i++) {
        problem_set_budgets(&solver->problem, (int64_t[TIER_COUNT]){[TIER_DEVICE] = budgets.device_bytes,
                                                                    [TIER_HOST] = budgets.host_bytes,
                                                                    [TIER_DISK] = search->disk_bytes});
        plan_selector selector = solver_find_any_plan(solver);
        bool found = selector.best != NULL;
        plan_destroy(selector.best);
        search->out_of_memory |= selector.out_of_memory;
        if (!found || search->out_of_memory) {
            return (trial_result){false, selector.least_bytes[TIER_DEVICE], selector.least_bytes[TIER_HOST],
                                  selector.least_bytes[TIER_DISK]};
        }
    }
    return (trial_result){.works = true};
}

/* The solver with the greatest problem_least_budget. */
static const plan_solver *neediest_solver(const budget_search *search)
{
    const plan_solver *neediest = search->refused;
    for (int32_t i = 0; i < search->companion_count; i++) {
        if (problem_least_budget(&search->companions[i].problem) > problem_least_budget(&neediest->problem)) {
            neediest = &search->companions[i];
        }
    }
    return neediest;
}

static bool all_swap_freely(const budget_search *search)
{
    const plan_solver *solver;
    for (int32_t i = 0; (solver = solver_at(search, i)) != NULL; i++) {
        if (!solver->problem.may_swap || solver->problem.request->override_count > 0) {
            return false;
        }
    }
    return true;
}

static int64_t budget_for_plain_plans(budget_search *search)
{
    int64_t most_bytes = 0;
    const plan_solver *solver;
    for (int32_t i = 0; (solver = solver_at(search, i)) != NULL; i++) {
        int64_t bytes;
        search->out_of_memory |= !solver_measure_plain_plan(solver, &bytes);
        most_bytes = size_max(most_bytes, size_max(bytes, problem_least_budget(&solver->problem)));
    }
    return most_bytes;
}

static bool works_exactly_and_as_printed(budget_search *search, int64_t device_bytes, int64_t host_bytes)
{
    return try_budgets(search, (budget_pair){device_bytes, host_bytes}).works &&
           try_budgets(search, (budget_pair){as_printed(device_bytes), host_bytes}).works;
}

/* A device budget that works with this host budget, or 0. It rises from a guess toward the budget of the
 * plain plans. Where it is the host that is short, no failure hints at how far to go, so it bisects. */
static int64_t find_device_budget(budget_search *search, int64_t guess_bytes, int64_t host_bytes)
{
    int64_t least_bytes = problem_least_budget(&neediest_solver(search)->problem);
    if (all_swap_freely(search) && works_exactly_and_as_printed(search, least_bytes, host_bytes)) {
        return least_bytes;
    }
    int64_t working_bytes = budget_for_plain_plans(search);
    if (search->out_of_memory || !works_exactly_and_as_printed(search, working_bytes, host_bytes)) {
        return 0;
    }
    int64_t alignment = search->refused->problem.trace->alignment;
    int64_t failing_bytes = least_bytes;
    bool host_is_short = false;
    guess_bytes = size_max(guess_bytes, least_bytes);
    for (int32_t trial = 0; trial < MOST_RISING_TRIALS + (host_is_short ? MOST_BISECTIONS : 0); trial++) {
        guess_bytes = as_printed(size_round_up(guess_bytes, alignment));
        if (guess_bytes >= working_bytes || search->out_of_memory) {
            break;
        }
        trial_result result = try_budgets(search, (budget_pair){guess_bytes, host_bytes});
        if (result.works && !host_is_short) {
            return guess_bytes;
        }
        *(result.works ? &working_bytes : &failing_bytes) = guess_bytes;
        host_is_short |= !result.works && result.least_host_bytes != INT64_MAX;
        int64_t halfway_bytes = failing_bytes + (working_bytes - failing_bytes) / 2;
        int64_t hinted_bytes =
            size_max(result.least_device_bytes, guess_bytes + guess_bytes / DEVICE_GROWTH_DIVISOR);
        guess_bytes = host_is_short ? halfway_bytes : size_min(hinted_bytes, halfway_bytes);
    }
    return working_bytes;
}

/* Raises the budget of the host or the disk until it works, which it must when unlimited. Each failure tells
 * what its leanest plan needed, and a margin that doubles bounds the number of trials. */
static void raise_budget(budget_search *search, budget_pair *budgets, memory_tier tier)
{
    int64_t *bytes = tier == TIER_HOST ? &budgets->host_bytes : &search->disk_bytes;
    for (double margin = 1.0 / HOST_GROWTH_DIVISOR; !search->out_of_memory; margin *= 2) {
        *bytes = as_printed(*bytes);
        trial_result result = try_budgets(search, *budgets);
        if (result.works) {
            return;
        }
        double grown_bytes = (double)*bytes * (1 + margin) + 1;
        if (grown_bytes > (double)LARGEST_TOTAL_BYTES) {
            *bytes = TRAINRT_UNLIMITED;
            return;
        }
        int64_t hinted_bytes = tier == TIER_HOST ? result.least_host_bytes : result.least_disk_bytes;
        *bytes = size_max(hinted_bytes != INT64_MAX ? hinted_bytes : 0, (int64_t)grown_bytes);
    }
}

/* Raises only one of the two budgets where that is enough: the one that the failed search ran out of. */
static budget_pair find_budgets(budget_search *search, const plan_selector *failed, budget_pair given)
{
    budget_pair found = given;
    bool host_is_short = failed->least_bytes[TIER_HOST] != INT64_MAX;
    if (!host_is_short || !try_budgets(search, (budget_pair){given.device_bytes, TRAINRT_UNLIMITED}).works) {
        int64_t guess_bytes =
            failed->least_bytes[TIER_DEVICE] != INT64_MAX ? failed->least_bytes[TIER_DEVICE] : 0;
        guess_bytes = size_max(guess_bytes, size_min(given.device_bytes, LARGEST_TOTAL_BYTES) + 1);
        found.device_bytes = find_device_budget(search, guess_bytes, given.host_bytes);
        if (found.device_bytes > 0) {
            return found;
        }
        found.device_bytes = as_printed(find_device_budget(search, guess_bytes, TRAINRT_UNLIMITED));
    }
    found.host_bytes = host_is_short ? failed->least_bytes[TIER_HOST] : given.host_bytes;
    raise_budget(search, &found, TIER_HOST);
    return found;
}

static void describe_cause(const budget_search *search, int64_t budget_bytes, char *cause, size_t capacity)
{
    const plan_solver *neediest = neediest_solver(search);
    const planning_problem *problem = &neediest->problem;
    const plan_solver *refused = search->refused;
    int64_t op_bytes = problem->ops[problem->largest_op].least_bytes;
    if (budget_bytes < op_bytes) {
        text_append(cause, capacity, "%.200s needs %s", problem->trace->ops[problem->largest_op].name,
                    size_format(op_bytes).text);
    } else if (budget_bytes < problem_least_budget(&neediest->problem)) {
        text_append(cause, capacity, "with the state that must stay on the device%s, it takes at least %s",
                    problem->request->override_count ? " under these overrides" : "",
                    size_format(problem_least_budget(&neediest->problem)).text);
    } else if (refused->problem.request->override_count) {
        text_append(cause, capacity, "no plan found in it obeys the overrides");
    } else {
        text_append(cause, capacity, "policy %s finds no plan%s", refused->policy->description.name,
                    refused->problem.may_swap ? "" : " without swapping");
    }
}

static trainrt_status refuse_device_budget(const budget_search *search, budget_pair given,
                                           int64_t working_bytes, const char *cause, trainrt_error *error)
{
    bool swaps_freely = all_swap_freely(search);
    bool is_smallest =
        swaps_freely && working_bytes == problem_least_budget(&neediest_solver(search)->problem);
    char condition[64] = "";
    if (swaps_freely && !is_smallest && given.host_bytes != TRAINRT_UNLIMITED) {
        text_append(condition, sizeof condition, "with %s on the host, ", size_format(given.host_bytes).text);
    }
    error_set(
        error, TRAINRT_DOES_NOT_FIT, "budget %s is too small: %s; %s%s that works is %s (%" PRId64 " bytes)",
        size_format(given.device_bytes).text, cause, condition,
        is_smallest ? "the smallest budget" : "a budget", size_format(working_bytes).text, working_bytes);
    error->working_budget_bytes = working_bytes;
    return TRAINRT_DOES_NOT_FIT;
}

static trainrt_status refuse_device_or_host(const budget_search *search, budget_pair given, budget_pair found,
                                            trainrt_error *error)
{
    if (found.device_bytes == given.device_bytes) {
        bool is_limited = given.device_bytes != TRAINRT_UNLIMITED;
        return FAIL(error, TRAINRT_DOES_NOT_FIT,
                    "host budget %s is too small: %s%s, the leanest plan found needs %s (%" PRId64
                    " bytes) on the host",
                    size_format(given.host_bytes).text,
                    is_limited ? "within a budget of " : "even without a budget",
                    is_limited ? size_format(given.device_bytes).text : "",
                    size_format(found.host_bytes).text, found.host_bytes);
    }
    char cause[512] = "";
    describe_cause(search, given.device_bytes, cause, sizeof cause);
    if (found.host_bytes == given.host_bytes) {
        return refuse_device_budget(search, given, found.device_bytes, cause, error);
    }
    return FAIL(
        error, TRAINRT_DOES_NOT_FIT,
        "budget %s is too small: %s; host budget %s is too small as well; a plan was found with %s (%" PRId64
        " bytes) on the device and %s (%" PRId64 " bytes) on the host",
        size_format(given.device_bytes).text, cause, size_format(given.host_bytes).text,
        size_format(found.device_bytes).text, found.device_bytes, size_format(found.host_bytes).text,
        found.host_bytes);
}

/* The disk is the cheapest tier to have more of, so the other budgets are raised only if no disk is enough.
 * One with a budget of nothing is not wanted, and is left so. */
static trainrt_status search_and_refuse(budget_search *search, const plan_selector *failed,
                                        trainrt_error *error)
{
    const planning_problem *problem = &search->refused->problem;
    const int64_t *given_bytes = problem->request->budget_bytes;
    budget_pair given = {given_bytes[TIER_DEVICE], given_bytes[TIER_HOST]};
    bool may_raise_disk =
        link_has_disk(&problem->trace->link) && given_bytes[TIER_DISK] >= problem->trace->alignment;
    search->disk_bytes = may_raise_disk ? TRAINRT_UNLIMITED : given_bytes[TIER_DISK];
    bool only_disk_is_short =
        may_raise_disk && failed->least_bytes[TIER_DISK] != INT64_MAX && try_budgets(search, given).works;
    budget_pair found = only_disk_is_short ? given : find_budgets(search, failed, given);
    search->disk_bytes = given_bytes[TIER_DISK];
    bool disk_is_short = only_disk_is_short || (may_raise_disk && !try_budgets(search, found).works);
    if (disk_is_short) {
        search->disk_bytes = only_disk_is_short ? failed->least_bytes[TIER_DISK] : search->disk_bytes;
        raise_budget(search, &found, TIER_DISK);
    }
    if (search->out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    error_set(error, TRAINRT_DOES_NOT_FIT, "%s", "");
    if (!only_disk_is_short) {
        refuse_device_or_host(search, given, found, error);
    }
    if (disk_is_short) {
        error->working_budget_bytes = 0;
        text_append(error->message, sizeof error->message,
                    "%sdisk budget %s is too small%s: the leanest plan found needs %s (%" PRId64
                    " bytes) on the disk",
                    only_disk_is_short ? "" : "; ", size_format(given_bytes[TIER_DISK]).text,
                    only_disk_is_short ? "" : " as well", size_format(search->disk_bytes).text,
                    search->disk_bytes);
    }
    return TRAINRT_DOES_NOT_FIT;
}

trainrt_status refuse_writes(const planner_request *request, int64_t least_bytes, trainrt_error *error)
{
    return FAIL(error, TRAINRT_DOES_NOT_FIT,
                "the limit on writes to disk, %s an update, is too low: the leanest plan found writes %s",
                size_format(request->most_written_bytes).text, size_format(least_bytes).text);
}

trainrt_status refuse_budgets(plan_solver *solver, const plan_selector *failed, trainrt_error *error)
{
    const planner_request *request = solver->problem.request;
    if (error == NULL || request->names_no_budgets) {
        return FAIL(error, TRAINRT_DOES_NOT_FIT, "no plan was found within the budgets");
    }
    budget_search search = {.refused = solver,
                            .companions = NEW_ARRAY(plan_solver, request->companion_count)};
    trainrt_status status = search.companions != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    while (status == TRAINRT_OK && search.companion_count < request->companion_count) {
        const planner_companion *companion = &request->companions[search.companion_count];
        status = solver_prepare(&search.companions[search.companion_count++], companion->trace,
                                companion->request, error);
    }
    if (status == TRAINRT_OK) {
        status = search_and_refuse(&search, failed, error);
    }
    for (int32_t i = 0; i < search.companion_count; i++) {
        solver_release(&search.companions[i]);
    }
    memory_free(search.companions);
    return status;
}
