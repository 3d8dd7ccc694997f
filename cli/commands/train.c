/* `trainrt train`: trains a model, validates it, keeps the run and exports the result. */
#include <time.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/output/resume_hint.h"
#include "job/defaults.h"
#include "job/run.h"
#include "job/store/export.h"

static trainrt_status train(job *work, keeper *keeping, trainrt_error *error)
{
    if (keeping) {
        TRY(keeper_check(keeping, work, error));
    }
    TRY(job_plan(work, error));
    run_result result;
    TRY(run_job(work, (run_options){.prints_events = work->given->prints_json, .keeping = keeping}, &result,
                error));
    if (keeping && !result.is_cut_short) {
        trainrt_status status = export_model(work, keeping, result.state_hash, error);
        if (status != TRAINRT_OK) {
            resume_hint_print(work->given);
            return status;
        }
        result.exported_to = keeping->folder.path;
    }
    return run_finish(work, &result, error);
}

/* `keeping` is NULL if the run is not saved. */
static trainrt_status open_and_train(const options *given, keeper *keeping, trainrt_error *error)
{
    /* At a resume, the record decides which data is right. */
    job_purpose purpose = {
        .evaluates = true, .needs_data = !(keeping && keeper_resumes(keeping)), .saves_run = keeping != NULL};
    job *work;
    TRY(job_open(given, purpose, &work, error));
    trainrt_status status = train(work, keeping, error);
    job_destroy(work);
    return status;
}

typedef struct {
    char text[32];
} time_text;

static time_text local_time_now(void)
{
    time_t now = time(NULL);
    struct tm local = {0};
    time_text formatted = {""};
    localtime_r(&now, &local);
    strftime(formatted.text, sizeof formatted.text, "%Y-%m-%dT%H:%M:%S", &local);
    return formatted;
}

trainrt_status train_command(const options *given, trainrt_error *error)
{
    time_text started = local_time_now();
    options wanted = *given;
    wanted.template_time = started.text;
    if (!defaults_saves_run(given)) {
        return open_and_train(&wanted, NULL, error);
    }
    keeper keeping;
    trainrt_status status = keeper_claim(&wanted, &keeping, error);
    if (status == TRAINRT_OK) {
        status = open_and_train(&wanted, &keeping, error);
    }
    keeper_release(&keeping);
    return status;
}
