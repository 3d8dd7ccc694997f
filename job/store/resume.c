/* Finds the checkpoint to resume from, checks that the job is its run, and loads it. */
#include "job/store/resume.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job/files/out_folder.h"
#include "runtime/checkpoint/checkpoint.h"

static trainrt_status add_candidate(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)path;
    (void)error;
    stored_run *stored = context;
    if (stored->count == MOST_CANDIDATES) {
        memmove(stored->names[0], stored->names[1], (size_t)--stored->count * sizeof stored->names[0]);
    }
    snprintf(stored->names[stored->count++], sizeof stored->names[0], "%s", name);
    return TRAINRT_OK;
}

/* An error of input or output may pass, so it is for the user to give the file up. */
static trainrt_status advise_on_failure(const stored_run *stored, int32_t index, trainrt_status status,
                                        trainrt_error *error)
{
    if (status == TRAINRT_IO_ERROR && index > 0 && strstr(error->message, stored->names[index])) {
        text_append(error->message, sizeof error->message,
                    "; if that lasts, remove it, and the run goes on from %s", stored->names[index - 1]);
    }
    return status;
}

trainrt_status resume_find(const char *folder, stored_run *stored, trainrt_error *error)
{
    *stored = (stored_run){.folder = folder};
    TRY(files_visit(folder, CHECKPOINT_FILES, add_candidate, stored, error));
    for (int32_t index = stored->count - 1; index >= 0; index--) {
        trainrt_status status =
            record_read(path_join(folder, stored->names[index]).text, &stored->newest, error);
        if (status != TRAINRT_INVALID) {
            return advise_on_failure(stored, index, status, error);
        }
        /* resume_load says what is wrong with it. */
        resume_release(stored);
    }
    return TRAINRT_OK;
}

/* The count of threads, with which the cpu device's description begins. It is 0 for another device, and if
 * there are no longer so many cores. */
static int64_t recorded_threads(const run_record *record)
{
    static const char opening[] = "cpu (";
    cpu_set_t allowed;
    if (strncmp(record->device, opening, strlen(opening)) != 0 ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return 0;
    }
    int64_t threads = strtoll(record->device + strlen(opening), NULL, 10);
    return threads > 0 && threads <= CPU_COUNT(&allowed) ? threads : 0;
}

/* Release 0.1 trained no rows of tokens beside LoRA, read every token file without a header as 16 bits, and
 * started a thread for each hardware thread. */
static void adopt_first_release_defaults(const run_record *record, job_options *options)
{
    options->began_in_first_release = true;

    options->token_bits = options->token_bits ? options->token_bits : 16;
    options->threads = options->threads ? options->threads : recorded_threads(record);
}

void resume_adopt_settings(const stored_run *stored, job_options *options)
{
    const run_record *record = &stored->newest;
    if (!record->document) {
        return;
    }
    options->template_time = record->template_time;
    if (record->began_in_first_release) {
        adopt_first_release_defaults(record, options);
    }
    const option_row *row;
    for (int32_t index = 0; (row = option_at(index)); index++) {
        if (row->resume == RESUME_ADOPTED && !options->is_set[index]) {
            record_adopt(record, row, options);
        }
    }
}

static trainrt_status check_record(const run_record *record, const job_state *job, const json_t *settings,
                                   trainrt_error *error)
{
    TRY(record_compare(record, job, settings, error));
    if (record->position.steps > job->steps) {
        return FAIL(error, TRAINRT_INVALID,
                    "--resume: the saved run has taken %" PRId64 " of its %" PRId64
                    " steps, and cannot go back to end at %" PRId64 "; raise --steps or --epochs",
                    record->position.steps, record->total_steps, job->steps);
    }
    return TRAINRT_OK;
}

trainrt_status resume_check(const stored_run *stored, const job_state *job, const json_t *settings,
                            trainrt_error *error)
{
    return stored->newest.document ? check_record(&stored->newest, job, settings, error) : TRAINRT_OK;
}

static bool has_other_validation(const run_record *record, const job_state *job)
{
    return record->version > 1 && record->validation_fingerprint != job->validation_fingerprint;
}

bool resume_has_other_validation(const stored_run *stored, const job_state *job)
{
    return stored->newest.document && has_other_validation(&stored->newest, job);
}

static run_position position_for_job(const run_record *record, const job_state *job)
{
    run_position position = record->position;
    if (has_other_validation(record, job) || job->validation_batches == 0) {
        position.initial_validation = position.validation = (evaluation){0};
    }
    /* Release 0.1 did not record what it validated on, and the last validation is the run's result. */
    position.repeats_validation = record->version == 1 && position.steps == job->steps;
    return position;
}

static trainrt_status announce(const job_state *job, const run_record *record, const char *path,
                               trainrt_error *error)
{
    device_text device;
    TRY(record_device(job, &device, error));
    events_info(job->events, "resume   after step %" PRId64 " of %" PRId64 ", from %s",
                record->position.steps, job->steps, path);
    if (record->position.steps == job->steps) {
        return TRAINRT_OK;
    }
    if (!text_equal(device.text, record->device)) {
        events_warning(
            job->events,
            "the run was on %s and is now on %s; another device or count of threads may round differently",
            record->device, device.text);
    }
    if (record->total_steps != job->steps && text_equal(job->options->schedule, "cosine")) {
        events_warning(job->events,
                       "the cosine was to end at step %" PRId64 " and now ends at %" PRId64
                       ", so the learning rate jumps",
                       record->total_steps, job->steps);
    }
    return TRAINRT_OK;
}

/* `is_unusable` tells a file that an older one can stand in for from a failure that ends the run. */
static trainrt_status load_from(const char *path, job_state *job, const json_t *settings, run_record *record,
                                bool *is_unusable, trainrt_error *error)
{
    bool has_other_base = false;
    trainrt_status status = record_read(path, record, error);
    if (status == TRAINRT_OK) {
        TRY(check_record(record, job, settings, error));
        status = checkpoint_load(job->trainer, path, &has_other_base, error);
    }
    if (has_other_base) {
        error_add_context(error, "--resume needs the --model with which the run began");
        return status;
    }
    *is_unusable = status == TRAINRT_INVALID;
    TRY(status);
    return announce(job, record, path, error);
}

trainrt_status resume_load(const stored_run *stored, job_state *job, const json_t *settings,
                           run_position *position, int64_t *metrics_bytes, trainrt_error *error)
{
    for (int32_t index = stored->count - 1; index >= 0; index--) {
        path_text path = path_join(stored->folder, stored->names[index]);
        run_record record;
        bool is_unusable = false;
        trainrt_status status = load_from(path.text, job, settings, &record, &is_unusable, error);
        if (status == TRAINRT_OK) {
            *position = position_for_job(&record, job);
            *metrics_bytes = record.metrics_bytes;
        }
        json_decref(record.document);
        if (!is_unusable) {
            return advise_on_failure(stored, index, status, error);
        }
        events_warning(job->events, "%s%s", error->message, index > 0 ? "; trying the one before it" : "");
    }
    return FAIL(
        error, TRAINRT_INVALID,
        "--resume: no checkpoint in %s can be used; to start again, give --overwrite in place of --resume",
        stored->folder);
}

void resume_release(stored_run *stored)
{
    json_decref(stored->newest.document);
    stored->newest = (run_record){0};
}
