/* Timing takes one pass over the runs. An event is a change in the bytes in use: a run starts or ends, or
 * a store ends. (A store is a copy out, and a fetch a copy in.) When a run needs a tensor back, its fetch
 * is dated back to the earliest event since which there has always been room for it. A second pass, from
 * the end, then delays each fetch as far as it can.
 *
 * Where both directions share one queue, a store is put off until its room is needed or the queue would
 * be idle, and is then dated back likewise. */
#include "planner/lower/timing.h"

#include <math.h>

#include "base/size.h"

/* As a share of a copy's time. It keeps rounding from moving the copy across the event
 * at which it started. */
#define ROUNDING_MARGIN 1e-9
/* A growing timer leaves this part of its size spare, so that it seldom allocates. It changes no plan. */
enum { SPARE_DIVISOR = 8 };

typedef struct {
    int32_t block;
    bool dirty;
    double written_at;
    double stored_at;
} tensor_state;

typedef struct {
    double ends_at; /* in a shared queue, until its turn comes: when it could start */
    double seconds;
    int32_t block;
    int32_t tensor;
} store;

typedef struct {
    int32_t use;
    int32_t first_event;
    double seconds;
    double must_end_at; /* for the copy out behind it in a shared queue */
} fetch;

typedef struct {
    int32_t event;
    int64_t bytes; /* less all that had been fetched by then */
} usage_peak;

struct schedule_timer {
    const planning_problem *problem;
    const run_schedule *schedule;
    schedule_timing result;
    tensor_state *tensors;
    double *event_times;
    int32_t *run_events;
    store *stores;
    fetch *fetches;
    usage_peak *peaks; /* the events whose bytes no later one reaches, from the last fetch on */
    int32_t event_count;
    int32_t first_store; /* that is still in flight */
    int32_t store_count;
    int32_t fetch_count;
    int32_t first_peak;
    int32_t peak_count;
    int32_t first_fetch_event;
    int64_t limit_bytes;
    int64_t used_bytes;
    int64_t fetched_bytes;
    double copy_time_factor;
    double out_free_at;
    double in_free_at;
    double owed_seconds; /* that the copies since the last run take from compute */
    bool duplex;
};

schedule_timer *schedule_timer_create(const planning_problem *problem, int32_t run_count, int32_t use_count,
                                      array_pool *pool)
{
    int64_t most_events = 2 * (int64_t)run_count + use_count + 1;
    schedule_timer made = {
        .problem = problem,
        .duplex = problem->trace->link.duplex,
        .result.blocks = TAKE(pool, pack_block, (int64_t)run_count + use_count),
        .result.use_blocks = TAKE(pool, int32_t, use_count),
        .result.workspace_blocks = TAKE(pool, int32_t, run_count),
        .result.stall_seconds = TAKE(pool, double, run_count),
        .result.fetch_runs = TAKE(pool, int32_t, use_count),
        .tensors = TAKE(pool, tensor_state, problem->tensor_count),
        .event_times = TAKE(pool, double, most_events),
        .run_events = TAKE(pool, int32_t, run_count),
        .stores = TAKE(pool, store, use_count),
        .fetches = TAKE(pool, fetch, use_count),
        .peaks = TAKE(pool, usage_peak, most_events),
    };
    schedule_timer *self = TAKE(pool, schedule_timer, 1);
    if (pool->failed) {
        return NULL;
    }
    *self = made;
    return self;
}

static double now(const schedule_timer *self)
{
    return self->event_times[self->event_count - 1];
}

static void add_event(schedule_timer *self, double time, int64_t change_bytes)
{
    self->used_bytes += change_bytes;
    int64_t bytes = self->used_bytes - self->fetched_bytes;
    while (self->peak_count > self->first_peak && self->peaks[self->peak_count - 1].bytes <= bytes) {
        self->peak_count--;
    }
    self->peaks[self->peak_count++] = (usage_peak){self->event_count, bytes};
    self->event_times[self->event_count++] = time;
}

