/* An override to swap or recompute becomes a rule that the search can check: the tensor is off the device
 * while the op in the middle of its longest gap runs, and has only one way to get back. */
#include "planner/search/overrides.h"

#include <fnmatch.h>

#include "base/error.h"
#include "planner/search/moves.h"

/* For the timeline on which the first replays are made. Nothing is estimated there, so it is not tuned. */
enum { SEED_BUCKET_COUNT = 64 };

typedef struct {
    int32_t last_op; /* one more than its index; 0 before any */
    int32_t idle_ops;
    int32_t middle_op;
} longest_gap;

static void find_longest_gaps(const planning_problem *problem, longest_gap *gaps)
{
    for (int32_t op = 0; op <= problem->op_count; op++) {
        const op_facts *facts = &problem->ops[op < problem->op_count ? op : problem->closing_op];
        for (int32_t i = 0; i < facts->operand_count; i++) {
            longest_gap *gap = &gaps[facts->operands[i].tensor];
            if (gap->last_op > 0 && op - gap->last_op > gap->idle_ops) {
                gap->idle_ops = op - gap->last_op;
                gap->middle_op = gap->last_op + gap->idle_ops / 2;
            }
            gap->last_op = op + 1;
        }
    }
}

static bool matches(const planning_problem *problem, int32_t override, int32_t tensor)
{
    return fnmatch(problem->request->overrides[override].pattern, problem->trace->tensors[tensor].name, 0) ==
           0;
}

/* Why a decision can never hold for a tensor, or NULL. */
static const char *obstacle(const planning_problem *problem, const tensor_facts *tensor,
                            planner_decision decision)
{
    if (decision == DECISION_KEEP) {
        return tensor->is_state && tensor->residency == RESIDENCY_HOST ? "the state layout has it on the host"
                                                                       : NULL;
    }
    if (decision == DECISION_SWAP && !problem->trace->link.present) {
        return "there is no link to copy it over";
    }
    if (decision == DECISION_SWAP) {
        return tensor->may_swap || tensor->bytes == 0 ? NULL : "this policy copies only inputs";
    }
    if (tensor->residency != RESIDENCY_TRANSIENT) {
        return tensor->is_state ? "it is state, which no op makes" : "it is an input, which no op makes";
    }
    if (!problem->may_replay) {
        return "this policy replays nothing";
    }
    return problem->ops[tensor->producers[0]].may_replay ? NULL : "the op that makes it may run only once";
}

/* Returns whether the tensor has anything to decide. */
static bool decide(planning_problem *problem, tensor_facts *tensor, planner_decision decision,
                   longest_gap gap)
{
    tensor->overridden = true;
    tensor->may_swap &= decision == DECISION_SWAP;
    tensor->may_replay &= decision == DECISION_RECOMPUTE;
    if (tensor->residency == RESIDENCY_EITHER) {
        tensor->residency = decision == DECISION_KEEP ? RESIDENCY_DEVICE : RESIDENCY_HOST;
    }
    bool leaves = decision != DECISION_KEEP && gap.idle_ops > 0 && tensor->bytes > 0;
    if (leaves) {
        tensor->away_op = gap.middle_op;
        problem->ops[gap.middle_op].pinned = true;
    }
    return leaves || decision == DECISION_KEEP || tensor->residency == RESIDENCY_HOST;
}

static trainrt_status apply_one(planning_problem *problem, int32_t index, const longest_gap *gaps,
                                trainrt_error *error)
{
    planner_override override = problem->request->overrides[index];
    if (!override.pattern || (unsigned) override.decision >= DECISION_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "override %d lacks a pattern or a known decision", index);
    }
    const char *verb = decision_names[override.decision];
    int32_t match_count = 0;
    bool matters = false;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        tensor_facts *facts = &problem->tensors[tensor];
        if (!matches(problem, index, tensor)) {
            continue;
        }
        match_count++;
        const char *cause = facts->overridden ? NULL : obstacle(problem, facts, override.decision);
        if (cause) {
            return FAIL(error, TRAINRT_INVALID, "cannot %s %.200s, which matches \"%.200s\": %s", verb,
                        problem->trace->tensors[tensor].name, override.pattern, cause);
        }
        matters |= facts->overridden || decide(problem, facts, override.decision, gaps[tensor]);
    }
    if (!matters) {
        return FAIL(error, TRAINRT_INVALID, "cannot %s \"%.200s\": %s", verb, override.pattern,
                    match_count ? "no tensor that it matches is ever idle between two uses"
                                : "it matches no tensor");
    }
    return TRAINRT_OK;
}

