/* Spells the names of tensors, and finds them in a model's files. */
#include "models/names.h"

#include <string.h>

#include "base/json/fields.h"
#include "base/text.h"
#include "models/family.h"
#include "models/opened.h"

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
    const tensor_naming *naming = &self->family->naming;
    tensor_name spelt = name_from(name);
    if (spelling != SPELLING_MODULE && spelling != SPELLING_GRAPH) {
        spelt = renamed(spelt, naming->stored_names);
    }
    if (spelling == SPELLING_OLDER) {
        spelt = renamed(spelt, naming->older_names);
    }
    if (spelling == SPELLING_STORED_WITHOUT_PREFIX || spelling == SPELLING_GRAPH || is_in_head(self, name)) {
        return spelt;
    }
    return name_joined(naming->prefix ? naming->prefix : "", spelt.text);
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
        found = weight_files_find(opened_of(self)->weights, spelt.text);
    }
    return found;
}

static bool is_named(const char *name, const char *candidate)
{
    return candidate && text_equal(name, candidate);
}

const char *tied_name_of(const model *self, const char *name)
{
    const tensor_naming *naming = &self->family->naming;
    if (is_named(name, naming->head_bias)) {
        return naming->tied_bias;
    }
    return is_named(name, naming->embedding) && !self->settings.has_own_head ? naming->tied_head : NULL;
}

const stored_tensor *find_in_base(const model *self, const char *name)
{
    return find_spelt(self, name, spell);
}

const stored_tensor *find_in_adapter(const model *self, const char *name)
{
    if (!opened_of(self)->adapter_config) {
        return NULL;
    }
    const stored_tensor *found = find_spelt(self, name, spell_for_adapter);
    tensor_name wrapped = name_replace(name_from(name), ".weight", WRAPPED_TABLE_SUFFIX);
    return found ? found : find_spelt(self, wrapped.text, spell_for_adapter);
}

/* PEFT takes each module whose name ends with one of the list's, whether or not at a dot. */
static bool lies_in_any(const json_t *modules, tensor_name name)
{
    while (strchr(name.text, '.')) {
        name = module_of(name);
        for (size_t i = 0; i < json_array_size(modules); i++) {
            if (text_ends_with(name.text, json_string_value(json_array_get(modules, i)))) {
                return true;
            }
        }
    }
    return false;
}

bool adapter_saves_module(const model *self, const char *name)
{
    const json_t *modules = json_object_get(opened_of(self)->adapter_config, "modules_to_save");
    if (json_array_size(modules) == 0) {
        return false;
    }
    const tensor_naming *naming = &self->family->naming;
    if (naming->head_bias && text_equal(name, naming->head_bias)) {
        name = naming->tied_bias;
    }
    return lies_in_any(modules, spell(self, name, SPELLING_MODULE)) ||
           lies_in_any(modules, spell(self, name, SPELLING_STORED));
}

bool adapter_ensures_tying(const model *self)
{
    const json_t *settings = opened_of(self)->adapter_config;
    return json_is_true(json_object_get(settings, "ensure_weight_tying")) &&
           json_array_has_text(json_object_get(settings, "modules_to_save"), "embed_tokens");
}

/* Of the two tables that a configuration ties, a file may keep either. NULL for any other tensor. */
static const char *other_table(const model *self, const char *name)
{
    const tensor_naming *naming = &self->family->naming;
    if (!opened_of(self)->is_tied_by_config) {
        return NULL;
    }
    if (is_named(name, naming->embedding)) {
        return naming->tied_head;
    }
    return is_named(name, naming->tied_head) ? naming->embedding : NULL;
}

const stored_tensor *find_stored(const model *self, const char *name)
{
    if (!opened_of(self)->weights) {
        return NULL;
    }
    const tensor_naming *naming = &self->family->naming;
    const char *other = other_table(self, name);
    /* Of a head's two biases, the one that counts has the tied name. */
    const char *preferred = is_named(name, naming->head_bias) ? naming->tied_bias : NULL;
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
    const opened_model *opened = opened_of(self);
    if (tensor->role == ROLE_ADAPTER) {
        return opened->adapter_config != NULL;
    }
    return opened->weights && !(has_new_head(self) && is_in_head(self, tensor->name.text));
}