static int32_t first_event_from(const schedule_timer *self, double time)
{
    int32_t low = 0;
    for (int32_t high = self->event_count; low < high;) {
        int32_t middle = (low + high) / 2;
        if (self->event_times[middle] < time) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void take_shared_queue(schedule_timer *self, store *copy)
{
    double starts_at = later(later(self->in_free_at, self->out_free_at), copy->ends_at);
    if (self->fetch_count > 0) {
        fetch *last = &self->fetches[self->fetch_count - 1];
        last->must_end_at = earlier(last->must_end_at, starts_at);
    }
    self->out_free_at = self->tensors[copy->tensor].stored_at = copy->ends_at = starts_at + copy->seconds;
}

static void finish_store(schedule_timer *self)
{
    store *done = &self->stores[self->first_store++];
    pack_block *block = &self->result.blocks[done->block];
    if (!self->duplex) {
        take_shared_queue(self, done);
    }
    if (self->duplex || done->ends_at >= now(self)) {
        block->end = self->event_count;
        add_event(self, later(done->ends_at, now(self)), -block->bytes);
    } else {
        block->end = (int32_t)size_max(first_event_from(self, done->ends_at), block->end);
        self->used_bytes -= block->bytes;
        self->fetched_bytes -= block->bytes;
        self->first_fetch_event = (int32_t)size_max(self->first_fetch_event, block->end - 1);
    }
}

static void finish_stores_by(schedule_timer *self, double time)
{
    while ((self->duplex || time == HUGE_VAL) && self->first_store < self->store_count &&
           self->stores[self->first_store].ends_at <= time) {
        finish_store(self);
    }
}

static void wait_for_room(schedule_timer *self, int64_t bytes)
{
    while (self->used_bytes + bytes > self->limit_bytes && self->first_store < self->store_count) {
        finish_store(self);
    }
    self->result.excess_bytes =
        size_max(self->result.excess_bytes, self->used_bytes + bytes - self->limit_bytes);
}

static int32_t add_block(schedule_timer *self, int64_t bytes)
{
    self->result.blocks[self->result.block_count] = (pack_block){.bytes = bytes};
    return self->result.block_count++;
}

static double copy_seconds(schedule_timer *self, task_kind kind, int32_t tensor)
{
    double seconds = self->copy_time_factor * problem_copy_seconds(self->problem, kind, tensor);
    self->owed_seconds +=
        link_compute_seconds(&self->problem->trace->link, kind, self->problem->tensors[tensor].bytes);
    self->result.moved_bytes += self->problem->tensors[tensor].bytes;
    return seconds;
}

/* In a shared queue, a copy out goes first if the fetch is of its tensor, or would have to wait for room. */
static void store_ahead_of_fetch(schedule_timer *self, const tensor_state *state, int64_t bytes)
{
    while (state->stored_at == HUGE_VAL) {
        finish_store(self);
    }
    while (self->first_store < self->store_count) {
        double free_at =
            later(later(self->in_free_at, self->out_free_at), self->stores[self->first_store].ends_at);
        int32_t in_force = first_event_from(self, nextafter(free_at, HUGE_VAL)) - 1;
        int32_t index = self->first_peak;
        while (index < self->peak_count && self->peaks[index].event < in_force) {
            index++;
        }
        if (index == self->peak_count ||
            self->peaks[index].bytes + self->fetched_bytes + bytes <= self->limit_bytes) {
            return;
        }
        finish_store(self);
    }
}

static void start_fetch(schedule_timer *self, int32_t use)
{
    int32_t tensor = self->schedule->uses[use].tensor;
    tensor_state *state = &self->tensors[tensor];
    int64_t bytes = self->problem->tensors[tensor].bytes;
    if (!self->duplex) {
        store_ahead_of_fetch(self, state, bytes);
    }
    wait_for_room(self, bytes);
    while (self->first_peak < self->peak_count &&
           self->peaks[self->first_peak].bytes + self->fetched_bytes + bytes > self->limit_bytes) {
        int32_t next_event = self->peaks[self->first_peak++].event + 1;
        self->first_fetch_event = (int32_t)size_max(self->first_fetch_event, next_event);
    }
    int32_t event = (int32_t)size_min(self->first_fetch_event, self->event_count - 1);
    double seconds = copy_seconds(self, TASK_IN, tensor);
    double ready_at = later(self->duplex ? state->stored_at : self->out_free_at, self->event_times[event]);
    self->fetches[self->fetch_count++] = (fetch){use, event, seconds, HUGE_VAL};
    self->in_free_at = later(self->in_free_at, ready_at) + seconds;
    self->fetched_bytes += bytes;
    self->used_bytes += bytes;
    *state = (tensor_state){add_block(self, bytes), false, self->in_free_at, state->stored_at};
}

/* Returns the bytes that the run's results take beyond those of its operands. */
static int64_t gather_operands(schedule_timer *self, int32_t run)
{
    const run_schedule *schedule = self->schedule;
    int64_t new_bytes = 0;
    for (int32_t use = schedule->runs[run].first_use; use < schedule_uses_end(schedule, run); use++) {
        const tensor_use *used = &schedule->uses[use];
        tensor_state *state = &self->tensors[used->tensor];
        bool on_device = schedule_on_device(schedule, use);
        if (used->previous == NONE) {
            int32_t donor = schedule_donor(schedule, use);
            *state = (tensor_state){.block = donor == NONE ? NONE : self->result.use_blocks[donor]};
            if (on_device && donor == NONE) {
                state->block = add_block(self, schedule_bytes(schedule, use));
                new_bytes += schedule_bytes(schedule, use);
            } else if (on_device) {
                self->result.use_blocks[donor] = NONE;
            }
        } else if (used->swapped && on_device) {
            start_fetch(self, use);
        }
        self->result.use_blocks[use] = on_device ? state->block : NONE;
    }
    return new_bytes;
}

/* Returns the bytes that are free as soon as the run ends. */
static int64_t release_operand(schedule_timer *self, int32_t use, double run_ends_at)
{
    const tensor_use *used = &self->schedule->uses[use];
    tensor_state *state = &self->tensors[used->tensor];
    if (used->changes) {
        state->dirty = !self->problem->tensors[used->tensor].has_host_copy;
        state->written_at = run_ends_at;
    }
    if (!schedule_leaves_after(self->schedule, use)) {
        return 0;
    }
    self->result.blocks[state->block].end = self->event_count;
    if (used->next != NONE && state->dirty) {
        store copy = {run_ends_at, copy_seconds(self, TASK_OUT, used->tensor), state->block, used->tensor};
        state->stored_at = HUGE_VAL;
        if (self->duplex) {
            state->stored_at = copy.ends_at = self->out_free_at =
                later(self->out_free_at, state->written_at) + copy.seconds;
        }
        if (state->stored_at > run_ends_at) {
            self->stores[self->store_count++] = copy;
            return 0;
        }
    }
    return self->result.blocks[state->block].bytes;
}

static void time_run(schedule_timer *self, int32_t run)
{
    const run_schedule *schedule = self->schedule;
    const op_facts *op = schedule_op(schedule, run);
    schedule_timing *result = &self->result;
    int32_t first_block = result->block_count;
    double free_at = now(self);
    int64_t new_bytes = gather_operands(self, run) + op->workspace_bytes;
    wait_for_room(self, new_bytes);
    double starts_at = later(later(now(self), free_at + self->owed_seconds), self->in_free_at);
    self->owed_seconds = 0;
    finish_stores_by(self, run == schedule->run_count - 1 ? HUGE_VAL : starts_at);
    starts_at = later(starts_at, now(self));
    result->stall_seconds[run] = starts_at - free_at;
    result->workspace_blocks[run] = op->workspace_bytes ? add_block(self, op->workspace_bytes) : NONE;
    for (int32_t block = first_block; block < result->block_count; block++) {
        result->blocks[block].start = run ? self->event_count : 0;
    }
    self->run_events[run] = self->event_count;
    add_event(self, starts_at, new_bytes);
    double ends_at = starts_at + op->seconds;
    finish_stores_by(self, ends_at);
    int64_t freed_bytes = op->workspace_bytes;
    if (op->workspace_bytes) {
        result->blocks[result->workspace_blocks[run]].end = self->event_count;
    }
    for (int32_t use = schedule->runs[run].first_use; use < schedule_uses_end(schedule, run); use++) {
        if (result->use_blocks[use] != NONE) {
            freed_bytes += release_operand(self, use, ends_at);
        } else if (schedule_on_device(schedule, use)) {
            result->use_blocks[use] = self->tensors[schedule->uses[use].tensor].block;
        }
    }
    add_event(self, ends_at, -freed_bytes);
}

static void delay_fetches(schedule_timer *self)
{
    double starts_at = HUGE_VAL;
    int32_t event = self->event_count;
    int32_t run = self->schedule->run_count - 1;
    for (int32_t i = self->fetch_count - 1; i >= 0; i--) {
        fetch copy = self->fetches[i];
        const tensor_use *used = &self->schedule->uses[copy.use];
        int32_t deadline = self->run_events[used->run];
        starts_at = earlier(earlier(starts_at, copy.must_end_at), self->event_times[deadline]) - copy.seconds;
        event = (int32_t)size_min(event, deadline - 1);
        while (event > copy.first_event &&
               self->event_times[event] > starts_at + ROUNDING_MARGIN * copy.seconds) {
            event--;
        }
        while (run > 1 && self->run_events[run - 1] > event) {
            run--;
        }
        self->result.blocks[self->result.use_blocks[copy.use]].start =
            self->duplex ? event : event + (self->event_times[event] < starts_at);
        self->result.fetch_runs[copy.use] =
            (int32_t)size_max(run, self->schedule->uses[used->previous].run + 1);
    }
}

schedule_timing *time_schedule(schedule_timer *self, const run_schedule *schedule, int64_t limit_bytes,
                               double copy_time_factor)
{
    self->schedule = schedule;
    self->limit_bytes = limit_bytes;
    self->copy_time_factor = copy_time_factor;
    self->event_count = self->first_store = self->store_count = self->fetch_count = 0;
    self->first_peak = self->peak_count = self->first_fetch_event = self->result.block_count = 0;
    self->used_bytes = self->fetched_bytes = self->result.excess_bytes = self->result.moved_bytes = 0;
    self->out_free_at = self->in_free_at = self->owed_seconds = 0;
    add_event(self, 0, 0);
    for (int32_t run = 0; run < schedule->run_count; run++) {
        time_run(self, run);
    }
    delay_fetches(self);
    self->result.seconds = now(self);
    return &self->result;
}

schedule_timing *growing_timer_time(growing_timer *timer, const run_schedule *schedule, int64_t limit_bytes)
{
    if (!schedule->failed &&
        (schedule->run_count > timer->most_runs || schedule->use_count > timer->most_uses)) {
        pool_release(&timer->pool);
        timer->most_runs = schedule->run_count + schedule->run_count / SPARE_DIVISOR;
        timer->most_uses = schedule->use_count + schedule->use_count / SPARE_DIVISOR;
        timer->current =
            schedule_timer_create(schedule->problem, timer->most_runs, timer->most_uses, &timer->pool);
    }
    return timer->current && !schedule->failed ? time_schedule(timer->current, schedule, limit_bytes, 1)
                                               : NULL;
}

void growing_timer_release(growing_timer *timer)
{
    pool_release(&timer->pool);
    *timer = (growing_timer){0};
}
