/* Plans the curves. A large trace gets fewer points, so that a report takes seconds whatever its size. */
#include "study/report/comparison.h"

#include <math.h>
#include <pthread.h>

#include "base/processors.h"
#include "base/text.h"
#include "job/options/table.h"

#define FEWEST_BUDGETS 4
#define USUAL_BUDGETS 10
/* The budgets of a curve times the ops of the trace. */
#define OPS_IN_CURVE 12000
#define LOWEST_USUAL_SHARE 0.1

static const char *const usual_policies[] = {"auto", "swap", "recompute", "vdnn++", "chen", "on-demand"};

static bool is_compared(const job_options *options, int32_t index)
{
    const char *name = trainrt_policy_name(index);
    if (options_is_set(options, "--compare")) {
        return options->compared_policies >> index & 1;
    }
    bool is_usual = text_equal(name, options->policy);
    for (size_t i = 0; i < COUNT_OF(usual_policies); i++) {
        is_usual = is_usual || text_equal(name, usual_policies[i]);
    }
    return is_usual;
}

/* Even ratios from the need down to a tenth of it, or to half of the plan's budget if that is lower. */
static void choose_budgets(comparison *self)
{
    const overview *facts = &self->subject->facts;
    double need_bytes = (double)facts->trace.unconstrained_bytes;
    double lowest_bytes = fmin(LOWEST_USUAL_SHARE * need_bytes, (double)facts->plan.budget_bytes / 2);
    lowest_bytes = fmin(fmax(lowest_bytes, (double)facts->trace.largest_op_bytes), need_bytes);
    int64_t count =
        size_max(size_min(OPS_IN_CURVE / size_max(facts->trace.op_count, 1), USUAL_BUDGETS), FEWEST_BUDGETS);
    for (int32_t i = 0; i <= count && lowest_bytes >= 1; i++) {
        int64_t bytes = (int64_t)ceil(need_bytes * pow(lowest_bytes / need_bytes, i / (double)count));
        if (i == 0 || bytes < self->budgets_bytes[self->budget_count - 1]) {
            self->budgets_bytes[self->budget_count++] = bytes;
        }
    }
}

/* Without a disk below it, the host is limited only if the user says so. */
static int64_t host_budget_bytes(const analysis *subject)
{
    const overview *facts = &subject->facts;
    return facts->trace.disk_read_bytes_per_s > 0 && facts->plan.host_budget_bytes > 0
               ? facts->plan.host_budget_bytes
               : subject->options->host_budget_bytes;
}

static void plan_curve(const comparison *self, policy_curve *curve)
{
    for (; curve->count < self->budget_count && !events_is_stopped(self->subject->events); curve->count++) {
        trainrt_plan_options planning = {.size = sizeof planning,
                                         .budget_bytes = self->budgets_bytes[curve->count],
                                         .host_budget_bytes = host_budget_bytes(self->subject),
                                         .disk_budget_bytes = self->subject->options->disk_budget_bytes,
                                         .policy = curve->policy,
                                         .effort = "low"};
        trainrt_plan *plan;
        trainrt_status status = trainrt_plan_create(self->subject->trace, &planning, &plan, NULL);
        if (status != TRAINRT_OK) {
            curve->lacked_memory = status == TRAINRT_OUT_OF_MEMORY;
            return;
        }
        curve->plans[curve->count].size = sizeof curve->plans[0];
        trainrt_plan_describe(plan, &curve->plans[curve->count], NULL);
        trainrt_plan_destroy(plan);
    }
}

static void *plan_curves(void *context)
{
    comparison *self = context;
    for (int32_t index; (index = self->next_curve++) < self->curve_count;) {
        plan_curve(self, &self->curves[index]);
    }
    return NULL;
}

trainrt_status comparison_make(const analysis *subject, comparison *self, trainrt_error *error)
{
    *self = (comparison){.subject = subject};
    choose_budgets(self);
    for (int32_t index = 0; index < MOST_COMPARED_POLICIES && trainrt_policy_name(index); index++) {
        if (is_compared(subject->options, index)) {
            self->curves[self->curve_count++].policy = trainrt_policy_name(index);
        }
    }
    if (self->curve_count > 0) {
        events_note(subject->events,
                    "planning up to %d budgets and policies for the report; --compare none skips that",
                    self->curve_count * self->budget_count);
    }
    pthread_t helpers[MOST_COMPARED_POLICIES];
    int64_t wanted = size_min(processors_thread_count(), self->curve_count) - 1;
    int64_t started = 0;
    while (started < wanted && pthread_create(&helpers[started], NULL, plan_curves, self) == 0) {
        started++;
    }
    plan_curves(self);
    while (started > 0) {
        pthread_join(helpers[--started], NULL);
    }
    for (int32_t i = 0; i < self->curve_count; i++) {
        if (self->curves[i].lacked_memory) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status make_point(const void *source, int64_t index, trainrt_fields *made,
                                 trainrt_error *error)
{
    (void)error;
    const policy_curve *curve = ((const comparison *)source)->curves;
    for (; index >= curve->count; curve++) {
        index -= curve->count;
    }
    const trainrt_plan_report *plan = &curve->plans[index];
    fields_add_text(made, "policy", curve->policy);
    fields_add_integer(made, "budget_bytes", plan->budget_bytes);
    fields_add_number(made, "seconds", plan->predicted_seconds);
    fields_add_integer(made, "out_bytes", plan->out_bytes);
    fields_add_integer(made, "in_bytes", plan->in_bytes);
    fields_add_integer(made, "replays", plan->replays);
    return TRAINRT_OK;
}

data_table comparison_table(const comparison *self)
{
    data_table made = {"curves", 0, make_point, self};
    for (int32_t i = 0; i < self->curve_count; i++) {
        made.count += self->curves[i].count;
    }
    return made;
}
