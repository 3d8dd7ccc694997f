/* Makes and locks the output folder, and guards the work that is in it. */
#include "cli/out_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/output.h"
#include "models/models.h"

static trainrt_status fail_to_write(const char *path, trainrt_error *error)
{
    return FAIL(error, file_status_of(errno), "--out: cannot write in %s: %s", path, strerror(errno));
}

/* Whether a run would replace or remove the file at this path. */
static bool is_written_by_run(const char *folder, const char *path)
{
    path_text parent = path_parent(path);
    const char *name = path_base_name(path);
    return (path_is_same(parent.text, folder) && files_match("@(" METRICS_FILE "|" MODEL_FILES ")", name)) ||
           (path_is_same(parent.text, path_join(folder, CHECKPOINT_FOLDER).text) && path_exists(path));
}

trainrt_status out_folder_check_input(const char *folder, const char *flag, const char *input,
                                      trainrt_error *error)
{
    char target[PATH_MAX];
    if (input && (path_is_same(input, folder) || is_written_by_run(folder, input) ||
                  (realpath(input, target) && is_written_by_run(folder, target)))) {
        return FAIL(error, TRAINRT_INVALID,
                    "--out %s would write over %s, which %s names; choose another folder", folder, input,
                    flag);
    }
    return TRAINRT_OK;
}

static trainrt_status check_inputs(const options *given, trainrt_error *error)
{
    const char *const inputs[][2] = {
        {"--model", model_find(given->model ? given->model : "") ? NULL : given->model},
        {"--validation", given->validation.path},
        {"--tokenizer", given->tokenizer_folder},
        {"--plan", given->plan_path}};
    for (int32_t i = 0; i < given->data.count; i++) {
        TRY(out_folder_check_input(given->out_folder, "--data", given->data.items[i], error));
    }
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        TRY(out_folder_check_input(given->out_folder, inputs[i][0], inputs[i][1], error));
    }
    return TRAINRT_OK;
}

/* Checkpoints mark a run as well as the lock does, which a copy or a clean-up may have left out. */
static trainrt_status check_holds_no_other_work(const out_folder *folder, trainrt_error *error)
{
    files_tally checkpoints;
    files_tally top;
    files_tally inner;
    TRY(files_measure(folder->checkpoints.text, CHECKPOINT_FILES, &checkpoints, error));
    TRY(files_measure(folder->path, "!(lost+found|" CHECKPOINT_FOLDER ")", &top, error));
    TRY(files_measure(folder->checkpoints.text, "*", &inner, error));
    if (checkpoints.count == 0 && top.count + inner.count > 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "--out %s holds other work, such as %s, and no run of trainrt; choose another folder, or add "
            "--overwrite",
            folder->path, top.count > 0 ? top.last_name : CHECKPOINT_FOLDER);
    }
    return TRAINRT_OK;
}

static trainrt_status check_earlier_run(const options *given, const out_folder *folder, trainrt_error *error)
{
    files_tally checkpoints;
    files_tally exported;
    TRY(files_measure(folder->checkpoints.text, CHECKPOINT_FILES, &checkpoints, error));
    TRY(files_measure(folder->path, MODEL_FILES, &exported, error));
    if (!given->resumes && checkpoints.count + exported.count > 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "--out %s holds an earlier run; add --resume to go on with it, or --overwrite to replace it",
            folder->path);
    }
    if (checkpoints.count == 0 && exported.count > 0 &&
        path_exists(path_join(folder->checkpoints.text, RECEIPT_FILE).text)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "--resume: %s holds a finished model, but its checkpoints are gone; to train it further, make "
            "it the --model of a run with another --out",
            folder->path);
    }
    return TRAINRT_OK;
}

/* With its parents. Returns false and sets errno on failure. */
static bool make_folder(path_text path, int32_t *made_count)
{
    for (char *end = path.text + 1; end[-1] != '\0'; end++) {
        char separator = *end;
        if (separator != '/' && separator != '\0') {
            continue;
        }
        *end = '\0';
        if (mkdir(path.text, 0777) == 0) {
            ++*made_count;
        } else if (errno != EEXIST) {
            return false;
        }
        *end = separator;
    }
    return true;
}

static trainrt_status take_lock(out_folder *folder, const char *path, trainrt_error *error)
{
    bool existed = path_exists(path);
    folder->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0) {
        return fail_to_write(folder->checkpoints.text, error);
    }
    int cause = flock(folder->lock, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    struct stat file;
    /* A run that never began removes its lock, maybe between our opening and locking it. */
    if (cause == EWOULDBLOCK || (fstat(folder->lock, &file) == 0 && file.st_nlink == 0)) {
        return FAIL(error, TRAINRT_INVALID, "--out %s is in use by another run", folder->path);
    }
    if (cause != 0) {
        output_say(TRAINRT_WARNING, "cannot lock %s against a second run: %s", folder->path, strerror(cause));
    }
    folder->made_lock = !existed;
    return TRAINRT_OK;
}

static trainrt_status check_writable(const char *path, trainrt_error *error)
{
    int descriptor = file_open_scratch(path);
    int cause = descriptor < 0 ? errno : file_write_at(descriptor, "", 1, 0);
    if (descriptor >= 0) {
        close(descriptor);
    }
    errno = cause;
    return cause == 0 ? TRAINRT_OK : fail_to_write(path, error);
}

trainrt_status out_folder_claim(const options *given, out_folder *folder, trainrt_error *error)
{
    *folder = (out_folder){given->out_folder, path_join(given->out_folder, CHECKPOINT_FOLDER), .lock = -1};
    path_text lock = path_join(folder->checkpoints.text, LOCK_FILE);
    TRY(check_inputs(given, error));
    if (!given->overwrites && !path_exists(lock.text)) {
        TRY(check_holds_no_other_work(folder, error));
    }
    if (!make_folder(folder->checkpoints, &folder->made_folders)) {
        return fail_to_write(folder->path, error);
    }
    TRY(take_lock(folder, lock.text, error));
    TRY(check_writable(folder->path, error));
    TRY(check_writable(folder->checkpoints.text, error));
    return given->overwrites ? TRAINRT_OK : check_earlier_run(given, folder, error);
}

trainrt_status out_folder_begin(out_folder *folder, bool overwrites, trainrt_error *error)
{
    const char *checkpoints = folder->checkpoints.text;
    path_text staging = path_join(checkpoints, STAGING_FOLDER);
    folder->made_lock = false;
    folder->made_folders = 0;
    if (overwrites) {
        TRY(files_remove(checkpoints, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ")", error));
    }
    TRY(files_remove(checkpoints, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ").+([0-9]).partial", error));
    TRY(files_remove(staging.text, "*", error));
    rmdir(staging.text);
    TRY(files_sync(checkpoints, error));
    return files_sync(folder->path, error);
}

void out_folder_release(out_folder *folder)
{
    if (folder->made_lock) {
        unlink(path_join(folder->checkpoints.text, LOCK_FILE).text);
    }
    if (folder->lock >= 0) {
        close(folder->lock);
    }
    path_text path = folder->checkpoints;
    for (int32_t i = 0; i < folder->made_folders && rmdir(path.text) == 0; i++) {
        path = path_parent(path.text);
    }
}
