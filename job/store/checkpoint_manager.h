/* The checkpoint manager keeps a run's metrics and its two newest checkpoints in the output folder. */
#ifndef JOB_STORE_CHECKPOINT_MANAGER_H
#define JOB_STORE_CHECKPOINT_MANAGER_H

#include "job/files/out_folder.h"
#include "job/store/disk_room.h"
#include "job/store/metrics.h"
#include "job/store/resume.h"

typedef struct {
    out_folder folder;
    stored_run stored; /* the run that is resumed, if any */
    metrics_file metrics;
    json_t *settings;
    disk_needs needs;
    bool saves_only_once; /* the disk cannot hold a second checkpoint beside the first */
    run_position saved;   /* in the newest good checkpoint; all zero without one */
    double due_at_seconds;
    int64_t least_interval_steps;
} checkpoint_manager;

/* These come in this order. Release the manager after a failure too. */

/* Claims the folder, before any long work. It sets the options' folder and, at a resume, what they leave
 * open. They then point into the manager. */
trainrt_status checkpoints_claim(job_options *options, event_sink *events, checkpoint_manager *self,
                                 trainrt_error *error);
/* Whether there is a checkpoint to go on from. */
bool checkpoints_resumes(const checkpoint_manager *self);
/* Refuses a resume with other settings, before the job is planned. */
trainrt_status checkpoints_check(checkpoint_manager *self, job_state *job, trainrt_error *error);
/* Refuses a disk without room for the run, once the trainer has started and so has its swap file. */
trainrt_status checkpoints_check_room(checkpoint_manager *self, const job_state *job, trainrt_error *error);
/* Opens the metrics. If it resumes, it first loads the newest good checkpoint and sets `position`. */
trainrt_status checkpoints_begin(checkpoint_manager *self, job_state *job, run_position *position,
                                 trainrt_error *error);

/* Without --save-every, the time from one checkpoint to the next, if saving one takes this long. */
double checkpoints_interval_seconds(double save_seconds);
/* Without --save-every, the fewest steps from one to the next, so that they take only a share of
 * --disk-writes. */
int64_t checkpoints_least_interval_steps(const job_state *job, int64_t checkpoint_bytes);
/* Whether --save-every or the time since the last checkpoint calls for another. */
bool checkpoints_is_due(const checkpoint_manager *self, const job_options *options,
                        const run_position *position);
/* Does nothing if that position is saved already. State that is not finite is a failure, and is not saved. */
trainrt_status checkpoints_save(checkpoint_manager *self, const job_state *job, const run_position *position,
                                trainrt_error *error);
/* Gives up the older checkpoint if the disk lacks that many bytes. */
trainrt_status checkpoints_make_room(const checkpoint_manager *self, int64_t bytes, trainrt_error *error);
/* The path of the newest good checkpoint. */
path_text checkpoints_saved_path(const checkpoint_manager *self);
void checkpoints_release(checkpoint_manager *self);

#endif
