/* Saves checkpoints in turn, within the room that the disk has. */
#include "job/store/checkpoint_manager.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/trainer/state/base.h"

/* Without --save-every: this often, unless saving would then take more than its share of the time. */
#define SAVE_INTERVAL_SECONDS 300
#define SAVE_TIME_SHARE 0.05
#define SAVE_WRITES_SHARE 0.25

typedef struct {
    char text[48];
} checkpoint_name;

static checkpoint_name name_of(int64_t steps)
{
    checkpoint_name name;
    snprintf(name.text, sizeof name.text, "step-%010" PRId64 ".ckpt", steps);
    return name;
}

/* ---- Starting ---- */

trainrt_status checkpoints_claim(job_options *options, event_sink *events, checkpoint_manager *self,
                                 trainrt_error *error)
{
    *self = (checkpoint_manager){0};
    TRY(out_folder_claim(options, events, &self->folder, error));
    if (options->resumes) {
        TRY(resume_find(self->folder.checkpoints.text, &self->stored, error));
        resume_adopt_settings(&self->stored, options);
    }
    return TRAINRT_OK;
}

bool checkpoints_resumes(const checkpoint_manager *self)
{
    return self->stored.count > 0;
}

trainrt_status checkpoints_check(checkpoint_manager *self, job_state *job, trainrt_error *error)
{
    TRY(batches_hash_validation(job, &job->validation_fingerprint, error));
    if (!checkpoints_resumes(self)) {
        return TRAINRT_OK;
    }
    TRY(record_settings(job, &self->settings, error));
    return resume_check(&self->stored, job, self->settings, error);
}

static trainrt_status fail_for_room(const checkpoint_manager *self, int64_t needed_bytes, int64_t free_bytes,
                                    trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR,
                "%s has room for only %s, and the run needs %s there: a checkpoint takes %s and the export "
                "%s; make room, or choose another --out",
                self->folder.path, size_format(free_bytes).text, size_format(needed_bytes).text,
                size_format(self->needs.checkpoint_bytes).text, size_format(self->needs.export_bytes).text);
}

/* A checkpoint is written beside the one before it, and the export beside the last. A second, older
 * checkpoint is kept only while there is room for it. */
trainrt_status checkpoints_check_room(checkpoint_manager *self, const job_state *job, trainrt_error *error)
{
    const char *folder = self->folder.checkpoints.text;
    TRY(out_folder_remove_drafts(&self->folder, error));
    TRY(disk_room_measure(job, &self->needs, error));
    self->least_interval_steps = checkpoints_least_interval_steps(job, self->needs.checkpoint_bytes);
    int64_t taken_steps = self->stored.newest.position.steps;
    int64_t free_bytes = disk_room_free_bytes(folder);
    if (taken_steps == job->steps) {
        return TRAINRT_OK; /* no work is at stake */
    }
    files_tally present;
    TRY(files_measure(folder, CHECKPOINT_FILES, &present, error));
    int64_t checkpoint_bytes = self->needs.checkpoint_bytes;
    int64_t interval = job->options->save_interval_steps;
    bool saves_on_the_way = interval > 0 && (job->steps - 1) / interval > taken_steps / interval;
    int64_t later_bytes =
        checkpoint_bytes + size_max(self->needs.export_bytes, saves_on_the_way ? checkpoint_bytes : 0);
    int64_t spare_bytes = self->stored.count > 1 ? present.bytes - present.bytes / present.count : 0;
    int64_t needed_bytes = size_max(checkpoint_bytes - spare_bytes, later_bytes - present.bytes);
    if (free_bytes < needed_bytes) {
        return fail_for_room(self, needed_bytes, free_bytes, error);
    }
    self->saves_only_once = free_bytes < 2 * checkpoint_bytes - present.bytes;
    if (self->saves_only_once && interval == 0) {
        events_warning(job->events,
                       "%s has room for only one checkpoint of %s, so the run saves only as it ends",
                       self->folder.path, size_format(checkpoint_bytes).text);
    }
    return free_bytes < checkpoint_bytes ? TRAINRT_OK : disk_room_try(folder, checkpoint_bytes, error);
}

trainrt_status checkpoints_begin(checkpoint_manager *self, job_state *job, run_position *position,
                                 trainrt_error *error)
{
    int64_t metrics_bytes = 0;
    if (checkpoints_resumes(self)) {
        TRY(resume_load(&self->stored, job, self->settings, &self->saved, &metrics_bytes, error));
    } else {
        /* Only now, since the weights were hashed as they were loaded. */
        TRY(record_settings(job, &self->settings, error));
    }
    if (job->options->resumes && !checkpoints_resumes(self)) {
        events_note(job->events, "%s has no checkpoint yet, so the run starts from the beginning",
                    self->folder.path);
    }
    TRY(out_folder_begin(&self->folder, error));
    TRY(metrics_open(&self->metrics, out_folder_metrics_path(&self->folder).text, metrics_bytes, job->events,
                     error));
    *position = self->saved;
    self->due_at_seconds = clock_seconds() + SAVE_INTERVAL_SECONDS;
    return TRAINRT_OK;
}

