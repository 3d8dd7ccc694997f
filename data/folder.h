/* Looks into folders. Symbolic links are followed. */
#ifndef DATA_FOLDER_H
#define DATA_FOLDER_H

#include <limits.h>
#include <stdbool.h>

#include "trainrt.h"

/* A folder with more names than this is gone through up to nine times, to sort it in little memory. */
#define FOLDER_SORTED_NAMES 32768

bool path_is_folder(const char *path);
/* What follows the last slash. */
const char *path_base_name(const char *path);
/* Whether the name ends in `extension`, in any letter case, or in that and ".gz". */
bool path_has_extension(const char *path, const char *extension);
/* Writes the path of `name` to `path`, and returns whether that is a regular file. */
bool folder_has_file(const char *folder, const char *name, char path[PATH_MAX]);

typedef trainrt_status folder_visitor(const char *path, void *context, trainrt_error *error);
/* Visits what is not hidden, in the order of the names' bytes. */
trainrt_status folder_visit(const char *folder, folder_visitor *visit, void *context, trainrt_error *error);

#endif
