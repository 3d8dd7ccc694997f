/* Takes a model through all of its data once, and reports what it found. */
#include "job/run/eval.h"

#include <inttypes.h>
#include <math.h>

#include "job/setup/batches.h"
#include "job/setup/overview.h"

static trainrt_status send_summary(const job_state *job, const evaluation *found, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    events_result(job->events, "result   %s, over %" PRId64 " targets", evaluation_format(job, found).text,
                  found->targets);
    trainrt_fields fields = {.count = 0};
    evaluation_add_fields(job, found, &fields);
    fields_add_integer(&fields, "targets", found->targets);
    overview_add_fields(&facts, &fields);
    return events_send_summary(job->events, &fields, error);
}

trainrt_status eval_run(job_state *job, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    overview_tell(job, &facts, job->events);
    if (!model_describe(&job->network).has_weights) {
        events_warning(job->events, "%s has random weights; to measure a trained model, name its folder",
                       job->network.name);
    }
    TRY(job_start(job, error));
    evaluation found = {0};
    TRY(batches_evaluate(job, &found, error));
    if (found.targets == 0) {
        return TRAINRT_OK; /* the job was stopped */
    }
    TRY(send_summary(job, &found, error));
    return isfinite(found.loss) ? TRAINRT_OK : FAIL(error, TRAINRT_DIVERGED, "the loss is not finite");
}
