/* A run's record, which is the note in its checkpoints. It holds what a resume must not change, and how far
 * the run has come. */
#ifndef JOB_STORE_RECORD_H
#define JOB_STORE_RECORD_H

#include "base/json/writer.h"
#include "job/options/table.h"
#include "job/setup/batches.h"

typedef struct {
    int64_t steps;                 /* taken; the data's place follows from it */
    double loss;                   /* of the last step */
    evaluation initial_validation; /* before the first step */
    evaluation validation;         /* the latest after a step */
    bool repeats_validation;       /* the latest may be of other data, and must be made again */
} run_position;

/* Release 0.1 wrote version 1, which knows a model only by samples of its files and has no fingerprint of the
 * validation data. */
#define RECORD_VERSION 2

/* Its texts belong to `document`. */
typedef struct {
    json_t *settings; /* a text for each option that a resume compares, by its flag */
    const char *device;
    const char *template_time;
    int version; /* of the record */
                 /* Release 0.1 began the run, which keeps that release's defaults through every resume. */
    bool began_in_first_release;
    uint64_t validation_fingerprint;
    int64_t total_steps;
    int64_t metrics_bytes;
    run_position position;
    json_t *document;
} run_record;

typedef struct {
    char text[256];
} device_text;

/* Describes the device, which a resume may change although that can change rounding. */
trainrt_status record_device(const job_state *job, device_text *device, trainrt_error *error);
/* All that decides the result, bar the device and the number of steps. The job needs no trainer yet, but
 * before its weights are loaded this reads them all. */
trainrt_status record_settings(const job_state *job, json_t **settings, trainrt_error *error);
/* Fails, with the name of each of the job's `settings` that differs. */
trainrt_status record_compare(const run_record *saved, const job_state *job, const json_t *settings,
                              trainrt_error *error);
/* Gives an option the value that the record has, unless that is not one which the option takes. The options
 * then point into the record. */
void record_adopt(const run_record *record, const option_row *row, job_options *options);

/* Appends the record as JSON. Its `version` and `document` are not used. */
trainrt_status record_write(const run_record *record, byte_list *text, trainrt_error *error);
/* From a checkpoint. The caller releases its `document`, after a failure too. */
trainrt_status record_read(const char *path, run_record *record, trainrt_error *error);

#endif
