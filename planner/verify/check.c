/* The checker takes a plan's tasks in order, and follows which copies of each tensor survive in each
 * tier. It trusts nothing in the plan, and uses no code of the search, so that a mistake there cannot hide
 * itself. */
#include "planner/verify/check.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/memory.h"
#include "planner/verify/byte_owners.h"

enum { NOBODY = -1 };

typedef struct {
    int64_t at;
    int32_t version;
    bool intact;
} tensor_copy;

/* The contents of one tier. A task can only use the last copy of a tensor there, so no other is followed. */
typedef struct {
    memory_tier tier;
    int64_t budget_bytes;
    bool addressed;
    tensor_copy *copies;
    int64_t *layout_offsets; /* where each tensor is listed to lie between steps, or NO_OFFSET */
    byte_owners owners;      /* each is a tensor's index plus 1; some are of copies that have since moved */
} tier_contents;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    trainrt_error *error;
    tier_contents tiers[TIER_COUNT];
    int32_t *final_versions;
    int32_t *seen_versions; /* op by op: of its reads, then of its updates */
    int32_t *first_seen;    /* by op: where its versions begin */
    bool *has_run;
    bool uses_disk;
} checker;

static trainrt_status fail_on(const checker *self, int32_t tensor, const char *fault)
{
    return FAIL(self->error, TRAINRT_INVALID, "tensor %d (%s) %s", tensor, self->trace->tensors[tensor].name,
                fault);
}

/* The same, with the name of a tier between the two parts of the fault. */
static trainrt_status fail_in(const checker *self, int32_t tensor, const char *before, memory_tier tier,
                              const char *after)
{
    return FAIL(self->error, TRAINRT_INVALID, "tensor %d (%s) %s%s%s", tensor,
                self->trace->tensors[tensor].name, before, tier_names[tier], after);
}

/* `tensor` is NOBODY for a workspace. */
static trainrt_status overwrite(checker *self, tier_contents *memory, int32_t tensor, int64_t at,
                                int64_t bytes)
{
    if (at < 0 || at > memory->budget_bytes - bytes) {
        return FAIL(self->error, TRAINRT_INVALID,
                    "%" PRId64 " bytes at %" PRId64 " are outside the %s budget of %" PRId64, bytes, at,
                    tier_names[memory->tier], memory->budget_bytes);
    }
    if (at % self->trace->alignment) {
        return FAIL(self->error, TRAINRT_INVALID, "%s offset %" PRId64 " is not a multiple of %" PRId64,
                    tier_names[memory->tier], at, self->trace->alignment);
    }
    if (!byte_owners_claim(&memory->owners, at, at + bytes, tensor + 1)) {
        return FAIL_OUT_OF_MEMORY(self->error);
    }
    for (int32_t i = 0; i < memory->owners.displaced_count; i++) {
        int32_t lost = memory->owners.displaced[i] - 1;
        if (trace_is_own_file(self->trace, lost, memory->tier)) {
            return fail_on(self, lost, "lies in its own file, so nothing may take its place");
        }
        tensor_copy *copy = &memory->copies[lost];
        copy->intact &= copy->at >= at + bytes || at - copy->at >= self->trace->tensors[lost].bytes;
    }
    return TRAINRT_OK;
}

static trainrt_status place(checker *self, tier_contents *memory, int32_t tensor, int64_t at, int32_t version)
{
    int64_t bytes = self->trace->tensors[tensor].bytes;
    if (memory->addressed && bytes > 0) {
        TRY(overwrite(self, memory, tensor, at, bytes));
    }
    memory->copies[tensor] = (tensor_copy){at, version, true};
    return TRAINRT_OK;
}

static trainrt_status check_tensor_index(const checker *self, int32_t tensor)
{
    if (tensor < 0 || tensor >= self->trace->tensor_count) {
        return FAIL(self->error, TRAINRT_INVALID, "there is no tensor %d: the trace has %d", tensor,
                    self->trace->tensor_count);
    }
    return TRAINRT_OK;
}

static bool is_listed(const checker *self, memory_tier tier, int32_t tensor)
{
    return self->tiers[tier].layout_offsets[tensor] != NO_OFFSET;
}

/* Whether a tensor's place in a tier is good when the step begins. plan_uses_disk has the rule for state. */
static bool may_start_in(const checker *self, memory_tier tier, int32_t tensor)
{
    const trace_tensor *described = &self->trace->tensors[tensor];
    if (!kind_is_state(described->kind)) {
        return described->kind == TRAINRT_INPUT && tier == TIER_HOST;
    }
    if (!self->tiers[tier].addressed && tier == TIER_DISK) {
        return trace_is_own_file(self->trace, tensor, tier);
    }
    return tier == TIER_DEVICE || described->constant || !is_listed(self, TIER_DEVICE, tensor) ||
           (self->uses_disk && self->tiers[tier].addressed);
}

