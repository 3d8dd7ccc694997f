/* A frozen matrix keeps the dtype of its file, and stays in that file if its bytes are in the graph's order.
 * Vectors are so small that they are simply imported as f32, which spares each step an op to widen them. */
#include "models/graph/storage.h"

#include "base/text.h"
#include "models/family.h"
#include "models/hub/quantization.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/nf4_parts.h"
#include "models/safetensors/pieces.h"

/* That in which transformers would save the model. */
static trainrt_dtype configured_dtype(const json_t *configuration)
{
    static const trainrt_dtype narrow[] = {TRAINRT_BF16, TRAINRT_F16};
    const char *name = json_string_value(json_object_get(configuration, "dtype"));
    name = name ? name : json_string_value(json_object_get(configuration, "torch_dtype"));
    for (size_t i = 0; name && i < COUNT_OF(narrow); i++) {
        if (text_equal(name, dtype_of(narrow[i])->torch_name)) {
            return narrow[i];
        }
    }
    return TRAINRT_F32;
}

/* transformers quantises every linear layer that its configuration does not skip. What an adapter trains or
 * holds whole stays in floats, as a classifier's head always does. */
static bool is_to_quantize(const model *network, bool is_linear, const char *name)
{
    const opened_model *opened = opened_of(network);
    bool is_configured = quantization_is_configured(opened->config);
    /* In a folder that is quantised already, the layers in floats are those that it skipped. */
    bool is_wanted = is_configured ? !opened->weights : opened->quantizes;
    const char *head = network->family->naming.tied_head;
    bool gives_predictions = head && text_equal(name, head);
    if (!is_wanted || !(is_linear || gives_predictions) || !(network->family->keys & KEY_HEADS) ||
        (!model_reads_tokens(network) && is_in_head(network, name)) || adapter_saves_module(network, name) ||
        is_from_adapter(find_stored(network, name))) {
        return false;
    }
    tensor_name path = module_of(spell(network, name, SPELLING_MODULE));
    return !quantization_skips(opened->config, path.text, gives_predictions);
}

static bool keeps_order(const stored_form *form)
{
    return form->rows == 1 || form->columns == 1;
}

static void follow_files(const model *network, const stored_tensor *stored, model_tensor *tensor)
{
    bool takes_some_rows = opened_of(network)->head_rows && is_in_head(network, tensor->name.text);
    if (stored->type->stores_weights && !takes_some_rows) {
        tensor->dtype = stored_dtype(stored);
        tensor->is_in_file = stored->nf4 ? nf4_parts_are_plain(stored) : keeps_order(&tensor->form);
    }
}

void storage_choose(const model *network, bool is_linear, model_tensor *tensor)
{
    const opened_model *opened = opened_of(network);
    const char *name = tensor->name.text;
    if (tensor->form.shape.rank < 2 || tensor->role == ROLE_ADAPTER || tensor->role == ROLE_TOKEN_ROWS) {
        return;
    }
    const stored_tensor *stored = is_loaded(network, tensor) ? find_stored(network, name) : NULL;
    if (is_to_quantize(network, is_linear, name)) {
        tensor->dtype = TRAINRT_NF4;
        tensor->is_in_file = opened->is_planned_as_folder && quantization_is_configured(opened->config) &&
                             !quantization_nests_scales(opened->config) &&
                             shape_elements(&tensor->form.shape) % NF4_BLOCK_ELEMENTS == 0;
    } else if (stored) {
        follow_files(network, stored, tensor);
    } else if (!opened->weights && !opened->keeps_random_weights_wide) {
        tensor->dtype = configured_dtype(opened->config);
        tensor->is_in_file = opened->is_planned_as_folder && keeps_order(&tensor->form);
    }
}
