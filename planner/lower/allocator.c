/* Each run first reserves places for all that it needs, and only then are its operands fetched. So a
 * reservation that has to be undone has cost no copy. */
#include "planner/lower/allocator.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/range_map.h"
#include "base/size.h"

typedef struct {
    int64_t at; /* NO_OFFSET if it has no place */
    int64_t resident_at;
    int32_t last_use;
    int32_t locked_run;
    bool loaded;     /* its contents are there; otherwise the place is only reserved */
    bool dirty;      /* the host has no good copy */
    bool given_away; /* its place is that of a result of the current run */
} tensor_place;

typedef struct {
    const run_schedule *schedule;
    const planning_problem *problem;
    const allocator_options *options;
    trainrt_plan *plan;
    tensor_place *places; /* by tensor, and one more for the workspace */
    range_map taken;
    int32_t *first_fetches; /* by run, a list of uses that goes on in `next_fetches` */
    int32_t *next_fetches;
    int32_t workspace;
    int32_t run;
    int64_t work;
    bool out_of_memory;
} allocator;

static int64_t bytes_of(const allocator *self, int32_t tensor)
{
    return tensor == self->workspace ? schedule_op(self->schedule, self->run)->workspace_bytes
                                     : self->problem->tensors[tensor].bytes;
}

static void emit(allocator *self, task_kind kind, int32_t index, int64_t at)
{
    self->out_of_memory |= !plan_add_task(self->plan, kind, index, at);
}

static void occupy(allocator *self, int32_t tensor, int64_t at)
{
    int64_t bytes = bytes_of(self, tensor);
    self->places[tensor].at = at;
    self->work += WORK_OCCUPY + self->taken.count / RANGES_PER_WORK;
    if (bytes > 0) {
        self->out_of_memory |= !range_map_claim(&self->taken, (byte_range){at, at + bytes, tensor});
    }
}

static void vacate(allocator *self, int32_t tensor)
{
    tensor_place *place = &self->places[tensor];
    range_map *taken = &self->taken;
    int32_t index = range_map_find(taken, place->at);
    while (place->at != NO_OFFSET && index < taken->count && taken->ranges[index].owner != tensor &&
           taken->ranges[index].start < place->at + bytes_of(self, tensor)) {
        index++;
    }
    if (index < taken->count && taken->ranges[index].owner == tensor) {
        taken->count--;
        memmove(&taken->ranges[index], &taken->ranges[index + 1],
                (size_t)(taken->count - index) * sizeof(byte_range));
    }
    place->at = NO_OFFSET;
    place->loaded = false;
    place->given_away = false;
}

static void store(allocator *self, int32_t tensor)
{
    tensor_place *place = &self->places[tensor];
    if (place->loaded && place->dirty) {
        emit(self, TASK_OUT, tensor, NO_OFFSET);
        place->dirty = false;
    }
}

static void load(allocator *self, int32_t tensor)
{
    if (!self->places[tensor].loaded) {
        emit(self, TASK_IN, tensor, self->places[tensor].at);
        self->places[tensor].loaded = true;
    }
}

static bool may_evict(const allocator *self, int32_t tensor)
{
    return self->places[tensor].locked_run != self->run &&
           (!self->places[tensor].loaded || self->problem->tensors[tensor].may_swap);
}

static double cost_of(const allocator *self, int32_t tensor)
{
    const tensor_place *place = &self->places[tensor];
    const tensor_use *last = &self->schedule->uses[place->last_use];
    eviction_facts victim = {bytes_of(self, tensor), place->dirty, self->run - last->run,
                             self->schedule->uses[last->next].run - self->run};
    if (self->options->cost) {
        return self->options->cost(&victim);
    }
    /* A dirty tensor is copied twice, out and back. The root of the distance is not tuned. */
    return (double)victim.bytes * (victim.dirty ? 2 : 1) / sqrt(1.0 + victim.runs_to_next_use);
}

/* Evicts what lies in a range, if all of it may be evicted. */
static bool clear(allocator *self, int64_t at, int64_t bytes)
{
    const range_map *taken = &self->taken;
    int32_t first = range_map_find(taken, at);
    for (int32_t i = first; bytes > 0 && i < taken->count && taken->ranges[i].start < at + bytes; i++) {
        if (!may_evict(self, taken->ranges[i].owner)) {
            return false;
        }
    }
    while (bytes > 0 && first < taken->count && taken->ranges[first].start < at + bytes) {
        int32_t victim = taken->ranges[first].owner;
        store(self, victim);
        vacate(self, victim);
    }
    return true;
}