static trainrt_status check_place(checker *self, memory_tier tier, plan_place listed)
{
    TRY(check_tensor_index(self, listed.tensor));
    tier_contents *memory = &self->tiers[tier];
    bool holds_inputs = tier == TIER_HOST;
    trainrt_kind kind = self->trace->tensors[listed.tensor].kind;
    if (!kind_is_state(kind) && !(holds_inputs && kind == TRAINRT_INPUT)) {
        return fail_on(self, listed.tensor, holds_inputs ? "is neither state nor an input" : "is not state");
    }
    if (memory->layout_offsets[listed.tensor] != NO_OFFSET) {
        return fail_on(self, listed.tensor, "is listed twice");
    }
    if (tier == TIER_DISK && !link_has_disk(&self->trace->link)) {
        return FAIL(self->error, TRAINRT_INVALID, "the trace has no disk");
    }
    if (listed.at < 0) {
        return fail_on(self, listed.tensor, "has a negative offset");
    }
    memory->layout_offsets[listed.tensor] = listed.at;
    if (!may_start_in(self, tier, listed.tensor)) {
        return TRAINRT_OK;
    }
    TRY(place(self, memory, listed.tensor, listed.at, 0));
    if (memory->owners.displaced_count > 0) {
        return fail_on(self, listed.tensor, "overlaps an earlier one");
    }
    return TRAINRT_OK;
}

static trainrt_status check_layout(checker *self, memory_tier tier)
{
    const plan_layout *layout = &self->plan->layout;
    if (!self->tiers[tier].addressed) {
        for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
            self->tiers[tier].copies[tensor].intact = may_start_in(self, tier, tensor);
        }
        return TRAINRT_OK;
    }
    for (int32_t i = 0; i < layout->counts[tier]; i++) {
        trainrt_status status = check_place(self, tier, layout->places[tier][i]);
        if (status != TRAINRT_OK) {
            error_add_context(self->error, "%s[%d]", layout_keys[tier], i);
            return status;
        }
    }
    return TRAINRT_OK;
}

static trainrt_status check_copy(checker *self, const plan_task *task)
{
    TRY(check_tensor_index(self, task->index));
    if (!self->trace->link.present) {
        return FAIL(self->error, TRAINRT_INVALID, "the trace has no link to copy over");
    }
    const task_kind_traits *traits = &task_kinds[task->kind];
    if (traits->queue == QUEUE_DISK && !link_has_disk(&self->trace->link)) {
        return FAIL(self->error, TRAINRT_INVALID, "the trace has no disk");
    }
    if (trace_is_own_file(self->trace, task->index, traits->to)) {
        return fail_in(self, task->index, "lies in its own file, so nothing may copy it to the ", traits->to,
                       "");
    }
    tensor_copy source = self->tiers[traits->from].copies[task->index];
    if (!source.intact) {
        return traits->from == TIER_DEVICE ? fail_on(self, task->index, "is not on the device")
                                           : fail_in(self, task->index, "has no ", traits->from, " copy");
    }
    return place(self, &self->tiers[traits->to], task->index, task->at, source.version);
}

static int32_t operand_at(const trace_op *op, int32_t index)
{
    return index < op->reads.count ? op->reads.ids[index] : op->updates.ids[index - op->reads.count];
}

static trainrt_status check_operands(const checker *self, const trace_op *op, const int32_t *versions)
{
    for (int32_t i = 0; i < op->reads.count + op->updates.count; i++) {
        int32_t tensor = operand_at(op, i);
        tensor_copy copy = self->tiers[TIER_DEVICE].copies[tensor];
        if (!copy.intact) {
            return fail_on(self, tensor, "is not on the device");
        }
        if (copy.version != versions[i]) {
            return FAIL(self->error, TRAINRT_INVALID, "tensor %d (%s) is at version %d, not %d", tensor,
                        self->trace->tensors[tensor].name, copy.version, versions[i]);
        }
    }
    return TRAINRT_OK;
}

