/* Plans a few forms with low effort, and compares the predicted times of a whole update. A larger group
 * fetches the weights less often and hides more of a late update, but has more activations to swap or replay.
 * So the time may rise with the size and then fall again, and the search goes on until little is left to
 * gain. */
#include "runtime/trainer/grouping.h"

#include <math.h>

#include "base/size.h"
#include "base/text.h"

/* A stage's weights and sums should take no more than one part in so many of the budget, since the next
 * stage's arrive meanwhile and the group's activations need room too. */
#define STAGES_IN_BUDGET 6
/* A form that takes no more than this share beyond its compute is good enough. */
#define TOLERATED_LOSS 0.01
/* A form must gain this share to replace one that was tried before it. */
#define LEAST_GAIN 0.002
/* The share of its time that an update may give up to write much less to a disk. */
#define WEAR_PRICE 0.02

enum {
    /* The ops of an update's programs. Where the budget is the process's own memory, their graphs, plans and
     * tasks must be small beside it. */
    MOST_OPS = 1 << 17,
    MOST_OPS_BESIDE_BUDGET = 1 << 14,
    MOST_PLANNED_OPS = 5 << 16, /* of all the forms that are tried, which bounds the time */
};

typedef struct {
    program_options options;
    trainer_program training;
    trainer_program accumulation;
} candidate;

typedef struct {
    trainrt_trainer *trainer;
    const trainrt_graph *graph;
    program_options plain;
    int64_t micro_batch_ops;
    int64_t budget_bytes;
    candidate best; /* the plain form without plans, until one fits */
    int64_t planned_ops;
} form_search;

/* ---- Candidates ---- */

program_options grouping_options(program_options plain, update_form form, int64_t budget_bytes)
{
    plain.form = form;
    plain.form.stage_bytes = budget_bytes / STAGES_IN_BUDGET;
    plain.accumulates = plain.accumulates || form.is_late;
    return plain;
}

static void release_candidate(candidate *self)
{
    trainer_release_program(&self->training);
    trainer_release_program(&self->accumulation);
}

static form_search begin_search(trainrt_trainer *trainer, const trainrt_graph *graph, int64_t budget_bytes)
{
    form_search search = {.trainer = trainer,
                          .graph = graph,
                          .plain = trainer->program,
                          .micro_batch_ops = trainer->training.compiled.trace->op_count,
                          .budget_bytes = budget_bytes,
                          .best = {trainer->program, trainer->training, trainer->accumulation}};
    trainer->training = trainer->accumulation = (trainer_program){0};
    return search;
}

static void end_search(const form_search *search)
{
    search->trainer->program = search->best.options;
    search->trainer->training = search->best.training;
    search->trainer->accumulation = search->best.accumulation;
}

static trainrt_status compile_candidate(const form_search *search, update_form form, candidate *made,
                                        trainrt_error *error)
{
    *made = (candidate){.options = grouping_options(search->plain, form, search->budget_bytes)};
    device *target = search->trainer->device;
    TRY(program_compile(search->graph, &made->options, target, &made->training.compiled, error));
    program_options accumulation = made->options;
    accumulation.kind = PROGRAM_ACCUMULATE;
    return program_accumulation_count(&accumulation) > 0
               ? program_compile(search->graph, &accumulation, target, &made->accumulation.compiled, error)
               : TRAINRT_OK;
}

/* What a whole update costs. */
typedef struct {
    double seconds;
    double compute_seconds; /* without replays */
    double written_bytes;   /* to a disk */
} update_cost;

static void add_cost(const trainer_program *program, int64_t runs, update_cost *cost)
{
    const trainrt_trace *trace = program->compiled.trace;
    cost->seconds += (double)runs * program->plan->cost.seconds;
    for (int32_t op = 0; op < trace->op_count; op++) {
        cost->compute_seconds += (double)runs * trace->ops[op].seconds;
    }
    cost->written_bytes += (double)runs * (double)plan_written_bytes(&trace->link, &program->plan->cost);
}

static update_cost cost_of(const candidate *self)
{
    update_cost cost = {0};
    add_cost(&self->training, 1, &cost);
    if (self->accumulation.plan != NULL) {
        add_cost(&self->accumulation, program_accumulation_count(&self->options), &cost);
    }
    return cost;
}

static bool writes_too_much(const form_search *search, update_cost cost)
{
    int64_t most_bytes = search->trainer->planning.request.most_written_bytes;
    return most_bytes > 0 && cost.written_bytes > (double)most_bytes;
}

/* Of two forms that write more than the limit allows, the one that writes less is likelier to meet it. */
static bool is_cheaper(const form_search *search, const candidate *first, const candidate *second)
{
    update_cost a = cost_of(first);
    update_cost b = cost_of(second);
    if (writes_too_much(search, a) || writes_too_much(search, b)) {
        return a.written_bytes < b.written_bytes;
    }
    double price = WEAR_PRICE / fmax(fmax(a.written_bytes, b.written_bytes), 1);
    return a.seconds * (1 + price * a.written_bytes) <
           b.seconds * (1 + price * b.written_bytes) * (1 - LEAST_GAIN);
}