/* ---- Saving ---- */

double checkpoints_interval_seconds(double save_seconds)
{
    return fmax(SAVE_INTERVAL_SECONDS, save_seconds / SAVE_TIME_SHARE);
}

int64_t checkpoints_least_interval_steps(const job_state *job, int64_t checkpoint_bytes)
{
    double most_count =
        SAVE_WRITES_SHARE * (double)job->options->disk_write_bytes / (double)size_max(checkpoint_bytes, 1);
    return most_count >= (double)job->steps ? 1
                                            : size_divide_up(job->steps, size_max((int64_t)most_count, 1));
}

bool checkpoints_is_due(const checkpoint_manager *self, const job_options *options,
                        const run_position *position)
{
    if (options->save_interval_steps) {
        return position->steps % options->save_interval_steps == 0;
    }
    return !self->saves_only_once && clock_seconds() >= self->due_at_seconds &&
           position->steps - self->saved.steps >= self->least_interval_steps;
}

static trainrt_status write_checkpoint(const checkpoint_manager *self, const job_state *job,
                                       const run_position *position, const char *path, trainrt_error *error)
{
    device_text device;
    TRY(record_device(job, &device, error));
    TRY(metrics_sync(&self->metrics, error));
    run_record record = {.settings = self->settings,
                         .device = device.text,
                         .template_time = job->options->template_time,
                         .began_in_first_release = job->options->began_in_first_release,
                         .validation_fingerprint = job->validation_fingerprint,
                         .total_steps = job->steps,
                         .metrics_bytes = self->metrics.bytes,
                         .position = *position};
    byte_list note = {0};
    trainrt_status status = record_write(&record, &note, error);
    if (status == TRAINRT_OK) {
        trainrt_save_options saving = {.size = sizeof saving, .note = note.items, .requires_finite = 1};
        status = trainrt_trainer_save(job->trainer, path, &saving, error);
    }
    memory_free(note.items);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "no checkpoint is saved"); /* its state is not finite */
        return TRAINRT_DIVERGED;
    }
    return status;
}

static trainrt_status remove_unless_kept(const char *path, const char *name, void *context,
                                         trainrt_error *error)
{
    const checkpoint_name *kept = context;
    bool is_kept = text_equal(name, kept[0].text) || text_equal(name, kept[1].text);
    return is_kept ? TRAINRT_OK : files_remove_one(path, error);
}

/* Damaged ones go too, whatever their steps. */
static trainrt_status keep_only(const checkpoint_manager *self, int64_t steps, int64_t other_steps,
                                trainrt_error *error)
{
    checkpoint_name kept[] = {name_of(steps), name_of(other_steps)};
    return files_visit(self->folder.checkpoints.text, CHECKPOINT_FILES, remove_unless_kept, kept, error);
}

trainrt_status checkpoints_make_room(const checkpoint_manager *self, int64_t bytes, trainrt_error *error)
{
    bool is_short = self->saved.steps > 0 && disk_room_free_bytes(self->folder.checkpoints.text) < bytes;
    return is_short ? keep_only(self, self->saved.steps, self->saved.steps, error) : TRAINRT_OK;
}

trainrt_status checkpoints_save(checkpoint_manager *self, const job_state *job, const run_position *position,
                                trainrt_error *error)
{
    run_position earlier = self->saved;
    if (position->steps == earlier.steps &&
        evaluations_are_equal(&position->validation, &earlier.validation) &&
        evaluations_are_equal(&position->initial_validation, &earlier.initial_validation)) {
        return TRAINRT_OK;
    }
    /* Later saves do not read the base, so that time must not put them off. */
    TRY(base_take_checksums(job->trainer, error));
    double start_seconds = clock_seconds();
    files_tally present;
    TRY(checkpoints_make_room(self, self->needs.checkpoint_bytes, error));
    TRY(files_measure(self->folder.checkpoints.text, CHECKPOINT_FILES, &present, error));
    path_text path = out_folder_checkpoint_path(&self->folder, name_of(position->steps).text);
    TRY(write_checkpoint(self, job, position, path.text, error));
    if (present.count > 0) {
        TRY(files_copy_access(path_join(self->folder.checkpoints.text, present.last_name).text, path.text,
                              error));
    }
    if (self->folder.replaces_run) {
        TRY(out_folder_replace_run(&self->folder, error));
        self->metrics.path = out_folder_metrics_path(&self->folder);
    }
    self->saved = *position;
    double now = clock_seconds();
    self->due_at_seconds = now + checkpoints_interval_seconds(now - start_seconds);
    return position->steps == earlier.steps ? TRAINRT_OK
                                            : keep_only(self, position->steps, earlier.steps, error);
}

path_text checkpoints_saved_path(const checkpoint_manager *self)
{
    return path_join(self->folder.checkpoints.text, name_of(self->saved.steps).text);
}

void checkpoints_release(checkpoint_manager *self)
{
    metrics_close(&self->metrics);
    json_decref(self->settings);
    resume_release(&self->stored);
    out_folder_release(&self->folder);
}
