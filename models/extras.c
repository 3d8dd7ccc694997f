/* The state of an opened model: reading it, choosing what is trained, and releasing it. */
#include "models/extras.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "models/family.h"

#define USUAL_SEQUENCE 1024

const model_extras *extras_of(const model *self)
{
    static const model_extras none = {0};
    return self->extras ? self->extras : &none;
}

const hub_architecture *architecture_of(const model *self)
{
    const hub_architecture *opened = extras_of(self)->architecture;
    return opened ? opened : architecture_for_family(self->family);
}

void model_say(const model *self, trainrt_log_level level, const char *format, ...)
{
    const model_extras *extras = extras_of(self);
    if (!extras->log) {
        return;
    }
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    extras->log(extras->log_context, level, message);
}

trainrt_status text_list_add(text_list *list, const char *text, trainrt_error *error)
{
    char *copy = RESERVE(list->items, list->capacity, list->count + 1) ? text_duplicate(text) : NULL;
    if (!copy) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = copy;
    return TRAINRT_OK;
}

void text_list_clear(text_list *list)
{
    for (int32_t i = 0; i < list->count; i++) {
        memory_free(list->items[i]);
    }
    memory_free(list->items);
    *list = (text_list){0};
}

trainrt_status token_list_add(token_list *list, int32_t token, trainrt_error *error)
{
    if (!RESERVE(list->items, list->capacity, list->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = token;
    return TRAINRT_OK;
}

int32_t token_list_find(const token_list *list, int64_t token)
{
    int32_t place = list->count - 1;
    while (place >= 0 && list->items[place] != token) {
        place--;
    }
    return place;
}

const char *token_table_name(const model *self, token_table_kind kind)
{
    return kind == TABLE_HEAD ? architecture_of(self)->tied_head : architecture_of(self)->embedding;
}

token_table_kind token_table_of(const model *self, const char *name)
{
    return is_in_head(self, name) ? TABLE_HEAD : TABLE_EMBEDDING;
}

static bool is_in_module(const char *name, const char *path)
{
    return path && strncmp(name, path, strlen(path)) == 0 && name[strlen(path)] == '.';
}

bool is_in_head(const model *self, const char *name)
{
    return is_in_module(name, self->family->head) || is_in_module(name, self->family->auxiliary_head);
}

bool has_new_head(const model *self)
{
    const model_extras *extras = extras_of(self);
    if (!extras->weights || model_reads_tokens(self) || extras->head_rows) {
        return false;
    }
    return extras->has_other_classes || extras->stored_classes != self->settings.classes;
}

model_report model_describe(const model *self)
{
    const model_extras *extras = extras_of(self);
    model_report report = {
        .task = self->family->task,
        .mask_id = (int32_t)self->settings.mask_id,
        .folder = extras->folder,
        .has_weights = extras->weights != NULL,
        .fixes_image_size = extras->weights && self->family->fixes_image_size,
        .lora_rank = extras->lora_rank,
    };
    if (model_reads_tokens(self)) {
        int64_t context = self->settings.context;
        report.longest_sequence = self->family->keys & KEY_CONTEXT ? context : MOST_POSITIONS;
        report.default_sequence =
            self->chosen_keys & KEY_CONTEXT ? context : size_min(context, USUAL_SEQUENCE);
    }
    return report;
}

trainrt_status model_freeze(model *self, const char *pattern, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->extras, error);
    return text_list_add(&self->extras->frozen_patterns, pattern, error);
}

trainrt_status model_use_lora(model *self, int64_t rank, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->extras, error);
    model_extras *extras = self->extras;
    if (rank < 1 || rank > LARGEST_LORA_RANK) {
        return FAIL(error, TRAINRT_INVALID, "the rank of LoRA must be from 1 to %d, not %" PRId64,
                    LARGEST_LORA_RANK, rank);
    }
    if (!(self->family->keys & KEY_HEADS)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "LoRA adapts a transformer's linear layers, and %s is no transformer; freeze a part of it "
            "instead",
            self->name);
    }
    if (extras->adapter_config && rank != extras->lora_rank) {
        return FAIL(error, TRAINRT_INVALID, "%s is an adapter of rank %" PRId64 ", not %" PRId64, self->name,
                    extras->lora_rank, rank);
    }
    if (!extras->adapter_config) {
        extras->lora_rank = rank;
        extras->lora_scale = 1;
    }
    return TRAINRT_OK;
}

void model_close(model *self)
{
    model_extras *extras = self->extras;
    if (extras) {
        memory_free(extras->name);
        memory_free(extras->adapter_folder);
        base_origin_clear(&extras->base);
        memory_free(extras->folder);
        json_decref(extras->config);
        json_decref(extras->adapter_config);
        weight_files_destroy(extras->weights);
        text_list_clear(&extras->sources);
        memory_free(extras->stop_tokens.items);
        memory_free(extras->token_rows[TABLE_EMBEDDING].tokens.items);
        memory_free(extras->token_rows[TABLE_HEAD].tokens.items);
        text_list_clear(&extras->frozen_patterns);
        text_list_clear(&extras->class_names);
        memory_free(extras->head_rows);
        memory_free(extras);
    }
    *self = (model){0};
}
