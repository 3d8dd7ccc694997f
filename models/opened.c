/* The state of an opened model: reading it, choosing what is trained, and releasing it. */
#include "models/opened.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "models/family.h"

#define USUAL_SEQUENCE 1024

const opened_model *opened_of(const model *self)
{
    static const opened_model none = {0};
    return self->opened ? self->opened : &none;
}

void model_say(const model *self, trainrt_log_level level, const char *format, ...)
{
    const opened_model *opened = opened_of(self);
    if (!opened->log) {
        return;
    }
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    opened->log(opened->log_context, level, message);
}

const char *token_table_name(const model *self, token_table_kind kind)
{
    return kind == TABLE_HEAD ? self->family->naming.tied_head : self->family->naming.embedding;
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
    const opened_model *opened = opened_of(self);
    if (!opened->weights || model_reads_tokens(self) || opened->head_rows) {
        return false;
    }
    return opened->has_other_classes || opened->stored_classes != self->settings.classes;
}

bool model_reads_tokens(const model *self)
{
    return self->family->task == MODEL_NEXT_TOKEN || self->family->task == MODEL_MASKED_TOKEN;
}

model_report model_describe(const model *self)
{
    const opened_model *opened = opened_of(self);
    model_report report = {
        .task = self->family->task,
        .mask_id = (int32_t)self->settings.mask_id,
        .folder = opened->folder,
        .has_weights = opened->weights != NULL,
        .fixes_image_size = opened->weights && self->family->fixes_image_size,
        .lora_rank = opened->lora_rank,
        .is_planned_as_folder = opened->is_planned_as_folder,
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
    REQUIRE_ARGUMENT(self->opened, error);
    return string_list_add(&self->opened->frozen_patterns, pattern, error);
}

trainrt_status model_use_lora(model *self, int64_t rank, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->opened, error);
    opened_model *opened = self->opened;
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
    if (opened->adapter_config && rank != opened->lora_rank) {
        return FAIL(error, TRAINRT_INVALID, "%s is an adapter of rank %" PRId64 ", not %" PRId64, self->name,
                    opened->lora_rank, rank);
    }
    if (!opened->adapter_config) {
        opened->lora_rank = rank;
        opened->lora_scale = 1;
    }
    return TRAINRT_OK;
}

trainrt_status model_quantize(model *self, const char *format, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->opened, error);
    if (!text_equal(format, dtype_name(TRAINRT_NF4))) {
        return FAIL(error, TRAINRT_INVALID, "--quantize takes only nf4, not '%.40s'", format);
    }
    self->opened->quantizes = true;
    return TRAINRT_OK;
}

void model_evaluate_only(model *self)
{
    self->opened->evaluates_only = true;
}

void model_plan_as_folder(model *self)
{
    self->opened->is_planned_as_folder = self->opened->config && !self->opened->weights;
}

void model_keep_random_weights_wide(model *self)
{
    self->opened->keeps_random_weights_wide = true;
}

void model_close(model *self)
{
    opened_model *opened = self->opened;
    if (opened) {
        memory_free(opened->name);
        memory_free(opened->adapter_folder);
        base_origin_clear(&opened->base);
        memory_free(opened->folder);
        json_decref(opened->config);
        json_decref(opened->adapter_config);
        weight_files_destroy(opened->weights);
        string_list_clear(&opened->sources);
        memory_free(opened->stop_tokens.items);
        memory_free(opened->token_rows[TABLE_EMBEDDING].tokens.items);
        memory_free(opened->token_rows[TABLE_HEAD].tokens.items);
        string_list_clear(&opened->frozen_patterns);
        string_list_clear(&opened->class_names);
        memory_free(opened->head_rows);
        memory_free(opened);
    }
    *self = (model){0};
}
