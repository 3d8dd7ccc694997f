/* Saves traces and plans, and finds out early whether all files can be written. */
#include "cli/save.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

static trainrt_status check_writable(const char *path, trainrt_error *error)
{
    struct stat file;
    if (path_is_folder(path)) {
        return FAIL(error, TRAINRT_INVALID, "cannot write %s: it is a folder", path);
    }
    /* A link or a pipe is written directly, so a trial would empty or block it. */
    if (lstat(path, &file) == 0 && !S_ISREG(file.st_mode)) {
        return access(path, W_OK) == 0
                   ? TRAINRT_OK
                   : FAIL(error, TRAINRT_INVALID, "cannot write %s: %s", path, strerror(errno));
    }
    file_writer *trial;
    TRY(file_writer_create(path, &trial, error));
    file_writer_destroy(trial);
    return TRAINRT_OK;
}

static bool is_same_file(const char *path, const char *other_path)
{
    if (!path_exists(path)) {
        return other_path && text_equal(path, other_path);
    }
    return path_is_file(path) && path_is_same(path, other_path);
}

typedef struct {
    const char *flag;
    const char *path;
    bool is_written;
    const char *source; /* the flag whose file this one may replace, or NULL */
} named_file;

static trainrt_status check_path(const named_file *file, const named_file *all, size_t count,
                                 trainrt_error *error)
{
    for (const named_file *other = all; other < all + count; other++) {
        bool may_replace = other == file || (file->source && text_equal(file->source, other->flag));
        if (!may_replace && is_same_file(file->path, other->path)) {
            return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which another flag names",
                        file->flag, file->path);
        }
    }
    return check_writable(file->path, error);
}

trainrt_status save_check_paths(const options *given, trainrt_error *error)
{
    const named_file files[] = {
        {"--save-trace", given->saved_trace_path, true, "--trace"},
        {"--save-plan", given->saved_plan_path, true, "--plan"},
        {"--save-timeline", given->saved_timeline_path, .is_written = true},
        {"--save-tensors", given->saved_tensors_path, .is_written = true},
        {"--save-ops", given->saved_ops_path, .is_written = true},
        {"--save-machine", given->saved_machine_path, .is_written = true},
        {"--report", given->report_path, .is_written = true},
        {"--csv", given->csv_path, .is_written = true},
        {"--model", .path = given->model},
        {"--machine", .path = given->machine},
        {"--data", .path = given->data.items[0]},
        {"--validation", .path = given->validation.path},
        {"--trace", .path = given->trace_path},
        {"--plan", .path = given->plan_path},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i].is_written && files[i].path) {
            TRY(check_path(&files[i], files, COUNT_OF(files), error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status save_trace_and_plan(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                                   trainrt_error *error)
{
    if (given->saved_trace_path) {
        TRY(trainrt_trace_save(trace, given->saved_trace_path, error));
    }
    return given->saved_plan_path ? trainrt_plan_save(plan, given->saved_plan_path, error) : TRAINRT_OK;
}
