/* The files of a folder, chosen by pattern. A folder that does not exist has none. */
#ifndef JOB_FILES_FILES_H
#define JOB_FILES_FILES_H

#include <limits.h>
#include <stdbool.h>

#include "base/path.h"
#include "trainrt.h"

/* A pattern is the shell's, with the alternatives "@(a|b)" and "!(a|b)". */
bool files_match(const char *pattern, const char *name);

typedef trainrt_status files_visitor(const char *path, const char *name, void *context, trainrt_error *error);
/* In the order of the names' bytes. */
trainrt_status files_visit(const char *folder, const char *pattern, files_visitor *visit, void *context,
                           trainrt_error *error);

typedef struct {
    int64_t count;
    int64_t bytes;
    char last_name[NAME_MAX + 1];
} files_tally;

trainrt_status files_measure(const char *folder, const char *pattern, files_tally *tally,
                             trainrt_error *error);
trainrt_status files_remove(const char *folder, const char *pattern, trainrt_error *error);
trainrt_status files_remove_one(const char *path, trainrt_error *error);
/* Gives the file at `path` the permissions of the one that it takes over from, if that exists. */
trainrt_status files_copy_access(const char *old_path, const char *path, trainrt_error *error);
/* A visitor that moves each file into the folder that its context names. */
files_visitor files_move_into;
/* Makes the changes to a folder's names outlast a crash. */
trainrt_status files_sync(const char *folder, trainrt_error *error);

#endif
