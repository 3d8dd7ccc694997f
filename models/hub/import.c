/* Checks a model's files against its graph, and streams their weights into a trainer. */
#include "models/hub/import.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "models/extras.h"
#include "models/hub/names.h"
#include "models/hub/pieces.h"

/* What files hold beside weights: masks, tables that are computed, and parts that only other tasks use. */
static const char *const expected_leftovers[] = {
    "*.attn.bias",    "*.attn.masked_bias",     "*rotary_emb.inv_freq",
    "*.position_ids", "*.num_batches_tracked",  "pooler.*",
    "*.pooler.*",     "cls.seq_relationship.*", "cls.predictions.decoder.*",
    "lm_head.weight", "classifier.*",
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

static bool picks_rows(const model *self, const model_tensor *tensor)
{
    return extras_of(self)->head_rows && is_in_head(self, tensor->name.text);
}

static trainrt_status check_tensor(const model *self, const model_tensor *tensor, trainrt_error *error)
{
    const stored_tensor *stored = find_stored(self, tensor->name.text);
    if (!stored) {
        return FAIL(error, TRAINRT_INVALID, "the weights of %s lack %s, which its config.json calls for",
                    self->name, spell(self, tensor->name.text, SPELLING_STORED).text);
    }
    if (!stored->type->widen) {
        return FAIL(error, TRAINRT_INVALID, "%s: %s is %s; weights must be F32, BF16 or F16", stored->path,
                    stored->name, stored->type->name);
    }
    trainrt_shape wanted = tensor->form.shape;
    if (picks_rows(self, tensor)) {
        wanted.dims[0] = extras_of(self)->stored_classes;
    }
    if (stored->shape.rank != wanted.rank ||
        memcmp(stored->shape.dims, wanted.dims, (size_t)wanted.rank * sizeof *wanted.dims) != 0) {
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
    return false;
}

/* The stored tensors that the model has no place for. */
typedef struct {
    int32_t count;
    const stored_tensor *example; /* an adapter's, if there is one */
} leftovers;

static trainrt_status find_leftovers(const model *self, const inventory *tensors, leftovers *left,
                                     trainrt_error *error)
{
    const weight_files *files = extras_of(self)->weights;
    bool *is_used = NEW_ARRAY(bool, files->tensor_count);
    if (!is_used) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < tensors->count; i++) {
        const stored_tensor *stored = find_stored(self, tensors->items[i].name.text);
        if (stored) {
            is_used[stored - files->tensors] = true;
        }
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
    if (extras_of(self)->adapter_config) {
        TRY(find_leftovers(self, tensors, &left, error));
    }
    if (left.example && is_from_adapter(left.example)) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has %.200s, and trainrt adapts only the linear layers of a model's blocks",
                    left.example->path, left.example->name);
    }
    return TRAINRT_OK;
}

static trainrt_status open_file(const stored_tensor *stored, int *descriptor, trainrt_error *error)
{
    *descriptor = open(stored->path, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", stored->path, strerror(errno));
    }
    return TRAINRT_OK;
}

static trainrt_status read_elements(int descriptor, const stored_tensor *stored, int64_t first, int64_t count,
                                    void *elements, trainrt_error *error)
{
    int64_t element_bytes = stored->type->bytes;
    int cause = file_read_at(descriptor, elements, count * element_bytes,
                             stored->offset_bytes + first * element_bytes);
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s from %s: %s", stored->name, stored->path,
                    cause == ENODATA ? "the file has become shorter" : strerror(cause));
    }
    return TRAINRT_OK;
}

trainrt_status import_counter(const stored_tensor *stored, int64_t *count, trainrt_error *error)
{
    *count = 0;
    if (!stored || !text_equal(stored->type->name, "I64") || stored->shape.rank != 0) {
        return TRAINRT_OK;
    }
    int descriptor;
    TRY(open_file(stored, &descriptor, error));
    trainrt_status status = read_elements(descriptor, stored, 0, 1, count, error);
    close(descriptor);
    return status;
}

typedef struct {
    trainrt_trainer *trainer; /* NULL: the weights are only hashed */
    XXH3_state_t *hash;       /* of the names and the values, as the graph has them */
    float *buffer;            /* two pieces long */
    const model_tensor *tensor;
    const stored_tensor *stored;
    int descriptor;
} loader;

