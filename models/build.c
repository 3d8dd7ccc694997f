/* Builds a model's graph, and checks it against its weights and the patterns that freeze them. */
#include "base/memory.h"
#include "models/graph/builder.h"
#include "models/graph/forward.h"
#include "models/import/import.h"
#include "models/opened.h"

static trainrt_status check_pattern(const model *self, const inventory *tensors, const char *pattern,
                                    trainrt_error *error)
{
    for (int32_t i = 0; i < tensors->count; i++) {
        const model_tensor *tensor = &tensors->items[i];
        if (!is_buffer(tensor->role) && pattern_matches(self, pattern, tensor->name.text)) {
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID,
                "the pattern '%s' matches no parameter of %s to freeze; the names are like %s, %s and %s",
                pattern, self->name, tensors->items[0].name.text,
                tensors->items[tensors->count / 2].name.text, tensors->items[tensors->count - 1].name.text);
}

static trainrt_status check_freezing(const model *self, const inventory *tensors, trainrt_error *error)
{
    const string_list *patterns = &opened_of(self)->frozen_patterns;
    for (int32_t i = 0; i < patterns->count; i++) {
        TRY(check_pattern(self, tensors, patterns->items[i], error));
    }
    for (int32_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].is_trained) {
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID, "every parameter of %s is frozen, so there is nothing to train",
                self->name);
}

trainrt_status model_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                           trainrt_error *error)
{
    inventory tensors;
    TRY(forward_build(self, batch, sequence, graph, &tensors, error));
    trainrt_status status = import_check(self, &tensors, error);
    status = status == TRAINRT_OK ? check_freezing(self, &tensors, error) : status;
    memory_free(tensors.items);
    if (status != TRAINRT_OK) {
        trainrt_graph_destroy(*graph);
        *graph = NULL;
    }
    return status;
}
