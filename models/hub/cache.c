/* In the cache, a model "owner/name" is the folder models--owner--name. Its refs/main holds the commit whose
 * files are in snapshots/COMMIT, as symbolic links. */
#include "models/hub/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define LONGEST_PART 96
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

static const struct {
    const char *variable;
    const char *below;
} roots[] = {
    {"HF_HUB_CACHE", ""},
    {"HUGGINGFACE_HUB_CACHE", ""},
    {"HF_HOME", "/hub"},
    {"XDG_CACHE_HOME", "/huggingface/hub"},
};

/* What follows the owner or the name at the start of `text`; NULL if there is none. */
static const char *skip_part(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    return length > 0 && length <= LONGEST_PART && text[0] != '.' && text[0] != '-' ? text + length : NULL;
}

bool is_hub_name(const char *name)
{
    const char *rest = skip_part(name);
    if (rest && rest[0] == '/') {
        rest = skip_part(rest + 1);
    }
    return rest && rest[0] == '\0' && !text_ends_with(name, ".json");
}

path_text cache_root(void)
{
    const char *home = getenv("HOME");
    const char *start = "~/.cache";
    const char *below = "/huggingface/hub";
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const char *set = getenv(roots[i].variable);
        if (set && set[0]) {
            start = set;
            below = roots[i].below;
            break;
        }
    }
    bool starts_at_home = home && start[0] == '~' && start[1] == '/';
    path_text root = {""};
    text_append(root.text, sizeof root.text, "%s%s%s", starts_at_home ? home : "", start + starts_at_home,
                below);
    return root;
}

static bool read_commit(const char *repository, char *commit, size_t capacity)
{
    path_text path = path_join(repository, "refs/main");
    file_reader *reader = NULL;
    int64_t bytes = 0;
    bool was_read = path_is_file(path.text) && file_reader_create(path.text, &reader, NULL) == TRAINRT_OK &&
                    file_reader_read(reader, commit, (int64_t)capacity - 1, &bytes, NULL) == TRAINRT_OK;
    file_reader_destroy(reader);
    commit[was_read ? bytes : 0] = '\0';
    commit[strspn(commit, "0123456789abcdef")] = '\0';
    return commit[0] != '\0';
}

bool cache_find(const char *name, path_text *folder)
{
    *folder = cache_root();
    size_t owner_length = strcspn(name, "/");
    text_append(folder->text, sizeof folder->text, "/models--%.*s", (int)owner_length, name);
    if (name[owner_length] == '/') {
        text_append(folder->text, sizeof folder->text, "--%s", name + owner_length + 1);
    }
    char commit[128];
    if (!read_commit(folder->text, commit, sizeof commit)) {
        return false;
    }
    text_append(folder->text, sizeof folder->text, "/snapshots/%s", commit);
    return path_is_folder(folder->text);
}
