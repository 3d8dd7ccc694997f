/* trainrt_job_run: the table of commands, and those that job/ does all but the reports of. */
#include "study/commands/commands.h"

#include "job/run/eval.h"
#include "job/run/summary.h"
#include "job/setup/preview.h"
#include "study/report/exports.h"

trainrt_status command_conclude_run(const training_run *run, const char *exported_to, trainrt_error *error)
{
    /* The result of a long run is sent even if a file cannot be saved. */
    trainrt_status saved = exports_save_run(run, error);
    TRY(summary_send(run, exported_to, error));
    return saved;
}

static trainrt_status train_command(trainrt_job *handle, trainrt_error *error)
{
    const char *exported_to;
    TRY(handle_train(handle, &exported_to, error));
    return handle->run.has_begun ? command_conclude_run(&handle->run, exported_to, error) : TRAINRT_OK;
}

static trainrt_status eval_command(trainrt_job *handle, trainrt_error *error)
{
    TRY(handle_plan(handle, error));
    return eval_run(handle->state, error);
}

static trainrt_status data_command(trainrt_job *handle, trainrt_error *error)
{
    return preview_data(&handle->options, &handle->events, error);
}

static command_function *const commands[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = train_command, [COMMAND_EVAL] = eval_command,       [COMMAND_DATA] = data_command,
    [COMMAND_PLAN] = plan_command,   [COMMAND_PROFILE] = profile_command, [COMMAND_VERIFY] = verify_command,
    [COMMAND_SWEEP] = sweep_command, [COMMAND_CHECK] = check_command,     [COMMAND_MODELS] = models_command,
};

static trainrt_status run(trainrt_job *handle, void *unused, trainrt_error *error)
{
    (void)unused;
    TRY(handle_fix_options(handle, error));
    if (handle->has_run) {
        return FAIL(error, TRAINRT_INVALID, "the job has been run already; create another");
    }
    handle->has_run = true;
    TRY(handle_fail_on(handle, commands[handle->command](handle, error)));
    if (!handle->events.has_summary) {
        /* It was stopped before it had anything to tell. */
        fields_add_boolean(&handle->events.summary, "interrupted", true);
        handle->events.has_summary = true;
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_job_run(trainrt_job *job, trainrt_error *error)
{
    return handle_call(job, run, NULL, error);
}
