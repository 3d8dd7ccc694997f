/* Capuchin. Among the tensors saved for the backward pass, swap those with the most free time (their gap less
 * two copies) while the copies hide. Then take the cheaper of the next swap's stall and the replay that saves
 * most bytes a second, with replay times brought up to date after each pick. What is still missing is left to
 * its passive mode, which evicts on demand. */
#include <math.h>

#include "base/ranking.h"
#include "planner/policies/policy.h"

/* Limits on the time and stack that the rule takes, none of them tuned: how often the list of replays is
 * priced again, how deep a replay's sources are followed, and how often the choice is made again with more
 * bytes to free. */
enum { MOST_PRICINGS = 400, DEEPEST_PRICED_REPLAY = 200, FEEDBACK_ROUNDS = 4 };

typedef struct {
    double left_at; /* by the ops' own times: the end of its last use in the forward pass */
    double needed_at;
    int32_t visit;
} tensor_times;

typedef struct {
    network_labels *labels;
    const planning_problem *problem;
    tensor_times *times;
    ranked *candidates; /* the most free time first */
    ranked *replays;
    bool *dropped;
    bool *swapped;
    int32_t candidate_count;
    int32_t visit;
    double turn_at;     /* the end of the forward pass */
    double out_seconds; /* of the swaps so far */
    double in_seconds;
    double step_seconds;
    int64_t peak_bytes;
    int64_t work;
} capuchin;

static void measure(capuchin *self)
{
    const planning_problem *problem = self->problem;
    for (int32_t op = 0; op < problem->op_count; op++) {
        bool forward = op < self->labels->forward_count;
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            tensor_times *times = &self->times[problem->ops[op].operands[i].tensor];
            times->left_at = forward ? self->step_seconds + problem->ops[op].seconds : times->left_at;
            times->needed_at = forward ? HUGE_VAL : earlier(times->needed_at, self->step_seconds);
        }
        self->step_seconds += problem->ops[op].seconds;
        self->turn_at = forward ? self->step_seconds : self->turn_at;
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (self->labels->saved[tensor] && problem->tensors[tensor].bytes > 0) {
            double free_seconds = self->times[tensor].needed_at - self->times[tensor].left_at;
            free_seconds -= problem->may_swap ? 2 * problem_copy_seconds(problem, TASK_OUT, tensor) : 0;
            self->candidates[self->candidate_count++] = (ranked){-free_seconds, tensor};
        }
    }
    ranking_sort(self->candidates, self->candidate_count);
}

/* Copies queue behind those chosen before. Both must be on their own side of the peak. */
static double stall_seconds(const capuchin *self, int32_t tensor)
{
    if (!self->problem->tensors[tensor].may_swap) {
        return HUGE_VAL;
    }
    const tensor_times *times = &self->times[tensor];
    double out_seconds = problem_copy_seconds(self->problem, TASK_OUT, tensor);
    double in_seconds = problem_copy_seconds(self->problem, TASK_IN, tensor);
    double out_late = later(self->out_seconds, times->left_at) + out_seconds - self->turn_at;
    double in_late =
        self->turn_at - (earlier(self->step_seconds - self->in_seconds, times->needed_at) - in_seconds);
    return earlier(later(out_late, 0), out_seconds) + earlier(later(in_late, 0), in_seconds);
}

static int64_t choose_swap(capuchin *self, int32_t tensor)
{
    const tensor_times *times = &self->times[tensor];
    self->out_seconds =
        later(self->out_seconds, times->left_at) + problem_copy_seconds(self->problem, TASK_OUT, tensor);
    self->in_seconds = later(self->in_seconds, self->step_seconds - times->needed_at) +
                       problem_copy_seconds(self->problem, TASK_IN, tensor);
    self->swapped[tensor] = true;
    return self->problem->tensors[tensor].bytes;
}

/* The time to recompute a tensor from the nearest tensors that are not dropped. */
static double replay_seconds(capuchin *self, int32_t tensor, int32_t depth)
{
    const tensor_facts *facts = &self->problem->tensors[tensor];
    double seconds = 0;
    self->times[tensor].visit = self->visit;
    for (int32_t version = 0; version <= facts->final_version; version++) {
        const op_facts *op = &self->problem->ops[facts->producers[version]];
        if (!facts->may_replay || !op->may_replay || depth > DEEPEST_PRICED_REPLAY) {
            return HUGE_VAL;
        }
        seconds += op->seconds;
        self->work += WORK_CAPUCHIN_OPERAND * op->operand_count;
        for (int32_t i = 0; i < op->operand_count; i++) {
            int32_t input = op->operands[i].tensor;
            if (op->operands[i].needs != NONE && self->dropped[input] &&
                self->times[input].visit != self->visit) {
                seconds += replay_seconds(self, input, depth + 1);
            }
        }
    }
    return seconds;
}

