/* Checks a model's files against its graph, and tells the user where they differ. */
#include <fnmatch.h>
#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/family.h"
#include "models/import/import.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/nf4_parts.h"
#include "models/safetensors/pieces.h"

/* What files hold beside weights: masks, tables that are computed, parts that only other tasks use, and the
 * copies that PEFT saves of a module but does not compute with. */
static const char *const expected_leftovers[] = {
    "*.attn.bias",         "*.attn.masked_bias",          "*rotary_emb.inv_freq",
    "*.position_ids",      "*.num_batches_tracked",       "pooler.*",
    "*.pooler.*",          "cls.seq_relationship.*",      "*.original_module.*",
    "*.modules_to_save.*", "*.trainable_tokens_original", "*.lm_head.token_adapter.trainable_tokens_delta",
};

typedef struct {
    char text[160];
} shape_text;

static shape_text shape_format(const trainrt_shape *shape)
{
    shape_text shown = {""};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        text_append(shown.text, sizeof shown.text, "%s%" PRId64, axis > 0 ? " x " : "", shape->dims[axis]);
    }
    return shape->rank > 0 ? shown : (shape_text){"a scalar"};
}

static trainrt_status refuse_missing(const model *self, const model_tensor *tensor, trainrt_error *error)
{
    const char *name = tensor->name.text;
    if (tensor->role == ROLE_ADAPTER || tensor->role == ROLE_TOKEN_ROWS) {
        return FAIL(error, TRAINRT_INVALID,
                    "the weights of %s lack %s, which its adapter_config.json calls for", self->name,
                    spell_for_adapter(self, name, SPELLING_MODULE).text);
    }
    if (model_reads_tokens(self) && is_in_head(self, name)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the weights of %s lack %s: they are those of a bare %s, with no head that predicts tokens; "
            "name a model that was saved as %s",
            self->name, name, self->family->task == MODEL_MASKED_TOKEN ? "encoder" : "model", self->summary);
    }
    return FAIL(error, TRAINRT_INVALID, "the weights of %s lack %s, which its config.json calls for",
                self->name, spell(self, name, SPELLING_STORED).text);
}

stored_form import_form(const model_tensor *tensor, const stored_tensor *stored)
{
    stored_form form = tensor->form;
    bool is_transposed_matrix =
        form.shape.rank == 2 && form.shape.dims[0] == form.columns && form.shape.dims[1] == form.rows;
    if (stored && stored->nf4 && is_transposed_matrix) {
        return (stored_form){{2, {form.rows, form.columns}}, 1, form.columns};
    }
    return form;
}

/* The shape that the files must have it in. The first axis is 0 if they need not have it. */
static trainrt_shape stored_shape(const model *self, const model_tensor *tensor, const stored_tensor *stored)
{
    const opened_model *opened = opened_of(self);
    trainrt_shape shape = import_form(tensor, stored).shape;
    if (tensor->role == ROLE_REDIRECTS) {
        shape.dims[0] = 0;
    } else if (tensor->role == ROLE_TOKEN_ROWS) {
        shape.dims[0] = opened->token_rows[token_table_of(self, tensor->name.text)].stored_count;
    } else if (opened->head_rows && is_in_head(self, tensor->name.text)) {
        shape.dims[0] = opened->stored_classes;
    }
    return shape;
}

static trainrt_status check_tensor(const model *self, const model_tensor *tensor, trainrt_error *error)
{
    const stored_tensor *stored = find_stored(self, tensor->name.text);
    trainrt_shape wanted = stored_shape(self, tensor, stored);
    if (!stored) {
        return wanted.dims[0] == 0 ? TRAINRT_OK : refuse_missing(self, tensor, error);
    }
    if (!stored->type->stores_weights) {
        return FAIL(error, TRAINRT_INVALID, "%s: %s is %s; weights must be F32, BF16 or F16", stored->path,
                    stored->name, stored->type->safetensors_name);
    }
    if (!shape_equal(&stored->shape, &wanted)) {
        return FAIL(error, TRAINRT_INVALID, "%s: %s is %s, but the configuration calls for %s", stored->path,
                    stored->name, shape_format(&stored->shape).text, shape_format(&wanted).text);
    }
    return TRAINRT_OK;
}