/* A form that cannot be built or planned is passed over. */
static trainrt_status unless_out_of_memory(trainrt_status status, trainrt_error *error)
{
    return status == TRAINRT_OUT_OF_MEMORY ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static trainrt_status plan_candidate(candidate *self, planner_request request, trainrt_error *error)
{
    return trainer_plan_update(&self->options, &self->training, &self->accumulation, request,
                               &self->training.plan, &self->accumulation.plan, error);
}

/* Without the limit on writes, which takes several plans to meet. */
static trainrt_status plan_roughly(const form_search *search, candidate *self)
{
    planner_request request = search->trainer->planning.request;
    request.effort = EFFORT_LOW;
    request.most_written_bytes = 0;
    return plan_candidate(self, request, NULL);
}

/* ---- Sizes ---- */

static int64_t count_ops(const form_search *search, int64_t size)
{
    return search->micro_batch_ops * size * (size < search->plain.micro_batches ? 2 : 1);
}

static bool is_size(const form_search *search, int64_t size)
{
    const trace_link *link = &search->trainer->device->facts.link;
    bool is_beside_budget = link->host_is_disk || link->compute_seconds_per_byte > 0; /* on a cpu */
    return size == 1 || (search->plain.micro_batches % size == 0 &&
                         count_ops(search, size) <= (is_beside_budget ? MOST_OPS_BESIDE_BUDGET : MOST_OPS));
}

static int64_t largest_size(const form_search *search)
{
    int64_t size = size_max(size_min(search->plain.micro_batches, MOST_OPS / search->micro_batch_ops), 1);
    while (!is_size(search, size)) {
        size--;
    }
    return size;
}

/* ---- The search ---- */

static bool has_plan(const form_search *search)
{
    return search->best.training.plan != NULL;
}

static bool leaves_room_to_gain(const form_search *search)
{
    if (!has_plan(search)) {
        return true;
    }
    update_cost cost = cost_of(&search->best);
    return cost.seconds > cost.compute_seconds * (1 + TOLERATED_LOSS) || cost.written_bytes > 0;
}

/* Makes the form the best one if it is that. It is not tried if that would leave no time to plan
 * `reserved_ops` more. */
static trainrt_status try_form(form_search *search, update_form form, int64_t reserved_ops,
                               trainrt_error *error)
{
    int64_t ops = count_ops(search, form.group_size);
    if (!leaves_room_to_gain(search) || search->planned_ops + ops + reserved_ops > MOST_PLANNED_OPS) {
        return TRAINRT_OK;
    }
    search->planned_ops += ops;
    candidate next;
    trainrt_status status = compile_candidate(search, form, &next, NULL);
    status = status == TRAINRT_OK ? plan_roughly(search, &next) : status;
    if (status == TRAINRT_OK && (!has_plan(search) || is_cheaper(search, &next, &search->best))) {
        candidate beaten = search->best;
        search->best = next;
        next = beaten;
    }
    release_candidate(&next);
    return unless_out_of_memory(status, error);
}

/* Whether fetching the state so many times in an update takes long enough to matter. */
static bool do_copies_matter(const form_search *search, bool counts_constant_state, int64_t times)
{
    const trainrt_trace *trace = search->best.training.compiled.trace;
    if (!has_plan(search) || !trace->link.present) {
        return trace->link.present;
    }
    double bytes = 0;
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        const trace_tensor *tensor = &trace->tensors[id];
        bool counts = kind_is_state(tensor->kind) && (counts_constant_state || !tensor->constant);
        bytes += counts ? (double)tensor->bytes : 0;
    }
    double seconds = (double)times * bytes / trace->link.bytes_per_s[TASK_IN];
    update_cost cost = cost_of(&search->best);
    return seconds > TOLERATED_LOSS / 2 * cost.compute_seconds || writes_too_much(search, cost);
}

/* Sizes at least double, up to the largest. They are tried late if that may gain, and only the best is then
 * tried promptly too. The exception is a prompt update in one group: it keeps no sums, and so may fit where
 * nothing else does. */
static trainrt_status search_forms(form_search *search, trainrt_error *error)
{
    search->planned_ops = count_ops(search, 1);
    TRY(unless_out_of_memory(plan_roughly(search, &search->best), error));
    bool is_late = search->plain.optimizer.settings.clip > 0 && do_copies_matter(search, false, 1);
    int64_t largest = do_copies_matter(search, true, search->plain.micro_batches) ? largest_size(search) : 1;
    for (int64_t size = is_late ? 1 : 2, tried = 0; size <= largest; size++) {
        if (is_size(search, size) && (size >= 2 * tried || size == largest)) {
            int64_t reserved_ops = size < largest ? count_ops(search, largest) : 0;
            TRY(try_form(search, (update_form){.group_size = size, .is_late = is_late}, reserved_ops, error));
            tried = size;
        }
    }
    int64_t size = has_plan(search) ? search->best.options.form.group_size : largest;
    return is_late && size > 1 ? try_form(search, (update_form){.group_size = size}, 0, error) : TRAINRT_OK;
}

