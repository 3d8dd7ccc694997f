/* Reads parts of safetensors files, and drops them from the page cache. */
#include "models/safetensors/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

/* The whole file, since the kernel reads ahead, and keeps a large page that a range covers only in part. */
static void drop_cache(weight_reader *reader)
{
    posix_fadvise(reader->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    reader->cached_bytes = 0;
}

void weight_reader_close(weight_reader *reader)
{
    if (reader->path) {
        drop_cache(reader);
        close(reader->descriptor);
    }
    *reader = (weight_reader){0};
}

static trainrt_status turn_to_file(weight_reader *reader, const char *path, trainrt_error *error)
{
    if (reader->path == path) {
        return TRAINRT_OK;
    }
    weight_reader_close(reader);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    }
    *reader = (weight_reader){.path = path, .descriptor = descriptor};
    return TRAINRT_OK;
}

trainrt_status weight_reader_read(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                  int64_t count, void *elements, trainrt_error *error)
{
    TRY(turn_to_file(reader, stored->path, error));
    int64_t bytes = count * stored->type->block_bytes;
    int cause = file_read_at(reader->descriptor, elements, bytes,
                             stored->offset_bytes + first * stored->type->block_bytes);
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s from %s: %s", stored->name, stored->path,
                    cause == ENODATA ? "the file has become shorter" : strerror(cause));
    }
    reader->cached_bytes += bytes;
    return TRAINRT_OK;
}

void weight_reader_advance(weight_reader *reader)
{
    if (reader->cached_bytes >= CACHED_WEIGHT_BYTES) {
        drop_cache(reader);
    }
}

trainrt_status weight_reader_read_floats(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, float *values, trainrt_error *error)
{
    TRY(weight_reader_read(reader, stored, first, count, values, error));
    stored->type->to_f32(values, values, count);
    weight_reader_advance(reader);
    return TRAINRT_OK;
}
