/* Finds files, and lists folders in order. */
#include "data/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

/* After the first pass, which counts the names. */
#define LATER_PASSES 8

/* The first names of a folder that come after `after`. */
typedef struct {
    char after[NAME_MAX + 1];
    char **names;
    int32_t count;
    int32_t capacity;
    int64_t total;  /* of the folder's names, as the last pass found */
    int32_t length; /* how many are kept */
    bool has_more;  /* then all names that were left out come after those */
} name_page;

bool path_has_extension(const char *path, const char *extension)
{
    size_t end = strlen(path) - (text_ends_with(path, ".gz") ? strlen(".gz") : 0);
    size_t bytes = strlen(extension);
    return end >= bytes && strncasecmp(path + end - bytes, extension, bytes) == 0;
}

bool folder_has_file(const char *folder, const char *name, path_text *path)
{
    *path = path_join(folder, name);
    return path_is_file(path->text);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void drop_names(name_page *page, int32_t kept)
{
    while (page->count > kept) {
        memory_free(page->names[--page->count]);
    }
}

static void keep_first_names(name_page *page)
{
    if (page->count > 0) {
        qsort(page->names, (size_t)page->count, sizeof *page->names, compare_names);
    }
    page->has_more |= page->count > page->length;
    drop_names(page, page->length);
}

static trainrt_status add_name(name_page *page, const char *name, trainrt_error *error)
{
    if (name[0] == '.' || strcmp(name, page->after) <= 0 ||
        (page->has_more && strcmp(name, page->names[page->length - 1]) > 0)) {
        return TRAINRT_OK;
    }
    char *copy = RESERVE(page->names, page->capacity, page->count + 1) ? text_duplicate(name) : NULL;
    if (!copy) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    page->names[page->count++] = copy;
    if (page->count == 2 * page->length) {
        keep_first_names(page);
    }
    return TRAINRT_OK;
}

static trainrt_status fail_to_list(const char *folder, int cause, trainrt_error *error)
{
    return FAIL(error, file_status_of(cause), "cannot list the folder %s: %s", folder, strerror(cause));
}

static trainrt_status read_page(const char *folder, DIR *listing, name_page *page, trainrt_error *error)
{
    rewinddir(listing);
    page->has_more = false;
    page->length =
        (int32_t)size_min(size_max(page->total / LATER_PASSES + 1, FOLDER_SORTED_NAMES), INT32_MAX / 4);
    for (page->total = 0;; page->total++) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            break;
        }
        TRY(add_name(page, entry->d_name, error));
    }
    if (errno != 0) {
        return fail_to_list(folder, errno, error);
    }
    keep_first_names(page);
    return TRAINRT_OK;
}

static trainrt_status visit_pages(const char *folder, DIR *listing, name_page *page, folder_visitor *visit,
                                  void *context, trainrt_error *error)
{
    do {
        TRY(read_page(folder, listing, page, error));
        for (int32_t i = 0; i < page->count; i++) {
            path_text path = path_join(folder, page->names[i]);
            if (strlen(path.text) >= PATH_MAX) {
                return fail_to_list(folder, ENAMETOOLONG, error);
            }
            TRY(visit(path.text, context, error));
            snprintf(page->after, sizeof page->after, "%s", page->names[i]);
        }
        drop_names(page, 0);
    } while (page->has_more);
    return TRAINRT_OK;
}

trainrt_status folder_visit(const char *folder, folder_visitor *visit, void *context, trainrt_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        return fail_to_list(folder, errno, error);
    }
    name_page page = {0};
    trainrt_status status = visit_pages(folder, listing, &page, visit, context, error);
    drop_names(&page, 0);
    memory_free(page.names);
    closedir(listing);
    return status;
}
