/* The checkpoint's container, as docs/checkpoints.md lays it out: a header, a note, an index and data, with
 * checksums. It knows nothing of trainers. The data passes in pieces, and does not stay in the page cache. */
#ifndef RUNTIME_CHECKPOINT_CONTAINER_H
#define RUNTIME_CHECKPOINT_CONTAINER_H

#include "base/size.h"

/* The versions differ only in their index. Version 1 names no dtypes, and has no base. */
#define CHECKPOINT_VERSION 2
#define CHECKPOINT_PIECE_BYTES (2 * MIB)
#define CHECKPOINT_LARGEST_INDEX_BYTES (64 * MIB)

typedef struct {
    int64_t version;
    int64_t steps;
    const char *note;
    const char *index; /* strings, one after another, each with its zero */
    int64_t index_bytes;
    int64_t data_bytes;
} checkpoint_contents;

typedef struct checkpoint_writer checkpoint_writer;

/* Writes all but the data, to a draft beside `path`, which must outlive the writer. */
trainrt_status checkpoint_writer_create(const char *path, const checkpoint_contents *contents,
                                        checkpoint_writer **writer, trainrt_error *error);
trainrt_status checkpoint_writer_append(checkpoint_writer *writer, const void *data, int64_t bytes,
                                        trainrt_error *error);
trainrt_status checkpoint_writer_commit(checkpoint_writer *writer, trainrt_error *error);
/* Removes a draft that was not committed. */
void checkpoint_writer_destroy(checkpoint_writer *writer);

/* Whatever is wrong with the file itself is TRAINRT_INVALID. */
typedef struct checkpoint_reader checkpoint_reader;

/* Reads and verifies all but the data. `path` must outlive the reader. */
trainrt_status checkpoint_reader_create(const char *path, checkpoint_reader **reader, trainrt_error *error);
const checkpoint_contents *checkpoint_reader_contents(const checkpoint_reader *reader);
/* The next bytes of data, whose checksum is not yet verified. */
trainrt_status checkpoint_reader_read(checkpoint_reader *reader, void *data, int64_t bytes,
                                      trainrt_error *error);
/* Reads the rest of the data, compares the checksum of all of it, and goes back to the data's start. `piece`
 * is a buffer of CHECKPOINT_PIECE_BYTES. */
trainrt_status checkpoint_reader_verify(checkpoint_reader *reader, void *piece, trainrt_error *error);
void checkpoint_reader_destroy(checkpoint_reader *reader);

#endif
