/* What a trainer knows of each named tensor beyond its place: whether it has values yet, and whether it is in
 * the base. An `index` counts the named tensors. The calls that touch contents need trainer_open first.
 *
 * An initializer runs only once its tensor is needed, so one that an import or a checkpoint fills from its
 * first byte to its last costs no pass of its own. */
#ifndef RUNTIME_TRAINER_TENSORS_H
#define RUNTIME_TRAINER_TENSORS_H

#include "runtime/trainer/start.h"
#include "runtime/trainer/trainer.h"

typedef struct tensor_record {
    bool was_written;
    bool is_initialized;
    int64_t leading_bytes; /* until it is initialized: so many from its start were written */
    bool is_in_base;       /* for a tensor in a file, this also says that it is bound */
    bool has_checksum;
    uint64_t checksum;
} tensor_record;

/* Every program has the same named tensors as this one. */
static inline const step_graph *trainer_graph(const trainrt_trainer *trainer)
{
    return trainer->training.compiled.graph;
}

static inline bool tensor_is_in_file(const named_tensor *tensor)
{
    return tensor->state.in_file != 0;
}

/* Whether it is a parameter that no step changes. */
static inline bool tensors_is_frozen(const trainrt_trainer *trainer, int32_t index)
{
    const step_graph *g = trainer_graph(trainer);
    const named_tensor *tensor = g->named[index];
    return tensor->kind == TRAINRT_PARAMETER && g->tensors[tensor->slices.items[0].tensor]->constant;
}

trainrt_status tensors_find(const trainrt_trainer *trainer, const char *name, int32_t *index,
                            trainrt_error *error);

/* A failure of these two breaks the trainer. */
trainrt_status tensors_initialize(trainrt_trainer *trainer, int32_t index, trainrt_error *error);
trainrt_status tensors_write(trainrt_trainer *trainer, int32_t index, int64_t offset, const void *data,
                             int64_t bytes, trainrt_error *error);
trainrt_status tensors_visit(trainrt_trainer *trainer, int32_t index, state_visitor *visitor, void *context,
                             trainrt_error *error);
/* The low half of the 128-bit XXH3 of the stored bytes. A frozen tensor is read for it only once, until it is
 * written again. */
trainrt_status tensors_checksum(trainrt_trainer *trainer, int32_t index, uint64_t *checksum,
                                trainrt_error *error);

#endif
