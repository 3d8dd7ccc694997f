/* `trainrt eval`: measures a model's loss and accuracy on data, and trains nothing. */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/output/overview.h"
#include "job/metrics.h"

static trainrt_status report(const job *work, const overview *facts, const test_result *test,
                             trainrt_error *error)
{
    if (!work->given->prints_json) {
        printf("result   %s, over %" PRId64 " targets\n", metrics_format_test(work, test).text,
               test->targets);
        return TRAINRT_OK;
    }
    event_begin("summary");
    event_number("loss", test->loss);
    event_number("accuracy", test->accuracy);
    if (model_reads_tokens(&work->network)) {
        event_number("perplexity", exp(test->loss));
    }
    event_integer("targets", test->targets);
    overview_add_fields(facts);
    return event_end(error);
}

static trainrt_status evaluate(job *work, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(work, &facts, error));
    overview_print(stderr, work, &facts);
    if (!model_describe(&work->network).has_weights) {
        output_say(TRAINRT_WARNING, "%s has random weights; to measure a trained model, name its folder",
                   work->network.name);
    }
    TRY(job_start(work, error));
    test_result test = {0};
    TRY(batches_test(work, &test, error));
    TRY(overview_of_job(work, &facts, error));
    TRY(report(work, &facts, &test, error));
    return isfinite(test.loss) ? TRAINRT_OK : FAIL(error, COMMAND_FAILED, "the loss is not finite");
}

trainrt_status eval_command(const options *given, trainrt_error *error)
{
    if (given->validation.path) {
        return FAIL(error, TRAINRT_INVALID,
                    "eval measures --data; its --validation can only be a share, such as 5%%");
    }
    job *work;
    TRY(job_create(given, (job_purpose){.evaluates_only = true, .needs_data = true}, &work, error));
    trainrt_status status = evaluate(work, error);
    job_destroy(work);
    return status;
}
