/* A run's metrics.jsonl, which has a line for each of the events "step" and "validation". */
#ifndef JOB_STORE_METRICS_H
#define JOB_STORE_METRICS_H

#include "job/events/events.h"
#include "job/files/files.h"

/* All zero: there is no file. It must not move while it is open. */
typedef struct {
    path_text path;
    bool is_open;
    int descriptor;
    int64_t bytes;
    bool lacks_a_line; /* after a failure to write */
    char line[512];
    FILE *line_stream; /* writes into `line` */
} metrics_file;

/* Keeps the first `kept_bytes`, which a checkpoint vouches for, and drops the lines that will come again. */
trainrt_status metrics_open(metrics_file *file, const char *path, int64_t kept_bytes, event_sink *events,
                            trainrt_error *error);
trainrt_status metrics_append(metrics_file *file, const char *event, const trainrt_fields *fields,
                              trainrt_error *error);
/* Fails if the file lacks a line, or cannot be synced. */
trainrt_status metrics_sync(const metrics_file *file, trainrt_error *error);
void metrics_close(metrics_file *file);

#endif
