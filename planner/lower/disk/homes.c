/* A byte of the host goes to whatever it saves the most time on the disk. A stay saves one write and one
 * read. State saves one for each of its copies, in this program and in those that share its layout. */
#include "planner/lower/disk/homes.h"

#include "base/ranking.h"
#include "planner/schedule/levels.h"
#include "planner/schedule/usage.h"

/* The ring's least size lets the disk work ahead by this many of the largest tensor, and by this part of the
 * host, but it takes no more than the last part. It is larger whenever stays are few. Not tuned. */
enum { RING_TENSORS = 4, LEAST_RING_DIVISOR = 32, MOST_RING_DIVISOR = 3 };
/* State is kept ahead of stays only if it saves this much more than they do, since stays are written in the
 * forward pass, when the disk is busiest. Not tuned. */
#define STATE_MARGIN 1.2

typedef struct {
    const host_traffic *traffic;
    const planning_problem *problem;
    array_pool *pool;
    host_division result;
    bool *on_host;      /* by tensor: its home is */
    ranked *candidates; /* the state that may lie on either tier, the worthiest first */
    int32_t candidate_count;
    int64_t room_bytes; /* that is still to be given out */
} divider;

static bool is_input(const divider *self, int32_t tensor)
{
    return self->problem->trace->tensors[tensor].kind == TRAINRT_INPUT;
}

/* Outputs must be on the host when the step ends. */
static bool must_be_kept(const divider *self, int32_t stay)
{
    int32_t tensor = self->traffic->copies[self->traffic->stays[stay].start].tensor;
    return self->problem->trace->tensors[tensor].kind == TRAINRT_OUTPUT;
}

/* The inputs, and the homes that the request prescribes. */
static void place_given_homes(divider *self)
{
    host_division *result = &self->result;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        result->home_offsets[tensor] = is_input(self, tensor) ? result->homes_end : NO_OFFSET;
        result->homes_end += is_input(self, tensor) ? self->problem->tensors[tensor].bytes : 0;
    }
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        const tensor_facts *facts = &self->problem->tensors[tensor];
        if (facts->fixed.at[TIER_HOST] != NO_OFFSET) {
            result->home_offsets[tensor] = facts->fixed.at[TIER_HOST];
            result->homes_end = size_max(result->homes_end, facts->fixed.at[TIER_HOST] + facts->bytes);
        }
    }
}

/* State counts even if this program leaves it alone, since another will stream it through the same ring. */
static int64_t largest_streamed_bytes(const divider *self)
{
    int64_t bytes = 0;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        bool may_stream = self->traffic->has_home[tensor] && self->result.home_offsets[tensor] == NO_OFFSET;
        bytes = size_max(bytes, may_stream ? self->problem->tensors[tensor].bytes : 0);
    }
    for (int32_t stay = 0; stay < self->traffic->stay_count; stay++) {
        bytes = size_max(bytes, must_be_kept(self, stay) ? 0 : self->traffic->stays[stay].bytes);
    }
    return bytes;
}

static int64_t output_bytes(const divider *self)
{
    int64_t bytes = 0;
    for (int32_t stay = 0; stay < self->traffic->stay_count; stay++) {
        bytes += must_be_kept(self, stay) ? self->traffic->stays[stay].bytes : 0;
    }
    return bytes;
}

static void rank_state(divider *self, double *seconds)
{
    const planning_problem *problem = self->problem;
    for (int32_t i = 0; i < self->traffic->copy_count; i++) {
        host_copy copy = self->traffic->copies[i];
        seconds[copy.tensor] +=
            problem_copy_seconds(problem, copy.is_out ? TASK_WRITE : TASK_READ, copy.tensor);
    }
    for (int32_t tensor = 0; !problem->request->state_layout && tensor < problem->tensor_count; tensor++) {
        if (self->traffic->has_home[tensor] && !is_input(self, tensor)) {
            double saved = seconds[tensor] + problem_disk_home_seconds(problem, tensor);
            double worth =
                spread_over_layers(tensor) * saved / (double)size_max(problem->tensors[tensor].bytes, 1);
            self->candidates[self->candidate_count++] = (ranked){-worth, tensor};
        }
    }
    ranking_sort(self->candidates, self->candidate_count);
}

/* `least_worth` is in seconds a byte. */
static void take_state(divider *self, double least_worth)
{
    for (int32_t i = 0; i < self->candidate_count && -self->candidates[i].key >= least_worth; i++) {
        int32_t tensor = self->candidates[i].id;
        if (!self->on_host[tensor] && self->problem->tensors[tensor].bytes <= self->room_bytes) {
            self->on_host[tensor] = true;
            self->room_bytes -= self->problem->tensors[tensor].bytes;
        }
    }
}

/* The longest stays are sent to the disk until the rest fit, and then any that their packing leaves too high.
 * Returns the height of those that are kept. */
