/* Deriving the search's form of a trace. */
#include "planner/schedule/problem.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/size.h"

typedef struct {
    planning_problem *problem;
    tensor_access *operands;
    int32_t *versions;
    int32_t *slots; /* where each tensor last went in `operands` */
    bool *paired;   /* by operand */
} problem_builder;

static void describe_tensors(planning_problem *problem)
{
    const trainrt_trace *trace = problem->trace;
    for (int32_t index = 0; index < trace->tensor_count; index++) {
        const trace_tensor *tensor = &trace->tensors[index];
        bool is_state = kind_is_state(tensor->kind);
        bool is_input = tensor->kind == TRAINRT_INPUT;
        bool may_swap = trace->link.present && (problem->may_swap || is_input) && tensor->bytes > 0;
        tensor_residency state_residency = may_swap ? RESIDENCY_EITHER : RESIDENCY_DEVICE;
        problem->tensors[index] = (tensor_facts){
            .bytes = size_round_up(tensor->bytes, trace->alignment),
            .fixed = location_nowhere(),
            .away_op = NONE,
            .residency = is_state ? state_residency : (is_input ? RESIDENCY_HOST : RESIDENCY_TRANSIENT),
            .is_state = is_state,
            .has_host_copy = tensor->constant && !problem->request->state_layout,
            .in_file = tensor->in_file,
            .may_swap = may_swap,
            .may_replay = problem->may_replay && !is_state && !is_input,
        };
    }
    for (int32_t op = 0; op < trace->op_count; op++) {
        for (int32_t i = 0; i < trace->ops[op].updates.count; i++) {
            tensor_facts *updated = &problem->tensors[trace->ops[op].updates.ids[i]];
            updated->final_version++;
            updated->may_swap &= problem->may_swap;
        }
    }
}

static void add_operand(problem_builder *builder, int32_t op, int32_t tensor, int32_t needs, int32_t leaves)
{
    planning_problem *problem = builder->problem;
    op_facts *facts = &problem->ops[op];
    if (builder->slots[tensor] >= problem->operand_count - facts->operand_count) {
        return;
    }
    builder->slots[tensor] = problem->operand_count;
    builder->operands[problem->operand_count++] = (tensor_access){tensor, needs, leaves, NONE};
    builder->versions[tensor] = leaves;
    facts->operand_count++;
    if (needs != leaves) {
        problem->tensors[tensor].producers[leaves] = op;
        facts->may_replay &= problem->tensors[tensor].residency == RESIDENCY_TRANSIENT;
    }
}

/* Links each inplace pair: a tensor that is read may give its place to one written tensor. With
 * `only_single`, a written tensor that already has a partner gets no second one. */
static void pair_operands(problem_builder *builder, int32_t op, bool only_single)
{
    const trace_op *traced = &builder->problem->trace->ops[op];
    op_facts *facts = &builder->problem->ops[op];
    int32_t first = (int32_t)(facts->operands - builder->operands);
    for (int32_t i = 0; i < traced->inplace_count; i++) {
        int32_t slot = builder->slots[traced->inplace[i].read];
        tensor_access *read = &builder->operands[slot];
        tensor_access *written = &builder->operands[builder->slots[traced->inplace[i].written]];
        bool empty = !builder->problem->tensors[read->tensor].bytes ||
                     !builder->problem->tensors[written->tensor].bytes;
        if (empty || builder->paired[slot] || read->needs != read->leaves ||
            (only_single && written->partner != NONE)) {
            continue;
        }
        builder->paired[slot] = true;
        read->partner = written->partner;
        written->partner = slot - first;
        facts->has_partners = true;
    }
}

int32_t problem_best_partner(const planning_problem *problem, const op_facts *op, int32_t created)
{
    int32_t best = op->operands[created].partner;
    for (int32_t i = best; i != NONE; i = op->operands[i].partner) {
        if (problem->tensors[op->operands[i].tensor].bytes >
            problem->tensors[op->operands[best].tensor].bytes) {
            best = i;
        }
    }
    return best;
}

