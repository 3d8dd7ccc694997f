/* Unties a head that the files, or an adapter's settings, keep apart from the embedding. */
#include "models/import/tying.h"

#include "base/memory.h"
#include "models/family.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/pieces.h"
#include "models/safetensors/reader.h"

/* `buffer` is two pieces long. */
static trainrt_status compare_values(weight_reader readers[2], const stored_tensor *const tensors[2],
                                     float *buffer, bool *is_equal, trainrt_error *error)
{
    int64_t elements = shape_elements(&tensors[0]->shape);
    float *other = buffer + PIECE_ELEMENTS;
    for (int64_t first = 0; first < elements && *is_equal; first += PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, PIECE_ELEMENTS);
        TRY(weight_reader_read_floats(&readers[0], tensors[0], first, count, buffer, error));
        TRY(weight_reader_read_floats(&readers[1], tensors[1], first, count, other, error));
        for (int64_t i = 0; i < count && *is_equal; i++) {
            *is_equal = buffer[i] == other[i];
        }
    }
    return TRAINRT_OK;
}

static trainrt_status compare_tensors(const stored_tensor *const tensors[2], bool *is_equal,
                                      trainrt_error *error)
{
    *is_equal = tensors[0]->type->to_f32 && tensors[1]->type->to_f32 &&
                shape_equal(&tensors[0]->shape, &tensors[1]->shape);
    weight_reader readers[2] = {0};
    float *buffer = NEW_ARRAY(float, 2 * PIECE_ELEMENTS);
    trainrt_status status = buffer ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    if (buffer && *is_equal) {
        status = compare_values(readers, tensors, buffer, is_equal, error);
    }
    weight_reader_close(&readers[0]);
    weight_reader_close(&readers[1]);
    memory_free(buffer);
    return status;
}

/* PEFT trains a copy of each of its "modules_to_save", which leaves the other of a tied pair behind. */
static bool adapter_unties(const model *self)
{
    const tensor_naming *naming = &self->family->naming;
    if (self->opened->token_rows[TABLE_HEAD].tokens.count > 0 ||
        adapter_saves_module(self, naming->tied_head)) {
        return true;
    }
    return adapter_saves_module(self, naming->embedding) && !adapter_ensures_tying(self);
}

trainrt_status tying_follow_weights(model *self, trainrt_error *error)
{
    const tensor_naming *naming = &self->family->naming;
    const token_rows *rows = self->opened->token_rows;
    if (!self->opened->is_tied_by_config) {
        return TRAINRT_OK;
    }
    const stored_tensor *const tables[] = {find_in_base(self, naming->embedding),
                                           find_in_base(self, naming->tied_head)};
    bool is_tied = !adapter_unties(self);
    if (is_tied && tables[0] && tables[1]) {
        TRY(compare_tensors(tables, &is_tied, error));
        if (!is_tied) {
            model_say(self, TRAINRT_NOTE,
                      "the configuration of %s ties its head to its embedding, but the stored %s differs, so "
                      "they stay apart",
                      self->name, tables[1]->name);
        }
    }
    self->settings.has_own_head = !is_tied;
    if (!is_tied && rows[TABLE_EMBEDDING].tokens.count > 0 && rows[TABLE_HEAD].tokens.count == 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the \"trainable_token_indices\" of %s are shared by an embedding and a head that differ, "
            "which trainrt does not implement",
            self->name);
    }
    return TRAINRT_OK;
}
