/* Saves checkpoints in turn, and finds the one to resume from. */
#include "cli/keeper.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json_memory.h"
#include "cli/output.h"

/* Without --save-every: this often, unless saving would then take more than its share of the time. */
#define SAVE_INTERVAL_SECONDS 300
#define SAVE_TIME_SHARE 0.05
/* Two are kept, and a third is written before the oldest goes. */
#define CHECKPOINTS_AT_ONCE 3
#define MOST_CANDIDATES 16

typedef struct {
    char text[48];
} checkpoint_name;

static checkpoint_name name_of(int64_t steps)
{
    checkpoint_name name;
    snprintf(name.text, sizeof name.text, "step-%010" PRId64 ".ckpt", steps);
    return name;
}

typedef struct {
    char text[256];
} device_text;

/* All that can change rounding, though the run is the same. */
static trainrt_status describe_device(const job *work, device_text *device, trainrt_error *error)
{
    trainrt_trainer_report report = {.size = sizeof report};
    TRY(trainrt_trainer_describe(work->trainer, &report, error));
    snprintf(device->text, sizeof device->text, "%s (%s%s)", report.device, report.device_description,
             work->given->allows_tf32 ? ", --tf32" : "");
    return TRAINRT_OK;
}

/* ---- Resuming ---- */

/* The newest checkpoints, oldest first. */
typedef struct {
    char names[MOST_CANDIDATES][NAME_MAX + 1];
    int32_t count;
} candidate_list;

static trainrt_status add_candidate(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)path;
    (void)error;
    candidate_list *list = context;
    if (list->count == MOST_CANDIDATES) {
        memmove(list->names[0], list->names[1], (size_t)--list->count * sizeof list->names[0]);
    }
    snprintf(list->names[list->count++], sizeof list->names[0], "%s", name);
    return TRAINRT_OK;
}

static trainrt_status list_candidates(const keeper *self, const options *given, candidate_list *list,
                                      trainrt_error *error)
{
    list->count = 0;
    return given->resumes
               ? files_visit(self->folder.checkpoints.text, CHECKPOINT_FILES, add_candidate, list, error)
               : TRAINRT_OK;
}

static trainrt_status check_record(const keeper *self, const job *work, const run_record *record,
                                   trainrt_error *error)
{
    TRY(record_compare(record->settings, self->settings, error));
    if (record->position.steps > work->steps) {
        return FAIL(error, TRAINRT_INVALID,
                    "--resume: the saved run has taken %" PRId64 " of its %" PRId64
                    " steps, and cannot go back to end at %" PRId64 "; raise --steps or --epochs",
                    record->position.steps, record->total_steps, work->steps);
    }
    return TRAINRT_OK;
}

trainrt_status keeper_claim(const options *given, keeper *self, trainrt_error *error)
{
    *self = (keeper){0};
    return out_folder_claim(given, &self->folder, error);
}

trainrt_status keeper_check(keeper *self, const job *work, trainrt_error *error)
{
    TRY(out_folder_check_input(self->folder.path, "--model", model_describe(&work->network).folder, error));
    TRY(record_settings(work, &self->settings, error));
    candidate_list list;
    TRY(list_candidates(self, work->given, &list, error));
    if (list.count == 0) {
        return TRAINRT_OK;
    }
    /* What is wrong with a checkpoint that cannot be read comes out when the job starts. */
    run_record record;
    path_text path = path_join(self->folder.checkpoints.text, list.names[list.count - 1]);
    bool is_read = record_read(path.text, &record, NULL) == TRAINRT_OK;
    trainrt_status status = is_read ? check_record(self, work, &record, error) : TRAINRT_OK;
    json_decref(record.document);
    return status;
}

static trainrt_status announce_resume(const job *work, const run_record *record, const char *path,
                                      trainrt_error *error)
{
    device_text device;
    TRY(describe_device(work, &device, error));
    fprintf(stderr, "resume   after step %" PRId64 " of %" PRId64 ", from %s\n", record->position.steps,
            work->steps, path);
    if (record->position.steps == work->steps) {
        return TRAINRT_OK;
    }
    if (!text_equal(device.text, record->device)) {
        output_say(
            TRAINRT_WARNING,
            "the run was on %s and is now on %s; another device or count of threads may round differently",
            record->device, device.text);
    }
    if (record->total_steps != work->steps && work->given->schedule &&
        text_equal(work->given->schedule, "cosine")) {
        output_say(TRAINRT_WARNING,
                   "the cosine was to end at step %" PRId64 " and now ends at %" PRId64
                   ", so the learning rate jumps",
                   record->total_steps, work->steps);
    }
    return TRAINRT_OK;
}

/* `is_unusable` tells a file that an older one can stand in for from a failure that ends the run. */
static trainrt_status resume_from(keeper *self, job *work, const char *path, run_record *record,
                                  bool *is_unusable, trainrt_error *error)
{
    trainrt_status status = record_read(path, record, error);
    if (status == TRAINRT_OK) {
        TRY(check_record(self, work, record, error));
        status = trainrt_trainer_load(work->trainer, path, error);
    }
    *is_unusable = status == TRAINRT_INVALID;
    TRY(status);
    self->saved = record->position;
    return announce_resume(work, record, path, error);
}

