/* Makes and locks the output folder, and guards the work that is in it. */
#include "job/files/out_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "job/files/out_guard.h"
#include "job/files/out_name.h"

static trainrt_status fail_to_write(const char *path, trainrt_error *error)
{
    return FAIL(error, file_status_of(errno), "--out: cannot write in %s: %s", path, strerror(errno));
}

bool out_folder_owns(const char *folder, const char *path)
{
    path_text place = path_resolve(path);
    return path_is_within(place.text, path_join(folder, CHECKPOINT_FOLDER).text) ||
           path_is_within(place.text, path_join(folder, TEMPLATE_FOLDER).text) ||
           (path_is_same(path_parent(place.text).text, folder) &&
            files_match(TOP_FILES, path_base_name(place.text)));
}

static trainrt_status remove_entry(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)context;
    struct stat entry;
    if (!text_equal(name, TEMPLATE_FOLDER) || lstat(path, &entry) != 0 || !S_ISDIR(entry.st_mode)) {
        return files_remove_one(path, error);
    }
    TRY(files_remove(path, "*", error));
    return rmdir(path) == 0 ? TRAINRT_OK
                            : FAIL(error, TRAINRT_IO_ERROR, "cannot remove %s: %s", path, strerror(errno));
}

trainrt_status out_folder_remove_files(const char *folder, const char *pattern, trainrt_error *error)
{
    return files_visit(folder, pattern, remove_entry, NULL, error);
}

/* Checkpoints mark a run as well as the lock does, which a copy or a clean-up may have left out. */
static trainrt_status check_holds_no_other_work(const out_folder *folder, trainrt_error *error)
{
    files_tally checkpoints;
    files_tally top;
    files_tally inner;
    /* A path such as "new/../old" leads nowhere until it is made. */
    path_text path = path_resolve(folder->path);
    path_text inner_path = path_join(path.text, CHECKPOINT_FOLDER);
    if (folder_has(inner_path.text, LOCK_FILE)) {
        return TRAINRT_OK;
    }
    TRY(files_measure(inner_path.text, CHECKPOINT_FILES, &checkpoints, error));
    TRY(files_measure(path.text, "!(lost+found|" CHECKPOINT_FOLDER ")", &top, error));
    TRY(files_measure(inner_path.text, "*", &inner, error));
    if (checkpoints.count == 0 && top.count + inner.count > 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "--out %s holds other work, such as %s, and no run of trainrt; choose another folder, or add "
            "--overwrite",
            folder->path, top.count > 0 ? top.last_name : CHECKPOINT_FOLDER);
    }
    return TRAINRT_OK;
}