static int64_t least_bytes(const planning_problem *problem, const op_facts *op)
{
    int64_t total = op->workspace_bytes;
    for (int32_t i = 0; i < op->operand_count; i++) {
        int64_t bytes = problem->tensors[op->operands[i].tensor].bytes;
        int32_t partner = op->operands[i].needs == NONE ? problem_best_partner(problem, op, i) : NONE;
        total += bytes;
        total -= partner == NONE ? 0 : size_min(bytes, problem->tensors[op->operands[partner].tensor].bytes);
    }
    return total;
}

static void describe_op(problem_builder *builder, int32_t op)
{
    planning_problem *problem = builder->problem;
    const trace_op *traced = &problem->trace->ops[op];
    op_facts *facts = &problem->ops[op];
    *facts = (op_facts){
        .operands = &builder->operands[problem->operand_count],
        .may_replay = problem->may_replay && !traced->once,
        .seconds = traced->seconds,
        .workspace_bytes = size_round_up(traced->workspace_bytes, problem->trace->alignment),
    };
    for (int32_t i = 0; i < traced->updates.count; i++) {
        int32_t tensor = traced->updates.ids[i];
        add_operand(builder, op, tensor, builder->versions[tensor], builder->versions[tensor] + 1);
    }
    for (int32_t i = 0; i < traced->reads.count; i++) {
        int32_t tensor = traced->reads.ids[i];
        add_operand(builder, op, tensor, builder->versions[tensor], builder->versions[tensor]);
    }
    for (int32_t i = 0; i < traced->writes.count; i++) {
        add_operand(builder, op, traced->writes.ids[i], NONE, 0);
    }
    pair_operands(builder, op, true);
    pair_operands(builder, op, false);
    facts->least_bytes = least_bytes(problem, facts);
    problem->compute_seconds += traced->seconds;
    if (facts->least_bytes > problem->ops[problem->largest_op].least_bytes) {
        problem->largest_op = op;
    }
}

static void describe_ops(problem_builder *builder, int32_t *producers)
{
    planning_problem *problem = builder->problem;
    problem->ops[problem->opening_op].operands = builder->operands;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        builder->slots[tensor] = NONE;
        problem->tensors[tensor].producers = producers;
        producers += problem->tensors[tensor].final_version + 1;
        if (problem->tensors[tensor].residency != RESIDENCY_TRANSIENT) {
            add_operand(builder, problem->opening_op, tensor, NONE, 0);
        }
    }
    for (int32_t op = 0; op < problem->op_count; op++) {
        describe_op(builder, op);
    }
    problem->ops[problem->closing_op].operands = &builder->operands[problem->operand_count];
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (problem->tensors[tensor].is_state || problem->trace->tensors[tensor].kind == TRAINRT_OUTPUT) {
            int32_t version = builder->versions[tensor];
            add_operand(builder, problem->closing_op, tensor, version, version);
        }
    }
}

static trainrt_status fix_offsets(planning_problem *problem, const plan_layout *layout, memory_tier tier,
                                  trainrt_error *error)
{
    for (int32_t i = 0; i < layout->counts[tier]; i++) {
        plan_place place = layout->places[tier][i];
        if (place.tensor < 0 || place.tensor >= problem->tensor_count ||
            !problem->tensors[place.tensor].is_state) {
            return FAIL(error, TRAINRT_INVALID, "the state layout lists tensor %d, which is not state",
                        place.tensor);
        }
        if (place.at < 0 || place.at > LARGEST_TOTAL_BYTES || place.at % problem->trace->alignment) {
            return FAIL(error, TRAINRT_INVALID, "the state layout puts %s at the bad offset %" PRId64,
                        problem->trace->tensors[place.tensor].name, place.at);
        }
        if (!trace_is_own_file(problem->trace, place.tensor, tier)) {
            problem->tensors[place.tensor].fixed.at[tier] = place.at;
        }
    }
    return TRAINRT_OK;
}

