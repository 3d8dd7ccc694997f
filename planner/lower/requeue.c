/* The steps become a graph of what must wait for what, and each gets a deadline: the first run that waits for
 * it. The queues then take their steps by deadline, either strictly, or filling idle time with whatever is
 * ready. Neither way is always better, nor always better than the order that the plan had. */
#include "planner/lower/requeue.h"

#include <math.h>

#include "base/memory.h"
#include "base/range_map.h"
#include "base/ranking.h"
#include "planner/schedule/problem.h"

/* One copy of a tensor on the device, or a workspace: the last step of each kind to touch it, and its writer.
 */
typedef struct {
    int32_t steps[TASK_KIND_COUNT];
    int32_t writer;
} device_copy;

typedef struct {
    int32_t step;
    int32_t next;
} follower;

typedef struct {
    int32_t first_follower;
    int32_t wait_count;
    int32_t waits_left;
    int32_t deadline;
    task_kind queue;
    double seconds;
} step_node;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    step_node *nodes;
    follower *followers;
    device_copy *copies; /* copy 0 stands for none */
    int32_t *latest;     /* by tensor: its last copy on the device */
    int32_t *host_steps; /* by tensor: one more than the last step to copy it */
    range_map owners;
    ranked *ready[TASK_KIND_COUNT];
    int32_t follower_count;
    int32_t follower_capacity;
    int32_t copy_count;
    bool out_of_memory;
} step_graph;

typedef enum { BY_POSITION, STRICTLY_BY_DEADLINE, FILLING_IDLE_TIME, DISCIPLINE_COUNT } discipline;

static void add_wait(step_graph *graph, int32_t first, int32_t then)
{
    if (first == NONE || first == then) {
        return;
    }
    if (!RESERVE(graph->followers, graph->follower_capacity, graph->follower_count + 1)) {
        graph->out_of_memory = true;
        return;
    }
    graph->followers[graph->follower_count] = (follower){then, graph->nodes[first].first_follower};
    graph->nodes[first].first_follower = graph->follower_count++;
    graph->nodes[then].wait_count++;
}

static void wait_for_copy(step_graph *graph, int32_t copy, int32_t step)
{
    bool is_run = step != NONE && graph->plan->tasks[step].kind == TASK_RUN;
    for (int32_t kind = is_run ? TASK_OUT : TASK_RUN; kind < TASK_KIND_COUNT; kind++) {
        add_wait(graph, graph->copies[copy].steps[kind], step);
    }
}

static int32_t claim(step_graph *graph, int32_t step, int64_t at, int64_t bytes)
{
    const range_map *map = &graph->owners;
    int32_t copy = graph->copy_count++;
    graph->copies[copy] = (device_copy){{NONE, NONE, NONE}, step};
    if (step != NONE) {
        graph->copies[copy].steps[graph->plan->tasks[step].kind] = step;
    }
    for (int32_t i = range_map_find(map, at);
         bytes > 0 && map->ranges && i < map->count && map->ranges[i].start < at + bytes; i++) {
        wait_for_copy(graph, map->ranges[i].owner, step);
    }
    graph->out_of_memory |= bytes > 0 && !range_map_claim(&graph->owners, (byte_range){at, at + bytes, copy});
    return copy;
}

/* Steps use a tensor's last copy, so a new one must follow all uses of the one before, wherever that lies. */
static void place(step_graph *graph, int32_t step, int32_t tensor, int64_t at)
{
    wait_for_copy(graph, graph->latest[tensor], step);
    graph->latest[tensor] = claim(graph, step, at, graph->trace->tensors[tensor].bytes);
}

static void add_run(step_graph *graph, int32_t index)
{
    const plan_task *step = &graph->plan->tasks[index];
    const trace_op *op = &graph->trace->ops[step->index];
    for (int32_t i = 0; i < op->reads.count; i++) {
        device_copy *read = &graph->copies[graph->latest[op->reads.ids[i]]];
        add_wait(graph, read->steps[TASK_RUN] == NONE ? read->writer : NONE, index);
        read->steps[TASK_RUN] = index;
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        device_copy *updated = &graph->copies[graph->latest[op->updates.ids[i]]];
        wait_for_copy(graph, graph->latest[op->updates.ids[i]], index);
        updated->steps[TASK_RUN] = updated->writer = index;
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        place(graph, index, op->writes.ids[i], graph->plan->offsets[step->first_offset + i]);
    }
    claim(graph, index, step->at, op->workspace_bytes);
    graph->nodes[index].seconds = op->seconds;
}

static void add_copy(step_graph *graph, int32_t index)
{
    const plan_task *step = &graph->plan->tasks[index];
    const trace_link *link = &graph->trace->link;
    add_wait(graph, graph->host_steps[step->index] - 1, index);
    graph->host_steps[step->index] = index + 1;
    if (step->kind == TASK_IN) {
        place(graph, index, step->index, step->at);
    } else {
        device_copy *source = &graph->copies[graph->latest[step->index]];
        add_wait(graph, source->writer, index);
        source->steps[TASK_OUT] = index;
    }
    graph->nodes[index].queue = link->duplex ? step->kind : TASK_IN;
    graph->nodes[index].seconds = link_seconds(link, step->kind, graph->trace->tensors[step->index].bytes);
}