/* Copies all of `form`, from and to the given elements of the two tensors. */
static trainrt_status copy_form(const loader *from, const stored_form *form, int64_t stored_first,
                                int64_t graph_first, trainrt_error *error)
{
    const int64_t float_bytes = sizeof(float);
    for (piece part = piece_at(form, 0); part.count > 0; part = piece_at(form, part.first + part.count)) {
        for (int64_t run = 0; run < part.run_count; run++) {
            char *elements = (char *)from->buffer + run * part.run_elements * from->stored->type->bytes;
            TRY(read_elements(from->descriptor, from->stored,
                              stored_first + part.stored_first + run * part.run_stride, part.run_elements,
                              elements, error));
        }
        numbers_widen(from->stored->type, from->buffer, part.count);
        const float *values = piece_to_graph_order(part, from->buffer, from->buffer + PIECE_ELEMENTS);
        XXH3_64bits_update(from->hash, values, (size_t)(part.count * float_bytes));
        if (from->trainer) {
            TRY(trainrt_trainer_write(from->trainer, from->tensor->name.text,
                                      (graph_first + part.first) * float_bytes, values,
                                      part.count * float_bytes, error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status copy_head_rows(const loader *from, const int64_t *stored_rows, trainrt_error *error)
{
    const stored_form *whole = &from->tensor->form;
    int64_t classes = whole->shape.dims[0];
    int64_t elements = shape_elements(&whole->shape) / classes;
    stored_form row = {{1, {elements}}, whole->rows, elements / whole->rows};
    for (int64_t i = 0; i < classes; i++) {
        TRY(copy_form(from, &row, stored_rows[i] * elements, i * elements, error));
    }
    return TRAINRT_OK;
}

static trainrt_status load_tensor(const model *self, loader *from, const model_tensor *tensor,
                                  trainrt_error *error)
{
    from->tensor = tensor;
    from->stored = find_stored(self, tensor->name.text);
    XXH3_64bits_update(from->hash, tensor->name.text, strlen(tensor->name.text) + 1);
    TRY(open_file(from->stored, &from->descriptor, error));
    trainrt_status status = picks_rows(self, tensor) ? copy_head_rows(from, extras_of(self)->head_rows, error)
                                                     : copy_form(from, &tensor->form, 0, 0, error);
    close(from->descriptor);
    return status;
}

static void explain_head(const model *self)
{
    int64_t stored_classes = extras_of(self)->stored_classes;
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

static trainrt_status explain_loading(const model *self, const inventory *tensors, trainrt_error *error)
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

static int hash_text(const char *text, size_t bytes, void *hash)
{
    return XXH3_64bits_update(hash, text, bytes) == XXH_OK ? 0 : -1;
}

/* Neither the layout of the file counts, nor the key that tells where the model lies. */
static trainrt_status hash_document(XXH3_state_t *hash, const json_t *document, const char *path_key,
                                    trainrt_error *error)
{
    if (!document) {
        return TRAINRT_OK;
    }
    json_t *copy = json_deep_copy(document);
    json_object_del(copy, path_key);
    bool is_hashed = copy && json_dump_callback(copy, hash_text, hash, JSON_COMPACT | JSON_SORT_KEYS) == 0;
    json_decref(copy);
    return is_hashed ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status load_all(const model *self, const inventory *tensors, loader *from,
                               trainrt_error *error)
{
    model_extras *extras = self->extras;
    if (from->trainer) {
        TRY(explain_loading(self, tensors, error));
    }
    XXH3_64bits_reset(from->hash);
    TRY(hash_document(from->hash, extras->config, "_name_or_path", error));
    TRY(hash_document(from->hash, extras->adapter_config, "base_model_name_or_path", error));
    for (int32_t i = 0; i < tensors->count; i++) {
        if (is_loaded(self, &tensors->items[i])) {
            TRY(load_tensor(self, from, &tensors->items[i], error));
        }
    }
    extras->weights_hash = XXH3_64bits_digest(from->hash);
    extras->has_weights_hash = true;
    return TRAINRT_OK;
}

static trainrt_status stream_weights(const model *self, trainrt_trainer *trainer, trainrt_error *error)
{
    inventory tensors;
    TRY(model_take_inventory(self, &tensors, error));
    loader from = {trainer, XXH3_createState(), .buffer = NEW_ARRAY(float, 2 * PIECE_ELEMENTS)};
    trainrt_status status =
        from.hash && from.buffer ? load_all(self, &tensors, &from, error) : FAIL_OUT_OF_MEMORY(error);
    XXH3_freeState(from.hash);
    memory_free(from.buffer);
    memory_free(tensors.items);
    return status;
}

trainrt_status model_load(const model *self, trainrt_trainer *trainer, trainrt_error *error)
{
    return extras_of(self)->weights ? stream_weights(self, trainer, error) : TRAINRT_OK;
}

trainrt_status model_weights_hash(const model *self, uint64_t *hash, trainrt_error *error)
{
    const model_extras *extras = extras_of(self);
    if (extras->config && !extras->has_weights_hash) {
        TRY(stream_weights(self, NULL, error));
    }
    *hash = extras->weights_hash;
    return TRAINRT_OK;
}