static int64_t free_from(const allocator *self, int32_t index)
{
    return index > 0 ? self->taken.ranges[index - 1].end : 0;
}

static int64_t free_until(const allocator *self, int32_t index)
{
    return index < self->taken.count ? self->taken.ranges[index].start
                                     : self->problem->budget_bytes[TIER_DEVICE];
}

static int64_t tightest_hole(allocator *self, int64_t bytes)
{
    int64_t best_at = NO_OFFSET;
    int64_t best_bytes = INT64_MAX;
    self->work += WORK_HOLE_RANGE * self->taken.count;
    for (int32_t i = 0; i <= self->taken.count; i++) {
        int64_t hole_bytes = free_until(self, i) - free_from(self, i);
        if (hole_bytes >= bytes && hole_bytes < best_bytes) {
            best_at = free_from(self, i);
            best_bytes = hole_bytes;
        }
    }
    return best_at;
}

/* The offset at which `bytes` can be freed by evicting neighbours of the least total cost, or NO_OFFSET. */
static int64_t cheapest_window(allocator *self, int64_t bytes)
{
    const byte_range *ranges = self->taken.ranges;
    int64_t best_at = NO_OFFSET;
    double best_cost = HUGE_VAL;
    double cost = 0;
    self->work += WORK_WINDOW_RANGE * self->taken.count;
    for (int32_t first = 0, past = 0; first <= self->taken.count; first++) {
        if (past <= first) {
            past = first;
            cost = 0;
        }
        while (free_until(self, past) - free_from(self, first) < bytes && past < self->taken.count &&
               may_evict(self, ranges[past].owner)) {
            cost += cost_of(self, ranges[past++].owner);
        }
        if (free_until(self, past) - free_from(self, first) >= bytes && cost < best_cost) {
            best_at = free_from(self, first);
            best_cost = cost;
        }
        cost -= past > first ? cost_of(self, ranges[first].owner) : 0;
    }
    return best_at;
}

static int64_t packed_offset(const allocator *self, int32_t index, bool of_workspace)
{
    const schedule_timing *packed = self->options->packed;
    int32_t block = !packed ? NONE : (of_workspace ? packed->workspace_blocks : packed->use_blocks)[index];
    if (block == NONE ||
        packed->blocks[block].at + packed->blocks[block].bytes > self->problem->budget_bytes[TIER_DEVICE]) {
        return NO_OFFSET;
    }
    return packed->blocks[block].at;
}

static bool reserve(allocator *self, int32_t tensor, int64_t at)
{
    int64_t bytes = bytes_of(self, tensor);
    if (bytes == 0) {
        at = size_max(self->places[tensor].resident_at, 0);
    } else if (at == NO_OFFSET || !clear(self, at, bytes)) {
        at = tightest_hole(self, bytes);
        at = at != NO_OFFSET ? at : cheapest_window(self, bytes);
        if (at == NO_OFFSET || !clear(self, at, bytes)) {
            return false;
        }
    }
    occupy(self, tensor, at);
    return true;
}

/* A result takes an operand's place by holding its offset; the range changes owner once the run is over. */
static bool reserve_use(allocator *self, int32_t use)
{
    const tensor_use *used = &self->schedule->uses[use];
    int64_t at = packed_offset(self, use, false);
    int32_t donor = used->previous == NONE ? schedule_donor(self->schedule, use) : NONE;
    if (donor != NONE) {
        tensor_place *given = &self->places[self->schedule->uses[donor].tensor];
        self->places[used->tensor].at = given->at;
        given->given_away = true;
        return true;
    }
    return self->places[used->tensor].at != NO_OFFSET || reserve(self, used->tensor, at);
}

static void lock_operands(allocator *self, int32_t run)
{
    const op_facts *op = schedule_op(self->schedule, self->run);
    for (int32_t i = 0; i < op->operand_count; i++) {
        self->places[op->operands[i].tensor].locked_run = run;
    }
    self->places[self->workspace].locked_run = run;
}

