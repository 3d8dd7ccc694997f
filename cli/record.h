/* A run's record, the note in its checkpoints: what a resume must not change, and how far the run has come.
 */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include <jansson.h>

#include "cli/batches.h"

typedef struct {
    int64_t steps;    /* taken; the data's place follows from it */
    double loss;      /* of the last */
    test_result test; /* the latest */
} run_position;

typedef struct {
    json_t *settings;   /* texts by name */
    const char *device; /* belongs to `document` */
    int64_t total_steps;
    int64_t metrics_bytes;
    run_position position;
    json_t *document; /* owns the rest */
} run_record;

/* All that decides the result, bar the device and the number of steps. The job needs no trainer yet. */
trainrt_status record_settings(const job *work, json_t **settings, trainrt_error *error);
/* Fails, with the name of each setting that differs. */
trainrt_status record_compare(const json_t *saved, const json_t *present, trainrt_error *error);

/* The record's `document` is not used. `text` is for json_memory_free. */
trainrt_status record_to_text(const run_record *record, char **text, trainrt_error *error);
/* From a checkpoint. The caller releases its `document`, after a failure too. */
trainrt_status record_read(const char *path, run_record *record, trainrt_error *error);

#endif
