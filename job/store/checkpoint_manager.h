/* A keeper holds a run's work in its output folder: the metrics and the two newest checkpoints. */
#ifndef JOB_STORE_CHECKPOINT_MANAGER_H
#define JOB_STORE_CHECKPOINT_MANAGER_H

#include "job/metrics.h"
#include "job/store/disk_room.h"
#include "job/store/out_folder.h"
#include "job/store/resume.h"

typedef struct {
    out_folder folder;
    stored_run stored; /* that is resumed */
    metrics_file metrics;
    json_t *settings;
    disk_needs needs;
    bool saves_only_once; /* the disk cannot hold a second checkpoint beside the first */
    run_position saved;   /* in the newest good checkpoint; all zero without one */
    double due_at_seconds;
} keeper;

/* In this order. After any failure, release the keeper. */

/* Claims the folder, before any long work. It sets the options' folder and, at a resume, what they leave
 * open. They then point into the keeper. */
trainrt_status keeper_claim(options *wanted, keeper *self, trainrt_error *error);
/* Whether there is a checkpoint to go on from. */
bool keeper_resumes(const keeper *self);
/* Refuses a resume with other settings, before the job is planned. */
trainrt_status keeper_check(keeper *self, job *work, trainrt_error *error);
/* Refuses a disk without room for the run, once the trainer has started and so has its swap file. */
trainrt_status keeper_check_room(keeper *self, const job *work, trainrt_error *error);
/* Opens the metrics. If it resumes, it first loads the newest good checkpoint and sets `position`. */
trainrt_status keeper_begin(keeper *self, job *work, run_position *position, trainrt_error *error);

/* Whether --save-every or the time since the last checkpoint calls for another. */
bool keeper_is_due(const keeper *self, const options *given, const run_position *position);
/* Does nothing if that position is saved already. State that is not finite is a failure, and is not saved. */
trainrt_status keeper_save(keeper *self, const job *work, const run_position *position, trainrt_error *error);
/* Gives up the older checkpoint if the disk lacks that many bytes. */
trainrt_status keeper_make_room(const keeper *self, int64_t bytes, trainrt_error *error);
/* Of the newest good checkpoint. */
path_text keeper_saved_path(const keeper *self);
void keeper_release(keeper *self);

#endif