/* Lays the run's operands side by side from `at`. Each result that may take an operand's place does so. */
static void lay_side_by_side(allocator *self, int64_t at)
{
    const op_facts *op = schedule_op(self->schedule, self->run);
    for (int32_t i = op->operand_count - 1; i >= 0; i--) {
        int32_t tensor = op->operands[i].tensor;
        int32_t partner = op->operands[i].needs == NONE ? problem_best_partner(self->problem, op, i) : NONE;
        int64_t bytes = bytes_of(self, tensor);
        if (partner != NONE) {
            int32_t donor = op->operands[partner].tensor;
            occupy(self, donor, at);
            self->places[donor].given_away = true;
            self->places[tensor].at = at;
            at += size_max(bytes, bytes_of(self, donor));
        } else if (self->places[tensor].at == NO_OFFSET) {
            occupy(self, tensor, bytes ? at : 0);
            at += bytes;
        }
    }
    occupy(self, self->workspace, at);
}

/* The last resort, for when the run's own operands break up the free space: they leave and come back. */
static bool compact(allocator *self)
{
    const op_facts *op = schedule_op(self->schedule, self->run);
    vacate(self, self->workspace);
    for (int32_t i = 0; i < op->operand_count; i++) {
        int32_t tensor = op->operands[i].tensor;
        if (bytes_of(self, tensor) == 0) {
            continue;
        }
        if (self->places[tensor].loaded && !self->problem->tensors[tensor].may_swap) {
            return false;
        }
        store(self, tensor);
        vacate(self, tensor);
    }
    int64_t at = cheapest_window(self, op->least_bytes);
    if (at == NO_OFFSET || !clear(self, at, op->least_bytes)) {
        return false;
    }
    lay_side_by_side(self, at);
    return true;
}

static void prefetch(allocator *self)
{
    for (int32_t use = self->first_fetches[self->run]; use != NONE; use = self->next_fetches[use]) {
        int32_t tensor = self->schedule->uses[use].tensor;
        int64_t bytes = bytes_of(self, tensor);
        int64_t at = self->options->packed ? packed_offset(self, use, false) : tightest_hole(self, bytes);
        if (self->places[tensor].at == NO_OFFSET && at != NO_OFFSET && bytes > 0 &&
            free_until(self, range_map_find(&self->taken, at)) >= at + bytes) {
            occupy(self, tensor, at);
            load(self, tensor);
        }
    }
}

static void finish_run(allocator *self)
{
    const run_schedule *schedule = self->schedule;
    vacate(self, self->workspace);
    for (int32_t use = schedule->runs[self->run].first_use; use < schedule_uses_end(schedule, self->run);
         use++) {
        const tensor_use *used = &schedule->uses[use];
        tensor_place *place = &self->places[used->tensor];
        place->last_use = use;
        if (!schedule_on_device(schedule, use)) {
            continue;
        }
        if (used->previous == NONE) {
            occupy(self, used->tensor, place->at);
            place->loaded = true;
        }
        place->dirty |= used->changes && !self->problem->tensors[used->tensor].has_host_copy;
        if (used->next != NONE && schedule->uses[used->next].swapped) {
            store(self, used->tensor);
        }
        if (place->given_away || schedule_leaves_after(schedule, use)) {
            vacate(self, used->tensor);
            place->dirty = false;
        }
    }
}

static bool allocate_run(allocator *self)
{
    const run_schedule *schedule = self->schedule;
    int32_t first = schedule->runs[self->run].first_use;
    int32_t past = schedule_uses_end(schedule, self->run);
    lock_operands(self, self->run);
    bool reserved = true;
    for (int32_t use = first; reserved && use < past; use++) {
        reserved = reserve_use(self, use);
    }
    reserved = reserved && reserve(self, self->workspace, packed_offset(self, self->run, true));
    if (!reserved && !compact(self)) {
        return false;
    }
    for (int32_t use = first; use < past; use++) {
        if (schedule->uses[use].previous != NONE) {
            load(self, schedule->uses[use].tensor);
        }
    }
    bool has_workspace = bytes_of(self, self->workspace) > 0;
    emit(self, TASK_RUN, schedule->runs[self->run].op,
         has_workspace ? self->places[self->workspace].at : NO_OFFSET);
    for (int32_t use = first; use < past && !self->out_of_memory; use++) {
        if (schedule->uses[use].previous == NONE) {
            self->out_of_memory = !plan_add_offset(self->plan, self->places[schedule->uses[use].tensor].at);
        }
    }
    /* After compacting, a result may reach beyond the range that it has taken over. */
    if (reserved) {
        prefetch(self);
    }
    finish_run(self);
    return true;
}

