/* Choices are read off the finished plan, whatever made it. A reason gives the figures that the choice was
 * weighed by: the bytes freed and for how long, and the cost of each way to get them back. */
#include "planner/verify/explain.h"

#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"

typedef struct {
    double used_at; /* by the compute clock: the end of its last use */
    double longest_idle_seconds;
    int32_t last_op;     /* NONE before its first use */
    int32_t last_reader; /* the last task to be the first run of an op that uses it */
    int32_t return_task; /* that has brought it back since its last use, or NONE */
    int32_t store_task;  /* of a copy out since its last use, or NONE */
    bool resident;
    bool has_choice;
} tensor_history;

typedef struct {
    const planning_problem *problem;
    const char *rule;
    trainrt_plan *plan;
    tensor_history *histories;
    bool *has_run;
    double clock;
    bool out_of_memory;
    char reason[512];
} explainer;

static size_text seconds_text(double seconds)
{
    size_text result;
    double scale = seconds >= 1 ? 1 : (seconds >= 1e-3 ? 1e3 : 1e6);
    const char *unit = seconds >= 1 ? "s" : (seconds >= 1e-3 ? "ms" : "us");
    (void)snprintf(result.text, sizeof result.text, "%.4g %s", round(seconds * scale * 10) / 10, unit);
    return result;
}

static size_text bytes_text(const explainer *self, int32_t tensor)
{
    return size_format(self->problem->trace->tensors[tensor].bytes);
}

#define SAY(self, ...) text_append((self)->reason, sizeof(self)->reason, __VA_ARGS__)

static double round_trip_seconds(const explainer *self, int32_t tensor)
{
    return problem_copy_seconds(self->problem, TASK_OUT, tensor) +
           problem_copy_seconds(self->problem, TASK_IN, tensor);
}

static void weigh_swap(explainer *self, int32_t tensor, double idle_seconds)
{
    if (!self->problem->tensors[tensor].may_swap) {
        return;
    }
    double seconds = round_trip_seconds(self, tensor);
    SAY(self, "; copying it out and back would take %s of the link%s", seconds_text(seconds).text,
        seconds > idle_seconds ? ", too long to hide" : "");
}

static void weigh_replay(explainer *self, int32_t tensor)
{
    const tensor_facts *facts = &self->problem->tensors[tensor];
    const op_facts *producer = &self->problem->ops[facts->producers[0]];
    if (facts->may_replay && producer->may_replay) {
        SAY(self, "; making it again would take at least %s", seconds_text(producer->seconds).text);
    } else if (facts->may_replay) {
        SAY(self, "; the op that makes it may not run again");
    }
}

/* Adds the reason that has been written so far to the plan, with who decided. */
static void conclude(explainer *self, int32_t tensor, planner_decision decision, int32_t task)
{
    if (self->problem->tensors[tensor].overridden) {
        SAY(self, "; an override asks for this");
    } else if (self->rule && decision != DECISION_KEEP) {
        SAY(self, "; chosen by the rule of %s", self->rule);
    }
    self->out_of_memory |= !plan_add_choice(self->plan, tensor, decision, task, self->reason);
    self->histories[tensor].has_choice = true;
    self->reason[0] = '\0';
}

static void explain_swap(explainer *self, int32_t tensor, const char *next_op)
{
    const tensor_history *history = &self->histories[tensor];
    size_text idle = seconds_text(self->clock - history->used_at);
    size_text fetch = seconds_text(problem_copy_seconds(self->problem, TASK_IN, tensor));
    if (history->last_op == NONE && !history->resident) {
        SAY(self,
            "lives on the host between steps, which frees %s for the %s before %.100s; the copy in takes %s",
            bytes_text(self, tensor).text, idle.text, next_op, fetch.text);
    } else if (history->store_task == NONE) {
        SAY(self,
            "swapped, which frees %s for the %s before %.100s; the host's copy is still good, so it costs "
            "only %s to copy in",
            bytes_text(self, tensor).text, idle.text, next_op, fetch.text);
    } else {
        SAY(self, "swapped, which frees %s for the %s before %.100s, and takes %s of the link",
            bytes_text(self, tensor).text, idle.text, next_op,
            seconds_text(round_trip_seconds(self, tensor)).text);
    }
    weigh_replay(self, tensor);
    conclude(self, tensor, DECISION_SWAP, history->return_task);
}

static void explain_replay(explainer *self, int32_t tensor, const char *next_op, int32_t task)
{
    const tensor_history *history = &self->histories[tensor];
    const trace_op *producer = &self->problem->trace->ops[self->plan->tasks[history->return_task].index];
    double idle_seconds = later(self->clock - history->used_at - producer->seconds, 0);
    if (history->last_reader < task) {
        SAY(self, "made again in %s only to feed the replay of %.100s, rather than hold %s for %s",
            seconds_text(producer->seconds).text, next_op, bytes_text(self, tensor).text,
            seconds_text(idle_seconds).text);
    } else {
        SAY(self, "recomputed, which frees %s for the %s before %.100s, and takes %s to replay %.100s",
            bytes_text(self, tensor).text, seconds_text(idle_seconds).text, next_op,
            seconds_text(producer->seconds).text, producer->name);
    }
    weigh_swap(self, tensor, idle_seconds);
    conclude(self, tensor, DECISION_RECOMPUTE, history->return_task);
}

