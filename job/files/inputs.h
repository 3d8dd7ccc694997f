/* The files and folders that a job reads, so that nothing which it writes can harm them. */
#ifndef JOB_FILES_INPUTS_H
#define JOB_FILES_INPUTS_H

#include <sys/stat.h>

#include "job/options/options.h"
#include "models/models.h"

typedef enum {
    INPUT_FILE,
    INPUT_MODEL_FOLDER, /* of a model or a tokenizer, from whose top files are read by their names */
    INPUT_DATA_FOLDER,  /* any file below it may be read as data */
} input_kind;

/* A file or folder itself, whatever links lead to it. */
typedef struct {
    dev_t device;
    ino_t inode;
} file_identity;

typedef struct {
    const char *flag; /* that leads to it */
    const char *path;
    input_kind kind;
    file_identity identity;
} input;

typedef trainrt_status input_visitor(const input *found, void *context, trainrt_error *error);

/* Visits what the options name and the inputs inside those folders, until the visitor fails. */
trainrt_status inputs_visit_named(const job_options *options, input_visitor *visit, void *context,
                                  trainrt_error *error);
/* Visits what only the opened model knows of: an adapter's base, and files in the hub's cache. */
trainrt_status inputs_visit_model(const model *network, input_visitor *visit, void *context,
                                  trainrt_error *error);

/* Whether a file of this name would be read if it lay in a folder of that kind. */
bool inputs_would_read(input_kind folder, const char *name);

/* Follows links. It returns false if there is nothing at the path. */
bool file_identity_of(const char *path, file_identity *identity);
bool file_identity_equal(file_identity a, file_identity b);

#endif
