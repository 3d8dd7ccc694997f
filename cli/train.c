/* `trainrt train`: trains a model, and tests it if the data has a test split. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/run.h"

trainrt_status train_command(const options *given, trainrt_error *error)
{
    job *work;
    TRY(job_create(given, (job_purpose){.evaluates = true}, &work, error));
    run_result result;
    trainrt_status status = run_job(work, (run_options){.prints_events = given->prints_json}, &result, error);
    if (status == TRAINRT_OK) {
        status = run_finish(work, &result, error);
    }
    job_destroy(work);
    return status;
}