static trainrt_status follow_layout(planning_problem *problem, const plan_layout *layout,
                                    trainrt_error *error)
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        TRY(fix_offsets(problem, layout, tier, error));
    }
    for (int32_t index = 0; index < problem->tensor_count; index++) {
        tensor_facts *tensor = &problem->tensors[index];
        const trace_tensor *traced = &problem->trace->tensors[index];
        if (!tensor->is_state) {
            continue;
        }
        bool has_home = location_slowest_tier(&tensor->fixed) != TIER_DEVICE || traced->in_file;
        if (tensor->fixed.at[TIER_DEVICE] == NO_OFFSET && !has_home) {
            return FAIL(error, TRAINRT_INVALID, "the state layout has no place for %s", traced->name);
        }
        tensor->residency = tensor->fixed.at[TIER_DEVICE] != NO_OFFSET ? RESIDENCY_DEVICE : RESIDENCY_HOST;
        tensor->has_host_copy = traced->constant && has_home;
        int32_t place_count = 0;
        for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
            place_count += tensor->fixed.at[tier] != NO_OFFSET;
        }
        if (place_count > 1 && !traced->constant) {
            return FAIL(error, TRAINRT_INVALID,
                        "the state layout has two places for %s, which is not constant", traced->name);
        }
    }
    return TRAINRT_OK;
}

void problem_set_budgets(planning_problem *problem, const int64_t budget_bytes[TIER_COUNT])
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        problem->budget_bytes[tier] = size_min(budget_bytes[tier], UNLIMITED_BYTES);
    }
    problem->budget_bytes[TIER_DEVICE] -= problem->budget_bytes[TIER_DEVICE] % problem->trace->alignment;
}

trainrt_status problem_prepare(planning_problem *problem, const trainrt_trace *trace,
                               const planner_request *request, allowed_techniques techniques,
                               trainrt_error *error)
{
    *problem = (planning_problem){
        .trace = trace,
        .request = request,
        .op_count = trace->op_count,
        .tensor_count = trace->tensor_count,
        .opening_op = trace->op_count,
        .closing_op = trace->op_count + 1,
        .may_swap = (techniques & ALLOW_SWAP) && trace->link.present,
        .may_replay = (techniques & ALLOW_REPLAY) != 0,
    };
    problem_set_budgets(problem, request->budget_bytes);
    int64_t most_operands = 2 * (int64_t)trace->tensor_count;
    int64_t most_versions = trace->tensor_count;
    for (int32_t op = 0; op < trace->op_count; op++) {
        most_operands +=
            trace->ops[op].reads.count + trace->ops[op].writes.count + trace->ops[op].updates.count;
        most_versions += trace->ops[op].updates.count;
    }
    array_pool *pool = &problem->pool;
    problem->ops = TAKE(pool, op_facts, trace->op_count + 2);
    problem->tensors = TAKE(pool, tensor_facts, trace->tensor_count);
    int32_t *producers = TAKE(pool, int32_t, most_versions);
    problem_builder builder = {
        .problem = problem,
        .operands = TAKE(pool, tensor_access, most_operands),
        .versions = TAKE(pool, int32_t, trace->tensor_count),
        .slots = TAKE(pool, int32_t, trace->tensor_count),
        .paired = TAKE(pool, bool, most_operands),
    };
    if (pool->failed) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    describe_tensors(problem);
    describe_ops(&builder, producers);
    return request->state_layout ? follow_layout(problem, request->state_layout, error) : TRAINRT_OK;
}

/* The bytes of the state that may not leave the device, plus the most that any op needs beside it. */
static int64_t least_with_fixed_state(const planning_problem *problem)
{
    int64_t state_bytes = 0;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        state_bytes += facts->residency == RESIDENCY_DEVICE && !facts->may_swap ? facts->bytes : 0;
    }
    int64_t most_bytes = 0;
    for (int32_t op = 0; op < problem->op_count; op++) {
        int64_t bytes = problem->ops[op].least_bytes;
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            const tensor_facts *facts = &problem->tensors[problem->ops[op].operands[i].tensor];
            bytes -= facts->residency == RESIDENCY_DEVICE && !facts->may_swap ? facts->bytes : 0;
        }
        most_bytes = size_max(most_bytes, bytes);
    }
    return state_bytes + most_bytes;
}

int64_t problem_least_budget(const planning_problem *problem)
{
    int64_t bytes = size_max(problem->ops[problem->largest_op].least_bytes, least_with_fixed_state(problem));
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        bytes = facts->fixed.at[TIER_DEVICE] == NO_OFFSET
                    ? bytes
                    : size_max(bytes, facts->fixed.at[TIER_DEVICE] + facts->bytes);
    }
    return bytes;
}

void problem_release(planning_problem *problem)
{
    pool_release(&problem->pool);
}
