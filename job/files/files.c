/* Lists, measures and removes files. */
#include "job/files/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"

bool files_match(const char *pattern, const char *name)
{
    return !text_equal(name, ".") && !text_equal(name, "..") && fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

trainrt_status files_visit(const char *folder, const char *pattern, files_visitor *visit, void *context,
                           trainrt_error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        return errno == ENOENT || errno == ENOTDIR
                   ? TRAINRT_OK
                   : FAIL(error, TRAINRT_IO_ERROR, "cannot list %s: %s", folder, strerror(errno));
    }
    trainrt_status status = TRAINRT_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == TRAINRT_OK && files_match(pattern, name)) {
            status = visit(path_join(folder, name).text, name, context, error);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

static trainrt_status count_file(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)error;
    files_tally *tally = context;
    struct stat file;
    tally->count++;
    tally->bytes += stat(path, &file) == 0 ? file.st_size : 0;
    snprintf(tally->last_name, sizeof tally->last_name, "%s", name);
    return TRAINRT_OK;
}

trainrt_status files_measure(const char *folder, const char *pattern, files_tally *tally,
                             trainrt_error *error)
{
    *tally = (files_tally){0};
    return files_visit(folder, pattern, count_file, tally, error);
}

trainrt_status files_remove_one(const char *path, trainrt_error *error)
{
    return unlink(path) == 0 ? TRAINRT_OK
                             : FAIL(error, TRAINRT_IO_ERROR, "cannot remove %s: %s", path, strerror(errno));
}

static trainrt_status remove_file(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)name;
    (void)context;
    return files_remove_one(path, error);
}

trainrt_status files_remove(const char *folder, const char *pattern, trainrt_error *error)
{
    return files_visit(folder, pattern, remove_file, NULL, error);
}

trainrt_status files_copy_access(const char *old_path, const char *path, trainrt_error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    }
    file_copy_access(old_path, descriptor);
    close(descriptor);
    return TRAINRT_OK;
}

trainrt_status files_move_into(const char *path, const char *name, void *context, trainrt_error *error)
{
    path_text target = path_join(context, name);
    return rename(path, target.text) == 0
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", target.text, strerror(errno));
}

trainrt_status files_sync(const char *folder, trainrt_error *error)
{
    int cause = file_sync_folder(folder);
    return cause == 0 ? TRAINRT_OK
                      : FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", folder, strerror(cause));
}
