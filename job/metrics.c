/* Writes the lines of steps and validations. */
#include "job/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/output/event.h"
#include "cli/output/output.h"

typedef struct {
    const char *key;
    double number;
} metric;

static trainrt_status fail_to_write(const metrics_file *file, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", file->path.text, strerror(cause));
}

trainrt_status metrics_open(metrics_file *file, const char *path, int64_t kept_bytes, trainrt_error *error)
{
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
        output_say(TRAINRT_WARNING, "%s is shorter than the run left it, so it lacks earlier lines", path);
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
}

static trainrt_status append_line(metrics_file *file, const char *event, int64_t step, const metric *metrics,
                                  size_t count, trainrt_error *error)
{
    char line[512] = "";
    text_append(line, sizeof line, "{\"event\":\"%s\",\"step\":%" PRId64, event, step);
    for (size_t i = 0; i < count; i++) {
        text_append(line, sizeof line, ",\"%s\":%s", metrics[i].key,
                    format_json_number(metrics[i].number).text);
    }
    text_append(line, sizeof line, "}\n");
    int64_t bytes = (int64_t)strlen(line);
    int cause = file_write_at(file->descriptor, line, bytes, file->bytes);
    if (cause != 0) {
        file->lacks_a_line = true;
        return fail_to_write(file, cause, error);
    }
    file->bytes += bytes;
    return TRAINRT_OK;
}

static trainrt_status report(metrics_targets targets, const char *event, int64_t step, const metric *metrics,
                             size_t count, trainrt_error *error)
{
    if (targets.file) {
        TRY(append_line(targets.file, event, step, metrics, count, error));
    }
    if (!targets.prints_events) {
        return TRAINRT_OK;
    }
    event_begin(event);
    event_integer("step", step);
    for (size_t i = 0; i < count; i++) {
        event_number(metrics[i].key, metrics[i].number);
    }
    return event_end(error);
}

trainrt_status metrics_report_step(metrics_targets targets, const trainrt_step_report *step,
                                   trainrt_error *error)
{
    const metric metrics[] = {{"loss", step->loss}, {"seconds", step->seconds}, {"lr", step->learning_rate}};
    return report(targets, "step", step->step, metrics, COUNT_OF(metrics), error);
}

trainrt_status metrics_report_test(metrics_targets targets, const job *work, const test_result *test,
                                   trainrt_error *error)
{
    const metric metrics[] = {
        {"loss", test->loss}, {"accuracy", test->accuracy}, {"perplexity", exp(test->loss)}};
    size_t count = COUNT_OF(metrics) - (model_reads_tokens(&work->network) ? 0 : 1);
    return report(targets, "validation", test->step, metrics, count, error);
}

test_text metrics_format_test(const job *work, const test_result *test)
{
    test_text result = {""};
    text_append(result.text, sizeof result.text, "loss %.4f, accuracy %.2f%%", test->loss,
                100 * test->accuracy);
    if (model_reads_tokens(&work->network)) {
        text_append(result.text, sizeof result.text, ", perplexity %.5g", exp(test->loss));
    }
    return result;
}
