/* Takes a job through its stages, and guards each public call. */
#include "job/handle.h"

#include <time.h>
#include <unistd.h>

#include "job/options/rules.h"
#include "job/run/disk_writes.h"
#include "job/store/export.h"

static trainrt_status call_in_c_locale(trainrt_job *handle, handle_action *action, void *argument,
                                       trainrt_error *error)
{
    /* Options, records and tables have decimal points, and files are listed in the order of their bytes. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    handle->events.callers_locale = uselocale(plain);
    trainrt_status status = action(handle, argument, error);
    uselocale(handle->events.callers_locale);
    freelocale(plain);
    return status;
}

trainrt_status handle_call(trainrt_job *handle, handle_action *action, void *argument, trainrt_error *error)
{
    if (!handle) {
        return FAIL(error, TRAINRT_INVALID, "the argument `job` is NULL");
    }
    if (handle->is_in_call) {
        return FAIL(error, TRAINRT_INVALID, "a job's event handler may only stop it");
    }
    if (handle->process != getpid()) {
        return FAIL(error, TRAINRT_INVALID, "the job belongs to the process from which this one was forked");
    }
    trainrt_error cause = {0};
    handle->is_in_call = true;
    trainrt_status status = call_in_c_locale(handle, action, argument, &cause);
    handle->is_in_call = false;
    trainrt_status of_handler = events_take_failure(&handle->events, status == TRAINRT_OK ? &cause : NULL);
    status = status == TRAINRT_OK ? handle_fail_on(handle, of_handler) : status;
    if (status != TRAINRT_OK && error) {
        *error = cause;
        error->status = status;
    }
    return status;
}

trainrt_status handle_fail_on(trainrt_job *handle, trainrt_status status)
{
    handle->has_failed |= status != TRAINRT_OK;
    return status;
}

trainrt_status handle_fix_options(trainrt_job *handle, trainrt_error *error)
{
    if (handle->has_failed) {
        return FAIL(error, TRAINRT_INVALID, "the job has failed, and can only be described and destroyed");
    }
    if (handle->has_fixed_options) {
        return TRAINRT_OK;
    }
    TRY(options_check(&handle->options, error));
    if (handle->command == COMMAND_EVAL && handle->options.validation.path) {
        return FAIL(error, TRAINRT_INVALID,
                    "eval measures --data; its --validation can only be a share, such as 5%%");
    }
    handle->has_fixed_options = true;
    return TRAINRT_OK;
}

/* A run keeps the time at which it began, so that a chat template with today's date outlasts a resume. */
static void fix_template_time(trainrt_job *handle)
{
    time_t now = time(NULL);
    struct tm local = {0};
    localtime_r(&now, &local);
    strftime(handle->template_time, sizeof handle->template_time, "%Y-%m-%dT%H:%M:%S", &local);
    handle->options.template_time = handle->template_time;
}

static trainrt_status open_model_and_data(trainrt_job *handle, job_purpose purpose, trainrt_error *error)
{
    TRY(job_open_model(&handle->options, purpose, &handle->events, &handle->state, error));
    return job_open_data(handle->state, error);
}

static trainrt_status open_for_training(trainrt_job *handle, trainrt_error *error)
{
    fix_template_time(handle);
    handle->has_manager = options_save_run(&handle->options);
    checkpoint_manager *manager = handle->has_manager ? &handle->manager : NULL;
    TRY(manager ? checkpoints_claim(&handle->options, &handle->events, manager, error) : TRAINRT_OK);
    /* At a resume, the record decides which data is right. */
    job_purpose purpose = {.validates = true,
                           .needs_data = !(manager && checkpoints_resumes(manager)),
                           .saves_run = manager != NULL};
    TRY(open_model_and_data(handle, purpose, error));
    handle->run.job = handle->state;
    handle->run.manager = manager;
    handle->run.sends_steps = true;
    return manager ? checkpoints_check(manager, handle->state, error) : TRAINRT_OK;
}

static trainrt_status open_for_command(trainrt_job *handle, trainrt_error *error)
{
    switch (handle->command) {
    case COMMAND_TRAIN:
        return open_for_training(handle, error);
    case COMMAND_EVAL:
        return open_model_and_data(handle, (job_purpose){.evaluates_only = true, .needs_data = true}, error);
    default:
        return open_model_and_data(handle, (job_purpose){.validates = true}, error);
    }
}

trainrt_status handle_open(trainrt_job *handle, trainrt_error *error)
{
    job_command command = handle->command;
    if (!handle->state && command != COMMAND_TRAIN && command != COMMAND_EVAL && command != COMMAND_PLAN &&
        command != COMMAND_DATA) {
        return FAIL(error, TRAINRT_INVALID, "a \"%s\" job cannot be opened, but only run",
                    command_name(command));
    }
    TRY(handle_fix_options(handle, error));
    return handle->state ? TRAINRT_OK : handle_fail_on(handle, open_for_command(handle, error));
}

trainrt_status handle_plan(trainrt_job *handle, trainrt_error *error)
{
    if (handle->command != COMMAND_TRAIN && handle->command != COMMAND_EVAL) {
        return FAIL(error, TRAINRT_INVALID, "a \"%s\" job is planned only by running it",
                    command_name(handle->command));
    }
    TRY(handle_open(handle, error));
    job_state *job = handle->state;
    if (job->trainer) {
        return TRAINRT_OK;
    }
    return handle_fail_on(handle, handle->command == COMMAND_TRAIN
                                      ? disk_writes_plan(job, run_stored_steps(&handle->run), NULL, error)
                                      : job_plan(job, error));
}

trainrt_status handle_train(trainrt_job *handle, const char **exported_to, trainrt_error *error)
{
    training_run *run = &handle->run;
    *exported_to = NULL;
    TRY(handle_plan(handle, error));
    TRY(run_to_end(run, error));
    if (!run->manager || !run->has_begun || run->is_cut_short) {
        return TRAINRT_OK;
    }
    trainrt_status status = export_model(run->job, run->manager, run->state_hash, error);
    if (status != TRAINRT_OK) {
        run_tell_resumable(run, NULL);
        return status;
    }
    *exported_to = run->manager->folder.path;
    return TRAINRT_OK;
}
