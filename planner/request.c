/* From the public options to the planner's request. */
#include "planner/request.h"

#include <math.h>

#include "base/growable.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

/* The table's own string, which lasts. */
static trainrt_status find_policy(const char *name, const char **found, trainrt_error *error)
{
    char names[512] = "";
    for (int32_t i = 0; planner_policy_at(i) != NULL; i++) {
        *found = planner_policy_at(i)->name;
        if (text_equal(name != NULL ? name : "auto", *found)) {
            return TRAINRT_OK;
        }
        text_append_item(names, sizeof names, *found);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no policy \"%s\"; the policies are %s", name, names);
}

static trainrt_status find_effort(const char *name, planner_effort *found, trainrt_error *error)
{
    static const char *const NAMES[] = {
        [EFFORT_NORMAL] = "normal", [EFFORT_HIGH] = "high", [EFFORT_LOW] = "low"};
    for (*found = 0; *found < COUNT_OF(NAMES); ++*found) {
        if (text_equal(name != NULL ? name : "normal", NAMES[*found])) {
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID, "there is no effort \"%s\"; choose low, normal or high", name);
}

static trainrt_status copy_overrides(const trainrt_plan_options *options, stored_request *stored,
                                     trainrt_error *error)
{
    static const planner_decision DECISIONS[] = {[TRAINRT_KEEP] = DECISION_KEEP,
                                                 [TRAINRT_SWAP] = DECISION_SWAP,
                                                 [TRAINRT_RECOMPUTE] = DECISION_RECOMPUTE};
    if (options->override_count < 0 || (options->override_count > 0 && options->overrides == NULL)) {
        return FAIL(error, TRAINRT_INVALID, "the overrides are NULL or their count is negative");
    }
    stored->overrides = NEW_ARRAY(planner_override, options->override_count);
    if (stored->overrides == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    stored->request.overrides = stored->overrides;
    stored->request.override_count = options->override_count;
    for (int32_t i = 0; i < options->override_count; i++) {
        const trainrt_override *given = &options->overrides[i];
        if (given->pattern == NULL || (unsigned)given->action >= COUNT_OF(DECISIONS)) {
            return FAIL(error, TRAINRT_INVALID, "override %d lacks a pattern or has an unknown action", i);
        }
        stored->overrides[i] = (planner_override){text_duplicate(given->pattern), DECISIONS[given->action]};
        if (stored->overrides[i].pattern == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

trainrt_status request_read(const trainrt_plan_options *options, stored_request *stored, trainrt_error *error)
{
    trainrt_plan_options given;
    TRY(growable_read(options, &given, sizeof given, "trainrt_plan_options", error));
    if (given.budget_bytes < 0 || given.host_budget_bytes < 0 || given.disk_budget_bytes < 0 ||
        given.disk_write_bytes < 0 || !(given.budget_share >= 0)) {
        return FAIL(error, TRAINRT_INVALID, "a budget cannot be negative");
    }
    if (given.budget_bytes > 0 && given.budget_share > 0) {
        return FAIL(error, TRAINRT_INVALID, "give the budget in bytes or as a share, not both");
    }
    planner_effort effort;
    TRY(find_effort(given.effort, &effort, error));
    stored->budget_share = given.budget_share;
    stored->request = (planner_request){.budget_bytes = {[TIER_DEVICE] = given.budget_bytes,
                                                         [TIER_HOST] = given.host_budget_bytes,
                                                         [TIER_DISK] = given.disk_budget_bytes},
                                        .most_written_bytes = given.disk_write_bytes,
                                        .effort = effort};
    TRY(find_policy(given.policy, &stored->request.policy, error));
    return copy_overrides(&given, stored, error);
}

void request_release(stored_request *stored)
{
    for (int32_t i = 0; i < stored->request.override_count; i++) {
        memory_free((char *)stored->overrides[i].pattern);
    }
    memory_free(stored->overrides);
}

trainrt_status request_resolve(stored_request *stored, const trainrt_trace *trace,
                               const int64_t default_bytes[TIER_COUNT], trainrt_error *error)
{
    planner_request *request = &stored->request;
    if (stored->budget_share > 0) {
        trace_needs needs;
        TRY(trace_measure(trace, &needs, error));
        double bytes = stored->budget_share * (double)needs.unconstrained_bytes;
        request->budget_bytes[TIER_DEVICE] = (int64_t)fmax(fmin(bytes, (double)LARGEST_TOTAL_BYTES), 1);
    }
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        if (request->budget_bytes[tier] <= 0) {
            request->budget_bytes[tier] = default_bytes ? default_bytes[tier] : TRAINRT_UNLIMITED;
        }
    }
    return TRAINRT_OK;
}