static bool is_open(const capuchin *self, int32_t tensor)
{
    return !self->dropped[tensor] && !self->swapped[tensor];
}

static ranked_heap price_replays(capuchin *self)
{
    ranked_heap cheapest = {self->replays, 0};
    for (int32_t i = 0; i < self->candidate_count; i++) {
        int32_t tensor = self->candidates[i].id;
        self->visit++;
        if (is_open(self, tensor)) {
            heap_push(&cheapest,
                      replay_seconds(self, tensor, 0) / (double)self->problem->tensors[tensor].bytes, tensor);
        }
    }
    return cheapest;
}

static void swap_or_replay(capuchin *self, int64_t missing_bytes)
{
    ranked_heap cheapest = {0};
    int32_t picks_per_pricing = self->candidate_count / MOST_PRICINGS + 1;
    for (int32_t next = 0, pick = 0; missing_bytes > 0 && next < self->candidate_count;) {
        int32_t tensor = self->candidates[next].id;
        if (!is_open(self, tensor)) {
            next++;
            continue;
        }
        cheapest = pick++ % picks_per_pricing == 0 ? price_replays(self) : cheapest;
        while (cheapest.count > 1 && !is_open(self, cheapest.entries[0].id)) {
            heap_pop(&cheapest);
        }
        double stall_per_byte = stall_seconds(self, tensor) / (double)self->problem->tensors[tensor].bytes;
        if (cheapest.count > 0 && cheapest.entries[0].key < stall_per_byte) {
            tensor = heap_pop(&cheapest).id;
            self->dropped[tensor] = true;
            missing_bytes -= self->problem->tensors[tensor].bytes;
        } else if (stall_per_byte < HUGE_VAL) {
            missing_bytes -= choose_swap(self, tensor);
        } else {
            next++;
        }
    }
}

static void choose(capuchin *self, int64_t missing_bytes)
{
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        self->dropped[tensor] = is_made_forward(self->labels, tensor) && !self->labels->saved[tensor] &&
                                self->problem->ops[self->problem->tensors[tensor].producers[0]].may_replay;
        self->swapped[tensor] = false;
    }
    self->out_seconds = self->in_seconds = 0;
    for (int32_t i = 0; missing_bytes > 0 && i < self->candidate_count; i++) {
        if (stall_seconds(self, self->candidates[i].id) == 0) {
            missing_bytes -= choose_swap(self, self->candidates[i].id);
        }
    }
    swap_or_replay(self, missing_bytes);
}

/* Replays need room of their own, so it asks for more for as long as that lowers the peak. */
static bool schedule_with_feedback(plan_selector *selector, void *context, int64_t limit_bytes,
                                   run_schedule *schedule)
{
    capuchin *self = context;
    int64_t missing_bytes = self->peak_bytes - limit_bytes;
    int64_t last_over_bytes = INT64_MAX;
    for (int32_t round = 0; round < FEEDBACK_ROUNDS; round++) {
        choose(self, missing_bytes);
        schedule_with_drops(schedule, self->labels, self->dropped, false);
        swap_across_passes(schedule, self->labels, self->swapped);
        int64_t over_bytes = schedule->failed ? 0 : schedule_levels(schedule, NULL) - limit_bytes;
        if (over_bytes <= 0 || over_bytes >= last_over_bytes) {
            break;
        }
        missing_bytes += over_bytes;
        last_over_bytes = over_bytes;
    }
    swap_like_a_cache(schedule, limit_bytes, EVICT_LEAST_RECENT, NULL);
    selector->work += self->work;
    self->work = 0;
    return true;
}

static void run(plan_selector *selector, network_labels *labels)
{
    const planning_problem *problem = labels->problem;
    capuchin self = {
        .labels = labels,
        .problem = problem,
        .times = TAKE(&labels->pool, tensor_times, problem->tensor_count),
        .candidates = TAKE(&labels->pool, ranked, problem->tensor_count),
        .replays = TAKE(&labels->pool, ranked, problem->tensor_count),
        .dropped = labels->marks,
        .swapped = labels->other_marks,
    };
    run_schedule plain = {0};
    schedule_in_order(&plain, problem, NULL);
    selector->out_of_memory |= plain.failed;
    if (!labels->pool.failed && !plain.failed) {
        self.peak_bytes = schedule_levels(&plain, NULL);
        measure(&self);
        fit_by_tightening(selector, schedule_with_feedback, &self);
    }
    schedule_release(&plain);
}

void policy_capuchin(plan_selector *selector)
{
    with_labels(selector, run);
}
