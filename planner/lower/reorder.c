/* The tasks become a graph of what must wait for what, and each gets a deadline: the first run that waits
 * for it. Three orders are then simulated, and the fastest is kept: the plan's own, earliest deadline
 * first, and earliest deadline among the tasks that are ready. None of them is always the best. */
#include "planner/lower/reorder.h"

#include <math.h>

#include "base/memory.h"
#include "base/range_map.h"
#include "base/ranking.h"
#include "planner/schedule/problem.h"

/* An order must be faster by this share to count, so that rounding never decides. */
#define ROUNDING_MARGIN 1e-9

/* One copy of a tensor on the device, or a workspace. */
typedef struct {
    int32_t tasks[TASK_KIND_COUNT]; /* the last of each kind to touch it, or NONE */
    int32_t writer;
} device_copy;

typedef struct {
    int32_t task;
    int32_t next;
} successor;

typedef struct {
    int32_t first_successor;
    int32_t wait_count;
    int32_t waits_left;
    int32_t deadline;
    task_queue queue;
    double seconds;
} task_node;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    task_node *nodes;
    successor *successors;
    device_copy *copies;  /* copy 0 stands for none */
    int32_t *latest;      /* by tensor: its last copy on the device */
    int32_t *last_copies; /* by tensor: one more than the last task to copy it */
    range_map owners;
    ranked *ready[QUEUE_COUNT];
    int32_t successor_count;
    int32_t successor_capacity;
    int32_t copy_count;
    bool out_of_memory;
} task_graph;

typedef enum { BY_POSITION, STRICTLY_BY_DEADLINE, FILLING_IDLE_TIME, DISCIPLINE_COUNT } discipline;

static void add_wait(task_graph *graph, int32_t first, int32_t then)
{
    if (first == NONE || first == then) {
        return;
    }
    if (!RESERVE(graph->successors, graph->successor_capacity, graph->successor_count + 1)) {
        graph->out_of_memory = true;
        return;
    }
    graph->successors[graph->successor_count] = (successor){then, graph->nodes[first].first_successor};
    graph->nodes[first].first_successor = graph->successor_count++;
    graph->nodes[then].wait_count++;
}

/* Makes a task wait for all that have touched a copy. Runs already wait for each other. */
static void wait_for_copy(task_graph *graph, int32_t copy, int32_t task)
{
    bool is_run = task != NONE && graph->plan->tasks[task].kind == TASK_RUN;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        if (!is_run || task_kind_copies(kind)) {
            add_wait(graph, graph->copies[copy].tasks[kind], task);
        }
    }
}

static int32_t claim(task_graph *graph, int32_t task, int64_t at, int64_t bytes)
{
    const range_map *map = &graph->owners;
    int32_t copy = graph->copy_count++;
    graph->copies[copy].writer = task;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        graph->copies[copy].tasks[kind] = NONE;
    }
    if (task != NONE) {
        graph->copies[copy].tasks[graph->plan->tasks[task].kind] = task;
    }
    for (int32_t i = range_map_find(map, at);
         bytes > 0 && map->ranges && i < map->count && map->ranges[i].start < at + bytes; i++) {
        wait_for_copy(graph, map->ranges[i].owner, task);
    }
    graph->out_of_memory |= bytes > 0 && !range_map_claim(&graph->owners, (byte_range){at, at + bytes, copy});
    return copy;
}

/* Tasks use a tensor's last copy, so a new one must follow all uses of the one before, wherever that lies. */
static void place(task_graph *graph, int32_t task, int32_t tensor, int64_t at)
{
    wait_for_copy(graph, graph->latest[tensor], task);
    graph->latest[tensor] = claim(graph, task, at, graph->trace->tensors[tensor].bytes);
}

static void add_run(task_graph *graph, int32_t index)
{
    const plan_task *task = &graph->plan->tasks[index];
    const trace_op *op = &graph->trace->ops[task->index];
    for (int32_t i = 0; i < op->reads.count; i++) {
        device_copy *read = &graph->copies[graph->latest[op->reads.ids[i]]];
        add_wait(graph, read->tasks[TASK_RUN] == NONE ? read->writer : NONE, index);
        read->tasks[TASK_RUN] = index;
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        device_copy *updated = &graph->copies[graph->latest[op->updates.ids[i]]];
        wait_for_copy(graph, graph->latest[op->updates.ids[i]], index);
        updated->tasks[TASK_RUN] = updated->writer = index;
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        place(graph, index, op->writes.ids[i], graph->plan->offsets[task->first_offset + i]);
    }
    claim(graph, index, task->at, op->workspace_bytes);
    graph->nodes[index].seconds = op->seconds;
}

static void add_copy(task_graph *graph, int32_t index)
{
    const plan_task *task = &graph->plan->tasks[index];
    const trace_link *link = &graph->trace->link;
    add_wait(graph, graph->last_copies[task->index] - 1, index);
    graph->last_copies[task->index] = index + 1;
    if (task_kinds[task->kind].to == TIER_DEVICE) {
        place(graph, index, task->index, task->at);
    } else if (task_kinds[task->kind].from == TIER_DEVICE) {
        device_copy *source = &graph->copies[graph->latest[task->index]];
        add_wait(graph, source->writer, index);
        source->tasks[task->kind] = index;
    }
    graph->nodes[index].seconds = link_seconds(link, task->kind, graph->trace->tensors[task->index].bytes);
}

