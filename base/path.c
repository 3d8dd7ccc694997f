/* Joins and splits paths, and asks the file system about them. */
#include "base/path.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

path_text path_join(const char *folder, const char *name)
{
    path_text path = {""};
    text_append(path.text, sizeof path.text, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
    return path;
}

path_text path_parent(const char *path)
{
    path_text copy = {""};
    path_text parent = {""};
    text_append(copy.text, sizeof copy.text, "%s", path);
    text_append(parent.text, sizeof parent.text, "%s", dirname(copy.text));
    return parent;
}

const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

path_text path_resolve(const char *path)
{
    path_text resolved = {"/"};
    path_text parts = path_join(".", path);
    for (char *rest = parts.text, *part; (part = strsep(&rest, "/"));) {
        bool is_start = part == parts.text && path[0] != '/';
        path_text longer = is_start ? (path_text){"."} : path_join(resolved.text, part);
        path_text real;
        if (realpath(longer.text, real.text)) {
            resolved = real;
        } else if (text_equal(part, "..")) {
            resolved = path_parent(resolved.text);
        } else if (is_start || (part[0] && !text_equal(part, "."))) {
            resolved = longer;
        }
    }
    return resolved;
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool path_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_same(const char *path, const char *other_path)
{
    struct stat file;
    struct stat other;
    return path && other_path && stat(path, &file) == 0 && stat(other_path, &other) == 0 &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

bool path_is_within(const char *path, const char *folder)
{
    path_text place = path_resolve(path);
    while (!path_is_same(place.text, folder)) {
        path_text parent = path_parent(place.text);
        if (text_equal(parent.text, place.text)) {
            return false;
        }
        place = parent;
    }
    return true;
}

bool folder_has(const char *folder, const char *name)
{
    return path_is_file(path_join(folder, name).text);
}
