/* Scratch files for tests. */
#include "tests/support/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

static char folder[256];

int test_contains(const char *text, const char *words)
{
    return strstr(text, words) != NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

test_path scratch_path(const char *name)
{
    if (!folder[0]) {
        /* Unlike swap files, these may be in RAM. */
        const char *named = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/trainrt-test-XXXXXX",
                 named && named[0] ? named : file_scratch_folder());
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    test_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

test_path scratch_file(const char *name, const void *data, size_t bytes)
{
    test_path path = scratch_path(name);
    assert_ok(file_replace(path.text, data, (int64_t)bytes, &error));
    return path;
}

test_path scratch_text(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}
