/* A* over the states of the machine. Work starts only when other work ends, which loses nothing. */
#include "tests/planner/exhaustive.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/ranking.h"
#include "planner/format/plan.h"
#include "tests/support/testing.h"

/* The machine has two tiers, so its queues are those of runs, copies out and copies in. */
enum { BUSY_QUEUES = TASK_IN + 1 };

/* Sets are bit masks. It has no padding, so it can be compared and hashed as bytes. */
typedef struct {
    uint16_t started;
    uint16_t on_device; /* or on its way there */
    uint16_t on_host;
    uint16_t resident;
    uint8_t subjects[BUSY_QUEUES]; /* the op or tensor of each queue that is busy */
    uint8_t seconds_left[BUSY_QUEUES];
    uint16_t clock;
} machine;

typedef struct {
    const trainrt_trace *trace;
    const int32_t *order;
    int64_t budget_bytes;
    machine *machines;
    int32_t machine_count;
    int32_t machine_capacity;
    ranked_heap open;
    int32_t open_capacity;
    int32_t *seen; /* a hash table of one more than the index of each machine that has been expanded */
    size_t seen_size;
} exhaustion;

static uint16_t mask_of(tensor_list list)
{
    unsigned mask = 0;
    for (int32_t i = 0; i < list.count; i++) {
        mask |= 1U << list.ids[i];
    }
    return (uint16_t)mask;
}

static unsigned busy_with(const machine *state, task_kind queue)
{
    return state->seconds_left[queue] ? 1U << state->subjects[queue] : 0;
}

static int64_t bytes_of(const exhaustion *self, unsigned tensors)
{
    int64_t bytes = 0;
    for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
        bytes += tensors >> tensor & 1 ? self->trace->tensors[tensor].bytes : 0;
    }
    return bytes;
}

static void offer(exhaustion *self, machine state)
{
    double least_seconds = state.clock + state.seconds_left[TASK_RUN];
    for (int32_t op = 0; op < self->trace->op_count; op++) {
        least_seconds += state.started >> op & 1 ? 0 : self->trace->ops[op].seconds;
    }
    require(RESERVE(self->machines, self->machine_capacity, self->machine_count + 1) &&
                RESERVE(self->open.entries, self->open_capacity, self->open.count + 1),
            "out of memory");
    self->machines[self->machine_count] = state;
    /* Among equals, the one that is furthest on comes first. */
    heap_push(&self->open, least_seconds - 1e-3 * state.clock, self->machine_count++);
}

static unsigned tensors_of_run(const exhaustion *self, const machine *state, bool only_changed)
{
    const trace_op *op = &self->trace->ops[state->subjects[TASK_RUN]];
    unsigned tensors = mask_of(op->writes) | mask_of(op->updates) | (only_changed ? 0U : mask_of(op->reads));
    return state->seconds_left[TASK_RUN] ? tensors : 0;
}

/* Starts work that needs room for `added`, once for each least set of tensors whose
 * dropping makes that room. */
static void start(exhaustion *self, machine state, task_kind queue, int32_t subject, double seconds,
                  unsigned added)
{
    state.subjects[queue] = (uint8_t)subject;
    state.seconds_left[queue] = (uint8_t)lround(seconds);
    unsigned held =
        tensors_of_run(self, &state, false) | busy_with(&state, TASK_OUT) | busy_with(&state, TASK_IN);
    unsigned droppable = state.on_device & ~held;
    unsigned wanted = state.on_device | added;
    int64_t over_bytes = bytes_of(self, wanted) - self->budget_bytes;
    for (unsigned dropped = over_bytes > 0 ? droppable : 0;; dropped = (dropped - 1) & droppable) {
        int64_t spare_bytes = bytes_of(self, dropped) - over_bytes;
        bool least = spare_bytes >= 0;
        for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
            least &= !(dropped >> tensor & 1) || self->trace->tensors[tensor].bytes > spare_bytes;
        }
        state.on_device = (uint16_t)(wanted & ~dropped);
        if (least) {
            offer(self, state);
        }
        if (dropped == 0) {
            return;
        }
    }
}

static bool may_run(const exhaustion *self, const machine *state, int32_t index)
{
    const trace_op *op = &self->trace->ops[index];
    unsigned needed = mask_of(op->reads) | mask_of(op->updates);
    bool allowed = !(needed & ~(state->on_device & ~busy_with(state, TASK_IN))) &&
                   !(mask_of(op->updates) & busy_with(state, TASK_OUT));
    for (int32_t other = 0; other < self->trace->op_count; other++) {
        allowed &= !(mask_of(self->trace->ops[other].updates) & needed) ||
                   (state->started >> other & 1) == (other < index);
    }
    if (state->started >> index & 1) {
        return allowed && !op->once && (mask_of(op->writes) & ~state->on_device);
    }
    return allowed && (!self->order || self->order[__builtin_popcount(state->started)] == index);
}

