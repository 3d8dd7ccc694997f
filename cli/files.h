/* The files of a folder, chosen by pattern. A folder that does not exist has none. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <limits.h>
#include <stdbool.h>

#include "trainrt.h"

/* One that was cut to fit is longer than the system takes, so it never names another file. */
typedef struct {
    char text[PATH_MAX + 1];
} path_text;

path_text files_path(const char *folder, const char *name);
bool files_exist(const char *path);
/* Whether both exist and are one file or folder. Either may be NULL. */
bool files_are_same(const char *path, const char *other_path);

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
/* Makes the changes to a folder's names outlast a crash. */
trainrt_status files_sync(const char *folder, trainrt_error *error);

/* Replaces the file atomically. */
trainrt_status files_write_text(const char *path, const char *text, trainrt_error *error);

#endif
