/* `trainrt train`: trains a model, validates it, and with --out keeps the run and exports the result. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/export.h"
#include "cli/output.h"
#include "cli/run.h"

static void advise(const job *work)
{
    const options *given = work->given;
    model_report report = model_describe(&work->network);
    if (report.has_weights && !given->learning_rate.is_given && report.lora_rank == 0 && !given->resumes) {
        output_say(TRAINRT_NOTE,
                   "the default --lr of 1e-3 is high for trained weights; 1e-5 to 1e-4 is usual");
    }
    if (report.has_weights && !given->out_folder) {
        output_say(TRAINRT_NOTE, "without --out FOLDER, nothing is saved");
    }
}

static trainrt_status train(job *work, keeper *keeping, trainrt_error *error)
{
    if (keeping) {
        TRY(keeper_check(keeping, work, error));
    }
    TRY(job_plan(work, error));
    advise(work);
    run_result result;
    TRY(run_job(work, (run_options){.prints_events = work->given->prints_json, .keeping = keeping}, &result,
                error));
    if (keeping && !result.is_cut_short) {
        TRY(export_model(work, &keeping->folder, result.state_hash, error));
        result.exported_to = keeping->folder.path;
    }
    return run_finish(work, &result, error);
}

/* `keeping` is NULL without --out. */
static trainrt_status open_and_train(const options *given, keeper *keeping, trainrt_error *error)
{
    job *work;
    TRY(job_open(given, (job_purpose){.evaluates = true}, &work, error));
    trainrt_status status = train(work, keeping, error);
    job_destroy(work);
    return status;
}

trainrt_status train_command(const options *given, trainrt_error *error)
{
    if (!given->out_folder) {
        return open_and_train(given, NULL, error);
    }
    keeper keeping;
    trainrt_status status = keeper_claim(given, &keeping, error);
    if (status == TRAINRT_OK) {
        status = open_and_train(given, &keeping, error);
    }
    keeper_release(&keeping);
    return status;
}