static bool is_expected_leftover(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(expected_leftovers); i++) {
        if (fnmatch(expected_leftovers[i], name, 0) == 0) {
            return true;
        }
    }
    return nf4_parts_include(name);
}

/* The stored tensors that the model has no place for. */
typedef struct {
    int32_t count;
    const stored_tensor *example; /* an adapter's, if there is one */
} leftovers;

/* Under its own name and a tied one, and in the base also where an adapter's takes its place. */
static void mark_used(const model *self, const char *name, bool *is_used)
{
    const char *tied = tied_name_of(self, name);
    const stored_tensor *const uses[] = {find_stored(self, name), find_in_base(self, name),
                                         find_in_adapter(self, name), tied ? find_in_base(self, tied) : NULL,
                                         tied ? find_in_adapter(self, tied) : NULL};
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (uses[i]) {
            is_used[uses[i] - opened_of(self)->weights->tensors] = true;
        }
    }
}

static trainrt_status find_leftovers(const model *self, const inventory *tensors, leftovers *left,
                                     trainrt_error *error)
{
    const weight_files *files = opened_of(self)->weights;
    bool *is_used = NEW_ARRAY(bool, files->tensor_count);
    if (!is_used) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < tensors->count; i++) {
        mark_used(self, tensors->items[i].name.text, is_used);
    }
    *left = (leftovers){0};
    for (int32_t i = 0; i < files->tensor_count; i++) {
        const stored_tensor *stored = &files->tensors[i];
        if (!is_used[i] && !is_expected_leftover(stored->name)) {
            left->count++;
            left->example = !left->example || is_from_adapter(stored) ? stored : left->example;
        }
    }
    memory_free(is_used);
    return TRAINRT_OK;
}

trainrt_status import_check(const model *self, const inventory *tensors, trainrt_error *error)
{
    for (int32_t i = 0; i < tensors->count; i++) {
        if (is_loaded(self, &tensors->items[i])) {
            TRY(check_tensor(self, &tensors->items[i], error));
        }
    }
    leftovers left = {0};
    if (opened_of(self)->adapter_config) {
        TRY(find_leftovers(self, tensors, &left, error));
    }
    if (left.example && is_from_adapter(left.example)) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has %.200s, and trainrt adapts only the linear layers of a model's blocks",
                    left.example->path, left.example->name);
    }
    return TRAINRT_OK;
}

static void explain_head(const model *self)
{
    int64_t stored_classes = opened_of(self)->stored_classes;
    int64_t classes = self->settings.classes;
    if (has_new_head(self) && stored_classes == 0) {
        model_say(self, TRAINRT_NOTE, "%s has no classifier, so it gets a new head for %" PRId64 " classes",
                  self->name, classes);
    } else if (has_new_head(self)) {
        model_say(self, TRAINRT_NOTE,
                  "the %" PRId64 " classes of the data are not the %" PRId64 " of %s, so it gets a new head",
                  classes, stored_classes, self->name);
    } else if (stored_classes > classes) {
        model_say(self, TRAINRT_NOTE,
                  "the head keeps the data's %" PRId64 " of the %" PRId64 " classes of %s", classes,
                  stored_classes, self->name);
    }
}

trainrt_status import_explain(const model *self, const inventory *tensors, trainrt_error *error)
{
    leftovers left;
    TRY(find_leftovers(self, tensors, &left, error));
    if (left.example) {
        model_say(
            self, TRAINRT_WARNING,
            "the configuration of %s has no place for %d of its tensors, such as %.200s; they are left out",
            self->name, left.count, left.example->name);
    }
    explain_head(self);
    return TRAINRT_OK;
}
