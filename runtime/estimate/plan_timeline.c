/* Lays a plan out in time. The simulator says when each task runs, and all else follows from the tasks. */
#include "runtime/estimate/plan_timeline.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "planner/planner.h"

_Static_assert((int)TRAINRT_QUEUE_COMPUTE == QUEUE_COMPUTE && (int)TRAINRT_QUEUE_OUT == QUEUE_OUT &&
                   (int)TRAINRT_QUEUE_IN == QUEUE_IN && (int)TRAINRT_QUEUE_DISK == QUEUE_DISK,
               "the public queues are those of base/queues.h");

enum { NOTHING = -1 };

static trainrt_action action_of(planner_decision decision)
{
    static const trainrt_action ACTIONS[] = {[DECISION_KEEP] = TRAINRT_KEEP,
                                             [DECISION_SWAP] = TRAINRT_SWAP,
                                             [DECISION_RECOMPUTE] = TRAINRT_RECOMPUTE};
    return ACTIONS[decision];
}

/* ---- The trace ---- */

static void note_uses(trainrt_study *self, int32_t op, tensor_list list, int passes)
{
    for (int32_t i = 0; i < list.count; i++) {
        trainrt_tensor_story *story = &self->tensors[list.ids[i]];
        if (story->first_op == NOTHING) {
            story->first_op = op;
            story->layer = self->trace->ops[op].layer != NULL ? self->trace->ops[op].layer : "";
        }
        self->ops[op].traffic_bytes += story->last_op != op ? passes * story->bytes : 0;
        story->last_op = op;
    }
}

static void describe_trace(trainrt_study *self)
{
    const trainrt_trace *trace = self->trace;
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        const trace_tensor *tensor = &trace->tensors[id];
        self->tensors[id] = (trainrt_tensor_story){.name = tensor->name,
                                                   .layer = "",
                                                   .reason = "",
                                                   .tier = tier_names[TIER_DEVICE],
                                                   .kind = tensor->kind,
                                                   .bytes = tensor->bytes,
                                                   .first_op = NOTHING,
                                                   .last_op = NOTHING};
    }
    for (int32_t index = 0; index < trace->op_count; index++) {
        const trace_op *op = &trace->ops[index];
        self->ops[index] = (trainrt_op_cost){.flops = op->flops, .workspace_bytes = op->workspace_bytes};
        self->totals.flops += op->flops;
        note_uses(self, index, op->updates, 2);
        note_uses(self, index, op->reads, 1);
        note_uses(self, index, op->writes, 1);
    }
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        trainrt_tensor_story *story = &self->tensors[id];
        story->first_op = kind_is_state(story->kind) ? 0 : story->first_op;
        if (kind_is_state(story->kind) || story->kind == TRAINRT_OUTPUT) {
            story->last_op = trace->op_count - 1;
        }
    }
}

/* ---- Spans ---- */

/* The spans of one queue, which end in their order. */
typedef struct {
    int32_t *spans;
    int32_t count;
} queue_list;

