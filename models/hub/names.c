/* Spells the names of tensors, and finds them in a model's files. */
#include "models/hub/names.h"

#include <string.h>

#include "base/text.h"
#include "models/extras.h"
#include "models/hub/adapter.h"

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

tensor_name module_of(tensor_name name)
{
    *strrchr(name.text, '.') = '\0';
    return name;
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

static bool is_named(const char *name, const char *candidate)
{
    return candidate && text_equal(name, candidate);
}

const char *tied_name_of(const model *self, const char *name)
{
    const hub_architecture *architecture = architecture_of(self);
    if (is_named(name, architecture->head_bias)) {
        return architecture->tied_bias;
    }
    return is_named(name, architecture->embedding) && !self->settings.has_own_head ? architecture->tied_head
                                                                                   : NULL;
}

const stored_tensor *find_in_base(const model *self, const char *name)
{
    return find_spelt(self, name, spell);
}

const stored_tensor *find_in_adapter(const model *self, const char *name)
{
    if (!extras_of(self)->adapter_config) {
        return NULL;
    }
    const stored_tensor *found = find_spelt(self, name, spell_for_adapter);
    tensor_name wrapped = name_replace(name_from(name), ".weight", WRAPPED_TABLE_SUFFIX);
    return found ? found : find_spelt(self, wrapped.text, spell_for_adapter);
}

/* Of the two tables that a configuration ties, a file may keep either. NULL for any other tensor. */
static const char *other_table(const model *self, const char *name)
{
    const hub_architecture *architecture = architecture_of(self);
    if (!extras_of(self)->is_tied_by_config) {
        return NULL;
    }
    if (is_named(name, architecture->embedding)) {
        return architecture->tied_head;
    }
    return is_named(name, architecture->tied_head) ? architecture->embedding : NULL;
}

const stored_tensor *find_stored(const model *self, const char *name)
{
    if (!extras_of(self)->weights) {
        return NULL;
    }
    const hub_architecture *architecture = architecture_of(self);
    const char *other = other_table(self, name);
    /* Of a head's two biases, the one that counts has the tied name. */
    const char *preferred = is_named(name, architecture->head_bias) ? architecture->tied_bias : NULL;
    /* A module that an adapter saves is a copy, to which nothing is tied. */
    const char *const in_adapter[] = {preferred, name,
                                      other && !adapter_saves_module(self, other) ? other : NULL};
    const char *const in_base[] = {preferred, name, other};
    const stored_tensor *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(in_adapter); i++) {
        found = in_adapter[i] ? find_in_adapter(self, in_adapter[i]) : NULL;
    }
    for (size_t i = 0; !found && i < COUNT_OF(in_base); i++) {
        found = in_base[i] ? find_in_base(self, in_base[i]) : NULL;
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