static trainrt_status check_together(planning_problem *problem, trainrt_error *error)
{
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        if (facts->overridden && !facts->may_replay && facts->residency == RESIDENCY_TRANSIENT) {
            problem->ops[facts->producers[0]].may_replay = false;
        }
    }
    run_schedule schedule = {0};
    int32_t stuck = schedule_as_overridden(&schedule, problem);
    bool out_of_memory = schedule.failed;
    schedule_release(&schedule);
    if (out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (stuck != NONE) {
        return FAIL(
            error, TRAINRT_INVALID,
            "cannot recompute %.200s: by its next use, what it is made from has changed, or an op that it "
            "needs may not run again",
            problem->trace->tensors[stuck].name);
    }
    return TRAINRT_OK;
}

trainrt_status apply_overrides(planning_problem *problem, trainrt_error *error)
{
    const planner_request *request = problem->request;
    if (request->override_count < 0 || !request->overrides) {
        return FAIL(error, TRAINRT_INVALID, "there is no list of %d overrides", request->override_count);
    }
    longest_gap *gaps = TAKE(&problem->pool, longest_gap, problem->tensor_count);
    if (!gaps) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    find_longest_gaps(problem, gaps);
    for (int32_t index = request->override_count - 1; index >= 0; index--) {
        TRY(apply_one(problem, index, gaps, error));
    }
    return check_together(problem, error);
}

static bool send_away(mover *moves, int32_t tensor)
{
    timeline *line = moves->line;
    const tensor_facts *facts = &line->problem->tensors[tensor];
    if (!line->tensors[tensor].violates_override) {
        return true;
    }
    int32_t other_violations = line->violations - line->override_violations;
    int32_t use = timeline_find(line, tensor, line->first_runs[facts->away_op]);
    if (!facts->may_replay) {
        timeline_set_swapped(line, tensor, use, true);
    } else if (!replay_before(moves, tensor, use)) {
        return false;
    }
    timeline_commit(line);
    return !line->tensors[tensor].violates_override &&
           line->violations - line->override_violations == other_violations;
}

/* Later tensors go first, since their replays may need earlier ones sooner than the trace does. */
static int32_t send_all_away(mover *moves)
{
    const planning_problem *problem = moves->line->problem;
    for (int32_t op = problem->op_count - 1; op >= NONE; op--) {
        const op_facts *facts = &problem->ops[op == NONE ? problem->opening_op : op];
        for (int32_t i = 0; i < facts->operand_count && !moves->line->failed; i++) {
            if (facts->operands[i].needs == NONE && !send_away(moves, facts->operands[i].tensor)) {
                return facts->operands[i].tensor;
            }
        }
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (moves->line->tensors[tensor].violates_override) {
            return tensor;
        }
    }
    return NONE;
}

int32_t schedule_as_overridden(run_schedule *schedule, const planning_problem *problem)
{
    schedule_in_order(schedule, problem, NULL);
    if (problem->request->override_count == 0) {
        return NONE;
    }
    timeline line = {0};
    mover moves = {.line = &line};
    timeline_load(&line, schedule, SEED_BUCKET_COUNT);
    int32_t stuck = line.failed ? NONE : send_all_away(&moves);
    schedule->failed |= line.failed;
    if (stuck == NONE) {
        timeline_store(&line, schedule);
    }
    timeline_release(&line);
    return stuck;
}
