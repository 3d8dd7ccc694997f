/* In the cache, a model "owner/name" is the folder models--owner--name. Its refs/main holds the commit whose
 * files are in snapshots/COMMIT, as symbolic links. */
#include "models/hub/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define LONGEST_PART 96
#define REPOSITORY_PREFIX "models--"
#define COMMIT_CHARACTERS "0123456789abcdef"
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

static bool read_commit(const char *repository, const char *reference, char *commit, size_t capacity)
{
    path_text path = path_join(path_join(repository, "refs").text, reference);
    file_reader *reader = NULL;
    int64_t bytes = 0;
    bool was_read = path_is_file(path.text) && file_reader_create(path.text, &reader, NULL) == TRAINRT_OK &&
                    file_reader_read(reader, commit, (int64_t)capacity - 1, &bytes, NULL) == TRAINRT_OK;
    file_reader_destroy(reader);
    commit[was_read ? bytes : 0] = '\0';
    commit[strspn(commit, COMMIT_CHARACTERS)] = '\0';
    return commit[0] != '\0';
}

static bool is_commit(const char *text)
{
    return text[0] != '\0' && text[strspn(text, COMMIT_CHARACTERS)] == '\0';
}

bool cache_find(const char *name, const char *revision, path_text *folder)
{
    *folder = cache_root();
    size_t owner_length = strcspn(name, "/");
    text_append(folder->text, sizeof folder->text, "/" REPOSITORY_PREFIX "%.*s", (int)owner_length, name);
    if (name[owner_length] == '/') {
        text_append(folder->text, sizeof folder->text, "--%s", name + owner_length + 1);
    }
    revision = revision ? revision : "main";
    char commit[128];
    bool is_reference = !strstr(revision, "..") && read_commit(folder->text, revision, commit, sizeof commit);
    text_append(folder->text, sizeof folder->text, "/snapshots/%s", is_reference ? commit : revision);
    return (is_reference || is_commit(revision)) && path_is_folder(folder->text);
}

bool cache_identify(const char *folder, cache_entry *entry)
{
    path_text snapshots = path_parent(folder);
    path_text repository = path_parent(snapshots.text);
    const char *name = path_base_name(repository.text);
    if (!is_commit(path_base_name(folder)) || !text_equal(path_base_name(snapshots.text), "snapshots") ||
        strncmp(name, REPOSITORY_PREFIX, strlen(REPOSITORY_PREFIX)) != 0) {
        return false;
    }
    name += strlen(REPOSITORY_PREFIX);
    const char *separator = strstr(name, "--");
    *entry = (cache_entry){.is_main = false};
    if (separator) {
        text_append(entry->name, sizeof entry->name, "%.*s/", (int)(separator - name), name);
    }
    text_append(entry->name, sizeof entry->name, "%s", separator ? separator + 2 : name);
    text_append(entry->commit, sizeof entry->commit, "%s", path_base_name(folder));
    char main_commit[sizeof entry->commit];
    entry->is_main = read_commit(repository.text, "main", main_commit, sizeof main_commit) &&
                     text_equal(main_commit, entry->commit);
    return is_hub_name(entry->name);
}
