/* Spells the names of tensors, and finds them in a model's files. */
#include "models/hub/names.h"

#include <string.h>

#include "base/text.h"
#include "models/extras.h"

static tensor_name name_joined(const char *first, const char *second)
{
    tensor_name name = {""};
    text_append(name.text, sizeof name.text, "%s%s", first, second);
    return name;
}

tensor_name name_from(const char *text)
{
    return name_joined("", text);
}

tensor_name name_replace(tensor_name name, const char *from, const char *to)
{
    const char *found = strstr(name.text, from);
    if (!found) {
        return name;
    }
    tensor_name replaced = {""};
    text_append(replaced.text, sizeof replaced.text, "%.*s%s%s", (int)(found - name.text), name.text, to,
                found + strlen(from));
    return replaced;
}

static tensor_name renamed(tensor_name name, const renaming *rules)
{
    for (; rules && rules->from; rules++) {
        name = name_replace(name, rules->from, rules->to);
    }
    return name;
}

tensor_name spell(const model *self, const char *name, int32_t spelling)
{
    const hub_architecture *architecture = architecture_of(self);
    tensor_name spelt = name_from(name);
    if (spelling != SPELLING_MODULE && spelling != SPELLING_GRAPH) {
        spelt = renamed(spelt, architecture->stored_names);
    }
    if (spelling == SPELLING_OLDER) {
        spelt = renamed(spelt, architecture->older_names);
    }
    if (spelling == SPELLING_STORED_WITHOUT_PREFIX || spelling == SPELLING_GRAPH || is_in_head(self, name)) {
        return spelt;
    }
    return name_joined(architecture->prefix, spelt.text);
}

tensor_name spell_for_adapter(const model *self, const char *name, int32_t spelling)
{
    tensor_name spelt = spell(self, name, spelling);
    return name_joined(ADAPTER_PREFIX, spelt.text);
}

static const stored_tensor *find_spelt(const model *self, const char *name,
                                       tensor_name (*speller)(const model *, const char *, int32_t))
{
    const stored_tensor *found = NULL;
    for (int32_t spelling = 0; !found && spelling < SPELLING_COUNT; spelling++) {
        tensor_name spelt = speller(self, name, spelling);
        found = weight_files_find(extras_of(self)->weights, spelt.text);
    }
    return found;
}

const stored_tensor *find_stored(const model *self, const char *name)
{
    const model_extras *extras = extras_of(self);
    if (!extras->weights) {
        return NULL;
    }
    const stored_tensor *found = extras->adapter_config ? find_spelt(self, name, spell_for_adapter) : NULL;
    found = found ? found : find_spelt(self, name, spell);
    /* Of two tied tensors, a file may keep either. */
    const hub_architecture *architecture = extras->architecture;
    if (!found && architecture->embedding && !self->settings.has_own_head &&
        text_equal(name, architecture->embedding)) {
        return weight_files_find(extras->weights, architecture->tied_head);
    }
    return found;
}

bool is_from_adapter(const stored_tensor *stored)
{
    return stored && strncmp(stored->name, ADAPTER_PREFIX, strlen(ADAPTER_PREFIX)) == 0;
}

bool is_loaded(const model *self, const model_tensor *tensor)
{
    const model_extras *extras = extras_of(self);
    if (tensor->role == ROLE_ADAPTER) {
        return extras->adapter_config != NULL;
    }
    return extras->weights && !(has_new_head(self) && is_in_head(self, tensor->name.text));
}