static int64_t find_span_ending_at(const trainrt_study *self, queue_list queue, double moment)
{
    int32_t low = 0;
    for (int32_t high = queue.count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (self->spans[queue.spans[middle]].end_seconds < moment) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < queue.count && self->spans[queue.spans[low]].end_seconds == moment ? queue.spans[low]
                                                                                    : NOTHING;
}

/* A task that starts late starts at the very moment that the last task in its way ends. */
static int64_t find_awaited(const trainrt_study *self, const queue_list *queues, const trainrt_span *span)
{
    queue_list own = queues[span->queue];
    double free_at = own.count > 0 ? self->spans[own.spans[own.count - 1]].end_seconds : 0;
    int64_t awaited = NOTHING;
    for (int queue = QUEUE_COUNT - 1; queue >= 0 && awaited == NOTHING && span->start_seconds > free_at;
         queue--) {
        awaited = find_span_ending_at(self, queues[queue], span->start_seconds);
    }
    return awaited;
}

static void count_span(trainrt_study *self, trainrt_span *span)
{
    double seconds = span->end_seconds - span->start_seconds;
    if (span->queue == TRAINRT_QUEUE_COMPUTE) {
        span->is_replay = self->ops[span->index].runs++ > 0;
        self->totals.replay_seconds += span->is_replay ? seconds : 0;
    } else if (span->queue == TRAINRT_QUEUE_OUT) {
        self->tensors[span->index].copies_out++;
        self->totals.out_seconds += seconds;
    } else if (span->queue == TRAINRT_QUEUE_IN) {
        self->tensors[span->index].copies_in++;
        self->totals.in_seconds += seconds;
    } else {
        self->tensors[span->index].writes += span->is_write;
        self->tensors[span->index].reads += !span->is_write;
        self->totals.disk_seconds += seconds;
    }
}

/* Follows the copies that hold each other up, from `last` back to the moment at which compute began to wait,
 * and adds the disk's share of that time. */
static void blame_stall(trainrt_study *self, const queue_list *queues, int64_t last, double since)
{
    while (last != NOTHING && self->spans[last].end_seconds > since) {
        const trainrt_span *span = &self->spans[last];
        if (span->queue == TRAINRT_QUEUE_DISK) {
            self->totals.disk_stall_seconds += span->end_seconds - fmax(span->start_seconds, since);
        }
        int64_t earlier = span->awaited != NOTHING
                              ? span->awaited
                              : find_span_ending_at(self, queues[span->queue], span->start_seconds);
        last = earlier < last ? earlier : NOTHING;
    }
}

/* Compute stands still between two moments. For `copying_seconds` of that, the processor is copying. */
static void count_stall(trainrt_study *self, const queue_list *queues, task_times stall,
                        double copying_seconds, int64_t awaited)
{
    self->totals.stall_seconds += stall.end - stall.start;
    self->totals.copying_stall_seconds += copying_seconds;
    blame_stall(self, queues, awaited, stall.start + copying_seconds);
}

/* `room` holds an index for each task on each queue. */
static void make_spans(trainrt_study *self, const task_times *times, double step_seconds, int32_t *room)
{
    int64_t count = self->plan->task_count;
    queue_list queues[QUEUE_COUNT];
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        queues[queue] = (queue_list){room + queue * count, 0};
    }
    double computed_at = 0;
    double copying_seconds = 0;
    int64_t last_to_end = NOTHING;
    for (int32_t i = 0; i < count; i++) {
        const plan_task *task = &self->plan->tasks[i];
        trainrt_span *span = &self->spans[i];
        *span = (trainrt_span){.queue = (trainrt_queue)task_kind_queue(task->kind),
                               .is_write = task->kind == TASK_WRITE,
                               .index = task->index,
                               .start_seconds = times[i].start,
                               .end_seconds = times[i].end};
        span->awaited = find_awaited(self, queues, span);
        queues[span->queue].spans[queues[span->queue].count++] = i;
        count_span(self, span);
        last_to_end = span->end_seconds == step_seconds ? i : last_to_end;
        if (span->queue == TRAINRT_QUEUE_COMPUTE) {
            count_stall(self, queues, (task_times){computed_at, span->start_seconds}, copying_seconds,
                        span->awaited);
            computed_at = span->end_seconds;
            copying_seconds = 0;
        } else {
            copying_seconds +=
                link_compute_seconds(&self->trace->link, task->kind, self->tensors[task->index].bytes);
        }
    }
    count_stall(self, queues, (task_times){computed_at, step_seconds}, copying_seconds, last_to_end);
    self->totals.span_count = count;
}

/* ---- Blocks ---- */

typedef struct {
    trainrt_study *study;
    trainrt_block **latest; /* by tensor */
} block_tracker;

static trainrt_block *add_block(trainrt_study *self, int32_t span, int64_t at, int64_t bytes)
{
    trainrt_block *block = &self->blocks[self->totals.block_count++];
    *block = (trainrt_block){.tensor = NOTHING, .span = span, .offset_bytes = at, .bytes = bytes};
    if (span != NOTHING) {
        block->start_seconds = self->spans[span].start_seconds;
        block->end_seconds = self->spans[span].end_seconds;
    }
    return block;
}