/* Whether a run may destroy `read`: an inplace partner lies at its offset, and nothing else lies on it. */
static bool is_taken_over(const checker *self, const plan_task *task, int32_t read)
{
    const trainrt_trace *trace = self->trace;
    const trace_op *op = &trace->ops[task->index];
    int64_t start = self->tiers[TIER_DEVICE].copies[read].at;
    int64_t end = start + trace->tensors[read].bytes;
    if (tensor_list_has(op->updates, read) ||
        (op->workspace_bytes > 0 && task->at < end && start < task->at + op->workspace_bytes)) {
        return false;
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        int32_t written = op->writes.ids[i];
        int64_t at = self->tiers[TIER_DEVICE].copies[written].at;
        int64_t bytes = trace->tensors[written].bytes;
        bool allowed = bytes == 0 || at >= end || at + bytes <= start;
        for (int32_t k = 0; !allowed && k < op->inplace_count; k++) {
            allowed = at == start && op->inplace[k].written == written && op->inplace[k].read == read;
        }
        if (!allowed) {
            return false;
        }
    }
    return true;
}

static trainrt_status check_results(checker *self, const plan_task *task)
{
    const trace_op *op = &self->trace->ops[task->index];
    for (int32_t i = 0; i < op->writes.count; i++) {
        TRY(place(self, &self->tiers[TIER_DEVICE], op->writes.ids[i],
                  self->plan->offsets[task->first_offset + i], 0));
    }
    if (op->workspace_bytes > 0) {
        if (task->at == NO_OFFSET) {
            return FAIL(self->error, TRAINRT_INVALID, "\"workspace\" is missing");
        }
        TRY(overwrite(self, &self->tiers[TIER_DEVICE], NOBODY, task->at, op->workspace_bytes));
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        if (!self->tiers[TIER_DEVICE].copies[op->writes.ids[i]].intact) {
            return fail_on(self, op->writes.ids[i], "overlaps another operand");
        }
    }
    for (int32_t i = 0; i < op->reads.count + op->updates.count; i++) {
        int32_t tensor = operand_at(op, i);
        if (!self->tiers[TIER_DEVICE].copies[tensor].intact && !is_taken_over(self, task, tensor)) {
            return fail_on(self, tensor, "overlaps another operand");
        }
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        self->tiers[TIER_DEVICE].copies[op->updates.ids[i]].version++;
    }
    return TRAINRT_OK;
}

static trainrt_status check_run(checker *self, const plan_task *task)
{
    const trace_op *op = &self->trace->ops[task->index];
    if (op->once && self->has_run[task->index]) {
        return FAIL(self->error, TRAINRT_INVALID, "it may run only once");
    }
    self->has_run[task->index] = true;
    if (task->offset_count != op->writes.count || task->first_offset < 0 ||
        task->first_offset > self->plan->offset_count - task->offset_count) {
        return FAIL(self->error, TRAINRT_INVALID,
                    "\"at\" needs one offset for each of the %d tensors written", op->writes.count);
    }
    TRY(check_operands(self, op, &self->seen_versions[self->first_seen[task->index]]));
    return check_results(self, task);
}

static trainrt_status check_task(checker *self, const plan_task *task)
{
    if ((unsigned)task->kind >= TASK_KIND_COUNT) {
        return FAIL(self->error, TRAINRT_INVALID, "its kind is unknown");
    }
    if (task_kind_copies(task->kind)) {
        return check_copy(self, task);
    }
    if (task->index < 0 || task->index >= self->trace->op_count) {
        return FAIL(self->error, TRAINRT_INVALID, "there is no op %d: the trace has %d", task->index,
                    self->trace->op_count);
    }
    trainrt_status status = check_run(self, task);
    if (status != TRAINRT_OK) {
        error_add_context(self->error, "op %d (%s)", task->index, self->trace->ops[task->index].name);
    }
    return status;
}

static bool is_final(const checker *self, const tier_contents *memory, int32_t tensor)
{
    return memory->copies[tensor].intact && memory->copies[tensor].version == self->final_versions[tensor];
}

static bool ends_in_place(const checker *self, const tier_contents *memory, int32_t tensor)
{
    return is_final(self, memory, tensor) &&
           (!memory->addressed || (memory->layout_offsets[tensor] != NO_OFFSET &&
                                   memory->copies[tensor].at == memory->layout_offsets[tensor]));
}

/* State ends up to date in every tier that lists it. If none does, it ends on the host or lies in its own
 * file. An output ends in any tier. */
static trainrt_status check_tensor_end(const checker *self, int32_t tensor)
{
    trainrt_kind kind = self->trace->tensors[tensor].kind;
    bool has_home = self->trace->tensors[tensor].in_file;
    bool survives = false;
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        has_home |= is_listed(self, tier, tensor);
        survives |= is_final(self, &self->tiers[tier], tensor);
    }
    for (memory_tier tier = 0; kind_is_state(kind) && tier < TIER_COUNT; tier++) {
        bool belongs = has_home ? is_listed(self, tier, tensor) : tier == TIER_HOST;
        if (belongs && !ends_in_place(self, &self->tiers[tier], tensor)) {
            return tier == TIER_DEVICE
                       ? fail_on(self, tensor, "does not end up to date where it began on the device")
                       : fail_in(self, tensor, "does not end up to date at its place on the ", tier, "");
        }
    }
    if (kind == TRAINRT_OUTPUT && !survives) {
        return fail_on(self, tensor, "is an output, but is lost by the end");
    }
    return TRAINRT_OK;
}

