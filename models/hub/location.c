/* Finds models by name, and names an adapter's base without telling where the user keeps it.
 *
 * Adapters are shared and moved, so they hold no absolute path. PEFT starts a relative one at the working
 * folder, and we also try the folders above the adapter. A base that no short path reaches is named by its
 * last part. Its path is then an extended attribute of adapter_config.json, which uploads leave behind. */
#include "models/hub/location.h"

#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "models/hub/cache.h"
#include "models/hub/file_names.h"

#define HINT_ATTRIBUTE "user.trainrt.base"

static path_text path_from(const char *prefix, const char *text)
{
    path_text path = {""};
    text_append(path.text, sizeof path.text, "%s%s", prefix, text);
    return path;
}

/* Without links and dots. Empty if it does not exist. */
static path_text real_path(const char *path)
{
    path_text real;
    return realpath(path, real.text) ? real : (path_text){""};
}

trainrt_status location_find(const char *name, const char *revision, location *found, trainrt_error *error)
{
    *found = (location){.folder = path_from("", name)};
    if (path_is_folder(name)) {
        return TRAINRT_OK;
    }
    if (!is_hub_name(name)) {
        return FAIL(error, TRAINRT_INVALID, "there is no file or folder %s", name);
    }
    found->hub_name = name;
    found->revision = revision;
    if (cache_find(name, revision, &found->folder)) {
        return TRAINRT_OK;
    }
    if (revision) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the Hugging Face cache at %s lacks the \"revision\" %s of %s; fetch it with: hf download "
            "%s --revision %s",
            cache_root().text, revision, name, name, revision);
    }
    if (!strchr(name, '/')) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is no built-in model, file or folder; `trainrt models` lists the first", name);
    }
    return FAIL(error, TRAINRT_INVALID,
                "%s is no folder, and is not in the Hugging Face cache at %s; fetch it with: hf download %s",
                name, cache_root().text, name);
}

/* The nearest model that a relative path reaches from a folder above the adapter. */
static bool find_above(const char *adapter_folder, const char *name, path_text *found)
{
    path_text above = real_path(adapter_folder);
    while (name[0] != '/' && above.text[0] && above.text[1]) {
        above = path_parent(above.text);
        *found = path_join(above.text, name);
        if (folder_has(found->text, "config.json") && !path_is_same(found->text, adapter_folder)) {
            return true;
        }
    }
    return false;
}

/* A hint counts only for the name that it was left with, which the user may have changed since. */
static bool follow_hint(const char *adapter_folder, const char *name, path_text *found)
{
    char hint[2 * sizeof found->text] = "";
    ssize_t bytes =
        getxattr(path_join(adapter_folder, ADAPTER_CONFIG_FILE).text, HINT_ATTRIBUTE, hint, sizeof hint - 1);
    if (bytes <= (ssize_t)strlen(name) || !text_equal(hint, name)) {
        return false;
    }
    *found = path_from("", hint + strlen(name) + 1);
    return folder_has(found->text, "config.json");
}

trainrt_status location_find_base(const char *adapter_folder, const char *name, const char *revision,
                                  location *found, trainrt_error *error)
{
    location nearby = {.hub_name = NULL};
    if (follow_hint(adapter_folder, name, &nearby.folder)) {
        *found = nearby;
        return TRAINRT_OK;
    }
    trainrt_status status = location_find(name, revision, found, error);
    if ((status == TRAINRT_OK && found->hub_name) || !find_above(adapter_folder, name, &nearby.folder)) {
        return status;
    }
    if (!folder_has(name, "config.json")) {
        *found = nearby;
    } else if (!path_is_same(name, nearby.folder.text)) {
        return FAIL(error, TRAINRT_INVALID, "%s may mean %s or %s", name, real_path(name).text,
                    real_path(nearby.folder.text).text);
    }
    return TRAINRT_OK;
}

trainrt_status base_origin_keep(const location *at, base_origin *origin, trainrt_error *error)
{
    const char *hub_name = at->hub_name;
    const char *revision = at->revision;
    cache_entry entry;
    if (!hub_name && cache_identify(real_path(at->folder.text).text, &entry)) {
        hub_name = entry.name;
        revision = entry.is_main ? NULL : entry.commit;
    }
    *origin = (base_origin){text_duplicate(at->folder.text), hub_name ? text_duplicate(hub_name) : NULL,
                            revision ? text_duplicate(revision) : NULL};
    bool is_whole = origin->folder && (!hub_name || origin->hub_name) && (!revision || origin->revision);
    return is_whole ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

void base_origin_clear(base_origin *origin)
{
    memory_free(origin->folder);
    memory_free(origin->hub_name);
    memory_free(origin->revision);
    *origin = (base_origin){0};
}

/* What follows `folder` in `path`. It is NULL if the path does not lie in the folder, and also if the folder
 * is the root. */
static const char *path_below(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return length > 1 && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* The same, but NULL as well if that would spell out the name of the user's home. */
static const char *private_path_below(const char *folder, const char *path)
{
    const char *variable = getenv("HOME");
    path_text home = real_path(variable ? variable : "");
    return path_below(folder, home.text) && path_below(home.text, path) ? NULL : path_below(folder, path);
}

path_text base_origin_name(const base_origin *origin, const char *adapter_folder)
{
    if (origin->hub_name) {
        return path_from("", origin->hub_name);
    }
    /* With its dot, a path is never taken for a hub name. */
    if (origin->folder[0] != '/') {
        bool has_dot = strncmp(origin->folder, "./", 2) == 0 || strncmp(origin->folder, "../", 3) == 0;
        return path_from(has_dot ? "" : "./", origin->folder);
    }
    path_text base = real_path(origin->folder);
    const char *relative = private_path_below(real_path(".").text, base.text);
    for (path_text above = real_path(adapter_folder); !relative && above.text[0] && above.text[1];) {
        above = path_parent(above.text);
        relative = private_path_below(above.text, base.text);
    }
    return path_from("./", relative ? relative : path_base_name(base.text));
}

bool base_origin_leave_hint(const base_origin *origin, const char *adapter_folder)
{
    path_text name = base_origin_name(origin, adapter_folder);
    path_text found;
    bool is_reached = origin->hub_name ? cache_find(origin->hub_name, origin->revision, &found)
                                       : find_above(adapter_folder, name.text, &found);
    if (is_reached && path_is_same(found.text, origin->folder)) {
        return true;
    }
    /* The name and the path, each with its terminator. */
    char hint[2 * sizeof name.text] = "";
    size_t name_bytes = strlen(name.text) + 1;
    memcpy(hint, name.text, name_bytes);
    text_append(hint + name_bytes, sizeof hint - name_bytes, "%s", real_path(origin->folder).text);
    return setxattr(path_join(adapter_folder, ADAPTER_CONFIG_FILE).text, HINT_ATTRIBUTE, hint,
                    name_bytes + strlen(hint + name_bytes) + 1, 0) == 0;
}