/* Begins a tensor's block. `way` is how it comes back, or TRAINRT_KEEP for its first block. */
static void place(block_tracker *tracker, int32_t tensor, int32_t span, int64_t at, trainrt_action way)
{
    trainrt_tensor_story *story = &tracker->study->tensors[tensor];
    if (tracker->latest[tensor] != NULL) {
        tracker->latest[tensor]->action = way;
    }
    trainrt_block *block = tracker->latest[tensor] = add_block(tracker->study, span, at, story->bytes);
    block->tensor = tensor;
    block->action = way;
    story->action = story->action == TRAINRT_KEEP ? way : story->action;
    story->replays += way == TRAINRT_RECOMPUTE;
}

static void hold_until(const block_tracker *tracker, int32_t tensor, double moment)
{
    trainrt_block *block = tracker->latest[tensor];
    if (block != NULL) {
        block->end_seconds = fmax(block->end_seconds, moment);
    }
}

static void follow_run(block_tracker *tracker, int32_t index)
{
    const plan_task *task = &tracker->study->plan->tasks[index];
    const trace_op *op = &tracker->study->trace->ops[task->index];
    const trainrt_span *span = &tracker->study->spans[index];
    for (int32_t i = 0; i < op->reads.count + op->updates.count; i++) {
        int32_t tensor = i < op->reads.count ? op->reads.ids[i] : op->updates.ids[i - op->reads.count];
        hold_until(tracker, tensor, span->end_seconds);
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        place(tracker, op->writes.ids[i], index, tracker->study->plan->offsets[task->first_offset + i],
              span->is_replay ? TRAINRT_RECOMPUTE : TRAINRT_KEEP);
    }
    /* Bytes that are written in place pass to the result as the op starts. */
    for (int32_t i = 0; i < op->inplace_count; i++) {
        trainrt_block *read = tracker->latest[op->inplace[i].read];
        const trainrt_block *written = tracker->latest[op->inplace[i].written];
        if (read != NULL && written != NULL && read->offset_bytes == written->offset_bytes) {
            read->end_seconds = span->start_seconds;
        }
    }
    if (op->workspace_bytes > 0) {
        add_block(tracker->study, index, task->at, op->workspace_bytes);
    }
}

static void make_blocks(block_tracker *tracker, double step_seconds)
{
    trainrt_study *self = tracker->study;
    const plan_layout *layout = &self->plan->layout;
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        place(tracker, layout->places[TIER_DEVICE][i].tensor, NOTHING, layout->places[TIER_DEVICE][i].at,
              TRAINRT_KEEP);
    }
    for (int32_t index = 0; index < self->plan->task_count; index++) {
        const plan_task *task = &self->plan->tasks[index];
        if (!task_kind_copies(task->kind)) {
            follow_run(tracker, index);
        } else if (task_kinds[task->kind].from == TIER_DEVICE) {
            hold_until(tracker, task->index, self->spans[index].end_seconds);
        } else if (task_kinds[task->kind].to == TIER_DEVICE) {
            bool is_new =
                self->tensors[task->index].kind == TRAINRT_INPUT && tracker->latest[task->index] == NULL;
            place(tracker, task->index, index, task->at, is_new ? TRAINRT_KEEP : TRAINRT_SWAP);
        }
    }
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        hold_until(tracker, layout->places[TIER_DEVICE][i].tensor, step_seconds);
    }
    for (int32_t id = 0; id < self->trace->tensor_count; id++) {
        if (self->tensors[id].kind == TRAINRT_OUTPUT && self->tensors[id].copies_out == 0) {
            hold_until(tracker, id, step_seconds);
        }
    }
}

/* ---- Tensors ---- */

static void note_tier(trainrt_study *self, int32_t tensor, memory_tier tier)
{
    self->tensors[tensor].tier = trace_is_own_file(self->trace, tensor, tier) ? "file" : tier_names[tier];
}

/* Going from the fastest tier to the slowest, so that the last to be noted counts. A place in the layout does
 * not count for state that is resident and never uses it. */
