/* Saves traces and plans, and finds out early whether it can. */
#include "cli/save.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

static trainrt_status check_writable(const char *path, trainrt_error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && S_ISDIR(file.st_mode)) {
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
    struct stat file;
    struct stat other;
    if (!other_path) {
        return false;
    }
    if (stat(path, &file) != 0 || stat(other_path, &other) != 0) {
        return text_equal(path, other_path);
    }
    return S_ISREG(file.st_mode) && file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

static trainrt_status check_path(const char *flag, const char *path, const char *const others[3],
                                 trainrt_error *error)
{
    if (!path) {
        return TRAINRT_OK;
    }
    for (int i = 0; i < 3; i++) {
        if (is_same_file(path, others[i])) {
            return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which another flag names", flag,
                        path);
        }
    }
    return check_writable(path, error);
}

trainrt_status save_check_paths(const options *given, trainrt_error *error)
{
    const char *const not_traces[] = {given->data, given->plan_path, given->saved_plan_path};
    const char *const not_plans[] = {given->data, given->trace_path, given->saved_trace_path};
    TRY(check_path("--save-trace", given->saved_trace_path, not_traces, error));
    return check_path("--save-plan", given->saved_plan_path, not_plans, error);
}

trainrt_status save_trace_and_plan(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                                   trainrt_error *error)
{
    if (given->saved_trace_path) {
        TRY(trainrt_trace_save(trace, given->saved_trace_path, error));
    }
    return given->saved_plan_path ? trainrt_plan_save(plan, given->saved_plan_path, error) : TRAINRT_OK;
}