static void build(step_graph *graph)
{
    const trainrt_plan *plan = graph->plan;
    claim(graph, NONE, 0, 0);
    for (int32_t i = 0; i < plan->layout.counts[TIER_DEVICE]; i++) {
        place(graph, NONE, plan->layout.places[TIER_DEVICE][i].tensor,
              plan->layout.places[TIER_DEVICE][i].at);
    }
    for (int32_t i = 0, last_run = NONE; i < plan->task_count; i++) {
        graph->nodes[i] =
            (step_node){.first_follower = NONE, .deadline = plan->task_count, .queue = TASK_RUN};
        if (plan->tasks[i].kind == TASK_RUN) {
            add_wait(graph, last_run, i);
            add_run(graph, i);
            graph->nodes[i].deadline = last_run = i;
        } else {
            add_copy(graph, i);
        }
    }
    for (int32_t i = plan->task_count - 1; i >= 0 && graph->followers; i--) {
        step_node *node = &graph->nodes[i];
        for (int32_t k = node->first_follower; k != NONE; k = graph->followers[k].next) {
            int32_t deadline = graph->nodes[graph->followers[k].step].deadline;
            node->deadline = deadline < node->deadline ? deadline : node->deadline;
        }
    }
}

typedef struct {
    ranked_heap waiting; /* all that have not started, or under FILLING_IDLE_TIME only those that may */
    int32_t busy_with;
    double free_at;
} step_queue;

static void finish_step(step_graph *graph, step_queue *queues, int32_t step, discipline rule)
{
    for (int32_t k = graph->nodes[step].first_follower; k != NONE && graph->followers;
         k = graph->followers[k].next) {
        step_node *node = &graph->nodes[graph->followers[k].step];
        if (--node->waits_left == 0 && rule == FILLING_IDLE_TIME) {
            heap_push(&queues[node->queue].waiting, node->deadline, graph->followers[k].step);
        }
    }
}

/* Lists the steps in the order in which they start, and returns when the last ends. */
static double play(step_graph *graph, discipline rule, plan_task *order)
{
    step_queue queues[TASK_KIND_COUNT];
    for (int32_t kind = 0; kind < TASK_KIND_COUNT; kind++) {
        queues[kind] = (step_queue){{graph->ready[kind], 0}, NONE, 0};
    }
    for (int32_t i = 0; i < graph->plan->task_count; i++) {
        step_node *node = &graph->nodes[i];
        node->waits_left = node->wait_count;
        if (rule != FILLING_IDLE_TIME || node->wait_count == 0) {
            heap_push(&queues[node->queue].waiting, rule == BY_POSITION ? 0 : node->deadline, i);
        }
    }
    for (double clock = 0;;) {
        step_queue *first_done = NULL;
        for (step_queue *queue = queues; queue < queues + TASK_KIND_COUNT; queue++) {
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
        finish_step(graph, queues, first_done->busy_with, rule);
        first_done->busy_with = NONE;
    }
}

static void adopt_best_order(step_graph *graph, trainrt_plan *plan, plan_task *order)
{
    discipline best = BY_POSITION;
    double best_seconds = HUGE_VAL;
    for (discipline rule = BY_POSITION; rule < DISCIPLINE_COUNT; rule++) {
        double seconds = play(graph, rule, order);
        best = seconds < best_seconds * (1 - 1e-9) ? rule : best;
        best_seconds = earlier(seconds, best_seconds);
    }
    if (best != DISCIPLINE_COUNT - 1) {
        play(graph, best, order);
    }
    for (int32_t i = 0; i < plan->task_count; i++) {
        plan->tasks[i] = order[i];
    }
}

bool requeue_copies(const trainrt_trace *trace, trainrt_plan *plan, int64_t *work)
{
    array_pool pool = {0};
    int64_t most_copies =
        1 + (int64_t)plan->layout.counts[TIER_DEVICE] + plan->task_count + plan->offset_count;
    step_graph graph = {
        .trace = trace,
        .plan = plan,
        .nodes = TAKE(&pool, step_node, plan->task_count),
        .copies = TAKE(&pool, device_copy, most_copies),
        .latest = TAKE(&pool, int32_t, trace->tensor_count),
        .host_steps = TAKE(&pool, int32_t, trace->tensor_count),
    };
    for (int32_t kind = 0; kind < TASK_KIND_COUNT; kind++) {
        graph.ready[kind] = TAKE(&pool, ranked, plan->task_count);
    }
    plan_task *order = TAKE(&pool, plan_task, plan->task_count);
    graph.out_of_memory = pool.failed;
    if (!graph.out_of_memory) {
        build(&graph);
    }
    if (!graph.out_of_memory) {
        adopt_best_order(&graph, plan, order);
    }
    *work += 1000 + 500 * (int64_t)plan->task_count;
    memory_free(graph.followers);
    memory_free(graph.owners.ranges);
    pool_release(&pool);
    return !graph.out_of_memory;
}