static trainrt_status check_end(const checker *self)
{
    const trainrt_trace *trace = self->trace;
    for (int32_t op = 0; op < trace->op_count; op++) {
        if (!self->has_run[op]) {
            return FAIL(self->error, TRAINRT_INVALID, "op %d (%s) never runs", op, trace->ops[op].name);
        }
    }
    for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
        TRY(check_tensor_end(self, tensor));
    }
    return TRAINRT_OK;
}

static trainrt_status check_all(checker *self)
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        if (self->tiers[tier].budget_bytes < 0) {
            return FAIL(self->error, TRAINRT_INVALID, "a budget is negative");
        }
        TRY(check_layout(self, tier));
    }
    for (int32_t i = 0; i < self->plan->task_count; i++) {
        trainrt_status status = check_task(self, &self->plan->tasks[i]);
        if (status != TRAINRT_OK) {
            error_add_context(self->error, "steps[%d]", i);
            return status;
        }
    }
    for (int32_t i = 0; i < self->plan->choice_count; i++) {
        if (check_tensor_index(self, self->plan->choices[i].tensor) != TRAINRT_OK) {
            error_add_context(self->error, "decisions");
            return TRAINRT_INVALID;
        }
    }
    return check_end(self);
}

static bool prepare_tier(checker *self, memory_tier tier)
{
    int32_t tensor_count = self->trace->tensor_count;
    tier_contents *memory = &self->tiers[tier];
    memory->tier = tier;
    memory->budget_bytes = self->plan->budget_bytes[tier];
    memory->addressed = plan_has_offsets(self->plan, tier);
    memory->copies = NEW_ARRAY(tensor_copy, tensor_count);
    memory->layout_offsets = NEW_ARRAY(int64_t, tensor_count);
    for (int32_t i = 0; memory->layout_offsets && i < tensor_count; i++) {
        memory->layout_offsets[i] = NO_OFFSET;
    }
    return memory->copies && memory->layout_offsets;
}

static void release_tier(tier_contents *memory)
{
    memory_free(memory->copies);
    memory_free(memory->layout_offsets);
    byte_owners_release(&memory->owners);
}

static bool record_versions(checker *self)
{
    for (int32_t index = 0; index < self->trace->op_count; index++) {
        const trace_op *op = &self->trace->ops[index];
        self->first_seen[index + 1] = self->first_seen[index] + op->reads.count + op->updates.count;
    }
    self->seen_versions = NEW_ARRAY(int32_t, self->first_seen[self->trace->op_count]);
    if (!self->seen_versions) {
        return false;
    }
    for (int32_t index = 0; index < self->trace->op_count; index++) {
        const trace_op *op = &self->trace->ops[index];
        int32_t *seen = &self->seen_versions[self->first_seen[index]];
        for (int32_t i = 0; i < op->reads.count + op->updates.count; i++) {
            seen[i] = self->final_versions[operand_at(op, i)];
        }
        for (int32_t i = 0; i < op->updates.count; i++) {
            self->final_versions[op->updates.ids[i]]++;
        }
    }
    return true;
}

trainrt_status plan_check(const trainrt_trace *trace, const trainrt_plan *plan, trainrt_error *error)
{
    checker self = {
        .trace = trace,
        .plan = plan,
        .error = error,
        .final_versions = NEW_ARRAY(int32_t, trace->tensor_count),
        .first_seen = NEW_ARRAY(int32_t, trace->op_count + 1),
        .has_run = NEW_ARRAY(bool, trace->op_count),
        .uses_disk = plan_uses_disk(plan),
    };
    bool ready = self.final_versions && self.first_seen && self.has_run && record_versions(&self);
    for (memory_tier tier = 0; ready && tier < TIER_COUNT; tier++) {
        ready = prepare_tier(&self, tier);
    }
    trainrt_status status = ready ? check_all(&self) : FAIL_OUT_OF_MEMORY(error);
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        release_tier(&self.tiers[tier]);
    }
    memory_free(self.final_versions);
    memory_free(self.seen_versions);
    memory_free(self.first_seen);
    memory_free(self.has_run);
    return status;
}
