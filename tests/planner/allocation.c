/* Fails the allocations of each policy in turn. */
#include "planner/search/search.h"
#include "tests/planner/traces.h"
#include "tests/support/allocations.h"

/* Refuses each of the first allocations in turn, and then ever fewer of the later ones. */
static void refuse_in_turn(const trainrt_trace *trace, planner_request request, bool is_search)
{
    for (int64_t refused = 1;; refused += 1 + refused / (is_search ? 12 : 100)) {
        trainrt_plan *plan;
        allocations_refuse(refused);
        trainrt_status status = planner_run(trace, &request, &plan, NULL);
        bool was_refused = allocations_allow();
        plan_destroy(plan);
        require(was_refused == (status == TRAINRT_OUT_OF_MEMORY), "%s ends with status %d for allocation %d",
                request.policy, status, (int)refused);
        if (!was_refused) {
            assert_true(refused > 10);
            return;
        }
    }
}

static void every_policy_reports_a_failed_allocation(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(1, 2);
    const policy_description *policy;
    for (int32_t i = 0; (policy = planner_policy_at(i)) != NULL; i++) {
        planner_request request = request_for(policy->name, needs_of(trace).unconstrained_bytes * 4 / 5);
        planner_override overrides[] = {{"relu.0", DECISION_RECOMPUTE}};
        request.overrides = overrides;
        request.override_count = i == 0;
        refuse_in_turn(trace, request, policy_at(i)->family == POLICY_SEARCH);
    }
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_policy_reports_a_failed_allocation)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