/* Places the resident state, as it lies when the training step begins. */
static bool open_step(allocator *self)
{
    const run_schedule *schedule = self->schedule;
    plan_layout *layout = &self->plan->layout;
    int64_t top = 0;
    for (int32_t use = 0; use < schedule_uses_end(schedule, 0); use++) {
        int32_t tensor = schedule->uses[use].tensor;
        if (!schedule->resident[tensor]) {
            continue;
        }
        int64_t at = self->problem->tensors[tensor].fixed.at[TIER_DEVICE];
        if (at == NO_OFFSET) {
            at = self->options->packed ? packed_offset(self, use, false) : top;
        }
        if (at == NO_OFFSET || at + bytes_of(self, tensor) > self->problem->budget_bytes[TIER_DEVICE]) {
            return false;
        }
        top = at + bytes_of(self, tensor);
        self->places[tensor].at = self->places[tensor].resident_at = at;
        layout->places[TIER_DEVICE][layout->counts[TIER_DEVICE]++] = (plan_place){tensor, at};
    }
    finish_run(self);
    return true;
}

/* Brings resident state that has moved back to where it began. */
static bool close_step(allocator *self)
{
    const plan_layout *layout = &self->plan->layout;
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        plan_place listed = layout->places[TIER_DEVICE][i];
        if (self->places[listed.tensor].at != listed.at) {
            store(self, listed.tensor);
            vacate(self, listed.tensor);
        }
    }
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        plan_place listed = layout->places[TIER_DEVICE][i];
        if (self->places[listed.tensor].at != listed.at) {
            if (!clear(self, listed.at, bytes_of(self, listed.tensor))) {
                return false;
            }
            occupy(self, listed.tensor, listed.at);
            load(self, listed.tensor);
        }
    }
    return true;
}

/* A copy that starts during a run is listed right after it, before the copies out that wait for that run. */
static void list_fetches(allocator *self)
{
    const run_schedule *schedule = self->schedule;
    for (int32_t run = 0; run < schedule->run_count; run++) {
        self->first_fetches[run] = NONE;
    }
    for (int32_t use = schedule->use_count - 1; self->options->fetch_runs && use >= 0; use--) {
        const tensor_use *used = &schedule->uses[use];
        if (used->swapped && schedule_on_device(schedule, use)) {
            int32_t run =
                (int32_t)size_max(self->options->fetch_runs[use] - 1, schedule->uses[used->previous].run + 1);
            if (run < used->run) {
                self->next_fetches[use] = self->first_fetches[run];
                self->first_fetches[run] = use;
            }
        }
    }
}

static bool allocate_all(allocator *self)
{
    for (int32_t tensor = 0; tensor <= self->workspace; tensor++) {
        self->places[tensor] = (tensor_place){.at = NO_OFFSET, .resident_at = NO_OFFSET, .locked_run = NONE};
    }
    list_fetches(self);
    bool going = open_step(self);
    for (self->run = 1; going && self->run < self->schedule->run_count - 1; self->run++) {
        going = !self->out_of_memory && allocate_run(self);
    }
    return going && !self->out_of_memory && close_step(self);
}

bool allocate_schedule(const run_schedule *schedule, const allocator_options *options, trainrt_plan **plan,
                       int64_t *work)
{
    const planning_problem *problem = schedule->problem;
    array_pool pool = {0};
    allocator self = {
        .schedule = schedule,
        .problem = problem,
        .options = options,
        .plan = NEW(trainrt_plan),
        .places = TAKE(&pool, tensor_place, problem->tensor_count + 1),
        .first_fetches = TAKE(&pool, int32_t, schedule->run_count),
        .next_fetches = TAKE(&pool, int32_t, schedule->use_count),
        .workspace = problem->tensor_count,
        .taken = {NEW_ARRAY(byte_range, 1), 0, 1},
    };
    if (self.plan) {
        self.plan->layout.places[TIER_DEVICE] = NEW_ARRAY(plan_place, schedule_uses_end(schedule, 0));
    }
    self.out_of_memory =
        pool.failed || !self.taken.ranges || !self.plan || !self.plan->layout.places[TIER_DEVICE];
    if (self.out_of_memory || !allocate_all(&self) || self.out_of_memory) {
        plan_destroy(self.plan);
        self.plan = NULL;
    }
    *plan = self.plan;
    *work += self.work + WORK_ALLOCATE_USE * (int64_t)schedule->use_count;
    memory_free(self.taken.ranges);
    pool_release(&pool);
    return !self.out_of_memory;
}
