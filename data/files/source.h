/* The bytes of a data file, to be read at any offset. What is gzipped or comes through a pipe is first copied
 * to a scratch file that has no name. */
#ifndef DATA_FILES_SOURCE_H
#define DATA_FILES_SOURCE_H

#include "trainrt.h"

/* A good size for a buffer on the stack, when going through a source. */
#define DATA_CHUNK_BYTES 16384

/* A gzipped file may unpack to this much, and this many times its size on top. */
#define GZIP_ALLOWANCE_BYTES (INT64_C(64) << 20)
#define GZIP_LARGEST_RATIO 300

typedef struct {
    int descriptor;
    int64_t bytes;
    char *path;           /* the user's, for messages */
    char *scratch_folder; /* NULL unless this is a copy */
    char pending[DATA_CHUNK_BYTES];
    int64_t pending_bytes;
} data_source;

/* In both, a NULL `scratch_folder` means the default. */
trainrt_status data_source_create(const char *path, const char *scratch_folder, data_source **source,
                                  trainrt_error *error);
/* An empty scratch file, for a converted copy of `path`. */
trainrt_status data_source_create_scratch(const char *path, const char *scratch_folder, data_source **source,
                                          trainrt_error *error);
void data_source_destroy(data_source *source);

/* These three are for scratch files. What is appended counts in `bytes` at once, but it can be read only
 * after the next flush. */
trainrt_status data_source_write(const data_source *source, const void *data, int64_t bytes, int64_t offset,
                                 trainrt_error *error);
trainrt_status data_source_append(data_source *source, const void *data, int64_t bytes, trainrt_error *error);
trainrt_status data_source_flush(data_source *source, trainrt_error *error);

trainrt_status data_source_read(const data_source *source, void *buffer, int64_t bytes, int64_t offset,
                                trainrt_error *error);

/* Goes through a source from its start. */
typedef struct {
    const data_source *source;
    int64_t offset;
} source_cursor;

/* A byte_reader of base/text_reader.h. */
trainrt_status source_cursor_read(void *cursor, void *buffer, int64_t bytes, int64_t *read_bytes,
                                  trainrt_error *error);

#endif
