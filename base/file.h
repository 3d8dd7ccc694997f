/* Files that may be gzipped: reading them as streams, and replacing them atomically. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <errno.h>
#include <stdbool.h>

#include "trainrt.h"

/* For a path that the user gave: an errno value blames either the machine, or else that choice. */
static inline trainrt_status file_status_of(int cause)
{
    switch (cause) {
    case ENOMEM:
        return TRAINRT_OUT_OF_MEMORY;
    case EDQUOT:
    case EFBIG:
    case EIO:
    case EMFILE:
    case ENFILE:
    case ENOSPC:
    case ESTALE:
        return TRAINRT_IO_ERROR;
    default:
        return TRAINRT_INVALID;
    }
}

/* Reads a plain or gzipped file; which one is found from the content. A file that is missing, unreadable or
 * cut off is TRAINRT_INVALID, and messages name its path. */
typedef struct file_reader file_reader;

trainrt_status file_reader_create(const char *path, file_reader **reader, trainrt_error *error);
/* `*read_bytes` is less than `bytes` only at the end of the file. */
trainrt_status file_reader_read(file_reader *reader, void *buffer, int64_t bytes, int64_t *read_bytes,
                                trainrt_error *error);
bool file_reader_is_gzipped(const file_reader *reader);
void file_reader_destroy(file_reader *reader);

/* Writes beside `path` and takes its place on commit, so a failure leaves an older file whole. The new file
 * has the older one's permissions, and does not stay in the page cache. A path that ends in ".gz" is gzipped.
 * A path that exists but is no regular file, such as a pipe, is written directly. */
typedef struct file_writer file_writer;

trainrt_status file_writer_create(const char *path, file_writer **writer, trainrt_error *error);
trainrt_status file_writer_write(file_writer *writer, const void *data, int64_t bytes, trainrt_error *error);
trainrt_status file_writer_commit(file_writer *writer, trainrt_error *error);
/* Discards what was not committed. */
void file_writer_destroy(file_writer *writer);

/* One write and a commit. */
trainrt_status file_replace(const char *path, const void *data, int64_t bytes, trainrt_error *error);
/* From a file_reader to a file_writer, so `destination` is replaced atomically. Neither file stays in the
 * page cache. */
trainrt_status file_copy(const char *source, const char *destination, trainrt_error *error);
/* Gives an open file the mode, owner, group and access list of the file that it will replace, as far as the
 * user and the file system may. It does nothing if there is no regular file at `old_path`. */
void file_copy_access(const char *old_path, int descriptor);

/* Read or write at an offset, through interruptions and short transfers. They return 0 or an errno value;
 * reading past the end is ENODATA. */
int file_read_at(int descriptor, void *buffer, int64_t bytes, int64_t offset);
int file_write_at(int descriptor, const void *data, int64_t bytes, int64_t offset);

/* Syncs the names in a folder, where its file system can. Returns 0 or an errno value. */
int file_sync_folder(const char *folder);

/* Where scratch files go by default: the first of $TMPDIR, /var/tmp and /tmp that is not in RAM, as a tmpfs
 * is. If all are, it is $TMPDIR or else /var/tmp. */
const char *file_scratch_folder(void);
/* Opens a nameless file, which vanishes however the process ends. On failure it gives -1 and sets errno. */
int file_open_scratch(const char *folder);

#endif