static void advance(exhaustion *self, machine state)
{
    int seconds = UINT8_MAX;
    for (int queue = 0; queue < BUSY_QUEUES; queue++) {
        seconds = state.seconds_left[queue] && state.seconds_left[queue] < seconds ? state.seconds_left[queue]
                                                                                   : seconds;
    }
    if (seconds == UINT8_MAX) {
        return;
    }
    state.on_host = (uint16_t)(state.on_host |
                               (state.seconds_left[TASK_OUT] == seconds ? busy_with(&state, TASK_OUT) : 0));
    for (int queue = 0; queue < BUSY_QUEUES; queue++) {
        state.seconds_left[queue] =
            (uint8_t)(state.seconds_left[queue] ? state.seconds_left[queue] - seconds : 0);
        state.subjects[queue] = state.seconds_left[queue] ? state.subjects[queue] : 0;
    }
    state.clock = (uint16_t)(state.clock + seconds);
    offer(self, state);
}

static void expand(exhaustion *self, machine state)
{
    const trainrt_trace *trace = self->trace;
    for (int32_t op = 0; !state.seconds_left[TASK_RUN] && op < trace->op_count; op++) {
        if (may_run(self, &state, op)) {
            machine next = state;
            next.started = (uint16_t)(next.started | 1U << op);
            next.on_host &= (uint16_t)~mask_of(trace->ops[op].updates);
            start(self, next, TASK_RUN, op, trace->ops[op].seconds, mask_of(trace->ops[op].writes));
        }
    }
    unsigned storable = state.on_device & ~(state.on_host | tensors_of_run(self, &state, true));
    for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
        int64_t bytes = trace->tensors[tensor].bytes;
        if (!state.seconds_left[TASK_OUT] && storable >> tensor & 1) {
            start(self, state, TASK_OUT, tensor, link_seconds(&trace->link, TASK_OUT, bytes), 0);
        }
        if (!state.seconds_left[TASK_IN] && (state.on_host & ~state.on_device) >> tensor & 1) {
            start(self, state, TASK_IN, tensor, link_seconds(&trace->link, TASK_IN, bytes), 1U << tensor);
        }
    }
    advance(self, state);
}

static int32_t *find_slot(const exhaustion *self, const machine *state)
{
    uint64_t words[2] = {0};
    memcpy(words, state, offsetof(machine, clock));
    size_t slot = random_at(random_at(words[0], 0), words[1]) % self->seen_size;
    while (self->seen[slot] &&
           memcmp(&self->machines[self->seen[slot] - 1], state, offsetof(machine, clock)) != 0) {
        slot = (slot + 1) % self->seen_size;
    }
    return &self->seen[slot];
}

static double search(exhaustion *self, unsigned state_tensors)
{
    size_t expanded = 0;
    while (self->open.count > 0) {
        int32_t index = heap_pop(&self->open).id;
        machine state = self->machines[index];
        bool idle =
            !state.seconds_left[TASK_RUN] && !state.seconds_left[TASK_OUT] && !state.seconds_left[TASK_IN];
        unsigned at_home = (state.resident & state.on_device) | (~(unsigned)state.resident & state.on_host);
        if (idle && state.started + 1 == 1 << self->trace->op_count && !(state_tensors & ~at_home)) {
            return state.clock;
        }
        int32_t *slot = find_slot(self, &state);
        if (!*slot || self->machines[*slot - 1].clock > state.clock) {
            *slot = index + 1;
            require(++expanded < self->seen_size / 2, "the trace is too large to search");
            expand(self, state);
        }
    }
    return HUGE_VAL;
}

double exhaustive_seconds(const trainrt_trace *trace, int64_t budget_bytes, const int32_t *order)
{
    exhaustion self = {.trace = trace, .order = order, .budget_bytes = budget_bytes, .seen_size = 1 << 21};
    self.seen = NEW_ARRAY(int32_t, (int64_t)self.seen_size);
    require(self.seen, "out of memory");
    unsigned state_tensors = 0;
    unsigned inputs = 0;
    for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
        state_tensors |= (unsigned)kind_is_state(trace->tensors[tensor].kind) << tensor;
        inputs |= (unsigned)(trace->tensors[tensor].kind == TRAINRT_INPUT) << tensor;
    }
    for (unsigned resident = 0; resident <= state_tensors; resident++) {
        if (!(resident & ~state_tensors) && bytes_of(&self, resident) <= budget_bytes) {
            offer(&self, (machine){.on_device = (uint16_t)resident,
                                   .on_host = (uint16_t)(inputs | (state_tensors & ~resident)),
                                   .resident = (uint16_t)resident});
        }
    }
    double seconds = search(&self, state_tensors);
    memory_free(self.seen);
    memory_free(self.machines);
    memory_free(self.open.entries);
    return seconds;
}
