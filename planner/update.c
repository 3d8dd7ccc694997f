/* Plans the programs of an update over one layout. One of them leads: its plan chooses the layout, knowing
 * what a home on the disk would cost the others, and they are planned round it. */
#include "base/error.h"
#include "base/memory.h"
#include "planner/planner.h"
#include "planner/refusal.h"
#include "planner/schedule/usage.h"

typedef struct {
    planned_program *programs;
    int32_t count;
    const planner_request *request;
    int64_t *write_goals; /* by program, for one run of it; 0 for none */
    trainrt_error *error;
} update_planner;

/* A request gives the layout of the state alone, so the inputs are taken out of it. */
trainrt_status planner_run_round_layout(const trainrt_trace *trace, const plan_layout *layout,
                                        planner_request request, trainrt_plan **plan, trainrt_error *error)
{
    plan_layout state = *layout;
    state.places[TIER_HOST] = NEW_ARRAY(plan_place, layout->counts[TIER_HOST]);
    if (state.places[TIER_HOST] == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    state.counts[TIER_HOST] = 0;
    for (int32_t i = 0; i < layout->counts[TIER_HOST]; i++) {
        if (trace->tensors[layout->places[TIER_HOST][i].tensor].kind != TRAINRT_INPUT) {
            state.places[TIER_HOST][state.counts[TIER_HOST]++] = layout->places[TIER_HOST][i];
        }
    }
    request.state_layout = &state;
    trainrt_status status = planner_run(trace, &request, plan, error);
    memory_free(state.places[TIER_HOST]);
    return status;
}

static void discard_plans(planned_program *programs, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        plan_destroy(programs[i].plan);
        programs[i].plan = NULL;
    }
}

static planner_request request_of(const update_planner *self, int32_t index)
{
    planner_request request = *self->request;
    request.most_written_bytes = self->write_goals[index];
    request.may_exceed_writes = true;
    return request;
}

static trainrt_status plan_leader(const update_planner *self, int32_t leader, trainrt_error *error)
{
    planned_program *leading = &self->programs[leader];
    int32_t tensor_count = leading->trace->tensor_count;
    state_traffic *others = NEW_ARRAY(state_traffic, tensor_count);
    bool has_memory = others != NULL;
    for (int32_t i = 0; has_memory && i < self->count; i++) {
        double runs = (double)self->programs[i].runs / (double)leading->runs;
        has_memory = i == leader || add_state_traffic(self->programs[i].trace, runs, tensor_count, others);
    }
    planner_request request = request_of(self, leader);
    request.other_traffic = others;
    trainrt_status status =
        has_memory ? planner_run(leading->trace, &request, &leading->plan, error) : FAIL_OUT_OF_MEMORY(error);
    memory_free(others);
    return status;
}

static trainrt_status plan_followers(const update_planner *self, int32_t leader)
{
    for (int32_t i = 0; i < self->count; i++) {
        if (i != leader) {
            TRY(planner_run_round_layout(self->programs[i].trace, &self->programs[leader].plan->layout,
                                         request_of(self, i), &self->programs[i].plan, NULL));
        }
    }
    return TRAINRT_OK;
}

static int32_t longest_program(const update_planner *self)
{
    int32_t longest = 0;
    double most_seconds = 0;
    for (int32_t i = 0; i < self->count; i++) {
        double seconds = 0;
        for (int32_t op = 0; op < self->programs[i].trace->op_count; op++) {
            seconds += (double)self->programs[i].runs * self->programs[i].trace->ops[op].seconds;
        }
        longest = seconds > most_seconds ? i : longest;
        most_seconds = seconds > most_seconds ? seconds : most_seconds;
    }
    return longest;
}

static int64_t written_bytes(const planned_program *program)
{
    return plan_written_bytes(&program->trace->link, &program->plan->cost);
}

static double total_written_bytes(const planned_program *programs, int32_t count)
{
    double bytes = 0;
    for (int32_t i = 0; i < count; i++) {
        bytes += (double)programs[i].runs * (double)written_bytes(&programs[i]);
    }
    return bytes;
}

/* The program with the most compute leads. If another has no room round its layout, the others lead in turn.
 */
static trainrt_status plan_all(const update_planner *self)
{
    int32_t first = longest_program(self);
    for (int32_t turn = 0; turn < self->count; turn++) {
        int32_t leader = (first + turn) % self->count;
        TRY(plan_leader(self, leader, self->error));
        trainrt_status status = plan_followers(self, leader);
        if (status == TRAINRT_OK) {
            return TRAINRT_OK;
        }
        discard_plans(self->programs, self->count);
        if (status == TRAINRT_OUT_OF_MEMORY) {
            return FAIL_OUT_OF_MEMORY(self->error);
        }
    }
    return FAIL(
        self->error, TRAINRT_DOES_NOT_FIT,
        "the programs of an update fit the budgets one by one, but not with their state in the same places");
}

/* Finds the least that each program can write, and shares out what the limit leaves beyond that, in
 * proportion to what their fastest plans write beyond it. `leanest` is scratch. */
static trainrt_status obey_write_limit(update_planner *self, planned_program *leanest)
{
    double limit_bytes = (double)self->request->most_written_bytes;
    double fastest_bytes = total_written_bytes(self->programs, self->count);
    for (int32_t i = 0; i < self->count; i++) {
        leanest[i] = (planned_program){self->programs[i].trace, self->programs[i].runs, NULL};
        self->write_goals[i] = 1;
    }
    TRY(plan_all(&(update_planner){leanest, self->count, self->request, self->write_goals, self->error}));
    double least_bytes = total_written_bytes(leanest, self->count);
    if (least_bytes > limit_bytes) {
        return refuse_writes(self->request, (int64_t)least_bytes, self->error);
    }
    double share = (limit_bytes - least_bytes) / (fastest_bytes - least_bytes);
    for (int32_t i = 0; i < self->count; i++) {
        double beyond_bytes = (double)(written_bytes(&self->programs[i]) - written_bytes(&leanest[i]));
        self->write_goals[i] = size_max(written_bytes(&leanest[i]) + (int64_t)(share * beyond_bytes), 1);
    }
    discard_plans(self->programs, self->count);
    if (plan_all(self) != TRAINRT_OK || total_written_bytes(self->programs, self->count) > limit_bytes) {
        for (int32_t i = 0; i < self->count; i++) {
            planned_program unwanted = self->programs[i];
            self->programs[i] = leanest[i];
            leanest[i] = unwanted;
        }
    }
    return TRAINRT_OK;
}

trainrt_status planner_run_update(planned_program *programs, int32_t count, const planner_request *request,
                                  trainrt_error *error)
{
    for (int32_t i = 0; i < count; i++) {
        programs[i].plan = NULL;
    }
    if (count == 1 && programs[0].runs == 1) {
        return planner_run(programs[0].trace, request, &programs[0].plan, error);
    }
    update_planner self = {programs, count, request, NEW_ARRAY(int64_t, count), error};
    planned_program *leanest = NEW_ARRAY(planned_program, count);
    trainrt_status status = self.write_goals && leanest ? plan_all(&self) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK && request->most_written_bytes > 0 &&
        total_written_bytes(programs, count) > (double)request->most_written_bytes) {
        status = obey_write_limit(&self, leanest);
        discard_plans(leanest, count);
    }
    if (status != TRAINRT_OK) {
        discard_plans(programs, count);
    }
    memory_free(self.write_goals);
    memory_free(leanest);
    return status;
}
