/* Opens data files for reading at any offset, through a scratch copy where need be. */
#include "data/files/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

static trainrt_status fail_to_read(const char *path, trainrt_error *error)
{
    return FAIL(error, file_status_of(errno), "cannot read %s: %s", path, strerror(errno));
}

static trainrt_status fail_to_copy(const data_source *source, trainrt_status status, int cause,
                                   trainrt_error *error)
{
    return FAIL(error, status, "cannot unpack %s into a scratch file in %s: %s", source->path,
                source->scratch_folder, strerror(cause));
}

static trainrt_status open_scratch(data_source *source, const char *folder, trainrt_error *error)
{
    source->scratch_folder = text_duplicate(folder ? folder : file_scratch_folder());
    if (!source->scratch_folder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    source->descriptor = file_open_scratch(source->scratch_folder);
    return source->descriptor >= 0 ? TRAINRT_OK : fail_to_copy(source, file_status_of(errno), errno, error);
}

static trainrt_status copy_to_scratch(data_source *source, file_reader *reader, int64_t limit_bytes,
                                      const char *folder, trainrt_error *error)
{
    TRY(open_scratch(source, folder, error));
    unsigned char chunk[DATA_CHUNK_BYTES];
    int64_t bytes;
    do {
        TRY(file_reader_read(reader, chunk, sizeof chunk, &bytes, error));
        TRY(data_source_append(source, chunk, bytes, error));
        if (source->bytes > limit_bytes) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s unpacks to more than %d times its size; if that is right, unpack it beforehand",
                        source->path, GZIP_LARGEST_RATIO);
        }
    } while (bytes == sizeof chunk);
    return data_source_flush(source, error);
}

static trainrt_status open_file(data_source *source, const char *scratch_folder, trainrt_error *error)
{
    struct stat file;
    if (stat(source->path, &file) != 0) {
        return fail_to_read(source->path, error);
    }
    if (!S_ISREG(file.st_mode) && !S_ISFIFO(file.st_mode)) {
        return FAIL(error, TRAINRT_INVALID, "cannot read %s: it is neither a file nor a pipe", source->path);
    }
    file_reader *reader;
    TRY(file_reader_create(source->path, &reader, error));
    trainrt_status status;
    if (S_ISFIFO(file.st_mode) || file_reader_is_gzipped(reader)) {
        int64_t limit_bytes =
            S_ISFIFO(file.st_mode) ? INT64_MAX : GZIP_ALLOWANCE_BYTES + GZIP_LARGEST_RATIO * file.st_size;
        status = copy_to_scratch(source, reader, limit_bytes, scratch_folder, error);
    } else {
        source->bytes = file.st_size;
        source->descriptor = open(source->path, O_RDONLY | O_CLOEXEC);
        status = source->descriptor >= 0 ? TRAINRT_OK : fail_to_read(source->path, error);
    }
    file_reader_destroy(reader);
    return status;
}

typedef trainrt_status source_opener(data_source *source, const char *scratch_folder, trainrt_error *error);

static trainrt_status create(const char *path, const char *scratch_folder, source_opener *opener,
                             data_source **source, trainrt_error *error)
{
    *source = NULL;
    data_source *created = NEW(data_source);
    if (!created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    created->descriptor = -1;
    created->path = text_duplicate(path);
    trainrt_status status =
        created->path ? opener(created, scratch_folder, error) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        *source = created;
    } else {
        data_source_destroy(created);
    }
    return status;
}

trainrt_status data_source_create(const char *path, const char *scratch_folder, data_source **source,
                                  trainrt_error *error)
{
    return create(path, scratch_folder, open_file, source, error);
}

trainrt_status data_source_create_scratch(const char *path, const char *scratch_folder, data_source **source,
                                          trainrt_error *error)
{
    return create(path, scratch_folder, open_scratch, source, error);
}

void data_source_destroy(data_source *source)
{
    if (!source) {
        return;
    }
    if (source->descriptor >= 0) {
        close(source->descriptor);
    }
    memory_free(source->scratch_folder);
    memory_free(source->path);
    memory_free(source);
}

trainrt_status data_source_write(const data_source *source, const void *data, int64_t bytes, int64_t offset,
                                 trainrt_error *error)
{
    int cause = file_write_at(source->descriptor, data, bytes, offset);
    return cause == 0 ? TRAINRT_OK : fail_to_copy(source, TRAINRT_IO_ERROR, cause, error);
}

trainrt_status data_source_flush(data_source *source, trainrt_error *error)
{
    int64_t bytes = source->pending_bytes;
    source->pending_bytes = 0;
    return data_source_write(source, source->pending, bytes, source->bytes - bytes, error);
}

trainrt_status data_source_append(data_source *source, const void *data, int64_t bytes, trainrt_error *error)
{
    if (source->pending_bytes + bytes > DATA_CHUNK_BYTES) {
        TRY(data_source_flush(source, error));
    }
    if (bytes > DATA_CHUNK_BYTES) {
        TRY(data_source_write(source, data, bytes, source->bytes, error));
    } else if (bytes > 0) {
        memcpy(source->pending + source->pending_bytes, data, (size_t)bytes);
        source->pending_bytes += bytes;
    }
    source->bytes += bytes;
    return TRAINRT_OK;
}

trainrt_status data_source_read(const data_source *source, void *buffer, int64_t bytes, int64_t offset,
                                trainrt_error *error)
{
    int cause = file_read_at(source->descriptor, buffer, bytes, offset);
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", source->path,
                    cause == ENODATA ? "it has shrunk since it was opened" : strerror(cause));
    }
    return TRAINRT_OK;
}

trainrt_status source_cursor_read(void *cursor, void *buffer, int64_t bytes, int64_t *read_bytes,
                                  trainrt_error *error)
{
    source_cursor *self = cursor;
    *read_bytes = size_min(bytes, self->source->bytes - self->offset);
    self->offset += *read_bytes;
    return data_source_read(self->source, buffer, *read_bytes, self->offset - *read_bytes, error);
}
