/* Saves checkpoints in turn, within the room that the disk has. */
#include "job/store/checkpoint_manager.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/json_memory.h"
#include "cli/output/output.h"

/* Without --save-every: this often, unless saving would then take more than its share of the time. */
#define SAVE_INTERVAL_SECONDS 300
#define SAVE_TIME_SHARE 0.05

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

trainrt_status keeper_claim(options *wanted, keeper *self, trainrt_error *error)
{
    *self = (keeper){0};
    TRY(out_folder_claim(wanted, &self->folder, error));
    if (wanted->resumes) {
        TRY(resume_find(self->folder.checkpoints.text, &self->stored, error));
        resume_adopt_settings(&self->stored, wanted);
    }
    return TRAINRT_OK;
}

bool keeper_resumes(const keeper *self)
{
    return self->stored.count > 0;
}

trainrt_status keeper_check(keeper *self, job *work, trainrt_error *error)
{
    TRY(batches_hash_test(work, &work->test_fingerprint, error));
    if (!keeper_resumes(self)) {
        return TRAINRT_OK;
    }
    TRY(record_settings(work, &self->settings, error));
    return resume_check(&self->stored, work, self->settings, error);
}

static trainrt_status fail_for_room(const keeper *self, int64_t needed_bytes, int64_t free_bytes,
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
trainrt_status keeper_check_room(keeper *self, const job *work, trainrt_error *error)
{
    const char *folder = self->folder.checkpoints.text;
    TRY(out_folder_remove_drafts(&self->folder, error));
    TRY(disk_room_measure(work, &self->needs, error));
    int64_t taken_steps = self->stored.newest.position.steps;
    int64_t free_bytes = disk_room_free_bytes(folder);
    if (taken_steps == work->steps) {
        return TRAINRT_OK; /* no work is at stake */
    }
    files_tally present;
    TRY(files_measure(folder, CHECKPOINT_FILES, &present, error));
    int64_t checkpoint_bytes = self->needs.checkpoint_bytes;
    int64_t interval = work->given->save_interval_steps;
    bool saves_on_the_way = interval > 0 && (work->steps - 1) / interval > taken_steps / interval;
    int64_t later_bytes =
        checkpoint_bytes + size_max(self->needs.export_bytes, saves_on_the_way ? checkpoint_bytes : 0);
    int64_t spare_bytes = self->stored.count > 1 ? present.bytes - present.bytes / present.count : 0;
    int64_t needed_bytes = size_max(checkpoint_bytes - spare_bytes, later_bytes - present.bytes);
    if (free_bytes < needed_bytes) {
        return fail_for_room(self, needed_bytes, free_bytes, error);
    }
    self->saves_only_once = free_bytes < 2 * checkpoint_bytes - present.bytes;
    if (self->saves_only_once && interval == 0) {
        output_say(TRAINRT_WARNING,
                   "%s has room for only one checkpoint of %s, so the run saves only as it ends",
                   self->folder.path, size_format(checkpoint_bytes).text);
    }
    return free_bytes < checkpoint_bytes ? TRAINRT_OK : disk_room_try(folder, checkpoint_bytes, error);
}

trainrt_status keeper_begin(keeper *self, job *work, run_position *position, trainrt_error *error)
{
    int64_t metrics_bytes = 0;
    if (keeper_resumes(self)) {
        TRY(resume_load(&self->stored, work, self->settings, &self->saved, &metrics_bytes, error));
    } else {
        /* Only now, since the weights were hashed as they were loaded. */
        TRY(record_settings(work, &self->settings, error));
    }
    if (work->given->resumes && !keeper_resumes(self)) {
        output_say(TRAINRT_NOTE, "%s has no checkpoint yet, so the run starts from the beginning",
                   self->folder.path);
    }
    TRY(out_folder_begin(&self->folder, error));
    TRY(metrics_open(&self->metrics, out_folder_metrics_path(&self->folder).text, metrics_bytes, error));
    *position = self->saved;
    self->due_at_seconds = clock_seconds() + SAVE_INTERVAL_SECONDS;
    return TRAINRT_OK;
}

/* ---- Saving ---- */

bool keeper_is_due(const keeper *self, const options *given, const run_position *position)
{
    return given->save_interval_steps ? position->steps % given->save_interval_steps == 0
                                      : !self->saves_only_once && clock_seconds() >= self->due_at_seconds;
}

static trainrt_status write_checkpoint(const keeper *self, const job *work, const run_position *position,
                                       const char *path, trainrt_error *error)
{
    device_text device;
    TRY(record_device(work, &device, error));
    TRY(metrics_sync(&self->metrics, error));
    run_record record = {.settings = self->settings,
                         .device = device.text,
                         .template_time = work->given->template_time,
                         .began_in_first_release = work->given->began_in_first_release,
                         .test_fingerprint = work->test_fingerprint,
                         .total_steps = work->steps,
                         .metrics_bytes = self->metrics.bytes,
                         .position = *position};
    char *note;
    TRY(record_to_text(&record, &note, error));
    trainrt_save_options wanted = {.size = sizeof wanted, .note = note, .requires_finite = 1};
    trainrt_status status = trainrt_trainer_save(work->trainer, path, &wanted, error);
    json_memory_free(note);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "no checkpoint is saved");
        return COMMAND_FAILED;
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
static trainrt_status keep_only(const keeper *self, int64_t steps, int64_t other_steps, trainrt_error *error)
{
    checkpoint_name kept[] = {name_of(steps), name_of(other_steps)};
    return files_visit(self->folder.checkpoints.text, CHECKPOINT_FILES, remove_unless_kept, kept, error);
}

trainrt_status keeper_make_room(const keeper *self, int64_t bytes, trainrt_error *error)
{
    bool is_short = self->saved.steps > 0 && disk_room_free_bytes(self->folder.checkpoints.text) < bytes;
    return is_short ? keep_only(self, self->saved.steps, self->saved.steps, error) : TRAINRT_OK;
}

trainrt_status keeper_save(keeper *self, const job *work, const run_position *position, trainrt_error *error)
{
    run_position earlier = self->saved;
    if (position->steps == earlier.steps && batches_is_same_test(&position->test, &earlier.test) &&
        batches_is_same_test(&position->initial_test, &earlier.initial_test)) {
        return TRAINRT_OK;
    }
    double start_seconds = clock_seconds();
    files_tally present;
    TRY(keeper_make_room(self, self->needs.checkpoint_bytes, error));
    TRY(files_measure(self->folder.checkpoints.text, CHECKPOINT_FILES, &present, error));
    path_text path = out_folder_checkpoint_path(&self->folder, name_of(position->steps).text);
    TRY(write_checkpoint(self, work, position, path.text, error));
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
    self->due_at_seconds = now + fmax(SAVE_INTERVAL_SECONDS, (now - start_seconds) / SAVE_TIME_SHARE);
    return position->steps == earlier.steps ? TRAINRT_OK
                                            : keep_only(self, position->steps, earlier.steps, error);
}

path_text keeper_saved_path(const keeper *self)
{
    return path_join(self->folder.checkpoints.text, name_of(self->saved.steps).text);
}

void keeper_release(keeper *self)
{
    metrics_close(&self->metrics);
    json_decref(self->settings);
    resume_release(&self->stored);
    out_folder_release(&self->folder);
}
