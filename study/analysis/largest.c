/* Doubles, and then bisects. A small batch can be too slow where a larger one is not, since it has too little
 * compute to hide the copies of the weights. So the doubling goes on while that gets better. */
#include "study/analysis/largest.h"

#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "base/text.h"
#include "job/setup/overview.h"
#include "study/machines/machines.h"

#define PRINTED_PRECISION 5e-4
/* With an unlimited host nothing else may end the search, and larger steps take minutes to plan. */
#define MOST_OPS 25000
/* Lost time that does not fall to this share at twice the size is not getting better. */
#define IMPROVEMENT 0.999

typedef struct {
    int64_t value;
    bool is_good;
    double slowdown; /* infinite if there is no plan */
    int64_t op_count;
    trainrt_error refusal;
} attempt;

typedef struct {
    job_options options;
    event_sink *events;
    int64_t *varied; /* within `options` */
    const char *noun;
    double most_slowdown;
    int64_t ceiling;
    const char *ceiling_cause;
    attempt good; /* the largest; its value is 0 until there is one */
    attempt bad;  /* the smallest above that; likewise */
} search;

static void lower_ceiling(search *self, int64_t ceiling, const char *cause)
{
    if (ceiling < self->ceiling) {
        self->ceiling = ceiling;
        self->ceiling_cause = cause;
    }
}

static trainrt_status judge(search *self, const job_state *job, attempt *made, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    made->op_count = facts.trace.op_count;
    made->slowdown = facts.update.predicted_seconds / facts.compute_seconds;
    /* Even a step that fits waits for its inputs, which must not count against it. */
    made->is_good = overview_fits_as_it_is(&facts) || made->slowdown <= self->most_slowdown;
    if (self->varied == &self->options.sequence) {
        lower_ceiling(self, model_describe(&job->network).longest_sequence,
                      "the model has no more positions");
    } else if (job->batch_size < made->value) {
        made->value = job->batch_size;
        lower_ceiling(self, job->batch_size, "the data has no more samples");
    }
    return TRAINRT_OK;
}

/* Bad input shows at the first attempt. Later it means a step too large to build. */
static trainrt_status try_value(search *self, int64_t value, attempt *made, trainrt_error *error)
{
    *made = (attempt){.value = value, .slowdown = INFINITY};
    *self->varied = value;
    job_state *job;
    job_purpose purpose = {.validates = true, .is_quiet = true};
    trainrt_status status = machines_create_job(&self->options, purpose, self->events, &job, &made->refusal);
    if (status == TRAINRT_OK) {
        status = judge(self, job, made, error);
        job_destroy(job);
        events_note(self->events, "a %s of %" PRId64 " takes %.3f x its compute", self->noun, value,
                    made->slowdown);
        return status;
    }
    job_destroy(job);
    if (status == TRAINRT_DOES_NOT_FIT || (status == TRAINRT_INVALID && value > 1)) {
        events_note(self->events, "a %s of %" PRId64 " does not fit", self->noun, value);
        return TRAINRT_OK;
    }
    *error = made->refusal;
    return status;
}

static double excess(const attempt *made)
{
    return made->slowdown - 1;
}

static trainrt_status double_up(search *self, trainrt_error *error)
{
    attempt made;
    for (int64_t value = 1;; value = size_min(2 * value, self->ceiling)) {
        TRY(try_value(self, value, &made, error));
        bool is_improving = self->good.value == 0 && isfinite(made.slowdown) &&
                            (self->bad.value == 0 || excess(&made) < IMPROVEMENT * excess(&self->bad));
        if (made.is_good) {
            self->good = made;
            self->bad.value = 0;
        } else if (self->good.value > 0 || self->bad.value == 0 || is_improving) {
            self->bad = made;
        }
        if (made.op_count > MOST_OPS) {
            lower_ceiling(self, value, "larger steps take long to plan, so they were not tried");
        }
        if (value >= self->ceiling || events_is_stopped(self->events) || !(made.is_good || is_improving)) {
            return TRAINRT_OK;
        }
    }
}

static trainrt_status bisect(search *self, trainrt_error *error)
{
    while (self->bad.value > self->good.value + 1 && !events_is_stopped(self->events)) {
        attempt made;
        TRY(try_value(self, (self->good.value + self->bad.value) / 2, &made, error));
        *(made.is_good ? &self->good : &self->bad) = made;
    }
    return TRAINRT_OK;
}

static trainrt_status refuse(const search *self, trainrt_error *error)
{
    if (!isfinite(self->bad.slowdown)) {
        *error = self->bad.refusal;
        error_add_context(error, "not even a %s of %" PRId64 " fits", self->noun, self->bad.value);
        return TRAINRT_DOES_NOT_FIT;
    }
    return FAIL(error, TRAINRT_DOES_NOT_FIT,
                "no %s stays within %g x its compute; the nearest is %" PRId64
                ", at %.3f x, so raise --max-slowdown or the budget",
                self->noun, self->most_slowdown, self->bad.value, self->bad.slowdown);
}

static void give_account(const search *self, largest_result *result)
{
    char *text = result->account;
    size_t capacity = sizeof result->account;
    text_append(text, capacity, "%s within %g x its compute is %" PRId64 ", estimated; ", self->noun,
                self->most_slowdown, result->value);
    if (self->bad.value == 0) {
        text_append(text, capacity, "%s", self->ceiling_cause);
    } else if (self->bad.slowdown < self->most_slowdown + PRINTED_PRECISION) {
        text_append(text, capacity, "%" PRId64 " is just over that", self->bad.value);
    } else if (isfinite(self->bad.slowdown)) {
        text_append(text, capacity, "%" PRId64 " takes %.3f x", self->bad.value, self->bad.slowdown);
    } else {
        text_append(text, capacity, "%" PRId64 " does not fit", self->bad.value);
    }
}

trainrt_status largest_find(job_options *options, event_sink *events, largest_result *result,
                            trainrt_error *error)
{
    bool is_batch = text_equal(options->largest, "batch");
    if (!is_batch && !text_equal(options->largest, "seq")) {
        return FAIL(error, TRAINRT_INVALID, "--largest: '%s' is neither batch nor seq", options->largest);
    }
    if (options->budget.share > 0 || options->budget.bytes == TRAINRT_UNLIMITED || options->plan_path) {
        return FAIL(error, TRAINRT_INVALID,
                    "--largest needs a --machine or a --budget in bytes, and no --plan");
    }
    search self = {.options = *options,
                   .events = events,
                   .noun = is_batch ? "batch" : "sequence",
                   .most_slowdown = options->most_slowdown,
                   .ceiling = INT32_MAX,
                   .ceiling_cause = "no larger one can be built"};

    self.varied = is_batch ? &self.options.batch : &self.options.sequence;
    if (*self.varied > 0) {
        lower_ceiling(&self, *self.varied, is_batch ? "--batch allows no more" : "--seq allows no more");
    }
    TRY(double_up(&self, error));
    if (self.good.value == 0 && !events_is_stopped(events)) {
        return refuse(&self, error);
    }
    TRY(bisect(&self, error));
    *result = (largest_result){.value = self.good.value};
    *(is_batch ? &options->batch : &options->sequence) = result->value;
    give_account(&self, result);
    return TRAINRT_OK;
}
