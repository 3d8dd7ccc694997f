/* A run's record, the note in its checkpoints: what a resume must not change, and how far the run has come.
 */
#ifndef JOB_STORE_RECORD_H
#define JOB_STORE_RECORD_H

#include <jansson.h>

#include "job/batches.h"

typedef struct {
    int64_t steps;            /* taken; the data's place follows from it */
    double loss;              /* of the last */
    test_result initial_test; /* before the first step */
    test_result test;         /* the latest after a step */
    bool doubts_test;         /* it may be of other data, and must be made again */
} run_position;

/* Its texts belong to `document`. */
typedef struct {
    json_t *settings; /* texts by name */
    const char *device;
    const char *template_time;
    /* Release 0.1 wrote it, so it knows the model by samples of its files, and has no test_fingerprint. */
    bool is_of_first_release;
    /* Release 0.1 began the run, which keeps that release's defaults through every resume. */
    bool began_in_first_release;
    uint64_t test_fingerprint;
    int64_t total_steps;
    int64_t metrics_bytes;
    run_position position;
    json_t *document;
} run_record;

typedef struct {
    char text[256];
} device_text;

/* All that can change rounding, though the run is the same. */
trainrt_status record_device(const job *work, device_text *device, trainrt_error *error);
/* All that decides the result, bar the device and the number of steps. The job needs no trainer yet, but
 * before its weights are loaded this reads them all. */
trainrt_status record_settings(const job *work, json_t **settings, trainrt_error *error);
/* Fails, with the name of each of the job's `settings` that differs. */
trainrt_status record_compare(const run_record *saved, const job *work, const json_t *settings,
                              trainrt_error *error);
/* Returns false if the setting is not a number of 0 or more. */
bool record_number(const run_record *record, const char *name, double *number);

/* The record's `is_of_first_release` and `document` are not used. `text` is for json_memory_free. */
trainrt_status record_to_text(const run_record *record, char **text, trainrt_error *error);
/* From a checkpoint. The caller releases its `document`, after a failure too. */
trainrt_status record_read(const char *path, run_record *record, trainrt_error *error);

#endif