static trainrt_status resume(keeper *self, job *work, const candidate_list *list, int64_t *metrics_bytes,
                             trainrt_error *error)
{
    for (int32_t index = list->count - 1; index >= 0; index--) {
        path_text path = path_join(self->folder.checkpoints.text, list->names[index]);
        run_record record;
        bool is_unusable = false;
        trainrt_status status = resume_from(self, work, path.text, &record, &is_unusable, error);
        json_decref(record.document);
        *metrics_bytes = record.metrics_bytes;
        /* Such an error may pass, so it is for the user to give the file up. */
        if (status == TRAINRT_IO_ERROR && index > 0 && strstr(error->message, path.text)) {
            text_append(error->message, sizeof error->message,
                        "; if that lasts, remove it, and the run goes on from %s", list->names[index - 1]);
        }
        if (!is_unusable) {
            return status;
        }
        output_say(TRAINRT_WARNING, "%s%s", error->message, index > 0 ? "; trying the one before it" : "");
    }
    return FAIL(
        error, TRAINRT_INVALID,
        "--resume: no checkpoint in %s can be used; to start again, give --overwrite in place of --resume",
        self->folder.checkpoints.text);
}

static trainrt_status warn_if_disk_is_small(const keeper *self, const job *work, trainrt_error *error)
{
    int64_t needed_bytes = 0;
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(work->trainer); index++) {
        trainrt_tensor_report tensor = {.size = sizeof tensor};
        TRY(trainrt_trainer_tensor(work->trainer, index, &tensor, error));
        needed_bytes += tensor.kind <= TRAINRT_BUFFER ? CHECKPOINTS_AT_ONCE * tensor.bytes : 0;
    }
    files_tally present;
    TRY(files_measure(self->folder.checkpoints.text, CHECKPOINT_FILES, &present, error));
    struct statvfs disk;
    if (statvfs(self->folder.checkpoints.text, &disk) == 0 && disk.f_blocks > 0) {
        int64_t room_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) + present.bytes;
        if (room_bytes < needed_bytes) {
            output_say(TRAINRT_WARNING, "checkpoints can take %s, and %s has room for only %s",
                       size_format(needed_bytes).text, self->folder.path, size_format(room_bytes).text);
        }
    }
    return TRAINRT_OK;
}

trainrt_status keeper_start(keeper *self, job *work, run_position *position, trainrt_error *error)
{
    candidate_list list;
    int64_t metrics_bytes = 0;
    TRY(list_candidates(self, work->given, &list, error));
    if (work->given->resumes && list.count == 0) {
        output_say(TRAINRT_NOTE, "%s has no checkpoint yet, so the run starts from the beginning",
                   self->folder.path);
    }
    TRY(list.count > 0 ? resume(self, work, &list, &metrics_bytes, error) : job_start(work, error));
    TRY(out_folder_begin(&self->folder, work->given->overwrites, error));
    TRY(metrics_open(&self->metrics, path_join(self->folder.path, METRICS_FILE).text, metrics_bytes, error));
    *position = self->saved;
    self->due_at_seconds = clock_seconds() + SAVE_INTERVAL_SECONDS;
    return warn_if_disk_is_small(self, work, error);
}

/* ---- Saving ---- */

bool keeper_is_due(const keeper *self, const options *given, const run_position *position)
{
    return given->save_interval_steps ? position->steps % given->save_interval_steps == 0
                                      : clock_seconds() >= self->due_at_seconds;
}

static trainrt_status write_checkpoint(const keeper *self, const job *work, const run_position *position,
                                       trainrt_error *error)
{
    device_text device;
    char *note;
    TRY(describe_device(work, &device, error));
    TRY(metrics_sync(&self->metrics, error));
    run_record record = {self->settings, device.text, work->steps, self->metrics.bytes, *position, NULL};
    TRY(record_to_text(&record, &note, error));
    trainrt_save_options wanted = {.size = sizeof wanted, .note = note, .requires_finite = 1};
    path_text path = path_join(self->folder.checkpoints.text, name_of(position->steps).text);
    trainrt_status status = trainrt_trainer_save(work->trainer, path.text, &wanted, error);
    json_memory_free(note);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "no checkpoint is saved");
        return COMMAND_FAILED;
    }
    return status;
}

/* Damaged ones go too, whatever their steps. */
static trainrt_status remove_unless_kept(const char *path, const char *name, void *context,
                                         trainrt_error *error)
{
    const checkpoint_name *kept = context;
    bool is_kept = text_equal(name, kept[0].text) || text_equal(name, kept[1].text);
    return is_kept ? TRAINRT_OK : files_remove_one(path, error);
}

trainrt_status keeper_save(keeper *self, const job *work, const run_position *position, trainrt_error *error)
{
    run_position earlier = self->saved;
    if (position->steps == earlier.steps && position->test.step == earlier.test.step) {
        return TRAINRT_OK;
    }
    double start_seconds = clock_seconds();
    TRY(write_checkpoint(self, work, position, error));
    self->saved = *position;
    double now = clock_seconds();
    self->due_at_seconds = now + fmax(SAVE_INTERVAL_SECONDS, (now - start_seconds) / SAVE_TIME_SHARE);
    if (position->steps == earlier.steps) {
        return TRAINRT_OK;
    }
    checkpoint_name kept[] = {name_of(position->steps), name_of(earlier.steps)};
    return files_visit(self->folder.checkpoints.text, CHECKPOINT_FILES, remove_unless_kept, kept, error);
}

void keeper_release(keeper *self)
{
    metrics_close(&self->metrics);
    json_decref(self->settings);
    out_folder_release(&self->folder);
}