/* Plans the winner as the user asked. More effort is not sure to find a better plan, or any. */
static trainrt_status plan_best(form_search *search, trainrt_error *error)
{
    const planner_request *request = &search->trainer->planning.request;
    bool is_usable = !writes_too_much(search, cost_of(&search->best));
    if (is_usable && request->effort == EFFORT_LOW) {
        return TRAINRT_OK;
    }
    candidate again = search->best;
    trainrt_status status = plan_candidate(&again, *request, is_usable ? NULL : error);
    if (status != TRAINRT_OK) {
        return is_usable ? unless_out_of_memory(status, error) : status;
    }
    if (!is_cheaper(search, &search->best, &again)) {
        candidate beaten = search->best;
        search->best = again;
        again = beaten;
    }
    plan_destroy(again.training.plan);
    plan_destroy(again.accumulation.plan);
    return TRAINRT_OK;
}

static bool has_other_forms(const trainrt_trainer *trainer)
{
    return trainer->update_size > 1 || (trainer->update_size == 1 && trainer->optimizer.settings.clip > 0);
}

/* The other policies are rules for the step of one micro-batch. */
static bool policy_takes_groups(const char *policy)
{
    return text_equal(policy, "auto") || text_equal(policy, "swap");
}

trainrt_status grouping_choose(trainrt_trainer *trainer, const trainrt_graph *graph, trainrt_error *error)
{
    const planner_request *request = &trainer->planning.request;
    int64_t budget_bytes = request->budget_bytes[TIER_DEVICE];
    if (!has_other_forms(trainer) || !policy_takes_groups(request->policy) ||
        budget_bytes >= trainer->needs.unconstrained_bytes ||
        budget_bytes < trainer->needs.largest_op_bytes) {
        return TRAINRT_OK;
    }
    form_search search = begin_search(trainer, graph, budget_bytes);
    trainrt_status status = search_forms(&search, error);
    if (status == TRAINRT_OK && has_plan(&search)) {
        status = plan_best(&search, error);
    }
    end_search(&search);
    return status;
}

/* ---- Saved plans ---- */

/* Gives the plan to the form if that is the one that it was made for. */
static trainrt_status try_saved_plan(form_search *search, update_form form, trainrt_plan **plan,
                                     trainrt_error *error)
{
    candidate next;
    trainrt_status status = compile_candidate(search, form, &next, NULL);
    const trainrt_trace *trace = next.training.compiled.trace;
    status = status == TRAINRT_OK ? plan_check(trace, *plan, NULL) : status;
    status = status == TRAINRT_OK ? plan_simulate(trace, *plan, &(*plan)->cost, NULL) : status;
    if (status != TRAINRT_OK) {
        release_candidate(&next);
        return unless_out_of_memory(status, error);
    }
    release_candidate(&search->best);
    search->best = next;
    search->best.training.plan = *plan;
    *plan = NULL;
    return TRAINRT_OK;
}

/* The stages follow from the budget, which the plan names. */
static trainrt_status find_saved_form(trainrt_trainer *trainer, const trainrt_graph *graph,
                                      trainrt_plan **plan, trainrt_error *error)
{
    form_search search = begin_search(trainer, graph, (*plan)->budget_bytes[TIER_DEVICE]);
    bool clips = trainer->optimizer.settings.clip > 0;
    int64_t largest = largest_size(&search);
    trainrt_status status = TRAINRT_OK;
    for (int64_t size = 1; size <= largest; size++) {
        for (int is_late = size == 1;
             is_late <= clips && is_size(&search, size) && *plan != NULL && status == TRAINRT_OK; is_late++) {
            status =
                try_saved_plan(&search, (update_form){.group_size = size, .is_late = is_late}, plan, error);
        }
    }
    end_search(&search);
    return status;
}

trainrt_status grouping_load_plan(trainrt_trainer *trainer, const trainrt_graph *graph, const char *path,
                                  trainrt_error *error)
{
    trainrt_status status =
        trainrt_plan_load(trainer->training.compiled.trace, path, &trainer->training.plan, error);
    if (status != TRAINRT_INVALID || !has_other_forms(trainer)) {
        return status;
    }
    trainrt_plan *plan = NULL;
    TRY(plan_load(path, &plan, error));
    trainrt_status searched = find_saved_form(trainer, graph, &plan, error);
    status = searched == TRAINRT_OK && plan != NULL ? status : searched;
    plan_destroy(plan);
    return status;
}