/* A tensor is needed: explain how it came to be here. The first copy of an input is no choice. */
static void explain_arrival(explainer *self, int32_t tensor, const char *next_op, int32_t task)
{
    tensor_history *history = &self->histories[tensor];
    bool is_new_input = history->last_op == NONE && !self->problem->tensors[tensor].is_state;
    if (history->return_task == NONE) {
        history->longest_idle_seconds = later(history->longest_idle_seconds, self->clock - history->used_at);
    } else if (self->plan->tasks[history->return_task].kind == TASK_RUN) {
        explain_replay(self, tensor, next_op, task);
    } else if (!is_new_input) {
        explain_swap(self, tensor, next_op);
    }
}

static void follow_run(explainer *self, int32_t task)
{
    int32_t op = self->plan->tasks[task].index;
    const op_facts *facts = &self->problem->ops[op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        int32_t tensor = facts->operands[i].tensor;
        tensor_history *history = &self->histories[tensor];
        if (facts->operands[i].needs == NONE && history->last_op != NONE) {
            history->return_task = task;
            continue;
        }
        if (facts->operands[i].needs != NONE) {
            explain_arrival(self, tensor, self->problem->trace->ops[op].name, task);
        }
        history->last_op = op;
        history->used_at = self->clock + facts->seconds;
        history->return_task = history->store_task = NONE;
    }
    self->clock += facts->seconds;
}

static void explain_end(explainer *self, int32_t tensor)
{
    tensor_history *history = &self->histories[tensor];
    const tensor_facts *facts = &self->problem->tensors[tensor];
    if (history->resident) {
        explain_arrival(self, tensor, "the end of the step", self->plan->task_count);
    } else if (!history->has_choice && (facts->is_state || history->store_task != NONE)) {
        SAY(self, "%s on the host, which frees %s; no later op needs it", facts->is_state ? "stays" : "ends",
            bytes_text(self, tensor).text);
        conclude(self, tensor, DECISION_SWAP, history->store_task);
    }
}

static void explain_keep(explainer *self, int32_t tensor, bool under_pressure)
{
    double idle_seconds = self->histories[tensor].longest_idle_seconds;
    if (!under_pressure) {
        SAY(self, "kept: the budget has room for everything");
    } else {
        SAY(self, "kept: its %s are idle for at most %s", bytes_text(self, tensor).text,
            seconds_text(idle_seconds).text);
        weigh_swap(self, tensor, idle_seconds);
        weigh_replay(self, tensor);
    }
    conclude(self, tensor, DECISION_KEEP, NONE);
}

static void begin_histories(explainer *self)
{
    const trainrt_plan *plan = self->plan;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        self->histories[tensor] = (tensor_history){.last_op = NONE, .return_task = NONE, .store_task = NONE};
    }
    for (int32_t i = 0; i < plan->layout.counts[TIER_DEVICE]; i++) {
        self->histories[plan->layout.places[TIER_DEVICE][i].tensor].resident = true;
    }
    for (int32_t task = 0; task < plan->task_count; task++) {
        int32_t op = plan->tasks[task].index;
        if (plan->tasks[task].kind == TASK_RUN && !self->has_run[op]) {
            self->has_run[op] = true;
            for (int32_t i = 0; i < self->problem->ops[op].operand_count; i++) {
                self->histories[self->problem->ops[op].operands[i].tensor].last_reader = task;
            }
        }
    }
}

static void explain_all(explainer *self)
{
    const trainrt_plan *plan = self->plan;
    for (int32_t task = 0; task < plan->task_count; task++) {
        if (plan->tasks[task].kind == TASK_RUN) {
            follow_run(self, task);
        } else if (task_kinds[plan->tasks[task].kind].to == TIER_DEVICE) {
            self->histories[plan->tasks[task].index].return_task = task;
        } else {
            self->histories[plan->tasks[task].index].store_task = task;
        }
    }
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        explain_end(self, tensor);
    }
    bool under_pressure = plan->choice_count > 0;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        if (!self->histories[tensor].has_choice && self->histories[tensor].longest_idle_seconds > 0) {
            explain_keep(self, tensor, under_pressure);
        }
    }
}

bool explain_plan(const planning_problem *problem, const char *rule, trainrt_plan *plan)
{
    array_pool pool = {0};
    explainer self = {
        .problem = problem,
        .rule = rule,
        .plan = plan,
        .histories = TAKE(&pool, tensor_history, problem->tensor_count),
        .has_run = TAKE(&pool, bool, problem->op_count),
    };
    self.out_of_memory = pool.failed;
    if (!pool.failed) {
        begin_histories(&self);
        explain_all(&self);
    }
    pool_release(&pool);
    return !self.out_of_memory;
}
