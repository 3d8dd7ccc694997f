/* Paths, and what they name. Symbolic links are followed. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <limits.h>
#include <stdbool.h>

/* One that was cut to fit is longer than the system takes, so it never names another file. */
typedef struct {
    char text[PATH_MAX + 1];
} path_text;

path_text path_join(const char *folder, const char *name);
/* As dirname(3) has it. */
path_text path_parent(const char *path);
/* What follows the last slash. */
const char *path_base_name(const char *path);
/* Absolute, and without links, "." or "..". Its end need not exist yet. */
path_text path_resolve(const char *path);

bool path_exists(const char *path);
bool path_is_file(const char *path);
bool path_is_folder(const char *path);
/* Whether both exist and are one file or folder. Either may be NULL. */
bool path_is_same(const char *path, const char *other_path);
/* Whether `path`, which need not exist yet, is that folder or lies anywhere below it. */
bool path_is_within(const char *path, const char *folder);
/* Whether `name` is a regular file there. */
bool folder_has(const char *folder, const char *name);

#endif
