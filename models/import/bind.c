/* Tells a trainer where in a model's files the weights lie that it reads in place. */
#include "base/memory.h"
#include "models/graph/forward.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/nf4_parts.h"
#include "trainrt_files.h"

static trainrt_extent extent_of(const stored_tensor *stored)
{
    return (trainrt_extent){stored->path, stored->offset_bytes, stored_bytes(stored)};
}

static trainrt_status bind_tensor(const model *self, trainrt_trainer *trainer, const char *name,
                                  trainrt_error *error)
{
    const stored_tensor *stored = find_stored(self, name);
    trainrt_extent extents[2] = {extent_of(stored)};
    if (stored->nf4) {
        extents[1] = extent_of(&stored->nf4->scales);
    }
    return trainrt_trainer_bind(trainer, name, extents, stored->nf4 ? 2 : 1, error);
}

trainrt_status model_bind(const model *self, trainrt_trainer *trainer, trainrt_error *error)
{
    if (!opened_of(self)->weights) {
        return TRAINRT_OK;
    }
    inventory tensors;
    TRY(model_take_inventory(self, &tensors, error));
    trainrt_status status = TRAINRT_OK;
    for (int32_t i = 0; i < tensors.count && status == TRAINRT_OK; i++) {
        if (tensors.items[i].is_in_file) {
            status = bind_tensor(self, trainer, tensors.items[i].name.text, error);
        }
    }
    memory_free(tensors.items);
    /* From here on the trainer watches the files. */
    return status == TRAINRT_OK ? weight_files_check_unchanged(opened_of(self)->weights, error) : status;
}