static void build(task_graph *graph)
{
    const trainrt_plan *plan = graph->plan;
    claim(graph, NONE, 0, 0);
    for (int32_t i = 0; i < plan->layout.counts[TIER_DEVICE]; i++) {
        place(graph, NONE, plan->layout.places[TIER_DEVICE][i].tensor,
              plan->layout.places[TIER_DEVICE][i].at);
    }
    for (int32_t i = 0, last_run = NONE; i < plan->task_count; i++) {
        graph->nodes[i] = (task_node){.first_successor = NONE,
                                      .deadline = plan->task_count,
                                      .queue = link_queue(&graph->trace->link, plan->tasks[i].kind)};
        if (plan->tasks[i].kind == TASK_RUN) {
            add_wait(graph, last_run, i);
            add_run(graph, i);
            graph->nodes[i].deadline = last_run = i;
        } else {
            add_copy(graph, i);
        }
    }
    for (int32_t i = plan->task_count - 1; i >= 0 && graph->successors; i--) {
        task_node *node = &graph->nodes[i];
        for (int32_t k = node->first_successor; k != NONE; k = graph->successors[k].next) {
            int32_t deadline = graph->nodes[graph->successors[k].task].deadline;
            node->deadline = deadline < node->deadline ? deadline : node->deadline;
        }
    }
}

typedef struct {
    ranked_heap waiting; /* all that have not started, or under FILLING_IDLE_TIME only those that may */
    int32_t busy_with;
    double free_at;
} queue_state;

static void finish_task(task_graph *graph, queue_state *queues, int32_t task, discipline rule)
{
    for (int32_t k = graph->nodes[task].first_successor; k != NONE && graph->successors;
         k = graph->successors[k].next) {
        task_node *node = &graph->nodes[graph->successors[k].task];
        if (--node->waits_left == 0 && rule == FILLING_IDLE_TIME) {
            heap_push(&queues[node->queue].waiting, node->deadline, graph->successors[k].task);
        }
    }
}

/* Lists the tasks in the order in which they start, and returns when the last ends. */
static double play(task_graph *graph, discipline rule, plan_task *order)
{
    queue_state queues[QUEUE_COUNT];
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        queues[queue] = (queue_state){{graph->ready[queue], 0}, NONE, 0};
    }
    for (int32_t i = 0; i < graph->plan->task_count; i++) {
        task_node *node = &graph->nodes[i];
        node->waits_left = node->wait_count;
        if (rule != FILLING_IDLE_TIME || node->wait_count == 0) {
            heap_push(&queues[node->queue].waiting, rule == BY_POSITION ? 0 : node->deadline, i);
        }
    }
    for (double clock = 0;;) {
        queue_state *first_done = NULL;
        for (queue_state *queue = queues; queue < queues + QUEUE_COUNT; queue++) {
            if (queue->busy_with == NONE && queue->waiting.count > 0 &&
                graph->nodes[queue->waiting.entries[0].id].waits_left == 0) {
                queue->busy_with = heap_pop(&queue->waiting).id;
                queue->free_at = clock + graph->nodes[queue->busy_with].seconds;
                *order++ = graph->plan->tasks[queue->busy_with];
            }
            if (queue->busy_with != NONE && (!first_done || queue->free_at < first_done->free_at)) {
                first_done = queue;
            }
        }
        if (!first_done) {
            return clock;
        }
        clock = first_done->free_at;
        finish_task(graph, queues, first_done->busy_with, rule);
        first_done->busy_with = NONE;
    }
}

static void adopt_best_order(task_graph *graph, trainrt_plan *plan, plan_task *order)
{
    discipline best = BY_POSITION;
    double best_seconds = HUGE_VAL;
    for (discipline rule = BY_POSITION; rule < DISCIPLINE_COUNT; rule++) {
        double seconds = play(graph, rule, order);
        best = seconds < best_seconds * (1 - ROUNDING_MARGIN) ? rule : best;
        best_seconds = earlier(seconds, best_seconds);
    }
    if (best != DISCIPLINE_COUNT - 1) {
        play(graph, best, order);
    }
    for (int32_t i = 0; i < plan->task_count; i++) {
        plan->tasks[i] = order[i];
    }
}

bool reorder_copies(const trainrt_trace *trace, trainrt_plan *plan, int64_t *work)
{
    array_pool pool = {0};
    int64_t most_copies =
        1 + (int64_t)plan->layout.counts[TIER_DEVICE] + plan->task_count + plan->offset_count;
    task_graph graph = {
        .trace = trace,
        .plan = plan,
        .nodes = TAKE(&pool, task_node, plan->task_count),
        .copies = TAKE(&pool, device_copy, most_copies),
        .latest = TAKE(&pool, int32_t, trace->tensor_count),
        .last_copies = TAKE(&pool, int32_t, trace->tensor_count),
    };
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        graph.ready[queue] = TAKE(&pool, ranked, plan->task_count);
    }
    plan_task *order = TAKE(&pool, plan_task, plan->task_count);
    graph.out_of_memory = pool.failed;
    if (!graph.out_of_memory) {
        build(&graph);
    }
    if (!graph.out_of_memory) {
        adopt_best_order(&graph, plan, order);
    }
    *work += WORK_REORDER + WORK_REORDER_TASK * (int64_t)plan->task_count;
    memory_free(graph.successors);
    memory_free(graph.owners.ranges);
    pool_release(&pool);
    return !graph.out_of_memory;
}
