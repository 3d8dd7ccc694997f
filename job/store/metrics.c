/* Appends lines to the file of metrics, each in one write. */
#include "job/store/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"

static trainrt_status fail_to_write(const metrics_file *file, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", file->path.text, strerror(cause));
}

trainrt_status metrics_open(metrics_file *file, const char *path, int64_t kept_bytes, event_sink *events,
                            trainrt_error *error)
{
    file->line_stream = fmemopen(file->line, sizeof file->line, "w");
    if (!file->line_stream) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    setvbuf(file->line_stream, NULL, _IONBF, 0);
    text_append(file->path.text, sizeof file->path.text, "%s", path);
    /* A new run makes a new file, so that it never writes through a link to another. */
    struct stat found;
    if (kept_bytes == 0 && lstat(path, &found) == 0 && S_ISREG(found.st_mode)) {
        TRY(file_replace(path, "", 0, error));
    } else if (kept_bytes == 0) {
        unlink(path);
    }
    file->descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    file->is_open = file->descriptor >= 0;
    if (!file->is_open || fstat(file->descriptor, &found) != 0) {
        return fail_to_write(file, errno, error);
    }
    if (found.st_size < kept_bytes) {
        events_warning(events, "%s is shorter than the run left it, so it lacks earlier lines", path);
    }
    file->bytes = size_min(found.st_size, kept_bytes);
    bool has_surplus = found.st_size > file->bytes;
    return has_surplus && ftruncate(file->descriptor, file->bytes) != 0 ? fail_to_write(file, errno, error)
                                                                        : TRAINRT_OK;
}

trainrt_status metrics_sync(const metrics_file *file, trainrt_error *error)
{
    if (file->lacks_a_line) {
        return FAIL(error, TRAINRT_IO_ERROR, "%s lacks a line", file->path.text);
    }
    return fdatasync(file->descriptor) == 0 ? TRAINRT_OK : fail_to_write(file, errno, error);
}

void metrics_close(metrics_file *file)
{
    if (file->is_open) {
        close(file->descriptor);
    }
    if (file->line_stream) {
        fclose(file->line_stream);
    }
}

trainrt_status metrics_append(metrics_file *file, const char *event, const trainrt_fields *fields,
                              trainrt_error *error)
{
    rewind(file->line_stream);
    json_writer writer = {.stream = file->line_stream};
    json_write_open(&writer, NULL, '{');
    json_write_string(&writer, "event", event);
    fields_write_json(&writer, fields, JSON_EXACT_DIGITS);
    json_write_close(&writer, '}');
    fputc('\n', file->line_stream);
    int64_t bytes = ftell(file->line_stream);
    int cause = file_write_at(file->descriptor, file->line, bytes, file->bytes);
    if (cause != 0) {
        file->lacks_a_line = true;
        return fail_to_write(file, cause, error);
    }
    file->bytes += bytes;
    return TRAINRT_OK;
}
