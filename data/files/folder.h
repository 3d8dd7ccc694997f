/* Looks into folders. Symbolic links are followed. */
#ifndef DATA_FILES_FOLDER_H
#define DATA_FILES_FOLDER_H

#include <limits.h>
#include <stdbool.h>

#include "base/path.h"
#include "trainrt.h"

/* A folder with more names than this is gone through up to nine times, to sort it in little memory. */
#define FOLDER_SORTED_NAMES 32768

/* Whether the name ends in `extension`, in any letter case, or in that and ".gz". */
bool path_has_extension(const char *path, const char *extension);
/* Writes the path of `name` to `path`, and returns whether that is a regular file. */
bool folder_has_file(const char *folder, const char *name, path_text *path);

typedef trainrt_status folder_visitor(const char *path, void *context, trainrt_error *error);
/* Visits what is not hidden, in the order of the names' bytes. */
trainrt_status folder_visit(const char *folder, folder_visitor *visit, void *context, trainrt_error *error);

#endif