static trainrt_status check_earlier_run(const job_options *options, const out_folder *folder,
                                        trainrt_error *error)
{
    files_tally checkpoints;
    files_tally exported;
    TRY(files_measure(folder->checkpoints.text, CHECKPOINT_FILES, &checkpoints, error));
    TRY(files_measure(folder->path, MODEL_FILES, &exported, error));
    if (!options->resumes && checkpoints.count + exported.count > 0) {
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

/* With its parents. Returns 0 or an errno value. `made` gets a bit for each that is new, from the last up. */
static int make_folder(path_text path, uint64_t *made)
{
    int cause = 0;
    for (char *end = path.text + 1; end[-1] != '\0'; end++) {
        char separator = *end;
        if ((separator != '/' && separator != '\0') || end[-1] == '/') {
            continue;
        }
        *end = '\0';
        bool is_new = cause == 0 && mkdir(path.text, 0777) == 0;
        if (cause == 0 && !is_new && errno != EEXIST) {
            cause = errno;
        }
        *made = *made << 1 | is_new;
        *end = separator;
    }
    return cause;
}

static trainrt_status take_lock(out_folder *folder, const char *path, event_sink *events,
                                trainrt_error *error)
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
        events_warning(events, "cannot lock %s against a second run: %s", folder->path, strerror(cause));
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

static path_text replacement_path(const out_folder *folder)
{
    return path_join(folder->checkpoints.text, REPLACEMENT_FOLDER);
}

static trainrt_status remove_folder(const char *path, trainrt_error *error)
{
    TRY(out_folder_remove_files(path, "*", error));
    rmdir(path);
    return TRAINRT_OK;
}

/* The checkpoint moves last, so that doing this again completes it wherever it was cut short. */
trainrt_status out_folder_replace_run(out_folder *folder, trainrt_error *error)
{
    path_text replacement = replacement_path(folder);
    path_text metrics = path_join(replacement.text, METRICS_FILE);
    if (path_exists(metrics.text)) {
        TRY(files_copy_access(path_join(folder->path, METRICS_FILE).text, metrics.text, error));
    }
    TRY(files_remove(folder->checkpoints.text, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ")", error));
    TRY(files_sync(folder->checkpoints.text, error));
    TRY(files_visit(replacement.text, METRICS_FILE, files_move_into, (char *)folder->path, error));
    TRY(files_sync(folder->path, error));
    TRY(files_visit(replacement.text, CHECKPOINT_FILES, files_move_into, folder->checkpoints.text, error));
    folder->replaces_run = false;
    TRY(files_sync(folder->checkpoints.text, error));
    return remove_folder(replacement.text, error);
}

/* After a run that ended with its first checkpoint whole, but not yet in its place. */
static trainrt_status complete_replacement(out_folder *folder, trainrt_error *error)
{
    files_tally saved;
    TRY(files_measure(replacement_path(folder).text, CHECKPOINT_FILES, &saved, error));
    return saved.count > 0 ? out_folder_replace_run(folder, error) : TRAINRT_OK;
}

static trainrt_status find_run_to_replace(out_folder *folder, trainrt_error *error)
{
    files_tally saved;
    TRY(files_measure(folder->checkpoints.text, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ")", &saved, error));
    folder->replaces_run = saved.count > 0 || folder_has(folder->path, METRICS_FILE);
    return TRAINRT_OK;
}

trainrt_status out_folder_claim(job_options *options, event_sink *events, out_folder *folder,
                                trainrt_error *error)
{
    *folder = (out_folder){.lock = -1};
    if (!options->out_folder) {
        int32_t made_count = 0;
        TRY(out_name_choose(options, &folder->chosen_path, &made_count, error));
        folder->made_folders = ((UINT64_C(1) << made_count) - 1) << 1;
        options->out_folder = folder->chosen_path.text;
    }
    folder->path = options->out_folder;
    folder->checkpoints = path_join(folder->path, CHECKPOINT_FOLDER);
    TRY(out_guard_named(options, error));
    if (!options->overwrites) {
        TRY(check_holds_no_other_work(folder, error));
    }
    uint64_t made = 0;
    errno = make_folder(folder->checkpoints, &made);
    folder->made_folders |= made;
    if (errno != 0) {
        return fail_to_write(folder->path, error);
    }
    TRY(take_lock(folder, path_join(folder->checkpoints.text, LOCK_FILE).text, events, error));
    TRY(check_writable(folder->path, error));
    TRY(check_writable(folder->checkpoints.text, error));
    TRY(complete_replacement(folder, error));
    return options->overwrites ? find_run_to_replace(folder, error)
                               : check_earlier_run(options, folder, error);
}

trainrt_status out_folder_remove_drafts(const out_folder *folder, trainrt_error *error)
{
    const char *checkpoints = folder->checkpoints.text;
    TRY(files_remove(checkpoints, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ").+([0-9]).partial", error));
    TRY(files_remove(folder->path, METRICS_FILE ".+([0-9]).partial", error));
    TRY(remove_folder(path_join(checkpoints, STAGING_FOLDER).text, error));
    return remove_folder(replacement_path(folder).text, error);
}

trainrt_status out_folder_begin(out_folder *folder, trainrt_error *error)
{
    folder->made_lock = false;
    folder->made_folders = 0;
    if (folder->replaces_run) {
        /* It is private until its files have the earlier run's permissions. */
        folder->made_replacement = mkdir(replacement_path(folder).text, 0700) == 0;
        if (!folder->made_replacement) {
            return fail_to_write(folder->checkpoints.text, error);
        }
    }
    TRY(files_sync(folder->checkpoints.text, error));
    return files_sync(folder->path, error);
}

path_text out_folder_metrics_path(const out_folder *folder)
{
    return path_join(folder->replaces_run ? replacement_path(folder).text : folder->path, METRICS_FILE);
}

path_text out_folder_checkpoint_path(const out_folder *folder, const char *name)
{
    return path_join(folder->replaces_run ? replacement_path(folder).text : folder->checkpoints.text, name);
}

void out_folder_release(out_folder *folder)
{
    path_text replacement = replacement_path(folder);
    files_tally saved;
    if (folder->made_replacement &&
        files_measure(replacement.text, CHECKPOINT_FILES, &saved, NULL) == TRAINRT_OK && saved.count == 0) {
        remove_folder(replacement.text, NULL);
    }
    if (folder->made_lock) {
        unlink(path_join(folder->checkpoints.text, LOCK_FILE).text);
    }
    if (folder->lock >= 0) {
        close(folder->lock);
    }
    path_text path = folder->checkpoints;
    for (uint64_t made = folder->made_folders; made != 0; made >>= 1, path = path_parent(path.text)) {
        if (made & 1) {
            rmdir(path.text);
        }
    }
}