static void find_tiers(trainrt_study *self, const block_tracker *tracker)
{
    const plan_layout *layout = &self->plan->layout;
    for (memory_tier tier = TIER_HOST; tier < TIER_COUNT; tier++) {
        for (int32_t i = 0; i < layout->counts[tier]; i++) {
            int32_t tensor = layout->places[tier][i].tensor;
            if (tracker->latest[tensor] == NULL) {
                note_tier(self, tensor, tier);
            }
        }
        for (int32_t id = 0; id < self->trace->tensor_count; id++) {
            const trainrt_tensor_story *story = &self->tensors[id];
            if ((tier == TIER_HOST ? story->copies_out + story->copies_in : story->reads + story->writes) >
                0) {
                note_tier(self, id, tier);
            }
        }
    }
}

/* The planner lists the choices to keep last, so a tensor's first is the one to tell. */
static void add_reasons(trainrt_study *self)
{
    for (int32_t i = self->plan->choice_count - 1; i >= 0; i--) {
        const plan_choice *choice = &self->plan->choices[i];
        if (choice->tensor >= 0 && choice->tensor < self->trace->tensor_count) {
            self->tensors[choice->tensor].action = action_of(choice->decision);
            self->told_choices[choice->tensor] = i + 1;
        }
    }
    for (int32_t id = 0; id < self->trace->tensor_count && self->plan->choice_count > 0; id++) {
        trainrt_tensor_story *story = &self->tensors[id];
        if (story->replays > 0 && (story->action == TRAINRT_KEEP || self->told_choices[id] == 0)) {
            self->told_choices[id] = 0;
            story->action = TRAINRT_RECOMPUTE;
            story->reason = "made again along with another result of its op";
        }
    }
}

trainrt_status plan_timeline_fill(trainrt_study *self, trainrt_error *error)
{
    const trainrt_plan *plan = self->plan;
    trace_needs needs;
    TRY(trace_measure(self->trace, &needs, error));
    self->totals.peak_op = needs.peak_op;
    self->spans = NEW_ARRAY(trainrt_span, plan->task_count);
    self->blocks = NEW_ARRAY(trainrt_block, (int64_t)plan->layout.counts[TIER_DEVICE] + plan->task_count +
                                                plan->offset_count);
    self->tensors = NEW_ARRAY(trainrt_tensor_story, self->trace->tensor_count);
    self->ops = NEW_ARRAY(trainrt_op_cost, self->trace->op_count);
    self->told_choices = NEW_ARRAY(int32_t, self->trace->tensor_count);
    task_times *times = NEW_ARRAY(task_times, plan->task_count);
    int32_t *room = NEW_ARRAY(int32_t, (int64_t)QUEUE_COUNT * plan->task_count);
    block_tracker tracker = {self, NEW_ARRAY(trainrt_block *, self->trace->tensor_count)};

    plan_cost cost;
    bool has_memory = self->spans && self->blocks && self->tensors && self->ops && self->told_choices &&
                      times && room && tracker.latest;
    trainrt_status status =
        has_memory ? plan_time_tasks(self->trace, plan, times, &cost, error) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        describe_trace(self);
        make_spans(self, times, cost.seconds, room);
        make_blocks(&tracker, cost.seconds);
        find_tiers(self, &tracker);
        add_reasons(self);
    }
    memory_free(times);
    memory_free(room);
    memory_free((void *)tracker.latest);
    return status;
}

void plan_timeline_add_measurements(trainrt_study *self, const task_list *list)
{
    double first_moment = INFINITY;
    double last_moment = -INFINITY;
    for (int32_t i = 0; i < list->task_count; i++) {
        first_moment = fmin(first_moment, list->tasks[i].timed.start);
        last_moment = fmax(last_moment, list->tasks[i].timed.end);
    }
    for (int32_t i = 0; i < list->task_count && last_moment > first_moment; i++) {
        task_times timed = list->tasks[i].timed;
        trainrt_span *span = &self->spans[i];
        span->measured_start_seconds = timed.start - first_moment;
        span->measured_end_seconds = timed.end - first_moment;
        if (span->queue == TRAINRT_QUEUE_COMPUTE) {
            trainrt_op_cost *op = &self->ops[span->index];
            op->measured_seconds += (timed.end - timed.start) / (double)op->runs;
        }
        self->totals.measured_seconds = last_moment - first_moment;
    }
}