static int64_t keep_stays(divider *self, int64_t *work)
{
    const host_traffic *traffic = self->traffic;
    int64_t *bytes = traffic_stay_levels(traffic, self->pool);
    level_tree levels = levels_create(bytes, traffic->copy_count, self->pool);
    idle_gap *gaps = TAKE(self->pool, idle_gap, traffic->stay_count);
    pack_job job = {.blocks = TAKE(self->pool, pack_block, traffic->stay_count),
                    .alignment = self->problem->trace->alignment};
    int32_t gap_count = 0;
    for (int32_t i = 0; !self->pool->failed && i < traffic->stay_count; i++) {
        pack_block stay = traffic->stays[i];
        self->result.stay_offsets[i] = NO_OFFSET;
        if (!must_be_kept(self, i)) {
            gaps[gap_count++] = (idle_gap){stay.start, stay.end, i, false, stay.bytes, stay.end - stay.start};
        }
    }
    self->pool->failed =
        self->pool->failed || !levels_choose_gaps(&levels, gaps, gap_count, self->room_bytes);
    for (int32_t i = 0; !self->pool->failed && i < gap_count; i++) {
        if (!gaps[i].is_chosen) {
            gaps[job.block_count] = gaps[i];
            job.blocks[job.block_count++] = traffic->stays[gaps[i].id];
        }
    }
    self->pool->failed = self->pool->failed || !pack_blocks(&job);
    *work += job.work;
    int64_t height_bytes = 0;
    for (int32_t i = 0; !self->pool->failed && i < job.block_count; i++) {
        if (job.blocks[i].at + job.blocks[i].bytes <= self->room_bytes) {
            self->result.stay_offsets[gaps[i].id] = job.blocks[i].at;
            height_bytes = size_max(height_bytes, job.blocks[i].at + job.blocks[i].bytes);
        }
    }
    return height_bytes;
}

static void assign_offsets(divider *self)
{
    host_division *result = &self->result;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        if (self->on_host[tensor]) {
            result->home_offsets[tensor] = result->homes_end;
            result->homes_end += self->problem->tensors[tensor].bytes;
        }
    }
    int64_t outputs_end = result->homes_end + output_bytes(self);
    int64_t next_output = result->homes_end;
    for (int32_t stay = 0; stay < self->traffic->stay_count; stay++) {
        if (must_be_kept(self, stay)) {
            result->stay_offsets[stay] = next_output;
            next_output += self->traffic->stays[stay].bytes;
        } else if (result->stay_offsets[stay] != NO_OFFSET) {
            result->stay_offsets[stay] += outputs_end;
        }
    }
}

/* The ring has no use for more than all that streams in a step, and pinned memory is taken from the whole PC.
 */
static void shorten_ring(divider *self)
{
    host_division *result = &self->result;
    int64_t kept_end = result->homes_end;
    int64_t streamed_bytes = 0;
    for (int32_t i = 0; i < self->traffic->copy_count; i++) {
        const host_copy *copy = &self->traffic->copies[i];
        int64_t at = division_kept_offset(result, copy);
        int64_t bytes = self->problem->tensors[copy->tensor].bytes;
        kept_end = at != NO_OFFSET ? size_max(kept_end, at + bytes) : kept_end;
        streamed_bytes =
            at == NO_OFFSET ? size_min(streamed_bytes + bytes, result->ring_end) : streamed_bytes;
    }
    result->ring_end = size_min(result->ring_end, kept_end + streamed_bytes);
}

host_division divide_host(const host_traffic *traffic, array_pool *pool, int64_t *work)
{
    const planning_problem *problem = traffic->problem;
    int64_t budget_bytes = problem->budget_bytes[TIER_HOST];
    divider self = {
        .traffic = traffic,
        .problem = problem,
        .pool = pool,
        .result = {.home_offsets = TAKE(pool, int64_t, problem->tensor_count),
                   .stay_offsets = TAKE(pool, int64_t, traffic->stay_count),
                   .ring_end = budget_bytes - budget_bytes % problem->trace->alignment},
        .on_host = TAKE(pool, bool, problem->tensor_count),
        .candidates = TAKE(pool, ranked, problem->tensor_count),
    };
    double *seconds = TAKE(pool, double, problem->tensor_count);
    if (pool->failed) {
        return self.result;
    }
    place_given_homes(&self);
    int64_t largest_bytes = largest_streamed_bytes(&self);
    self.result.least_bytes = self.result.homes_end + output_bytes(&self) + largest_bytes;
    if (self.result.least_bytes > budget_bytes) {
        return self.result;
    }
    int64_t free_bytes = self.result.ring_end - (self.result.least_bytes - largest_bytes);
    int64_t ring_bytes = size_max(RING_TENSORS * largest_bytes, self.result.ring_end / LEAST_RING_DIVISOR);
    self.room_bytes =
        free_bytes - size_max(size_min(ring_bytes, free_bytes / MOST_RING_DIVISOR), largest_bytes);

    const double *speeds = problem->trace->link.bytes_per_s;
    rank_state(&self, seconds);
    take_state(&self, STATE_MARGIN * (1 / speeds[TASK_WRITE] + 1 / speeds[TASK_READ]));
    self.room_bytes -= keep_stays(&self, work);
    if (!pool->failed) {
        take_state(&self, 0);
        assign_offsets(&self);
        shorten_ring(&self);
    }
    *work += WORK_SPILL_COPY * (int64_t)traffic->copy_count;
    return self.result;
}
