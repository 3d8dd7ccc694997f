/* Matches the entries of a folder against a pattern. */
#include "models/hub/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"

trainrt_status folder_visit_matches(const char *folder, const char *pattern, model_file_visitor *visitor,
                                    void *context, trainrt_error *error)
{
    if (!path_is_folder(folder)) {
        return TRAINRT_OK;
    }
    DIR *entries = opendir(folder);
    if (!entries) {
        return FAIL(error, file_status_of(errno), "cannot read %s: %s", folder, strerror(errno));
    }
    trainrt_status status = TRAINRT_OK;
    for (bool has_more = true; has_more && status == TRAINRT_OK;) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        has_more = entry != NULL;
        if (!entry && errno != 0) {
            status = FAIL(error, file_status_of(errno), "cannot read %s: %s", folder, strerror(errno));
        } else if (entry && fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0 &&
                   folder_has(folder, entry->d_name)) {
            status = visitor(path_join(folder, entry->d_name).text, context, error);
        }
    }
    closedir(entries);
    return status;
}

static trainrt_status note_match(const char *path, void *has_match, trainrt_error *error)
{
    (void)path;
    (void)error;
    *(bool *)has_match = true;
    return TRAINRT_OK;
}

bool folder_has_match(const char *folder, const char *pattern)
{
    bool has_match = false;
    return folder_visit_matches(folder, pattern, note_match, &has_match, NULL) == TRAINRT_OK && has_match;
}
