/* Reporting steps and validations: as events, and as the same lines in metrics.jsonl. */
#ifndef JOB_METRICS_H
#define JOB_METRICS_H

#include "job/batches.h"
#include "job/files.h"

/* All zero: there is no file. */
typedef struct {
    path_text path;
    bool is_open;
    int descriptor;
    int64_t bytes;
    bool lacks_a_line; /* after a failure to write */
} metrics_file;

/* Keeps the first `kept_bytes`, which a checkpoint vouches for, and drops the lines that will come again. */
trainrt_status metrics_open(metrics_file *file, const char *path, int64_t kept_bytes, trainrt_error *error);
/* Fails if the file lacks a line, or cannot be synced. */
trainrt_status metrics_sync(const metrics_file *file, trainrt_error *error);
void metrics_close(metrics_file *file);

typedef struct {
    metrics_file *file; /* may be NULL */
    bool prints_events;
} metrics_targets;

trainrt_status metrics_report_step(metrics_targets targets, const trainrt_step_report *step,
                                   trainrt_error *error);
trainrt_status metrics_report_test(metrics_targets targets, const job *work, const test_result *test,
                                   trainrt_error *error);

typedef struct {
    char text[128];
} test_text;

/* "loss 1.2345, accuracy 56.78%", and for a language model the perplexity. */
test_text metrics_format_test(const job *work, const test_result *test);

#endif
