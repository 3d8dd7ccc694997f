/* The room that a run's checkpoints and its export take on the disk. */
#ifndef JOB_STORE_DISK_ROOM_H
#define JOB_STORE_DISK_ROOM_H

#include "job/setup/job.h"

typedef struct {
    int64_t checkpoint_bytes;
    int64_t export_bytes;
} disk_needs;

/* Slightly high, by an allowance for headers. The job has its trainer. */
trainrt_status disk_room_measure(const job_state *job, disk_needs *needs, trainrt_error *error);
/* What a user may still write in the folder; TRAINRT_UNLIMITED if its file system keeps no count. */
int64_t disk_room_free_bytes(const char *folder);
/* Fails if a quota, a limit on the size of files or the disk refuses one file of that size. */
trainrt_status disk_room_try(const char *folder, int64_t bytes, trainrt_error *error);

#endif
