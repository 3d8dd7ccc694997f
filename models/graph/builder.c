/* Names the places of a model, and declares and lists its state. */
#include "models/graph/builder.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/graph/storage.h"
#include "models/names.h"
#include "models/opened.h"

module child(module parent, const char *name)
{
    text_append(parent.path, sizeof parent.path, "%s%s", parent.path[0] ? "." : "", name);
    return parent;
}

module numbered(module parent, int64_t index)
{
    return nth_child(parent, "", index);
}

module nth_child(module parent, const char *name, int64_t number)
{
    module at = child(parent, name);
    text_append(at.path, sizeof at.path, "%" PRId64, number);
    return at;
}

initializer normal(double deviation)
{
    return (initializer){TRAINRT_NORMAL, deviation};
}

initializer uniform(double bound)
{
    return (initializer){TRAINRT_UNIFORM, bound};
}

initializer by_fan_in(int64_t inputs)
{
    return uniform(1 / sqrt((double)inputs));
}

trainrt_shape vector(int64_t length)
{
    return (trainrt_shape){1, {length}};
}

trainrt_shape matrix(int64_t rows, int64_t columns)
{
    return (trainrt_shape){2, {rows, columns}};
}

/* Tries the whole name, and then each module that it lies in. */
static bool matches_name_or_module(const char *pattern, tensor_name name)
{
    while (fnmatch(pattern, name.text, 0) != 0) {
        char *dot = strrchr(name.text, '.');
        if (!dot) {
            return false;
        }
        *dot = '\0';
    }
    return true;
}

bool pattern_matches(const model *network, const char *pattern, const char *name)
{
    for (int32_t spelling = 0; spelling < SPELLING_COUNT; spelling++) {
        if (matches_name_or_module(pattern, spell(network, name, spelling))) {
            return true;
        }
    }
    return false;
}

bool is_frozen_by_pattern(const model *network, const char *name)
{
    const string_list *patterns = &opened_of(network)->frozen_patterns;
    for (int32_t i = 0; i < patterns->count; i++) {
        if (pattern_matches(network, patterns->items[i], name)) {
            return true;
        }
    }
    return false;
}

bool is_buffer(tensor_role role)
{
    return role == ROLE_STATISTIC || role == ROLE_REDIRECTS;
}

bool is_trained(const model *network, const char *name, tensor_role role)
{
    if (is_buffer(role) || is_frozen_by_pattern(network, name)) {
        return false;
    }
    return opened_of(network)->lora_rank == 0 || role == ROLE_ADAPTER || role == ROLE_TOKEN_ROWS ||
           (!model_reads_tokens(network) && is_in_head(network, name)) ||
           (adapter_saves_module(network, name) && !opened_of(network)->freezes_saved_modules);
}

static stored_form completed_form(state_description description)
{
    stored_form form = description.form;
    if (form.shape.rank == 0) {
        form.shape = description.shape;
    }
    if (form.rows == 0) {
        form.rows = 1;
        form.columns = description.shape.dims[description.shape.rank - 1];
    }
    return form;
}

static void record(builder *build, const model_tensor *tensor)
{
    inventory *tensors = &build->tensors;
    if (RESERVE(tensors->items, tensors->capacity, tensors->count + 1)) {
        tensors->items[tensors->count++] = *tensor;
    } else {
        build->is_out_of_memory = true;
    }
}

value declare(module at, const char *name, state_description description)
{
    const model *network = at.build->network;
    module named = child(at, name);
    model_tensor tensor = {.name = name_from(named.path),
                           .role = description.role,
                           .form = completed_form(description),
                           .is_trained = !opened_of(network)->evaluates_only &&
                                         is_trained(network, named.path, description.role)};
    tensor.is_frozen = !tensor.is_trained && !is_buffer(tensor.role);
    if (tensor.is_frozen) {
        storage_choose(network, description.is_linear, &tensor);
    }
    /* Random numbers that loading would replace take long to draw. */
    initializer first = is_loaded(network, &tensor) ? (initializer){0} : description.first;
    trainrt_state_options options = {.size = sizeof options,
                                     .distribution = first.distribution,
                                     .scale = first.scale,
                                     .frozen = tensor.is_frozen,
                                     .dtype = tensor.dtype,
                                     .in_file = tensor.is_in_file};
    value declared = is_buffer(description.role)
                         ? trainrt_graph_buffer(at.graph, named.path, &description.shape, &options)
                         : trainrt_graph_parameter(at.graph, named.path, &description.shape, &options);
    if (declared) {
        record(at.build, &tensor);
    }
    return declared;
}

value parameter(module at, const char *name, trainrt_shape shape, initializer first)
{
    return declare(at, name, (state_description){.shape = shape, .first = first});
}

adapter_settings adapter_at(module at)
{
    const opened_model *opened = opened_of(at.build->network);
    module down = child(at, "lora_A.weight");
    if (opened->adapter_config && !find_stored(at.build->network, down.path)) {
        return (adapter_settings){0};
    }
    return (adapter_settings){opened->lora_rank, opened->lora_scale, opened->lora_dropout};
}
