/* Opens data files for reading at any offset, through a scratch copy where need be. */
#include "data/source.h"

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
    return FAIL(error, TRAINRT_INVALID, "cannot read %s: %s", path, strerror(errno));
}

static trainrt_status fail_to_copy(const data_source *source, trainrt_status status, int cause,
                                   trainrt_error *error)
{
    return FAIL(error, status, "cannot unpack %s into the folder %s: %s", source->path,
                source->scratch_folder, strerror(cause));
}

static trainrt_status open_scratch(data_source *source, const char *folder, trainrt_error *error)
{
    source->scratch_folder = text_duplicate(folder ? folder : file_scratch_folder());
    if (!source->scratch_folder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    source->descriptor = file_open_scratch(source->scratch_folder);
    return source->descriptor >= 0 ? TRAINRT_OK : fail_to_copy(source, TRAINRT_INVALID, errno, error);
}

static trainrt_status copy_to_scratch(data_source *source, file_reader *reader, const char *folder,
                                      trainrt_error *error)
{
    TRY(open_scratch(source, folder, error));
    unsigned char chunk[DATA_CHUNK_BYTES];
    int64_t bytes;
    do {
        TRY(file_reader_read(reader, chunk, sizeof chunk, &bytes, error));
        TRY(data_source_append(source, chunk, bytes, error));
    } while (bytes == sizeof chunk);
    return TRAINRT_OK;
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
        status = copy_to_scratch(source, reader, scratch_folder, error);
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

trainrt_status data_source_append(data_source *source, const void *data, int64_t bytes, trainrt_error *error)
{
    TRY(data_source_write(source, data, bytes, source->bytes, error));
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

trainrt_status data_source_read_widened(const data_source *source, int32_t *numbers, int64_t count,
                                        int64_t offset, trainrt_error *error)
{
    /* Going backward, a number overwrites only bytes that were already widened. */
    const unsigned char *bytes = (const unsigned char *)numbers;
    TRY(data_source_read(source, numbers, count, offset, error));
    for (int64_t i = count - 1; i >= 0; i--) {
        numbers[i] = bytes[i];
    }
    return TRAINRT_OK;
}

trainrt_status data_source_histogram(const data_source *source, int64_t offset, byte_histogram *histogram,
                                     trainrt_error *error)
{
    *histogram = (byte_histogram){.largest = UINT8_MAX};
    unsigned char chunk[DATA_CHUNK_BYTES];
    for (; offset < source->bytes; offset += DATA_CHUNK_BYTES) {
        int64_t bytes = size_min(source->bytes - offset, DATA_CHUNK_BYTES);
        TRY(data_source_read(source, chunk, bytes, offset, error));
        for (int64_t i = 0; i < bytes; i++) {
            histogram->counts[chunk[i]]++;
        }
    }
    while (histogram->largest > 0 && histogram->counts[histogram->largest] == 0) {
        histogram->largest--;
    }
    return TRAINRT_OK;
}
